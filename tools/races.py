"""Measures how often `opbench.race` holds the truth: python -m tools.races [--processes N] [--load]

The truth for a pair is what all the other processes found on average, unless it is known by construction.
"""

import argparse
import contextlib
import json
import math
import statistics
import subprocess
import sys
import time

from tools.accuracy.load import bursty_load


def repeated(times):
    """Its own code each time, so that equal functions still lie at different addresses."""
    scope = {}
    exec("def work(x):\n" + "    x @ x\n" * times, scope)
    return scope["work"]


def pairs():
    import numpy as np
    import torch

    torch.set_num_threads(1)
    x = np.random.default_rng(0).standard_normal((256, 64), np.float32)
    square, tensor, numbers = x[:32, :32].copy(), torch.tensor(x), list(range(500))
    linear = torch.nn.Linear(64, 64).requires_grad_(False)
    return {
        "equal": (repeated(10), repeated(10), square),
        "10% more": (repeated(10), repeated(11), square),
        "row norms": (lambda x: np.sqrt((x * x).sum(1)), lambda x: np.linalg.norm(x, axis=1), x),
        "einsum": (lambda x: np.einsum("ij,ij->i", x, x), lambda x: (x * x).sum(1), x),
        "python": (lambda xs: [abs(each) for each in xs], lambda xs: list(map(abs, xs)), numbers),
        "linear": (linear, lambda x: x @ linear.weight.T + linear.bias, tensor),
        "silu": (torch.nn.functional.silu, lambda x: x * x.sigmoid(), tensor),
        "frameworks": (lambda x: x.tanh(), lambda x: np.tanh(x.numpy()), tensor),
    }


def measure():
    """The second function's log-ratio to the first, its bounds, and the seconds that the race took."""
    import opbench

    found = {}
    for name, (first, second, argument) in pairs().items():
        started = time.monotonic()
        _, slower = opbench.race({"first": first, "second": second}, args=(argument,)).cases
        sign = 1 if slower.variant == "second" else -1
        ratio, *bounds = (sign * math.log(each) for each in (slower.ratio, slower.low, slower.high))
        found[name] = [ratio, *sorted(bounds), time.monotonic() - started]
    return found


def report(runs):
    held = total = 0
    for name in runs[0]:
        ratios, lows, highs, seconds = zip(*(run[name] for run in runs), strict=True)
        truths = [0 if name == "equal" else (sum(ratios) - own) / (len(runs) - 1) for own in ratios]
        holds = sum(low <= truth <= high for low, truth, high in zip(lows, truths, highs, strict=True))
        differs = sum(not low <= 0 <= high for low, high in zip(lows, highs, strict=True))
        margin = statistics.median(high - low for low, high in zip(lows, highs, strict=True)) / 2
        held, total = held + holds, total + len(runs)
        print(
            f"{name:11} ratio {math.exp(statistics.fmean(ratios)):.3f}, "
            f"spread {statistics.stdev(ratios):.1%}, margin {margin:.1%}, "
            f"held {holds}, differed {differs}, at most {max(seconds):.1f} s"
        )
    print(f"{held} of {total} intervals held the truth")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--processes", type=int, default=8)
    parser.add_argument("--load", action="store_true", help="beside a process that copies memory in bursts")
    options = parser.parse_args()
    code = "import json, tools.races; print(json.dumps(tools.races.measure()))"
    with bursty_load() if options.load else contextlib.nullcontext():
        report(
            [
                json.loads(subprocess.check_output([sys.executable, "-c", code]))
                for _ in range(options.processes)
            ]
        )


if __name__ == "__main__":
    main()
