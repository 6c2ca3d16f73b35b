"""The one tuner. A model fits its whole path of candidates once a fold, and the tuner chooses among them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from fhat.core import parallel, progress
from fhat.core.arrays import Array, Floats, blocks
from fhat.core.errors import DataError, silence
from fhat.design.design import Design
from fhat.resample.folds import Splits
from fhat.resample.losses import Loss, widen
from fhat.resample.validation import pool

Rule: TypeAlias = Literal["min", "1se"]

PathPredictor: TypeAlias = Callable[[Design], Floats]
"""Scores rows under every candidate: candidate × row, or candidate × row × class."""


@dataclass(frozen=True)
class Grid:
    """Candidates in the user's order, and the complexity of each, which the one-SE rule and ties go by."""

    index: pd.Index
    complexity: Array

    def __len__(self) -> int:
        return len(self.index)


class FoldError(NamedTuple):
    """For each candidate, the mean and the variance of the losses of one fold's held-out rows.

    The variance is read only when there is a single hold-out set.
    """

    mean: Floats
    variance: Floats


def tuning_table(
    grid: Grid, splits: Splits, weights: Floats | None, fold_error: Callable[[int], FoldError]
) -> pd.DataFrame:
    """Run `fold_error` on each split, in parallel; return each candidate's `error` and `se`."""
    with silence(), progress.stage("Tuning", len(splits)) as advance, progress.listen(None):

        def run(k: int) -> FoldError:
            result = fold_error(k)
            advance(1)
            return result

        folds = parallel.each(run, range(len(splits)))
    error, se = pool(np.array([fold.mean for fold in folds]), folds[0].variance, splits, weights)
    return pd.DataFrame({"error": error, "se": se}, index=grid.index)


def refit_error(
    design: Design, train: Array, test: Array, grid: Grid, loss: Loss, fit_path: Callable[[Design], PathPredictor]
) -> FoldError:
    """Score one fold the plain way: learn the blueprint and the path from its training rows."""
    training, held_out = design.split(train, test)
    known, classes = training.sample.classes, design.sample.classes
    if known is not None and len(known) == 1:
        predict: PathPredictor = lambda rows: np.ones((len(grid), len(rows), 1))  # noqa: E731
    else:
        predict = fit_path(training)
    return path_error(held_out, grid, loss, lambda rows: widen(predict(rows), known, classes))


def path_error(held_out: Design, grid: Grid, loss: Loss, predict: PathPredictor) -> FoldError:
    """Average each candidate's losses, a block of rows at a time so that memory stays bounded."""
    weights = held_out.row_weights
    mean, square = np.zeros(len(grid)), np.zeros(len(grid))
    parts = blocks(len(held_out), max(256, 2**18 // len(grid)))
    for part in parts:
        rows = held_out if len(parts) == 1 else held_out.take(np.arange(part.start, part.stop))
        with np.errstate(over="ignore", invalid="ignore"):  # A wild candidate gets an infinite error, and loses.
            losses, shares = loss(rows.y, predict(rows)), weights[part] / weights.sum()
            mean += losses @ shares
            square += np.square(losses) @ shares
    with np.errstate(over="ignore", invalid="ignore"):
        return FoldError(mean, np.maximum(square - mean**2, 0))


def choose(error: Floats, se: Floats, complexity: Array, rule: Rule) -> int:
    """Return the simplest candidate with the least error, or within one standard error of it (Breiman et al. 1984)."""
    if not np.isfinite(error).any():
        raise DataError("No candidate has a finite cross-validated error: check the table for extreme values.")
    best = int(np.nanargmin(error))
    slack = np.nan_to_num(se[best]) if rule == "1se" else 0.0
    # Rounding must not break a tie, or the choice would depend on the units.
    close = np.flatnonzero(error <= error[best] + slack + 1e-12 * abs(error[best]))
    return int(close[np.lexsort((error[close], complexity[close]))[0]])
