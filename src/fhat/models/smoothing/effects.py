"""Each term of an additive model as a curve or a set of levels, with its standard error."""

from collections.abc import Sequence

import numpy as np

from fhat.core.arrays import Floats
from fhat.core.records import record
from fhat.design.blueprint import Blueprint
from fhat.design.design import Design
from fhat.design.expressions import Call, label
from fhat.design.functions import Evaluator
from fhat.design.smooths import is_smooth
from fhat.display.smooths import Panel
from fhat.models.smoothing.terms import TermLabel
from fhat.numerics.additive.columns import SparseDesign
from fhat.numerics.additive.fit import AdditiveFit
from fhat.numerics.additive.inference import effect
from fhat.numerics.passes import Extent, Parts

POINTS = 200


@record
class TermEffect:
    """A component's share of the linear predictor along `axis`, centred on the training rows."""

    component: int
    axis: str
    grid: Floats
    levels: tuple[str, ...] | None
    values: Floats
    std_errors: Floats
    size: float
    """Its standard deviation over the rows."""


def term_effects(
    fit: AdditiveFit, terms: Sequence[TermLabel], blueprint: Blueprint, designs: Parts[Design]
) -> list[TermEffect]:
    """Return the effect of each term in one variable. An interaction has none."""
    shown = {
        j: term
        for j, term in enumerate(terms)
        if len(blueprint.parts[term.position]) == 1 and fit.identified[fit.components[j].part].any()
    }

    def touched(j: int, design: Design) -> Floats:
        places = _places(fit, j, shown[j], design)
        return places[~np.isnan(places)]

    def survey(design: Design) -> tuple[Floats, dict[int, Extent]]:
        sums = SparseDesign(fit.expansion, design.x).transposed_times(design.row_weights)
        return sums, {j: Extent.of(touched(j, design)) for j in shown}

    (sums, extents), effects = designs.total(survey), []
    for j, term in shown.items():
        ((variable, suffixes, levels),) = blueprint.parts[term.position]
        if levels is not None:
            grid = np.arange(len(levels.labels), dtype=float)
            columns = np.eye(len(grid))[:, len(grid) - len(suffixes) :]
        else:
            grid = np.linspace(extents[j].low, extents[j].high, POINTS)
            columns = grid[:, None] if len(suffixes) == 1 else np.asarray(blueprint.bases[str(variable)](grid))
        if isinstance(variable, Call) and (is_smooth(variable) or (levels is None and len(suffixes) > 1)):
            variable = variable.arguments[0]
        values, errors = effect(fit, j, columns, sums / sums[0])
        places = np.concatenate([touched(j, design) for design in designs.sample()])
        size = float(np.interp(places, grid, values).std()) if len(places) else 0.0
        effects.append(TermEffect(j, label(variable), grid, levels.labels if levels else None, values, errors, size))
    return effects


def with_rows(
    panel: Panel, fit: AdditiveFit, j: int, term: TermLabel, design: Design, residuals: Floats | None
) -> Panel:
    """Add the rows to a panel: their places and, given the working residuals, their partial residuals."""
    places = _places(fit, j, term, design)
    spline = fit.spline(j)
    if spline is not None and not np.isin(spline.multiplier(design.x), (0, 1)).all():
        residuals = None  # The curve is a coefficient, in other units than theirs.
    own = ~np.isnan(places)
    partial = None if residuals is None else (np.interp(places, panel.grid, panel.fit) + residuals)[own]
    return panel._replace(x=places[own], y=partial)


def _places(fit: AdditiveFit, j: int, term: TermLabel, design: Design) -> Floats:
    """Return where each row lies on a term's axis, and NaN for the rows that the term does not touch."""
    blueprint = design.blueprint
    ((variable, suffixes, levels),) = blueprint.parts[term.position]
    columns = design.x[:, blueprint.spans[term.position]]
    if levels is not None:
        return columns @ np.arange(len(levels.labels) - len(suffixes), len(levels.labels), dtype=float)
    if len(suffixes) > 1 and isinstance(variable, Call):
        table = blueprint.imputation(design.sample.table) if blueprint.imputation else design.sample.table
        return Evaluator(table, blueprint.bases).numbers(variable.arguments[0])
    spline = fit.spline(j)
    return columns[:, 0] if spline is None else np.where(spline.multiplier(design.x) != 0, columns[:, 0], np.nan)
