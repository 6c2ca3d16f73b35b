"""Exact nearest neighbours, and their averages for every k at once.

A matrix product in single precision gives a lower bound on each distance. Only the points that it cannot rule out
are measured, by their differences in double precision, so the product's rounding never reaches a result.
"""

from functools import cached_property
from typing import Any

import numpy as np

from fhat.core import parallel
from fhat.core.arrays import Array, Floats, Ints, blocks
from fhat.core.kernel import frozen, kernel
from fhat.core.records import record

TIE = 1e-10  # Squared distances this close, in proportion, are equal: rounding must not choose between them.
QUERIES, POINTS, RUN = 128, 1024, 32  # A tile of the product fits in the cache, and is screened a run at a time.
TREE_COLUMNS, TREE_POINTS = 7, 8192


@record
class Neighbourhood:
    """Distinct points, how many rows lie at each, and the sums of those rows' values."""

    points: Floats
    counts: Ints
    sums: Floats

    def __post_init__(self) -> None:
        shapes = self.points.ndim == self.sums.ndim == 2 and self.counts.shape == (len(self.points),)
        if not (shapes and len(self.points) == len(self.sums) > 0 and self.counts.min() > 0):
            raise ValueError("its neighbours do not match their values")

    @classmethod
    def of(cls, x: Floats, values: Floats) -> "Neighbourhood":
        """Merge rows that are the same, so that a table of few distinct rows is quick however long it is."""
        # Any projection puts equal rows side by side; the rows themselves are then compared.
        order = np.argsort(np.einsum("ij,j->i", x, np.sqrt(np.arange(2, x.shape[1] + 2))))
        ordered = x[order]
        first = np.append(True, (ordered[1:] != ordered[:-1]).any(axis=1))
        # In sorted order each point would be nearer than the last, which is the worst case of the search.
        starts = np.flatnonzero(first)
        mixed = np.random.default_rng(0).permutation(len(starts))
        sums = np.add.reduceat(values[order], starts)
        return cls(ordered[starts[mixed]], np.diff(starts, append=len(x))[mixed], sums[mixed])

    def totals(self, queries: Floats, ks: Ints) -> tuple[Floats, Floats]:
        """Return the sums over the nearest k rows (k × query × value), for rising `ks`, and where values begin.

        Rows that tie for the last places share them. The second result (query × value) is the squared distance
        to the nearest row with a value that is not zero.
        """
        if queries.shape[1] != self.points.shape[1]:
            raise ValueError(f"The queries have {queries.shape[1]} columns, and the points {self.points.shape[1]}.")
        counts, sums, ks = frozen(self.counts, np.int64), frozen(self.sums), frozen(ks, np.int64)
        totals, begin = np.empty((len(ks), len(queries), sums.shape[1])), np.empty((len(queries), sums.shape[1]))

        def fill(rows: Ints, wanted: int) -> None:
            parallel.checkpoint()
            wanted = min(wanted, len(counts))
            distances, found = self.nearest(queries[rows], wanted)
            unfinished = rows[_accumulate(distances, found, counts, sums, ks, rows, totals, begin)]
            for block in blocks(len(unfinished), 1 + 2**18 // wanted):  # A tie ran on past the points found.
                fill(unfinished[block], 2 * wanted + 8)

        self._tree if self._suits_tree else self._bounds  # Built once, before the threads ask for it.  # noqa: B018
        parallel.each(lambda b: fill(np.arange(b.start, b.stop), int(ks[-1]) + 1), blocks(len(queries), QUERIES))
        return totals, begin

    def nearest(self, queries: Floats, k: int) -> tuple[Floats, Ints]:
        """Return the squared distances and the positions of each query's `k` nearest points, the nearest first."""
        if self._suits_tree:
            distances, found = (part.reshape(len(queries), k) for part in self._tree.query(queries, k))
            return np.square(distances), np.minimum(found, len(self.points) - 1).astype(np.int64)
        centre, scale, tiles = self._bounds
        with np.errstate(over="ignore", invalid="ignore"):  # What overflows rules nothing out.
            near = (queries - centre) / scale
            norms = np.square(near).sum(axis=1) * self._trust
            left = np.column_stack([-2 * near, np.ones(len(near)), norms]).astype(np.float32)
            left[~(norms < 1e30)] = 0
        distances, found = np.full((len(queries), k), np.inf), np.zeros((len(queries), k), np.int64)
        queries, points = frozen(queries), frozen(self.points)
        for start, tile in zip(range(0, len(points), POINTS), tiles, strict=True):
            _screen(left @ tile, scale**-2, queries, points, start, distances, found)
        order = distances.argsort(axis=1)
        return np.take_along_axis(distances, order, 1), np.take_along_axis(found, order, 1)

    @property
    def _suits_tree(self) -> bool:
        return len(self.points) >= TREE_POINTS and 0 < self.points.shape[1] <= TREE_COLUMNS

    @cached_property
    def _tree(self) -> Any:
        from scipy.spatial import KDTree

        return KDTree(self.points, leafsize=32, balanced_tree=False)

    @property
    def _trust(self) -> float:
        """Norms shrunk by this factor leave the product below the true distance, whatever its rounding."""
        return float(1 - 2 * (self.points.shape[1] + 8) * float(np.finfo(np.float32).eps))

    @cached_property
    def _bounds(self) -> tuple[Floats, float, list[Array]]:
        """The points' centre and scale, and tiles of [point, ‖point‖², 1] in those units."""
        centre = self.points.mean(axis=0)
        near = self.points - centre
        scale = float(np.abs(near).max(initial=0)) or 1.0
        near /= scale
        right = np.ones((near.shape[1] + 2, len(near)), np.float32)
        right[:-2], right[-2] = near.T, np.einsum("ij,ij->i", near, near) * self._trust
        return centre, scale, [np.ascontiguousarray(right[:, block]) for block in blocks(len(near), POINTS)]


@kernel(reorder=True)
def _screen(
    bounds: Array, unit: float, queries: Floats, points: Floats, start: int, distances: Floats, found: Ints
) -> None:
    """Offer a tile of points to each query's heap, which has its furthest neighbour on top."""
    k, width = distances.shape[1], bounds.shape[1]
    for q in range(len(queries)):
        row, query, heap, held = bounds[q], queries[q], distances[q], found[q]
        limit = np.float32(heap[0] * unit + 1e-30)
        for first in range(0, width, RUN):
            # A bit for each point that may be nearer: the comparisons vectorise, and few bits are set.
            run, hopeful = row[first : first + RUN], np.uint32(0)
            if len(run) == RUN:
                for t in range(RUN):
                    hopeful = np.uint32(hopeful | (np.uint32(1 << t) if run[t] <= limit else np.uint32(0)))
            else:
                hopeful = np.uint32((1 << len(run)) - 1)
            bits = np.int64(hopeful)
            while bits:
                j = start + first + (np.float64(bits & -bits).view(np.int64) >> 52) - 1023
                bits &= bits - 1
                point, distance = points[j], 0.0
                for c in range(len(query)):
                    distance += (query[c] - point[c]) ** 2
                if distance < heap[0]:
                    at = 0
                    while 2 * at + 1 < k:
                        child = 2 * at + 1 + int(heap[min(2 * at + 2, k - 1)] > heap[2 * at + 1])
                        if heap[child] <= distance:
                            break
                        heap[at], held[at], at = heap[child], held[child], child
                    heap[at], held[at] = distance, j
                    limit = np.float32(heap[0] * unit + 1e-30)


@kernel
def _accumulate(
    distances: Floats, found: Ints, counts: Ints, sums: Floats, ks: Ints, rows: Ints, totals: Floats, begin: Floats
) -> Array:
    """Walk outward a ring of tied points at a time. Return which queries need more points than were found."""
    m, width = found.shape[1], sums.shape[1]
    unfinished, inside, ring = np.zeros(len(rows), np.bool_), np.empty(width), np.empty(width)
    for q in range(len(rows)):
        row, at, passed, done = rows[q], 0, 0, 0
        for v in range(width):
            inside[v], begin[row, v] = 0.0, np.inf
        while done < len(ks) and at < m:
            radius, size = distances[q, at], 0
            for v in range(width):
                ring[v] = 0.0
            while at < m and (size == 0 or distances[q, at] <= radius * (1 + TIE)):
                for v in range(width):
                    ring[v] += sums[found[q, at], v]
                size, at = size + counts[found[q, at]], at + 1
            unfinished[q] = at == m and m < len(counts)
            while done < len(ks) and (ks[done] <= passed + size or at == m):
                share = min((ks[done] - passed) / size, 1.0)
                for v in range(width):
                    totals[done, row, v] = inside[v] + share * ring[v]
                done += 1
            passed += size
            for v in range(width):
                inside[v] += ring[v]
                if ring[v] != 0:
                    begin[row, v] = min(begin[row, v], radius)
    return unfinished
