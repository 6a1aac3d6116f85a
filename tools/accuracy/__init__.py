"""Measures how often `opbench compare` and its rivals are right. Run `python -m tools.accuracy --help`."""
