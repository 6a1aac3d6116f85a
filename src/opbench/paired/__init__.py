"""The timing engine: live worker processes that take turns in short slices."""
