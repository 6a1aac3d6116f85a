"""One network, declared once for two ops: alone, and acting in an environment."""

from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np

from opbench import Op, Trial

from .environments import SEED, Environment
from .rollout import Actor, as_tuple, check_decisions, check_random, check_replay, rollout_of

Builder = Callable[..., Callable[[Any], Any]]
"""(module, weights, compile) -> the network, as a function of a batch of observations."""


class Policy:
    """Holds the ops `alone` and `rollout`, whose sizes are the tasks."""

    def __init__(
        self,
        name: str,
        *,
        tasks: Sequence[str],
        environment: type[Environment],
        weights: Callable[[np.random.Generator, str], list[np.ndarray]],
        observation: Callable[[np.random.Generator, str], np.ndarray],
        reference: Callable[[list[np.ndarray], np.ndarray], Any],
        check_every: int = 1,
    ) -> None:
        self._environment = environment
        self._reference = reference
        self._check_every = check_every
        self.alone = Op(
            f"{name}_policy",
            inputs=lambda rng, task: (weights(rng, task), observation(rng, task)),
            reference=reference,
            sizes=(),
            full_sizes=tuple(tasks),
            dtypes="float32",
        )
        self.rollout = Op(
            f"{name}_rollout",
            inputs=lambda rng, task: (weights(rng, task), task),
            check=self._check_rollout,
            sizes=(),
            full_sizes=tuple(tasks),
            host_inputs=True,
            host_output=True,
            dtypes="float32",
        )
        self.rollout.implement("numpy", variant="random", requires=environment.requires)(self._random_rollout)

    def implement(self, framework: str, *, rollout: bool = True, **options: Any) -> Callable[..., Builder]:
        """Like `Op.implement`, for a builder."""

        def register(build: Builder) -> Builder:
            def alone(module, weights, *, compile):
                return build(module, weights, compile)

            def acting(module, weights, task, *, compile, device, cleanup, meter, before_each):
                place, fetch = transfers(framework, module, device)
                network = build(module, [place(each) for each in weights], compile)
                environment = cleanup.enter_context(closing(self._environment(task)))
                # JAX takes a NumPy argument faster than one that is placed first.
                act = actor(network, np.asarray if framework == "jax" else place, fetch)
                return rollout_of(act, environment, meter, before_each)

            self.alone.implement(framework, **options)(alone)
            if rollout:
                self.rollout.implement(framework, requires=self._environment.requires, **options)(acting)
            return build

        return register

    def _random_rollout(self, module, weights, task, *, cleanup, meter, before_each):
        environment = cleanup.enter_context(closing(self._environment(task)))
        rng = np.random.default_rng(SEED)
        return rollout_of(lambda _: (environment.random_action(rng),), environment, meter, before_each)

    def _check_rollout(self, trial: Trial) -> None:
        record, (weights, task) = trial.call(), trial.inputs
        check_replay(record, self._environment(task))
        if trial.case.variant == "random":
            check_random(record)
        else:
            check_decisions(record, partial(self._reference, weights), self._check_every)
        trial.record(episodes=record["episodes"])


def transfers(framework: str, module: Any, device: Any) -> tuple[Callable, Callable]:
    """How a framework's users move an array from NumPy, and back."""
    if framework == "torch":
        return lambda array: module.from_numpy(array).to(device), lambda tensor: tensor.cpu().numpy()
    if framework == "tensorflow":
        return module.convert_to_tensor, lambda tensor: tensor.numpy()
    if framework == "jax":
        return partial(module.device_put, device=device), np.asarray
    return np.asarray, np.asarray


def actor(network: Callable, place: Callable, fetch: Callable) -> Actor:
    return lambda observation: tuple(map(fetch, as_tuple(network(place(observation)))))
