"""Two ways to add trees a round at a time: gradient boosting and AdaBoost."""

import heapq
from dataclasses import replace
from typing import Protocol

import numpy as np

from fhat.core import parallel
from fhat.core.arrays import Array, Bools, Floats
from fhat.core.kernel import frozen
from fhat.core.memory import require_memory
from fhat.numerics.trees import histograms
from fhat.numerics.trees.bins import BINS, bin_columns
from fhat.numerics.trees.growth import ALL_SUBSETS, Grown, grow_tree, presort
from fhat.numerics.trees.histograms import GAUSSIAN, MULTINOMIAL, POISSON, Cases, Growth, Settings
from fhat.numerics.trees.pruning import subtree
from fhat.numerics.trees.splitting import GAIN, SQUARES, Rules
from fhat.numerics.trees.trees import LEAF, Nodes, Trees

EXACT_ROWS = 1024
"""Up to this many rows, every value has its own bin. Larger tables have `BINS` for each numeric column."""
RIDGE = 0.25
"""The greatest curvature that one row's log odds can have."""
_SHARD_CELLS = 2**19  # A thread needs this many cells of the table to be of use.


class Booster(Protocol):
    """A fit that can be carried further. Its scores are `start` plus the values of all its trees."""

    start: Floats
    importance: Floats

    def advance(self, rounds: int) -> Trees:
        """Fit this many more rounds, and return their trees."""


