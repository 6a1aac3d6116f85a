import pytest

from opbench.results.records import Comparison, Row

PLAIN = "benchmarks/rl/test_collectors.py::test_collector[torch-cpu-eager-single-states]"
WITH_WORKERS = "benchmarks/rl/test_collectors.py::test_collector[torch-cpu-eager-async-states]"


@pytest.mark.parametrize(
    ("verdicts", "expected"),
    [
        ({PLAIN: "unsure", WITH_WORKERS: "same"}, "holds"),
        ({PLAIN: "same", WITH_WORKERS: "unsure"}, "cannot tell"),
        ({PLAIN: "same"}, "cannot tell"),
        ({PLAIN: "faster", WITH_WORKERS: "same"}, "does not hold"),
    ],
)
def test_no_false_alarm_needs_a_decided_row_with_workers(findings, verdicts, expected):
    rows = [Row(id=name, verdict=verdict, ratio=1) for name, verdict in verdicts.items()]
    answer = findings("rl").no_false_alarm(Comparison(paired=True, complete=True, benchmarks=rows))
    assert answer.verdict.value == expected
