"""The Lyapunov actor-critic: published claims, the speed targets, and what speeds it up most."""

from dataclasses import replace

from opbench.analysis.standings import time_of
from opbench.reports.units import ABSENT, format_seconds
from opbench.results.rankings import RankedCase, Ranking
from tools.findings.claims import (
    ANY,
    Claim,
    Command,
    Pick,
    Report,
    Section,
    about,
    at_least,
    measure_ratio,
    no_change,
    ratio,
    table,
)

LEARN = Command("lac-learn", "run lac_learn lac_products --device cpu")
TRAIN = Command("lac-train", "run lac_train --device cpu --mode eager --mode graph --mode jit")
PARTS = Command(
    "lac-parts",
    "run sample squash_correction squashed_log_prob network_layers actor_forward actor_forward_to_host "
    "choose_action --framework numpy --framework torch --framework tensorflow "
    "--mode eager --mode script --mode graph",
)
PHASES = ("environment", "act", "store", "sample", "learn")


def torch(op: str, mode: str = "eager", variant: str = "plain") -> Pick:
    return Pick(op, "torch", mode, variant)


def graph(op: str) -> Pick:
    return Pick(op, "tensorflow", "graph")


def best(op: str, framework: str = ANY) -> Pick:
    return Pick(op, framework, ANY, ANY)


def on_gpu(op: str) -> Pick:
    return replace(torch(op), device="gpu")


def name(case: RankedCase) -> str:
    return f"{case.framework} {case.mode} {case.variant}"


def fastest_first(ranking: Ranking, op: str) -> list[RankedCase]:
    return sorted((case for case in ranking.cases if case.op == op and case.seconds), key=time_of)


def learn_steps(ranking: Ranking) -> str:
    floor = best("lac_products")
    rows = []
    for case in fastest_first(ranking, "lac_learn"):
        pick = Pick(case.op, case.framework, case.mode, case.variant)
        over_graph = ABSENT if pick == graph(case.op) else measure_ratio(ranking, pick, graph(case.op))
        rows.append(
            [name(case), format_seconds(case.seconds), over_graph, measure_ratio(ranking, pick, floor)]
        )
    products = floor.find(ranking)
    return (
        f"The BLAS floor is the step's matrix products alone: {format_seconds(products.seconds)} in "
        f"{products.framework}, the fastest at them. It was not interleaved with the steps.\n\n"
    ) + table(["Case", "Per update", "Over plain `tf.function`", "Over the BLAS floor"], rows)


def training_runs(ranking: Ranking) -> str:
    def row(case: RankedCase) -> list[str]:
        seen = case.observed
        cost = (
            f"{seen['first_cost']:.3g} → {seen['last_cost']:.3g}" if "last_cost" in seen else "run too short"
        )
        shares = [f"{case.phases.get(phase, 0):.1%}" for phase in PHASES]
        return [name(case), format_seconds(case.seconds), *shares, f"{seen['updates']:.0f}", cost]

    header = ["Case", "Per update", *(phase.capitalize() for phase in PHASES), "Updates", "Mean cost"]
    return "The cost is that of the first 1,000 steps and of the last third of the run.\n\n" + table(
        header, map(row, fastest_first(ranking, "lac_train"))
    )


def speed_ups(learn: Ranking, train: Ranking, parts: Ranking) -> str:
    step, tf_step, jax_step = torch("lac_learn"), graph("lac_learn"), Pick("lac_learn", "jax", "jit")
    choose, cycle = torch("choose_action"), torch("lac_train")
    changes = [
        ("TensorFlow: wrap the step in `tf.function`", learn, replace(tf_step, mode="eager"), tf_step),
        ("TensorFlow: add `jit_compile=True`", learn, tf_step, replace(tf_step, mode="xla")),
        ("TensorFlow: flat weights, no Keras or TFP", learn, tf_step, replace(tf_step, variant="tuned")),
        ("JAX: wrap the step in `jax.jit`", learn, replace(jax_step, mode="eager"), jax_step),
        ("JAX: flat, donated state", learn, jax_step, replace(jax_step, variant="tuned")),
        ("torch: fused Adam and foreach Polyak", learn, step, replace(step, variant="fused")),
        ("torch: reuse ε instead of torch.distributions", learn, step, replace(step, variant="formula")),
        ("torch: `torch.compile` on the losses", learn, step, replace(step, mode="compile")),
        ("torch: flat weights and a hand-written backward", learn, step, replace(step, variant="tuned")),
        (
            "torch: the tuned step, compiled with the C++ wrapper",
            learn,
            step,
            torch(step.op, "compile", "tuned_cpp"),
        ),
        ("torch: act through a NumPy copy of the actor", parts, choose, replace(choose, framework="numpy")),
        ("torch: the tuned agent and loop together, eager", train, cycle, replace(cycle, variant="tuned")),
    ]
    rows = [(change, old.op, measure_ratio(result, old, new)) for change, result, old, new in changes]
    rows.sort(key=lambda row: -row[2].ratio)
    return table(
        ["Change", "Op", "Speed-up", "Before against after"],
        [[change, f"`{op}`", gain, gain.basis] for change, op, gain in rows],
    )


