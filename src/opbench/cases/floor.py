"""The empty call: what a framework and mode cost before any work is done."""

# TorchScript reads annotations, and takes what has none for a tensor.
# mypy: allow-untyped-defs

from typing import Any

from opbench.cases.op import Op
from opbench.frameworks import MODES

empty_call = Op(
    "empty_call",
    inputs=lambda rng, batch: (rng.standard_normal((batch, 8)),),
    reference=lambda x: x,
)


def _identity(x):
    return x


def _factory(module: Any) -> Any:
    return _identity


for _framework, _modes in MODES.items():
    empty_call.implement(_framework, modes=_modes)(_factory)
