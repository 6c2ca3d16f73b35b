"""A column's distinct values in bounded memory: all of them, or a fair sample that merges (Cohen and Kaplan 2007)."""

from dataclasses import dataclass

import numpy as np

from fhat.core.arrays import Array, Floats

MAX_DISTINCT = 2**16  # The quantiles of so many are off by about 0.002 in probability.
EXACT_CELLS = 2**23


def distinct_kept(n: int, columns: int = 1, sampled: int = MAX_DISTINCT) -> int:
    """Return the `size` for so many rows: all their values if those are easily held, as a sample depends on units."""
    return n if n * columns <= EXACT_CELLS else sampled


@dataclass(frozen=True)
class Distinct:
    """The least and the greatest value, and the `size` distinct values whose hashes are least, all in order.

    Neither the order of the rows, nor how often a value occurs, nor how the rows are cut has any effect.
    """

    values: Floats
    size: int

    @classmethod
    def of(cls, x: Floats, size: int = MAX_DISTINCT) -> "Distinct":
        x = x + 0.0  # Minus zero is zero.
        if len(x) <= size:
            x.sort()
            firsts = np.append(True, x[1:] != x[:-1])[: len(x)]
            return cls(x if firsts.all() else x[firsts], size)
        # Unless many rows are tied, the least hashes are among these, and the rest need no sorting.
        values = np.unique(x[_hashes(x) <= min(int(1.1 * size / len(x) * 2**64), 2**64 - 1)])
        values = values if len(values) >= size else np.unique(x)
        if len(values) > size:
            values = values[np.argpartition(_hashes(values), size)[:size]]
        return cls(np.union1d(values, [x.min(), x.max()]), size)

    def __add__(self, other: "Distinct") -> "Distinct":
        return Distinct.of(np.append(self.values, other.values), self.size)


def _hashes(x: Floats) -> Array:
    """Scramble the numbers' bits, one to one, by multiplying and shifting."""
    bits = x.view(np.uint64)
    mixed = bits ^ (bits >> np.uint64(32))
    mixed *= np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio.
    mixed ^= mixed >> np.uint64(29)
    mixed *= np.uint64(0x9E3779B97F4A7C15)
    return mixed
