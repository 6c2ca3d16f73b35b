"""The moments of numbers and indicators, from the levels' codes: sums by level take the place of most products."""

from collections.abc import Sequence

import numpy as np

from fhat.core import parallel
from fhat.core.arrays import Array, Floats, Ints, blocks
from fhat.core.kernel import kernel
from fhat.numerics.moments import TASK_ROWS, Moments, merge

BLOCK_ROWS = 4096


def level_moments(
    numbers: Sequence[Array], factors: Sequence[Ints], sizes: Sequence[int], parts: Sequence[Ints | range]
) -> list[Moments]:
    """Return for each set of rows the moments of `numbers`, and then of an indicator for each level of each factor."""
    firsts, count = np.cumsum([0, *sizes[:-1]]).tolist(), sum(sizes)

    def of_rows(rows: Ints | range) -> Moments:
        n, pilot = len(rows), np.asarray(rows[:: max(1, len(rows) // 64)])
        sample = np.array([column[pilot] for column in numbers], dtype=float)
        shift = sample[:, 0] + (sample - sample[:, :1]).mean(axis=1)  # So near the mean that no digits cancel.
        products, sums, pairs = np.zeros((len(shift),) * 2), np.zeros((count, len(shift))), np.zeros((count, count))
        total = np.zeros(len(shift))
        for block in blocks(n, BLOCK_ROWS):
            some = rows[block]
            where = slice(some.start, some.stop) if isinstance(some, range) else some
            z, levels = np.empty((len(numbers), len(some))), np.empty((len(factors), len(some)), np.int64)
            for j, column in enumerate(numbers):
                z[j] = column[where]
            for j, codes in enumerate(factors):
                np.add(codes[where], firsts[j], out=levels[j])
            _tally(z, shift, levels, total, sums, pairs)
            products += z @ z.T
        pairs += np.triu(pairs, 1).T
        gap = np.append(total, pairs.diagonal()) / n
        cross = np.block([[products, sums.T], [sums, pairs]]) - n * np.outer(gap, gap)
        return Moments(n, float(n), gap + np.append(shift, np.zeros(count)), cross)

    size = max(4 * TASK_ROWS, 64 * (count + len(numbers)))
    tasks = [(k, part[block]) for k, part in enumerate(parts) for block in blocks(len(part), size)]
    pieces = parallel.each(lambda task: of_rows(task[1]), tasks)
    return [
        merge([piece for (k, _), piece in zip(tasks, pieces, strict=True) if k == own]) for own in range(len(parts))
    ]


@kernel(reorder=True)
def _tally(z: Floats, shift: Floats, levels: Ints, total: Floats, sums: Floats, pairs: Floats) -> None:
    """Shift `z` in place; add up its rows in all and by level, and count each pair of levels."""
    q, n = z.shape
    for j in range(q):
        column, centre, whole = z[j], shift[j], 0.0
        for i in range(n):
            column[i] -= centre
            whole += column[i]
        total[j] += whole
    row = np.empty(q)
    for i in range(n):
        for j in range(q):
            row[j] = z[j, i]
        for a in range(len(levels)):
            level = np.uint64(levels[a, i])
            for j in range(q):
                sums[level, j] += row[j]
            for b in range(a, len(levels)):
                pairs[level, np.uint64(levels[b, i])] += 1
