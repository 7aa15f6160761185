"""Batch translation of files, with resumption and provenance."""
