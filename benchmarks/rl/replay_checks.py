"""What comes out of a replay buffer must be what went in, drawn as its sampler promises."""

from collections.abc import Callable

import numpy as np

from .buffers import ALPHA, BATCH, BETA, SLICES, TRAJECTORY

BATCHES = 12
STANDARD_ERRORS = 6


def check_batches(sample: Callable[[], dict], sampler: str, features, images, priorities) -> None:
    """The arrays are what the buffer holds, in order."""
    epoch = len(features) // BATCH
    batches = [sample() for _ in range(epoch + 1 if sampler == "without_replacement" else BATCHES)]
    for batch in batches:
        index = batch["index"]
        assert index.size == BATCH, f"a batch has {index.size} items, not {BATCH}"
        assert 0 <= index.min() <= index.max() < len(features), "a batch reaches past what is stored"
        check_items((batch["features"], batch["images"]), features[index.ravel()], images[index.ravel()])
    drawn = np.stack([batch["index"].ravel() for batch in batches])
    assert len({row.tobytes() for row in drawn}) == len(drawn), "the same batch came out twice"

    chances = priorities**ALPHA if sampler == "prioritized" else np.ones(len(features))
    if sampler == "without_replacement":
        assert len(np.unique(drawn[:epoch])) == epoch * BATCH, "an item came out twice in one epoch"
        drawn = drawn[0]  # A whole epoch would be evenly spread even if it was never shuffled.
    elif sampler == "prioritized":
        weights = np.stack([batch["weights"] for batch in batches])
        expected = (chances[drawn] / chances.min()) ** -BETA
        assert np.allclose(weights, expected, rtol=1e-5, atol=0), "the importance weights are wrong"
    if sampler == "slices":
        check_slices(drawn.reshape(-1, BATCH // SLICES), len(features))
    else:
        check_frequencies(drawn.ravel(), chances, np.argsort(priorities), "priority")
        check_frequencies(drawn.ravel(), chances, np.arange(len(chances)), "position")


def check_items(items: tuple, features, images) -> None:
    for name, actual, expected in zip(("features", "images"), items, (features, images), strict=True):
        assert np.array_equal(actual, expected), f"the {name} that came out are not those that went in"


def check_frequencies(drawn, chances, order, ordered_by: str) -> None:
    """Each quarter of the items must get its share of the draws."""
    counts = np.bincount(drawn, minlength=len(chances))
    for number, quarter in enumerate(np.array_split(order, 4), 1):
        share = chances[quarter].sum() / chances.sum()
        count, expected = counts[quarter].sum(), share * len(drawn)
        assert abs(count - expected) < STANDARD_ERRORS * (expected * (1 - share)) ** 0.5, (
            f"quarter {number} of the items by {ordered_by} was drawn {count} times, not about {expected:.0f}"
        )


def check_slices(slices, length: int) -> None:
    assert (np.diff(slices) == 1).all(), "a slice is not consecutive"
    trajectories, offsets = np.divmod(slices, TRAJECTORY)
    assert (trajectories[:, 0] == trajectories[:, -1]).all(), "a slice crosses the end of a trajectory"
    # Uniform draws reach about twice these numbers, or more.
    reached = len(np.unique(trajectories))
    assert reached > min(length // TRAJECTORY, len(slices)) / 3, f"slices come from {reached} trajectories"
    assert len(np.unique(offsets[:, 0])) > 20, "slices start at the same few places of their trajectories"
