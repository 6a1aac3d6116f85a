"""git, private copies and their builds. Nothing here knows of timing."""
