"""Kernels in the statistical sense: inner products of rows in a larger space of features."""

import math
from typing import Literal, TypeAlias

import numpy as np

from fhat.core import parallel
from fhat.core.arrays import Floats, blocks
from fhat.core.kernel import frozen, kernel
from fhat.core.records import record

KernelName: TypeAlias = Literal["rbf", "linear", "poly"]

TILE_ROWS, TILE_POINTS = 128, 256  # A tile of the kernel matrix is made and used while it is in the cache.
TASK_ROWS = 8 * TILE_ROWS
_TAYLOR = tuple(math.log(2) ** k / math.factorial(k) for k in range(12, -1, -1))


@record
class KernelFunction:
    """exp(−γ‖u − v‖²), uᵀv, or (γ uᵀv + coef0)^degree."""

    name: KernelName
    gamma: float
    degree: int
    coef0: float

    def factors(self, rows: Floats, points: Floats) -> tuple[Floats, Floats]:
        """Return two matrices whose product is the squared distances or the inner products, which any γ can share."""
        if self.name != "rbf":
            return rows, np.ascontiguousarray(points.T)
        centre = points.mean(axis=0) if len(points) else 0.0  # Far from the origin, the product would lose its digits.
        left, right = np.ones((len(rows), rows.shape[1] + 2)), np.ones((rows.shape[1] + 2, len(points)))
        near, far = np.subtract(rows, centre, out=left[:, :-2]), points - centre
        left[:, -2], right[:-2], right[-1] = np.einsum("ij,ij->i", near, near), -2 * far.T, np.square(far).sum(axis=1)
        return left, right

    def of_products(self, products: Floats) -> Floats:
        """Turn a fresh product of `factors` into the kernel, in place."""
        if self.name == "rbf":
            _decay(products.reshape(-1), float(self.gamma))
        elif self.name == "poly":
            _power(products.reshape(-1), float(self.gamma), float(self.coef0), int(self.degree))
        return products

    def matrix(self, rows: Floats, points: Floats) -> Floats:
        """Return the kernel of each row with each point."""
        (left, right), out = self.factors(rows, points), np.empty((len(rows), len(points)))
        parallel.each(lambda b: self.of_products(np.matmul(left[b], right, out=out[b])), blocks(len(rows), TILE_ROWS))
        return out

    def diagonal(self, rows: Floats) -> Floats:
        return np.ones(len(rows)) if self.name == "rbf" else self.of_products(np.einsum("ij,ij->i", rows, rows))

    def expand(self, rows: Floats, points: Floats, coef: Floats) -> Floats:
        """Return `matrix(rows, points) @ coef`, in bounded memory."""
        if self.name == "linear":
            return rows @ (points.T @ coef)
        out = np.zeros((len(rows), *coef.shape[1:]))

        def fill(task: slice) -> None:
            (left, right), sums = self.factors(frozen(rows[task]), points), out[task]
            for some in blocks(len(points), TILE_POINTS):
                parallel.checkpoint()
                for block in blocks(len(left), TILE_ROWS):
                    sums[block] += self.of_products(left[block] @ right[:, some]) @ coef[some]

        parallel.each(fill, blocks(len(rows), TASK_ROWS))
        return out


@kernel(reorder=True)
def _decay(values: Floats, gamma: float) -> None:
    """Replace each d by exp(−γd), as 2^whole · 2^rest: unlike the library's exponential, this vectorises."""
    rate = -gamma / math.log(2)
    for i in range(len(values)):
        power = max(min(rate * values[i], 0.0), -500.0)
        whole = np.rint(power)
        rest, series = power - whole, 0.0
        for coefficient in _TAYLOR:
            series = series * rest + coefficient
        # Adding 2⁵² leaves the biased exponent in the low bits, from where a shift puts it in its place.
        values[i] = series * np.int64(np.float64(whole + (2.0**52 + 1023)).view(np.int64) << 52).view(np.float64)


@kernel
def _power(values: Floats, gamma: float, coef0: float, degree: int) -> None:
    for i in range(len(values)):
        values[i] = (gamma * values[i] + coef0) ** degree
