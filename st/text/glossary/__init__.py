"""Glossaries, and the terms whose translation is fixed."""
