"""In generated projects, every benchmark whose work a change alters has to be selected."""

import random
import re
import sys

import pytest

# Ways for a part to do some units of work, which are its result, and to build on an earlier part.
WAYS = [
    "def {f}(): return {n} + {use}",
    "{F} = {n}\ndef {f}(): return {F} + {use}",
    "def {f}(n={n}): return n + {use}",
    "def build_{f}(): return {n} + {use}\n{F} = build_{f}()\ndef {f}(): return {F}",
    "@functools.cache\ndef {f}(): return {n} + {use}",
    "def wrap_{f}(g): return lambda: g() + {n}\n@wrap_{f}\ndef {f}(): return {use}",
    "class {F}:\n size = {n}\n def go(self): return self.size + {use}\ndef {f}(): return {F}().go()",
    "class B{F}:\n def go(self): return self.step()\nclass {F}(B{F}):\n def step(self): return {n} + {use}\n"
    "{f} = {F}().go",
    "class {F}:\n @property\n def size(self): return {n} + {use}\ndef {f}(): return {F}().size",
    "{F} = {{}}\n{F}['size'] = {n}\ndef {f}(): return {F}['size'] + {use}",
    "{F} = []\ndef fill_{f}(into): into.append({n})\nfill_{f}({F})\ndef {f}(): return {F}[0] + {use}",
    "{F} = None\ndef {f}():\n global {F}\n if {F} is None: {F} = {n} + {use}\n return {F}",
    "{F} = {{'a': lambda: {n} + {use}}}\ndef {f}(): return {F}['a']()",
    "@functools.singledispatch\ndef on_{f}(x): return 0\n"
    "@on_{f}.register\ndef _(x: int): return {n} + {use}\ndef {f}(): return on_{f}(1)",
    "def rare_{f}(): return {n} + {use}\ndef {f}(): return rare_{f}() if hasattr(sys, 'rare_moment') else 0",
    "def by_{f}(n): return n + {use}\n{f} = functools.partial(by_{f}, {n})",
    "try:\n {F} = {n}\nexcept ImportError:\n {F} = 0\ndef {f}(): return {F} + {use}",
]
IMPORTS = [
    ("from pkg.{m} import {f}", "{f}()"),
    ("from . import {m}", "{m}.{f}()"),
    ("import pkg.{m}", "pkg.{m}.{f}()"),
    ("from .{m} import *", "{f}()"),
    ("import pkg.{m} as alias_{m}", "alias_{m}.{f}()"),
]
PARTS, MODULES = 24, 4


def generate(rng):
    sources = {f"m{index}": ["import functools, sys"] for index in range(MODULES)}
    parts = []
    for index in range(PARTS):
        module, use = f"m{index * MODULES // PARTS}", "0"
        if parts and rng.random() < 0.7:
            other, function = rng.choice(parts)
            line, use = rng.choice(IMPORTS) if other != module else ("", "{f}()")
            sources[module].append(line.format(m=other, f=function))
            use = use.format(m=other, f=function)
        sources[module].append(rng.choice(WAYS).format(f=f"f{index}", F=f"C{index}", n=1000 + index, use=use))
        parts.append((module, f"f{index}"))
    files = {f"pkg/{module}.py": "\n".join(lines) + "\n" for module, lines in sources.items()}
    tests = [f"from pkg import {', '.join(sources)}"]
    tests += [f"def test_{function}(benchmark): benchmark({module}.{function})" for module, function in parts]
    return {**files, "pkg/__init__.py": "", "benchmarks/test_it.py": "\n".join(tests)}, parts


def work_of(folder, parts):
    """What each benchmark really does, in the rare moment that the watch never saw."""
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        patch.setattr(sys, "rare_moment", True, raising=False)
        patch.setattr(sys, "dont_write_bytecode", True)
        try:
            return {f: getattr(__import__(f"pkg.{module}", fromlist=[f]), f)() for module, f in parts}
        finally:
            for name in [name for name in sys.modules if name.partition(".")[0] == "pkg"]:
                del sys.modules[name]


@pytest.mark.parametrize("seed", range(4))
def test_no_altered_benchmark_is_left_out(watched, seed):
    files, parts = generate(random.Random(seed))
    head = watched(files)
    now, selected, altered = work_of(head.head, parts), 0, 0
    for index in range(PARTS):
        found = head.touched(
            {name: re.sub(rf"\b{1000 + index}\b", "1", text) for name, text in files.items()}
        )
        before = work_of(head.folder / f"base-{index + 1}", parts)
        really = {name for name in now if now[name] != before[name]}
        assert really
        assert really <= found, (index, files)
        selected, altered = selected + len(found), altered + len(really)
    assert selected < 1.5 * altered  # selecting everything would pass too
