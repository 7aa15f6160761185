"""Executors, which run tasks on workers that each keep a system loaded: in this process, or on Ray."""
