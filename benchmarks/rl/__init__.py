"""Workloads of an RL library: returns, replay buffers, losses, environments and collectors."""
