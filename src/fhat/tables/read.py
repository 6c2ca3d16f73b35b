"""Reading a table from a file."""

from pathlib import Path
from typing import Any

import pandas as pd

from fhat.core.errors import DataError
from fhat.core.files import PathLike


def read_table(path: PathLike, **options: Any) -> pd.DataFrame:
    """Read a CSV or Parquet file. Empty cells and `NA` are gaps."""
    file = Path(path).expanduser()
    try:
        if file.suffix.lower() == ".parquet":
            return pd.read_parquet(file)
        return pd.read_csv(file, keep_default_na=False, na_values=["", "NA"], engine="pyarrow")
    except ValueError as error:
        raise DataError(f"{str(path)!r} cannot be read as a table: {error}") from error
