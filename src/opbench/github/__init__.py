"""The PR bot's side of GitHub: which pull request a run belongs to, and its one comment."""
