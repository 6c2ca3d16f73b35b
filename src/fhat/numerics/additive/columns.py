"""An additive model's columns: a constant, linear columns, and cubic B-splines, of which a row has four a smooth.

They are expanded a block of rows at a time and never held densely, so the cost is in the non-zeros.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from fhat.core import parallel
from fhat.core.arrays import Array, Floats, Ints, blocks
from fhat.core.kernel import frozen, kernel
from fhat.core.records import record

Result = TypeVar("Result")

BLOCK_ENTRIES = 2**18
KEPT_BLOCKS = 8  # A design of no more blocks is expanded only once.
MERGED_AT_ONCE = 2**22  # Entries of the blocks' cross-products that may wait to be summed.


@record
class SplineColumns:
    """The B-splines of one column on `knots`, continued in straight lines beyond them.

    They are multiplied by the sum of the columns in `by`, or with `complement` by one less that sum. That gives a
    plain smooth (no columns), one that varies a coefficient, or one for a level, be it the reference.
    """

    column: int
    knots: Floats
    by: range = range(0)
    complement: bool = True

    def __post_init__(self) -> None:
        if self.knots.ndim != 1 or len(self.knots) < 2 or self.by.step != 1 or min(self.column, self.by.start) < 0:
            raise ValueError("a smooth's knots or columns are malformed")

    @property
    def width(self) -> int:
        return len(self.knots) + 2

    def multiplier(self, x: Floats) -> Floats:
        total: Floats = x[:, self.by.start : self.by.stop].sum(axis=1)
        return 1 - total if self.complement else total

    def intervals(self) -> Floats:
        """Return the constants from which `_expand` computes the four B-splines of each interval."""
        padded, start, length = np.pad(self.knots, 2, "edge"), self.knots[:-1], np.diff(self.knots)
        far_left, left, right, far_right = ((padded[k : k + len(start)] - start) / length for k in (0, 1, 4, 5))
        inverses = 1 / np.array([length, 1 - left, 1 - far_left, right, far_right, right - left])
        return np.column_stack([start, 1 + left, *inverses])


@record
class Expansion:
    """The columns made from a design: a constant, its `linear` columns less `shift`, then each of the `splines`."""

    linear: Ints
    shift: Floats
    splines: tuple[SplineColumns, ...]

    def __post_init__(self) -> None:
        if self.linear.shape != (len(self.shift),) or self.shift.ndim != 1 or self.linear.min(initial=0) < 0:
            raise ValueError("an additive model's linear columns are malformed")

    @cached_property
    def starts(self) -> list[int]:
        """Where each spline's columns start, and then the number of all columns."""
        return np.cumsum([1 + len(self.linear), *(spline.width for spline in self.splines)]).tolist()  # type: ignore[no-any-return]

    @property
    def most_entries(self) -> int:
        """The most that a row can have."""
        return 1 + len(self.linear) + 4 * len(self.splines)

    @cached_property
    def _arguments(self) -> tuple[Array, ...]:
        layout = [(s.column, s.by.start, s.by.stop, s.complement, len(s.knots) - 1) for s in self.splines]
        intervals = np.concatenate([np.empty((0, 8)), *(spline.intervals() for spline in self.splines)])
        return (
            frozen(self.linear, np.int64),
            frozen(self.shift),
            frozen(np.reshape(layout, (-1, 5)), np.int64),
            frozen(intervals),
            frozen(intervals[:, 0]),
        )

    def __call__(self, x: Floats) -> Any:
        """Return the rows of `x` as a sparse matrix."""
        from scipy.sparse import csr_array

        linear, _, layout, *_ = self._arguments
        if max(linear.max(initial=-1), layout[:, 0].max(initial=-1), layout[:, 2].max(initial=0) - 1) >= x.shape[1]:
            raise ValueError("The additive model reads a column that its design does not have.")
        return csr_array(_expand(frozen(x), *self._arguments), shape=(len(x), self.starts[-1]))


