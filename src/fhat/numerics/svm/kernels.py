"""Kernels in the statistical sense: inner products of rows in a larger space of features."""

from collections.abc import Callable
from functools import partial
from typing import Literal, TypeAlias

import numpy as np

from fhat.core import parallel
from fhat.core.arrays import Floats, blocks
from fhat.core.intrinsics import TILE_HEIGHT
from fhat.core.kernel import frozen, kernel
from fhat.core.records import record
from fhat.numerics.linalg.floats import LOG2_E, exp2
from fhat.numerics.linalg.thin_products import multiply_in_tiles, product, suits_tiles

KernelName: TypeAlias = Literal["rbf", "linear", "poly"]
RadialName: TypeAlias = Literal["matern", "rbf"]
Factors: TypeAlias = tuple[Callable[[Floats], Floats], Floats]

TILE_ROWS, TILE_POINTS = 256, 192  # A tile of the kernel matrix is made and used while it is in the cache.
TASK_ROWS = 4 * TILE_ROWS


@record
class KernelFunction:
    """exp(−γ‖u − v‖²), uᵀv, (γ uᵀv + coef0)^degree, or Matérn's (1 + r)·exp(−r) with r² = 3γ‖u − v‖²."""

    name: KernelName | RadialName
    gamma: float
    degree: int = 1
    coef0: float = 0.0

    @property
    def is_radial(self) -> bool:
        return self.name in ("rbf", "matern")

    def factors(self, points: Floats) -> Factors:
        """Return `left` and `right`, where left(rows) @ right is the squared distances or the inner products."""
        if not self.is_radial:
            return np.asarray, points.T
        centre = points.mean(axis=0) if len(points) else 0.0  # Far from the origin, the product would lose its digits.
        left = partial(_with_squares, centre)
        wide = left(points)
        return left, np.vstack([-2 * wide[:, :-2].T, wide[:, -1], wide[:, -2]])

    def of_products(self, products: Floats) -> Floats:
        """Turn a contiguous product of `factors` into the kernel, in place."""
        if self.name == "rbf":
            _decay(products.reshape(-1), float(self.gamma))
        elif self.name == "matern":
            _matern(products.reshape(-1), float(self.gamma), np.empty(0))
        elif self.name == "poly":
            _power(products.reshape(-1), float(self.gamma), float(self.coef0), int(self.degree))
        return products

    def with_slopes(self, squares: Floats) -> tuple[Floats, Floats]:
        """Turn squared distances into a radial kernel, in place, and return also its slope in them."""
        if self.name == "rbf":
            values = self.of_products(squares)
            return values, -self.gamma * values
        slopes = np.empty_like(squares)
        _matern(squares.reshape(-1), float(self.gamma), slopes.reshape(-1))
        return squares, slopes

    def matrix(self, rows: Floats, out: Floats | None = None) -> Floats:
        """Return the kernel of each row with each."""
        (left, right), whole = self.factors(rows), np.empty((len(rows), len(rows))) if out is None else out
        parts = blocks(len(rows), TILE_ROWS)
        parallel.each(lambda part: self.of_products(product(left(rows[part]), right, whole[part])), parts)
        return whole

    def diagonal(self, rows: Floats) -> Floats:
        return np.ones(len(rows)) if self.is_radial else self.of_products(np.einsum("ij,ij->i", rows, rows))

    def expand(self, rows: Floats, points: Floats, coef: Floats, factors: Factors | None = None) -> Floats:
        """Return K(rows, points) @ coef, in bounded memory. The points' `factors` may be known already."""
        if self.name == "linear":
            return rows @ (points.T @ coef)
        (left, right), out = factors or self.factors(points), np.zeros((len(rows), *coef.shape[1:]))

        def fill(task: slice) -> None:
            wide, sums, room = left(rows[task]), out[task], np.empty(TILE_ROWS * TILE_POINTS)
            for some in blocks(len(points), TILE_POINTS * max(TILE_ROWS // len(wide), 1)):
                parallel.checkpoint()
                across = np.ascontiguousarray(right[:, some])
                if self.name == "rbf" and coef.ndim == 1 and suits_tiles(wide, across):
                    _add_decayed(frozen(wide), frozen(across), float(self.gamma), frozen(coef[some]), sums)
                    continue
                for block in blocks(len(wide), TILE_ROWS):
                    tile = room[: (block.stop - block.start) * (some.stop - some.start)]
                    tile = product(wide[block], across, tile.reshape(block.stop - block.start, -1))
                    sums[block] += self.of_products(tile) @ coef[some]

        parallel.each(fill, blocks(len(rows), TASK_ROWS))
        return out


def _with_squares(centre: Floats | float, rows: Floats) -> Floats:
    wide = np.ones((len(rows), rows.shape[1] + 2))
    near = np.subtract(rows, centre, out=wide[:, :-2])
    wide[:, -2] = np.einsum("ij,ij->i", near, near)
    return wide


@kernel(reorder=True)
def _decay(values: Floats, gamma: float) -> None:
    """Replace each d by exp(−γd)."""
    for i in range(len(values)):
        values[i] = _decayed(values[i], gamma)


@kernel(reorder=True)
def _matern(values: Floats, gamma: float, slopes: Floats) -> None:
    """Replace each squared distance by Matérn's kernel, and note its slope if `slopes` has room."""
    for i in range(len(values)):
        square = 3 * gamma * abs(values[i])
        r = np.sqrt(square if square < 3e4 else 3e4)  # The kernel is nothing by then, and overflows end here.
        decay = _decayed(r, 1.0)
        values[i] = (1 + r) * decay
        if len(slopes):
            slopes[i] = -1.5 * gamma * decay


@kernel(reorder=True)
def _add_decayed(left: Floats, right: Floats, gamma: float, coef: Floats, sums: Floats) -> None:
    """Add exp(−γ left·right) @ coef to `sums`, so few rows at a time that their kernel stays in the fastest cache."""
    squares = np.empty((TILE_HEIGHT, len(coef)))
    for start in range(0, len(left), TILE_HEIGHT):
        first = min(start, len(left) - TILE_HEIGHT)
        multiply_in_tiles(left[first : first + TILE_HEIGHT], right, squares)
        for r in range(start - first, TILE_HEIGHT):
            row, total = squares[r], 0.0
            for j in range(len(coef)):
                total += coef[j] * _decayed(row[j], gamma)
            sums[first + r] += total


@kernel(inline=True)
def _decayed(square: float, gamma: float) -> float:
    return exp2(max(min(-gamma * LOG2_E * square, 0.0), -500.0))


@kernel
def _power(values: Floats, gamma: float, coef0: float, degree: int) -> None:
    for i in range(len(values)):
        values[i] = (gamma * values[i] + coef0) ** degree
