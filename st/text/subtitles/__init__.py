"""Builds subtitle cues from timed words, and reads and writes SRT and WebVTT."""
