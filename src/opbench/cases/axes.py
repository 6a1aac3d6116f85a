"""An op's named dimensions: which values its cases take, and how large a user may ask them to be."""

import itertools
import math
import re
from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np

from opbench.errors import UsageError

Size = int | str
Axes = Mapping[str, Sequence[int | None]]
Asked = Mapping[str, Sequence[int]]
"""The values that the user asked for, by axis."""
Changes = tuple[tuple[str, int], ...]
"""The axes on which a case departs from its op's defaults, other than by its size."""

_LARGEST = 2**24
_LARGEST_IN_SUITE = {"batch": 2**21, "obs": 2**16, "act": 2**16, "hidden": 2**13}
# An array of this many values takes 2 GiB in float64, and a check holds several.
_MOST_VALUES = 2**28


def checked_axes(op: str, axes: Axes) -> Axes:
    for place, (name, values) in enumerate(axes.items()):
        listed = list(values) if isinstance(values, Iterable) else []
        numbers = listed[1:] if place and listed and listed[0] is None else listed
        are_sizes = all(isinstance(each, int | np.integer) and each > 0 for each in numbers)
        if not (listed and are_sizes and str(name).isidentifier()):
            raise UsageError(
                f"op {op}: the axis {name!r}: {values!r} is not a name with a list of positive integers, "
                'such as "batch": [256, 4096]'
            )
    return {name: [each and int(each) for each in values] for name, values in axes.items()}


def defaults(axes: Axes) -> list[tuple[str, int | None]]:
    return [(name, values[0]) for name, values in axes.items()]


def read_dim(text: object) -> tuple[str, int]:
    """`NAME=N`, as typed. Raises ValueError."""
    parts = re.fullmatch(r"\s*(\w+)\s*=\s*0*([1-9][0-9]*)\s*", str(text))
    if not parts:
        raise ValueError(f"{text!r} is not one name and a positive integer, such as hidden=256.")
    name, digits = parts.groups()
    largest = _LARGEST_IN_SUITE.get(name, _LARGEST)
    if float(digits) > largest:
        raise ValueError(f"{name} is past its limit of {largest:,}.")
    return name, int(digits)


def by_axis(dims: Iterable[tuple[str, int]]) -> dict[str, list[int]]:
    asked: dict[str, list[int]] = {}
    for name, value in dims:
        asked.setdefault(name, []).append(value)
    return asked


def refuse_unknown(asked: Iterable[str], declared: Iterable[Collection[str]]) -> None:
    """The shipped suite's names are known everywhere, so that one set of options suits any selection."""
    known = dict.fromkeys(itertools.chain(_LARGEST_IN_SUITE, *declared))
    if unknown := [name for name in asked if name not in known]:
        raise UsageError(f"no op has a dimension {unknown[0]!r}. Use {', '.join(known)}")


def refuse_oversized(op: str, dims: Mapping[str, int]) -> None:
    largest = sorted(dims, key=lambda name: -dims[name])[:2]
    if math.prod(dims[name] for name in largest) > _MOST_VALUES:
        product = " × ".join(f"{name}={dims[name]}" for name in largest)
        raise UsageError(f"op {op} is too large: {product} is past the limit of {_MOST_VALUES:,} values")


def asked_sizes(axes: Axes, asked: Asked) -> Sequence[int]:
    """A numeric size is a value of the first axis."""
    return asked.get(next(iter(axes), ""), ())


def resized(sizes: Iterable[Size], numbers: Sequence[int]) -> list[Size]:
    """`numbers`, if any, take the place of the numeric sizes."""
    return [new for size in sizes for new in (numbers if numbers and isinstance(size, int) else [size])]


def all_changes(axes: Axes, asked: Asked, fixed: Collection[str], full: bool) -> list[Changes]:
    """Every combination of the axes that are not fixed."""
    choices = [
        [(name, value) for value in dict.fromkeys(asked.get(name) or (values if full else values[:1]))]
        for name, values in axes.items()
        if name not in fixed
    ]
    return [
        tuple((name, value) for name, value in point if value and value != axes[name][0])
        for point in itertools.product(*choices)
    ]
