"""Compares training on Mboshi with ESPnet and transformers, and measures a trained model under `st serve`."""
