import json

import pytest


@pytest.fixture
def run(pytester):
    """run(*args): pytest in a new process. The result's `saved` holds the timings by name."""

    def run(*args):
        path = pytester.path / "saved.json"
        result = pytester.runpytest_subprocess(
            "--benchmark-max-time=0.001", f"--benchmark-json={path}", *args
        )
        saved = path.read_text() if path.exists() else ""
        result.saved = {row["name"]: row for row in json.loads(saved)["benchmarks"]} if saved else {}
        return result

    pytester.makeconftest("def pytest_benchmark_generate_machine_info(): return {'node': 'quick'}")
    return run
