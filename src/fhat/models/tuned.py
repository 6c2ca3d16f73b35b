"""What models with a tuning parameter share. One fit gives a path of candidates; one tuner serves them all."""

from collections.abc import Callable
from dataclasses import field
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from fhat.core.errors import OptionError
from fhat.core.estimator import check_number
from fhat.design.design import Design
from fhat.display.figures import Figure
from fhat.display.paths import tuning_figure
from fhat.display.summary import Block
from fhat.display.text import cell
from fhat.models.base import Plots
from fhat.models.supervised import Supervised
from fhat.resample import tuning
from fhat.resample.folds import CV, Seed, Splits, split
from fhat.resample.losses import DESCRIPTIONS, Loss, LossName
from fhat.resample.tuning import FoldError, Grid, PathPredictor, Rule

Shortcut: TypeAlias = Callable[[int, Loss], FoldError | None]
"""A quicker way to one split's errors. It must equal `_fit_path`'s, and give None where it would not."""


class Tuned(Supervised):
    """A model whose `_fit` calls `_choose` on a grid. It implements `_fit_path`."""

    cv: CV = 10
    rule: Rule = "min"
    loss: LossName = None
    random_state: Seed = 0

    tuning_: pd.DataFrame | None = field(init=False)
    """Each candidate's cross-validated `error` and `se`; None if there was nothing to choose."""
    chosen_: int = field(init=False)
    """The chosen candidate's position in `tuning_`."""

    def _fit_path(self, design: Design, grid: Grid) -> PathPredictor:
        """Fit every candidate to one fold's training rows. `self` is shared by the folds: leave it as it is."""
        raise NotImplementedError

    @property
    def _loss_name(self) -> str:
        return self.loss or self._default_loss

    def _adopt(self, design: Design) -> None:
        super()._adopt(design)
        self.tuning_, self.chosen_ = None, 0

    def _splits(self, design: Design) -> Splits:
        return split(self.cv, design.sample, self.random_state)

    def _choose(
        self, design: Design, grid: Grid, splits: Splits | None = None, shortcut: Shortcut | None = None
    ) -> int:
        """Cross-validate the grid, keep `tuning_`, and return the position of the choice."""
        folds = splits or self._splits(design)
        loss = self.loss_function(self._loss_name, design.sample.classes)

        def fold_error(k: int) -> FoldError:
            quick = shortcut(k, loss) if shortcut else None
            return quick or tuning.refit_error(design, *folds[k], grid, loss, lambda rows: self._fit_path(rows, grid))

        self.tuning_ = tuning.tuning_table(grid, folds, design.weights, fold_error)
        error, se = self.tuning_.to_numpy().T
        self.chosen_ = tuning.choose(error, se, grid.complexity, self.rule)
        return self.chosen_

    def _describe_tuning(self) -> list[Block]:
        if self.tuning_ is None:
            return []
        choice = self.tuning_.iloc[self.chosen_]
        values = self.tuning_.index[self.chosen_]
        values = values if self.tuning_.index.nlevels > 1 else [values]
        chosen = ", ".join(
            f"{name} = {cell(value)}" for name, value in zip(self.tuning_.index.names, values, strict=True)
        )
        rule = "has the least" if self.rule == "min" else "is the simplest within one standard error of the least"
        return [
            f"Of {len(self.tuning_):,} candidates, {chosen} {rule} cross-validated {DESCRIPTIONS[self._loss_name]}: "
            f"{cell(choice['error'])} (standard error {cell(choice['se'])}). As the score of a winner, that is "
            "a little optimistic."
        ]

    def _plots(self) -> Plots:
        return ({} if self.tuning_ is None else {"cv": self._plot_tuning}) | super()._plots()

    def _plot_tuning(self) -> Figure:
        return tuning_figure(self.tuning_, self.chosen_, DESCRIPTIONS[self._loss_name])


def is_fixed(option: Any) -> bool:
    """Whether a tuning parameter is one number, and not None or a grid."""
    return option is not None and np.ndim(option) == 0


def check_candidates(name: str, option: Any, low: float, high: float = np.inf, **kind: bool) -> None:
    """Check a tuning parameter: None, a number, or a sequence of numbers."""
    values = [] if option is None else [option] if is_fixed(option) else list(option)
    if option is not None and not values:
        raise OptionError(f"{name} is an empty grid: give it a value, or None to choose one.")
    for value in values:
        check_number(name, value, low, high, **kind)
