"""Turns corpora into manifests, vocabularies and features."""
