"""A scikit-learn estimator behind fhat's grammar."""

from dataclasses import field
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from fhat.core.arrays import Floats
from fhat.core.errors import OptionError
from fhat.design.design import Design
from fhat.design.sample import Task
from fhat.display.summary import Block
from fhat.models.supervised import Classifying


class Foreign(Classifying):
    """Fits a scikit-learn `estimator` to the design matrix, so that it takes formulas, factors and gaps.

    It gets a frame of numbers with the design's column names, and a classifier must have `predict_proba`. The
    result cannot be saved, as a model file holds no pickle.
    """

    estimator: Any = field(default=None, kw_only=False)
    formula: str | None = None

    estimator_: Any = field(init=False)

    title: ClassVar[str] = "scikit-learn estimator"

    @property
    def task(self) -> Task:
        return "classification" if hasattr(self.estimator, "predict_proba") else "regression"

    def _check_options(self) -> None:
        super()._check_options()
        if isinstance(self.estimator, type) or not all(hasattr(self.estimator, name) for name in ("fit", "predict")):
            raise OptionError(f"{self.estimator!r} is not a model: it needs to be an object with fit and predict.")

    def _fit(self, design: Design) -> None:
        from sklearn.base import clone, is_classifier

        if self.task == "regression" and is_classifier(self.estimator):
            raise OptionError(f"{type(self.estimator).__name__} gives no probabilities, which fhat needs of it.")
        weights = {} if design.weights is None else {"sample_weight": design.weights}
        self.estimator_ = clone(self.estimator)
        self.estimator_.fit(
            _frame(design), design.y if self.task == "regression" else self.classes_[design.y], **weights
        )

    def _predict(self, design: Design) -> Floats:
        if self.task == "regression":
            return np.asarray(self.estimator_.predict(_frame(design)), dtype=float).ravel()
        return np.asarray(self.estimator_.predict_proba(_frame(design)), dtype=float)

    def _describe(self) -> list[Block]:
        return [" ".join(repr(self.estimator).split())]


def _frame(design: Design) -> pd.DataFrame:
    return pd.DataFrame(design.x, columns=design.blueprint.names, copy=True)
