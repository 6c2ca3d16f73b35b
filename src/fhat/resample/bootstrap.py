"""The bootstrap (Efron 1979): which rows each resample has, and what the replicates say."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from fhat.core.arrays import Floats, Ints
from fhat.core.errors import DataError, OptionError, count, listing, warn
from fhat.core.estimator import check_choice, check_number
from fhat.design.rows import Rows
from fhat.display.figures import Figure
from fhat.display.resampling import bootstrap_figure
from fhat.display.results import Summarised
from fhat.display.summary import Summary

Method: TypeAlias = Literal["percentile", "bca"]

JACKKNIFE_PARTS = 200  # More rows are left out in groups, which estimates the same skewness.
MAX_PANELS = 12


@dataclass(frozen=True)
class Scheme:
    """Draws units with replacement: rows, groups, or circular blocks of times (Politis and Romano 1992)."""

    n: int
    units: Ints | None
    """Each row's group or time, numbered from 0."""
    block_length: int | None
    seed: int

    @classmethod
    def of(cls, rows: Rows, block_length: int | None, seed: int) -> "Scheme":
        if block_length is None and rows.time is not None:
            raise OptionError("Rows in time order are resampled in blocks: give block_length, the times in a block.")
        if block_length is not None and rows.group is not None:
            raise OptionError("Give either group, to resample whole groups, or block_length, not both.")
        labels = rows.time if rows.group is None else rows.group
        units = None if labels is None else np.unique(labels, return_inverse=True)[1]
        scheme = cls(len(rows), units, block_length, seed)
        available = count(scheme.size, scheme._noun)
        if scheme.size < 2:
            raise DataError(f"There is only {available}: the bootstrap needs at least 2.")
        if block_length is not None:
            check_number(f"With {available}, block_length", block_length, 1, scheme.size // 2, whole=True)
        return scheme

    @cached_property
    def size(self) -> int:
        return self.n if self.units is None else int(self.units.max()) + 1

    @property
    def _noun(self) -> str:
        return "row" if self.units is None else "group" if self.block_length is None else "time"

    def __str__(self) -> str:
        return count(self.size, self._noun) + (f", in blocks of {self.block_length:,}" if self.block_length else "")

    def draw(self, number: int) -> Ints:
        """Return the rows of a resample, which follow from the seed and its number alone."""
        rng, length = np.random.default_rng([self.seed, number]), self.block_length or 1
        drawn = rng.integers(self.size, size=-(-self.size // length))
        if length > 1:
            drawn = (drawn[:, None] + np.arange(length)).ravel()[: self.size] % self.size
        return self._rows_of(drawn)

    @cached_property
    def parts(self) -> Ints:
        """The part of the jackknife that leaves out each unit. For a series, a part is a run of times."""
        parts = min(max(self.size // (self.block_length or 1), 2), JACKKNIFE_PARTS)
        labels = np.arange(self.size) * parts // self.size
        return labels if self.block_length else np.random.default_rng(self.seed).permutation(labels)

    def leave_out(self, part: int) -> Ints:
        return self._rows_of(np.flatnonzero(self.parts != part))

    def _rows_of(self, drawn: Ints) -> Ints:
        if self.units is None:
            return drawn
        order, sizes, ends = self._members
        taken = sizes[drawn]
        rows: Ints = order[np.arange(taken.sum()) + np.repeat(ends[drawn] - np.cumsum(taken), taken)]
        return rows

    @cached_property
    def _members(self) -> tuple[Ints, Ints, Ints]:
        units = np.asarray(self.units)
        return np.argsort(units, kind="stable"), (sizes := np.bincount(units)), np.cumsum(sizes)


@dataclass(frozen=True, repr=False)
class Bootstrap(Summarised):
    """The result of `bootstrap`."""

    estimate: pd.Series
    """The statistics of the table itself."""
    replicates: pd.DataFrame
    """A row for each resample, with NaN where it does not determine a statistic."""
    scheme: Scheme
    jackknife: Callable[[], Floats] = field(compare=False)

    def table(self, level: float = 0.95, method: Method = "percentile") -> pd.DataFrame:
        """Return each statistic's `estimate`, `std_error`, `bias`, and its interval, `conf_low` to `conf_high`.

        `method="bca"` corrects the percentiles for bias and skewness (Efron 1987), for up to 200 more fits.
        """
        check_number("level", level, 0, 1, strict=True)
        check_choice("method", method, ("percentile", "bca"))
        tails = np.tile([(1 - level) / 2, (1 + level) / 2], (len(self.estimate), 1))
        if method == "bca":
            tails = self._corrected(tails)
        ends = np.full(tails.shape, np.nan)
        for j, values in enumerate(self.replicates.to_numpy().T):
            if np.isfinite(tails[j]).all() and len(values := values[~np.isnan(values)]):
                ends[j] = np.quantile(values, tails[j], method="weibull")  # The (B + 1)·p-th, as in R's boot.
        spread, mean = self.replicates.std().to_numpy(), self.replicates.mean().to_numpy()
        columns = {"estimate": self.estimate.to_numpy(), "std_error": spread, "bias": mean - self.estimate.to_numpy()}
        return pd.DataFrame(columns | {"conf_low": ends[:, 0], "conf_high": ends[:, 1]}, index=self.estimate.index)

    @cached_property
    def _acceleration(self) -> Floats:
        left_out = pd.DataFrame(self.jackknife())
        influence = left_out.mean() - left_out
        return np.asarray(((influence**3).sum() / (6 * (influence**2).sum() ** 1.5)).fillna(0))

    def _corrected(self, tails: Floats) -> Floats:
        values, estimate = self.replicates.to_numpy(), self.estimate.to_numpy()
        with np.errstate(divide="ignore", invalid="ignore"):
            usable = np.isfinite(values).sum(axis=0)
            below = ((values < estimate).sum(axis=0) + (values == estimate).sum(axis=0) / 2) / usable
            bias = ndtri(below)[:, None]
            shifted = bias + ndtri(tails)
            stretch = 1 - self._acceleration[:, None] * shifted
            corrected: Floats = np.where(stretch > 0, ndtr(bias + shifted / stretch), np.nan)
            extreme = ~(np.minimum(corrected, 1 - corrected).min(axis=1) * (usable + 1) >= 1) & (usable > 0)
        if extreme.any():
            warn(
                f"The BCa interval of {listing(_names(self.estimate.index[extreme]))} reaches past the replicates: "
                'raise n_resamples, or use method="percentile".'
            )
        return corrected

    def plot(self, names: Iterable[object] | None = None, level: float = 0.95, method: Method = "percentile") -> Figure:
        """Draw the replicates of some statistics (default: the first 12), with their estimates and intervals."""
        table = self.table(level, method)
        at = np.flatnonzero(table["std_error"].notna())[:MAX_PANELS]
        if names is not None:
            wanted = [names] if isinstance(names, str) else list(names)
            for name in wanted:
                check_choice("Each name", name, table.index.tolist())
            at = table.index.get_indexer_for(wanted)
        if not len(at):
            raise OptionError("There is no statistic to plot.")
        return bootstrap_figure(self.replicates.iloc[:, at], table.iloc[at], _interval_name(level, method))

    def summary(self, level: float = 0.95, method: Method = "percentile") -> Summary:
        facts = {"Resamples": f"{len(self.replicates):,} of {self.scheme}", "Intervals": _interval_name(level, method)}
        return Summary("Bootstrap", [facts, self.table(level, method)])


def _interval_name(level: float, method: Method) -> str:
    return f"{100 * level:g}% {'BCa' if method == 'bca' else method}"


def _names(index: pd.Index) -> list[str]:
    return [" ".join(map(str, name)) if isinstance(name, tuple) else str(name) for name in index]


def collect(estimate: pd.Series, values: Floats, scheme: Scheme, jackknife: Callable[[], Floats]) -> Bootstrap:
    """Return the result, with a warning if some resamples gave no value. Where most gave none, none are used."""
    values = np.where(np.isfinite(values) & np.isfinite(estimate.to_numpy()), values, np.nan)
    lost = np.isnan(values).sum(axis=0) * np.isfinite(estimate.to_numpy())
    if lost.any():
        warn(
            f"Up to {lost.max():,} of the {len(values):,} resamples gave no value for "
            f"{listing(_names(estimate.index[lost > 0]))}, and were left out, so the spread may be too small. "
            "Merge rare levels or classes; if classes are nearly separated, use Logistic(firth=True)."
        )
    values[:, lost > len(values) / 2] = np.nan
    return Bootstrap(estimate, pd.DataFrame(values, columns=estimate.index), scheme, jackknife)
