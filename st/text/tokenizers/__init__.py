"""Conversion between text and token IDs."""
