"""Losses, row by row. Predictions may have leading axes, such as one for the candidates of a path."""

from collections.abc import Callable
from typing import Literal, TypeAlias

import numpy as np

from fhat.core.arrays import Array, Floats, Ints

Loss: TypeAlias = Callable[[Array, Floats], Floats]
"""Takes the response, and numbers (… × row) or class scores (… × row × class); gives (… × row)."""

Decide: TypeAlias = Callable[[Floats, Array], Ints]
"""Takes class scores and the classes; gives the position of each row's predicted class."""

LossName: TypeAlias = Literal["mse", "mae", "error", "cost", "brier", "log_loss", "deviance", None]

DESCRIPTIONS = {
    "mse": "mean squared error",
    "mae": "mean absolute error",
    "error": "misclassification rate",
    "cost": "mean cost of errors",
    "brier": "Brier score",
    "log_loss": "log loss",
    "deviance": "mean deviance",
}
SMALLEST_PROBABILITY = 1e-15


def default_loss(classifies: bool, has_probabilities: bool) -> str:
    """Name the loss that best tells models apart. The error rate is flat on a rare class, so it comes last."""
    return "brier" if has_probabilities else "error" if classifies else "mse"


def squared_error(y: Floats, predicted: Floats) -> Floats:
    return np.square(y - predicted)


def absolute_error(y: Floats, predicted: Floats) -> Floats:
    return np.abs(y - predicted)


def misses(decide: Decide, classes: Array, costs: Floats | None = None) -> Loss:
    """Return the loss of a wrong class: 1, or the cost of missing the true one."""
    return lambda y, scores: (decide(scores, classes) != y) * (1.0 if costs is None else costs[y])


def brier(y: Ints, probabilities: Floats) -> Floats:
    """(p − y)² for two classes, and the sum of that over the classes for more (Brier 1950)."""
    if probabilities.shape[-1] == 2:
        return np.square(probabilities[..., 1] - y)
    total: Floats = np.square(probabilities - (y[:, None] == np.arange(probabilities.shape[-1]))).sum(axis=-1)
    return total


def log_loss(y: Ints, probabilities: Floats) -> Floats:
    surprise: Floats = -np.log(np.maximum(probabilities[..., np.arange(len(y)), y], SMALLEST_PROBABILITY))
    return surprise


def widen(scores: Floats, known: Array | None, classes: Array | None) -> Floats:
    """Spread scores for the `known` classes of a fold over all `classes`. One that it lacks never wins."""
    if known is None or classes is None or len(known) == len(classes):
        return scores
    least = np.nanmin(scores, initial=0.0)  # A candidate that failed must not spoil the others.
    wide = np.full((*scores.shape[:-1], len(classes)), least - 1 if least else 0.0)
    wide[..., np.searchsorted(classes, known)] = scores
    return wide
