"""A model of the logged response that predicts on the original scale."""

from dataclasses import field, replace
from typing import Any, ClassVar, Self

import numpy as np

from fhat.core.arrays import ColumnLike, Floats, TableLike
from fhat.core.errors import DataError, OptionError
from fhat.core.records import Finding
from fhat.design.design import Design
from fhat.design.expressions import Call, label
from fhat.design.sample import Sample
from fhat.display.summary import Block
from fhat.models.base import Plots
from fhat.models.supervised import Supervised


class Logged(Supervised):
    """Fits `model` to log(y), and predicts the mean of y by smearing (Duan 1983).

    exp(fit) alone is the median, which is too low; it is multiplied by the mean of exp(residual). The formula and
    the treatment of gaps are the inner model's.

    >>> import fhat as fh
    >>> wage = fh.datasets.load("Wage")
    >>> model = fh.Logged(fh.OLS("wage ~ age + education")).fit(wage)
    >>> round(float(model.predict(wage).mean())), round(float(wage.wage.mean()))
    (112, 112)
    """

    model: Any = field(default=None, kw_only=False)
    formula: str | None = None

    model_: Supervised = field(init=False)
    smearing_: float = field(init=False)

    title: ClassVar[str] = "Model of the logged response"

    def _inner(self) -> Supervised:
        if not isinstance(self.model, Supervised) or self.model.task != "regression":
            raise OptionError(f"Logged needs a regression model of fhat's, such as Logged(OLS()), not {self.model!r}.")
        return self.model.clone(formula=self.formula or self.model.formula)

    def gather(self, X: TableLike, y: ColumnLike = None, *context: Any, **named: Any) -> Sample:
        self._check_options()
        sample = self._inner().gather(X, y, *context, **named)
        if (bad := sample.y <= 0).any():
            name = label(sample.formula.response)
            raise DataError(f"{name!r} is not positive in {sample.rows.name(bad)}, so it has no logarithm.")
        return sample

    def fitted_to(self, sample: Sample) -> Self:
        response = sample.formula.response
        formula = replace(sample.formula, response=Call("log", (response,)))
        logged = replace(sample, formula=formula, y=np.log(sample.y))
        model = self.clone()
        model.model_ = self._inner().fitted_to(logged)
        blueprint = model.model_.blueprint_
        design = Design.replay(sample, replace(blueprint, formula=replace(blueprint.formula, response=response)))
        model._adopt(design)
        residuals = logged.y - model.model_._predict(design)
        model.smearing_ = float(np.average(np.exp(residuals), weights=design.weights))
        return model

    def _predict(self, design: Design) -> Floats:
        with np.errstate(over="ignore"):
            return self.smearing_ * np.exp(self.model_._predict(design))

    def check(self) -> list[Finding]:
        return self.model_.check()

    def _describe(self) -> list[Block]:
        scale = (
            f"{self.model_.title}, fitted to {self.model_._response}. A prediction is {self.smearing_:.4g} × exp(fit)."
        )
        return [scale, *self.model_._describe()]

    def _plots(self) -> Plots:
        return self.model_._plots()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags
