"""Text translation. `base` has the interface, and `catalog` finds the translator of a language pair."""
