"""The data types of an evaluation, test sets and runs, and the readers of their files."""
