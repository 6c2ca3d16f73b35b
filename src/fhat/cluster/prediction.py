"""Fitted models applied to partitions: lazy predictions, and the errors of held-out rows."""

import copy
from collections.abc import Sequence
from functools import partial
from typing import Any

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd

from fhat.cluster.partitions import Partitions, fold_of, follow
from fhat.core.arrays import Floats
from fhat.core.errors import DataError
from fhat.design.sample import Sample
from fhat.models.supervised import Supervised
from fhat.resample.folds import Splits
from fhat.resample.losses import Loss, widen
from fhat.resample.validation import pool


def lazily(model: Any, method: str, frame: Any, *arguments: Any, **options: Any) -> Any:
    """Return a Dask Series or DataFrame with the frame's index, in which each partition is `method`'s answer."""
    if not isinstance(frame, dd.DataFrame):
        raise DataError(f"Of Dask's collections, X must be a DataFrame, not a {type(frame).__name__}.")
    # A copy, so that a later fit does not change the answers.
    answer = partial(_answer, copy.copy(model), method, arguments, options)
    meta = answer(frame._meta)  # A missing column or a bad option is refused now.
    return frame.map_partitions(_apply, dask.delayed(answer, traverse=False), meta=meta)


def _apply(part: pd.DataFrame, answer: Any) -> Any:
    return follow([answer], part)


def _answer(model: Any, method: str, arguments: Any, options: Any, part: pd.DataFrame) -> Any:
    values = getattr(model, method)(part, *arguments, **options)
    if isinstance(values, pd.DataFrame | pd.Series):
        return values
    if values.ndim == 2:
        columns = model.get_feature_names_out() if method == "transform" else model.classes_
        return pd.DataFrame(values, part.index, columns)
    classes = getattr(model, "classes_", None)
    return pd.Series(values if classes is None else pd.Categorical(values, classes), part.index, name="prediction")


def held_out_scores(fits: Sequence[Supervised | None], sample: Sample) -> Floats:
    """Score each row with its fold's fit. Where there is none, the scores are NaN."""
    scores = np.full((len(sample), *(() if sample.classes is None else sample.classes.shape)), np.nan)
    for k, fit in enumerate(fits):
        if fit is not None and (held := fold_of(sample) == k).any():
            scores[held] = widen(fit.scores(sample.take(held)), getattr(fit, "classes_", None), sample.classes)
    return scores


def held_out_errors(
    rows: Partitions, fits: Sequence[Sequence[Supervised | None]], loss: Loss
) -> tuple[Floats, Floats, Floats]:
    """From fits (fold × candidate), return their errors, and each candidate's mean error and its standard error."""
    k = rows.folds

    def totals(sample: Sample) -> Floats:
        weights = np.ones(len(sample)) if sample.rows.weights is None else sample.rows.weights
        losses = [loss(sample.y, held_out_scores(own, sample)) for own in zip(*fits, strict=True)]
        losses.append(np.ones(len(sample)))
        return np.column_stack([np.bincount(fold_of(sample), weights * column, k) for column in losses])

    sums = rows.summarise(totals)
    errors = sums[:, :-1] / sums[:, -1:]
    errors[[[fit is None for fit in fold] for fold in fits]] = np.nan
    return errors, *pool(errors, np.empty(0), Splits(k, np.arange(k)[:, None]), sums[:, -1])
