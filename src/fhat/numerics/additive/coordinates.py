"""Coordinates for an additive model in which terms are centred, and every penalty is a sum of squares."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from scipy.linalg import lapack

from fhat.core.arrays import Bools, Floats, Ints
from fhat.core.records import record
from fhat.numerics.additive.columns import Expansion

ALIAS_TOLERANCE = 1e-11  # The share of a column's sum of squares that must be its own: cross-products show no less.
UNPENALISED = -1
MAX_DENSE = 150  # Coordinates. With more, products with the basis, which is in blocks, are faster if it is sparse.


@record
class Component:
    """One term of the sum: its `columns` of the expansion, and how it is smoothed."""

    kind: Literal["linear", "factor", "spline", "local"]
    """A factor's columns are contrasts with its first level. A local term's one column is its straight part."""
    columns: range
    df: float | None = None
    span: float | None = None
    degree: int | None = None

    @property
    def part(self) -> slice:
        return slice(self.columns.start, self.columns.stop)


@dataclass(frozen=True)
class Coordinates:
    """The expansion's coefficients are `basis` times these coordinates."""

    basis: Floats
    owner: Ints
    """Each coordinate's component, or −1 for the intercept."""
    group: Ints
    """Each coordinate's penalty, or `UNPENALISED`."""
    curved: Bools
    identified: Bools
    """Which of the expansion's columns have a coordinate. The rest are constant or aliased."""

    @cached_property
    def _blocks(self) -> Any:
        from scipy.sparse import csr_array

        return self.basis if len(self.owner) <= MAX_DENSE else csr_array(self.basis)

    def project(self, gram: Floats) -> Floats:
        """Return the expansion's cross-products as those of the coordinates."""
        return np.asarray(self._blocks.T @ (self._blocks.T @ gram).T)

    def expand(self, covariance: Floats) -> Floats:
        """Return the coordinates' covariance as that of the expansion's coefficients."""
        return np.asarray(self._blocks @ (self._blocks @ covariance).T)


def place_knots(distinct: Floats, k: int) -> Floats:
    """Return up to `k` knots, at quantiles of a column's sorted, distinct values."""
    if len(distinct) == 1:
        return np.append(distinct, distinct + 1 + np.abs(distinct))
    positions = np.linspace(0, len(distinct) - 1, min(k, len(distinct)))
    below = np.minimum(positions.astype(int), len(distinct) - 2)
    knots: Floats = distinct[below] + (positions - below) * (distinct[below + 1] - distinct[below])
    # Values that differ by rounding alone, such as 0.3 and 0.1 + 0.2, are one knot.
    apart = np.diff(knots) > 1e-13 * np.maximum(np.abs(knots[1:]), np.abs(knots[:-1]))
    return knots[np.append(True, apart)] if apart.any() else knots[[0, -1]]


def spline_coordinates(knots: Floats, gram: Floats) -> tuple[Floats, Floats]:
    """Return the B-spline coefficients of a straight line, and of curves that span the natural cubic splines.

    On the rows that gave `gram`, all are centred and orthogonal, and the line has a mean square of one. A sum of
    the curves has ∫ f″² equal to the sum of its squared coefficients, with the knots scaled to a range of one
    (Demmler and Reinsch 1975). They come from integrating f″ twice, which is accurate however uneven the knots.
    """
    k = len(knots)
    gaps = np.concatenate([[0, 0], np.diff(knots) / (knots[-1] - knots[0]), [0, 0]])
    inner, steps = gaps[2:-2], (gaps[:-2] + gaps[1:-1] + gaps[2:]) / 3
    roughness = np.diag((inner[:-1] + inner[1:]) / 3) + np.diag(inner[1:-1] / 6, -1)[: k - 2, : k - 2]
    bends = np.linalg.inv(np.linalg.cholesky(roughness)).T  # f″ at the inner knots.
    slopes = np.zeros((k + 1, k - 1))
    slopes[:, 0] = 1
    slopes[2:k, 1:] = bends * (inner[:-1] + inner[1:])[:, None] / 2
    slopes[:, 1:] = slopes[:, 1:].cumsum(axis=0)
    values = np.vstack([np.zeros(k - 1), (steps[:, None] * slopes).cumsum(axis=0)])
    mass = gram.sum(axis=0)
    if not mass.any():
        return values[:, :0], values[:, :0]
    values -= mass @ values / mass.sum()
    line, curves = values[:, :1], values[:, 1:]
    size = (line.T @ gram @ line).item()
    if size <= ALIAS_TOLERANCE * (np.abs(line).T @ gram @ np.abs(line)).item():
        return values[:, :0], values[:, :0]
    curves = curves - line @ (line.T @ gram @ curves) / size
    return line * np.sqrt(mass.sum() / size), curves @ np.linalg.eigh(curves.T @ gram @ curves)[1]


