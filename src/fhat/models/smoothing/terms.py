"""From a design's terms to the components of an additive model, with smooths chosen where none are named."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from fhat.core import parallel
from fhat.core.arrays import Bools, Floats
from fhat.core.errors import DataError, FormulaError, count
from fhat.core.records import record
from fhat.design.blueprint import Blueprint
from fhat.design.design import Design
from fhat.design.expressions import Column, Expression, label
from fhat.design.smooths import LocalTerm, SplineTerm, is_smooth, read_smooth
from fhat.numerics.additive.columns import Expansion, SplineColumns
from fhat.numerics.additive.coordinates import Component, place_knots
from fhat.numerics.distinct import Distinct, distinct_kept
from fhat.numerics.passes import Extent, Observed, Parts

KNOTS = 10
MANY_ROWS = 50_000  # Beyond this, ten knots would cost more in bias than the noise does, and there are twice as many.
KNOTS_FOR_DF = 30  # Enough that a term with `df=` is all but the smoothing spline.
MIN_DISTINCT = 10  # A column with fewer values is not given a smooth unasked.
MAX_CHOSEN = 40
ROWS_A_CHOSEN = 10  # With fewer rows for each smooth, REML has so many penalties that it overfits.
CHOSEN_KNOTS = 200  # Shared by the smooths that were not asked for by name.
MAX_COLUMNS = 3000
RANKING_VALUES = 256  # Enough to find the quintiles by which very many columns are ranked.


@record
class TermLabel:
    """How a component appears in tables and figures."""

    name: str
    position: int
    """That of its term in the blueprint."""


class Plan(NamedTuple):
    expansion: Expansion
    components: list[Component]
    labels: list[TermLabel]
    limits: Floats
    """The least and greatest value (rows) of each design column that is a term by itself, and else ±∞."""


def plan_terms(design: Design, rows: Parts[Observed], named: Collection[str]) -> Plan:
    """Lay out the model. Columns of numbers that are terms but not `named` get a smooth if they can bear one."""
    blueprint = design.blueprint
    smooths = {j: read_smooth(term[0]) for j, term in enumerate(blueprint.terms) if is_smooth(term[0])}
    smooths |= _choose_smooths(blueprint, rows, named)
    splines = {j: smooth for j, smooth in smooths.items() if isinstance(smooth, SplineTerm)}
    every = range(blueprint.width)
    linear = [column for j, span in enumerate(blueprint.spans) if j not in splines for column in every[span]]
    bent = [blueprint.spans[j].start for j in splines]
    size = distinct_kept(len(rows), len(bent))
    distinct, extents = rows.total(
        lambda block: (_distinct(block.x, bent, size), tuple(Extent.of(block.x[:, column]) for column in linear))
    )
    knots = {j: _knots(design, j, splines[j], own.values) for j, own in zip(splines, distinct, strict=True)}
    ends = np.empty((2, blueprint.width))
    ends[:, bent + linear] = np.reshape(
        [own.values[[0, -1]] for own in distinct] + [[own.low, own.high] for own in extents], (-1, 2)
    ).T

    columns: list[SplineColumns] = []
    components, labels = [], []
    next_linear, next_spline = 1, 1 + len(linear)
    for j, (span, parts) in enumerate(zip(blueprint.spans, blueprint.parts, strict=True)):
        smooth, name, width = smooths.get(j), blueprint.term_names[j], span.stop - span.start
        if isinstance(smooth, SplineTerm):
            name = name if is_smooth(parts[0].variable) else f"s({name})"
            for suffix, by, complement in _multipliers(blueprint, smooth.by):
                columns.append(SplineColumns(span.start, knots[j], by, complement))
                components.append(Component("spline", range(next_spline, next_spline + columns[-1].width), smooth.df))
                labels.append(TermLabel(name + suffix, j))
                next_spline += columns[-1].width
            continue
        own = range(next_linear, next_linear + width)
        if isinstance(smooth, LocalTerm):
            components.append(Component("local", own, span=smooth.span, degree=smooth.degree))
        else:
            levels = parts[0].levels if len(parts) == 1 else None
            components.append(Component("factor" if levels and width < len(levels.labels) else "linear", own))
        labels.append(TermLabel(name, j))
        next_linear += width
    if next_spline > MAX_COLUMNS:
        raise DataError(
            f"This GAM would have {next_spline:,} coefficients, and the limit is {MAX_COLUMNS:,}: "
            "use fewer terms, levels or knots, or Ridge or Lasso."
        )
    # Shifting a column to touch zero keeps the digits of its cross-products, and leaves an indicator sparse.
    expansion = Expansion(np.array(linear, np.int64), np.clip(0.0, *ends[:, linear]), tuple(columns))
    return Plan(expansion, components, labels, np.where(_stand_alone(blueprint), ends, [[-np.inf], [np.inf]]))


def _distinct(x: Floats, columns: list[int], size: int) -> tuple[Distinct, ...]:
    return tuple(parallel.each(lambda column: Distinct.of(x[:, column], size), columns))


def _default_knots(n: int) -> int:
    return KNOTS if n <= MANY_ROWS else 2 * KNOTS


def _knots(design: Design, position: int, term: SplineTerm, distinct: Floats) -> Floats:
    k = term.k or (_default_knots(len(design)) if term.df is None else max(KNOTS_FOR_DF, int(3 * term.df)))
    knots = place_knots(distinct, k)
    if term.df is not None and term.df > len(knots) - 1 and not design.rows.resampled:
        raise DataError(
            f"{label(term.x)!r} has too few distinct values for {design.blueprint.term_names[position]}: "
            f"they allow {count(len(knots) - 1, 'degree')} of freedom at most."
        )
    return knots


def _multipliers(blueprint: Blueprint, by: Expression | None) -> list[tuple[str, range, bool]]:
    """Return the suffix, `by` and `complement` of each spline that a smooth stands for."""
    if by is None:
        return [("", range(0), True)]
    position = blueprint.terms.index((by,))
    columns, levels = range(blueprint.width)[blueprint.spans[position]], blueprint.levels.get(by)
    if levels is None:
        if len(columns) > 1:
            raise FormulaError(f"by={by} gives several columns, and must be a factor or one column of numbers.")
        return [("", columns, False)]
    each = [(columns[k : k + 1], False) for k in range(len(columns))]
    each = each if len(each) == len(levels.labels) else [(columns, True), *each]
    return [(f"[{level}]", *multiplier) for level, multiplier in zip(levels.labels, each, strict=True)]


def _stand_alone(blueprint: Blueprint) -> Bools:
    """Return which of the design's columns are numbers that make up a whole term."""
    alone = np.zeros(blueprint.width, bool)
    for parts, span in zip(blueprint.parts, blueprint.spans, strict=True):
        alone[span] = len(parts) == 1 and parts[0].levels is None and len(parts[0].suffixes) == 1
    return alone


