"""The real environments, behind one interface. Observations and actions have a batch axis of one."""

from typing import Any, Protocol

import numpy as np

SEED = 0
BULLET_TASKS = {
    "InvertedPendulum": (5, 1),
    "InvertedDoublePendulum": (9, 1),
    "Ant": (28, 8),
    "Humanoid": (44, 17),
}
"""The widths of each task's observation and action."""
FRAME = (3, 64, 64)
BUTTONS = 15


class Environment(Protocol):
    requires: tuple[str, ...]

    def __init__(self, task: str) -> None: ...

    def rewind(self) -> np.ndarray:
        """The first observation of the seeded run, so that every rollout starts alike."""

    def step(self, action: np.ndarray) -> tuple[np.ndarray, bool]:
        """The next observation, and whether it begins a new episode."""

    def random_action(self, rng: np.random.Generator) -> np.ndarray: ...

    def close(self) -> None: ...


class Bullet:
    requires = ("pybullet", "pybullet_envs_gymnasium")

    def __init__(self, task: str) -> None:
        import gymnasium

        self._env = gymnasium.make(f"pybullet_envs_gymnasium:{task}BulletEnv-v0")
        self._action_shape = (1, *self._env.action_space.shape)

    def rewind(self) -> np.ndarray:
        return self._env.reset(seed=SEED)[0][None]

    def step(self, action: np.ndarray) -> tuple[np.ndarray, bool]:
        observation, _, terminated, truncated, _ = self._env.step(action[0])
        if ended := bool(terminated or truncated):
            observation, _ = self._env.reset()
        return observation[None], ended

    def random_action(self, rng: np.random.Generator) -> np.ndarray:
        return rng.uniform(-1, 1, self._action_shape).astype(np.float32)

    def close(self) -> None:
        self._env.close()


class Procgen:
    requires = ("envpool",)

    def __init__(self, task: str) -> None:
        self._task = task
        self._pool: Any = None

    def rewind(self) -> np.ndarray:
        import envpool

        # A pool takes its seed only when it is made.
        self.close()
        self._pool = envpool.make_gymnasium(f"{self._task}Hard-v0", num_envs=1, num_threads=1, seed=SEED)
        return self._pool.reset()[0]

    def step(self, action: np.ndarray) -> tuple[np.ndarray, bool]:
        frame, _, terminated, truncated, _ = self._pool.step(action)
        if ended := bool(terminated[0] or truncated[0]):
            frame, _ = self._pool.reset()
        return frame, ended

    def random_action(self, rng: np.random.Generator) -> np.ndarray:
        return rng.integers(BUTTONS, size=1)

    def close(self) -> None:
        if self._pool is not None:
            self._pool.close()
            self._pool = None
