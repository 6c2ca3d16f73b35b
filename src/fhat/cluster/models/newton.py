"""Fisher scoring on partitions: each pass condenses one iteration's weighted regression."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fhat.cluster.condensing import Root
from fhat.cluster.gathering import refusal
from fhat.cluster.partitions import Partitions
from fhat.core.arrays import Floats
from fhat.core.errors import DataError, OptionError
from fhat.design.sample import Sample
from fhat.numerics import irls, separation
from fhat.numerics.families import Family
from fhat.numerics.least_squares import LeastSquares
from fhat.numerics.links import EPSILON
from fhat.numerics.wald import Coefficients, LikelihoodFit

MAX_UNPROVED = 25  # Iterations in which no step shows the estimates to be finite.


class Block(NamedTuple):
    """A partition as a likelihood sees it."""

    x: Floats
    y: Floats
    weights: Floats
    offset: Floats

    def eta(self, beta: Floats) -> Floats:
        return np.asarray(self.offset + beta[0] + self.x @ beta[1:])


Reader: TypeAlias = Callable[[Sample], Block]


def maximise(
    rows: Partitions, read: Reader, family: Family, start: Floats, intercept: bool
) -> tuple[LikelihoodFit, Floats]:
    """Climb from `start`, halving any step that raises the deviance. Separation is detected, and refused.

    Beside the fit come the sums of the weights and of the weighted responses.
    """
    quadratic = family.is_canonical and len(rows) >= irls.MANY_ROWS
    tolerance = irls.MANY_ROWS_TOLERANCE if quadratic else irls.TOLERANCE
    deviance, root, rounding, _, totals = rows.summarise(partial(_linearise, read, family, start, 0 * start, 0))
    if not np.isfinite(deviance):
        raise DataError(f'With the {family.link.name} link, some rows start with no possible mean: use link="log".')
    beta, linear = start, root.regression(intercept)
    free, promised, proved = linear.kept, np.inf, False
    for iteration in range(1, irls.MAX_ITERATIONS + 1):
        step, before, promised = _step(linear), promised, irls._promised(linear)
        limit = tolerance if promised < before else irls.ROUNDING_TOLERANCE
        if converged := proved and promised <= limit * deviance + rounding:
            beta, deviance = beta + step, deviance - promised
            break
        slack = irls.TRUSTED if promised <= irls.TRUSTED * deviance else 1e-12
        for size in 0.5 ** np.arange(irls.MAX_HALVINGS // 2):
            trial = rows.summarise(partial(_linearise, read, family, beta, step, size))
            if trial[0] <= deviance * (1 + slack) + rounding:
                break
        else:
            break
        beta, (deviance, root, rounding, unproved, _) = beta + size * step, trial
        proved = not unproved and linear.kept.sum() >= free.sum()
        if root is None or (not proved and iteration >= MAX_UNPROVED):
            proved = False
            break
        linear = root.regression(intercept)
    if not proved:
        raise separated()
    wald = Coefficients.of(linear)
    coefficients = Coefficients(beta[None], np.append(intercept, free), wald.root, wald.unbounded)
    return LikelihoodFit(coefficients, max(deviance, 0.0), iteration, bool(converged)), totals


def separated() -> OptionError:
    return refusal(
        "Some coefficients keep growing, as they do when the responses are separated. Saying which, and by what,",
        "merge the rare levels, or leave out a column that gives the response away",
    )


def _step(linear: LeastSquares) -> Floats:
    return np.append(linear.intercept, linear.coef)


def _linearise(
    read: Reader, family: Family, beta: Floats, step: Floats, size: float, sample: Sample
) -> tuple[Any, ...]:
    """At `beta + size·step`, return the deviance, the next regression, and what rounding alone could promise.

    Then come the rows whose whole residual the step made up (with none, there is no separation), and the totals.
    """
    block = read(sample)
    origin, move = block.eta(beta), step[0] + block.x @ step[1:]
    eta = origin + size * move
    deviance = float(block.weights @ family.deviance(block.y, eta))
    if not np.isfinite(deviance):
        return np.inf, None, 0.0, 0, 0
    unproved = 0
    if size and (edge := family.edge(block.y) != 0).any():
        residual, weight = _working(family, block, origin)
        edge &= weight > 0
        unproved = int((move[edge] / residual[edge] >= separation.OVERLAP).sum())
    residual, weight = _working(family, block, eta)
    root = Root.of(block.x, residual, weight) if weight.any() else None
    return (
        deviance,
        root,
        1e-26 * float(weight @ (1 + eta**2)),
        unproved,
        np.array([block.weights.sum(), block.weights @ block.y]),
    )


def _working(family: Family, block: Block, eta: Floats) -> tuple[Floats, Floats]:
    residual, weight = family.linearise(block.y, eta)
    if family.name == "binomial":  # A probability at its floor must not lend a far-out row a weight.
        weight = np.where(np.abs(residual) * weight > 2 * EPSILON, weight, 0)
    return residual, weight * block.weights
