"""Answers published claims with today's measurements, and writes docs/findings.md from them."""
