"""Presents a comparison: as tables in several formats, and as a web page."""
