"""Penalties chosen by restricted maximum likelihood, with Newton's method on their logarithms ρ (Wood 2011).

With β the penalised fit, D its deviance, A its information and Λ the diagonal penalty, the criterion is
(D + βᵀΛβ) / 2φ + ½ log|A + Λ| − ½ log|Λ|₊. An unknown dispersion φ is profiled out.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np
from scipy.linalg import lapack

from fhat.core import parallel
from fhat.core.arrays import Floats, Ints
from fhat.numerics.additive.coordinates import UNPENALISED

MAX_TRIALS = 60
MAX_STEP, MIN_STEP = 4.0, 0.01  # In ρ.
TOLERANCE = 1e-5  # On the criterion's gradient, which is in degrees of freedom.
ROUNDING = 1e-13  # The share of a sum of squares that cross-products cannot resolve.


@dataclass(frozen=True)
class Penalties:
    """Each coordinate's `group`, and the limits of each group's ρ. Equal limits fix it."""

    group: Ints
    low: Floats
    high: Floats
    floor: Floats
    """A trace of ridge, which keeps a separated fit finite."""
    rows: float | None
    """The number of rows, if the dispersion is to be estimated."""
    least_dispersion: float = 0.0

    @cached_property
    def members(self) -> Floats:
        return np.asarray(self.group[:, None] == np.arange(len(self.low)), dtype=float)

    def diagonal(self, rho: Floats) -> Floats:
        return self.members @ np.exp(rho) + self.floor


@dataclass(frozen=True)
class Trial:
    """The penalised fit at one ρ, with the criterion and its derivatives."""

    rho: Floats
    coef: Floats
    information: Floats
    inverse: Floats
    """(A + Λ)⁻¹."""
    deviance: float
    score: float
    gradient: Floats
    hessian: Floats
    drift: Floats
    """dβ/dρ."""
    converged: bool = True


def factorise(information: Floats, diagonal: Floats) -> Floats:
    """Return the Cholesky factor of A + Λ. Where rounding has made A indefinite, a trace more is added to it."""
    for jitter in (0, 1e-13, 1e-10, 1e-7, 1e-4, 1):
        penalised = information.copy(order="F")
        np.fill_diagonal(penalised, (1 + jitter) * information.diagonal() + diagonal)
        root, failed = lapack.dpotrf(penalised, lower=True, overwrite_a=True)
        if not failed:
            break
    factor: Floats = root
    return factor


def solve(root: Floats, side: Floats) -> Floats:
    solution: Floats = lapack.dpotrs(root, side, lower=True)[0]
    return solution


def invert(root: Floats) -> Floats:
    lower: Floats = lapack.dpotri(root, lower=True)[0]
    return lower + lower.T - np.diag(lower.diagonal())


def assess(
    penalties: Penalties, rho: Floats, coef: Floats, information: Floats, root: Floats, deviance: float
) -> Trial:
    """Differentiate the criterion, with A held fixed."""
    members, inverse = penalties.members, invert(root)
    weighted = members * np.exp(rho)
    pulls, ranks = weighted * coef[:, None], members.sum(axis=0)
    misfit = max(deviance + float(penalties.diagonal(rho) @ coef**2), 1e-290)
    dispersion, fit, df = 1.0, misfit, np.inf
    if penalties.rows is not None:
        df = max(penalties.rows - np.count_nonzero(penalties.group == UNPENALISED), 1)
        dispersion = max(misfit / df, penalties.least_dispersion)
        fit = misfit / dispersion + df * np.log(dispersion)
        df = df if dispersion > penalties.least_dispersion else np.inf
    sizes, traces, drift = coef @ pulls / dispersion, inverse.diagonal() @ weighted, -inverse @ pulls
    hessian = (np.diag(sizes + traces) - weighted.T @ inverse**2 @ weighted - np.outer(sizes, sizes) / df) / 2
    hessian += pulls.T @ drift / dispersion
    score = (fit - ranks @ rho) / 2 + np.log(root.diagonal()).sum()
    return Trial(rho, coef, information, inverse, deviance, score, (sizes + traces - ranks) / 2, hessian, drift)


AnyTrial = TypeVar("AnyTrial", bound=Trial)


def minimise(
    evaluate: Callable[[Floats, AnyTrial], AnyTrial], best: AnyTrial, penalties: Penalties, tolerance: float = TOLERANCE
) -> AnyTrial:
    """Take Newton steps from `best`, within a radius that narrows when one fails.

    Near separation the criterion is too rough for its minimum to mean much, so the trials are limited.
    """
    radius = MAX_STEP
    for _ in range(MAX_TRIALS):
        parallel.checkpoint()
        gradient, step = best.gradient, np.zeros(len(best.rho))
        movable = np.where(gradient > 0, best.rho > penalties.low, best.rho < penalties.high)
        if not (movable & (np.abs(gradient) > tolerance)).any():
            return best
        bend = best.hessian.diagonal()
        active = movable & (np.maximum(np.abs(gradient), np.abs(bend)) > tolerance)
        values, vectors = np.linalg.eigh(best.hessian[np.ix_(active, active)])
        step[active] = -vectors @ (gradient[active] @ vectors / np.maximum(np.abs(values), tolerance / MAX_STEP))
        # Where a curve is fading to a line, the criterion falls as exp(−ρ), and Newton's step is always one.
        step[(np.abs(bend + gradient) < -0.2 * gradient) & (gradient > -0.02)] *= 3
        clipped = np.clip(step, -radius, radius)
        step = clipped if clipped @ gradient < 0 else step * radius / np.abs(step).max()
        trial = evaluate(np.clip(best.rho + step, penalties.low, penalties.high), best)
        if trial.score < best.score:
            best, radius = trial, min(1.5 * radius, MAX_STEP)
        elif -step @ gradient > 1e-6 and radius > MIN_STEP:  # Else rounding hides what is left to gain.
            radius = float(np.abs(step).max()) / 3
        else:
            break
    return best


def least_squares(
    information: Floats, moment: Floats, total: float, penalties: Penalties, rho: Floats, tolerance: float = TOLERANCE
) -> Trial:
    """Choose the penalties of a Gaussian model from XᵀWX, XᵀWy and yᵀWy alone."""

    def evaluate(rho: Floats, _: Trial | None = None) -> Trial:
        diagonal = penalties.diagonal(rho)
        root = factorise(information, diagonal)
        coef = solve(root, moment)
        rss = max(total - float(coef @ (moment + diagonal * coef)), ROUNDING * total)
        return assess(penalties, rho, coef, information, root, rss)

    return minimise(evaluate, evaluate(rho), penalties, tolerance)
