"""Subset selection, and regression on components."""

from fhat.models.selection.components import PCR, PLS
from fhat.models.selection.subsets import BestSubset, Stepwise

__all__ = ["PCR", "PLS", "BestSubset", "Stepwise"]
