"""This project's own speed targets for its tuned variants."""

from opbench.analysis.standings import time_of
from opbench.reports.units import ABSENT, format_seconds
from opbench.results.rankings import Ranking
from tools.findings.claims import (
    ANY,
    Answer,
    Claim,
    Command,
    NotRun,
    Pick,
    Report,
    Section,
    Verdict,
    at_least,
    at_most,
    measure_ratio,
    ratio,
    table,
)
from tools.findings.lac import best, graph, name, torch

LEARN = Command("lac-learn", "run lac_learn --device cpu --budget 330")
WIDE = Command(
    "lac-learn-wide", "run lac_learn --device cpu --dim obs=17 --dim act=6 --dim hidden=256 --budget 330"
)
SQUASHED = Command(
    "squashed-tuned", "run squashed_log_prob --device cpu --variant plain --variant tuned --budget 150"
)
FLOOR = Pick("lac_learn", ANY, ANY, ANY, bound=True)


def tuned_is_never_slower(ranking: Ranking) -> Answer:
    """Judges the tuned case that does worst against the plain one of its framework and mode."""
    plain = {(case.op, case.framework, case.mode) for case in ranking.cases if case.variant == "plain"}
    pairs = [
        (Pick.of(case), Pick(case.op, case.framework, case.mode))
        for case in ranking.cases
        if case.variant.startswith("tuned") and (case.op, case.framework, case.mode) in plain
    ]
    if not pairs:
        raise NotRun("no tuned case has a plain one in its mode")
    answers = {pair: ratio(*pair, at_most(1))(ranking) for pair in pairs}
    gravity = [Verdict.HOLDS, Verdict.BORDERLINE, Verdict.CANNOT_TELL, Verdict.DOES_NOT_HOLD]
    worst = max(
        pairs, key=lambda pair: (gravity.index(answers[pair].verdict), measure_ratio(ranking, *pair).ratio)
    )
    found, where = answers[worst], f"`{worst[0].framework} {worst[0].mode}`"
    return Answer(
        found.verdict, f"The worst of {len(pairs)} pairs, {where}, is {found.measured}", found.remark
    )


def learn_steps(*rankings: Ranking) -> str:
    def cells(pick: Pick, ranking: Ranking) -> list[object]:
        try:
            over_floor = ABSENT if pick.bound else measure_ratio(ranking, pick, FLOOR)
            return [format_seconds(pick.find(ranking).seconds), over_floor]
        except NotRun as reason:
            return [reason, ABSENT]

    steps = sorted((case for case in rankings[0].cases if not case.bound), key=time_of)
    picks = {"BLAS floor": FLOOR} | {name(case): Pick.of(case) for case in steps}
    rows = [
        [label, *(cell for each in rankings for cell in cells(pick, each))] for label, pick in picks.items()
    ]
    return table(["Case", "Per update", "Over the floor", "At 17/6/256", "Over the floor"], rows)


def near_the_floor(question: str, framework: str, most: float, command: Command) -> Claim:
    return Claim(
        question, f"target: {most}×", command, ratio(best("lac_learn", framework), FLOOR, at_most(most))
    )


SECTIONS = [
    Section(
        "Speed targets",
        text="This project's own targets for its tuned variants, on one thread of a CPU. The BLAS floor is "
        "the learn step's matrix products alone, in the library that is fastest at them, interleaved with "
        "the steps. 17/6/256 is HalfCheetah's 17 observations and 6 actions, with 256 hidden units.",
        claims=[
            near_the_floor("Is the best learn step near the BLAS floor?", ANY, 1.4, LEARN),
            near_the_floor("And at 17/6/256?", ANY, 1.4, WIDE),
            near_the_floor("Is the best one in torch?", "torch", 1.6, LEARN),
            near_the_floor("And at 17/6/256?", "torch", 1.6, WIDE),
            Claim(
                "Is every `tuned` step as fast as `plain` in the same mode?",
                "target: 1×",
                LEARN,
                tuned_is_never_slower,
            ),
            Claim("Is that so at 17/6/256?", "target: 1×", WIDE, tuned_is_never_slower),
            Claim("Is it so for `squashed_log_prob`?", "target: 1×", SQUASHED, tuned_is_never_slower),
            Claim(
                "Is the best `squashed_log_prob` in torch three times as fast as the plain eager one?",
                "target: 3×",
                SQUASHED,
                ratio(torch("squashed_log_prob"), best("squashed_log_prob", "torch"), at_least(3)),
            ),
            Claim(
                "Is the best learn step twice as fast as plain `tf.function`?",
                "target: 2×",
                LEARN,
                ratio(graph("lac_learn"), best("lac_learn"), at_least(2)),
            ),
        ],
        reports=[Report("Every learn step", [LEARN, WIDE], learn_steps)],
    )
]
