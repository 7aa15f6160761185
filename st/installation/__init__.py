"""Inspects this installation: its downloaded models, packages, hardware and caches."""
