"""Compares the GPU backend with transformers, using random weights and a fixed token rate, offline."""
