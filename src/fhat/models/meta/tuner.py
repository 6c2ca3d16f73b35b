"""Choosing any options of any model, its formula included, by cross-validation."""

import math
import numbers
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import TYPE_CHECKING, Any, ClassVar, Self, cast

import numpy as np
import pandas as pd

from fhat.core import parallel, progress
from fhat.core.arrays import Array, ColumnLike, Floats, Ints, TableLike
from fhat.core.errors import DataError, OptionError, silence
from fhat.design.expressions import Call, Column, quote
from fhat.design.formula import Formula
from fhat.design.functions import ELEMENTWISE
from fhat.design.sample import Sample, Task
from fhat.design.table import Source, Table
from fhat.display.summary import Block, Heading, Summary
from fhat.models.base import Plots
from fhat.models.meta.scales import Smearing, common_response
from fhat.models.meta.wrapper import Wrapper
from fhat.models.supervised import Supervised, only_if
from fhat.models.tuned import Tuned
from fhat.resample import tuning
from fhat.resample.folds import CV, Seed, Splits, group_and_time, split
from fhat.resample.losses import Loss, LossName
from fhat.resample.validation import held_out_scores, summarise

MAX_CANDIDATES = 10_000


@dataclass(frozen=True)
class Formulas(Formula):
    """The columns of several formulas, and their common response. It takes them into every fold."""

    candidates: tuple[Formula, ...] = ()
    transforms: tuple[str | None, ...] = ()
    """The function of the common response that each candidate models, if any."""


