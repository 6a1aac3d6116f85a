"""What each framework and mode costs before it does any work."""

from opbench.cases.floor import empty_call


@empty_call.cases
def test_empty_call(case):
    case.measure()
