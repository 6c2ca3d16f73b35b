"""Growing a lone tree, or a batch of a forest's trees."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fhat.core import parallel
from fhat.core.arrays import Array, Floats, Ints
from fhat.core.memory import require_memory
from fhat.numerics.trees.bins import Bins
from fhat.numerics.trees.splitting import GAIN, NODES, SUBSETS, SUMS, WAITING, WEIGHT, Room, Rules, Sample, grow
from fhat.numerics.trees.trees import Nodes, Trees

ALL_SUBSETS = 10
"""The most levels whose subsets a lone tree tries one by one."""


class Grown(NamedTuple):
    trees: Trees
    notes: Floats
    """For each node: `ROWS`, `WEIGHT`, `GAIN` and `DRAW`."""


def presort(bins: Bins) -> Array:
    """Return the rows in the order of each column."""
    order, rows = np.empty(bins.codes.shape, np.uint32), np.arange(bins.codes.shape[1], dtype=np.uint64)
    for j, codes in enumerate(bins.codes):
        order[j] = np.sort(codes.astype(np.uint64) << np.uint64(32) | rows)  # The rows stay in the low bits.
    return order


def grow_tree(bins: Bins, order: Array, y: Array, weights: Floats, rules: Rules, rows: Ints | None = None) -> Grown:
    """Grow one tree on `rows` (default all), from the `order` that `presort` gave."""
    copies = np.ones(len(y), np.int64) if rows is None else np.bincount(rows, minlength=len(y))
    if rows is not None:
        kept, whole, order = copies > 0, order, np.empty((len(order), np.count_nonzero(copies)), np.uint32)
        for j, column in enumerate(whole):
            np.compress(kept.take(column), column, out=order[j])
    elif rules.max_depth > 1:  # A stump leaves the order as it is.
        order = order.copy()
    return _drive(bins, order, y, weights, rules, [copies], 0)


def grow_trees(bins: Bins, y: Array, weights: Floats, rules: Rules, bags: Sequence[Ints], seed: int) -> Grown:
    """Grow a tree for each of `bags`, which say how many copies of each row it has."""
    return _drive(bins, np.empty((0, 0), np.uint32), y, weights, rules, bags, seed)


def _drive(bins: Bins, order: Array, y: Array, weights: Floats, rules: Rules, bags: Sequence[Ints], seed: int) -> Grown:
    counts = np.array(bags)
    tree, rows = np.nonzero(counts)
    copies, ends, roots = counts[tree, rows].astype(float), np.bincount(tree).cumsum(), np.arange(len(bags))
    size = min(
        2 * min(len(rows), int(copies.sum()) // rules.min_leaf + len(bags)), len(bags) << min(rules.max_depth + 1, 32)
    )
    widest, width = int(np.diff(bins.starts).max(initial=1)), SUMS + rules.outputs
    require_memory(8 * width * (size + 3 * widest), "The tree", "merge rare classes, or raise min_leaf")
    nodes, notes = Nodes.empty(size, rules.outputs, bins.is_factor, 16 * widest + size), np.empty((size, 4))

    stack = np.empty((size, 4), np.int64)
    stack[: len(bags)] = np.column_stack([roots, np.append(0, ends[:-1]), ends, 0 * roots])[::-1]
    cases = np.column_stack([copies, copies * weights[rows], y[rows]])
    state = np.array([len(bags), len(bags), 0, seed])
    sample = Sample(rows.astype(np.uint32), cases, order, np.arange(len(bins.codes)))
    room = Room(
        runs=np.empty((widest, width)),
        steps=np.empty((max(widest, 2**rules.all_subsets), width)),
        tally=np.zeros((widest, width)),
        sums=np.empty((2, width)),
        entries=np.empty((len(y), 4)),
        keys=np.empty(widest),
        marks=np.empty((4, widest), np.uint32),
        seen=np.zeros((2, widest // 64 + 1), np.uint64),
        spare=np.empty((2, len(y)), np.uint32),
    )
    while state[WAITING]:
        parallel.checkpoint()
        if state[SUBSETS] + widest >= len(nodes.subsets):
            nodes = nodes._replace(subsets=np.resize(nodes.subsets, 2 * len(nodes.subsets)))
        grow(bins, sample, Rules(*map(int, rules)), room, nodes, notes, stack, state)
    notes = notes[: state[NODES]]
    nodes.share[: len(notes)] = notes[nodes.left[: len(notes)], WEIGHT] / notes[:, WEIGHT] * (notes[:, GAIN] > 0)
    return Grown(nodes.trees(roots, len(notes), state[SUBSETS]), notes)
