"""Plain, frozen data that can be saved. Whatever a model learns is kept in records."""

from dataclasses import dataclass, field
from typing import TypeVar, dataclass_transform

T = TypeVar("T")

STORABLE: dict[str, type] = {}
"""The only classes that a saved file may name. Their names and fields are part of the file format."""


def register(cls: type) -> None:
    if not cls.__module__.startswith("fhat."):
        return  # A user's subclass is code, which a saved file cannot carry.
    if STORABLE.setdefault(cls.__name__, cls).__module__ != cls.__module__:
        raise TypeError(f"Two storable classes are named {cls.__name__}.")


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def record(cls: type[T]) -> type[T]:
    """Make `cls` a frozen dataclass that `save` and `load` know.

    `load` calls its constructor, so a record whose arrays steer a kernel checks them in `__post_init__`.
    """
    register(cls)
    return dataclass(frozen=True)(cls)


@record
class Finding:
    """Something that a user should know before trusting a result, with the evidence and the remedy.

    >>> import fhat as fh
    >>> fh.OLS("mpg ~ horsepower").fit(fh.datasets.load("Auto")).check()[0].kind
    'non_linearity'
    """

    kind: str
    message: str

    def __str__(self) -> str:
        return self.message
