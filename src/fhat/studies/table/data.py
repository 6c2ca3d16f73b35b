"""A table made ready for a study: its target, its usable predictors, and the rows that must stay together."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

import numpy as np
import pandas as pd

from fhat.core.arrays import Array, ColumnLike, Ints, TableLike
from fhat.core.errors import DataError, OptionError, listing
from fhat.core.estimator import check_choice
from fhat.core.messages import say
from fhat.core.records import record
from fhat.design.context import rows_of
from fhat.design.responses import Classes
from fhat.design.rows import Origin
from fhat.design.sample import Sample
from fhat.design.table import Source
from fhat.models.baseline import Baseline
from fhat.models.decision import DecisionRule
from fhat.models.forecasting.panel import SeriesNames, names_of
from fhat.models.supervised import Supervised
from fhat.models.survival.baseline import SurvivalBaseline
from fhat.resample.folds import CV, Seed, Splits, split
from fhat.studies.output import digest_of
from fhat.studies.table.events import outcome_of, read_events, require_enough, status_column
from fhat.studies.table.target import StudyTask, read_target
from fhat.studies.table.timeline import Span, Timeline
from fhat.tables.cells import unpacked
from fhat.tables.kinds import infer_kinds, is_numeric
from fhat.tables.names import clean_levels, find_column
from fhat.tables.notation import Notation
from fhat.tables.schema import Schema

SKEWED = 0.75
FEW_ROWS = 1000  # Below this, a model is clearly the worse for training on only four fifths.
MANY_ROWS = 20_000
LEAST_HISTORY = 1 / 3  # A fold that trains on less of the past says little of a model that will have all of it.
MAX_NAMED = 50
LEAST_CELLS = 4  # Fewer leave too few for the folds of tuning.
RARE_EVENT = 0.25  # Of two classes, one with less than this share of the rows is the event.
FEATURE_COLUMNS = {"text": 20, "target_encode": 1}  # About as many as each gives, besides one for each class.


def as_frame(table: TableLike) -> pd.DataFrame:
    """Return any kind of table as a DataFrame whose columns are named by text."""
    source = table if isinstance(table, Source) else Source(table)
    if len(set(source.names)) < len(source.names):
        twice = sorted({name for name in source.names if source.names.count(name) > 1})
        raise DataError(f"The table has more than one column named {listing(twice)}: rename all but one.")
    frame = pd.DataFrame(source.data, copy=False).set_axis(source.names, axis=1)
    frame.attrs = getattr(source.data, "attrs", {})
    for name in [name for name, dtype in frame.dtypes.items() if isinstance(dtype, pd.SparseDtype | pd.ArrowDtype)]:
        frame[name] = unpacked(frame[name])
    return frame


def with_relative_weights(sample: Sample) -> Sample:
    """Give the weights a mean of one. A likelihood would take a weight of 5,000 for as many rows, and overfit."""
    if (weights := sample.rows.weights) is None:
        return sample
    return replace(sample, table=replace(sample.table, rows=replace(sample.rows, weights=weights / weights.mean())))


def some_reasons(left_out: Mapping[str, str]) -> str:
    """Say in brackets why the first few columns were left out, if any were."""
    reasons = "; ".join(f"{name!r}: {reason}" for name, reason in list(left_out.items())[:3])
    return reasons and f" ({reasons})"


def reasons_by_column(left_out: Mapping[str, str]) -> list[str]:
    """Name the columns that were left out, in a sentence for each reason."""
    names: dict[str, list[str]] = {}
    for name, reason in left_out.items():
        names.setdefault(reason, []).append(name)
    return [
        f"{listing(some, most=MAX_NAMED)}: {reason if len(some) == 1 else re.sub('^it ', 'each ', reason)}."
        for reason, some in names.items()
    ]


@record
class Question:
    """What is asked of a table, with every name spelled as the table has it."""

    target: str
    task: StudyTask | None
    kinds: dict[str, Any]
    drop: tuple[str, ...]
    group: str | None
    time: str | None
    weights: str | None = None
    metric: str | Callable[..., Any] | None = None
    positive: Any = None
    costs: Mapping[Any, float] | None = None
    event: str | None = None
    horizon: Span = None
    delay: Span = None
    series: tuple[str, ...] = ()

    @classmethod
    def of(
        cls,
        columns: Sequence[str],
        target: str,
        task: StudyTask | None = None,
        kinds: Mapping[str, Any] | None = None,
        drop: Sequence[str] | str | None = (),
        group: str | None = None,
        time: str | None = None,
        weights: str | None = None,
        metric: str | Callable[..., Any] | None = None,
        positive: Any = None,
        costs: Mapping[Any, float] | None = None,
        event: str | None = None,
        horizon: Span = None,
        delay: Span = None,
        series: SeriesNames = None,
    ) -> "Question":
        def find(name: Any) -> str:
            if not isinstance(name, str | int):
                raise OptionError(f"A study takes columns by their names, not as a {type(name).__name__}.")
            return find_column(str(name), columns)

        check_choice("task", task, ("regression", "count", "classification", "survival", None))
        if (event is None and task == "survival") or (event is not None and task not in (None, "survival")):
            raise OptionError(
                "Only a study of survival takes event=, and it needs it: the column that says if the event was seen."
            )
        question = cls(
            find(target),
            task if event is None else "survival",
            {find(name): kind for name, kind in (kinds or {}).items()},
            tuple(map(find, [drop] if isinstance(drop, str) else () if drop is None else drop)),
            None if group is None else find(group),
            None if time is None else find(time),
            None if weights is None else find(weights),
            metric,
            positive,
            costs.to_dict() if isinstance(costs, pd.Series) else costs,
            event,
            horizon,
            delay,
            tuple(map(find, names_of(series))),
        )
        for name in ("horizon", "delay", "series"):
            if time is None and getattr(question, name) not in (None, ()):
                raise OptionError(f"{name} applies only to rows in order of time: name that column with time=.")
        if (status := status_column(columns, event)) and status in (question.target, question.group, question.time):
            raise DataError(f"{status!r} holds the event, so it cannot also be the target, the group or the time.")
        if question.target in (*question.drop, question.group, question.time):
            raise DataError(f"{question.target!r} is the target, so it cannot be dropped, or be the group or the time.")
        if question.weights == question.target:
            raise DataError(f"{question.target!r} is the target, so it cannot be the weights too.")
        return question


@dataclass(frozen=True)
class StudyData:
    """The rows that have a target, and some weight. Every candidate learns from, and is scored on, all of these."""

    question: Question
    table: pd.DataFrame
    """As the user gave it, with the rows that have no target."""
    rows: pd.DataFrame
    schema: Schema
    x: pd.DataFrame
    y: pd.Series
    task: StudyTask
    kept: Ints
    """The positions of `rows` in `table`."""
    events: pd.Series | None = None
    """In a study of survival, where `y` holds the times: 1 for the rows that then had the event."""

    @classmethod
    def of(cls, table: pd.DataFrame, question: Question) -> "StudyData":
        target = question.target
        if not len(table):
            raise DataError("The table has no rows.")
        y, task = read_target(table[target], question.task, question.kinds)
        status = status_column(list(table.columns), question.event)
        events = None if question.event is None else read_events(table, question.event)
        y = y if events is None else y.where(events.notna().to_numpy())
        kept = np.flatnonzero(y.notna())
        if question.weights is not None:
            kept = kept[rows_of(Source(table[[question.weights]].take(kept)), question.weights).row_weights > 0]
            y, task = read_target(table[target].take(kept), question.task, question.kinds)
        if task != "classification" and (question.positive is not None or question.costs is not None):
            option = "costs" if question.positive is None else "positive"
            held = "amounts. If they are codes for classes, pass task='classification'"
            held = held if events is None else "times. The event is named by event="
            raise OptionError(f"{option} applies only to classes, and {target!r} holds {held}.")
        rows = table if len(kept) == len(table) else table.take(kept)
        others = rows.drop(columns=list({target, status, *question.drop, question.group, question.weights} - {None}))
        kinds = {name: kind for name, kind in question.kinds.items() if name in others}
        kinds = {name: "nominal" for name in question.series if name in others} | kinds
        if question.time is not None and question.time in others and is_numeric(others[question.time]):
            # Times that run 1, 2, 3... are no identifier.
            is_serial = infer_kinds(others[[question.time]])[question.time] == "identifier"
            kinds = {question.time: "continuous"} | kinds if is_serial else kinds
        schema = Schema.learn(others, kinds, features=True)
        written = Notation.of(table)
        outcome = written.completed({target: written.learn(target, table[target])})
        schema = replace(schema, notation=outcome | schema.notation)
        x = schema.apply(others)
        if not x.shape[1]:
            raise DataError(f"There is no column to predict {target!r} from{some_reasons(schema.left_out)}.")
        if events is not None:
            events = events.take(kept)
            require_enough(events, rows[status])
        y = y.dropna()
        whole = task == "classification" and y.dtype.kind == "f" and (y % 1 == 0).all()
        return cls(question, table, rows, schema, x, y.astype("int64") if whole else y, task, kept, events)

    def take(self, rows: Ints) -> "StudyData":
        """Return only some of the rows, in their order."""
        if len(rows) == len(self.x):
            return self
        events = None if self.events is None else self.events.take(rows)
        x, y = self.x.take(rows), self.y.take(rows)
        return replace(self, rows=self.rows.take(rows), x=x, y=y, kept=self.kept[rows], events=events)

    @property
    def classifies(self) -> bool:
        return self.task == "classification"

    @property
    def outcome(self) -> pd.Series | pd.DataFrame:
        """What a model takes as its `y`."""
        return self.y if self.events is None else outcome_of(self.y, self.events)

    @cached_property
    def positive(self) -> Any:
        """Of two classes, the event: the one that was named, or costs more to miss, or is rare, or else the second."""
        question, response = self.question, self.sample.response
        if not isinstance(response, Classes) or len(response.labels) != 2:
            return None
        if question.positive is not None:
            return response.labels.tolist()[DecisionRule(question.positive).modelling(response).modelled]
        first, second = DecisionRule(costs=question.costs).class_weights(response)
        is_rare = response.baseline(self.sample.y, self.sample.rows.weights)[0] < RARE_EVENT
        return response.labels.tolist()[0 if first > second or (first == second and is_rare) else 1]

    @property
    def decision(self) -> dict[str, Any]:
        """The options that make a classifier answer the question, where they are not its defaults."""
        is_usual = self.positive is None or self.positive == cast(Array, self.sample.classes)[1]
        options = {"positive": None if is_usual else self.positive, "costs": self.question.costs}
        return {name: value for name, value in options.items() if value is not None}

    @property
    def baseline(self) -> Supervised:
        return Baseline(classify=self.classifies, **self.decision) if self.events is None else SurvivalBaseline()

    @property
    def left_out(self) -> dict[str, str]:
        """Why each column that is not a predictor is not."""
        roles = {self.question.group: say("it is the group"), self.question.weights: say("it holds the weights")}
        roles[status_column(list(self.table.columns), self.question.event)] = say("it holds the event")
        named = {name: role for name, role in roles.items() if name is not None}
        return named | dict.fromkeys(self.question.drop, say("it was dropped")) | self.schema.left_out

    @cached_property
    def copies(self) -> Ints | None:
        """Number the distinct rows, if some are copies of others.

        Rows of a few discrete columns coincide by chance, and keeping those together would bias the error.
        """
        frame = pd.concat([self.x, self.y], axis=1)
        codes: Ints = pd.factorize(pd.util.hash_pandas_object(frame, index=False))[0]
        sizes, n = np.bincount(codes), len(codes)
        if len(sizes) == n:
            return None
        chance = np.prod(
            [(column.value_counts(normalize=True, dropna=False) ** 2).sum() for _, column in frame.items()]
        )
        are_many = chance < 0.1 * (sizes @ (sizes - 1)) / (n * (n - 1))
        return codes if len(sizes) >= 10 and (are_many or _are_regular(sizes)) else None

    @cached_property
    def cells(self) -> Ints | None:
        """Number the predictors' combinations, if this is a table of counts: one weighted row for each class of each.

        A row held out alone would be predicted from its combination's other rows, which lack just its class.
        """
        if not self.classifies or self.question.weights is None or self.question.group or self.question.time:
            return None
        codes: Ints = pd.factorize(pd.util.hash_pandas_object(self.x, index=False))[0]
        sizes, is_repeated = np.bincount(codes), pd.MultiIndex.from_arrays([codes, self.y]).has_duplicates
        return codes if len(sizes) >= LEAST_CELLS and np.mean(sizes[codes] > 1) >= 0.5 and not is_repeated else None

    @cached_property
    def group(self) -> ColumnLike:
        """What stays in one fold: the user's groups, joined wherever they share a copied row; or the `cells`."""
        if self.cells is not None:
            return self.cells
        named = None if self.question.group is None else clean_levels(self.rows[self.question.group])
        if self.copies is None or self.question.time is not None or (named is not None and named.hasnans):
            return named
        if named is None:
            return self.copies
        from scipy.sparse import coo_array, csgraph

        groups, n = pd.factorize(named)[0], len(named)
        links = coo_array((np.ones(n), (groups, n + self.copies)), shape=(2 * n, 2 * n))
        return csgraph.connected_components(links, directed=False)[1][groups]

    def sample_for(self, model: Supervised) -> Sample:
        weights, time = (name and self.rows[name] for name in (self.question.weights, self.question.time))
        sample = with_relative_weights(model.gather(self.x, self.outcome, weights, self.group, time))
        rows = replace(sample.rows, origin=self._origin(sample.rows.as_given.time))
        return replace(sample, table=replace(sample.table, rows=rows))

    def _origin(self, time: Ints | None) -> Origin:
        """Describe the table that `cv` refers to. A row with no target takes the time of the row before it."""
        n, group = len(self.table), self.question.group
        return Origin(
            n,
            self.table.index,
            None if group is None else pd.factorize(clean_levels(self.table[group]), sort=True)[0],
            None if time is None else time[np.maximum(self.kept.searchsorted(np.arange(n), side="right") - 1, 0)],
            self.kept,
        )

    @cached_property
    def sample(self) -> Sample:
        if self.events is not None:
            return self.sample_for(SurvivalBaseline())
        return self.sample_for(
            Baseline(classify=self.classifies, positive=self.question.positive, costs=self.question.costs)
        )

    @cached_property
    def timeline(self) -> Timeline | None:
        return None if self.question.time is None else Timeline.of(self.x, self.schema, self.sample.rows, self.question)

    def splits(self, cv: CV, seed: Seed) -> Splits:
        """Return the outer folds: by default ten, or five for many rows, and no more than there are groups or times."""
        if self.timeline and self.timeline.is_named:
            return self.timeline.splits(self.sample.rows, cv, LEAST_HISTORY)
        if cv is not None:
            return split(cv, self.sample, seed)
        rows, k = self.sample.rows, min(10 if len(self.x) < FEW_ROWS else 5, max(self.rarest, 2))
        if self.question.time is None and self.question.group is None and self.cells is None:
            return split(k, self.sample, seed)
        if not self.most_folds or (rows.time is None and self.most_folds == 1):
            name = self.question.time or self.question.group
            raise DataError(f"{name!r} has one value throughout, so it cannot part the rows into folds.")
        splits = split(min(k, self.most_folds) if self.most_folds > 1 else 0.5, self.sample, seed)
        if rows.time is None or splits.trains is None:
            return splits
        # Tuning needs two folds of its own, and so three times.
        enough = [len(train) >= LEAST_HISTORY * len(rows) and len(set(rows.time[train])) > 2 for train in splits.trains]
        first = enough.index(True) if any(enough) else len(splits) - 1
        return replace(splits, tests=splits.tests[first:], trains=splits.trains[first:])

    @cached_property
    def rarest(self) -> int:
        """How many rows the rarer class has, where the metric needs both classes in every fold; else all the rows."""
        if self.events is not None:  # A fold needs a few events, for their order to be judged.
            return int(self.events.sum()) // 2
        ranks = self.classifies and self.question.metric in ("auc", "average_precision")
        return int(np.bincount(self.sample.y).min()) if ranks else max(len(self.x), 10)

    @cached_property
    def most_folds(self) -> int:
        """How many folds there can be: one for each row, each group, or each time but the first."""
        rows = self.sample.rows
        if rows.time is not None:
            return len(np.unique(rows.time)) - 1
        return len(rows) if rows.group is None else len(np.unique(rows.group))

    @cached_property
    def width(self) -> int:
        """About how many columns a linear model's design has."""
        features, outcomes = self.schema.roles.features, self.y.nunique() if self.classifies else 1
        plain = self.x.drop(columns=[name for name in features if name in self.x])
        made = sum(outcomes + FEATURE_COLUMNS[each] for name in self.x for each in features.get(name, ()))
        factors = plain.select_dtypes(exclude="number")
        return int(plain.shape[1] + (factors.nunique() - 2).sum() + plain.isna().any().sum() + made)

    @cached_property
    def is_skewed(self) -> bool:
        """Whether the target is positive with a long upper tail, so that its logarithm is worth modelling."""
        return not self.classifies and self.y.min() > 0 and self.y.skew() > SKEWED

    @cached_property
    def digest(self) -> str:
        """A SHA-256 of the table's names and values, which does not depend on the form of its file."""
        return digest_of(self.table)


def _are_regular(sizes: Ints) -> bool:
    """Whether too many distinct rows occur equally often for chance, as when a file was appended to itself.

    By chance the counts are a mixture of Poissons. So if fₖ rows occur k times, k·fₖ² ≤ (k + 1)·fₖ₋₁·fₖ₊₁.
    """
    roots = np.sqrt(np.append(np.bincount(sizes), 0))
    low, high = np.maximum(roots - 1.5, 0) ** 2, (roots + 1.5) ** 2  # The root of a count has a standard error of ½.
    k = np.arange(2, len(roots) - 1)
    return bool((k * low[k] ** 2 > (k + 1) * high[k - 1] * high[k + 1]).any())
