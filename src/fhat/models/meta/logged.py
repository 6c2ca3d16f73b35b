"""A model of the logged response that predicts on the original scale."""

from dataclasses import field, replace
from typing import Any, ClassVar, Self, cast

import numpy as np

from fhat.core.arrays import ColumnLike, TableLike
from fhat.core.errors import DataError, OptionError
from fhat.design.design import Design
from fhat.design.expressions import Call, label
from fhat.design.sample import Sample
from fhat.display.summary import Block
from fhat.models.meta.scales import Smearing
from fhat.models.meta.wrapper import Wrapper
from fhat.models.supervised import Supervised


class Logged(Wrapper):
    """Fits `model` to log(y), and predicts the mean of y by smearing (Duan 1983).

    exp(fit) alone is the median, which is too low; it is multiplied by the mean of exp(residual). The formula and
    the treatment of gaps and of unseen levels are the inner model's, unless they are given here.

    >>> import fhat as fh
    >>> wage = fh.datasets.load("Wage")
    >>> model = fh.Logged(fh.OLS("wage ~ age + education")).fit(wage)
    >>> round(float(model.predict(wage).mean())), round(float(wage.wage.mean()))
    (112, 112)
    """

    model: Any = field(default=None, kw_only=False)
    formula: str | None = None

    title: ClassVar[str] = "Model of the logged response"

    @property
    def _inner(self) -> Supervised:
        if not isinstance(self.model, Supervised) or self.model.task != "regression":
            raise OptionError(f"Logged needs a regression model of fhat's, such as Logged(OLS()), not {self.model!r}.")
        return self.model.clone(**self._handed_down("formula", "missing", "unseen"))

    def gather(self, X: TableLike, y: ColumnLike = None, *context: Any, **named: Any) -> Sample:
        self._check_options()
        return self._inner.gather(X, y, *context, **named)

    def fitted_to(self, sample: Sample) -> Self:
        response = sample.formula.response
        if (bad := sample.y <= 0).any():
            raise DataError(f"{label(response)!r} is not positive in {sample.rows.name(bad)}, so it has no logarithm.")
        formula = replace(sample.formula, response=Call("log", (response,)))
        logged = replace(sample, formula=formula, y=np.log(sample.y))
        model = self.clone()
        model.model_ = self._inner.fitted_to(logged)
        blueprint = model.model_.blueprint_
        design = Design.replay(sample, replace(blueprint, formula=replace(blueprint.formula, response=response)))
        model._adopt(design)
        residuals = logged.y - model.model_._predict(design)
        model.smearing_ = Smearing.learn("log", residuals, design.weights)
        return model

    def _describe(self) -> list[Block]:
        inner, factor = self.model_, cast(Smearing, self.smearing_).factor
        scale = f"{inner.title}, fitted to {inner._response}. A prediction is {factor:.4g} × exp(fit)."
        return [scale, *inner._describe()]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags
