"""Least squares and its paths, from condensed rows."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from fhat.cluster.blueprints import encoding_of
from fhat.cluster.condensing import StandIn, condense
from fhat.cluster.gathering import dealt, refusal
from fhat.cluster.partitions import Partitions
from fhat.core.arrays import Floats
from fhat.core.records import Finding
from fhat.design.blueprint import Blueprint
from fhat.design.design import Design
from fhat.design.rows import Rows
from fhat.design.sample import Sample
from fhat.design.table import Table
from fhat.models.base import Model
from fhat.models.linear import OLS, checks
from fhat.models.linear.model import LinearModel
from fhat.models.linear.remedies import Rewriter
from fhat.models.tuned import is_fixed
from fhat.numerics import sandwich
from fhat.numerics.least_squares import LeastSquares

UNCHECKED = Finding(
    "unchecked",
    "The rows were in partitions, so residuals and collinearity were not checked: see vif(), and check a fit to a "
    "sample of the rows.",
)


def adopt(model: Model, rows: Partitions, blueprint: Blueprint) -> Design:
    """Give a model what it takes from a design before it fits. Return that design, which has no rows."""
    nothing = Table(Rows(np.empty(0, np.int64), pd.RangeIndex(0), resampled=rows.resampled))
    sample = Sample(rows.formula, nothing, np.empty(0), rows.classes)
    design = Design(sample, blueprint, np.empty((0, blueprint.width)), None)
    model._adopt(design)
    model.n_rows_ = len(rows)
    return design


def require_long(n: int, blueprint: Blueprint) -> None:
    if n <= blueprint.width + 1:
        raise refusal(f"A fit to only {n:,} rows of {blueprint.width:,} columns")


def conclude(model: LinearModel) -> None:
    """Record the findings that need no rows, and that the others were not looked for."""
    margins = checks.missing_margins(Rewriter(model.blueprint_.formula, model.formula))
    vars(model)["findings_"] = [*model._fit_findings(), *margins, UNCHECKED]
    model._warn_of_fit()


def fit_ols(model: OLS, rows: Partitions) -> None:
    blueprint, (root,) = condense(rows, encoding_of(model))
    require_long(len(rows), blueprint)
    design = adopt(model, rows, blueprint)
    model.linear_, model.log_weights_, model.sandwich_ = root.regression(design.intercept), root.log_weights, None
    if model.cov != "classical":
        model.sandwich_ = sandwich._root(rows.summarise(partial(_meat, blueprint, model.linear_, model.cov)))
    vars(model)["residual_tests_"] = {"durbin_watson": np.nan, "breusch_pagan": np.nan}
    conclude(model)


def _meat(blueprint: Blueprint, linear: LeastSquares, kind: str, sample: Sample) -> Floats:
    design = Design.replay(sample, blueprint)
    weights = np.ones(len(design)) if design.weights is None else design.weights
    root = sandwich.heteroscedastic_root(linear, design.x, design.net_y - linear.predict(design.x), weights, kind)
    return root @ root.T


def is_tuned(model: Any) -> bool:
    """Whether a path's fit will cross-validate."""
    (option,) = (getattr(model, name) for name in ("lam", "size", "n_components") if hasattr(model, name))
    return not is_fixed(option) and getattr(model, "criterion", "cv") == "cv"


def fit_path(model: Any, rows: Partitions) -> None:
    """Run the model's own `_fit`, tuning and all, on each fold's condensed rows."""
    design = StandIn.of(dealt(rows, model.cv, model.random_state) if is_tuned(model) else rows, encoding_of(model))
    require_long(len(rows) - is_tuned(model) * max(part.n for part in design.parts), design.blueprint)
    model.cv = design.folds
    model._adopt(design)
    model._fit(design)
