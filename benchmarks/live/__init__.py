"""Plays talks to a server in real time, and scores the text that a viewer would have read."""
