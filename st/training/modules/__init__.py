"""The modules and losses that only training uses."""
