"""The `st` command."""
