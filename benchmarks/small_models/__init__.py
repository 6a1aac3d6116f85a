"""Where overhead is the cost: training and running a tiny MLP, and filling a rollout buffer."""
