import importlib

import pytest


@pytest.fixture(scope="session")
def findings(pytestconfig):
    """findings(name): a module of tools/findings/, which is not installed."""
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(pytestconfig.rootpath)
        yield lambda name: importlib.import_module(f"tools.findings.{name}")
