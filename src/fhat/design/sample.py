"""The rows to learn from: checked, complete, and not yet encoded, so that nothing has been learned from them."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from fhat.core.arrays import Array, Bools, ColumnLike, Floats, Ints
from fhat.core.errors import DataError, FhatWarning, count, for_sklearn, listing, warn
from fhat.design.expressions import Column, columns_in, label
from fhat.design.factor import Factor, Values
from fhat.design.formula import Formula
from fhat.design.functions import Evaluator
from fhat.design.rows import Rows
from fhat.design.table import Source, Table, as_values, gaps_in
from fhat.tables.names import label_of

Missing: TypeAlias = Literal["drop", "impute", "error", "route"]
Task: TypeAlias = Literal["regression", "classification", "unsupervised"]


@dataclass(frozen=True)
class Sample:
    """A formula's columns and its response: numbers, or each row's position in the sorted `classes`."""

    formula: Formula
    table: Table
    y: Array
    classes: Array | None = None

    def __len__(self) -> int:
        return len(self.table)

    @property
    def rows(self) -> Rows:
        return self.table.rows

    def take(self, positions: Array) -> "Sample":
        """Return some rows, as a fold or a resample. The classes stay those of the whole."""
        return Sample(self.formula, self.table.take(positions), self.y[positions], self.classes)

    def compact(self) -> "Sample":
        """Drop the classes that no row has."""
        if self.classes is None:
            return self
        response = Factor(self.y, self.classes).compact()
        return replace(self, y=response.codes, classes=response.levels)


def gather(
    source: Source,
    formula: str | Formula | None,
    y: ColumnLike,
    *,
    task: Task,
    missing: Missing,
    weights: ColumnLike = None,
    group: ColumnLike = None,
    time: ColumnLike = None,
) -> Sample:
    """Take from `source` what a model needs. `weights`, `group` and `time` are columns, or their names."""
    if not len(source):
        raise DataError("The table has no rows (0 samples).")
    rows = _context(source, weights, group, time)
    given = None if y is None and task != "unsupervised" else str(getattr(y, "name", None) or "y")
    if isinstance(formula, Formula):
        resolved = formula
    elif formula is not None:
        resolved = Formula.read(formula, source.names, given)
    elif given is None:
        raise DataError("This model requires y to be passed, but the target y is None: pass y, or give a formula.")
    elif not source.names:
        raise DataError(f"X has 0 feature(s) (shape=({len(source)}, 0)) while a minimum of 1 is required.")
    else:
        resolved = Formula.of_columns(given, source.names)

    table, outcome = read_columns(source, resolved, y, rows, task)
    keep, gaps = usable(table, outcome, missing)
    if gaps:
        _report_gaps(gaps, keep, outcome)
    if not keep.all():
        table, outcome = table.take(keep, resampled=False), outcome.take(keep, resampled=False)
    if len(table) < 2 and not source.is_new:
        raise DataError("Only 1 sample (row) can be used, and a model needs at least 2.")
    sample = with_response(resolved, table, outcome, task)
    if sample.classes is not None and len(sample.classes) < 2 and not source.is_new:
        name, only = label(resolved.response), label_of(sample.classes[0])
        raise DataError(f"{name!r} has only one class, {only!r}: a classifier needs two or more.")
    return sample


def read_columns(source: Source, formula: Formula, y: ColumnLike, rows: Rows, task: Task) -> tuple[Table, Table]:
    """Return the columns of the predictors, and those that the response is made from."""
    table = source.table(formula.columns, rows)
    targets = () if task == "unsupervised" else columns_in(formula.response)
    if y is not None and len(targets) == 1:
        return table, Table(rows, {targets[0]: _column(source, y, targets[0], rows)})
    return table, source.table(targets, rows)


def with_response(formula: Formula, table: Table, outcome: Table, task: Task) -> Sample:
    """Evaluate the response, in rows that have no gap in it."""
    if task == "unsupervised":
        return Sample(formula, table, np.zeros(len(table)))
    name, values = label(formula.response), Evaluator(outcome, {})(formula.response)
    if not isinstance(formula.response, Column):
        require_finite(values, name, table.rows)
    if task == "classification":
        return Sample(formula, table, *_classes(values, name))
    return Sample(formula, table, _numbers(values, name))


def require_finite(values: Values, name: str, rows: Rows, excused: Bools | None = None) -> None:
    """Refuse an expression that has no finite value in some row, such as the log of zero."""
    bad: Any = (
        values.codes < 0 if isinstance(values, Factor) else ~np.isfinite(values).reshape(len(rows), -1).all(axis=1)
    )
    if (bad := bad if excused is None else bad & ~excused).any():
        raise DataError(f"{name} has no finite value in {rows.name(bad)}: change the term, or leave those rows out.")


def _column(source: Source, column: ColumnLike, name: str, rows: Rows) -> Values:
    if not isinstance(column, pd.Series | pd.Categorical | pd.Index):
        array = np.asarray(column)
        if array.ndim == 2 and array.shape[1] == 1:
            message = f"A column-vector y was passed when a 1d array was expected: pass {name} with one dimension."
            warn(message, for_sklearn(FhatWarning, "DataConversionWarning"))
            array = array[:, 0]
        if array.ndim != 1:
            raise DataError(f"{name} must be one column with a value for each row, and it has shape {array.shape}.")
        column = column if isinstance(column, list) and np.ndim(column) == 1 else array
    if len(column) != len(source):
        raise DataError(f"{name} has {count(len(column), 'value')}, and the table has {count(len(source), 'row')}.")
    return as_values(column, name, rows)


def context_column(source: Source, column: ColumnLike, role: str, rows: Rows) -> Values:
    """Convert the rows' weights, groups or times, which are a column or its name, and may have no gaps."""
    name = column if isinstance(column, str) else role
    values = _column(source, source.raw(source.position(name)) if isinstance(column, str) else column, name, rows)
    if (gaps := gaps_in(values, name, rows)) is not None:
        raise DataError(f"Every row needs its {role}, and {name!r} has a gap in {rows.name(gaps)}.")
    return values


