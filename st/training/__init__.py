"""Training and fine-tuning of every model type with one trainer. See docs/training.md."""
