"""One encoder-decoder Transformer, and the conversion of each model family's checkpoints to it."""
