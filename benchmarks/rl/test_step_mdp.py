"""TorchRL's `step_mdp`, which turns a transition into the input of the next step."""

from itertools import product

import numpy as np

from opbench import Op

FLAGS = ("action", "done", "reward", "other")
LAYOUTS = ("flat", "nested")
KEPT_BY_VARIANT = {
    "+".join(f"{verb}_{flag}" for verb, flag in zip(verbs, FLAGS, strict=True)): {
        flag for verb, flag in zip(verbs, FLAGS, strict=True) if verb == "keep"
    }
    for verbs in product(("keep", "exclude"), repeat=len(FLAGS))
}


def transition(rng, layout):
    """Eight scalars, no two alike, so that each shows where it came from."""
    if layout not in LAYOUTS:
        raise ValueError(f"step_mdp has no size {layout}; use flat or nested")
    now = {name: np.array(rng.random()) for name in ("observation", "action", "reward", "other")}
    then = {name: np.array(rng.random()) for name in ("observation", "reward")}
    return layout, now | {"done": np.array(False)}, then | {"done": np.array(True)}


def laid_out(layout: str, entries: dict) -> dict:
    return {"agent": entries} if layout == "nested" else entries


def check_entries(trial):
    layout, now, then = trial.inputs
    kept = KEPT_BY_VARIANT[trial.case.variant] | {"observation"}
    expected = {name: value for name, value in (now | then).items() if name in kept}
    np.testing.assert_equal(trial.call(), laid_out(layout, expected), "step_mdp kept the wrong entries")


step_mdp = Op(
    "step_mdp", inputs=transition, check=check_entries, sizes=(), full_sizes=LAYOUTS, dtypes="float32"
)


def stepping(kept: set[str]):
    def factory(torch, layout, now, then, *, device):
        from tensordict import TensorDict
        from torchrl.envs.utils import step_mdp

        data = TensorDict(laid_out(layout, now) | {"next": laid_out(layout, then)}, [], device=device)
        options = {"keep_other": "other" in kept}
        for name in ("action", "done", "reward"):
            options[f"exclude_{name}"] = name not in kept
            options[f"{name}_keys"] = ("agent", name) if layout == "nested" else name
        return lambda: step_mdp(data, **options)

    return factory


for variant, kept in KEPT_BY_VARIANT.items():
    step_mdp.implement("torch", variant=variant, modes="eager", requires="torchrl")(stepping(kept))


test_step_mdp = step_mdp.test()
