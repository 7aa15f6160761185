"""Atomic writes, hashing, worker processes, registries and the stage cache."""
