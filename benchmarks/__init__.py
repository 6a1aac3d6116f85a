"""The opbench suite: one file per op family."""
