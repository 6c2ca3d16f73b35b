"""`study`: every family tuned and compared on the same folds, and one model to keep."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fhat.core import parallel, progress, remote
from fhat.core.arrays import TableLike
from fhat.core.errors import OptionError, warn
from fhat.core.estimator import check_choice, check_number
from fhat.core.files import PathLike
from fhat.core.messages import LANGUAGES, Language
from fhat.display import notebook
from fhat.display.summary import Summary
from fhat.models.forecasting.panel import SeriesNames
from fhat.resample.folds import CV, Folds, Seed, group_and_time
from fhat.resample.tuning import Rule
from fhat.studies import output
from fhat.studies.checks import findings, leaks, outliers
from fhat.studies.contest import choice
from fhat.studies.contest.budget import Budget
from fhat.studies.contest.candidates import candidates
from fhat.studies.contest.comparison import compare
from fhat.studies.contest.ensemble import ensemble
from fhat.studies.criterion import Criterion, StudyMetric
from fhat.studies.forecasting import forecasts
from fhat.studies.model.recommended import Recommended
from fhat.studies.report import page
from fhat.studies.report.text import summary
from fhat.studies.result import StudyResult
from fhat.studies.structure import structure
from fhat.studies.table.data import Question, StudyData, as_frame
from fhat.studies.table.target import StudyTask
from fhat.studies.table.timeline import Span

HELD_OUT = 0.2  # Of the sample of a table beyond memory, where each fold would cost passes over it.


class Study(StudyResult):
    """What `study` returns: its results, and the report and the files that are made from them."""

    language: Language = "en"
    """That of the report."""

    def summary(self) -> Summary:
        """Return the answer, the leaderboard, the recommendation and the findings, as text."""
        return summary(self)

    def report(self, path: PathLike, language: Language | None = None) -> None:
        """Write the report: one HTML file that works offline. It is in the study's language, unless one is given."""
        page(self).save(path, language or self.language)

    def _repr_html_(self) -> str:
        return notebook.framed(page(self).html(self.language), self.summary())

    def save(self, folder: PathLike, *, replace: bool = False, source: PathLike | None = None) -> list[Path]:
        """Write report.html, model.fhat and study.json to `folder`, and return their paths.

        They take the place of an earlier study of the same table: one with the same values, or with the same file as
        its `source`. That of another table is kept, unless `replace` is set, and any other file always is.
        """
        files = {output.MODEL: self.model.save} if self.can_save_model else {}
        origin = output.Origin(self.data.table, source)
        with progress.stage("Writing the report"), progress.listen(None):
            return output.publish(self, files, self.to_dict(), folder, origin, replace)


