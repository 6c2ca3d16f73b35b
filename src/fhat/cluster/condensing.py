"""Any number of rows, condensed to a few that give the same least squares. In-memory solvers then do the statistics."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from operator import add

import numpy as np
import pandas as pd

from fhat.cluster.blueprints import learn
from fhat.cluster.partitions import Partitions, fold_of, remembered
from fhat.core.arrays import Array, Floats
from fhat.core.memory import require_memory
from fhat.design.blueprint import Blueprint, Encoding
from fhat.design.design import Design
from fhat.design.rows import Rows
from fhat.design.sample import Sample
from fhat.design.table import Table
from fhat.numerics.condensed import Condensed
from fhat.numerics.least_squares import LeastSquares, from_triangle, qr_triangle
from fhat.numerics.moments import Moments


@dataclass(frozen=True)
class Root:
    """The moments of [x, y] with their cross-products as RᵀR, which holds twice the digits.

    A partition finds R by Cholesky where that is accurate, and else by QR. Merging by QR makes that TSQR (Demmel et
    al. 2012), so an ill-conditioned design costs no further pass.
    """

    n: int
    weight: float
    log_weights: float
    mean: Floats
    r: Floats

    @classmethod
    def of(cls, x: Floats, y: Floats, weights: Floats | None) -> "Root":
        few = Condensed.of(x, y, weights)
        weight, logs = (len(x), 0.0) if weights is None else (weights.sum(), np.log(weights[weights > 0]).sum())
        return cls(len(x), float(weight), float(logs), few.centre, np.column_stack([few.x, few.y]))

    def __add__(self, other: "Root") -> "Root":
        weight, gap = self.weight + other.weight, other.mean - self.mean
        share = other.weight / weight
        r = qr_triangle(np.vstack([self.r, other.r, np.sqrt(self.weight * share) * gap]))
        return Root(self.n + other.n, weight, self.log_weights + other.log_weights, self.mean + share * gap, r)

    def regression(self, intercept: bool) -> LeastSquares:
        """Regress the last column on the others."""
        r = qr_triangle(np.vstack([self.r, np.sqrt(self.weight) * self.mean * (not intercept)]))
        return from_triangle(r, Moments(self.n, self.weight, self.mean, self.r.T @ self.r), intercept=intercept)

    def rows(self) -> Floats:
        """Return 2(p + 1) rows that, with equal shares of the weight, have these same moments."""
        width = len(self.mean)
        arms = np.pad(self.r, ((0, width - len(self.r)), (0, 0))) * np.sqrt(width / self.weight)
        return np.asarray(self.mean + np.vstack([arms, -arms]))


@remembered
def condense(rows: Partitions, encoding: Encoding) -> tuple[Blueprint, list[Root]]:
    """Return the blueprint, and from one more pass the root of each fold, or of all the rows if they are not dealt."""
    if rows.origin and not rows.folds:
        blueprint, training, _ = fold_roots(rows.origin[0], encoding, rows.origin[1])
        return blueprint, [training]
    blueprint = learn(rows, encoding)
    what = f"Condensing {blueprint.width:,} columns"
    require_memory(8 * 6 * max(rows.folds, 1) * blueprint.width**2, what, "use fewer columns, levels or folds")
    found = rows.summarise(partial(_condense, blueprint, rows.folds))
    return blueprint, [found[k] for k in sorted(found)]


def _condense(blueprint: Blueprint, folds: int, sample: Sample) -> dict[int, Root]:
    design = Design.replay(sample, blueprint)
    x, y, weights = design.x, design.net_y, design.weights
    if not folds:
        return {0: Root.of(x, y, weights)}
    members = {k: np.flatnonzero(fold_of(sample) == k) for k in range(folds)}
    return {k: Root.of(x[at], y[at], None if weights is None else weights[at]) for k, at in members.items() if len(at)}


@remembered
def _moving_folds(rows: Partitions, encoding: Encoding) -> set[int]:
    """Return the folds whose training rows would learn another blueprint than all the rows do."""
    blueprint = learn(rows, encoding)
    if not (blueprint.is_fixed if rows.imputation is None else replace(blueprint, imputation=None).is_fixed):
        return set(range(rows.folds))
    sizes, folds = [len(levels.labels) for levels in blueprint.levels.values()], rows.folds

    def tally(sample: Sample) -> tuple[Array, ...]:
        table = blueprint._conform(sample.table)
        codes = blueprint.level_codes(blueprint.imputation(table) if blueprint.imputation else table)
        return tuple(
            np.bincount(own * folds + fold_of(sample), minlength=size * folds).reshape(size, folds)
            for own, size in zip(codes, sizes, strict=True)
        )

    tables = rows.summarise(tally) if sizes else ()
    return {int(row.argmax()) for table in tables for row in table if np.count_nonzero(row) == 1}


@dataclass(frozen=True)
class StandIn(Design):
    """The condensed rows of each fold, as a design that any least-squares path can be fitted to and tuned on."""

    real: Partitions = field(kw_only=True)
    parts: Sequence[Root] = field(kw_only=True)

    @classmethod
    def of(cls, rows: Partitions, encoding: Encoding) -> "StandIn":
        blueprint, parts = condense(rows, encoding)
        design = as_design(parts, blueprint, rows.resampled)
        return cls(design.sample, design.blueprint, design.x, None, real=rows, parts=parts)

    @property
    def folds(self) -> Array:
        return self.rows.id * len(self.parts) // len(self)

    @property
    def n_observations(self) -> int:
        return len(self.real)

    @property
    def log_weights(self) -> float:
        return sum(part.log_weights for part in self.parts)

    def categories(self) -> list[Array]:
        """Say that no fold can share work, so that each comes to `split`, which knows."""
        return [self.folds]

    def split(self, train: Array, test: Array) -> tuple[Design, Design]:
        k = int(self.folds[test[0]])
        blueprint, training, held_out = fold_roots(self.real, self.blueprint.encoding, k)
        return as_design([training], blueprint, True), as_design([held_out], blueprint, True)


@remembered
def fold_roots(rows: Partitions, encoding: Encoding, k: int) -> tuple[Blueprint, Root, Root]:
    """Return a fold's blueprint, training rows and held-out rows. Only another blueprint takes further passes."""
    if k in _moving_folds(rows, encoding):
        blueprint = learn(rows.training(k), encoding)
        parts = rows.summarise(partial(_condense, blueprint, rows.folds))
    else:
        blueprint, parts = condense(rows, encoding)
    return blueprint, reduce(add, (parts[other] for other in range(rows.folds) if other != k)), parts[k]


def as_design(parts: Sequence[Root], blueprint: Blueprint, resampled: bool) -> Design:
    xy = np.vstack([part.rows() for part in parts])
    each = len(xy) // len(parts)
    weights = np.repeat([part.weight / each for part in parts], each)
    rows = Rows(np.arange(len(xy)), pd.RangeIndex(len(xy)), weights, resampled=resampled)
    return Design(Sample(blueprint.formula, Table(rows), xy[:, -1].copy()), blueprint, xy[:, :-1].copy(), None)
