"""Products of a SciPy CSR matrix whose rows are short and sorted. Their cost is in the pairs of a row's entries."""

import numpy as np

from fhat.core import parallel
from fhat.core.arrays import Array, Floats, blocks
from fhat.core.intrinsics import add_four
from fhat.core.kernel import frozen, kernel
from fhat.core.matrices import Matrix
from fhat.numerics.linalg.moments import TASK_ROWS, Moments
from fhat.numerics.linalg.products import mirrored
from fhat.numerics.linalg.sparse_rows import entries_of


def upper_products(x: Matrix, weights: Floats) -> Floats:
    """Return the upper triangle of XᵀWX. What lies below it means nothing."""
    return _cross(*entries_of(x), frozen(weights), x.shape[1])


def sparse_moments(x: Matrix, y: Floats, weights: Floats | None) -> Moments | None:
    """Return the moments of [x, y], or None if digits would cancel.

    The columns that every row has are summed about a pilot mean. The others must be mostly zeros, or vary widely.
    """
    n, p = x.shape
    y, weights = frozen(y), frozen(np.ones(n) if weights is None else weights)
    pilot = x[np.arange(0, n, 1 + n // 64)]
    is_full = np.bincount(pilot.indices, minlength=p) == pilot.shape[0]
    shift = np.append(np.where(is_full, pilot.sum(axis=0) / pilot.shape[0], 0), weights @ y / weights.sum())

    def task(rows: slice) -> tuple[Floats, int]:
        return _shifted_cross(*entries_of(x, rows), y[rows], weights[rows], shift)

    parts, shifted = zip(*parallel.each(task, blocks(n, max(TASK_ROWS, p**2 // 4, min(p**2, n // 8 + 1)))), strict=True)
    sums = mirrored(sum(parts[1:], parts[0]))
    if sum(shifted) != n * np.count_nonzero(shift[:-1]) or not (weight := sums[-1, -1]) > 0:
        return None
    gap = sums[-1, :-1] / weight
    cross = sums[:-1, :-1] - weight * np.outer(gap, gap)
    return (
        Moments(n, float(weight), shift + gap, cross)
        if (cross.diagonal() >= 1e-3 * sums.diagonal()[:-1]).all()
        else None
    )


def quadratic_forms(x: Matrix, matrix: Floats) -> Floats:
    """Return xᵀ·matrix·x for each row x. The matrix is symmetric."""
    _require_square(x, matrix)
    return _quadratic(*entries_of(x), frozen(matrix))


def bilinear_forms(x: Matrix, matrix: Floats, other: Matrix, partners: Array) -> Floats:
    """Return xᵀ·matrix·z for each row x, where z is the row of `other` that `partners` names."""
    _require_square(x, matrix)
    _require_square(other, matrix)
    return _bilinear(*entries_of(x), frozen(matrix), *entries_of(other), frozen(partners, np.int64))


def _require_square(x: Matrix, matrix: Floats) -> None:
    if matrix.shape != (x.shape[1],) * 2:
        raise ValueError("The covariance does not match the columns.")


@kernel(inner=True)
def _run_length(columns: Array, b: int, stop: int) -> int:
    """Return 4 if so many neighbouring columns start at entry `b`, as a smooth's B-splines do, and otherwise 1.

    A row's `columns` must be sorted and distinct.
    """
    return 4 if b + 3 < stop and columns[np.uint64(b + 3)] == columns[np.uint64(b)] + 3 else 1


@kernel
def _cross(values: Floats, columns: Array, ends: Array, weights: Floats, width: int) -> Floats:
    """Unsigned indices spare the test for negative ones."""
    upper = np.zeros((width, width))
    for i in range(len(weights)):
        start, b, stop = np.uint64(ends[i]), ends[i], ends[i + 1]
        while b < stop:
            column, length = np.uint32(columns[np.uint64(b)]), _run_length(columns, b, stop)
            if length == 4:
                for a in range(start, np.uint64(b + 4)):
                    add_four(upper, columns[a] * width + column, weights[i] * values[a], values, b)
            else:
                weighted = weights[i] * values[np.uint64(b)]
                for a in range(start, np.uint64(b + 1)):
                    upper[np.uint32(columns[a]), column] += weighted * values[a]
            b += length
    return upper


@kernel
def _shifted_cross(
    values: Floats, columns: Array, ends: Array, y: Floats, weights: Floats, shift: Floats
) -> tuple[Floats, int]:
    """Return the upper cross-products of [x − shift, y − shift, 1], and the number of x's entries that were shifted."""
    p, shifted = len(shift) - 1, 0
    upper, row = np.zeros((p + 2, p + 2)), np.empty(p)
    for i in range(len(weights)):
        own, response = columns[ends[i] : ends[i + 1]], y[i] - shift[p]
        for a in range(len(own)):
            centre = shift[np.uint32(own[a])]
            row[a] = values[np.uint64(ends[i] + a)] - centre
            shifted += centre != 0
        for a in range(len(own)):
            weighted, first = weights[i] * row[a], np.uint32(own[a])
            for b in range(np.uint64(a), np.uint64(len(own))):
                upper[first, np.uint32(own[b])] += weighted * row[b]
            upper[first, np.uint64(p)] += weighted * response
            upper[first, np.uint64(p + 1)] += weighted
        upper[p, p] += weights[i] * response * response
        upper[p, p + 1] += weights[i] * response
        upper[p + 1, p + 1] += weights[i]
    return upper, shifted


@kernel(reorder=True)
def _quadratic(values: Floats, columns: Array, ends: Array, matrix: Floats) -> Floats:
    """Each entry meets those before it twice, and those of its own run once."""
    forms, four = np.zeros(len(ends) - 1), np.empty(4)
    for i in range(len(forms)):
        start, b, stop, form = np.uint64(ends[i]), ends[i], ends[i + 1], 0.0
        while b < stop:
            at, length = np.uint64(b), _run_length(columns, b, stop)
            column = np.uint32(columns[at])
            if length == 4:
                four[:] = 0
                for a in range(start, at):
                    add_four(four, 0, 2 * values[a], matrix, columns[a] * len(matrix) + column)
                for a in range(at, np.uint64(b + 4)):
                    add_four(four, 0, values[a], matrix, columns[a] * len(matrix) + column)
                for k in range(4):
                    form += four[k] * values[np.uint64(b + k)]
            else:
                total = 0.0
                for a in range(start, at):
                    total += matrix[column, np.uint32(columns[a])] * values[a]
                form += values[at] * (2 * total + matrix[column, column] * values[at])
            b += length
        forms[i] = form
    return forms


@kernel(reorder=True)
def _bilinear(
    values: Floats,
    columns: Array,
    ends: Array,
    matrix: Floats,
    their_values: Floats,
    their_columns: Array,
    their_ends: Array,
    partners: Array,
) -> Floats:
    forms = np.zeros(len(partners))
    for i in range(len(forms)):
        first, last = np.uint64(their_ends[partners[i]]), np.uint64(their_ends[partners[i] + 1])
        for a in range(np.uint64(ends[i]), np.uint64(ends[i + 1])):
            row, total = np.uint32(columns[a]), 0.0
            for b in range(first, last):
                total += matrix[row, np.uint32(their_columns[b])] * their_values[b]
            forms[i] += values[a] * total
    return forms