class SparseDesign:
    """The expansion X of some rows, with the products that fitting needs."""

    def __init__(self, expansion: Expansion, x: Floats) -> None:
        self.expansion, self.x, self.width = expansion, x, expansion.starts[-1]
        self.blocks = blocks(len(x), max(256, BLOCK_ENTRIES // expansion.most_entries)) or [slice(0, 0)]
        self.kept = [expansion(x[rows]) for rows in self.blocks] if len(self.blocks) <= KEPT_BLOCKS else None

    def _each(self, task: Callable[[Any, slice], Result], part: slice = slice(None)) -> list[Result]:
        def run(k: int) -> Result:
            return task(self.kept[k] if self.kept else self.expansion(self.x[self.blocks[k]]), self.blocks[k])

        return parallel.each(run, range(len(self.blocks))[part])

    def times(self, coef: Floats) -> Floats:
        """Return X·coef."""
        product = np.empty((len(self.x), *coef.shape[1:]))
        self._each(lambda block, rows: np.copyto(product[rows], block @ coef))
        return product

    def transposed_times(self, values: Floats) -> Floats:
        """Return Xᵀ·values."""
        return np.sum(self._each(lambda block, rows: values[rows] @ block), axis=0)  # type: ignore[no-any-return]

    def cross(self, weights: Floats, y: Floats | None = None) -> tuple[Floats, Floats]:
        """Return XᵀWX, and XᵀWy if there is a `y`."""

        def task(block: Any, rows: slice) -> tuple[Floats, Floats]:
            upper = _cross(block.data, block.indices, block.indptr, frozen(weights[rows]), self.width)
            return upper, np.zeros(self.width) if y is None else (weights[rows] * y[rows]) @ block

        gram, moment = np.zeros((self.width, self.width)), np.zeros(self.width)
        for part in blocks(len(self.blocks), max(2, MERGED_AT_ONCE // gram.size)):
            for upper, product in self._each(task, part):
                gram += upper
                moment += product
        return gram + np.triu(gram, 1).T, moment

    def quadratic(self, matrix: Floats) -> Floats:
        """Return xᵀ·matrix·x for each row x. The matrix is symmetric."""
        if matrix.shape != (self.width, self.width):
            raise ValueError("The additive model's covariance does not match its columns.")
        matrix = frozen(matrix)
        return np.concatenate(self._each(lambda block, _: _quadratic(block.data, block.indices, block.indptr, matrix)))


@kernel
def _expand(
    x: Floats, linear: Ints, shift: Floats, layout: Ints, intervals: Floats, knots: Floats
) -> tuple[Floats, Array, Array]:
    room = len(x) * (1 + len(linear) + 4 * len(layout))
    values, columns, ends = np.empty(room), np.empty(room, np.int32), np.zeros(len(x) + 1, np.int32)
    at = 0
    for i in range(len(x)):
        values[at], columns[at] = 1.0, 0
        at += 1
        for j in range(len(linear)):
            values[at], columns[at] = x[i, linear[j]] - shift[j], 1 + j
            at += values[at] != 0
        first, start = np.uint64(0), 1 + len(linear)
        for j in range(len(layout)):
            value, size, by = x[i, np.uint64(layout[j, 0])], np.uint64(layout[j, 4]), 0.0
            for column in range(layout[j, 1], layout[j, 2]):
                by += x[i, column]
            by = 1 - by if layout[j, 3] else by
            if by != 0:
                passed = 0
                for knot in range(first + np.uint64(1), first + size):  # No branches, as rows come in no order.
                    passed += knots[knot] <= value
                k = first + np.uint64(passed)
                u = (value - intervals[k, 0]) * intervals[k, 2]
                inside = min(max(u, 0.0), 1.0)
                falling = (1 - inside) * (1 - inside) * (1 + 2 * inside - 3 * u) * intervals[k, 3]
                rising = inside * inside * (3 * u - 2 * inside) * intervals[k, 5]
                # The outer two are single cubes. The inner two follow, as B-splines reproduce 1 and x.
                upper = (3 * u - intervals[k, 1] + falling - rising) * intervals[k, 7]
                lowest, highest = falling * intervals[k, 4], rising * intervals[k, 6]
                splines = (lowest, 1 - upper - lowest, upper - highest, highest)
                for step in range(4):
                    values[np.uint64(at + step)] = by * splines[step]
                    columns[np.uint64(at + step)] = start + passed + step
                at += 4
            first, start = first + size, start + layout[j, 4] + 3
        ends[i + 1] = at
    return values[:at], columns[:at], ends


@kernel
def _cross(values: Floats, columns: Array, ends: Array, weights: Floats, width: int) -> Floats:
    """Return the upper triangle of XᵀWX. Unsigned indices spare the test for negative ones."""
    upper = np.zeros((width, width))
    for i in range(len(weights)):
        stop = np.uint64(ends[i + 1])
        for a in range(np.uint64(ends[i]), stop):
            weighted, row = weights[i] * values[a], np.uint32(columns[a])
            for b in range(a, stop):
                upper[row, np.uint32(columns[b])] += weighted * values[b]
    return upper


@kernel(reorder=True)
def _quadratic(values: Floats, columns: Array, ends: Array, matrix: Floats) -> Floats:
    forms = np.zeros(len(ends) - 1)
    for i in range(len(forms)):
        start = np.uint64(ends[i])
        for a in range(start, np.uint64(ends[i + 1])):
            row, total = np.uint32(columns[a]), 0.0
            for b in range(start, a):
                total += matrix[row, np.uint32(columns[b])] * values[b]
            forms[i] += values[a] * (2 * total + matrix[row, row] * values[a])
    return forms
