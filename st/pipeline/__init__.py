"""Systems and their sessions, which turn audio into events with a recognizer and translators."""
