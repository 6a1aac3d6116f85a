"""Thirty benchmarks from 1 µs to 10 ms. Each repeats one statement, so extra repeats are known extra work."""

import random
import timeit
from dataclasses import dataclass
from pathlib import Path

REPEATS = 100


@dataclass(frozen=True)
class Workload:
    name: str
    setup: str
    statement: str

    def source(self, repeats: int) -> str:
        return (
            f"def {self.name}():\n"
            f"    {self.setup}\n"
            f"    def run(steps=(None,) * {repeats}):\n"
            f"        for _ in steps:\n"
            f"            {self.statement}\n"
            f"    return run\n"
        )

    def repeated_share(self) -> float:
        """The part of a call that grows with the repeats. The rest is the cost of calling."""
        calls = []
        for repeats in (0, REPEATS):
            namespace: dict = {}
            exec(self.source(repeats), namespace)
            calls.append(timeit.Timer(namespace[self.name]()))
        number = max(1, int(0.001 / calls[1].timeit(1)))
        rounds = [(calls[0].timeit(1000) / 1000, calls[1].timeit(number) / number) for _ in range(20)]
        empty, full = map(min, zip(*rounds, strict=True))
        return 1 - empty / full


def _numpy(name: str, shape: str, statement: str) -> Workload:
    return Workload(
        f"numpy_{name}", f"import numpy as np; x = np.random.default_rng(0).random({shape})", statement
    )


def _torch(name: str, shape: str, statement: str) -> Workload:
    return Workload(
        f"torch_{name}", f"import torch; torch.manual_seed(0); x = torch.rand({shape})", statement
    )


WORKLOADS = [
    Workload("python_loop", "pass", "pass"),
    Workload("python_add", "a, b = 1.5, 2.5", "a + b"),
    Workload("python_lookup", "d = {'key': 1}", "d['key']"),
    Workload("python_call", "f = lambda x: x", "f(1)"),
    Workload("python_format", "x = 3.14159", "f'{x:.2f}'"),
    Workload("python_join", "words = ['word'] * 50", "' '.join(words)"),
    Workload("python_regex", "import re; p = re.compile(r'\\d+'); s = 'a12 b345 ' * 5", "p.findall(s)"),
    Workload("python_json", "import json; d = {str(i): [i, 0.5] for i in range(10)}", "json.dumps(d)"),
    Workload("python_sort", "xs = [i * 7919 % 1009 for i in range(500)]", "sorted(xs)"),
    Workload("python_squares", "xs = range(2000)", "[x * x for x in xs]"),
    _numpy("add", "8", "x + x"),
    _numpy("relu", "(256, 3)", "np.maximum(x, 0)"),
    _numpy("sum", "(256, 3)", "x.sum(-1)"),
    _numpy("tanh", "(256, 3)", "np.tanh(x)"),
    _numpy("exp", "4096", "np.exp(x)"),
    _numpy("copy", "(256, 64)", "x.copy()"),
    _numpy("concatenate", "(256, 8)", "np.concatenate([x, x], 1)"),
    _numpy("matmul", "(64, 64)", "x @ x"),
    _numpy("sort", "4096", "np.sort(x)"),
    _numpy("softplus", "4096", "np.logaddexp(x, 0)"),
    _torch("add", "8", "x + x"),
    _torch("relu", "256, 3", "torch.relu(x)"),
    _torch("sum", "256, 3", "x.sum(-1)"),
    _torch("tanh", "256, 3", "torch.tanh(x)"),
    _torch("randn", "256, 3", "torch.randn_like(x)"),
    _torch("softplus", "256, 3", "torch.nn.functional.softplus(x)"),
    _torch("cat", "256, 8", "torch.cat([x, x], 1)"),
    _torch("linear", "64, 64", "torch.nn.functional.linear(x, x)"),
    _torch("softmax", "256, 64", "torch.softmax(x, -1)"),
    _torch("log_prob", "256, 3", "torch.distributions.Normal(x, x + 1).log_prob(x)"),
]

SUITES = {"mixed": WORKLOADS, "slow": [_torch("matmul", "256, 256", "x @ x")]}
"""The one benchmark of `slow` takes about 50 ms."""

_TEST = """\
import pytest
import work

@pytest.mark.parametrize("name", {names})
@pytest.mark.parametrize("copy", range({copies}))
def test_work(benchmark, name, copy):
    benchmark(getattr(work, name)())
"""


def write_project(
    folder: Path,
    workloads: list[Workload],
    copies: int,
    extra_repeats: dict[str, int] | None = None,
    edit: random.Random | None = None,
    with_data: bool = True,
) -> None:
    """Writes the suite. An `edit` makes harmless changes, which move code and data in memory."""
    parts = [each.source(REPEATS + (extra_repeats or {}).get(each.name, 0)) for each in workloads]
    if edit:
        for number in range(edit.randrange(1, 20)):
            parts.append(f"def unused_{number}():\n    return {'x' * edit.randrange(2000)!r}\n")
        if with_data:
            parts.append(f"TABLE = [str(i) for i in range({edit.randrange(5000)})]\n")
            parts.append(f"BUFFER = bytearray({edit.randrange(100_000)})\n")
        edit.shuffle(parts)
    (folder / "benchmarks").mkdir(parents=True, exist_ok=True)
    (folder / "work.py").write_text("\n".join(parts))
    names = [workload.name for workload in workloads]
    (folder / "benchmarks/test_work.py").write_text(_TEST.format(names=names, copies=copies))
