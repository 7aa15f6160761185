"""Parsing that several corpus readers share, or that is too long for the module of its reader."""
