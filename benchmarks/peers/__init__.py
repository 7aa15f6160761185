"""Adapters for the programs that st is compared with, which run in a separate virtual environment."""
