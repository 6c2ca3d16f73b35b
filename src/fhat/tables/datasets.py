"""The tables of *An Introduction to Statistical Learning*. Their credit is in `data/README.md`."""

from pathlib import Path

import pandas as pd

from fhat.core.errors import DataError, suggestion

FOLDER = Path(__file__).with_name("data")


def names() -> list[str]:
    """Return the names of the example tables."""
    return sorted(file.stem for file in FOLDER.glob("*.csv"))


def load(name: str) -> pd.DataFrame:
    """Return an example table, such as `"Hitters"`, `"Wage"` or `"Default"`."""
    if name not in names():
        raise DataError(f"There is no example table {name!r}. {suggestion(name, names(), 'tables')}")
    return pd.read_csv(FOLDER / f"{name}.csv", keep_default_na=False, na_values=["", "NA"])
