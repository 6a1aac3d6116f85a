"""Checked benchmarks of small ops, and paired verdicts on changes to them."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from opbench.cases import Op, Trial

__all__ = ["Op", "Trial"]


def __getattr__(name: str) -> Any:
    # Lazy, because pytest imports this package in every project and `cases` imports NumPy.
    if name in __all__:
        return getattr(importlib.import_module("opbench.cases"), name)
    raise AttributeError(f"module 'opbench' has no attribute {name!r}")
