"""Benchmarks that compare st with its peers on the same input. `python -m benchmarks --help` lists them."""
