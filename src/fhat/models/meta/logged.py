"""A model of the logged response that predicts on the original scale."""

from dataclasses import replace
from typing import Any, ClassVar, cast

import numpy as np

from fhat.core.errors import DataError, OptionError
from fhat.design.design import Design
from fhat.design.expressions import Call, label
from fhat.display.summary import Block
from fhat.models.meta.scales import Smearing
from fhat.models.meta.stand_in import StandIn
from fhat.models.supervised import Supervised


class Logged(StandIn):
    """Fits `model` to log(y), and predicts the mean of y by smearing (Duan 1983).

    exp(fit) alone is the median, which is too low; it is multiplied by the mean of exp(residual). Predictions and
    their intervals are on the scale of y. All else, such as `coef_table` and the plots, is that of the inner fit,
    `model_`, on the log scale.

    >>> import fhat as fh
    >>> wage = fh.datasets.load("Wage")
    >>> model = fh.Logged(fh.OLS("wage ~ age + education")).fit(wage)
    >>> round(float(model.predict(wage).mean())), round(float(wage.wage.mean()))
    (112, 112)
    """

    title: ClassVar[str] = "Model of the logged response"

    @property
    def _given(self) -> Supervised:
        if super()._given.task != "regression":
            raise OptionError(f"Logged needs a regression model, such as Logged(OLS()), not {self.model!r}.")
        return super()._given

    def _fit(self, design: Design) -> None:
        sample, response = design.sample, design.sample.formula.response
        if (bad := sample.y <= 0).any():
            raise DataError(f"{label(response)!r} is not positive in {sample.rows.name(bad)}, so it has no logarithm.")
        formula = replace(sample.formula, response=Call("log", (response,)))
        logged = replace(sample, formula=formula, y=np.log(sample.y))
        model = self._inner.fitted_on(
            replace(design, sample=logged, blueprint=replace(design.blueprint, formula=formula))
        )
        self._stand_for(model, Smearing.learn("log", logged.y - model.scores(logged), design.weights), response)

    def _describe(self) -> list[Block]:
        inner, factor = self.model_, cast(Smearing, self.smearing_).factor
        scale = f"{inner.title}, fitted to {inner._response}. A prediction is {factor:.4g} × exp(fit)."
        return [scale, *inner._describe()]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags
