"""From a `cv=` option to splits that respect the rows' classes, groups, time order and identity."""

import numbers
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from fhat.core.arrays import Array, Bools, ColumnLike, Ints
from fhat.core.errors import DataError, OptionError
from fhat.core.estimator import check_number
from fhat.core.records import record
from fhat.core.storage.archive import Unsaved
from fhat.design.rows import Rows
from fhat.design.sample import Sample
from fhat.resample import given

CV: TypeAlias = Any
"""A number of folds, `"loo"`, a fraction to hold out, `Folds`, fold labels, pairs of rows, or a splitter."""

Seed: TypeAlias = int | None

MANY = 2**20
"""Beyond so many rows or distinct times, the rules need no list of them, and so also serve a table in partitions."""


@record
class Folds:
    """`k` folds, drawn `repeats` times. `group` and `time` are columns, or their names.

    The rows of a group stay in one fold. With `time`, the rows are cut into k + 1 periods, and each period
    but the first is predicted from those before it. Periods hold equal shares of the distinct times, or of the rows if
    there are over 2²⁰ of those times.

    >>> import fhat as fh
    >>> len(fh.cross_validate(fh.OLS("wage ~ age"), fh.datasets.load("Wage"), cv=Folds(3, time="year")).fold_errors)
    3
    """

    k: int = 10
    _: KW_ONLY
    repeats: int = 1
    group: ColumnLike = None
    time: ColumnLike = None


@record
class SomeFolds:
    """Only the last `kept` of `k` folds, where a rough answer will do.

    >>> import fhat as fh
    >>> len(fh.cross_validate(fh.OLS("wage ~ age"), fh.datasets.load("Wage"), cv=SomeFolds(5, 2)).fold_errors)
    2
    """

    k: int
    kept: int


def group_and_time(cv: CV, group: ColumnLike = None, time: ColumnLike = None) -> tuple[ColumnLike, ColumnLike]:
    """Return the group and the time that were given, or else those that `cv` names."""
    if not isinstance(cv, Folds):
        return group, time
    return _agreed("group", group, cv.group), _agreed("time", time, cv.time)


def _agreed(role: str, column: ColumnLike, of_folds: ColumnLike) -> ColumnLike:
    if column is None or of_folds is None or column is of_folds:
        return of_folds if column is None else column
    names = [each if isinstance(each, str) else getattr(each, "name", None) for each in (column, of_folds)]
    if isinstance(column, str) or isinstance(of_folds, str):
        is_same = names[0] == names[1]
    else:
        is_same = np.array_equal(column, of_folds)
    if not is_same:
        raise DataError(f"The rows are given one {role}, and Folds has another: give {role}= only once.")
    return column


