"""Prints how many simulated comparisons of unchanged code raise any false alarm."""

import random

from tools.accuracy.simulated import NOISES, noisy, simulate

COMPARISONS = {1: 2000, 30: 200, 300: 20, 2000: 5}
"""For each kind of noise, by the number of benchmarks."""

if __name__ == "__main__":
    rng = random.Random(0)
    for count, comparisons in COMPARISONS.items():
        for noise in NOISES:
            results = (simulate(count, noisy(noise), noisy(noise), rng) for _ in range(comparisons))
            alarms = sum(any(row.verdict in ("slower", "faster") for row in r.benchmarks) for r in results)
            print(f"{count} benchmarks, {noise}: {alarms} of {comparisons}", flush=True)
