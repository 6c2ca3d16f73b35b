"""Generalised linear and additive models, whose own `_fit` reads the rows in passes."""

from fhat.cluster.blueprints import encoding_of
from fhat.cluster.models.linear import conclude
from fhat.cluster.partitions import Partitions
from fhat.cluster.proxies import Streamed
from fhat.core.estimator import settle
from fhat.models.linear import GLM, Logistic
from fhat.models.smoothing import GAM


def fit_glm(model: GLM | Logistic, rows: Partitions) -> GLM | Logistic:
    fitted = model.fitted_on(Streamed.of(rows, encoding_of(model)))
    conclude(fitted)
    return fitted


def fit_gam(model: GAM, rows: Partitions) -> GAM:
    fitted = model.fitted_on(Streamed.of(rows, encoding_of(model)))
    if not rows.resampled:  # A fold's fit only predicts, and is spared the passes for its curves and findings.
        settle(fitted)
    return fitted
