"""The ROC curve: the two kinds of error at every threshold."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, overload

import numpy as np
import pandas as pd
from scipy.special import ndtri

from fhat.assessment.outcomes import Outcomes
from fhat.core.arrays import Array, ColumnLike, Floats
from fhat.core.errors import DataError
from fhat.core.estimator import check_choice, check_number
from fhat.display.classification import roc_figure, threshold_figure
from fhat.display.figures import Figure, short
from fhat.display.text import table_text


@dataclass(frozen=True, repr=False, eq=False)
class Roc:
    """The result of `roc`."""

    table: pd.DataFrame
    """By falling threshold, the rates of calling a row positive when its score is above it."""
    positive: Any
    auc: float
    """The chance that a positive row outscores another, a tie counting half."""
    auc_se: float
    auc_interval: tuple[float, float]
    level: float
    eer: float
    """The equal error rate: where the curve has as high a false positive rate as a false negative one."""
    eer_threshold: float
    """The threshold at which the two rates are closest."""

    def plot(self, kind: Literal["roc", "threshold"] = "roc") -> Figure:
        """Draw the curve, or the error rates against the threshold."""
        check_choice("kind", kind, ("roc", "threshold"))
        if kind == "threshold":
            return threshold_figure(self.table, self.positive)
        return roc_figure({f"AUC {self.auc:.3f}": self.table})

    def __repr__(self) -> str:
        low, high = self.auc_interval
        interval = f"{100 * self.level:g}% interval {low:.4f} to {high:.4f}"
        return f"AUC {self.auc:.4f} ({interval}), equal error rate {self.eer:.4f}"


class RocCurves(dict[Any, Roc]):
    """Several curves by name."""

    @property
    def table(self) -> pd.DataFrame:
        """A row for each curve."""
        rows = [(curve.auc, curve.auc_se, *curve.auc_interval, curve.eer) for curve in self.values()]
        return pd.DataFrame(rows, index=list(self), columns=["auc", "std_error", "conf_low", "conf_high", "eer"])

    def plot(self) -> Figure:
        """Draw the curves on one plot."""
        return roc_figure({f"{short(name)}: AUC {curve.auc:.3f}": curve.table for name, curve in self.items()})

    def __repr__(self) -> str:
        return table_text(self.table)


@overload
def roc(
    y: ColumnLike, score: Mapping[Any, Any], *, positive: Any = ..., level: float = ..., sample_weight: ColumnLike = ...
) -> RocCurves: ...
@overload
def roc(
    y: ColumnLike,
    score: Array | list[float],
    *,
    positive: Any = ...,
    level: float = ...,
    sample_weight: ColumnLike = ...,
) -> Roc: ...
def roc(
    y: ColumnLike, score: Any, *, positive: Any = None, level: float = 0.95, sample_weight: ColumnLike = None
) -> Roc | RocCurves:
    """Return the ROC curve, and its area with the interval of DeLong, DeLong and Clarke-Pearson (1988).

    `score` is high for the `positive` class, by default the second of two; with more, that class is set against
    the rest. It may have a column for each class, as `predict_proba` gives. A mapping of names to scores gives
    a curve for each.

    >>> roc(["No", "No", "Yes", "Yes"], [0.1, 0.4, 0.4, 0.8]).auc
    0.875
    """
    if isinstance(score, Mapping):
        options: dict[str, Any] = {"positive": positive, "level": level, "sample_weight": sample_weight}
        return RocCurves({name: roc(y, np.asarray(values), **options) for name, values in score.items()})
    check_number("level", level, 0, 1, strict=True)
    outcomes = Outcomes.scored(y, score, sample_weight)
    if len(outcomes.truth.compact().levels) < 2:
        raise DataError("The rows have only one class, and an ROC curve needs two.")
    positive, is_positive, scores = outcomes.against_the_rest(positive)
    if not is_positive.any():
        raise DataError(f"No row of class {str(positive)!r} has a score.")

    # Tied scores are one step of the curve.
    falling, step = np.unique(-scores, return_inverse=True)
    hits, alarms = (
        np.append(0, np.bincount(step[rows], outcomes.weights[rows], len(falling)).cumsum())
        for rows in (is_positive, ~is_positive)
    )
    found, false = hits / hits[-1], alarms / alarms[-1]
    rates = {
        "false_positive_rate": false,
        "true_positive_rate": found,
        "false_negative_rate": 1 - found,
        "error_rate": (alarms + hits[-1] - hits) / (hits[-1] + alarms[-1]),
    }
    table = pd.DataFrame(rates, index=pd.Index(np.append(-falling, -np.inf), name="threshold"))

    # A row's placement is the share of the other class that it is rightly ordered against.
    auc, of_positives = _mean((1 - _midpoints(false))[step[is_positive]], outcomes.weights[is_positive])
    _, of_negatives = _mean(_midpoints(found)[step[~is_positive]], outcomes.weights[~is_positive])
    se = float(np.sqrt(of_positives + of_negatives))
    low, high = np.clip(auc + np.array([-se, se]) * ndtri((1 + level) / 2), 0, 1).tolist()
    excess = false - (1 - found)
    eer, closest = float(np.interp(0, excess, false)), float(table.index[np.abs(excess).argmin()])
    return Roc(table, positive, auc, se, (low, high), level, eer, closest)


def _midpoints(values: Floats) -> Floats:
    return (values[1:] + values[:-1]) / 2


def _mean(values: Floats, weights: Floats) -> tuple[float, float]:
    """Return a weighted mean and its variance, which one row cannot give."""
    n, mean = len(values), float(np.average(values, weights=weights))
    return mean, float(np.sum((weights / weights.sum() * (values - mean)) ** 2) * n / (n - 1)) if n > 1 else np.nan
