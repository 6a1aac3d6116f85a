"""Profiles a warm call with its framework's own tools, inside the measured process."""
