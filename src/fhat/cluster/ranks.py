"""Exact order statistics in five passes, by counting the digits of each number's bits (radix selection)."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import TypeVar

import numpy as np

from fhat.cluster.partitions import Partitions
from fhat.core.arrays import Array, Floats
from fhat.design.sample import Sample

Key = TypeVar("Key", bound=Hashable)

DIGITS = ((51, 13), (38, 13), (25, 13), (12, 13), (0, 12))
"""Each digit's lowest bit, and its length."""
SIGN = np.uint64(2**63)


def order_statistics(
    rows: Partitions, values: Callable[[Sample], Mapping[Key, Floats]], ranks: Mapping[Key, Sequence[int]]
) -> dict[Key, Floats]:
    """Return, for each of the columns that `values` gives, its values at these `ranks` from 0."""
    found = {key: [0] * len(wanted) for key, wanted in ranks.items()}  # The leading digits so far.
    left = {key: list(wanted) for key, wanted in ranks.items()}  # The rank among the values that start with them.
    for shift, length in DIGITS if ranks else ():
        counts = rows.summarise(partial(_count, values, {key: set(own) for key, own in found.items()}, shift, length))
        for key, prefixes in found.items():
            for at, prefix in enumerate(prefixes):
                below = np.append(0, counts[key, prefix].cumsum())
                digit = int(np.searchsorted(below, left[key][at], side="right")) - 1
                prefixes[at], left[key][at] = prefix << length | digit, left[key][at] - below[digit]
    return {key: _numbers(np.array(bits, np.uint64)) for key, bits in found.items()}


def _count(
    values: Callable[[Sample], Mapping[Key, Floats]],
    prefixes: Mapping[Key, set[int]],
    shift: int,
    length: int,
    sample: Sample,
) -> dict[tuple[Key, int], Array]:
    columns, counts = values(sample), {}
    for key, own in prefixes.items():
        leading = _sortable(columns[key]) >> shift
        for prefix in own:
            digits = leading[leading >> length == prefix] & (2**length - 1)
            counts[key, prefix] = np.bincount(digits.astype(np.int64), minlength=2**length)
    return counts


def _sortable(numbers: Floats) -> Array:
    """Return whole numbers that sort as the floats do."""
    bits = np.ascontiguousarray(numbers, np.float64).view(np.uint64)
    return np.where(bits & SIGN, ~bits, bits | SIGN)


def _numbers(bits: Array) -> Floats:
    return np.where(bits & SIGN, bits ^ SIGN, ~bits).view(np.float64)
