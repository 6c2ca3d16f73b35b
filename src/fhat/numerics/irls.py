"""Iteratively reweighted least squares, with step halving (Marschner 2011)."""

from dataclasses import replace

import numpy as np

from fhat.core import parallel
from fhat.core.arrays import Bools, Floats
from fhat.core.records import record
from fhat.numerics.families import Family
from fhat.numerics.least_squares import LeastSquares, least_squares

MAX_ITERATIONS = 100
MAX_HALVINGS = 40
TOLERANCE = 1e-12  # On the relative change in deviance.


@record
class Reweighted:
    """A maximum-likelihood fit. `linear` holds the coefficients, and the information matrix at them."""

    linear: LeastSquares
    deviance: float
    iterations: int
    converged: bool
    diverging: Bools
    """Whether the intercept, and then each coefficient, has no finite estimate."""


def irls(
    x: Floats,
    y: Floats,
    family: Family,
    weights: Floats | None = None,
    offset: Floats | None = None,
    *,
    intercept: bool = True,
) -> Reweighted:
    """Maximise a generalised linear model's likelihood. No step raises the deviance."""
    prior = np.ones(len(y)) if weights is None else weights
    base = np.zeros(len(y)) if offset is None else offset
    eta, beta, deviance = family.start(y), np.zeros(x.shape[1] + 1), np.inf
    converged, iterations = False, 0
    while not converged and iterations < MAX_ITERATIONS:
        parallel.checkpoint()
        residual, curvature = family.linearise(y, eta)
        linear = least_squares(x, eta - base + residual, prior * curvature, intercept=intercept)
        step = np.append(linear.intercept, linear.coef) - beta
        previous = deviance
        for _ in range(MAX_HALVINGS):
            trial = beta + step
            eta = base + trial[0] + x @ trial[1:]
            deviance = float(prior @ family.deviance(y, eta))
            if deviance <= previous * (1 + TOLERANCE):
                break
            step /= 2
        beta, iterations = trial, iterations + 1
        converged = abs(previous - deviance) < TOLERANCE * (deviance + 0.1 * prior.mean())
    # Along a separating direction the deviance settles, while each step still moves the linear predictor.
    reach = np.append(1.0, np.ptp(x, axis=0))
    diverging = np.abs(step) * reach > 1e-2
    linear = replace(linear, intercept=float(beta[0]), coef=beta[1:])
    return Reweighted(linear, deviance, iterations, converged, diverging)
