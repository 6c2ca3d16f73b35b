"""Penalties chosen by restricted maximum likelihood, with Newton's method on their logarithms ρ (Wood 2011).

With β the penalised fit, D its deviance, A its information and Λ the diagonal penalty, the criterion is
(D + βᵀΛβ) / 2φ + ½ log|A + Λ| − ½ log|Λ|₊. An unknown dispersion φ is profiled out.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from fhat.core import parallel
from fhat.core.arrays import Floats, Ints
from fhat.numerics.additive.columns import SparseDesign
from fhat.numerics.additive.coordinates import UNPENALISED, Coordinates
from fhat.numerics.families import Family

MAX_ITERATIONS = 100
MAX_HALVINGS = 30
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


def _assess(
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


def minimise(
    evaluate: Callable[[Floats, Trial], Trial], best: Trial, penalties: Penalties, tolerance: float = TOLERANCE
) -> Trial:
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
        return _assess(penalties, rho, coef, information, root, rss)

    return minimise(evaluate, evaluate(rho), penalties, tolerance)


@dataclass(frozen=True)
class Likelihood:
    """A generalised model, whose criterion is Laplace's approximation."""

    design: SparseDesign
    coordinates: Coordinates
    family: Family
    y: Floats
    weights: Floats
    offset: Floats

    def predictor(self, coef: Floats) -> Floats:
        return self.design.times(self.coordinates.basis @ coef) + self.offset

    def deviance(self, eta: Floats) -> float:
        return float(self.weights @ self.family.deviance(self.y, eta))

    def fit(self, penalties: Penalties, rho: Floats, coef: Floats, information: Floats) -> Trial:
        """Choose the penalties, starting from a possible `coef` and any estimate of the information."""
        best = self._trial(penalties, rho, coef, information)

        def evaluate(rho: Floats, near: Trial) -> Trial:
            return self._trial(penalties, rho, near.coef, near.information, near.drift @ (rho - near.rho))

        if np.abs(best.gradient[penalties.low < penalties.high]).max(initial=0) > 0.1:
            # The quadratic approximation at this fit comes close to the best penalties without reading the rows.
            moment = (best.information + np.diag(penalties.diagonal(rho))) @ best.coef
            total = best.deviance + float(best.coef @ (2 * moment - best.information @ best.coef))
            rho = least_squares(best.information, moment, total, penalties, rho, tolerance=0.02).rho
            leap = self._trial(penalties, rho, best.coef, best.information)
            best = leap if leap.score < best.score else best
        return minimise(evaluate, best, penalties, 10 * TOLERANCE)

    def _curvature(self, eta: Floats) -> tuple[Floats, Floats]:
        """Return Newton's weights and their slopes, or Fisher's if any is negative."""
        weights, slopes = self.family.curvature(self.y, eta)
        if weights.min() < 0:
            weights, slopes = self.family.curvature(self.y, eta, observed=False)
        return self.weights * weights, self.weights * slopes

    def _trial(
        self, penalties: Penalties, rho: Floats, coef: Floats, information: Floats, guess: Floats | None = None
    ) -> Trial:
        """Maximise the penalised likelihood. The information is costly, so an old one serves while it works well."""
        basis, diagonal = self.coordinates.basis, penalties.diagonal(rho)
        eta = self.predictor(coef)
        deviance = self.deviance(eta)

        def advance(step: Floats, halvings: int) -> bool:
            nonlocal coef, eta, deviance
            change, before = self.design.times(basis @ step), deviance + diagonal @ coef**2
            for share in 0.5 ** np.arange(halvings):
                moved, trial = coef + share * step, eta + share * change
                if (after := self.deviance(trial)) + diagonal @ moved**2 < before:
                    coef, eta, deviance = moved, trial, after
                    return True
            return False

        if guess is not None:
            advance(guess, 1)
        root, previous, settled = factorise(information, diagonal), np.inf, False
        for iteration in range(MAX_ITERATIONS, -1, -1):
            parallel.checkpoint()
            residuals, fisher = self.family.linearise(self.y, eta)
            gradient = self.design.transposed_times(self.weights * fisher * residuals) @ basis - diagonal * coef
            enough = ROUNDING * (deviance + (penalties.rows is None))
            step = solve(root, gradient)
            if not (iteration and enough < gradient @ step < previous / 8 and advance(step, 1)):
                weights, slopes = self._curvature(eta)
                information = self.coordinates.project(self.design.cross(weights)[0])
                root = factorise(information, diagonal)
                step = solve(root, gradient)
                if settled := float(gradient @ step) <= enough or not (iteration and advance(step, MAX_HALVINGS)):
                    break
            previous = float(gradient @ step)
        trial = _assess(penalties, rho, coef, information, root, deviance)
        # The information moves with β, and so with ρ. Of what that adds to the Hessian, the cheap part will do.
        leverage = self.design.quadratic(self.coordinates.expand(trial.inverse))
        pull = self.design.transposed_times(slopes * leverage) @ basis / 2
        moving = pull @ trial.drift
        turning = (penalties.members * np.exp(rho)).T * (trial.inverse @ pull) @ trial.drift
        hessian = trial.hessian + np.diag(moving) - turning - turning.T
        return replace(trial, gradient=trial.gradient + moving, hessian=hessian, converged=settled and iteration > 0)
