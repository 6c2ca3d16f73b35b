"""The width of a radial kernel, and how much each term counts in it (Rasmussen and Williams 2006, section 5.4).

Kernel ridge regression is the mean of a Gaussian process, under which y has the covariance σ²A, with

    A = K + λ/weights + τ·[the two rows share a group, or a time],   K = k(γ Σⱼ ρⱼ (uⱼ − vⱼ)²).

With the mean and σ² profiled out, minus the restricted log-likelihood and its slope in any parameter are

    ((n − 1) log yᵀPy + log|A| + log 1ᵀA⁻¹1) / 2,   tr((P − (n − 1) PyyᵀP / yᵀPy) ∂A) / 2,

where P = A⁻¹ − A⁻¹11ᵀA⁻¹ / 1ᵀA⁻¹1. A normal prior on each log ρ keeps a short or wide table from overfitting.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from fhat.core import parallel
from fhat.core.arrays import Floats, Ints
from fhat.core.records import record
from fhat.numerics.svm.kernels import KernelFunction, RadialName

TAILS = 3.0
"""Beyond about so many standard deviations, a column is taken on a logarithmic scale."""
WIDTH_PRIOR = -1.0, 3.0
"""The mean and the standard deviation of log γ, where the columns' variances sum to one."""
STEPS = 15


@record
class Warp:
    """Draws in each column's long tails, and stretches it by its relevance."""

    centre: Floats
    reach: Floats
    stretch: Floats

    @classmethod
    def learn(cls, x: Floats, terms: Ints) -> "Warp":
        """`terms` numbers each column's term. A factor's indicators are judged together, so a rare level is no tail."""
        spread = np.sqrt(np.bincount(terms, x.var(axis=0)))[terms]
        return cls(x.mean(axis=0), TAILS * np.where(spread > 0, spread, 1), np.ones(len(terms)))

    def __call__(self, x: Floats) -> Floats:
        return np.asarray(self.stretch * self.reach * np.arcsinh((x - self.centre) / self.reach))


@dataclass(frozen=True)
class Evidence:
    """Its parameters are log γ, log λ, each log τ, and each term's log ρ. Without `terms`, every ρ is one."""

    name: RadialName
    x: Floats
    y: Floats
    weights: Floats
    together: Sequence[Floats]
    """For each τ, which pairs of rows share it."""
    terms: Ints | None

    def __call__(self, parameters: Floats) -> tuple[float, Floats]:
        """Return minus the log posterior, and its gradient."""
        parallel.checkpoint()
        n, first = len(self.y), 2 + len(self.together)
        (gamma, noise, *shared), logs = np.exp(parameters[:first]), parameters[first:]
        z = self.x * np.sqrt(gamma if self.terms is None else gamma * np.exp(logs)[self.terms])
        kernel = KernelFunction(self.name, 1.0)
        left, right = kernel.factors(z)
        covariance, slopes = kernel.with_slopes(left(z) @ right)
        covariance.flat[:: n + 1] += noise / self.weights
        for size, pairs in zip(shared, self.together, strict=True):
            covariance += size * pairs
        value, by_covariance = _restricted_likelihood(covariance, self.y)

        by_noise = noise * (by_covariance.diagonal() @ (1 / self.weights))
        by_shared = [size * np.vdot(by_covariance, pairs) for size, pairs in zip(shared, self.together, strict=True)]
        by_distance = np.multiply(by_covariance, slopes, out=slopes)
        by_column = 2 * (by_distance.sum(axis=1) @ np.square(z) - np.einsum("ij,ij->j", z, by_distance @ z))
        by_term = logs if self.terms is None else logs + np.bincount(self.terms, by_column, len(logs))
        width = (parameters[0] - WIDTH_PRIOR[0]) / WIDTH_PRIOR[1]
        gradient = np.array([by_column.sum() + width / WIDTH_PRIOR[1], by_noise, *by_shared, *by_term])
        return float(value + (width**2 + logs @ logs) / 2), gradient


def _restricted_likelihood(covariance: Floats, y: Floats) -> tuple[float, Floats]:
    """Return minus its logarithm, and the gradient of that by the covariance, which is overwritten."""
    n = len(y)
    root = lapack.dpotrf(covariance.T, lower=1, overwrite_a=1)[0]
    log_determinant = 2 * np.log(root.diagonal()).sum()
    half = lapack.dpotri(root, lower=1, overwrite_c=1)[0]
    inverse = half + half.T
    inverse.flat[:: n + 1] /= 2
    of_ones, of_y = inverse.sum(axis=1), inverse @ y
    of_y -= of_ones * of_y.sum() / of_ones.sum()
    both = np.column_stack([of_ones, of_y])
    inverse -= (both * [1 / of_ones.sum(), (n - 1) / (of_y @ y)]) @ both.T
    inverse /= 2
    return ((n - 1) * np.log(of_y @ y) + log_determinant + np.log(of_ones.sum())) / 2, inverse


def most_likely(
    name: RadialName, x: Floats, y: Floats, weights: Floats, labels: Sequence[Ints], terms: Ints | None, seed: int
) -> tuple[float, Floats]:
    """Return γ and each term's ρ. Rows that share one of the `labels`, such as a group, share an effect.

    A step's time grows as the cube of the rows, so beyond 400 they are a sample: a quarter, and at most 1,000.
    Copies of a row that share its labels count once, as their agreement would pass for a lack of noise.
    """
    from scipy.optimize import minimize

    n_terms, rows = 0 if terms is None else int(terms.max(initial=-1)) + 1, np.arange(len(y))
    if labels:
        rows = np.sort(np.unique(np.column_stack([*labels, y, x]), axis=0, return_index=True)[1])
        labels = [each for each in labels if len(np.unique(each[rows])) < len(rows)]
    rows = np.random.default_rng(seed).permutation(rows)[: np.clip(len(rows) // 4, 400, 1000)]
    spread, y = float(x.var(axis=0).sum()), y[rows]
    if not spread or not np.ptp(y):
        return float(np.exp(WIDTH_PRIOR[0])) / (spread or 1), np.ones(n_terms)
    together = [np.equal.outer(each[rows], each[rows]) * 1.0 for each in labels]
    x = (x[rows] - x[rows].mean(axis=0)) / np.sqrt(spread)
    evidence = Evidence(name, x, (y - y.mean()) / y.std(), _relative(weights[rows]), together, terms)
    first = 2 + len(together)
    start = np.array([WIDTH_PRIOR[0], *[-2.5] * (first - 1), *[0] * n_terms])
    bounds = [(-9, 5), *[(-16, 5)] * (first - 1), *[(-9, 9)] * n_terms]
    options = {"maxfun": STEPS, "maxiter": STEPS, "ftol": 1e-4}
    best = minimize(evidence, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x
    return float(np.exp(best[0])) / spread, np.exp(best[first:])


def _relative(weights: Floats) -> Floats:
    """Scale to a mean of one, and bound, so that every covariance has a Cholesky factor."""
    return np.asarray(np.clip(weights / weights.mean(), 1e-8, 100))
