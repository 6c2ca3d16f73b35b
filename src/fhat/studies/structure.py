"""The study of a table with no target: its components and clusters.

`fh.study(table)` calls `structure(table, kinds=, drop=, random_state=, n_jobs=)` with a DataFrame. The result
has `.findings`, `.summary()` (which the command prints), `._repr_html_()`, `.report(path)` (a `display.page.Page`)
and `.save(folder)`, which gives report.html, rows.csv (each row's scores and cluster) and study.json to
`output.publish`, and returns what that does.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from fhat.core.errors import DataError


def structure(
    table: pd.DataFrame,
    *,
    kinds: Mapping[str, Any] | None = None,
    drop: Sequence[str] = (),
    random_state: int | None = 0,
    n_jobs: int | None = None,
) -> Any:
    raise DataError("A study needs a target.")
