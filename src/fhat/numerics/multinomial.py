"""The multinomial logit by Newton's method, with Firth's (1993) penalty as Kosmidis and Firth (2011) extend it."""

import numpy as np
from scipy.linalg import cho_solve, lapack

from fhat.core import parallel
from fhat.core.arrays import Bools, Floats, Ints, blocks
from fhat.core.memory import require_memory
from fhat.numerics import separation
from fhat.numerics.irls import MAX_HALVINGS, MAX_ITERATIONS, ROUNDING_TOLERANCE, TOLERANCE
from fhat.numerics.least_squares import BLOCK_ROWS, least_squares
from fhat.numerics.separation import Separation, separate
from fhat.numerics.wald import NEGLIGIBLE, Coefficients, LikelihoodFit

MAX_FIRTH_ITERATIONS = 500  # These converge linearly, as the penalty's own curvature is only approximated.


def multinomial(
    x: Floats, y: Ints, weights: Floats, offset: Floats | None = None, *, intercept: bool = True, firth: bool = False
) -> LikelihoodFit:
    """Fit the log odds of each class but the first against the first. `offset` is added to each of them."""
    linear = least_squares(x, y.astype(float), weights, intercept=intercept)
    size = linear.rank * int(y.max())
    require_memory(
        8 * (12 * size**2 + len(y) * (linear.rank + 8 * int(y.max()))),
        f"A multinomial model with {size:,} coefficients",
        'merge rare classes, or use Ridge(family="multinomial")',
    )
    z = np.empty((len(y), linear.rank))
    for rows in blocks(len(y), BLOCK_ROWS):
        z[rows] = linear.whiten(x[rows])
    logit = _Logit(z, y, weights, np.zeros(len(y)) if offset is None else offset, firth)
    iterations, converged = logit.run() if size else (0, True)

    design = Coefficients.of(linear)

    def unwhitened(directions: Floats) -> Floats:
        return np.asarray(design.root[0] @ directions.reshape(logit.m, linear.rank, directions.shape[1]))

    unbounded = unwhitened(logit.unbounded)
    unbounded[np.linalg.norm(unbounded, axis=2) < NEGLIGIBLE * np.linalg.norm(design.root[0], axis=1)] = 0
    root = logit.basis @ _inverse(logit.factor(logit.beta)[0]) if logit.basis.size else logit.basis
    coefficients = Coefficients(unwhitened(logit.limit()[:, None])[..., 0], design.free, unwhitened(root), unbounded)
    separated = int((~logit.possible).any(axis=1).sum())
    return LikelihoodFit(coefficients, logit.deviance(logit.beta), iterations, converged, separated)


def class_probabilities(eta: Floats) -> Floats:
    """Return the probabilities of all the classes, from their scores."""
    odds = np.exp(eta - eta.max(axis=1, keepdims=True))
    probabilities: Floats = odds / odds.sum(axis=1, keepdims=True)
    return probabilities


def _inverse(upper: Floats) -> Floats:
    return np.asarray(lapack.dtrtri(upper)[0])


