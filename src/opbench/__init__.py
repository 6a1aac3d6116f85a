"""Checked benchmarks of small ops, and paired verdicts on changes to them."""
