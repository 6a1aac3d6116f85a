"""Describes the machine that a result was measured on."""

import os
import platform
import re
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

from opbench.results.basics import Machine
from opbench.results.observations import Facts, Race


def describe_machine(races: Iterable[Race]) -> Machine:
    facts = (own[0] for race in races for own in race.facts.values())
    gpu = next(
        filter(None, (each.get("gpu") or each.get("hardware") for each in facts if uses_gpu(each))), None
    )
    system = f"{platform.system()} {platform.machine()}"
    return Machine(cpu=_cpu_name() or platform.machine(), cores=os.cpu_count(), system=system, gpu=gpu)


def uses_gpu(facts: Facts) -> bool:
    """By a contender's own word, or else by whether its process has started on one."""
    return str(facts.get("device")).startswith(("gpu", "cuda")) or "gpu" in facts


def _cpu_name() -> str:
    # py-cpuinfo knows more, but spends over a second on the clock speed.
    if sys.platform == "linux":
        model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
        return model[1] if model else ""
    if sys.platform == "darwin":
        return subprocess.getoutput("sysctl -n machdep.cpu.brand_string")
    return platform.processor()
