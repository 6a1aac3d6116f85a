"""The MLP in NumPy: its weights and data, and the float64 training that every case must match."""

import hashlib
from itertools import pairwise

import numpy as np

from opbench import Trial

from ..adam import Adam

FEATURES = 20
WIDTH, BATCH, STEPS = 10, 200, 50
# Large problems take fewer steps, so that a call stays under a second. Times are given per step.
_FEWEST_STEPS, _MULTIPLICATIONS_A_CALL = 4, 1.1e9

Arrays = list[np.ndarray]


def rate_for(width: int) -> float:
    """At a narrow network's rate a wide one oscillates, and magnifies rounding past what the check allows."""
    return 1e-3 * WIDTH / max(width, WIDTH)


def draw_parameters(rng: np.random.Generator, width: int, outputs: int) -> Arrays:
    """Each layer's weight, as (inputs, outputs), and then its bias."""
    return [
        rng.uniform(-1, 1, shape) * (3 / fan_in) ** 0.5
        for fan_in, fan_out in pairwise([FEATURES, width, width, width, outputs])
        for shape in [(fan_in, fan_out), fan_out]
    ]


def training_problem(rng: np.random.Generator, size: int | str) -> tuple[Arrays, int, np.ndarray, np.ndarray]:
    """A number is the width at batch 200. A label is WIDTHxBATCH."""
    width, batch = (size, BATCH) if isinstance(size, int) else map(int, size.split("x"))
    parameters = draw_parameters(rng, width, 1)
    affordable = int(_MULTIPLICATIONS_A_CALL / (batch * sum(each.size for each in parameters)))
    x = rng.standard_normal((batch, FEATURES))
    y = 2 + np.tanh(x[:, :1] - x[:, 1:2]) + 0.1 * rng.standard_normal((batch, 1))
    return parameters, min(max(affordable, _FEWEST_STEPS), STEPS), x, y


def activations(parameters: Arrays, x: np.ndarray) -> Arrays:
    """Each layer's input, and then the output."""
    found = [x]
    for w, b in zip(parameters[:-2:2], parameters[1:-2:2], strict=True):
        found.append(np.maximum(found[-1] @ w + b, 0))
    return [*found, found[-1] @ parameters[-2] + parameters[-1]]


def loss_and_gradients(parameters: Arrays, x: np.ndarray, y: np.ndarray) -> tuple[float, Arrays]:
    *inputs, prediction = activations(parameters, x)
    upstream, gradients = 2 * (prediction - y) / len(y), []
    for w, below in zip(parameters[-2::-2], inputs[::-1], strict=True):
        gradients = [below.T @ upstream, upstream.sum(0), *gradients]
        upstream = upstream @ w.T * (below > 0)
    return np.mean((prediction - y) ** 2), gradients


def train(
    parameters: Arrays, steps: int, x: np.ndarray, y: np.ndarray, *, keras: bool = False
) -> tuple[float, Arrays]:
    """The last step's loss, and the parameters after it."""
    optimizers = [Adam(rate_for(len(parameters[1])), like_keras=keras) for _ in parameters]
    for _ in range(steps):
        loss, gradients = loss_and_gradients(parameters, x, y)
        parameters = list(map(Adam.step, optimizers, parameters, gradients))
    return loss, parameters


_expected: dict[tuple[bytes, int, bool], tuple[float, Arrays]] = {}


def _train_once(
    parameters: Arrays, steps: int, x: np.ndarray, y: np.ndarray, *, keras: bool
) -> tuple[float, Arrays]:
    """All cases of a size get the same inputs, and the reference costs more than most of them."""
    key = hashlib.sha256(b"".join(each.tobytes() for each in [*parameters, x, y])).digest(), steps, keras
    if key not in _expected:
        _expected[key] = train(parameters, steps, x, y, keras=keras)
    return _expected[key]


def check_training(trial: Trial) -> None:
    """The second call has other data, and must start again from the first weights and a new optimiser."""
    for call in ("first", "second"):
        start = trial.inputs[0]
        expected_loss, expected = _train_once(*trial.inputs, keras=trial.case.framework == "tensorflow")
        loss, trained = trial.call()
        assert [each.shape for each in trained] == [each.shape for each in start], "wrong parameter shapes"
        for index, (got, want, first) in enumerate(zip(trained, expected, start, strict=True)):
            # Rounding can flip a ReLU for one sample, and Adam magnifies that in a unit that seldom fires.
            # So the error is averaged over the array.
            error, update = abs(got - want).mean(), abs(want - first).mean()
            assert error <= 0.01 * update, (
                f"in the {call} call, parameter {index} is off by {error:.2g}, of an update of {update:.2g}"
            )
        assert abs(loss / expected_loss - 1) < 0.005, f"the last loss is {loss}, not {expected_loss}"
        trial.redraw()
