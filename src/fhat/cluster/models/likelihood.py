"""Generalised linear models: a start from some of the rows, and then a pass an iteration on all of them."""

from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from fhat.cluster.blueprints import encoding_of, learn
from fhat.cluster.models.linear import adopt, conclude, require_long
from fhat.cluster.models.multinomial import fit_multinomial
from fhat.cluster.models.newton import Block, Reader, maximise
from fhat.cluster.partitions import Partitions
from fhat.core.arrays import Floats
from fhat.core.errors import DataError
from fhat.design.blueprint import Blueprint
from fhat.design.design import Design
from fhat.design.expressions import label
from fhat.design.sample import Sample
from fhat.models.linear import GLM, Logistic
from fhat.models.linear.likelihood import SPREAD_ROWS
from fhat.numerics.families import Binomial, Family
from fhat.numerics.irls import irls

PILOT_CELLS = 2**22


def fit_glm(model: GLM | Logistic, rows: Partitions) -> None:
    if isinstance(model, Logistic) and rows.counts.shape[1] > 2:
        fit_multinomial(model, rows)
        return
    blueprint, n = learn(rows, encoding_of(model)), len(rows)
    require_long(n, blueprint)
    design = adopt(model, rows, blueprint)
    model.family_ = family = Binomial() if isinstance(model, Logistic) else model._family
    if rows.classes is not None:
        model._outcome(design)  # Refuses more than two classes.
    read = partial(_block, blueprint, family, None if rows.classes is None else model._positive(rows.classes))

    size = max(SPREAD_ROWS, min(5 * SPREAD_ROWS, PILOT_CELLS // (blueprint.width + 1)))
    pilot = Block(*map(np.concatenate, zip(*rows.drawn(size, 0).summarise(lambda sample: [read(sample)]), strict=True)))
    start, intercept = _start(pilot, family, design.intercept), design.intercept
    model.result_, totals = maximise(rows, read, family, start, intercept)
    model.spread_, model.separators_ = pilot.x.std(axis=0), ()

    weight, response = totals
    null = family.link(np.array([response / weight])) if intercept else np.zeros(1)
    if intercept and blueprint.formula.offsets:
        without_x = lambda sample: read(sample)._replace(x=np.empty((len(sample), 0)))  # noqa: E731
        start = _start(pilot._replace(x=pilot.x[:, :0]), family, True)
        null = maximise(rows, without_x, family, start, True)[0].coefficients.values[0]
    # Each partition's log-likelihood is that at its share of the deviance, which then gives the whole's dispersion.
    unit = model.result_.deviance / (weight if family.name == "gamma" else n)
    beta = model.result_.coefficients.values[0]
    pearson, model.null_deviance_, model.log_lik_ = rows.summarise(partial(_measure, read, family, beta, null, unit))
    model.dispersion_ = pearson / model._df_resid if family.estimates_dispersion else 1.0
    conclude(model)


def _block(blueprint: Blueprint, family: Family, positive: int | None, sample: Sample) -> Block:
    design, n = Design.replay(sample, blueprint), len(sample)
    y = design.y if positive is None else (design.y == positive).astype(float)
    if not (admitted := family.admits(y)).all():
        raise DataError(
            f"For the {family.name} family, {label(blueprint.formula.response)!r} must be {family.support}, and it is "
            f"not in {design.rows.name(~admitted)}: correct that, or choose another family."
        )
    weights = np.ones(n) if design.weights is None else design.weights
    return Block(design.x, y, weights, np.zeros(n) if design.offset is None else design.offset)


def _start(pilot: Block, family: Family, intercept: bool) -> Floats:
    """Return the pilot rows' own fit, or if they have none, the mean alone."""
    with suppress(DataError):
        fit = irls(pilot.x, pilot.y, family, pilot.weights, pilot.offset, intercept=intercept)
        if fit.converged and not fit.separated:
            return np.asarray(fit.coefficients.values[0])
    mean = np.average(family.mean(family.start(pilot.y)), weights=pilot.weights)
    level = family.link(np.array([mean]))[0] - pilot.offset.mean()
    return np.append(level * intercept, np.zeros(pilot.x.shape[1]))


def _measure(read: Reader, family: Family, beta: Floats, null: Floats, unit: float, sample: Sample) -> tuple[Any, ...]:
    """Return Pearson's χ², the null deviance and the log-likelihood."""
    _, y, weights, offset = block = read(sample)
    return (
        family.dispersion(y, block.eta(beta), weights, 1),
        float(weights @ family.deviance(y, offset + null)),
        family.log_likelihood(y, weights, unit * (weights.sum() if family.name == "gamma" else len(y))),
    )
