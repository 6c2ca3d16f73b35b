"""Iteratively reweighted least squares, with step halving (Marschner 2011) and a proof for or against separation."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import numpy as np
from scipy.linalg import solve_triangular

from fhat.core import parallel
from fhat.core.arrays import Bools, Floats, blocks
from fhat.core.errors import DataError
from fhat.core.matrices import Matrix, is_sparse
from fhat.core.memory import require_memory
from fhat.numerics import separation
from fhat.numerics.absorption import absorb
from fhat.numerics.families import Family, NegativeBinomial, Poisson
from fhat.numerics.least_squares import LeastSquares, from_moments, from_triangle, least_squares, triangle
from fhat.numerics.links import EPSILON
from fhat.numerics.moments import moments
from fhat.numerics.separation import Separation, separate
from fhat.numerics.wald import Coefficients, LikelihoodFit

Result = TypeVar("Result")

MAX_ITERATIONS = 100
MAX_HALVINGS = 40
MAX_IDLE = 12  # Iterations that gain nothing and prove nothing: the likelihood is flat to within rounding.
MANY_ROWS = 100_000
PILOT_STRIDE = 13  # Many rows start from a fit to every 13th, which is unlikely to be a period of the table.
BLOCK_ROWS = 16_384

# Limits on the drop in deviance that the next step promises, as a share of the deviance.
TOLERANCE = 1e-16
MANY_ROWS_TOLERANCE = 1e-11  # Another pass would change the standard errors in their sixth digit, and nothing else.
ROUNDING_TOLERANCE = 1e-10  # For steps that have stopped shrinking, as on an ill-conditioned design.
TRUSTED = 1e-7  # A smaller drop can be lost in the deviance's own rounding error, as when counts are large.


def irls(
    x: Matrix,
    y: Floats,
    family: Family,
    weights: Floats | None = None,
    offset: Floats | None = None,
    *,
    intercept: bool = True,
    start: Floats | None = None,
) -> LikelihoodFit:
    """Maximise a generalised linear model's likelihood. `start` holds an intercept and coefficients to begin from."""
    prior = np.ones(len(y)) if weights is None else weights
    base = np.zeros(len(y)) if offset is None else offset
    if start is None and not is_sparse(x) and len(y) >= max(MANY_ROWS, 30 * PILOT_STRIDE * x.shape[1]):
        few = [np.ascontiguousarray(values[::PILOT_STRIDE]) for values in (x, y, prior, base)]
        pilot = _Ascent(few[0], few[1], family, few[2], few[3], intercept).run(None, tolerance=1e-4)
        start = pilot.coefficients.values[0] if pilot.converged and not pilot.separated else None
    quadratic = family.is_canonical and len(y) >= MANY_ROWS
    return _Ascent(x, y, family, prior, base, intercept).run(start, MANY_ROWS_TOLERANCE if quadratic else TOLERANCE)


def negative_binomial(
    x: Matrix, y: Floats, family: NegativeBinomial, weights: Floats, offset: Floats | None, *, intercept: bool = True
) -> tuple[LikelihoodFit, NegativeBinomial]:
    """Maximise over the coefficients and θ in turn, which is quick as their estimates are all but independent."""
    base = np.zeros(len(y)) if offset is None else offset
    poisson = irls(x, y, Poisson(family.link), weights, offset, intercept=intercept)
    family, start, change = family.refitted(y, poisson.coefficients.predict(x)[:, 0] + base, weights), None, np.inf
    for _ in range(MAX_ITERATIONS):
        fit = irls(x, y, family, weights, offset, intercept=intercept, start=start)
        eta = fit.coefficients.predict(x)[:, 0] + base
        better = family.refitted(y, eta, weights)
        # What must settle is the variance at a typical mean: a large θ is barely determined, and barely matters.
        before, change = change, abs(np.log((1 + y.mean() / better.theta) / (1 + y.mean() / family.theta)))
        if not fit.converged or change < (1e-8 if change < before else 1e-5):
            return fit, family
        family, start = better, None if fit.separated else fit.coefficients.values[0]
    return replace(fit, converged=False), family


