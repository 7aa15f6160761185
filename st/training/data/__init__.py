"""Training examples, their feature cache, sampling and collation."""
