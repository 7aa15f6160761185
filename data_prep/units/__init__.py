"""Discrete speech units: `st units` extracts them from speech, and `st vocode` resynthesizes it."""