class Tuner(Wrapper, Tuned):
    """A model that tries every combination of `grids` on the same folds, and refits the best. `tune` makes one.

    What it does not have itself, such as `coef_table` or `diagnostics`, is that of its choice, `model_`.
    """

    model: Supervised
    grids: Mapping[str, Sequence[Any]]

    title: ClassVar[str] = "Tuned model"

    @property
    def choice_(self) -> dict[str, Any]:
        """The chosen value from each grid."""
        return self._settings()[self.chosen_]

    def _settings(self) -> list[dict[str, Any]]:
        return [dict(zip(self.grids, values, strict=True)) for values in product(*self.grids.values())]

    def _candidate(self, setting: Mapping[str, Any]) -> Supervised:
        options = self._handed_down("formula", "missing", "unseen") | dict(setting)
        formula = options.pop("formula", self.model.formula)
        for name in setting:
            if isinstance(formula, str) and f"{{{name}}}" in formula:
                value = options.pop(name)
                text = value if isinstance(value, str) else repr(np.asarray(value).tolist())
                formula = formula.replace(f"{{{name}}}", text)
        return self.model.clone(formula=formula, **options)

    @property
    def _inner(self) -> Supervised:
        return self._candidate({name: next(iter(values)) for name, values in self.grids.items()})

    @property
    def task(self) -> Task:
        return self._inner.task

    @property
    def has_probabilities(self) -> bool:
        return all(self._candidate(setting).has_probabilities for setting in self._settings())

    def _check_options(self) -> None:
        if not isinstance(self.model, Supervised):
            raise OptionError(f"tune needs a model with a response, such as OLS('y ~ x'), not {self.model!r}.")
        if not self.grids or not isinstance(self.grids, Mapping):
            raise OptionError("There is nothing to tune: give a grid, as in tune(model, k=[1, 5, 25]).")
        for name, values in self.grids.items():
            if isinstance(values, str) or not isinstance(values, Sequence | np.ndarray) or not len(values):
                raise OptionError(f"The grid {name} must be a list of values to try, not {values!r}.")
            if name == "missing":
                raise OptionError("missing cannot be tuned, as the candidates would be judged on different rows.")
            if name.rpartition("__")[2] in ("threshold", "costs", "positive"):
                raise OptionError(
                    f"{name} cannot be tuned, as it changes no probability. Set costs= from what each mistake costs, "
                    'or read a threshold off fh.roc(y, score).plot("threshold").'
                )
        if (size := math.prod(map(len, self.grids.values()))) > MAX_CANDIDATES:
            raise OptionError(f"The grids make {size:,} candidates, and the limit is {MAX_CANDIDATES:,}: thin them.")
        super()._check_options()
        for candidate in map(self._candidate, self._settings()):
            candidate._check_options()
            if candidate.task != self.task:
                raise OptionError("Some candidates predict numbers and some classes: their errors cannot be compared.")

    def gather(
        self,
        X: TableLike,
        y: ColumnLike = None,
        sample_weight: ColumnLike = None,
        group: ColumnLike = None,
        time: ColumnLike = None,
    ) -> Sample:
        """Return the rows that every candidate can use."""
        self._check_options()
        group, time = group_and_time(self.cv, group, time)
        arguments = X if isinstance(X, Source) else self._wrap(X), y, sample_weight, group, time
        candidates = [self._candidate(setting) for setting in self._settings()]
        distinct = {candidate.formula: candidate for candidate in candidates}
        if len(distinct) == 1:
            return candidates[0].gather(*arguments)
        with silence():
            read = {text: candidate.gather(*arguments).formula for text, candidate in distinct.items()}
        response = common_response([formula.response for formula in read.values()], self.task == "regression")
        columns = dict.fromkeys(name for formula in read.values() for name in formula.columns)
        left = "" if y is not None and isinstance(response, Column) else response
        right = " + ".join(f"I({quote(name)})" for name in columns) or 1
        sample = candidates[0].clone(formula=f"{left} ~ {right}").gather(*arguments)
        formulas = tuple(read[candidate.formula] for candidate in candidates)
        transforms = tuple(None if f.response == response else cast(Call, f.response).function for f in formulas)
        common = Formulas(response, sample.formula.terms, candidates=formulas, transforms=transforms)
        return replace(sample, formula=common)

    def fit(self, X: TableLike, y: ColumnLike = None, sample_weight: ColumnLike = None, **context: ColumnLike) -> Self:
        """Choose by cross-validation, and fit the choice to all the rows."""
        super().fit(X, y, sample_weight, **context)
        self.model_.columns_, self.model_.named_ = self.columns_, self.named_
        return self

    def fitted_to(self, sample: Sample) -> Self:
        sample, settings = sample.compact(), self._settings()
        splits = split(self.cv, sample, self.random_state)
        trials = [_Trial.of(self._candidate(setting), sample, k) for k, setting in enumerate(settings)]
        if not isinstance(sample.formula, Formulas) and len({trial.model.formula for trial in trials}) > 1:
            raise OptionError("A formula cannot be tuned inside another model: tune the outer one.")
        loss = self.loss_function(self._loss_name, sample.classes)
        with silence(), progress.stage("Tuning", len(trials)) as advance, progress.listen(None):

            def run(k: int) -> tuple[float, float, float]:
                try:
                    errors = trials[k].errors(splits, loss)
                except DataError as error:
                    named = ", ".join(f"{name} = {_label(value)}" for name, value in settings[k].items())
                    raise DataError(f"With {named}: {error}") from None
                advance(1)
                return errors

            table = np.array(parallel.each(run, range(len(trials))))

        tuner = self.clone()
        tuner.tuning_ = pd.DataFrame(table, self._index(), ["error", "se", "train_error"])
        # Any option may be tuned, in any order, so the simplest candidate is the one that fits its own rows least.
        tuner.chosen_ = tuning.choose(table[:, 0], table[:, 1], -table[:, 2], self.rule)
        tuner.model_, tuner.smearing_ = trials[tuner.chosen_].fit(trials[tuner.chosen_].sample)
        for name in ("blueprint_", "columns_", "named_", "n_rows_", "n_dropped_", "classes_"):
            if name in vars(tuner.model_):
                setattr(tuner, name, getattr(tuner.model_, name))
        return tuner

    def _index(self) -> pd.Index:
        levels = [
            list(values) if all(map(_is_number, values)) else list(map(_label, values))
            for values in self.grids.values()
        ]
        index = pd.MultiIndex.from_tuples(product(*levels), names=list(self.grids))
        return index if len(levels) > 1 else index.get_level_values(0)

    def decide(self, scores: Floats, classes: Array) -> Ints:
        return self._acting.decide(scores, classes)

    def _deviance(self, y: Floats, predicted: Floats) -> Floats:
        return self._inner._deviance(y, predicted)

    @property
    def _has_intervals(self) -> bool:
        return hasattr(self.model, "predict_interval")

    @only_if("_has_intervals")
    def predict_interval(self, X: TableLike, *arguments: Any, **options: Any) -> pd.DataFrame:
        """Return the choice's intervals, on the scale of `predict`. They do not allow for the choosing."""
        table = cast(Any, self.model_).predict_interval(X, *arguments, **options)
        if self.smearing_ is None:
            return table
        for_mean = "confidence" in (*arguments, options.get("kind"))
        ends = self.smearing_.mean if for_mean else self.smearing_.quantile
        return table.assign(fit=self.smearing_.mean(table["fit"]), lower=ends(table.lower), upper=ends(table.upper))

    def summary(self) -> Summary:
        """Describe the candidates, and then the choice."""
        inner = self.model_.summary()
        blocks: list[Block] = [*self._describe_tuning(), cast(pd.DataFrame, self.tuning_)]
        if self.smearing_:
            blocks.append(
                f"Errors and predictions are on the plain scale, and what follows on that of {self._response}."
            )
        if hasattr(self.model_, "coef_table"):
            blocks.append("Tests and intervals take the choice as given, so they are somewhat too sure.")
        return Summary(f"{inner.title}, tuned", [*blocks, Heading("The choice"), *inner.blocks])

    def _plots(self) -> Plots:
        return {"cv": self._plot_tuning} | {kind: plot for kind, plot in self.model_._plots().items() if kind != "cv"}

    def __sklearn_tags__(self) -> Any:
        return self._inner.__sklearn_tags__()

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            if name.startswith("_") or "model_" not in vars(self):
                return super().__getattr__(name)
            return getattr(self.model_, name)