@dataclass(frozen=True)
class Splits:
    """Each split's held-out rows. Unless `trains` is given, a split trains on all the others."""

    n: int
    tests: Sequence[Ints] | Ints
    trains: Sequence[Ints] | None = None
    repeats: int = 1

    def __len__(self) -> int:
        return len(self.tests)

    def __getitem__(self, k: int) -> tuple[Ints, Ints]:
        """Return the training rows and the held-out rows of a split."""
        if self.trains is not None:
            return self.trains[k], self.tests[k]
        train = np.ones(self.n, dtype=bool)
        train[self.tests[k]] = False
        return np.flatnonzero(train), self.tests[k]

    def __iter__(self) -> Iterator[tuple[Ints, Ints]]:
        return (self[k] for k in range(len(self)))

    def last(self, k: int) -> "Splits":
        """Return only the last `k` splits. For rows in time order, they are the most telling."""
        trains, tests = zip(*(self[at] for at in range(len(self))[-k:]), strict=True)
        return Splits(self.n, tests, trains)

    @cached_property
    def held_out(self) -> Ints:
        """The held-out rows of one split after another."""
        return self.tests.ravel() if isinstance(self.tests, np.ndarray) else np.concatenate(self.tests)

    @cached_property
    def sizes(self) -> Ints:
        if isinstance(self.tests, np.ndarray):
            return np.full(len(self), self.tests.shape[1])
        return np.array([len(test) for test in self.tests])

    @cached_property
    def split_of(self) -> Ints:
        """The split that each of `held_out` belongs to."""
        return np.repeat(np.arange(len(self)), self.sizes)

    @property
    def is_partition(self) -> bool:
        """Whether each repeat holds out every row once, and trains on the rest."""
        return self.trains is None and len(self.held_out) == self.n * self.repeats

    @property
    def is_leave_one_out(self) -> bool:
        return self.is_partition and len(self) == len(self.held_out)

    def keep_all(self, categories: Sequence[Array]) -> Bools:
        """Return which splits train on every code of each of `categories`. A gap's code, −1, counts as one."""
        whole = np.ones(len(self), dtype=bool)
        for category in categories:
            codes = np.add(category, 1, dtype=np.int64)
            totals = np.bincount(codes)
            present, starts = np.count_nonzero(totals), (codes[self.tests[k][:4096]] for k in range(2))
            if self.is_partition and self.repeats == 1 and all(len(np.unique(start)) == present for start in starts):
                continue  # Two folds each have every code, and every split trains on one of them.
            if self.trains is not None:
                whole &= [np.count_nonzero(np.bincount(codes[train])) == present for train in self.trains]
                continue
            pairs, held = np.unique(self.split_of * len(totals) + codes[self.held_out], return_counts=True)
            whole[pairs[held == totals[pairs % len(totals)]] // len(totals)] = False
        return whole


def split(cv: CV, sample: Sample, seed: Seed = 0) -> Splits:
    """Return the splits that `cv` asks for. Inside a fold, there are as many as its rows or groups allow."""
    rows, strata, seed = sample.rows, sample.response.strata(sample.y), fixed(seed)
    match cv:
        case Folds(k, repeats=repeats):
            return _k_fold(rows, strata, k, repeats, seed)
        case SomeFolds(k, kept):
            splits = _k_fold(rows, strata, k, 1, seed)
            check_number("The number of folds kept", kept, 1, k, whole=True)
            return splits.last(kept)
        case numbers.Integral():
            return _k_fold(rows, strata, int(cv), 1, seed)
        case numbers.Real():
            return _hold_out(rows, strata, float(cv), seed)
        case str() if cv == "loo":
            return _leave_one_out(rows)
        case Unsaved(description):
            raise OptionError(f"cv was {description}, which a saved model does not keep: set cv again to refit.")
        case str() | None:
            pass
        case _ if hasattr(cv, "get_n_splits"):
            return _checked(rows, given.splitter_pairs(cv, sample))
        case [tuple() | list(), *_]:
            return _checked(rows, given.listed_pairs(cv, rows))
        case _ if np.ndim(cv) == 1:
            return _labelled(rows, cv, strata, seed)
    raise OptionError(
        f'cv must be a number of folds, a fraction to hold out, "loo", fold labels, Folds or a splitter, not {cv!r}.'
    )


def fixed(seed: Seed) -> int:
    """Return the seed, or for None a random one."""
    if seed is None:
        return int(np.random.default_rng().integers(2**62))
    check_number("random_state", seed, 0, whole=True)
    return seed


def _units(rows: Rows) -> Ints | None:
    """Number the sets of rows that must stay together: groups, or copies of one row. None if there are none."""
    together = rows.id if rows.group is None else rows.group
    if rows.group is None and (np.diff(together) > 0).all():
        return None
    return np.unique(together, return_inverse=True)[1]


def feasible_folds(k: int, available: int, noun: str, resampled: bool) -> int:
    """Return `k`, or inside a fold as many as there can be."""
    if available < 2 or (k > available and not resampled):
        raise DataError(
            f"There are more folds ({k}) than {noun}s ({available}): "
            + ("ask for fewer folds, or get more data." if available > 1 else "cross-validation needs more data.")
        )
    return min(k, available)


def _k_fold(rows: Rows, strata: Ints | None, k: int, repeats: int, seed: int) -> Splits:
    check_number("The number of folds", k, 2, whole=True)
    check_number("repeats", repeats, 1, whole=True)
    if rows.time is not None:
        refuse_repeats_in_time(repeats)
        k = feasible_folds(k, len(np.unique(rows.time)) - 1, "later time", rows.resampled)
        return _forward(rows, _periods(rows.time, np.arange(1, k + 1) / (k + 1)))
    units = _units(rows)
    available = len(rows) if units is None else int(units.max()) + 1
    k = feasible_folds(k, available, "row" if rows.group is None else "group", rows.resampled)
    strata = np.zeros(len(rows), np.int64) if strata is None else strata
    if units is None:
        draws = [stratified_folds(strata, k, (seed, repeat)) for repeat in range(repeats)]
    else:
        rarest = np.zeros(available, np.int64)
        np.maximum.at(rarest, units, rarity(np.bincount(strata))[strata])
        draws = [group_folds(np.bincount(units), rarest, k, (seed, repeat))[units] for repeat in range(repeats)]
    return Splits(len(rows), [test for labels in draws for test in _members(labels)], repeats=repeats)


def stratified_folds(
    strata: Ints, k: int, seed: tuple[int, ...], before: Ints | None = None, totals: Ints | None = None
) -> Ints:
    """Give each run of k rows of a class one of each fold, in random order.

    A row's fold follows from the seed, its class and its position in that class, however the rows are stored: these
    may be a stretch of a table, which has `totals` of each class, and `before` ahead of the stretch.
    The classes' last, short runs continue one another, so that folds differ in size by one row at most.
    """
    totals = np.bincount(strata) if totals is None else totals
    labels = np.empty(len(strata), np.int64)
    streams, leftovers = np.cumsum(totals > 0) - 1, np.cumsum(totals % k) - totals % k
    for members in _members(strata):
        stratum = strata[members[0]]
        start = 0 if before is None else int(before[stratum])
        stop = start + len(members)
        first, last = start - start % k, min(stop + -stop % k, int(totals[stratum]))
        stream = np.random.PCG64([*seed, streams[stratum]]).advance(int(first))
        keys = np.random.Generator(stream).random(last - first)
        whole = len(keys) - len(keys) % k
        runs = np.append(keys[:whole].reshape(-1, k).argsort(axis=1), (leftovers[stratum] + keys[whole:].argsort()) % k)
        labels[members] = runs[start - first : stop - first]
    return labels


def rarity(totals: Ints) -> Ints:
    """Rank the classes, from the commonest."""
    return np.argsort(np.argsort(-totals, kind="stable"))


def group_folds(sizes: Ints, rarest: Ints, k: int, seed: tuple[int, ...]) -> Ints:
    """Give each group a fold: the largest first, each stratified by the `rarity` of its rarest class."""
    order = np.lexsort((np.random.default_rng(seed).random(len(sizes)), -np.log2(sizes).round()))
    labels = np.empty(len(sizes), np.int64)
    labels[order] = stratified_folds(rarest[order], k, seed)
    return labels


def _members(labels: Ints) -> list[Ints]:
    """Return the rows of each label that occurs, in order."""
    counts = np.bincount(labels)
    order = np.argsort(labels.astype(np.min_scalar_type(len(counts))), kind="stable")
    return [part for part in np.split(order, np.cumsum(counts)[:-1]) if len(part)]


def _periods(time: Ints, shares: Array) -> Ints:
    """Cut at these shares of the distinct times, or if they are `MANY`, of the rows. Rows of one time stay together."""
    times = np.unique(time)
    times = np.sort(time) if len(times) > MANY else times
    return np.searchsorted(times[cuts(len(times), shares)], time, side="right")


def cuts(n: int, shares: Array) -> Ints:
    """Return the positions, among `n` times in order, at which the periods after the first begin."""
    return np.asarray(np.clip(np.round(shares * n), 1, n - 1), np.int64)


def _forward(rows: Rows, period: Ints) -> Splits:
    """Predict each period from those before it, less the groups that it shares with them."""
    tests = _members(period)[1:]
    return _in_order(rows, [np.flatnonzero(period < period[test[0]]) for test in tests], tests)


def rolling_origins(rows: Rows, period: Ints, k: int, horizon: int, gap: int, room: int) -> Splits:
    """Hold out `horizon` periods at a time, and train on those that end `gap` periods before them (Tashman 2000).

    The `k` windows are spread evenly among the last `room`, and the last of all is one of them.
    """
    ends = period.max() - horizon * np.linspace(0, room - 1, k).round()[::-1]
    trains = [np.flatnonzero(period <= end - horizon - gap) for end in ends]
    return _in_order(rows, trains, [np.flatnonzero((period > end - horizon) & (period <= end)) for end in ends])


def _in_order(rows: Rows, trains: Sequence[Ints], tests: Sequence[Ints]) -> Splits:
    if rows.group is not None:
        trains = [
            train[~np.isin(rows.group[train], rows.group[test])] for train, test in zip(trains, tests, strict=True)
        ]
    usable = [(train, test) for train, test in zip(trains, tests, strict=True) if len(train) > 1]
    if not usable:
        raise no_history(rows.group is not None)
    return _listed(len(rows), usable)


def refuse_repeats_in_time(repeats: int) -> None:
    if repeats != 1:
        raise OptionError("Folds in order of time are not random, so they cannot be repeated: leave out repeats=.")


def no_history(grouped: bool) -> DataError:
    both = " that are in other groups: give either group or time, not both" if grouped else ""
    return DataError(f"No period has enough earlier rows to learn from{both}.")


def _hold_out(rows: Rows, strata: Ints | None, share: float, seed: int) -> Splits:
    check_number("The fraction to hold out", share, 0, 1, strict=True)
    if rows.time is not None:
        return _forward(rows, _periods(rows.time, np.array([1 - share])))
    units, strata = _units(rows), np.zeros(len(rows), np.int64) if strata is None else strata
    if units is None and len(rows) > MANY:
        return Splits(len(rows), [np.flatnonzero(hold_out_runs(strata, share, seed))])
    units = np.arange(len(rows)) if units is None else units
    feasible_folds(2, int(units.max()) + 1, "row" if rows.group is None else "group", rows.resampled)
    classes = np.zeros(units.max() + 1, np.int64)
    classes[units] = strata
    return Splits(len(rows), [np.flatnonzero(hold_out(classes, share, seed)[units])])


def hold_out(classes: Ints, share: float, seed: int) -> Bools:
    """Choose a share of the rows or groups. Evenly spaced picks from a shuffle by class give each class its share."""
    order = np.lexsort((np.random.default_rng(seed).random(len(classes)), classes))
    wanted = int(np.clip(round(share * len(order)), 1, len(order) - 1))
    chosen = np.zeros(len(order), bool)
    chosen[order[((np.arange(wanted) + 0.5) * len(order) / wanted).astype(int)]] = True
    return chosen


def hold_out_runs(
    strata: Ints, share: float, seed: int, before: Ints | None = None, totals: Ints | None = None
) -> Bools:
    """Choose a share m/k of `MANY` rows with no shuffle of them all: m evenly spaced ones of k `stratified_folds`."""
    m, k = Fraction(min(max(share, 1e-5), 1 - 1e-5)).limit_denominator(10**5).as_integer_ratio()
    return stratified_folds(strata, k, (seed, 0), before, totals) * m % k < m


def _leave_one_out(rows: Rows) -> Splits:
    if rows.time is not None:
        return _forward(rows, rows.time)
    units = _units(rows)
    if units is None:
        return Splits(len(rows), np.arange(len(rows))[:, None])
    feasible_folds(2, int(units.max()) + 1, "group", rows.resampled)
    return Splits(len(rows), _members(units))


def _labelled(rows: Rows, labels: ColumnLike, strata: Ints | None, seed: int) -> Splits:
    codes = given.fold_codes(labels, rows)
    if codes.max() == 0 and rows.resampled:  # The outer fold took the only other label.
        return _k_fold(rows, strata, 10, 1, seed)
    if codes.max() == 0:
        raise DataError("All the rows have the same fold label: cv needs two or more.")
    given.require_no_leak_between_folds(codes, rows)
    return Splits(len(rows), _members(codes))


def _checked(rows: Rows, pairs: Sequence[given.Pair]) -> Splits:
    splits = _listed(len(rows), pairs)
    for train, test in splits:
        given.require_no_leak(train, test, rows)
    return splits


def _listed(n: int, pairs: Sequence[Sequence[Array]]) -> Splits:
    pairs = [(train, test) for train, test in pairs if len(train) and len(test)]
    if not pairs:
        raise DataError("cv gave no split with rows both to train on and to hold out.")
    trains, tests = ([np.asarray(part, np.int64) for part in parts] for parts in zip(*pairs, strict=True))
    # A repeated splitter holds out every row the same number of times; its folds are not independent.
    times = np.bincount(np.concatenate(tests), minlength=n)
    repeats = int(times[0]) if np.ptp(times) == 0 and len(tests) % times[0] == 0 else 1
    return Splits(n, tests, trains, repeats)
