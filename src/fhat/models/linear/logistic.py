"""Logistic regression."""

from dataclasses import field
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from fhat.core.arrays import Floats
from fhat.core.errors import listing, warn
from fhat.core.records import Finding
from fhat.design.design import Design
from fhat.display.summary import Block
from fhat.display.text import number
from fhat.models.linear.coefficients import LinearModel
from fhat.models.supervised import Classifying
from fhat.numerics.families import Binomial
from fhat.numerics.irls import Reweighted, irls


class Logistic(Classifying, LinearModel):
    """Logistic regression by maximum likelihood (Cox 1958): the log odds of a class are linear in x."""

    result_: Reweighted = field(init=False)
    null_deviance_: float = field(init=False)

    title: ClassVar[str] = "Logistic regression"

    def _fit(self, design: Design) -> None:
        self._require_rows(design)
        y = self._binary_response(design, 'use Ridge or Lasso with family="multinomial"')
        self.result_, null = (
            irls(x, y, Binomial(), design.weights, design.offset, intercept=design.intercept)
            for x in (design.x, design.x[:, :0])
        )
        self.null_deviance_ = null.deviance
        self._keep(self.result_.linear, design)
        for finding in self.check():
            warn(finding.message)

    def _predict(self, design: Design) -> Floats:
        return self._both_classes(Binomial().mean(self._linear_predictor(design)), self.classes_)

    def _std_errors(self) -> tuple[Floats, float]:
        linear = self.linear_
        diverging = self.result_.diverging[np.append(linear.has_intercept, linear.kept)]
        return np.where(diverging | (not self.result_.converged), np.nan, np.linalg.norm(linear.root(), axis=1)), np.inf

    def fit_stats(self) -> pd.Series:
        """Return the statistics of the whole fit."""
        n, rank, deviance = self.linear_.n, self.linear_.rank, self.result_.deviance
        return pd.Series(
            {
                "n": n,
                "df_resid": n - rank,
                "deviance": deviance,
                "null_deviance": self.null_deviance_,
                "log_lik": -deviance / 2,
                "aic": deviance + 2 * rank,
                "bic": deviance + np.log(n) * rank,
            }
        )

    def check(self) -> list[Finding]:
        if self.result_.diverging[1:].any():
            names = listing(np.array(self.blueprint_.names)[self.result_.diverging[1:]])
            message = f"The classes are separated by {names}, so those coefficients have no finite estimate"
            return [Finding("separation", f'{message}: use Ridge(family="binomial").')]
        if not self.result_.converged:
            return [Finding("convergence", 'The fit did not converge: use Ridge(family="binomial").')]
        return []

    def _describe(self) -> list[Block]:
        stats = self.fit_stats()
        modelled = self.classes_[self._positive(self.classes_)]
        facts = {
            "Deviance": f"{number(stats.deviance)} on {int(stats.df_resid):,} degrees of freedom",
            "Null deviance": stats.null_deviance,
            "AIC, BIC": (stats.aic, stats.bic),
        }
        return [f"Coefficients are on the log odds that {self._response} is {modelled}.", self.coef_table(), facts]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
