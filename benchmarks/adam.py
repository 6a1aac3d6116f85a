"""Adam in float64, which the optimisers of every framework are checked against."""

import numpy as np

BETA_1, BETA_2 = 0.9, 0.999
EPSILON, KERAS_EPSILON = 1e-8, 1e-7


class Adam:
    """The optimiser of one array."""

    def __init__(self, rate: float, *, like_keras: bool) -> None:
        self._rate, self._like_keras = rate, like_keras
        self._mean = self._square = self._steps = 0

    def step(self, parameter: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        self._steps += 1
        self._mean = BETA_1 * self._mean + (1 - BETA_1) * gradient
        self._square = BETA_2 * self._square + (1 - BETA_2) * gradient**2
        bias_1, bias_2 = 1 - BETA_1**self._steps, 1 - BETA_2**self._steps
        # Keras adds its ε before the bias correction, the others theirs after.
        epsilon = KERAS_EPSILON / bias_2**0.5 if self._like_keras else EPSILON
        return parameter - self._rate * (self._mean / bias_1) / (np.sqrt(self._square / bias_2) + epsilon)
