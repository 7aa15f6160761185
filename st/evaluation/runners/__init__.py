"""Runs systems on a test set, offline or on the simulated clock."""
