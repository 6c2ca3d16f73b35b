"""Filling gaps with what the training rows had."""

import numpy as np

from fhat.core.records import record
from fhat.design.expressions import Column
from fhat.design.factor import GAP, Factor, Values
from fhat.design.table import Table

GAP_LEVEL = "(gap)"


@record
class Imputation:
    """A number's gap becomes the median, and is flagged; a factor's gap becomes a level of its own.

    Only gaps that training had can have an effect. Any other becomes the median or the commonest level.
    """

    fills: dict[str, float | str]
    flagged: dict[str, str]
    """For each column of numbers that had gaps, the name of its indicator."""

    @classmethod
    def learn(cls, table: Table, names: tuple[str, ...]) -> "Imputation":
        gaps, fills = table.gaps(), dict[str, float | str]()
        patterns: dict[bytes, str] = {}  # Columns with the same gaps share an indicator.
        for name in names:
            values = table[name]
            if isinstance(values, Factor):
                fills[name] = GAP_LEVEL if name in gaps else values.labels[int(values.counts().argmax())]
                continue
            if name in gaps:
                values = values[~gaps[name]]
                patterns.setdefault(gaps[name].tobytes(), name)
            # The lower median is a value that occurs, so it is also right for a code or a count.
            middle = (len(values) - 1) // 2
            fills[name] = float(np.partition(values, middle)[middle]) if len(values) else 0.0
        flagged = {name: f"{name}[gap]" for name in patterns.values()}
        return cls(fills, {name: flag + "_" * (flag in fills) for name, flag in flagged.items()})

    @property
    def terms(self) -> tuple[tuple[Column], ...]:
        return tuple((Column(flag),) for flag in self.flagged.values())

    @property
    def saw_gaps(self) -> bool:
        return bool(self.flagged) or GAP_LEVEL in self.fills.values()

    def __call__(self, table: Table) -> Table:
        gaps = table.gaps()
        none = np.zeros(len(table))
        columns: dict[str, Values] = {flag: none + gaps.get(name, 0) for name, flag in self.flagged.items()}
        for name in gaps.keys() & self.fills.keys():
            values, fill = table[name], self.fills[name]
            if isinstance(values, Factor):
                columns[name] = _with_level(values, str(fill))
            else:
                columns[name] = np.where(gaps[name], float(fill), values)
        return table.with_columns(columns)


def _with_level(factor: Factor, level: str) -> Factor:
    labels, levels = factor.labels, factor.levels
    if level not in labels:
        labels, levels = [*labels, level], np.append(levels.astype(object), level)
    return Factor(np.where(factor.codes == GAP, labels.index(level), factor.codes), levels)
