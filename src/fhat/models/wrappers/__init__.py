"""Models around other models."""

from fhat.models.wrappers.average import Average
from fhat.models.wrappers.logged import Logged

__all__ = ["Average", "Logged"]
