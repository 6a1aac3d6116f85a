import pytest


@pytest.fixture(autouse=True)
def _children_are_no_xdist_workers(monkeypatch):
    """pytest-benchmark would turn itself off in them."""
    monkeypatch.delenv("PYTEST_XDIST_WORKER", raising=False)