class _Logit:
    """The model on an orthonormal design `z`. A margin is a row's score for its own class less that for a rival.

    Separation rules rivals out: they cease to be `possible`, and the fit goes on in the `basis` that is left.
    """

    def __init__(self, z: Floats, y: Ints, weights: Floats, offset: Floats, firth: bool) -> None:
        self.z, self.y, self.weights, self.firth, self.m = z, y, weights, firth, int(y.max())
        self.own = y[:, None] == np.arange(self.m + 1)
        self.offset = offset[:, None] * (np.arange(self.m + 1) > 0)
        self.possible = np.ones_like(self.own)
        self.beta = np.zeros(self.m * z.shape[1])
        self.basis, self.unbounded = np.eye(len(self.beta)), np.empty((len(self.beta), 0))
        self.separations: list[Separation] = []

    def run(self) -> tuple[int, bool]:
        """Maximise the likelihood. Return the number of iterations, and whether they converged."""
        objective, promised = self._objective(self.beta), np.inf
        for iteration in range(1, 1 + (MAX_FIRTH_ITERATIONS if self.firth else MAX_ITERATIONS)):
            parallel.checkpoint()
            p = self._probabilities(self.beta)
            residual, (upper, sound) = self.weights[:, None] * (self.own - p), self.factor(self.beta)
            if self.firth:
                adjustment, leverage = self._firth_terms(p, _inverse(upper))
                residual += adjustment
                upper = self.factor(self.beta, leverage * (self.m + 1) / (2 * self.m))[0]
            score = (residual[:, 1:].T @ self.z).ravel()
            step = self.basis @ cho_solve((upper, False), score @ self.basis, check_finite=False)
            move = self._scores(step)
            made_up = np.where(self.possible & ~self.own, (p * move).sum(axis=1, keepdims=True) - move, 0)
            overlap = self.firth or (sound and made_up.max() < separation.OVERLAP)

            before, promised, scale = promised, float(score @ step), abs(objective) + 1e-6 * self.weights.mean()
            moved = False
            for size in 0.5 ** np.arange(MAX_HALVINGS):
                if moved := (trial := self._objective(self.beta + size * step)) <= objective + 1e-12 * scale:
                    self.beta, objective = self.beta + size * step, trial
                    break
            if overlap and promised <= (TOLERANCE if moved and promised < before else ROUNDING_TOLERANCE) * scale:
                return iteration, True
            if not overlap and (found := self._separation(step, made_up, iteration, moved)):
                self._rule_out(found)
                objective, promised = self._objective(self.beta), np.inf
                if not self.basis.size:
                    return iteration, True
            elif not moved:
                break
        return iteration, False

    def deviance(self, beta: Floats) -> float:
        eta = np.where(self.possible, self._scores(beta) + self.offset, -np.inf)
        top = eta.max(axis=1)
        return float(2 * self.weights @ (top - eta[self.own] + np.log(np.exp(eta - top[:, None]).sum(axis=1))))

    def factor(self, beta: Floats, more_weight: Floats | float = 0.0) -> tuple[Floats, bool]:
        """Return the Cholesky factor of the information, and whether it is accurate. If not, it has a ridge."""
        information = self._information(self._probabilities(beta), self.weights + more_weight)
        upper, failed = lapack.dpotrf(information)
        if not failed and lapack.dtrcon(upper)[0] > 1e-7:
            return upper, True
        return lapack.dpotrf(information + 1e-12 * np.eye(len(information)))[0], False

    def limit(self) -> Floats:
        """Return the coefficients, moved along the separating directions until the rivals are all but ruled out."""
        beta = self.beta
        for found in reversed(self.separations):
            margins = self._margins(self._scores(beta) + self.offset)[found.raised]
            beta = beta + found.stride(-np.log(separation.FITTED) - margins)
        return beta

    def _scores(self, beta: Floats) -> Floats:
        return self.z @ np.vstack([np.zeros(self.z.shape[1]), beta.reshape(self.m, self.z.shape[1])]).T

    def _margins(self, scores: Floats) -> Floats:
        return np.asarray(scores[self.own][:, None] - scores)

    def _probabilities(self, beta: Floats) -> Floats:
        return class_probabilities(np.where(self.possible, self._scores(beta) + self.offset, -np.inf))

    def _objective(self, beta: Floats) -> float:
        if not self.firth:
            return self.deviance(beta)
        upper, sound = self.factor(beta)
        return self.deviance(beta) - 2 * float(np.log(upper.diagonal()).sum()) if sound else np.inf

    def _information(self, p: Floats, weights: Floats) -> Floats:
        """Return Σ w (diag p − ppᵀ) ⊗ zzᵀ, in the basis."""
        q = self.z.shape[1]

        def of_block(rows: slice) -> Floats:
            total = np.zeros((len(self.beta), len(self.beta)))
            for part in blocks(rows.stop - rows.start, 1024):
                z = self.z[rows][part] * np.sqrt(weights[rows][part])[:, None]
                weighted = (p[rows][part, 1:, None] * z[:, None, :]).reshape(len(z), -1)
                total -= weighted.T @ weighted
                within = weighted.T @ z
                for own in blocks(len(total), q):
                    total[own, own] += within[own]
            return total

        information: Floats = np.sum(parallel.each(of_block, blocks(len(p), max(BLOCK_ROWS, len(p) // 8 + 1))), axis=0)
        return self.basis.T @ information @ self.basis if self.separations else information

    def _firth_terms(self, p: Floats, root: Floats) -> tuple[Floats, Floats]:
        """Return the slope of ½·log det(information) in each row's scores, and the rows' leverages."""
        by_class = root.reshape(self.m, self.z.shape[1], -1)

        def of_block(rows: slice) -> Floats:
            spread = np.pad(self.z[rows] @ by_class, ((1, 0), (0, 0), (0, 0)))
            spread -= np.einsum("ik,kir->ir", p[rows], spread)
            return np.asarray(np.einsum("kir,kir->ik", spread, spread))

        shares = self.weights[:, None] * p * np.vstack(parallel.each(of_block, blocks(len(p), 1024)))
        leverage = shares.sum(axis=1)
        return (shares - p * leverage[:, None]) / 2, leverage

    def _separation(self, step: Floats, made_up: Floats, iteration: int, moved: bool) -> Separation | None:
        rivals, margin = self.possible & ~self.own, self._margins(self._scores(self.beta))
        if (margin[rivals] > 0).all():
            return Separation(self.beta, rivals, margin[rivals])
        if iteration < separation.FIRST_SEARCH and moved:
            return None
        found = separate(
            rivals & ((made_up > separation.GROWING) | (self._probabilities(self.beta) < separation.NEARLY_FITTED)),
            [self._margins(self._scores(step)), margin],
            lambda suspects: self._split_basis(self.possible & ~suspects)[1],
            self._margins_along,
        )
        if found is None:
            return None
        # Cross-products hide a change in the eighth digit, such as a wild value of a predictor would leave.
        others = self._margins(self._scores(found.direction))[rivals & ~found.raised]
        return found if np.abs(others).max(initial=0) <= 1e-10 * found.rates.max() else None

    def _margins_along(self, directions: Floats, chosen: Bools) -> Floats:
        rows, rivals = np.nonzero(chosen)
        margins = np.zeros((len(rows), directions.shape[1]))
        for k, part in enumerate(np.split(directions, self.m), start=1):
            sign = (self.y[rows] == k).astype(float) - (rivals == k)
            margins[sign != 0] += sign[sign != 0, None] * (self.z[rows[sign != 0]] @ part)
        return margins

    def _split_basis(self, possible: Bools) -> tuple[Floats, Floats]:
        """Split the basis into the directions that change the odds among the `possible` classes, and the others."""
        values, vectors = np.linalg.eigh(
            self._information(possible / possible.sum(axis=1, keepdims=True), self.weights)
        )
        return self.basis @ vectors[:, values > 1e-13], self.basis @ vectors[:, values <= 1e-13]

    def _rule_out(self, found: Separation) -> None:
        self.possible &= ~found.raised
        self.basis, lost = self._split_basis(self.possible)
        self.unbounded = np.hstack([self.unbounded, lost])
        self.separations.append(found)
