"""Scores runs against a test set, and exports the results for external scorers."""
