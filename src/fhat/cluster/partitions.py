"""A sample in partitions. All that can be asked of it is a pass: a summary of each partition, merged in a tree."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce, wraps
from typing import Any, TypeAlias, TypeVar, cast

import dask
import numpy as np

from fhat.cluster.clients import explaining_losses
from fhat.core import parallel
from fhat.core.arrays import Array, Ints
from fhat.core.errors import DataError, silence
from fhat.design.formula import Formula
from fhat.design.imputation import Imputation
from fhat.design.sample import Sample

Step: TypeAlias = Callable[[Any], Any]
Function = TypeVar("Function", bound=Callable[..., Any])

FAN_IN = 8


def merge(left: Any, right: Any) -> Any:
    """Merge two summaries: tuples by position, dicts by key, and all else by `+`. None summarises no rows."""
    if left is None or right is None:
        return right if left is None else left
    if isinstance(left, tuple):
        return tuple(map(merge, left, right))
    if isinstance(left, dict):
        return {key: merge(left.get(key), right.get(key)) for key in left | right}
    return left + right


def run_pass(frames: Sequence[Any], recipes: Sequence[Sequence[Step]]) -> Any:
    """Put each delayed frame through its steps, and merge the results. The tree is fixed, so rounding is too."""
    level = [task(partial(follow, steps))(frame) for frame, steps in zip(frames, recipes, strict=True)]
    while len(level) > 1:
        level = [task(_merge_all)(*level[at : at + FAN_IN]) for at in range(0, len(level), FAN_IN)]
    parallel.checkpoint()
    with explaining_losses():
        return level[0].compute()


def task(function: Callable[..., Any]) -> Any:
    """Delay a function. What is bound to it stays whole, where Dask would take an argument's dataclasses apart."""
    return dask.delayed(function, traverse=False)


def follow(steps: Sequence[Step], value: Any) -> Any:
    with parallel.threads(1), silence():  # Dask runs a task on each of a worker's cores.
        return reduce(lambda done, step: step(done), steps, value)


def _merge_all(*summaries: Any) -> Any:
    with parallel.threads(1):
        return reduce(merge, summaries)


def remembered(function: Function) -> Function:
    """Keep a result with the `Partitions` that it is about, so that models which ask the same share the passes."""

    @wraps(function)
    def recall(rows: "Partitions", *arguments: Any) -> Any:
        with rows.memory.setdefault(("lock", function, arguments), threading.Lock()):
            if (function, arguments) not in rows.memory:
                rows.memory[function, arguments] = function(rows, *arguments)
        return rows.memory[function, arguments]

    return cast(Function, recall)


