"""The loop that all frameworks share, and the check of what it recorded."""

from collections.abc import Callable
from contextlib import closing
from typing import Any

import numpy as np

from .environments import Environment

STEPS = 1000
REPLAYED_STEPS = 100
TOLERANCE = 1e-5

Decision = tuple[np.ndarray, ...]
"""The action, then whatever else the network returns."""
Actor = Callable[[np.ndarray], Decision]


def rollout_of(act: Actor, environment: Environment, meter: Any, before_each: Any) -> Callable[[], dict]:
    """The function to time. Rewinding the environment is left out; resets between episodes count."""
    start = {}
    before_each(lambda: start.update(observation=environment.rewind()))
    meter.count(STEPS, "step")

    def rollout() -> dict:
        observation = start["observation"]
        observations, decisions, episodes = [], [], 1
        for _ in range(STEPS):
            decision = act(observation)  # On the host, so finished.
            meter.lap("policy")
            observations.append(observation)
            decisions.append(decision)
            observation, ended = environment.step(decision[0])
            episodes += ended
            meter.lap("environment")
        return {"observations": observations, "decisions": decisions, "episodes": episodes}

    return rollout


def check_replay(record: dict, environment: Environment) -> None:
    """A second environment, given the recorded actions, must show the recorded observations."""
    observations, decisions = record["observations"], record["decisions"]
    assert len(observations) == len(decisions) == STEPS, f"{len(decisions)} steps, expected {STEPS}"
    with closing(environment):
        replayed = environment.rewind()
        for step in range(min(STEPS, REPLAYED_STEPS)):
            assert np.array_equal(observations[step], replayed), f"a replay departs at step {step}"
            replayed, _ = environment.step(decisions[step][0])


def check_decisions(record: dict, reference: Callable[[np.ndarray], Any], stride: int) -> None:
    """Each decision follows from its own observation, so rounding cannot build up over the steps."""
    expected = reference(np.concatenate(record["observations"][::stride]).astype(np.float64))
    actual = map(np.concatenate, zip(*record["decisions"][::stride], strict=True))
    for part, wanted in zip(actual, as_tuple(expected), strict=True):
        message = "the rollout did not follow the policy"
        assert part.shape == wanted.shape, f"{message}: shape {part.shape}, expected {wanted.shape}"
        # Actions and probabilities are at most 1 in size.
        np.testing.assert_allclose(part, wanted, rtol=0, atol=TOLERANCE, err_msg=message)


def check_random(record: dict) -> None:
    actions = np.concatenate([decision[0] for decision in record["decisions"]])
    repeats = (actions[1:] == actions[:-1]).mean()
    assert repeats < 0.5, f"the random policy repeats {repeats:.0%} of its actions"


def as_tuple(output: Any) -> tuple:
    return output if isinstance(output, tuple) else (output,)
