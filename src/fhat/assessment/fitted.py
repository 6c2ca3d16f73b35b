"""What the tools that question a fitted model ask of it."""

from typing import Any, Protocol

from fhat.core.arrays import Array, TableLike
from fhat.core.errors import DataError, OptionError, listing
from fhat.core.matrices import dense
from fhat.design.blueprint import Blueprint
from fhat.design.table import Source
from fhat.resample.validation import Learner


class Fitted(Learner, Protocol):
    """A model that predicts."""

    blueprint_: Blueprint
    classes_: Array
    columns_: tuple[str, ...]
    named_: bool

    @property
    def task(self) -> Any: ...
    def predict(self, X: TableLike) -> Array: ...
    def predict_proba(self, X: TableLike) -> Array: ...


def require_predictor(model: object) -> None:
    if not hasattr(model, "loss_function"):
        raise OptionError(f"The model must be one of fhat's that predicts a response, not {type(model).__name__}.")


def named_as_fitted(model: Fitted, X: TableLike) -> Source:
    """Wrap a table under the names that the model knows: its own, or by position if either side has none."""
    source = Source(dense(X, "Changing a column of sparse input") if hasattr(type(X), "nnz") else X)
    expected = model.columns_
    if not (source.is_named and model.named_):
        if len(source.names) != len(expected):
            raise DataError(f"X has {len(source.names)} columns, and the model was fitted to {listing(expected)}.")
        source.names, source.is_named = list(expected), True
    source.is_new = True
    return source
