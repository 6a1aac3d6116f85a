"""Checks every GPU path of the suite and the engine, on a machine that has a GPU."""
