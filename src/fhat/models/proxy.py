"""What a model is given in place of the design of a table in partitions. The `cluster` layer implements it."""

from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd

from fhat.core.arrays import Bools, Floats
from fhat.design.design import Design
from fhat.models.tuned import Shortcut, Tuned
from fhat.numerics.passes import Observed, Parts, Whole
from fhat.resample import tuning
from fhat.resample.folds import Splits
from fhat.resample.losses import Loss
from fhat.resample.tuning import Grid, PathPredictor


class Proxy(Design):
    """A design with the table's blueprint, but not its rows: it has none, or a few with the same least squares."""

    @property
    def parts(self) -> Parts[Design]:
        """The real rows. If the model is tuned, each has as its `group` the label by which splits take it."""
        raise NotImplementedError

    @property
    def splits(self) -> Splits:
        """The splits that the model's `cv` asks for: of the proxy's own rows, or if it has none, of the labels."""
        raise NotImplementedError

    def sharing(self) -> Bools:
        """Return which splits train on rows that give this same blueprint, and have every class."""
        raise NotImplementedError

    def tuning_table(
        self,
        grid: Grid,
        loss: Loss,
        is_squared: bool,
        fit_path: Callable[[Design], PathPredictor],
        fitted: Mapping[int, PathPredictor],
    ) -> pd.DataFrame:
        """Fit the path to each split that is not `fitted` yet, and return each candidate's `error` and `se`."""
        raise NotImplementedError

    def __reduce__(self) -> Any:
        """A model takes its design along to the workers, where the partitions have no place."""
        return Design, (self.sample, self.blueprint, self.x, self.offset)


def parts_of(design: Design) -> Parts[Design]:
    return design.parts if isinstance(design, Proxy) else Whole(design, len(design))


def observed(design: Design, outcome: Callable[[Design], Floats]) -> Parts[Observed]:
    """Return a design's rows as a likelihood sees them, with `outcome` as their response."""
    return parts_of(design).map(lambda part: Observed.of(part.x, outcome(part), part.weights, part.offset))


class TunedInPasses(Tuned):
    """A tuned model whose `_fit` may be given a `Proxy`."""

    def _splits(self, design: Design) -> Splits:
        return design.splits if isinstance(design, Proxy) else super()._splits(design)

    def _choose(
        self, design: Design, grid: Grid, splits: Splits | None = None, shortcut: Shortcut | None = None
    ) -> int:
        if isinstance(design, Proxy):
            return self._choose_in_passes(design, grid, {})
        return super()._choose(design, grid, splits, shortcut)

    def _choose_in_passes(self, design: Proxy, grid: Grid, fitted: Mapping[int, PathPredictor]) -> int:
        loss, is_squared = self.loss_function(self._loss_name, design.sample.classes), self._loss_name != "mae"
        self.tuning_ = design.tuning_table(grid, loss, is_squared, lambda rows: self._fit_path(rows, grid), fitted)
        error, se = self.tuning_.to_numpy().T
        self.chosen_ = tuning.choose(error, se, grid.complexity, self.rule)
        return self.chosen_
