"""Meetings: several speakers, and viewers who each read in their own language."""