@dataclass(frozen=True, eq=False)
class Partitions:
    """Frames that are read again in each pass, and for each the steps that make it a `Sample`."""

    frames: Sequence[Any]
    recipes: Sequence[tuple[Step, ...]]
    formula: Formula
    factor_columns: tuple[str, ...]
    classes: Array | None
    counts: Ints
    """The usable rows, by partition and class. A regression has one class."""
    dropped: int = 0
    folds: int = 0
    """The number of folds that the rows were dealt into. Each row then has its fold as its `group`."""
    resampled: bool = False
    origin: "tuple[Partitions, int] | None" = None
    """For the training rows of a fold, the dealt rows and that fold."""
    imputation: Imputation | None = None
    """Fill values that are given, and so are not learned from these rows."""
    memory: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return int(self.counts.sum())

    def summarise(self, summary: Callable[[Sample], Any]) -> Any:
        """Make one pass. `summary` sees each partition that has rows, and returns what `merge` takes."""
        unless_empty = lambda sample: summary(sample) if len(sample) else None  # noqa: E731
        return run_pass(self.frames, self.then(unless_empty).recipes)

    def then(self, step: Step | Sequence[Step], **changes: Any) -> "Partitions":
        """Add a step for all the partitions, or one for each."""
        steps = step if isinstance(step, Sequence) else [step] * len(self.frames)
        return replace(self, recipes=[(*old, new) for old, new in zip(self.recipes, steps, strict=True)], **changes)

    @remembered
    def dealt(self, k: int, seed: int) -> "Partitions":
        """Give each row the fold that it would get in memory."""
        if k > len(self):
            raise DataError(f"There are more folds ({k}) than rows ({len(self)}): ask for fewer folds.")
        ends, totals = self.counts.cumsum(axis=0), self.counts.sum(axis=0)
        spans = zip(ends - self.counts, ends, strict=True)
        return self.then([partial(_deal, starts, stops, totals, k, (seed, 0)) for starts, stops in spans], folds=k)

    @remembered
    def fold_counts(self) -> Ints:
        """Count the rows by fold, partition and class."""
        shape = self.folds, self.counts.shape[1]

        def tally(sample: Sample) -> list[Ints]:
            cells = fold_of(sample) * shape[1] + _strata(sample)
            return [np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape)]

        return np.stack(run_pass(self.frames, self.then(tally).recipes), axis=1)

    @remembered
    def training(self, k: int) -> "Partitions":
        """Return the rows outside fold `k`, with only the classes that they have."""
        counts = self.counts - self.fold_counts()[k]
        present = counts.any(axis=0)
        classes = None if self.classes is None else self.classes[present]
        step = lambda sample: with_classes(sample.take(fold_of(sample) != k), classes)  # noqa: E731
        changes = {"dropped": 0, "folds": 0, "resampled": True, "origin": (self, k)}
        return self.then(step, classes=classes, counts=counts[:, present], **changes)

    def drawn(self, size: int, seed: int) -> "Partitions":
        """Return `size` of the rows at random, or all if there are no more. They can be summarised, but not dealt."""
        chosen = draw(self.counts.sum(axis=1), size, seed)
        return self.then([partial(Sample.take, positions=positions) for positions in chosen])


def draw(lengths: Ints, size: int, seed: int | None) -> list[Ints]:
    """Choose `size` rows by their positions in the whole table, and return each partition's share of them."""
    ends = np.cumsum(lengths)
    chosen = np.sort(np.random.default_rng(seed).choice(ends[-1], min(size, ends[-1]), replace=False))
    return [
        own - start for own, start in zip(np.split(chosen, chosen.searchsorted(ends[:-1])), ends - lengths, strict=True)
    ]


def fold_of(sample: Sample) -> Ints:
    return cast(Ints, sample.rows.group)


def with_classes(sample: Sample, classes: Array | None) -> Sample:
    """Number a sample's classes by their places in `classes`."""
    if classes is None or sample.classes is None:
        return sample
    y = np.searchsorted(classes, sample.classes)[sample.y] if len(sample) else np.empty(0, np.int64)
    return replace(sample, y=y, classes=classes)


def _strata(sample: Sample) -> Ints:
    return np.zeros(len(sample), np.int64) if sample.classes is None else sample.y


def _deal(starts: Ints, stops: Ints, totals: Ints, k: int, seed: tuple[int, int], sample: Sample) -> Sample:
    """Compute `resample.folds.deal` for one stretch of each class, by skipping to its keys in the class's stream."""
    strata, labels = _strata(sample), np.empty(len(sample), np.int64)
    if (np.bincount(strata, minlength=len(totals)) != stops - starts).any():
        raise DataError("The table's rows changed between two passes: write it to Parquet, and read that.")
    for stratum in np.flatnonzero(stops > starts).tolist():
        start, stop = int(starts[stratum]), int(stops[stratum])
        first, last = start - start % k, min(stop + -stop % k, int(totals[stratum]))
        keys = np.random.Generator(np.random.PCG64([*seed, stratum]).advance(first)).random(last - first)
        whole = len(keys) - len(keys) % k
        short_run = ((totals[:stratum] % k).sum() + keys[whole:].argsort()) % k
        dealt = np.append(keys[:whole].reshape(-1, k).argsort(axis=1), short_run)
        labels[strata == stratum] = dealt[start - first : stop - first]
    return replace(sample, table=replace(sample.table, rows=replace(sample.rows, group=labels)))
