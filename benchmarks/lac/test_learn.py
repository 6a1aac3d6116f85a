"""One update of the agent from a batch: four losses, their gradients, Adam and Polyak."""

from functools import partial

import numpy as np

from opbench import Op

from . import flat, reference
from .agents import WAYS, uses_keras
from .problem import BATCH, LOG_STD_BIAS, MAX_LOG_STD, draw_batch, draw_networks, draw_weights

# Adam's first step is only the gradient's sign. Later ones, on other batches, show its size.
CHECKED_STEPS = 4
LOSS_TOLERANCE = 1e-4
# Of an array's mean change. Not of each value: rounding can flip a ReLU, or a gradient near zero.
CHANGE_TOLERANCE = 5e-3


def agent_and_batch(rng, size):
    """The targets differ from the networks, so that mixing them up shows. One log σ straddles its clip."""
    weights = draw_weights(rng)
    weights[LOG_STD_BIAS] += [-1, 0, MAX_LOG_STD]
    return weights, draw_networks(rng), *draw_batch(rng, size)


def check_losses(actual, expected):
    message = "the losses of the actor, the critic, α and λ"
    np.testing.assert_allclose(actual, expected, LOSS_TOLERANCE, LOSS_TOLERANCE / 100, err_msg=message)


def check_arrays(what, actual, expected, starts):
    actual = flat.as_weights(actual) if isinstance(actual, np.ndarray) else actual
    for index, (array, right, start) in enumerate(zip(actual, expected, starts, strict=True)):
        assert array.shape == right.shape, f"{what} {index} has shape {array.shape}, expected {right.shape}"
        error, change = abs(array - right).mean(), abs(right - start).mean()
        assert error <= CHANGE_TOLERANCE * change, f"{what} {index} is off by {error:.2g} in {change:.2g}"


def check_steps(method, trial):
    weights, targets, *_ = trial.inputs
    expected = reference.Agent(weights, targets, like_keras=uses_keras(trial.case))
    for step in range(1, CHECKED_STEPS + 1):
        losses, (new_weights, new_targets) = trial.call()
        check_losses(losses, getattr(expected, method)(*trial.inputs[2:]))
        check_arrays(f"after step {step}, weight", new_weights, expected.weights, weights)
        check_arrays(f"after step {step}, target", new_targets, expected.targets, targets)
        trial.redraw()


def check_pass(method, trial):
    for _ in range(2):
        output = trial.call()
        losses, gradients = reference.losses_and_gradients(*trial.inputs)
        if method == "gradients":
            output, actual = output
            check_arrays("gradient", actual, gradients, [0] * len(gradients))
        check_losses(output, losses)
        trial.redraw()


def declare(name, method, **options):
    """An op that runs one of the agent's methods, in every way."""
    updates = method in ("descend", "learn")
    check = partial(check_steps if updates else check_pass, method)
    op = Op(name, inputs=agent_and_batch, check=check, sizes=(), full_sizes=(BATCH,), **options)

    def factory(way, module, weights, targets, *, compile):
        agent = way.build(weights, targets, compile)
        run = agent.runner(method)
        return (lambda *batch: (run(*batch), agent.state())) if updates else run

    for way in WAYS:
        way.implements(op)(partial(factory, way))
    return op


# The step starts with Polyak. The stages add it last, so that all the others compute the same losses.
STAGES = {
    "forward": declare("lac_learn_to_forward", "losses"),
    "+ backward": declare("lac_learn_to_backward", "gradients"),
    "+ Adam": declare("lac_learn_to_adam", "descend"),
    "+ Polyak": declare("lac_learn_to_polyak", "learn"),
}
lac_learn = declare("lac_learn", "learn", stages=STAGES)


@lac_learn.cases
def test_lac_learn(case):
    case.measure()
