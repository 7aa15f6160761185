"""Synthetic training data: `st distil`, `st back-translate` and `st synthesise`."""
