"""The linear part that least squares and generalised linear models share: coefficients and their Wald table."""

from dataclasses import field
from typing import ClassVar

import numpy as np
import pandas as pd
from scipy import special

from fhat.core.arrays import Floats
from fhat.core.errors import DataError, count, listing, warn
from fhat.core.estimator import check_number
from fhat.design.design import Design
from fhat.display.figures import Figure
from fhat.display.paths import coefficient_figure
from fhat.models.base import Plots
from fhat.models.supervised import Supervised
from fhat.numerics.least_squares import LeastSquares

INTERCEPT = "(Intercept)"


def critical_value(level: float, df: float) -> float:
    """Return the multiple of a standard error that gives a two-sided interval. Infinite `df` is the normal."""
    check_number("level", level, 0, 1, strict=True)
    return float(special.stdtrit(df, (1 + level) / 2))


class LinearModel(Supervised):
    """A model whose predictor is linear in unpenalised coefficients."""

    linear_: LeastSquares = field(init=False)

    takes_offset: ClassVar[bool] = True
    keeps_rows: ClassVar[bool] = True

    def _std_errors(self) -> tuple[Floats, float]:
        """Return the standard errors of the intercept and the kept columns, and their degrees of freedom."""
        raise NotImplementedError

    @property
    def coef_(self) -> Floats:
        """The coefficients but the intercept. An aliased column's is zero."""
        return self.linear_.coef

    @property
    def intercept_(self) -> float:
        return self.linear_.intercept

    def coef_table(self, level: float = 0.95) -> pd.DataFrame:
        """Return each coefficient with its standard error, test and interval. An aliased column's row is NaN."""
        linear, first = self.linear_, 1 - self.linear_.has_intercept
        kept = np.append(True, linear.kept)[first:]
        estimate = np.where(kept, np.append(linear.intercept, linear.coef)[first:], np.nan)
        std_error = np.full(len(kept), np.nan)
        std_error[kept], df = self._std_errors()
        with np.errstate(divide="ignore", invalid="ignore"):
            statistic = estimate / std_error
        margin = critical_value(level, df) * std_error
        columns = (
            estimate,
            std_error,
            statistic,
            2 * special.stdtr(df, -abs(statistic)),
            estimate - margin,
            estimate + margin,
        )
        return pd.DataFrame(
            np.column_stack(columns),
            index=[INTERCEPT, *self.blueprint_.names][first:],
            columns=["estimate", "std_error", "statistic", "p_value", "conf_low", "conf_high"],
        )

    def _require_rows(self, design: Design) -> None:
        n, p = len(design), design.x.shape[1] + design.intercept
        if p > n:
            raise DataError(
                f"{count(n, 'row')} cannot determine {p:,} coefficients: use Ridge, Lasso, "
                'or Stepwise(direction="forward"), or fewer terms.'
            )

    def _keep(self, linear: LeastSquares, design: Design) -> None:
        self.linear_ = linear
        if not linear.kept.all():
            names = listing(np.array(design.blueprint.names)[~linear.kept])
            warn(f"Left out {names}: constant, or a linear combination of earlier columns.")

    def _linear_predictor(self, design: Design) -> Floats:
        eta = self.linear_.predict(design.x)
        return eta if design.offset is None else eta + design.offset

    def _plots(self) -> Plots:
        return {"coefficients": self._plot_coefficients} | super()._plots()

    def _plot_coefficients(self) -> Figure:
        table = self.coef_table().iloc[int(self.linear_.has_intercept) :][["estimate", "conf_low", "conf_high"]]
        return coefficient_figure(
            table.mul(self.linear_.spread, axis=0), "effect of one standard deviation, with its 95% interval"
        )
