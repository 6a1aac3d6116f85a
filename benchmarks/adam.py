"""Adam in float64, which the optimisers of every framework are checked against."""

import numpy as np
import pytest

BETA_1, BETA_2 = 0.9, 0.999
EPSILON, KERAS_EPSILON = 1e-8, 1e-7


def keras_adam(tf, rate, variables):
    if tf.as_dtype(variables[0].dtype) == tf.bfloat16:
        pytest.skip("Keras' Adam makes no update in bfloat16, where its β₂ rounds to 1")
    optimizer = tf.keras.optimizers.Adam(rate)
    optimizer.build(variables)
    return optimizer


class Adam:
    """The optimiser of one array."""

    def __init__(self, rate: float, *, like_keras: bool) -> None:
        self._rate, self._like_keras = rate, like_keras
        self._mean = self._square = self._steps = 0

    def step(self, parameter: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        self._steps += 1
        self._mean = BETA_1 * self._mean + (1 - BETA_1) * gradient
        self._square = BETA_2 * self._square + (1 - BETA_2) * gradient**2
        # Keras holds these in float32, whatever the dtype.
        rate, beta_1, beta_2 = np.array(
            [self._rate, BETA_1, BETA_2], "f" if self._like_keras else "d"
        ).tolist()
        bias_1, bias_2 = 1 - beta_1**self._steps, 1 - beta_2**self._steps
        # Keras adds its ε before the bias correction, the others theirs after.
        epsilon = KERAS_EPSILON / bias_2**0.5 if self._like_keras else EPSILON
        return parameter - rate * (self._mean / bias_1) / (np.sqrt(self._square / bias_2) + epsilon)
