"""Matrix products, policies and rollouts in all five frameworks. See docs/rollouts.md."""