@dataclass(frozen=True)
class _Trial:
    """A candidate with its own sample, and the response on the scale that all candidates are judged on."""

    model: Supervised
    sample: Sample
    truth: Array
    transform: str | None

    @classmethod
    def of(cls, model: Supervised, sample: Sample, position: int) -> "_Trial":
        if not isinstance(sample.formula, Formulas):
            return cls(model, sample, sample.y, None)
        transform, response = sample.formula.transforms[position], sample.formula.response
        response = Call(transform, (response,)) if transform else response
        formula = replace(sample.formula.candidates[position], response=response)
        table = Table(sample.rows, {name: sample.table[name] for name in formula.columns})
        y = ELEMENTWISE[transform](sample.y) if transform else sample.y
        return cls(model, Sample(formula, table, y, sample.classes), sample.y, transform)

    def fit(self, sample: Sample) -> tuple[Supervised, Smearing | None]:
        model = self.model.fitted_to(sample)
        if self.transform is None:
            return model, None
        return model, Smearing.learn(self.transform, sample.y - model.scores(sample), sample.rows.weights)

    def _scorer(self, train: Sample) -> Callable[[Sample], Floats]:
        model, smearing = self.fit(train)
        return (lambda rows: smearing.mean(model.scores(rows))) if smearing else model.scores

    def errors(self, splits: Splits, loss: Loss) -> tuple[float, float, float]:
        """Return the cross-validated error, its standard error, and the training error."""
        sample, weights = self.sample, self.sample.rows.weights
        if self.transform is None:
            scores = held_out_scores(self.model, sample, splits)
        else:
            scores = np.concatenate([self._scorer(sample.take(train))(sample.take(test)) for train, test in splits])
        with np.errstate(over="ignore", invalid="ignore"):  # A wild candidate gets an infinite error, and loses.
            _, error, se = summarise(loss(self.truth[splits.held_out], scores), splits, weights)
            return error, se, float(np.average(loss(self.truth, self._scorer(sample)(sample)), weights=weights))


def _is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


def _label(value: Any) -> str:
    return str(value.tolist() if isinstance(value, np.ndarray | np.generic) else value)


def tune(
    model: Supervised,
    /,
    *,
    cv: CV = 10,
    rule: tuning.Rule = "min",
    loss: LossName = None,
    random_state: Seed = 0,
    **grids: Iterable[Any],
) -> Tuner:
    """Return a model that chooses among `grids` by cross-validation when it is fitted.

    A grid is named for an option of `model`, `formula` included, or for a `{placeholder}` in the formula.
    Formulas for `y` and for `log(y)` are compared, and predict, on the scale of `y`.

    >>> import fhat as fh
    >>> curve = fh.tune(fh.OLS("mpg ~ poly(horsepower, {degree})"), degree=range(1, 8), rule="1se")
    >>> curve.fit(fh.datasets.load("Auto")).choice_
    {'degree': 2}
    """
    lists = {
        name: list(values) if isinstance(values, Iterable) and not isinstance(values, str | range) else values
        for name, values in grids.items()
    }
    inherited = {name: getattr(model, name) for name in ("missing", "unseen", "n_jobs") if hasattr(model, name)}
    tuner = Tuner(
        model=model, grids=cast(Any, lists), cv=cv, rule=rule, loss=loss, random_state=random_state, **inherited
    )
    tuner._check_options()
    return tuner
