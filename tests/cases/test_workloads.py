import numpy as np
import pytest

from opbench.cases import CheckFailed
from opbench.errors import UsageError


def test_cleanup_waits_for_close(prepared):
    closed = []

    def factory(np, *, cleanup):
        cleanup.callback(closed.append, True)
        return np.tanh

    case = prepared(factory)
    assert not closed
    case.close()
    assert closed == [True]


def test_cleanup_runs_when_the_check_fails(prepared):
    closed = []

    def factory(np, *, cleanup):
        cleanup.callback(closed.append, True)
        return np.sin

    with pytest.raises(CheckFailed):
        prepared(factory)
    assert closed == [True]


def test_before_each_precedes_every_checked_call_and_stays_out_of_the_timed_one(prepared):
    tickets = []

    def factory(np, *, before_each):
        before_each(lambda: tickets.append(1))
        return lambda x: np.tanh(x * tickets.pop())

    case = prepared(factory)
    with pytest.raises(IndexError):
        case.call()
    case.setup()
    case.call()


def test_phases_cover_only_the_timed_calls(prepared, monkeypatch):
    clock = [0.0]
    monkeypatch.setattr("opbench.cases.meter.perf_counter", lambda: clock[0])

    def factory(np, *, meter):
        compiling = iter([100])

        def work(x):
            clock[0] += next(compiling, 1)
            meter.lap("first", x)
            clock[0] += 6
            meter.lap("second")
            clock[0] += 3
            meter.add("elsewhere", 2)
            return np.tanh(x)

        return work

    case = prepared(factory)
    for _ in range(3):
        clock[0] += 50  # between calls
        case.call()
    assert case.meter.shares() == pytest.approx({"first": 0.1, "second": 0.6, "elsewhere": 0.2})


def test_a_call_of_no_units_is_refused(prepared):
    def factory(np, *, meter):
        meter.count(0, "frame")
        return np.tanh

    with pytest.raises(UsageError, match="at least one frame"):
        prepared(factory)


def test_what_a_check_records_is_plain_data(prepared):
    def check(trial):
        trial.record(largest=trial.call().max(), by="tanh", loss=np.nan)

    observed = prepared(lambda np_: np.tanh, check=check).extra_info["observed"]
    assert (type(observed["largest"]), observed["by"], observed["loss"]) == (float, "tanh", "nan")
