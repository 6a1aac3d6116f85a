import csv
import io
import math

from opbench.analysis.standings import calls_to_pay_off, crossovers, is_on_floor, places
from opbench.reports import RENDERERS
from opbench.results.rankings import RankedCase, Ranking

STEADY, NOISY = [1, 1, 1, 1], [0.7, 1.4, 0.8, 1.3]


def case(seconds, framework="torch", mode="eager", noise=STEADY, **fields):
    defaults = {"op": "relu", "device": "cpu", "variant": "plain", "size": 256, "first_call": seconds}
    defaults |= {"ratio": seconds, "low": None, "high": None}
    processes = [seconds * factor for factor in noise] if seconds else []
    return RankedCase(
        framework=framework, mode=mode, seconds=seconds, processes=processes, **defaults | fields
    )


def test_cases_that_cannot_be_told_apart_share_a_place():
    race = [case(1), case(1.02), case(1.2, noise=NOISY), case(3), case(3.3, noise=NOISY), case(9), case(None)]
    assert places(race) == [1, 1, 1, 4, 4, 6, None]


def test_a_file_with_only_the_required_fields_ties_by_its_intervals():
    race = [
        case(ratio, noise=[], low=low, high=high)
        for ratio, low, high in [(1, 1, 1), (1.1, 0.9, 1.3), (2, 1.9, 2.1)]
    ]
    assert places(race) == [1, 1, 3]


def test_compiling_pays_once_the_savings_cover_the_first_call():
    eager, tuned = case(10), case(1, variant="tuned")
    race = [tuned, eager]
    assert calls_to_pay_off(case(6, mode="compile", first_call=410), race) == 101
    assert calls_to_pay_off(case(6, mode="compile", variant="tuned"), race) == math.inf
    assert calls_to_pay_off(case(9, mode="compile", noise=NOISY), race) is None
    assert calls_to_pay_off(case(6, "jax", "jit"), race) is None
    assert calls_to_pay_off(eager, race) is None


def test_floor():
    assert [is_on_floor(case(10, floor=floor)) for floor in [9, 2, None]] == [True, False, False]


def test_crossovers_between_frameworks_and_devices():
    curves = {("numpy", "cpu"): [1, 5, 90], ("torch", "cpu"): [3, 5, 30], ("torch", "gpu"): [9, 2, 3]}
    cases = [
        case(seconds, framework, device=device, size=size)
        for (framework, device), times in curves.items()
        for size, seconds in zip([1, 256, 4096], times, strict=True)
    ]
    assert crossovers(cases[::-1]) == [
        "On the CPU, torch overtakes numpy between sizes 1 and 4096.",
        "In torch, the GPU overtakes the CPU between sizes 1 and 256.",
    ]


def test_noise_makes_no_crossover():
    cases = [
        case(1, "numpy", size=1),
        case(2, size=1),
        case(1.2, "numpy", size=2, noise=NOISY),
        case(1, size=2),
    ]
    assert crossovers(cases) == []


def test_a_tie_says_what_it_is_with():
    ranking = Ranking(cases=[case(1, "numpy"), case(10.6, "jax"), case(10.7)], busy=True)
    lines = RENDERERS["terminal"](ranking).splitlines()
    assert lines[0] == "Fastest relu: numpy eager plain, at 1.00 s a call; the machine was busy."
    [row] = [index for index, line in enumerate(lines) if "10.7×" in line]
    assert lines[row].endswith("tied for 2nd")
    assert lines[row + 1].strip() == "ties with jax eager plain"


def test_every_text_format_holds_every_case():
    cases = [case(2, floor=1.9), case(1, "numpy"), case(1, "jax"), case(None, "tensorflow", reason="wrong")]
    ranking = Ranking(cases=cases, complete=False)
    terminal = RENDERERS["terminal"](ranking)
    assert "numpy eager plain, at 1.00 s a call, tied with jax eager plain; 1 failed" in terminal
    assert [line.split()[-1] for line in terminal.splitlines() if "eager plain  " in line] == [
        "1st",
        "1st",
        "floor",
        "failed",
    ]
    assert all(f"{each.framework} eager plain" in RENDERERS["markdown"](ranking) for each in cases)
    rows = list(csv.DictReader(io.StringIO(RENDERERS["csv"](ranking))))
    assert [(row["framework"], row["seconds"]) for row in rows[::3]] == [("torch", "2"), ("tensorflow", "")]


def test_other_dims_and_dtypes_have_their_own_tables_and_a_bound_joins_its_own():
    def at(seconds, hidden, **fields):
        return case(seconds, dims={"batch": 256, "hidden": hidden}, **fields)

    cases = [at(1, 64), at(1, 256), at(0.5, 256, variant="least", bound=True), at(1, 256, dtype="float16")]
    ranking = Ranking(cases=cases)
    before, *tables = RENDERERS["markdown"](ranking).split("relu, size 256, cpu ")
    assert "Ranked 3 cases" in before
    assert [(table[: table.index(")")].strip("\\("), "least" in table) for table in tables] == [
        ("hidden 64", False),
        ("hidden 256", True),
        ("hidden 256, float16", False),
    ]
    rows = list(csv.DictReader(io.StringIO(RENDERERS["csv"](ranking))))
    assert (rows[2]["dims"], rows[2]["bound"], rows[3]["dtype"]) == (
        "batch=256 hidden=256",
        "true",
        "float16",
    )
