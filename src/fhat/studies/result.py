"""A finished study."""

import math
import platform
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal, cast

import numpy as np
import pandas as pd

from fhat import __version__
from fhat.assessment.importance import PermutationImportance, permutation_importance
from fhat.core import parallel, progress
from fhat.core.arrays import Floats, Ints
from fhat.core.errors import DataError, OptionError, count, listing, reworded, silence
from fhat.core.estimator import check_choice
from fhat.core.messages import joined, say
from fhat.core.records import Finding
from fhat.display.comparison import leaderboard_figure
from fhat.display.figures import Figure
from fhat.display.forecasts import backtest_figure
from fhat.display.results import Summarised
from fhat.models.meta import Average
from fhat.models.meta.foreign import Foreign
from fhat.models.supervised import Supervised
from fhat.resample.folds import Folds, Splits
from fhat.resample.tuning import Rule
from fhat.resample.validation import average_by_row
from fhat.studies import output
from fhat.studies.checks.findings import further
from fhat.studies.contest.candidates import BASELINE, ENSEMBLE
from fhat.studies.contest.measures import Unsquared
from fhat.studies.contest.outcome import Outcome
from fhat.studies.criterion import Criterion
from fhat.studies.forecasting import forecasts
from fhat.studies.forecasting.backtest import Backtest
from fhat.studies.model.recommended import Recommended
from fhat.studies.model.uncertainty import limits, within
from fhat.studies.source import source
from fhat.studies.table.data import StudyData

JSON_VERSION = 1
MAX_SHUFFLED_COLUMNS = 300
FEW_ROWS = 5000  # Below this, one fold holds out too few rows to measure importance on.


