"""Overhead in small models, and filling a rollout buffer."""

from collections.abc import Callable
from dataclasses import replace

from opbench.reports.units import ABSENT
from opbench.results.rankings import Ranking
from tools.findings.claims import (
    Answer,
    Claim,
    Command,
    MeasuredRatio,
    NotRun,
    Pick,
    Report,
    Section,
    Verdict,
    about,
    at_least,
    at_most,
    measure_ratio,
    no_change,
    ratio,
    table,
)

WIDTHS = (10, 512)
PHASES = ("zero_grad", "forward", "loss", "backward", "step")
_TRAINING = "run mlp_train --framework torch --mode eager --device cpu --variant plain"
BINDINGS = Command(
    "mlp-bindings",
    f"{_TRAINING} --variant fused --variant python_from_r --variant reticulate "
    f"--size {WIDTHS[0]} --size {WIDTHS[1]} --budget 330",
)
# Apart, since few machines have R's torch package.
R_TORCH = Command("mlp-r-torch", f"{_TRAINING} --variant r_torch --size {WIDTHS[0]} --budget 200")
INFERENCE = Command("mlp-inference", "run mlp_inference --framework torch --mode eager")
BUFFER = Command("buffer-fill", "run buffer_fill --framework torch --size all")


def training(variant: str, width: int = WIDTHS[0], phase: str | None = None) -> Pick:
    return Pick("mlp_train", "torch", variant=variant, size=width, phase=phase)


def over_python(ranking: Ranking, pick: Pick) -> MeasuredRatio:
    return measure_ratio(ranking, pick, replace(pick, variant="plain"))


def needing_r_torch(answer: Callable[[Ranking], Answer]) -> Callable[[Ranking], Answer]:
    """Gives the case's own reason for skipping."""

    def answer_or_reason(ranking: Ranking) -> Answer:
        for note in ranking.notes:
            if "R's torch package" in note:
                raise NotRun(note.partition("skipped: ")[2])
        return answer(ranking)

    return answer_or_reason


def step_suffers_most(variant: str) -> Callable[[Ranking], Answer]:
    def answer(ranking: Ranking) -> Answer:
        others = {phase: over_python(ranking, training(variant, phase=phase)) for phase in PHASES}
        step, worst = others.pop("step"), max(others, key=lambda phase: others[phase].ratio)
        rival = others[worst]
        # The two intervals have to be apart.
        low = step.low and rival.high and step.low / rival.high
        high = step.high and rival.low and step.high / rival.low
        verdict, remark = at_least(1).judge(low, high)
        measured = f"`step` is slowed {step}, and the worst other phase, `{worst}`, {rival}"
        if verdict in (Verdict.HOLDS, Verdict.DOES_NOT_HOLD):
            remark = "the two intervals are apart"
        return Answer(verdict, measured, remark)

    return answer


def by_phase(bindings: Ranking, r_torch: Ranking) -> str:
    columns = {"reticulate": bindings, "r_torch": r_torch}
    python = training("plain").find(bindings)

    def slowdown(variant: str, phase: str) -> object:
        try:
            return over_python(columns[variant], training(variant, phase=phase))
        except NotRun:
            return ABSENT

    rows = [
        [f"`{phase}`", f"{python.phases[phase]:.0%}", *(slowdown(variant, phase) for variant in columns)]
        for phase in PHASES
    ]
    once = [f"{over_python(bindings, training('python_from_r', w))} as long at width {w}" for w in WIDTHS]
    return (
        table(["Phase", "Share in Python", *(f"`{variant}` over Python" for variant in columns)], rows)
        + f"\n\nCalled once from R, the whole Python loop takes {', and '.join(once)}."
    )


def converting_once(question: str, variant: str, size: str, device: str = "cpu") -> Claim:
    plain = Pick("buffer_fill", "torch", size=size, device=device)
    return Claim(question, "10–100×", BUFFER, ratio(plain, replace(plain, variant=variant), about(10, 100)))


SECTIONS = [
    Section(
        "Overhead in small models",
        source="the “Runtime” issue of mlverse/torch",
        text="[The workloads](small-models.md) use an MLP of width 10 at batch 200, in eager torch. "
        "R's own torch package ran on [an older libtorch](small-models.md#the-r-variants) than Python's.",
        claims=[
            Claim(
                "Is a training loop in R, calling torch through reticulate, slower than in Python?",
                "3–5×",
                BINDINGS,
                ratio(training("reticulate"), training("plain"), about(3, 5)),
            ),
            Claim(
                "Is R's own torch package slower than Python?",
                "12–20×",
                R_TORCH,
                needing_r_torch(ratio(training("r_torch"), training("plain"), about(12, 20))),
            ),
            Claim(
                "Does the optimiser's step suffer most in R's own torch package?",
                "yes",
                R_TORCH,
                needing_r_torch(step_suffers_most("r_torch")),
            ),
            Claim(
                "Does it suffer most through reticulate?", "yes", BINDINGS, step_suffers_most("reticulate")
            ),
            Claim(
                f"Has reticulate's gap vanished at width {WIDTHS[-1]}?",
                "it vanishes for large models",
                BINDINGS,
                ratio(training("reticulate", WIDTHS[-1]), training("plain", WIDTHS[-1]), at_most(1.1)),
            ),
            Claim(
                "Does `no_grad` leave the time of inference unchanged?",
                "hardly a change",
                INFERENCE,
                ratio(
                    Pick("mlp_inference", "torch"),
                    Pick("mlp_inference", "torch", variant="no_grad"),
                    no_change(),
                ),
            ),
        ],
        reports=[Report("By phase", [BINDINGS, R_TORCH], by_phase)],
    ),
    Section(
        "Filling a rollout buffer",
        source="a Spinning Up issue on when to convert to tensors",
        text="A ratio is 100 writes into a torch tensor, over 100 into a NumPy array converted once.",
        claims=[
            converting_once("Is converting once, by copy, faster for scalars?", "copy", "scalar"),
            converting_once("And without a copy?", "zero_copy", "scalar"),
            converting_once("Is it faster for observation vectors?", "copy", "vector"),
            converting_once(
                "Is one transfer to a GPU faster than one for each vector?", "copy", "vector", "gpu"
            ),
        ],
    ),
]
