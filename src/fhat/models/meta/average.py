"""The plain average of several models."""

from dataclasses import field, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from fhat.core.arrays import Floats
from fhat.core.errors import FormulaError, OptionError
from fhat.design.blueprint import Encoding
from fhat.design.design import Design
from fhat.design.expressions import Column, Expression, label
from fhat.design.formula import Formula
from fhat.design.parser import parse
from fhat.design.sample import Missing, Sample, Task
from fhat.display.summary import Block
from fhat.models.supervised import Classifying, Supervised


class Average(Classifying):
    """Predicts the mean of its `models`' predictions, or of their probabilities (Bates and Granger 1969).

    A member with a formula takes its terms from it, and the others use all of the average's columns. They give
    only probabilities: the average's own `threshold` or `costs` turn those into classes.

    >>> import fhat as fh
    >>> both = fh.Average([fh.OLS("~ wt"), fh.OLS("~ 1")]).fit({"wt": [1, 2, 3, 4]}, [2, 4, 6, 8])
    >>> both.predict({"wt": [5]})
    array([7.5])
    """

    models: Any = field(default=(), kw_only=False)
    formula: str | None = None
    missing: Missing = "route"

    models_: list[Supervised] = field(init=False)

    title: ClassVar[str] = "Average of models"

    @property
    def task(self) -> Task:
        first = next(iter(self.models), None) if isinstance(self.models, list | tuple) else None
        return first.task if isinstance(first, Supervised) else "regression"

    @property
    def _encoding(self) -> Encoding:
        return Encoding("codes", missing=self.missing)

    def _check_options(self) -> None:
        super()._check_options()
        models = self.models if isinstance(self.models, list | tuple) else []
        kinds = {(model.task, model.has_probabilities) if isinstance(model, Supervised) else None for model in models}
        if kinds not in ({("regression", False)}, {("classification", True)}):
            raise OptionError("Average needs a list of fhat's models: all regressions, or all with probabilities.")

    def _fit(self, design: Design) -> None:
        self.models_ = [self._fit_member(model, design.sample) for model in self.models]

    def _fit_member(self, model: Supervised, sample: Sample) -> Supervised:
        # The members learn from the same rows, so one that would drop a row fills its gaps instead.
        model = model.clone(missing="impute") if model.missing == "drop" else model
        model._check_options()
        if source := model.formula or getattr(getattr(model, "model", None), "formula", None):
            formula = Formula.read(source, sample.formula.columns, label(sample.formula.response))
            self._check_member(model, formula, sample.formula.response)
            sample = replace(sample, formula=replace(formula, response=sample.formula.response))
        return model.fitted_to(sample)

    def _check_member(self, model: Supervised, formula: Formula, response: Expression) -> None:
        """Refuse a member's formula if some of it would be ignored."""
        y_is_unnamed = self.formula is None or parse(self.formula)[0] is None
        is_alias = isinstance(formula.response, Column) and (y_is_unnamed or formula.response.name == label(response))
        if formula.response != response and not is_alias:
            raise FormulaError(
                f"The average predicts {response}, and its {type(model).__name__} predicts {formula.response}: "
                "give them one response. For a logarithm, use Logged(model)."
            )
        if formula.offsets and not getattr(model, "model", model).takes_offset:
            raise FormulaError(f"{type(model).__name__} takes no offset: remove offset({formula.offsets[0]}).")

    def _predict(self, design: Design) -> Floats:
        mean: Floats = np.mean([model.scores(design.sample) for model in self.models_], axis=0)
        return mean

    def _describe(self) -> list[Block]:
        index = pd.Index([model.title for model in self.models_], name="member")
        return [pd.DataFrame({"weight": 1 / len(index), "model": list(map(repr, self.models_))}, index=index)]
