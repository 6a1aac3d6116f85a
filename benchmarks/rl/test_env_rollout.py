"""Random rollouts of cheetah-run through TorchRL's environments. The size is each one's steps."""

from collections.abc import Callable
from contextlib import closing
from functools import partial

import numpy as np

from opbench import Op

from . import workers
from .frames import by_environment, check_cheetah, check_continuity, cheetah, evidence

BATCHED = 3
EPISODE = 1000


def check_rollout(trial):
    (steps,), variant = trial.inputs, trial.case.variant
    rollout = trial.call()
    shape = (BATCHED, steps) if variant in ("serial", "parallel") else (steps,)
    assert rollout["done"].shape == shape, f"the rollout has shape {rollout['done'].shape}, not {shape}"
    environments = by_environment(rollout)
    assert len({each["before"].tobytes() for each in environments}) == len(environments), "they run alike"
    for frames in environments:
        check_continuity(frames)
        check_cheetah(frames)
    if variant == "step_counter":
        np.testing.assert_array_equal(rollout["step_count"][:, 0], np.arange(steps) % EPISODE)
    assert not np.array_equal(trial.call()["action"], rollout["action"]), "the same rollout came out twice"


env_rollout = Op(
    "env_rollout",
    inputs=lambda rng, steps: (steps,),
    check=check_rollout,
    sizes=(),
    full_sizes=(EPISODE,),
    dtypes="float32",
)


def rolling_out(open_env: Callable) -> None:
    """Registers a function that gives an environment's context manager, as the variant of its name."""

    def factory(torch, steps, *, cleanup, meter):
        make = cheetah()
        from torchrl import envs

        env = cleanup.enter_context(open_env(envs, make))
        env.set_seed(0)
        torch.manual_seed(0)  # for the actions
        meter.count(steps * env.batch_size.numel(), "frame")

        def roll_out():
            rollout = env.rollout(steps, break_when_any_done=False)
            return evidence(rollout) | dict(rollout.select("step_count", strict=False))

        return roll_out

    env_rollout.implement(
        "torch", variant=open_env.__name__, modes="eager", devices="cpu", requires=("torchrl", "dm_control")
    )(factory)


@rolling_out
def plain(envs, make):
    return closing(make())


@rolling_out
def step_counter(envs, make):
    return closing(envs.TransformedEnv(make(), envs.StepCounter()))


@rolling_out
def serial(envs, make):
    """It has no processes, but closing it changes the thread count as if it had."""
    return workers.running(partial(envs.SerialEnv, BATCHED, make), envs.SerialEnv.close)


@rolling_out
def parallel(envs, make):
    return workers.running(partial(start_parallel, envs, make), envs.ParallelEnv.close)


def start_parallel(envs, make: Callable, **thread_options):
    env = envs.ParallelEnv(BATCHED, make, **thread_options)
    env.start()  # It would wait for its first use.
    return env


test_env_rollout = env_rollout.test()