def _context(source: Source, weights: ColumnLike, group: ColumnLike, time: ColumnLike) -> Rows:
    rows = Rows(np.arange(len(source)), source.index, resampled=source.is_new)
    if weights is not None and not (weights := weights_of(source, weights, rows)).any():
        raise DataError("sample_weight is zero in every row: at least some weights must be positive.")
    return replace(
        rows,
        weights=weights,
        group=None if group is None else Factor.of(context_column(source, group, "group", rows)).codes,
        time=None if time is None else _ranks(context_column(source, time, "time", rows)),
    )


def weights_of(source: Source, column: ColumnLike, rows: Rows) -> Floats:
    weights = _numbers(context_column(source, column, "sample_weight", rows), "sample_weight")
    if (weights < 0).any():
        raise DataError(f"sample_weight is negative in {rows.name(weights < 0)}: weights must be zero or more.")
    return weights


def _ranks(time: Values) -> Ints:
    """Rank times. Text sorts rightly only as ISO dates, or in a categorical's own order."""
    if isinstance(time, Factor) and time.labels == sorted(time.labels):
        time = instants_of(time)
    return Factor.of(time).codes


def instants_of(time: Factor) -> Ints:
    """Read ISO dates as microseconds."""
    moments = pd.to_datetime(time.labels, format="ISO8601", errors="coerce", utc=True)
    if moments.hasnans:
        example = time.labels[int(moments.isna().argmax())]
        raise DataError(f"The time {example!r} is text with no clear order: give times as dates or numbers.")
    return time.spread(moments.as_unit("us").asi8, 0)


def usable(table: Table, outcome: Table, missing: Missing) -> tuple[Bools, dict[str, Bools]]:
    """Return which rows to keep, and those that each column's gaps cost. A row of weight zero is no observation."""
    keep = np.ones(len(table), bool) if table.rows.weights is None else table.rows.weights > 0
    gaps = table.gaps()
    gaps = outcome.gaps() | (gaps if missing in ("drop", "error") else {})
    gaps = {name: costly for name, mask in gaps.items() if (costly := mask & keep).any()}
    if not gaps:
        return keep, gaps
    lost = np.logical_or.reduce(list(gaps.values()))
    if missing == "error":
        raise DataError(
            f"There are gaps (NaN) in {listing(gaps)}, in {table.rows.name(lost)}: "
            'fill them, or pass missing="drop" or missing="impute".'
        )
    return keep & ~lost, gaps


def _report_gaps(gaps: dict[str, Bools], keep: Bools, outcome: Table) -> None:
    if not keep.any():
        worst = sorted(gaps, key=lambda name: -gaps[name].sum())
        raise DataError(
            f"Every row has a gap (NaN), in {listing(worst, last='or')}: fill them, or leave those columns out."
        )
    warn_of_dropped(int(np.logical_or.reduce(list(gaps.values())).sum()), len(keep), gaps, outcome.columns)


def warn_of_dropped(lost: int, total: int, columns: Collection[str], targets: Collection[str]) -> None:
    remedy = ' Pass missing="impute" to keep those that have a response.' if set(columns) - set(targets) else ""
    warn(f"fhat dropped {count(lost, 'row')} of {total:,} with gaps in {listing(columns)}.{remedy}")


def _numbers(values: Values, name: str) -> Floats:
    if isinstance(values, Factor) and values.levels.dtype.kind not in "biuf":
        raise DataError(
            f"{name!r} must hold numbers here, and it has levels such as {listing(values.labels[:3])}: "
            "convert it, or predict classes with a classifier such as Logistic."
        )
    numbers = values.spread(values.levels, 0) if isinstance(values, Factor) else values
    if numbers.ndim > 1:
        raise DataError(f"The response {name!r} has several columns, and must have one.")
    return np.array(numbers, dtype=float)


def _classes(values: Values, name: str) -> tuple[Ints, Array]:
    if not isinstance(values, Factor) and (values.ndim > 1 or (values != np.round(values)).any()):
        raise DataError(
            f"Unknown label type: {name!r} is continuous, and a classifier needs classes. "
            f"Use a regression model, or a response such as I({name} > 0) or factor({name})."
        )
    factor = Factor.of(values).compact()
    classes, ranks = np.unique(factor.levels, return_inverse=True)
    return ranks[factor.codes].astype(np.int64), classes
