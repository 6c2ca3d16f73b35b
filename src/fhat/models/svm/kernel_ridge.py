"""Ridge regression on a radial kernel, which is also the mean of a Gaussian process."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar

import numpy as np
import pandas as pd

from fhat.core.arrays import Floats, Ints
from fhat.core.estimator import View, check_candidates, check_number, is_fixed
from fhat.core.records import record
from fhat.design.blueprint import Encoding
from fhat.design.design import Design
from fhat.design.responses import Numeric
from fhat.design.rows import Rows
from fhat.display.summary import Block
from fhat.display.text import number
from fhat.models.supervised import Supervised
from fhat.models.svm.kernel_model import rank_text
from fhat.numerics.svm.features import Features
from fhat.numerics.svm.kernel_ridge import RidgePath
from fhat.numerics.svm.kernels import Factors, KernelFunction, RadialName
from fhat.numerics.svm.relevance import Warp, most_likely
from fhat.resample.folds import CV, Seed, fixed, split
from fhat.resample.metrics import LossName
from fhat.resample.tuning import UNTUNED, Grid, PathPredictor, PathValidation, Rule, Tuning, tuning_of

PENALTIES = np.geomspace(1e3, 1e-8, 34)  # Over the number of rows.
FOLDS = 5  # For rows that cannot be left out one at a time.
LARGEST_GROUP = 200  # Leaving out a larger one by formula can cost more than refitting.


@record
class KernelExpansion:
    """A constant and a weight on the kernel with each landmark, for one penalty or along a last axis for several."""

    warp: Warp | None
    kernel: KernelFunction
    landmarks: Floats
    intercept: Floats
    coef: Floats

    def __call__(self, x: Floats) -> Floats:
        rows = self.warp(x) if self.warp else x
        return self.intercept + self.kernel.expand(rows, self.landmarks, self.coef, self._factors)

    @cached_property
    def _factors(self) -> Factors:
        return self.kernel.factors(self.landmarks)


@record
class KernelRidgeFit:
    expansion: KernelExpansion
    lam: float
    tuning: Tuning


@dataclass(frozen=True)
class _Solution:
    """The fits at one γ."""

    warp: Warp | None
    kernel: KernelFunction
    path: RidgePath

    def expansion(self, at: slice = slice(None)) -> KernelExpansion:
        path = replace(self.path, lams=self.path.lams[at])
        return KernelExpansion(self.warp, self.kernel, path.features.landmarks, *path.expansion())


class KernelRidge(Supervised):
    """Kernel ridge regression (Saunders and others 1998): minimises the mean squared error + lam·‖f‖².

    `gamma` and, with `relevance`, each term's part in the distance between rows have the greatest marginal
    likelihood (Rasmussen and Williams 2006). `lam` is chosen by leaving out each row, or by `cv`. The fit is exact up
    to `rank` rows. Past that, f is built on `rank` rows drawn at random, and still fitted to all.

    >>> import fhat as fh
    >>> model = fh.KernelRidge("mpg ~ weight + year + acceleration").fit(fh.datasets.load("Auto"))
    >>> model.relevance_.idxmin()
    'acceleration'
    """

    kernel: RadialName = "matern"
    gamma: float | Sequence[float] | None = None
    lam: float | Sequence[float] | None = None
    relevance: bool = True
    rank: int | None = 1000
    standardize: bool = True
    cv: CV = None
    rule: Rule = "min"
    loss: LossName = None
    random_state: Seed = 0

    fit_: KernelRidgeFit = field(init=False)
    lam_ = View[float]()

    title: ClassVar[str] = "Kernel ridge regression"
    takes_offset: ClassVar[bool] = True
    response_kind = Numeric

    @property
    def gamma_(self) -> float:
        return self.fit_.expansion.kernel.gamma

    @property
    def relevance_(self) -> pd.Series:
        """What each term's squared differences are multiplied by, in the distance between rows."""
        warp, spans = self.fit_.expansion.warp, self.blueprint_.spans
        values = [warp.stretch[span.start] ** 2 if warp and span.stop > span.start else 1.0 for span in spans]
        return pd.Series(values, self.blueprint_.term_names, float, "relevance")

    @property
    def _encoding(self) -> Encoding:
        return Encoding("indicators", self.standardize, self.missing)

    def _check_options(self) -> None:
        super()._check_options()
        check_candidates("gamma", self.gamma, 0, strict=True)
        check_candidates("lam", self.lam, 0, strict=True)
        if self.rank is not None:
            check_number("rank", self.rank, 1, whole=True)

    def _fit(self, design: Design) -> KernelRidgeFit:
        lams = PENALTIES / len(design) if self.lam is None else np.array(self.lam, dtype=float, ndmin=1)
        solutions = self._solve(design, lams)
        tuning = self._tune(design, lams, solutions)
        gamma_at, at = divmod(tuning.chosen, len(lams))
        return KernelRidgeFit(solutions[gamma_at].expansion(slice(at, at + 1)), float(lams[at]), tuning)

    def _solve(self, design: Design, lams: Floats) -> list[_Solution]:
        """Learn the distance between rows, and fit at each γ."""
        x, y, weights, seed = design.x, design.net_y, design.row_weights, fixed(self.random_state)
        warp, gamma, labels = None, self.gamma, _shared_labels(design.rows)
        if self.relevance:
            spans = design.blueprint.spans
            terms = np.repeat(np.arange(len(spans)), [span.stop - span.start for span in spans] or 0)
            warp = Warp.learn(x, terms)
            likeliest, relevance = most_likely(self.kernel, warp(x), y, weights, labels, terms, seed)
            warp = replace(warp, stretch=np.sqrt(relevance)[terms])
            x, gamma = warp(x), likeliest if gamma is None else gamma
        elif gamma is None:
            gamma, _ = most_likely(self.kernel, x, y, weights, labels, None, seed)
        shares = weights / weights.sum()
        kernels = [KernelFunction(self.kernel, float(each)) for each in np.atleast_1d(gamma)]
        return [
            _Solution(warp, kernel, RidgePath(Features.of(kernel, x, shares, self.rank, seed), y, shares, lams))
            for kernel in kernels
        ]

    def _tune(self, design: Design, lams: Floats, solutions: list[_Solution]) -> Tuning:
        gammas = [solution.kernel.gamma for solution in solutions]
        columns = {} if is_fixed(self.lam) else {"lam": np.tile(lams, len(gammas))}
        if len(gammas) > 1:
            columns["gamma"] = np.repeat(gammas, len(lams))
        if not columns:
            return UNTUNED
        grid = Grid(pd.DataFrame(columns).set_index(list(columns)).index, np.outer(gammas, 1 / lams).ravel())
        metric, rows = self.metric_named(self._loss_name, self.response_), design.rows
        by_row = self.cv is None or (isinstance(self.cv, str) and self.cv == "loo")
        _, groups, sizes = np.unique(_units(rows), return_inverse=True, return_counts=True)
        if by_row and rows.time is None and _are_small(sizes):
            scores = np.concatenate([solution.path.leave_one_out(groups) for solution in solutions]) + _offset(design)
            error, variance = metric.error(design.y, scores, design.row_weights)
            return tuning_of(grid, error, np.sqrt(variance / (len(sizes) - 1)), self.rule)

        def fit_path(training: Design) -> PathPredictor:
            expansions = [solution.expansion() for solution in self._solve(training, lams)]
            return lambda new: np.concatenate([each(new.x).T for each in expansions]) + _offset(new)

        if self.cv is not None:
            return self._validation(design).tune(grid, fit_path)
        # As a resample, the rows get as many folds as they allow.
        splits = split(FOLDS, design.sample.take(np.arange(len(design))), self.random_state)
        return PathValidation(design, splits, metric, self.rule).tune(grid, fit_path)

    def _predict(self, design: Design) -> Floats:
        return self.fit_.expansion(design.x)[:, 0] + _offset(design)

    def _describe(self) -> list[Block]:
        facts = {
            "Kernel": f"{'Matérn' if self.kernel == 'matern' else 'radial'}, gamma = {number(self.gamma_)}",
            "lam": self.lam_,
            "Rank": rank_text(len(self.fit_.expansion.landmarks), self.rank, self.n_rows_),
        }
        if self.fit_.expansion.warp and len(self.relevance_):
            leading = self.relevance_.nlargest(5).items()
            facts["Most relevant"] = ", ".join(f"{name} ({value:.2g})" for name, value in leading)
        return [facts, *self._describe_tuning()]


def _units(rows: Rows) -> Ints:
    """Return the groups, or else the identities, which copies of a row share."""
    return rows.id if rows.group is None else rows.group


def _are_small(sizes: Ints) -> bool:
    """Whether the average row's group is a few rows or a hundredth of all, and so barely sways the relevances."""
    usual = np.average(sizes, weights=sizes)
    return bool(len(sizes) > 1 and usual <= max(4, sizes.sum() / 100) and sizes.max() <= LARGEST_GROUP)


def _shared_labels(rows: Rows) -> list[Ints]:
    """Return the units and the times, if some rows share one."""
    return [each for each in (_units(rows), rows.time) if each is not None and len(np.unique(each)) < len(each)]


def _offset(design: Design) -> Floats | float:
    return 0.0 if design.offset is None else design.offset