class GradientBooster:
    """Each round adds a tree of Newton steps for each output (Friedman 2001; Friedman, Hastie and Tibshirani 2000)."""

    def __init__(
        self,
        x: Floats,
        is_factor: Bools,
        y: Array,
        weights: Floats,
        offset: Floats | None,
        family: int,
        *,
        max_leaves: int,
        min_leaf: int,
        learning_rate: float,
        subsample: float,
        seed: int,
    ) -> None:
        n = len(x)
        self.bins = bin_columns(x, is_factor, n if n <= EXACT_ROWS else BINS, narrow=True)
        self.start = _best_constant(y, weights, offset, family)
        self.importance = np.zeros(x.shape[1])
        # A leaf's curvature gains that of one row, which keeps a step finite where all its rows are alike.
        ridge = (
            0.0 if family == GAUSSIAN else float(np.mean(weights * y) if family == POISSON else RIDGE * weights.mean())
        )
        leaves = int(max(2, min(max_leaves, n // min_leaf)))
        rate, small_job = float(learning_rate), _SHARD_CELLS // 3
        self.settings = Settings(
            family, leaves, int(min_leaf), n.bit_length(), seed, rate, float(subsample), ridge, small_job
        )
        shards = int(np.clip(x.size // _SHARD_CELLS, 1, parallel.thread_count()))
        self.cases = self._cases(y, weights, offset, shards)
        self.growth = self._growth(shards)

    def _cases(self, y: Array, weights: Floats, offset: Floats | None, shards: int) -> Cases:
        n, scores = len(y), np.repeat(self.start[:, None], len(y), axis=1)
        if offset is not None:
            scores += offset
        spans, cuts = np.zeros((shards, self.settings.max_leaves + 1, 2), np.int64), np.arange(shards + 1) * n // shards
        spans[:, -1] = np.column_stack([cuts[:-1], cuts[1:]])
        return Cases(
            codes=self.bins.codes.T.ravel(),
            narrow=self.bins.narrow.T.ravel(),
            y=frozen(y),
            weights=frozen(weights),
            scores=scores,
            means=np.empty_like(scores),
            gradients=np.empty((n, 2), np.int64),
            rows=np.empty((2, n), np.uint32),
            spans=spans,
            peaks=np.empty((shards, 2)),
            squares=np.empty(shards, np.int64),
            gathered=np.empty((shards, 3, histograms.BLOCK), np.int64),
        )

    def _growth(self, shards: int) -> Growth:
        leaves, size, widest = self.settings.max_leaves, len(self.bins.low), int(np.diff(self.bins.starts).max())
        require_memory(16 * size * (leaves + shards), "The histograms of a tree", "lower max_leaves")
        return Growth(
            state=np.zeros(8, np.int64),
            units=np.empty(3),
            histograms=np.empty((leaves + shards - 1, 2 * size), np.int64),
            leaves=np.zeros((leaves, 6), np.int64),
            gains=np.empty(leaves),
            values=np.empty(leaves),
            sides=np.empty(widest, np.uint8),
            ranks=np.empty(widest, np.int64),
            keys=np.empty(widest),
            importance=self.importance,
        )

    def advance(self, rounds: int) -> Trees:
        cost = (self.cases.y.size * len(self.importance) + self.growth.histograms.size) * len(self.start)
        batch = 1 + 2**26 // cost  # The rounds between two looks for Ctrl-C.
        return Trees.join([self._grow(min(batch, rounds - done)) for done in range(0, rounds, batch)])

    def _grow(self, rounds: int) -> Trees:
        parallel.checkpoint()
        roots, state = np.empty(rounds * len(self.start), np.int64), self.growth.state
        splits = len(roots) * (self.settings.max_leaves - 1)
        levels = int(np.diff(self.bins.starts)[self.bins.is_factor].max(initial=0))
        nodes = Nodes.empty(2 * splits + len(roots), 1, self.bins.is_factor, splits * levels)
        state[histograms.LAST_TREE] += len(roots)
        state[histograms.NODES] = state[histograms.SUBSETS] = 0
        fit, shards = (self.bins, self.cases, self.settings, self.growth), range(len(self.cases.spans))
        while histograms.run(*fit, nodes, roots):
            parallel.each(lambda shard: histograms.work(*fit, shard), shards)
        return nodes.trees(roots, state[histograms.NODES], state[histograms.SUBSETS])


def _best_constant(y: Array, weights: Floats, offset: Floats | None, family: int) -> Floats:
    if family == GAUSSIAN:
        return np.array([np.average(y if offset is None else y - offset, weights=weights)])
    if family == POISSON:
        exposure = weights.sum() if offset is None else weights @ np.exp(offset)
        return np.full(1, np.log(max(float(weights @ y / exposure), 1e-100)))  # A fold may hold nothing but zeros.
    logs: Floats = np.log(np.bincount(y, weights))
    return logs if family == MULTINOMIAL else np.diff(logs)


class AdaBooster:
    """Each round adds a Gini tree's vote, and weighs up the rows that it got wrong (Zhu, Zou, Rosset and Hastie 2009).

    Once a tree is perfect, or no better than guessing, the weights cannot change, and later trees get no vote.
    """

    def __init__(
        self,
        x: Floats,
        is_factor: Bools,
        y: Array,
        weights: Floats,
        *,
        max_leaves: int,
        min_leaf: int,
        learning_rate: float,
        subsample: float,
        seed: int,
    ) -> None:
        self.x, self.y, self.weights, self.classes = x, y, weights / weights.sum(), int(y.max()) + 1
        self.max_leaves, self.learning_rate, self.subsample = max_leaves, learning_rate, subsample
        self.bins = bin_columns(x, is_factor, len(x))
        self.order, self.random = presort(self.bins), np.random.default_rng(seed)
        self.rules = Rules(
            1 if self.classes == 2 else self.classes, SQUARES, min_leaf, max_leaves - 1, x.shape[1], ALL_SUBSETS
        )
        self.start, self.importance = np.zeros(self.classes), np.zeros(x.shape[1])
        self.silent: Trees | None = None

    def advance(self, rounds: int) -> Trees:
        return Trees.join([self.silent or self._round() for _ in range(rounds)])

    def _round(self) -> Trees:
        n, classes = len(self.y), self.classes
        rows = None if self.subsample == 1 else self.random.permutation(n)[: max(1, round(self.subsample * n))]
        grown = grow_tree(self.bins, self.order, self.y, self.weights, self.rules, rows)
        tree = grown.trees if self.max_leaves == 2 else subtree(grown.trees, _best_first(grown, self.max_leaves))[0]
        votes = tree.value.argmax(axis=1) if classes > 2 else (tree.value[:, 0] > 0.5).astype(int)
        wrong = votes[tree.reach(self.x)[0]] != self.y
        error = float(self.weights @ wrong)
        is_useless = error >= 1 - 1 / classes - 1e-12
        odds = (1 - error) / max(error, 1e-10) * (classes - 1)
        alpha = 0.0 if is_useless else self.learning_rate * np.log(odds) / 2
        voting = replace(tree, value=alpha * (votes[:, None] == np.arange(classes)))
        if not wrong.any() or (is_useless and rows is None):
            self.silent = replace(voting, value=0 * voting.value)
        # The floor keeps a row that is always right from vanishing.
        self.weights = np.maximum(self.weights * np.where(wrong, 1, np.exp(-2 * alpha)), 1e-100)
        self.weights /= self.weights.sum()
        columns = tree.column[tree.column != LEAF]
        np.add.at(self.importance, columns, alpha / max(len(columns), 1))
        return voting


def _best_first(grown: Grown, leaves: int) -> Bools:
    """Return the splits that are made if the one that gains most always comes next."""
    tree, splits, waiting = grown.trees, np.zeros(len(grown.notes), bool), [(0.0, 0)]
    for _ in range(leaves - 1):
        if tree.column[node := heapq.heappop(waiting)[1]] == LEAF:
            break
        splits[node] = True
        for child in (tree.left[node], tree.left[node] + 1):
            heapq.heappush(waiting, (-grown.notes[child, GAIN], child))
    return splits
