"""Training on the oscillator. The check drives a whole run; the timed call is one more cycle of it."""

import time
from functools import partial

import numpy as np
import pytest

from opbench import Op

from . import reference
from .agents import JAX, JAX_TUNED, TENSORFLOW, TENSORFLOW_TUNED, TORCH, TORCH_TUNED, uses_keras
from .problem import NETWORKS, draw_weights
from .training import CYCLE_STEPS, FIRST_UPDATE, Training, TunedTraining

RUNS = {
    f"{steps}_seed{seed}": (steps, seed)
    for steps, seed in [(3000, 0), (11000, 0), (11000, 65453), (11000, 3453)]
}
# Eager TensorFlow and JAX would take many minutes. They get shorter cycles in the same proportion, and few.
SHORT_CYCLE_STEPS = 5
# Rounding errors compound, so a run follows the float64 one only at first.
FOLLOWED_CYCLES, TOLERANCE_PER_UPDATE = 2, 1e-4


def seeded_weights(rng, size):
    _, seed = RUNS[size]
    return draw_weights(np.random.default_rng(seed)), seed


def cycle_steps(framework, mode):
    return SHORT_CYCLE_STEPS if mode == "eager" and framework != "torch" else CYCLE_STEPS


def check_run(trial):
    case, (weights, seed) = trial.case, trial.inputs
    agent = reference.Agent(weights, weights[NETWORKS], like_keras=uses_keras(case))
    expected = Training(agent, seed, cycle_steps(case.framework, case.mode), lambda *_: None)
    is_whole = expected.steps == CYCLE_STEPS
    cycles = 1 + (RUNS[case.size][0] - FIRST_UPDATE) // CYCLE_STEPS if is_whole else FOLLOWED_CYCLES

    costs, seconds = [], 0.0
    for cycle in range(1, cycles + 1):
        start = time.perf_counter()
        new_costs, losses = trial.call()
        seconds += time.perf_counter() - start
        costs.extend(new_costs.tolist())
        if cycle <= FOLLOWED_CYCLES:
            right_costs, right_losses = expected.cycle()
            np.testing.assert_allclose(
                [new_costs.sum(), *losses],
                [right_costs.sum(), *right_losses],
                TOLERANCE_PER_UPDATE * cycle * expected.updates,
                err_msg=f"the cost and the four losses of cycle {cycle}",
            )

    trial.record(steps=len(costs), updates=cycles * expected.updates, run_seconds=round(seconds, 1))
    if is_whole:
        # A third of the run, because an agent that has learned can relapse for an episode or two.
        first, last = float(np.mean(costs[:FIRST_UPDATE])), float(np.mean(costs[-len(costs) // 3 :]))
        assert last < first / 2, (
            f"the agent does not learn: its mean cost went from {first:.3g} to {last:.3g}"
        )
        trial.record(first_cost=round(first, 2), last_cost=round(last, 2))


lac_train = Op(
    "lac_train",
    inputs=seeded_weights,
    check=check_run,
    sizes=(),
    full_sizes=tuple(RUNS),
    host_output=True,
    dtypes="float32",
)


def trainer(way, steps, module, weights, seed, *, compile, meter):
    loop = TunedTraining if way.variant == "tuned" else Training
    training = loop(way.build(weights, weights[NETWORKS], compile), seed, steps, meter.lap)
    meter.count(training.updates, "update")
    return training.cycle


for way, modes in {
    TORCH: ["eager", "compile"],
    TORCH_TUNED: ["eager", "compile", "cudagraph"],
    TENSORFLOW: ["eager", "graph", "xla"],
    TENSORFLOW_TUNED: ["xla"],
    JAX: ["eager", "jit"],
    JAX_TUNED: ["jit"],
}.items():
    for mode in modes:
        way.implements(lac_train, mode)(partial(trainer, way, cycle_steps(way.framework, mode)))


@lac_train.cases
@pytest.mark.filterwarnings("ignore:Benchmark fixture was not used")
def test_lac_train(case):
    _, seed = RUNS[case.size]
    if seed and case.variant != "tuned" and case.mode != "jit":
        pytest.skip(f"slow agents train on seed 0 only: use `opbench run lac_train --size {case.size}`")
    case.measure()
