"""The table of coefficients, for models that have no standard errors."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from fhat.core.arrays import Floats
from fhat.design.blueprint import Blueprint
from fhat.models.linear.coefficients import INTERCEPT, wald_table


def estimates_table(
    blueprint: Blueprint, intercept: Floats | float, coef: Floats, labels: Sequence[str], level: float
) -> pd.DataFrame:
    """Return `coef_table`'s columns, all NaN but `estimate`. Several rows of `coef` are named by `labels`."""
    index = pd.Index([INTERCEPT, *blueprint.names])
    if coef.ndim == 2:
        index = pd.MultiIndex.from_product([labels, index], names=["class", "coefficient"])
    estimate = np.column_stack([np.atleast_1d(intercept), np.atleast_2d(coef)]).ravel()
    return wald_table(index, estimate, estimate * np.nan, np.inf, level)