def open_terms(blueprint: Blueprint, named: Collection[str]) -> list[int]:
    """Return the positions of the columns that the user left to the model, through `.` or by giving no formula."""
    terms = enumerate(blueprint.formula.terms)
    return [j for j, (first, *others) in terms if isinstance(first, Column) and not others and first.name not in named]


def _choose_smooths(blueprint: Blueprint, rows: Parts[Observed], named: Collection[str]) -> dict[int, SplineTerm]:
    """Smooth each open column with enough values; of very many, those whose quintiles explain the most."""
    numbers = [j for j in open_terms(blueprint, named) if blueprint.terms[j][0] not in blueprint.levels]
    columns = {j: blueprint.spans[j].start for j in numbers}

    def some_values(x: Floats) -> dict[float, None]:
        values = np.unique(x[:1000])
        return dict.fromkeys((values if len(values) >= MIN_DISTINCT else np.unique(x))[:MIN_DISTINCT].tolist())

    found = rows.total(lambda block: {j: some_values(block.x[:, columns[j]]) for j in numbers}) if numbers else {}
    chosen = [j for j in numbers if len(found[j]) >= MIN_DISTINCT]
    if len(chosen) > (most := min(MAX_CHOSEN, len(rows) // ROWS_A_CHOSEN)):
        explained = _explained(rows, [columns[j] for j in chosen])
        chosen = [chosen[at] for at in np.argsort(-explained, kind="stable")[:most]]
    k = min(_default_knots(len(rows)), CHOSEN_KNOTS // max(len(chosen), 1))
    return {j: SplineTerm(blueprint.terms[j][0], k=k) for j in chosen}


def _explained(rows: Parts[Observed], columns: list[int]) -> Floats:
    """Return the response's sum of squares between the quintiles of each column's distinct values."""
    size = distinct_kept(len(rows), len(columns), RANKING_VALUES)
    distinct, total = rows.total(lambda block: (_distinct(block.x, columns, size), block.y.sum()))
    edges, mean = [np.quantile(own.values, [0.2, 0.4, 0.6, 0.8]) for own in distinct], total / len(rows)

    def tally(block: Observed) -> Floats:
        bins = (np.searchsorted(own, block.x[:, column]) for own, column in zip(edges, columns, strict=True))
        return np.array([[np.bincount(own, block.y - mean, 5), np.bincount(own, minlength=5)] for own in bins])

    sums, sizes = rows.total(tally).swapaxes(0, 1)
    return np.asarray((sums**2 / np.maximum(sizes, 1)).sum(axis=1))
