"""Speech recognition. `base` has the interface, and `registry` loads the recognizer for a model's name."""
