import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opbench.analysis.unpaired import compare_saved_runs
from opbench.errors import UsageError
from opbench.results.saved_runs import read_saved_run

PUBLIC_RUNS = sorted((Path(__file__).parents[3] / "shared" / "saved-runs").glob("*.json"))


def save(path, medians, encoding="utf-8", **fields):
    benchmarks = [{"fullname": name, "stats": {"median": median, "data": [1]}} for name, median in medians]
    path.write_text(json.dumps({"benchmarks": benchmarks, **fields}), encoding=encoding)
    return read_saved_run(path)


@pytest.fixture
def diff(tmp_path):
    def diff(old, new, threshold=None, machines=(None, None)):
        before = save(tmp_path / "old", old.items(), machine_info=machines[0], datetime="1")
        after = save(tmp_path / "new", new.items(), machine_info=machines[1], datetime="2")
        return compare_saved_runs(before, after, threshold)

    return diff


@pytest.mark.parametrize("path", PUBLIC_RUNS, ids=lambda path: path.stem)
def test_public_runs(path):
    expected = {
        entry["fullname"]: entry["stats"]["median"] for entry in json.loads(path.read_bytes())["benchmarks"]
    }
    run = read_saved_run(path)
    assert {name: benchmark.median for name, benchmark in run.benchmarks.items()} == expected
    assert "same run" in compare_saved_runs(run, run, None).notes[0]


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.dictionaries(st.text().map("t[{}]".format), st.floats(0, 1e6), max_size=4),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le"]),
    st.floats(0, 1, exclude_max=True),
)
def test_any_run_is_read_exactly_and_any_part_of_it_is_refused(tmp_path_factory, medians, encoding, share):
    path = tmp_path_factory.getbasetemp() / "saved.json"
    run = save(path, medians.items(), encoding, commit_info=float("nan"))
    assert {name: benchmark.median for name, benchmark in run.benchmarks.items()} == medians
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    with pytest.raises(UsageError, match=r"saved\.json is (truncated|empty)"):
        read_saved_run(path)


def test_ids_are_portable_and_none_is_lost(tmp_path):
    run = save(tmp_path / "a", [("a\\b.py::T::()::t[\\n]", 1), ("t", 2), ("t", 3)])
    assert list(run.benchmarks) == ["a/b.py::T::t[\\n]", "t", "t (2)"]


@pytest.mark.parametrize(
    ("ratio", "threshold", "verdict"),
    [
        (1.0, None, "unsure"),
        (1.99, None, "unsure"),
        (0.51, None, "unsure"),
        (2.0, None, "slower"),
        (0.5, None, "faster"),
        (1.04, 5, "same"),
        (1.06, 5, "slower"),
        (0.9, 5, "faster"),
        (0, 5, "unsure"),
    ],
)
def test_verdicts(diff, ratio, threshold, verdict):
    [row] = diff({"t": 1}, {"t": ratio}, threshold).benchmarks
    assert (row.verdict, row.low, row.high) == (verdict, None, None)


def test_nothing_matches(diff):
    result = diff({"old": 1}, {"new": 2})
    assert {row.id: row.verdict for row in result.benchmarks} == {"old": "removed", "new": "added"}
    assert result.notes[0].startswith("Nothing matches")
    assert "no machine details" in result.notes[1]


def test_differing_machines(diff):
    machines = [{"cpu": {"brand": "i7"}, "system": "Linux"}, {"cpu": {"brand_raw": "M1"}, "system": "Linux"}]
    assert diff({"t": 1}, {"t": 1}, machines=machines).differences == {"CPU": ("i7", "M1")}
