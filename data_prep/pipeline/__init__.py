"""The stages of `st prepare`."""
