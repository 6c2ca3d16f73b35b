"""Cross-validation of a Dask DataFrame, on the folds that the same rows would have in memory."""

from functools import partial
from typing import Any

import dask.dataframe as dd
import numpy as np
import pandas as pd

from fhat.cluster.gathering import dealt
from fhat.cluster.models import checked_rows, fitted_to
from fhat.cluster.partitions import Partitions, Step, follow, task
from fhat.cluster.prediction import held_out_errors, held_out_scores
from fhat.core import progress
from fhat.core.errors import DataError, silence
from fhat.design.rows import Rows
from fhat.design.sample import Sample
from fhat.design.table import Table
from fhat.models.supervised import Supervised
from fhat.resample.folds import CV, Seed
from fhat.resample.losses import LossName
from fhat.resample.validation import Validation


def cross_validate(
    model: Supervised, frame: Any, y: Any, cv: CV, loss: LossName, weights: Any, seed: Seed
) -> Validation:
    """Return what `fh.cross_validate` does, with the predictions and probabilities left lazy."""
    rows = dealt(checked_rows(model, frame, y, weights), cv, seed)
    name = loss or ("mse" if rows.classes is None else "error")
    row_loss, fits = model.loss_function(name, rows.classes), []
    with silence(), progress.stage("Cross-validating", rows.folds) as advance, progress.listen(None):
        for k in range(rows.folds):
            training = rows.training(k)
            try:
                if training.classes is not None and len(training.classes) == 1:
                    raise DataError("there is only one class.")
                fits.append(fitted_to(model, training))
            except DataError as cause:
                where = f"In a fold that trains on {len(training):,} of the {len(rows):,} rows"
                raise DataError(f"{where}: {cause}") from None
            advance(1)
    errors, error, se = held_out_errors(rows, [[fit] for fit in fits], row_loss)
    blank = Sample(rows.formula, _no_rows(frame), np.empty(0), rows.classes)
    predictions = _lazy(rows, partial(_predictions, fits, rows.classes), blank)
    probabilities = None if rows.classes is None else _lazy(rows, partial(_probabilities, fits, rows.classes), blank)
    return Validation(float(error[0]), float(se[0]), name, errors[:, 0], predictions, probabilities)


def _no_rows(frame: Any) -> Table:
    return Table(Rows(np.empty(0, np.int64), frame._meta.index))


def _lazy(rows: Partitions, answer: Step, blank: Sample) -> Any:
    recipes = rows.then(answer).recipes
    parts = [task(partial(follow, steps))(frame) for frame, steps in zip(rows.frames, recipes, strict=True)]
    return dd.from_delayed(parts, meta=answer(blank))


def _probabilities(fits: list[Supervised], classes: Any, sample: Sample) -> pd.DataFrame:
    scores = held_out_scores(fits, sample) if len(sample) else np.empty((0, len(classes)))
    return pd.DataFrame(sample.rows.realign(scores), sample.rows.index, classes)


def _predictions(fits: list[Supervised], classes: Any, sample: Sample) -> pd.Series:
    values: Any = held_out_scores(fits, sample) if len(sample) else np.empty(0)
    if classes is None:
        return pd.Series(sample.rows.realign(values), sample.rows.index, name="prediction")
    codes = sample.rows.realign(fits[0].decide(values, classes) if len(sample) else values, gap=-1)
    return pd.Series(pd.Categorical.from_codes(codes.astype(int), classes), sample.rows.index, name="prediction")
