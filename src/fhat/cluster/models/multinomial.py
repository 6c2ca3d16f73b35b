"""The multinomial logit on partitions: Newton's method on a whitened design, with a pass an iteration."""

from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import cho_solve, lapack

from fhat.cluster.blueprints import encoding_of, learn
from fhat.cluster.condensing import Root
from fhat.cluster.models.linear import adopt, conclude, require_long
from fhat.cluster.models.newton import MAX_UNPROVED, separated
from fhat.cluster.partitions import Partitions
from fhat.core.arrays import Floats
from fhat.core.errors import FormulaError
from fhat.core.memory import require_memory
from fhat.design.blueprint import Blueprint
from fhat.design.design import Design
from fhat.design.sample import Sample
from fhat.models.linear import Logistic
from fhat.numerics import irls, separation
from fhat.numerics.families import Binomial
from fhat.numerics.least_squares import LeastSquares
from fhat.numerics.multinomial import class_probabilities
from fhat.numerics.wald import Coefficients, LikelihoodFit


def fit_multinomial(model: Logistic, rows: Partitions) -> None:
    blueprint, k = learn(rows, encoding_of(model)), rows.counts.shape[1]
    if blueprint.formula.offsets:
        raise FormulaError(f"An offset needs two classes, and the response has {k}.")
    require_long(len(rows), blueprint)
    require_memory(8 * 12 * (k * blueprint.width) ** 2, f"A multinomial model of {k:,} classes", "merge rare classes")
    intercept = adopt(model, rows, blueprint).intercept
    root, totals = rows.summarise(partial(_survey, blueprint, k))
    linear = root.regression(intercept)
    shares = totals / totals.sum() if intercept else np.full(k, 1 / k)
    beta = np.zeros((k - 1, linear.rank))
    beta[:, 0] = np.log(shares[1:] / shares[0]) * np.sqrt(linear.weight)

    model.result_ = _maximise(rows, blueprint, linear, beta)
    model.family_, model.spread_, model.separators_, model.dispersion_ = Binomial(), linear.spread, (), 1.0
    model.null_deviance_, model.log_lik_ = float(-2 * totals @ np.log(shares)), -model.result_.deviance / 2
    conclude(model)


def _survey(blueprint: Blueprint, k: int, sample: Sample) -> tuple[Root, Any]:
    design = Design.replay(sample, blueprint)
    return Root.of(design.x, np.zeros(len(design)), design.weights), np.bincount(design.y, design.weights, k) * 1.0


def _maximise(rows: Partitions, blueprint: Blueprint, linear: LeastSquares, beta: Floats) -> LikelihoodFit:
    deviance, score, information, _ = rows.summarise(partial(_expand, blueprint, linear, beta, 0 * beta, 0))
    promised, unproved = np.inf, 1
    for iteration in range(1, MAX_UNPROVED + 1):
        upper, failed = lapack.dpotrf(information)
        if failed or not lapack.dtrcon(upper)[0] > 1e-7:
            break
        step = cho_solve((upper, False), score.ravel()).reshape(beta.shape)
        before, promised = promised, float(np.vdot(score, step))
        if not unproved and promised <= (irls.TOLERANCE if promised < before else irls.ROUNDING_TOLERANCE) * deviance:
            design = Coefficients.of(linear)
            root = design.root[0] @ lapack.dtrtri(upper)[0].reshape(*beta.shape, -1)
            coefficients = Coefficients((beta + step) @ design.root[0].T, design.free, root, root[..., :0])
            return LikelihoodFit(coefficients, deviance, iteration, True)
        for size in 0.5 ** np.arange(irls.MAX_HALVINGS // 2):
            trial = rows.summarise(partial(_expand, blueprint, linear, beta, step, size))
            if trial[0] <= deviance * (1 + 1e-12):
                break
        beta, (deviance, score, information, unproved) = beta + size * step, trial
    raise separated()


def _expand(
    blueprint: Blueprint, linear: LeastSquares, beta: Floats, step: Floats, size: float, sample: Sample
) -> tuple[Any, ...]:
    """At `beta + size·step`, return the deviance, score and information; then the residuals that the step made up."""
    design = Design.replay(sample, blueprint)
    z, own = linear.whiten(design.x), design.y[:, None] == np.arange(len(beta) + 1)
    weights = np.ones(len(z)) if design.weights is None else design.weights
    origin, move = (np.pad(z @ values.T, ((0, 0), (1, 0))) for values in (beta, step))
    made_up = (class_probabilities(origin) * move).sum(axis=1, keepdims=True) - move
    eta = origin + size * move
    p, classes = class_probabilities(eta), range(1, len(beta) + 1)
    return (
        float(2 * weights @ (np.logaddexp.reduce(eta, axis=1) - eta[own])),
        (weights[:, None] * (own - p))[:, 1:].T @ z,
        np.block([[z.T * (weights * p[:, j] * ((j == k) - p[:, k])) @ z for k in classes] for j in classes]),
        np.count_nonzero(made_up[~own] >= separation.OVERLAP),
    )
