"""Ordinary and weighted least squares."""

from dataclasses import field
from typing import ClassVar, Literal

import numpy as np
import pandas as pd
from scipy import special

from fhat.core import parallel
from fhat.core.arrays import ColumnLike, Floats, TableLike
from fhat.core.estimator import check_choice
from fhat.design.design import Design
from fhat.design.sample import Sample
from fhat.display.summary import Block
from fhat.display.text import number, p_value
from fhat.models.linear.coefficients import LinearModel, critical_value
from fhat.models.linear.nested import Comparand, family_label
from fhat.numerics.least_squares import from_moments, least_squares
from fhat.resample.folds import Splits
from fhat.resample.shared import fold_moments

MAX_LEVERAGE = 1 - 1e-6  # Beyond this, a row decides a coefficient alone, and leaving it out needs a refit.


class OLS(LinearModel):
    """Least squares: minimises Σ w (y − xᵀβ)², with t tests and intervals as R's `lm` has them.

    `sample_weight` holds precision weights: a row's variance is σ²/w.

    >>> import fhat as fh
    >>> fh.OLS("medv ~ lstat").fit(fh.datasets.load("Boston")).coef_.round(3)
    array([-0.95])
    """

    log_weights_: float = field(init=False)

    title: ClassVar[str] = "Least squares"

    def _fit(self, design: Design) -> None:
        self._require_rows(design)
        self._keep(least_squares(design.x, design.net_y, design.weights, intercept=design.intercept), design)
        self.log_weights_ = 0.0 if design.weights is None else float(np.log(design.weights).sum())

    def _predict(self, design: Design) -> Floats:
        return self._linear_predictor(design)

    @property
    def _df_resid(self) -> int:
        return self.linear_.n - self.linear_.rank

    @property
    def _variance(self) -> float:
        return self.linear_.rss / self._df_resid if self._df_resid else np.nan

    def _std_errors(self) -> tuple[Floats, float]:
        return np.sqrt(self._variance) * np.linalg.norm(self.linear_.root(), axis=1), self._df_resid

    def predict_interval(
        self, X: TableLike, level: float = 0.95, kind: Literal["prediction", "confidence"] = "prediction"
    ) -> pd.DataFrame:
        """Return `fit`, `lower` and `upper`: for a new observation of weight 1, or for the mean (`"confidence"`)."""
        check_choice("kind", kind, ("prediction", "confidence"))
        with parallel.threads(self.n_jobs):
            design, fit = self._predict_new(X)
            variance = self._variance * (self.linear_.variance(design.x) + (kind == "prediction"))
        margin = critical_value(level, self._df_resid) * np.sqrt(variance)
        return self._interval_table(design, fit, fit - margin, fit + margin)

    def fit_stats(self) -> pd.Series:
        """Return the statistics of the whole fit. Without an intercept, R² and F are about zero, as in R."""
        linear, df_resid = self.linear_, self._df_resid
        n, rss, tss, df_model = (
            linear.n,
            np.float64(linear.rss),
            np.float64(linear.tss),
            linear.rank - linear.has_intercept,
        )
        with np.errstate(divide="ignore", invalid="ignore"):
            f_statistic = (tss - rss) / df_model / self._variance if df_model else np.nan
            log_lik = (self.log_weights_ - n * (np.log(2 * np.pi * rss / n) + 1)) / 2
            return pd.Series(
                {
                    "n": n,
                    "df_resid": df_resid,
                    "rss": rss,
                    "tss": tss,
                    "r2": 1 - rss / tss,
                    "adj_r2": 1 - self._variance * (df_resid + df_model) / tss,
                    "rse": np.sqrt(self._variance),
                    "f_statistic": f_statistic,
                    "f_p_value": special.fdtrc(df_model, df_resid, f_statistic),
                    "log_lik": log_lik,
                    "aic": -2 * log_lik + 2 * (linear.rank + 1),
                    "bic": -2 * log_lik + np.log(n) * (linear.rank + 1),
                }
            )

    def _describe(self) -> list[Block]:
        stats, df_model = self.fit_stats(), self.linear_.rank - self.linear_.has_intercept
        facts = {
            "Residual standard error": f"{number(stats.rse)} on {self._df_resid:,} degrees of freedom",
            "R²": f"{stats.r2:.4f} (adjusted {stats.adj_r2:.4f})",
            "F test of all terms": f"{number(stats.f_statistic)} on {df_model:,} and {self._df_resid:,} "
            f"degrees of freedom, p {p_value(stats.f_p_value)}",
            "AIC, BIC": (stats.aic, stats.bic),
        }
        if not df_model:
            del facts["F test of all terms"]
        return [self.coef_table(), facts]

    def _comparand(self, X: TableLike, y: ColumnLike, sample_weight: ColumnLike) -> Comparand:
        design = self._labelled_design(X, y, sample_weight)
        return Comparand(design, design.x, family_label(), self.linear_.rss, self._df_resid, self._variance)

    def shortcut(self, sample: Sample, splits: Splits) -> Floats | None:
        """Cross-validate from one design: leave-one-out by leverage, and other folds by their merged moments."""
        design = Design.learn(sample, self._encoding)
        if not design.blueprint.has_fixed_span or design.x.shape[1] + design.intercept > splits.n - splits.sizes.max():
            return None
        if splits.is_leave_one_out:
            linear = least_squares(design.x, design.net_y, design.weights, intercept=design.intercept)
            leverage = linear.variance(design.x) * (1 if design.weights is None else design.weights)
            leverage[leverage > MAX_LEVERAGE] = np.nan
            return np.asarray(design.y - (design.net_y - linear.predict(design.x)) / (1 - leverage))[splits.held_out]

        folds = fold_moments(design, design.net_y, splits)

        def predict(k: int) -> Floats:
            fold, test = folds[k], splits.tests[k]
            linear = fold and from_moments(fold[0], intercept=design.intercept)
            # Which columns are left out could depend on the basis that the fold would learn.
            if linear is None or not (linear.kept.all() or design.blueprint.is_fixed):
                return np.full(len(test), np.nan)
            return linear.predict(design.x[test]) + (0 if design.offset is None else design.offset[test])

        return np.concatenate(parallel.each(predict, range(len(splits))))
