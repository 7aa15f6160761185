"""Backends, which run a model's forward passes on a device."""