@notebook.showing_progress()
def study(
    table: TableLike,
    target: str | None = None,
    *,
    event: str | None = None,
    task: StudyTask | None = None,
    kinds: Mapping[str, Any] | None = None,
    drop: Sequence[str] = (),
    group: str | None = None,
    time: str | None = None,
    horizon: Span = None,
    delay: Span = None,
    series: SeriesNames = None,
    weights: str | None = None,
    metric: StudyMetric = None,
    positive: Any = None,
    costs: Mapping[Any, float] | None = None,
    k: int | None = None,
    rule: Rule = "1se",
    models: Any = None,
    cv: CV = None,
    budget: float | None = None,
    work: PathLike | None = None,
    random_state: Seed = 0,
    n_jobs: int | None = None,
    client: Any = None,
    sample: int | None = None,
    language: Language = "en",
) -> Any:
    """Compare models of `target` by nested cross-validation, and return a `Study`. With no target, find segments.

    `metric` is what to judge by: `"rmse"`, `"mae"`, `"brier"`, `"log_loss"`, `"auc"`, `"average_precision"`, or a
    function of the truth and the predictions. `costs={"bad": 20}` says that missing a `bad` costs 20, and any other
    mistake 1. `positive` names the event among two classes. `weights`, `group` and `time` name columns: the rows'
    weights, and what the folds must respect.

    With `time`, forecasts are tested up to `horizon` ahead: a number of periods, or a time such as `"3 months"`. They
    start after a gap of `delay`. `series` names the columns that tell a panel's series apart, if they are not evident.

    With `event`, the target is a time, and `event` says whether the event was seen then: a column, or a comparison such
    as `"status == 2"`. The metric is then `"integrated_brier"`, `"concordance"` or `"partial_deviance"`.

    `rule="1se"` recommends the simplest candidate that is nearly as good as the best, and `"min"` the best, which is
    often an ensemble. `models` replaces the candidates: a list or mapping of fhat's or scikit-learn's models, names of
    candidates, or `"all"`. `budget` is in seconds, for the study and its report. Finished folds are kept in the folder
    `work`, and a later run with the same data and options takes them up. `language` is that of the report:
    `"en"`, or `"zh"` for Chinese.

    With no target, `k` is the number of segments. By default they are those that stand apart, and there may be none.

    `client` is a Dask client, or a scheduler's address, whose workers fit the folds. A Dask DataFrame is studied on
    a `sample` of so many rows (default 100,000), and the candidates that stream also learn from all the others.

    >>> import fhat as fh
    >>> found = study(fh.datasets.load("Auto"), "mpg", drop=["name"], models=["OLS", "GAM"])
    >>> found.recommended, found.error < found.baseline_error / 5
    ('GAM', True)
    """
    options: dict[str, Any] = locals() | {"client": None}
    if client is not None:
        with remote.cluster().using(client):
            return study(**options)
    if sample is not None and not remote.is_partitioned(table):
        raise OptionError("sample applies to a Dask DataFrame: for a table in memory, pass table.sample(n).")
    check_choice("language", language, LANGUAGES)
    clock = Budget(budget)
    whole = remote.cluster().WholeTable(table, sample, random_state) if remote.is_partitioned(table) else None
    frame = as_frame(whole.sample if whole else table)
    whole = whole if whole and whole.n_rows > len(frame) else None
    if target is None:
        if whole:
            raise OptionError("A study with no target needs all the rows in memory: name one, or study a sample.")
        given = {"task": task, "group": group, "time": time, "models": models, "cv": cv, "budget": budget}
        given |= {"weights": weights, "metric": metric, "positive": positive, "costs": costs, "event": event}
        given |= {"horizon": horizon, "delay": delay, "series": series, "rule": None if rule == "1se" else rule}
        for name in (name for name, value in given.items() if value is not None):
            raise OptionError(f"{name} applies only to a study with a target: name one.")
        groups = structure(frame, k=k, kinds=kinds, drop=drop, random_state=random_state, n_jobs=n_jobs)
        return replace(groups, language=language)
    if k is not None:
        raise OptionError("k applies only to a study with no target, where it is the number of segments.")
    check_choice("rule", rule, ("1se", "min"))
    if budget is not None:
        check_number("budget", budget, 0, strict=True)
    group, time = group_and_time(cv, group, time)
    question = Question.of(
        frame.columns,
        target,
        task,
        kinds,
        drop,
        group,
        time,
        weights,
        metric,
        positive,
        costs,
        event,
        horizon,
        delay,
        series,
    )

    with parallel.threads(n_jobs):
        data = StudyData.of(whole.sample_for(question) if whole else frame, question)
        if whole and (horizon, delay) != (None, None):
            raise OptionError(
                "A horizon or a delay needs all the rows in memory: study fewer series, or fewer columns."
            )
        cv = HELD_OUT if whole and cv is None else cv
        if whole and not isinstance(cv, int | float | str | Folds | np.number):
            raise OptionError("cv refers to rows that the sample may lack: give it a number, a fraction or Folds.")
        criterion = Criterion.of(data, data.splits(cv, random_state))
        entrants = candidates(criterion, models, random_state)
        entrants = whole.enlist(data, entrants) if whole and event is None else entrants
        found = findings.about_the_table(data)
        suspects = list(leaks.suspects(data))
        for leak in suspects:
            warn(leak.message)

        comparison = compare(criterion, entrants, clock, None if work is None else Path(work))
        outcomes = comparison.outcomes
        finalists = [outcome for outcome in outcomes if outcome.folds == len(criterion.splits)]
        if not whole and (blend := ensemble(finalists, criterion, clock)):
            outcomes, finalists = [*outcomes, blend], [*finalists, blend]
        verdict = choice.verdict(finalists, criterion, rule, random_state)
        chosen, board = verdict.recommended, choice.leaderboard(outcomes, criterion)
        if len(outcomes) > 1:
            guess = forecasts.name_of(entrants[0].model)
            found += findings.about_the_scores(data, board.iloc[0], chosen.calibrated, criterion.splits, guess)
            found = findings.with_unpredicted(found, criterion, chosen)

        with progress.stage("Fitting the recommended model"), progress.listen(None):
            asked: dict[str, Any] = vars(question) | {"kinds": question.kinds or None, "positive": data.positive}
            asked["metric"] = None if callable(metric) else metric
            final = chosen.candidate.final if clock.is_ample() else chosen.candidate.model
            model = Recommended(final, **asked, cv=cv, random_state=random_state, n_jobs=n_jobs)
            model.finish(criterion, chosen.scores, chosen.candidate.stream, verdict.interval, hurried=bool(budget))
        found = outliers.with_outliers(found, criterion, outcomes, verdict, clock)
        found = findings.merged(leaks.with_errors(suspects, criterion, chosen, clock) + found)
        found += forecasts.findings(data, model.model_, model.drift_)
    if event is not None:
        board["concordance"] = [outcome.concordance(criterion) for outcome in outcomes]
    if whole:
        board["trained_on"] = ["all rows" if outcome.candidate.stream else "sample" for outcome in outcomes]
    result = Study(
        leaderboard=choice.in_units(board, rooted=criterion.is_rooted),
        recommended=chosen.candidate.name,
        best=verdict.best.candidate.name,
        simple=verdict.simple.candidate.name,
        model=model,
        error=verdict.error,
        error_interval=verdict.interval,
        left_out=comparison.left_out,
        rule=rule,
        criterion=criterion,
        outcomes={outcome.candidate.name: outcome for outcome in outcomes},
        own_findings=found,
        sampled_from=whole and whole.n_rows,
        sample_size=whole and whole.size,
        fold_files=comparison.fold_files,
    )
    result.language = language
    if budget is not None:
        result.findings  # noqa: B018  (they take a fit, which counts)
        result.report_seconds = clock.left()
    return result