def choose_coordinates(
    expansion: Expansion, components: Sequence[Component], gram: Floats, *, intercept: bool, shrink: bool
) -> Coordinates:
    """Give each spline's curves a penalty. With `shrink`, all straight parts share one more, on a standard scale."""
    width, total = len(gram), gram[0, 0]
    knots = dict(zip(expansion.starts, (spline.knots for spline in expansion.splines), strict=False))
    parts: list[tuple[Floats, int, bool]] = [(np.eye(width, int(intercept)), -1, False)]

    def add(block: Floats, owner: int, *, curved: bool = False) -> Floats:
        columns = np.zeros((width, block.shape[1]))
        columns[components[owner].part] = block
        parts.append((columns, owner, curved))
        return columns

    # Linear terms come first, so that they are the ones kept where a smooth repeats them.
    for owner, component in sorted(enumerate(components), key=lambda pair: pair[1].columns.start):
        part = component.part
        if component.kind == "spline":
            line, curves = spline_coordinates(knots[part.start], gram[part, part])
            add(line, owner)
            add(curves[:, : 0 if component.df == 1 else None], owner, curved=True)
            continue
        mean, shift = gram[0, part] / total, expansion.shift[part.start - 1 : part.stop - 1]
        variance = gram.diagonal()[part] / total - mean**2
        size = variance if intercept else variance + (mean + shift) ** 2
        block = np.diag(1 / np.sqrt(np.where(size > 0, size, 1)))[:, size > 0]
        if shrink and component.kind == "factor":  # An effect for each level, so that none is special.
            block = np.column_stack([-np.ones(len(mean)), np.eye(len(mean))])
        add(block, owner)[0] = (-mean if intercept else shift) @ block

    basis = np.hstack([columns for columns, *_ in parts])
    owners, curved = (
        np.repeat(values, [len(part[0].T) for part in parts]) for values in list(zip(*parts, strict=True))[1:]
    )
    penalty = np.where(curved, owners, np.where(shrink & (owners >= 0), len(components), UNPENALISED))
    kept, free = np.ones(len(owners), bool), penalty == UNPENALISED
    kept[free] = _independent(basis[:, free].T @ gram @ basis[:, free])
    group = np.unique(np.append(UNPENALISED, penalty[kept]), return_inverse=True)[1][1:] + UNPENALISED
    basis = basis[:, kept]
    return Coordinates(basis, owners[kept], group, curved[kept], np.abs(basis).sum(axis=1) > 0)


def _independent(gram: Floats) -> Bools:
    """Return which columns are not linear combinations of earlier ones."""
    kept = gram.diagonal() > 0
    while kept.any():
        root, failed = lapack.dpotrf(gram[np.ix_(kept, kept)])
        aliased = root.diagonal() ** 2 <= ALIAS_TOLERANCE * gram.diagonal()[kept]
        if failed:
            aliased[failed - 1] = True
        if not aliased.any():
            break
        kept[np.flatnonzero(kept)[aliased.argmax()]] = False
    return kept
