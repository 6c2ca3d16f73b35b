"""From a Dask DataFrame to the checked rows that a model learns from: `design.sample.gather`, a partition at a time."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import dask.dataframe as dd
import numpy as np
import pandas as pd

from fhat.cluster.clients import check_workers
from fhat.cluster.dealing import GROUP, TIME, labels_mark
from fhat.cluster.dealing import dealt as dealt
from fhat.cluster.partitions import MarkedRows, Partitions, Step, run_pass, strata_of, with_classes
from fhat.cluster.partitions import refusal as refusal
from fhat.core.arrays import Array, Bools, Floats
from fhat.core.errors import DataError, count, listing, silence, warn
from fhat.design.expressions import columns_in, label
from fhat.design.factor import Factor, Values
from fhat.design.formula import Formula
from fhat.design.functions import Evaluator
from fhat.design.rows import Rows
from fhat.design.sample import Missing, Sample, Task, require_finite
from fhat.design.table import Source, Table, as_values, gaps_in
from fhat.models.base import Model
from fhat.resample.folds import CV, group_and_time

Y, WEIGHT = "(response)", "(weight)"
MAX_CLASSES = 1000


def gather(
    model: Model, frame: Any, y: Any = None, weights: Any = None, group: Any = None, time: Any = None, cv: CV = None
) -> Partitions:
    """Check and count a table's rows, in one pass, to be split by the model's own `cv` and by this one.

    `y`, `weights`, `group` and `time` are Dask Series, or the names of columns.
    """
    if not isinstance(frame, dd.DataFrame):
        raise DataError(f"Of Dask's collections, X must be a DataFrame, not a {type(frame).__name__}.")
    model._check_options()
    check_workers()
    names = Source(frame._meta).names
    frame = (
        frame if names == list(frame.columns) else frame.rename(columns=dict(zip(frame.columns, names, strict=True)))
    )
    inner = getattr(model, "cv", None)
    group, time = group_and_time(inner, *group_and_time(cv, group, time))
    roles = {Y: y, WEIGHT: weights, GROUP: group, TIME: time}
    roles |= {labels_mark(labels): labels for labels in (cv, inner) if isinstance(labels, dd.Series)}
    beside = {role: _column(frame, given, role) for role, given in roles.items() if given is not None}
    response = str(beside[Y].name or "y") if Y in beside else "y" if model.task == "unsupervised" else None
    if model.formula is not None:
        formula = Formula.read(model.formula, names, response)
    elif response is None or isinstance(y, str):
        raise DataError("This model requires y to be passed, as a Dask Series that is not in X, or else a formula.")
    else:
        formula = Formula.of_columns(response, names)
    targets = [] if model.task == "unsupervised" else [name for name in columns_in(formula.response) if name in names]
    needed = frame.assign(**beside)[list(dict.fromkeys([*formula.columns, *targets, *beside]))]
    frames = needed.to_delayed()
    return census(model, formula, frames, [()] * len(frames), tuple(role for role in beside if role not in (Y, WEIGHT)))


def census(
    model: Model, formula: Formula, frames: list[Any], recipes: list[tuple[Step, ...]], marks: tuple[str, ...] = ()
) -> Partitions:
    """Check and count the rows of delayed frames, which `recipes` turn into those that `formula` and `marks` name."""
    reader = _Reader(formula, model.task, model.missing, marks)
    by_class, examples, factors, total, lost, gaps = run_pass(frames, [(*steps, reader.survey) for steps in recipes])
    if not total:
        raise DataError("The table has no rows.")
    counts = pd.DataFrame(by_class).fillna(0).astype(np.int64).sort_index(axis=1)
    if (n := int(counts.to_numpy().sum())) < 2:
        cause = f", as the others have gaps in {listing(gaps, last='or')}" if lost else ""
        raise DataError(f"Only {count(n, 'row')} of {total:,} can be used{cause}, and a model needs at least 2.")
    if lost:
        warn(f"fhat dropped {count(lost, 'row')} of {total:,} with gaps in {listing(gaps)}.")
    with silence():  # The model checks its options against a row or two of each class.
        few = pd.concat([example.rows for example in examples.values()] * 2)
        text = str(formula).removeprefix(str(formula.response) if model.task == "unsupervised" else "")
        checked = model.clone(formula=text, **{"cv": 2} if hasattr(model, "cv") else {}).gather(few, few.get(Y))
    factor_columns = tuple(name for name in formula.columns if name in factors)
    rows = Partitions(frames, recipes, formula, factor_columns, checked.classes, counts.to_numpy(), total - n, marks)
    return rows.then(reader).then(partial(with_classes, classes=checked.classes))


def _column(frame: Any, given: Any, role: str) -> Any:
    if isinstance(given, str):
        return frame[frame.columns[Source(frame._meta).position(given)]]
    if not isinstance(given, dd.Series):
        raise DataError(f"Beside a Dask DataFrame, the {role[1:-1]} must be one of its columns, or a column's name.")
    return given


@dataclass(frozen=True)
class _Example:
    """One row that stands for many."""

    rows: pd.DataFrame

    def __add__(self, other: "_Example") -> "_Example":
        return self


@dataclass(frozen=True)
class _Reader:
    """Makes a partition a `Sample`. Unlike a whole table, it may have no rows, or one class."""

    formula: Formula
    task: Task
    missing: Missing
    marks: tuple[str, ...]

    def __call__(self, frame: pd.DataFrame) -> Sample:
        return self._read(frame)[0]

    def survey(self, frame: pd.DataFrame) -> tuple[Any, ...]:
        """Return the rows of each class, an example of each, the factors, and what the gaps cost."""
        sample, gaps = self._read(frame)
        codes, firsts, sizes = np.unique(strata_of(sample), return_index=True, return_counts=True)
        keys = (codes if sample.classes is None else sample.classes[codes]).tolist()
        examples = {key: _Example(frame.take([sample.rows.id[at]])) for key, at in zip(keys, firsts, strict=True)}
        factors = {name: 1 for name, values in sample.table.columns.items() if isinstance(values, Factor)}
        lost = int(np.logical_or.reduce(list(gaps.values())).sum())
        return [dict(zip(keys, sizes, strict=True))], examples, factors, len(frame), lost, dict.fromkeys(gaps, 1)

    def _read(self, frame: pd.DataFrame) -> tuple[Sample, dict[str, Bools]]:
        source, rows = Source(frame), MarkedRows(np.arange(len(frame)), frame.index)
        if not len(frame):
            return Sample(self.formula, Table(rows), np.empty(0)), {}
        rows = replace(rows, marks={name: _mark(frame[name], name, rows) for name in self.marks})
        if WEIGHT in frame:
            rows = replace(rows, weights=_weights(frame[WEIGHT], rows))
        table = source.table(self.formula.columns, rows)
        targets = () if self.task == "unsupervised" else columns_in(self.formula.response)
        if Y in frame and len(targets) == 1:
            outcome = Table(rows, {targets[0]: as_values(frame[Y], targets[0], rows)})
        else:
            outcome = source.table(targets, rows)

        keep = np.ones(len(frame), bool) if rows.weights is None else rows.weights > 0
        gaps = table.gaps()
        gaps = outcome.gaps() | (gaps if self.missing in ("drop", "error") else {})
        gaps = {name: mask & keep for name, mask in gaps.items() if (mask & keep).any()}
        for name, mask in gaps.items():
            if self.missing == "error":
                raise DataError(f'There are gaps (NaN) in {name!r}, in {rows.name(mask)}, and missing="error".')
            keep &= ~mask
        if not keep.all():
            table, outcome = table.take(keep, resampled=False), outcome.take(keep, resampled=False)
        if self.task == "unsupervised" or not len(table):
            return Sample(self.formula, table, np.zeros(len(table))), gaps
        return Sample(self.formula, table, *self._response(outcome)), gaps

    def _response(self, outcome: Table) -> tuple[Array, Array | None]:
        name, values = (
            label(self.formula.response),
            Evaluator(outcome, bases := dict[str, Any]())(self.formula.response),
        )
        if bases:
            raise refusal(f"The response {name}", "compute it as a column first")
        require_finite(values, name, outcome.rows)
        if self.task == "classification":
            factor = Factor.of(values).compact()
            if len(factor.levels) > MAX_CLASSES:
                raise DataError(f"{name!r} has over {MAX_CLASSES:,} values, too many for classes: use a regression.")
            if not isinstance(values, Factor) and (factor.levels % 1).any():
                raise DataError(f"{name!r} is continuous, and a classifier needs classes: use a regression model.")
            return factor.codes, factor.levels
        if isinstance(values, Factor) and values.levels.dtype.kind not in "biuf":
            raise DataError(f"{name!r} must hold numbers here, and it has levels such as {listing(values.labels[:3])}.")
        return np.asarray(values.spread(values.levels, 0) if isinstance(values, Factor) else values, float), None


def _weights(column: pd.Series, rows: Rows) -> Floats:
    weights: Floats = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
    if (bad := ~(np.isfinite(weights) & (weights >= 0))).any():
        raise DataError(f"sample_weight must be a number, zero or more, and it is not in {rows.name(bad)}.")
    return weights


def _mark(column: pd.Series, role: str, rows: Rows) -> Values:
    values, noun = as_values(column, role, rows), role[1 : role.index(")")]
    if (gaps := gaps_in(values, noun, rows)) is not None:
        raise DataError(f"Every row needs its {noun}, and there is a gap in {rows.name(gaps)}.")
    if role != TIME or not isinstance(values, Factor):
        return values
    moments = pd.to_datetime(values.labels, format="ISO8601", errors="coerce", utc=True)
    if moments.hasnans:
        example = values.labels[int(moments.isna().argmax())]
        raise DataError(f"The time {example!r} is text with no clear order: give times as dates or numbers.")
    return as_values(moments[values.codes], role, rows)
