"""All that a saved model can say of each new row, as one table."""

import copy
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from fhat.core.errors import DataError, count, listing, warn
from fhat.core.estimator import check_number
from fhat.design.expressions import Column, walk
from fhat.studies.recommended import Recommended
from fhat.tables.names import find_column, label_of


def learned_kinds(model: Any) -> dict[str, str]:
    """Return the kinds that the model's columns had in training, by which a new file is to be read."""
    if isinstance(model, Recommended):
        return {name: model.schema_.kinds[name] for name in model.schema_.columns}
    return dict.fromkeys(model.blueprint_.factor_columns, "nominal")


def learned_levels(model: Any) -> dict[str, tuple[str, ...]]:
    """Return the levels that the model's columns had in training, so that one such as `NA` is not read as a gap."""
    if isinstance(model, Recommended):
        return {how.column: how.levels for how in model.schema_.predictors.values() if how.levels and not how.part}
    return {
        part.name: levels.labels
        for variable, levels in model.blueprint_.levels.items()
        for part in walk(variable)
        if isinstance(part, Column) and part.name in model.blueprint_.factor_columns
    }


def prediction_table(model: Any, table: pd.DataFrame, level: float, keep: Sequence[str] = ()) -> pd.DataFrame:
    """Return a row for each of `table`'s: the `keep` columns, the prediction, and how far to trust it."""
    check_number("level", level, 0, 1, strict=True)
    if not len(table):
        raise DataError("The table has no rows.")
    kept = table[[find_column(name, table.columns) for name in keep]]
    if isinstance(model, Recommended):  # It can flag a row with a new level, so it need not refuse the file.
        model = copy.copy(model).set_params(unseen="average")

    columns: dict[str, Any] = {}
    if hasattr(model, "predict"):
        columns["prediction"] = model.predict(table)
    elif hasattr(model, "transform"):
        return pd.concat([kept, pd.DataFrame(model.transform(table), index=table.index)], axis=1)
    else:
        raise DataError(f"A {type(model).__name__} model describes its own rows, and does not predict new ones.")
    if hasattr(model, "predict_proba"):
        labels = np.array([label_of(label) for label in model.classes_], dtype=object)
        columns |= {f"p_{label}": p for label, p in zip(labels, model.predict_proba(table).T, strict=True)}
        if isinstance(model, Recommended):
            columns["set"] = ["|".join(labels[row]) for row in model.predict_set(table, level).to_numpy()]
    elif hasattr(model, "predict_interval"):
        interval = model.predict_interval(table, level)
        columns |= {end: interval[end].to_numpy() for end in ("lower", "upper")}
    if isinstance(model, Recommended):
        outside = model.outside(table)
        columns["outside"] = ["|".join(names) for names in outside]
        if names := Counter(name for row in outside for name in row):
            rows, where = count(sum(map(bool, outside)), "row"), listing(name for name, _ in names.most_common())
            warn(f"In {rows}, {where} lay outside what training covered: see the column 'outside'.")
    if lost := int(pd.isna(columns["prediction"]).sum()):
        warn(f"{count(lost, 'row')} could not be predicted, for gaps or values that a term does not allow.")
    return pd.concat([kept, pd.DataFrame(columns, index=table.index)], axis=1)