def null_deviance(y: Floats, family: Family, weights: Floats, offset: Floats | None, *, intercept: bool) -> float:
    """Return the deviance without predictors. It is infinite if the link then gives no possible mean."""
    if intercept and offset is not None:
        try:
            return irls(np.empty((len(y), 0)), y, family, weights, offset).deviance
        except DataError:
            return np.inf
    level = family.link(np.array([weights @ y / weights.sum()])) if intercept else np.zeros(1)
    return float(weights @ family.deviance(y, level if offset is None else offset))


class _Ascent:
    """Newton's method on one problem. Rows found to be separated get a weight of zero, and the rest go on."""

    def __init__(self, x: Matrix, y: Floats, family: Family, prior: Floats, base: Floats, intercept: bool) -> None:
        self.x, self.y, self.family, self.prior, self.base, self.intercept = x, y, family, prior, base, intercept
        self.edge = family.edge(y)
        # With these links the likelihood is concave, so its own curvature can stand in for Fisher's slower weights.
        concave = family.link.name in (("probit", "cloglog") if family.name == "binomial" else ("log",))
        self.observed = concave and not family.is_canonical and family.name != "gaussian"
        self.separations: list[Separation] = []

    def run(self, start: Floats | None, tolerance: float) -> LikelihoodFit:
        self._begin(start)
        free = columns = np.zeros(0, bool)
        promised, converged, iterations, idle = np.inf, False, 0, 0
        while not converged and iterations < MAX_ITERATIONS and idle < MAX_IDLE:
            parallel.checkpoint()
            iterations += 1
            linear, residual, weight = self._regress(self.observed)
            if not len(columns):
                columns = linear.kept if linear.kept.all() else self._independent(self.prior)
                free = free if len(free) else columns
            step = np.append(linear.intercept, linear.coef)
            move = self._along(step)
            made_up = np.divide(move, residual, out=np.zeros(len(move)), where=(self.edge != 0) & (weight > 0))
            overlap = made_up.max() < separation.OVERLAP and linear.kept.sum() >= columns.sum()

            before, promised = promised, float(weight @ move**2) if is_sparse(self.x) else _promised(linear)
            limit = tolerance if promised < before else ROUNDING_TOLERANCE
            converged = overlap and promised <= max(limit, tolerance) * self.deviance + self._rounding(weight)
            idle += promised <= TOLERANCE * self.deviance
            moved = self._advance(step, move, trusted=overlap and promised <= TRUSTED * self.deviance)
            if not overlap and (found := self._separation(move, made_up, columns, iterations, moved)):
                self._set_aside(found)
                columns, promised, converged = columns[:0], np.inf, not self.prior.any()
            elif not moved:
                converged = overlap and promised <= ROUNDING_TOLERANCE * self.deviance + self._rounding(weight)
                break
        if not self.family.is_canonical and self.prior.any():
            linear = self._regress(observed=False)[0]
            converged = converged and linear.kept.sum() >= columns.sum()
        return self._result(linear, free, iterations, converged and not self._is_on_boundary())

    def _each(self, task: Callable[[slice], Result]) -> list[Result]:
        return parallel.each(task, blocks(len(self.y), BLOCK_ROWS))

    def _along(self, step: Floats) -> Floats:
        if is_sparse(self.x):
            return np.asarray(self.x @ step[1:] + step[0])
        return np.concatenate(self._each(lambda rows: self.x[rows] @ step[1:] + step[0]))

    def _deviance(self, eta: Floats) -> float:
        def of_block(rows: slice) -> float:
            prior = self.prior[rows]
            return float(prior @ np.where(prior > 0, self.family.deviance(self.y[rows], eta[rows]), 0))

        return sum(self._each(of_block))

    def _rounding(self, weight: Floats) -> float:
        """Return the drop in deviance that rounding error alone could promise, which matters if the fit is exact."""
        unit = self.family.link.name in ("log", "logit", "probit", "cloglog")
        return 1e-26 * float(np.einsum("i,i,i", weight, self.eta, self.eta) + unit * weight.sum())

    def _stand_at(self, beta: Floats) -> None:
        self.beta, self.eta = beta, self.base + self._along(beta)
        self.deviance = self._deviance(self.eta)

    def _begin(self, start: Floats | None) -> None:
        """Stand at `start`; or else go from the mean alone towards a regression on the response itself."""
        if start is not None:
            self._stand_at(start)
            if np.isfinite(self.deviance):
                return
        family, eta = self.family, self.family.start(self.y)
        level = family.link(np.array([np.average(family.mean(eta), weights=self.prior)]))[0] - self.base.mean()
        self._stand_at(np.append(level if self.intercept else 0, np.zeros(self.x.shape[1])))
        residual, weight = family.linearise(self.y, eta)
        linear = least_squares(self.x, eta - self.base + residual, self.prior * weight, intercept=self.intercept)
        step = np.append(linear.intercept, linear.coef) - self.beta
        self._advance(step, self._along(step), halvings=4)
        if not np.isfinite(self.deviance):
            raise DataError(
                f"With the {family.link.name} link, no coefficients were found that give every row a possible "
                f'{family.name} mean: use link="{"logit" if family.name == "binomial" else "log"}".'
            )

    def _regress(self, observed: bool) -> tuple[LeastSquares, Floats, Floats]:
        """Return Newton's step as a regression, with its working residuals and weights."""
        residual, weight = np.empty((2, len(self.y)))

        def fill(rows: slice) -> None:
            y, eta, prior = self.y[rows], self.eta[rows], self.prior[rows]
            if self.separations:  # The rows set aside may have drifted anywhere.
                eta = np.where(prior > 0, eta, self.family.start(y))
            z, w = self.family.linearise(y, eta)
            if self.family.name == "binomial":  # A probability at its floor must not lend a far-out row a weight.
                prior = np.where(np.abs(z) * w > 2 * EPSILON, prior, 0)
            if observed:
                curvature = np.maximum(self.family.curvature(y, eta)[0], 1e-3 * w)
                z, w = z * w / curvature, curvature
            residual[rows], weight[rows] = z, prior * w

        self._each(fill)
        return least_squares(self.x, residual, weight, intercept=self.intercept), residual, weight

    def _advance(self, step: Floats, move: Floats, halvings: int = MAX_HALVINGS, *, trusted: bool = False) -> bool:
        """Take the step, halved until it does not raise the deviance. Return whether any such step was found."""
        for size in 0.5 ** np.arange(halvings):
            eta = self.eta + size * move
            deviance = self._deviance(eta)
            if np.isfinite(deviance) and deviance <= self.deviance + (TRUSTED if trusted else 1e-12) * abs(
                self.deviance
            ):
                self.beta, self.eta, self.deviance = self.beta + size * step, eta, deviance
                return True
        return False

    def _is_on_boundary(self) -> bool:
        """Whether a mean has reached the end of its range at a finite predictor, where Wald's theory fails."""
        if self.family.link.name not in ("identity", "sqrt") and (self.family.name != "binomial" or self.edge.all()):
            return False
        ends = (self.family.variance(self.y) == 0) & (self.edge == 0)
        return bool((np.abs(self.y - self.family.mean(self.eta))[ends] < 1e-8 * self.y.mean()).any())

    def _independent(self, weights: Floats) -> Bools:
        return least_squares(self.x, self.y, weights, intercept=self.intercept).kept

    def _separation(self, move: Floats, made_up: Floats, columns: Bools, step: int, moved: bool) -> Separation | None:
        active, margin = self.prior > 0, self.edge * (self.eta - self.base)
        if (margin[active] > 0).all():
            return Separation(self.beta, active, margin[active])
        if step < separation.FIRST_SEARCH and moved:
            return None
        fitted = np.abs(self.y - self.family.mean(self.eta)) < separation.NEARLY_FITTED
        return separate(
            active & (self.edge != 0) & ((made_up > separation.GROWING) | fitted),
            [self.edge * move, margin],
            lambda suspects: self._unseen_directions(active & ~suspects, columns),
            self._margins,
        )

    def _margins(self, basis: Floats, rows: Bools) -> Floats:
        what = f"Separating {rows.sum():,} rows in {basis.shape[1]:,} directions"
        require_memory(
            32 * int(rows.sum()) * basis.shape[1], what, "merge the levels that have one outcome, or use Ridge"
        )
        return np.asarray(self.edge[rows, None] * (basis[0] + self.x[rows] @ basis[1:]))

    def _set_aside(self, found: Separation) -> None:
        self.separations.append(found)
        self.prior = np.where(found.raised, 0, self.prior)
        self.deviance = self._deviance(self.eta)

    def _unseen_directions(self, rows: Bools, columns: Bools) -> Floats:
        """Return a basis of the changes to the intercept and `columns` that leave the predictors of `rows` alone."""
        x, intercept, weights = self.x, self.intercept, rows.astype(float)
        axes = np.eye(1 + len(columns))
        if not rows.any():
            return axes[:, np.append(intercept, columns)]
        if is_sparse(x):
            fit, null = absorb(x, self.y, weights, intercept=intercept)
            return _with_intercept(null[:, columns[~fit.kept]], fit.centre)
        summary = moments(x, self.y, weights)
        if (quick := from_moments(summary, intercept=intercept)) and quick.kept[columns].all():
            return axes[:, :0]
        centre = summary.mean * intercept
        r = triangle(x, self.y, weights, centre, intercept=intercept)
        kept = from_triangle(r, summary, intercept=intercept).kept
        lost = columns & ~kept
        # Each column that these rows make redundant, less its regression on the others.
        q, upper = np.linalg.qr(r[:, :-1][:, kept])
        basis = axes[1:, 1:][:, lost]
        basis[kept] = -solve_triangular(upper, q.T @ r[:, :-1][:, lost])
        size = np.ptp(x, axis=0) if intercept else np.maximum(x.max(axis=0), -x.min(axis=0))
        basis[np.abs(basis) * size[:, None] < 1e-9 * size[lost]] = 0
        return _with_intercept(basis, centre[:-1])

    def _result(self, linear: LeastSquares, free: Bools, iterations: int, converged: bool) -> LikelihoodFit:
        beta, rest, wald = self.beta, self.prior > 0, Coefficients.of(linear)
        if self.separations:
            goal = self.family.link(np.abs(self.y - separation.FITTED))
            for found in reversed(self.separations):  # Earlier directions leave the rows of later ones alone.
                beta = beta + found.stride((self.edge * (goal - self.base - self._along(beta)))[found.raised])
            wald = replace(wald, unbounded=self._unseen_directions(rest, free)[None])
        coefficients = replace(wald, values=beta[None], free=np.append(self.intercept, free))
        return LikelihoodFit(coefficients, max(self.deviance, 0.0), iterations, bool(converged), int((~rest).sum()))


def _with_intercept(basis: Floats, centre: Floats) -> Floats:
    """Put above each direction the change in the intercept that leaves the predictor at `centre` alone."""
    shift = -centre @ basis
    return np.vstack([np.where(np.abs(shift) > 1e-10 * (np.abs(centre) @ np.abs(basis)), shift, 0), basis])


def _promised(linear: LeastSquares) -> float:
    """Return the weighted sum of squares of a step's effect, which is the drop in deviance that it promises."""
    effects = solve_triangular(linear.inverse_root, linear.coef[linear.kept], check_finite=False)
    return float(effects @ effects + linear.weight * (linear.intercept + linear.centre @ linear.coef) ** 2)
