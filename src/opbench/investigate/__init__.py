"""Ranks and explains ops on this machine. Only the `host` package, in a subprocess, runs them."""
