"""For developers, and not shipped."""
