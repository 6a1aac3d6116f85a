"""The environments that frames come from, and the checks that the frames are real."""

from collections.abc import Callable
from functools import partial

import numpy as np

from .workers import without_rendering

PONG = "ALE/Pong-v5"
Frames = dict[str, np.ndarray]
"""One environment's consecutive frames."""
_REPLAYED_STEPS = 100
# Enough of a screen to follow the game. Holding on to whole ones would time the memory allocator.
_THUMBNAIL = np.s_[..., ::4, ::4, 0]


def cheetah() -> Callable:
    without_rendering()
    from torchrl.envs import DMControlEnv

    return partial(DMControlEnv, "cheetah", "run")


def pong() -> Callable:
    """Without sticky actions, so that a game can be replayed."""
    from torchrl.envs import GymEnv

    return partial(GymEnv, PONG, repeat_action_probability=0.0, categorical_action_encoding=True)


def evidence(batch) -> dict:
    """What the checks need of a TensorDict of frames, copied out of buffers that TorchRL may reuse."""
    import torch

    def seen(step):
        if "pixels" in step:
            return step["pixels"][_THUMBNAIL].clone()
        return torch.cat([step["position"], step["velocity"]], -1).float()

    return {
        "before": seen(batch),
        "action": batch["action"].to(torch.float32, copy=True),
        "after": seen(batch["next"]),
        "reward": batch["next", "reward"][..., 0].to(torch.float32, copy=True),
        "done": batch["next", "done"][..., 0].clone(),
    }


def by_environment(batch: dict[str, np.ndarray]) -> list[Frames]:
    if batch["done"].ndim == 1:
        return [batch]
    return [{name: array[index] for name, array in batch.items()} for index in range(len(batch["done"]))]


def check_continuity(frames: Frames) -> None:
    """Each frame starts where the last one ended, so none was dropped or handed out twice."""
    running = ~frames["done"][:-1]
    assert np.array_equal(frames["after"][:-1][running], frames["before"][1:][running]), (
        "the frames are not consecutive"
    )


def check_cheetah(frames: Frames) -> None:
    """Repeats evenly spread steps in dm_control itself."""
    from dm_control import suite

    env = suite.load("cheetah", "run")
    physics, agree = env.physics, []
    for index in range(0, len(frames["done"]), max(1, len(frames["done"]) // _REPLAYED_STEPS)):
        position, velocity = np.split(frames["before"][index], [physics.model.nq - 1])
        with physics.reset_context():
            physics.data.qpos[1:], physics.data.qvel[:] = position, velocity  # Distance run plays no part.
        physics.set_control(frames["action"][index])
        physics.step()
        expected = [*physics.data.qpos[1:], *physics.data.qvel, env.task.get_reward(physics)]
        agree.append(np.allclose([*frames["after"][index], frames["reward"][index]], expected, 1e-3, 1e-3))
    # Rounding a state to float32 can, rarely, make or break a contact.
    assert np.mean(agree) >= 0.98, f"only {sum(agree)} of {len(agree)} steps follow the cheetah's physics"


def check_pong(frames: Frames) -> None:
    """Plays the frames again in the emulator itself. The frames must start a game."""
    import ale_py
    import gymnasium

    gymnasium.register_envs(ale_py)
    with gymnasium.make(PONG, repeat_action_probability=0.0, frameskip=1) as env:  # as TorchRL makes it
        env.reset()
        for index, action in enumerate(frames["action"]):
            screen, reward, *_ = env.step(int(action))
            same = np.array_equal(screen[_THUMBNAIL], frames["after"][index])
            assert same, f"screen {index} is not what Pong shows after these actions"
            assert reward == frames["reward"][index], f"reward {index} is not what Pong gives"
