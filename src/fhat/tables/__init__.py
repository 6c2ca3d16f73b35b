"""Files to typed DataFrames, and the example data."""

from fhat.tables import datasets
from fhat.tables.read import read_table

__all__ = ["datasets", "read_table"]
