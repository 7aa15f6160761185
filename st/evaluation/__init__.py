"""Runs systems on a test set, or reads another toolkit's output, and compares the results.

Each layer imports only the ones before it: metrics, data, runners, scoring, comparison, report, experiment.
"""
