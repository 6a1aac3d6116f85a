"""A Lyapunov actor-critic (LAC) agent, from single passes to a whole training run. See docs/lac.md."""