CLAIMS = [
    Claim(
        "Does eager torch train more slowly than `tf.function`?",
        "1.6–1.9×",
        TRAIN,
        ratio(torch("lac_train"), graph("lac_train"), about(1.6, 1.9)),
    ),
    Claim(
        "Does eager TensorFlow train far more slowly than eager torch?",
        "14.8×",
        TRAIN,
        ratio(Pick("lac_train", "tensorflow"), torch("lac_train"), about(14.8)),
    ),
    Claim(
        "Does torch sample faster than `tf.function`?",
        "3×",
        PARTS,
        ratio(graph("sample"), torch("sample"), about(3)),
    ),
    Claim(
        "Is the squash correction what makes torch slower than `tf.function`?",
        "80 s against 51 s",
        PARTS,
        ratio(torch("squash_correction"), graph("squash_correction"), about(80 / 51)),
    ),
    Claim(
        "Does TorchScript leave the time of the linear layers unchanged?",
        "no change",
        PARTS,
        ratio(torch("network_layers"), torch("network_layers", "script"), no_change()),
    ),
    Claim(
        "Is `x -= y` as fast as `x = x - y` in the squash correction?",
        "no change",
        PARTS,
        ratio(torch("squashed_log_prob"), torch("squashed_log_prob", variant="inplace"), no_change()),
    ),
    Claim(
        "Does a GPU make the actor's forward pass slower in torch?",
        "about 2×",
        PARTS,
        ratio(on_gpu("actor_forward"), torch("actor_forward"), about(2)),
    ),
    Claim(
        "Does writing each pass back from the GPU add to that?",
        "16–23%",
        PARTS,
        ratio(on_gpu("actor_forward_to_host"), on_gpu("actor_forward"), about(1.16, 1.23)),
    ),
    Claim.not_run(
        "Does `cudnn.benchmark` change nothing?",
        "no change",
        "it needs a GPU, and chooses among convolution algorithms, which these networks do not use",
    ),
]

TARGETS = [
    Claim(
        "Is the best learn step twice as fast as plain `tf.function`?",
        "target: 2×",
        LEARN,
        ratio(graph("lac_learn"), best("lac_learn"), at_least(2)),
    ),
    Claim(
        "Is the best learn step in torch as fast as plain `tf.function`?",
        "target: 1×",
        LEARN,
        ratio(graph("lac_learn"), best("lac_learn", "torch"), at_least(1)),
    ),
    Claim(
        "Is the best `squashed_log_prob` in torch three times as fast as the plain eager one?",
        "target: 3×",
        PARTS,
        ratio(torch("squashed_log_prob"), best("squashed_log_prob", "torch"), at_least(3)),
    ),
]

SECTIONS = [
    Section(
        "Lyapunov actor-critic",
        source="the torch-against-TensorFlow speed report in rickstaa/LAC-TF2-TORCH-translation",
        text="[The manual](lac.md) describes the agent, its variants and their checks.",
        claims=CLAIMS,
        reports=[Report("Where training spends its time", [TRAIN], training_runs)],
    ),
    Section(
        "Speed targets",
        text="This project's own targets for its tuned variants, on one thread of a CPU.",
        claims=TARGETS,
        reports=[Report("Every learn step, and the BLAS floor", [LEARN], learn_steps)],
    ),
    Section(
        "What speeds up a small-network agent most",
        text="Each change is measured alone, so the gains do not multiply. The code is in `benchmarks/lac`.",
        reports=[Report("", [LEARN, TRAIN, PARTS], speed_ups)],
        closing=True,
    ),
]
