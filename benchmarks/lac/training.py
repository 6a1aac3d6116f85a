"""The training loop. It draws everything from NumPy, so a seed gives every framework the same run."""

import numpy as np

from ..common import ACTION, OBSERVATION
from . import flat
from .oscillator import Oscillator
from .problem import BATCH, Batch

CAPACITY, FIRST_UPDATE = 1_000_000, 1000
CYCLE_STEPS, CYCLE_UPDATES = 100, 80


class Replay:
    def __init__(self, rng, capacity=CAPACITY):
        shapes = [(OBSERVATION,), (ACTION,), (), (OBSERVATION,), ()]
        self._fields = [np.zeros((capacity, *shape), np.float32) for shape in shapes]
        self._capacity, self.stored = capacity, 0
        self._row_rng, self._noise_rng = rng.spawn(2)

    def store(self, *transition):
        for field, value in zip(self._fields, transition, strict=True):
            field[self.stored % self._capacity] = value
        self.stored += 1

    def sample(self, *count):
        """A batch. With a count, that many in a stack: the same ones as one call for each would give."""
        rows = self._row_rng.integers(min(self.stored, self._capacity), size=(*count, BATCH))
        noise = self._noise_rng.standard_normal((*count, 3, BATCH, ACTION), np.float32)
        return Batch(*(field.take(rows, 0) for field in self._fields), noise)


class Training:
    """Acts through the framework, and samples a batch for each update. `lap(phase, result)` ends a phase."""

    def __init__(self, agent, seed, steps, lap):
        self.agent, self.lap = agent, lap
        self.steps, self.updates = steps, steps * CYCLE_UPDATES // CYCLE_STEPS
        environment_rng, replay_rng, self._noise_rng = np.random.default_rng(seed).spawn(3)
        self.environment, self.replay = Oscillator(environment_rng), Replay(replay_rng)
        self._state = self.environment.reset()
        self._learn = self.learner()

    def cycle(self):
        """Returns each step's cost and the last update's losses. The first cycle takes 1,000 steps."""
        costs = [self._step() for _ in range(max(self.steps, FIRST_UPDATE - self.replay.stored))]
        losses = self.update()
        self.lap("learn", self.agent.state())
        return np.array(costs, np.float32), np.array([float(loss) for loss in losses], np.float32)

    def learner(self):
        return self.agent.runner("learn")

    def act(self, state, noise):
        return self.agent.act(state, noise)

    def update(self):
        for _ in range(self.updates):
            losses = self._learn_from(self.replay.sample())
        return losses

    def _learn_from(self, sample):
        placed = [self.agent.place(field) for field in sample]
        self.lap("sample")
        losses = self._learn(*placed)
        self.lap("learn", losses[-1])
        return losses

    def _step(self):
        state = self._state
        action = self.act(state[None], self._noise_rng.standard_normal((1, ACTION), np.float32))[0]
        self.lap("act")
        next_state, cost, failed, timed_out = self.environment.step(action)
        self._state = self.environment.reset() if failed or timed_out else next_state
        self.lap("environment")
        self.replay.store(state, action, cost, next_state, failed)
        self.lap("store")
        return cost


class TunedTraining(Training):
    """Acts through a NumPy copy of the actor, and hands the agent all batches of a cycle at once."""

    _actor = None

    def learner(self):
        return self.agent.burst_runner()

    def act(self, state, noise):
        if self._actor is None:
            self._actor = self.agent.layout.unpack(self.agent.host_weights())[flat.ACTOR]
        return flat.act_on_host(self._actor, state, noise)

    def update(self):
        self._actor = None
        return self._learn_from(self.replay.sample(self.updates))