@dataclass(repr=False, eq=False)
class StudyResult(Summarised):
    """What a study found. Errors are in the units of its metric, which `loss` names, and less is better."""

    leaderboard: pd.DataFrame
    """A row for each candidate, the best first: `error`, `se`, `gap` to the best, `gap_se`, `seconds` and `folds`.

    A study of survival adds `concordance`.
    """
    recommended: str
    best: str
    """The candidate that `rule="min"` recommends."""
    simple: str
    """The simplest single model within one standard error of the best single model."""
    model: Recommended
    error: float
    """The error to expect of `model` on new rows, corrected for its having been chosen."""
    error_interval: tuple[float, float]
    left_out: dict[str, str]
    """Why each candidate that is not on the leaderboard is not."""
    rule: Rule
    criterion: Criterion
    outcomes: dict[str, Outcome]
    own_findings: list[Finding]
    sampled_from: int | None = None
    """The rows of the whole table, if `data` holds only a sample. The leaderboard then has `trained_on`."""
    sample_size: int | None = None
    """The rows that were drawn, before any of a rare class were added."""
    reading: str = "read_table(...)"
    """The Python that reads the table, for the report's last lines."""
    report_seconds: float = math.inf
    """What a time budget has left for the report's figures."""
    fold_files: list[Path] = field(default_factory=list)
    """Where the finished folds are kept, if the study had a folder for its `work`."""
    _fits: dict[str, Supervised] = field(default_factory=dict)
    _importances: dict[str, PermutationImportance | None] = field(default_factory=dict)

    @property
    def data(self) -> StudyData:
        return self.criterion.data

    @property
    def splits(self) -> Splits:
        return self.criterion.splits

    @property
    def positive(self) -> Any:
        """Of two classes, the one that is the event."""
        return self.data.positive

    @property
    def ensemble(self) -> dict[str, float]:
        """The weight of each candidate in the ensemble, the largest first. It is empty if there is no ensemble."""
        members = self.outcomes[ENSEMBLE].candidate.members if ENSEMBLE in self.outcomes else None
        return dict(sorted((members or {}).items(), key=lambda member: -member[1]))

    def held_out(self, name: str | None = None) -> tuple[Ints, Floats]:
        """Return the rows of `data` that were held out, and their scores from the recommended model or another."""
        outcome = self.outcomes[name or self.recommended]
        rows, scores = average_by_row(outcome.calibrated, self.criterion.first(outcome.folds).splits)
        return rows, within(scores, *limits(self.data, outcome.candidate.model))

    @property
    def concordance(self) -> float:
        """In a study of survival, the recommended model's. If it was chosen by that, it is corrected as `error` is."""
        if self.data.events is None:
            raise AttributeError("Only a study of survival has a concordance.")
        is_chosen_by = self.criterion.name == "concordance"
        return 1 - self.error if is_chosen_by else float(self.leaderboard.loc[self.recommended, "concordance"])

    def error_in(self, metric: str, name: str | None = None) -> float:
        """Return a candidate's held-out error by another metric. It is not corrected for any choice."""
        outcome, question = self.outcomes[name or self.recommended], replace(self.data.question, metric=metric)
        splits = self.criterion.first(outcome.folds).splits
        return Criterion.of(replace(self.data, question=question), splits).error(outcome.calibrated)

    def model_of(self, name: str) -> Recommended:
        """Return a candidate, such as `simple` or `best`, as a model that can be used and saved just as `model` is."""
        if name == self.recommended:
            return self.model
        check_choice("name", name, self.outcomes)
        outcome = self.outcomes[name]
        model = self.model.clone(model=outcome.candidate.final)
        if outcome.folds < len(self.splits):
            return model.fit(self.data.table)
        with parallel.threads(model.n_jobs), progress.listen(None):
            return model.finish(self.criterion, outcome.scores, outcome.candidate.stream)

    @cached_property
    def findings(self) -> list[Finding]:
        """What to distrust: in the table, in the scores, and in the recommended and the linear model's own checks."""
        checks = [*self._checks(self.recommended), *self.linear_findings]
        return [*self.own_findings, *further(checks, self.own_findings)]

    @cached_property
    def linear_findings(self) -> list[Finding]:
        """What the linear model's checks say of the table, where that model is not the recommended one."""
        name = {"classification": "Logistic", "survival": "Cox"}.get(self.data.task, "OLS")
        return self._checks(name) if name in self.outcomes and name != self.recommended else []

    def _checks(self, name: str) -> list[Finding]:
        with parallel.threads(self.model.n_jobs), progress.listen(None):
            try:
                return [
                    Finding(each.kind, say("In {name}: {note}", name=name, note=each.message))
                    for each in self.fitted(name).check()
                ]
            except Exception as error:  # A check is advice, and must not cost the model.
                return [Finding("unchecked", output.failure(say("The check of {name}", name=name), error))]

    @property
    def importance(self) -> PermutationImportance | None:
        """The recommended model's permutation importances on held-out rows; None for many columns or few rows."""
        return self.importance_of(())

    def importance_of(self, together: Sequence[Sequence[str]]) -> PermutationImportance | None:
        """Return those importances with each list of columns in `together` shuffled as one."""
        if (key := repr(list(together))) not in self._importances:
            self._importances[key] = self._shuffle(together)
        return self._importances[key]

    def _shuffle(self, together: Sequence[Sequence[str]]) -> PermutationImportance | None:
        data, model, seed = self.data, self.outcomes[self.recommended].candidate.model, self.model.random_state
        options: dict[str, Any] = {"together": together, "random_state": seed}
        if data.x.shape[1] > MAX_SHUFFLED_COLUMNS:
            return None
        weights = data.sample.rows.weights
        with parallel.threads(self.model.n_jobs), silence(), progress.listen(None):
            if len(data.x) < FEW_ROWS:
                rows = data.sample.rows
                folds = Folds(min(3, max(len(self.splits), 2)), group=rows.group, time=rows.time)
                with suppress(DataError):  # These folds train on fewer rows than the study's, and maybe on too few.
                    return permutation_importance(
                        model, data.x, data.outcome, cv=folds, sample_weight=weights, **options
                    )
            train, test = self.splits[len(self.splits) - 1]
            test = np.random.default_rng(seed).permutation(test)[:FEW_ROWS]
            with suppress(DataError):  # The fold may hold out one row, or one class.
                fitted = model.fitted_to(data.sample_for(model).take(train).compact())
                x, y = data.x.iloc[test], data.outcome.iloc[test]
                weights = None if weights is None else weights[test]
                return permutation_importance(fitted, x, y, n_repeats=2, sample_weight=weights, **options)
        return None

    def fitted(self, name: str) -> Supervised:
        """Return a candidate of the leaderboard, fitted to `data`'s rows. It reads `model.predictors(table)`."""
        if name == self.recommended:
            return self.model.model_
        if name in (members := self.outcomes[self.recommended].candidate.members or ()):
            return cast(Average, self.model.model_).models_[list(members).index(name)]
        if name not in self._fits:
            model = self.outcomes[name].candidate.final
            with parallel.threads(self.model.n_jobs), silence(), progress.listen(None):
                self._fits[name] = model.fitted_to(self.data.sample_for(model))
        return self._fits[name]

    @property
    def baseline_error(self) -> float:
        return float(self.leaderboard.loc[BASELINE, "error"])

    @property
    def has_naive_baseline(self) -> bool:
        """Whether the baseline repeats earlier values, as it does in time where that beats the average."""
        return forecasts.name_of(self.outcomes[BASELINE].candidate.model) != forecasts.AVERAGE

    @property
    def guess(self) -> str:
        """What the baseline of amounts does, in a few words."""
        return forecasts.GUESSES[forecasts.name_of(self.outcomes[BASELINE].candidate.model)]

    def backtest(self, series: Any = None) -> pd.DataFrame:
        """Return the `actual` values over time, and the held-out `predicted` ones: of one `series`, or their mean."""
        return Backtest(self.criterion, *self.held_out()).table(series)

    @property
    def loss(self) -> str:
        return self.criterion.description

    @property
    def can_save_model(self) -> bool:
        """Whether the model holds none of another library's estimators, which only a pickle could store."""
        inner = self.model.model
        return not any(isinstance(part, Foreign) for part in (inner.models if isinstance(inner, Average) else [inner]))

    def plot(self, kind: Literal["leaderboard", "forecast"] = "leaderboard", series: Any = None) -> Figure:
        """Draw the leaderboard, or the `backtest`. `model.plot()` and `importance.plot()` draw the model."""
        check_choice("kind", kind, ("leaderboard", "forecast"))
        if kind == "forecast":
            backtest = Backtest(self.criterion, *self.held_out())
            what = f"Share of {backtest.label}" if backtest.label else self.data.question.target
            return backtest_figure(backtest.table(series), what, None if series is None else str(series))
        if series is not None:
            raise OptionError("series applies only to plot('forecast').")
        shown = Unsquared(self.criterion)
        return leaderboard_figure(shown.board(self.leaderboard), self.recommended, shown.name)

    def code(self) -> str:
        """Return the Python that fits the recommended model again."""
        if self.sampled_from:
            given = {name: value for name, value in vars(self.data.question).items() if value or value == 0}
            given |= {"models": [self.recommended], "sample": self.sample_size, "random_state": self.model.random_state}
            options = ", ".join(f"{name}={'...' if callable(value) else repr(value)}" for name, value in given.items())
            start = "import dask.dataframe as dd\nfrom fhat import study\n\ntable = dd.read_parquet(...)"
            return f"{start}\nmodel = study(table, {options}).model"
        imports = {"fhat": {"read_table"}}
        model = source(self.model.clone(n_jobs=None), imports)
        lines = [f"from {module} import {', '.join(sorted(names))}" for module, names in imports.items()]
        return "\n".join([*lines, "", f"table = {self.reading}", f"model = {model}.fit(table)"])

    def scope(self) -> str:
        """Say in a sentence what was compared, and on what."""
        data, question = self.data, self.data.question
        lost = len(data.table) - len(data.x)
        rows = f"{len(data.x):,} rows" + (
            f" ({lost:,} more with no target{' or weight' * bool(question.weights)})" if lost else ""
        )
        rows += f", weighted by {question.weights}," if question.weights else ""
        folds = f"{len(self.splits)} folds" if len(self.splits) > 1 else "one hold-out set"
        folds += f" in order of {question.time}" if question.time else ""
        if line := data.timeline:
            folds += f", up to {line.calendar.describe(forecasts.reach(self.criterion, line))} ahead"
            folds += f", for each {listing(line.series, quote=False)}" if line.series else ""
        folds += f", keeping each {question.group} together" if question.group else ""
        task = "Regression of counts" if data.task == "count" else data.task.capitalize()
        task = task if data.events is None else f"Survival analysis of {count(int(data.events.sum()), 'event')}"
        scope = f"{task} on {rows} and {count(len(data.schema.columns), 'predictor')}, with {folds}."
        return f"{scope} {self.sampling()}" if self.sampled_from else scope

    def sampling(self) -> str:
        """Say what a study of a sample learned from."""
        question = self.data.question
        streamed = listing([name for name, each in self.outcomes.items() if each.candidate.stream], 20, quote=False)
        others = say("{names} also learned from all the other rows.", names=streamed)
        if question.group or question.time:
            others = say("{names} also learned from all the other rows that could not leak.", names=streamed)
        sample = say(
            "These are a random sample of the table's {n:,} rows, and the findings and figures describe it.",
            n=self.sampled_from,
        )
        return joined([sample, streamed and others, say("Every candidate was scored on the same held-out rows.")])

    def to_dict(self) -> dict[str, Any]:
        """Return what study.json holds."""
        data, question = self.data, self.data.question
        return {
            "format_version": JSON_VERSION,
            "target": question.target,
            "task": data.task,
            "event": question.event,
            "classes": data.sample.classes,
            "rows": len(data.x),
            "sampled_from": self.sampled_from,
            "rows_without_target": len(data.table) - len(data.x),
            "kinds": data.schema.kinds,
            "columns_left_out": data.left_out,
            "group": question.group,
            "time": question.time,
            "forecast": forecasts.facts(self.criterion, self.outcomes[BASELINE].candidate.model),
            "weights": question.weights,
            "positive": self.positive,
            "costs": question.costs,
            "folds": len(self.splits),
            "rule": self.rule,
            "loss": self.criterion.name,
            "recommended": self.recommended,
            "best": self.best,
            "simple": self.simple,
            "ensemble": self.ensemble,
            "model": repr(self.model.model),
            "error": self.error,
            "error_interval": self.error_interval,
            "baseline_error": self.baseline_error,
            "leaderboard": self.leaderboard.reset_index().to_dict("records"),
            "left_out": self.left_out,
            "findings": [{"kind": each.kind, "message": reworded(each.message)} for each in self.findings],
            "seed": self.model.random_state,
            "data_sha256": data.digest,
            "versions": self.versions,
        }

    @property
    def versions(self) -> dict[str, str]:
        libraries = {name: version(name) for name in ("numpy", "scipy", "pandas", "numba")}
        return {"fhat": __version__, "python": platform.python_version(), **libraries}
