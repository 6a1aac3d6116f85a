"""Three genes that repress each other. The agent steers the first protein along a sine."""

import math

import numpy as np

REPRESSORS = [2, 0, 1]
ACTION_SCALE, PERIOD, MAX_COST, MAX_STEPS = 5.0, 200, 100.0, 800


class Oscillator:
    def __init__(self, rng):
        self._rng = rng

    def reset(self):
        self.mrna, self.protein = self._rng.uniform(0, 1, (2, 3))
        self.time = 0
        return self._observe()

    def step(self, action):
        """For an action in [−1, 1]³: the observation, the cost, and whether it failed or ran out of time."""
        mrna, protein = self.mrna, self.protein
        made = 1.6 / (1 + protein[REPRESSORS] ** 2)
        self.mrna = np.maximum(mrna + made - 0.16 * mrna + ACTION_SCALE * action, 0)
        self.protein = np.maximum(protein + 0.16 * mrna - 0.06 * protein, 0)
        self.time += 1
        observation = self._observe()
        cost = float(observation[-1]) ** 2
        return observation, cost, cost > MAX_COST, self.time >= MAX_STEPS

    def _observe(self):
        goal = 8 + 7 * math.sin(2 * math.pi * self.time / PERIOD)
        return np.array([*self.mrna, *self.protein, goal, self.protein[0] - goal], np.float32)
