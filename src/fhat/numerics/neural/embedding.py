"""How a table's columns enter a network: each value becomes a short, learned vector.

    a level l:   e = table[l]
    a number x:  e = z · slope + curve(z),   z = clip((x − median) / interquartile range)

The clipping is smooth, and the slopes let a network turn columns up or down (Holzmüller and others 2024). A curve is
linear between knots at the column's quantiles (Gorishniy and others 2022), so it too is read from the table. A missing
number has a row of the table to itself.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from fhat.core.arrays import Array, Floats, Ints, blocks
from fhat.core.kernel import kernel
from fhat.core.records import record
from fhat.numerics.linalg.tiles import prefetch_ahead

KNOTS = 16
BLOCK_CELLS = 2**15
BOUND = 3.0
"""Clipped values lie within this of zero."""


class Cells(NamedTuple):
    """Row × column: each cell's clipped value, and the place in the table, `share` of the way past its `slot`."""

    value: Array
    slot: Array
    share: Array


@record
class InputScaling:
    """Turns rows into `Cells`. The table has the first knot of every number, the second, …, and then the levels."""

    levels: Ints
    """How many levels each column has. A number has none."""
    centre: Floats
    spread: Floats
    knots: Floats
    """Number × knot, on the clipped scale."""

    def __post_init__(self) -> None:
        if (self.levels < 0).any() or self.knots.shape != (np.count_nonzero(self.levels == 0), KNOTS):
            raise ValueError("The knots do not fit the columns.")

    @classmethod
    def learn(cls, x: Floats, levels: Ints) -> "InputScaling":
        numbers = x[:, levels == 0].T
        centre, spread, knots = np.zeros(len(numbers)), np.ones(len(numbers)), np.zeros((len(numbers), KNOTS))
        shares = np.append(np.linspace(0, 1, KNOTS), [0.25, 0.5, 0.75])
        for j, column in enumerate(numbers):
            if len(known := np.sort(column[~np.isnan(column)])):
                quantiles = known[np.rint(shares * (len(known) - 1)).astype(int)]
                low, centre[j], high = quantiles[KNOTS:]
                spread[j] = (high - low) or (known[-1] - known[0]) / 2 or np.inf
                knots[j] = _clipped(quantiles[:KNOTS], centre[j], spread[j])
        return cls(levels, centre, spread, knots)

    @property
    def slots(self) -> int:
        """The table's length. Ahead of its levels, each column has a slot for a missing value or an unseen level."""
        return self.knots.size + int(self.levels.sum()) + len(self.levels)

    def cells(self, x: Floats, dtype: type) -> Cells:
        """`x` has a level's position in a factor's column, and NaN for a missing value."""
        value: Array = np.zeros((len(x), len(self.levels)), dtype)
        share = np.zeros_like(value)
        slot = np.empty(value.shape, np.int32)
        numbers, factors = np.flatnonzero(self.levels == 0), np.flatnonzero(self.levels)
        missing = self.knots.size + np.cumsum(self.levels + 1) - self.levels - 1
        for rows in blocks(len(x), 1 + BLOCK_CELLS // max(len(self.levels), 1)):
            slot[rows, factors] = missing[factors] + np.minimum(np.fmax(x[rows, factors] + 1, 0), self.levels[factors])
            z = _clipped(x[rows, numbers], self.centre, self.spread)
            gaps, place = np.isnan(z), np.empty_like(z)
            for k, curve in enumerate(self._places):
                place[:, k] = np.interp(z[:, k], *curve)
            z[gaps] = place[np.isnan(place) | gaps] = 0
            below = np.minimum(np.floor(place), KNOTS - 2)
            value[rows, numbers], share[rows, numbers] = z, place - below
            slot[rows, numbers] = np.where(gaps, missing[numbers], below * len(numbers) + np.arange(len(numbers)))
        return Cells(value, slot, share)

    @cached_property
    def _places(self) -> list[tuple[Floats, Floats]]:
        """Each number's distinct knots, and their places. A value that several share stands in the middle of them."""
        found = (np.unique(knots, return_index=True, return_counts=True) for knots in self.knots)
        return [(knots, first + (ties - 1) / 2) for knots, first, ties in found]


def _clipped(x: Floats, centre: Floats, spread: Floats) -> Floats:
    with np.errstate(over="ignore"):
        z = np.clip((x - centre) / spread, -1e9, 1e9)
    return np.asarray(z / np.sqrt(1 + np.square(z / BOUND)))


@kernel(reorder=True, inner=True)
def embed(cells: Cells, rows: Ints, slopes: Array, table: Array, stride: int, out: Array) -> None:
    """Fill `out`, each of whose rows is dimension × column. A number's next knot is `stride` slots on."""
    value, slot, share = cells
    dimension, columns = slopes.shape
    for i, row in enumerate(rows):
        prefetch_ahead(value, rows, i)
        prefetch_ahead(slot, rows, i)
        prefetch_ahead(share, rows, i)
        for d in range(dimension):
            for j in range(columns):
                low, part = np.uint64(slot[row, j]), share[row, j]
                high = low + np.uint64(stride * (part > 0))
                height = table[low, d] + part * (table[high, d] - table[low, d])
                out[i, np.uint64(d * columns + j)] = value[row, j] * slopes[d, j] + height


@kernel(reorder=True, inner=True)
def pull_back(cells: Cells, rows: Ints, slopes: Array, table: Array, stride: int, by_out: Array) -> None:
    """Write the gradient to `slopes` and `table`, given the gradient by what `embed` gave."""
    value, slot, share = cells
    dimension, columns = slopes.shape
    slopes[:] = 0
    table[:] = 0
    for i, row in enumerate(rows):
        for d in range(dimension):
            for j in range(columns):
                low, part = np.uint64(slot[row, j]), share[row, j]
                high = low + np.uint64(stride * (part > 0))
                gradient = by_out[i, np.uint64(d * columns + j)]
                slopes[d, j] += value[row, j] * gradient
                table[low, d] += gradient - part * gradient
                table[high, d] += part * gradient
