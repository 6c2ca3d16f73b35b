"""A tree in the user's words: its rules, its diagram and its partition."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fhat.core.arrays import Array, Floats, Ints
from fhat.core.errors import count, listing
from fhat.core.estimator import check_number
from fhat.design.design import Design
from fhat.design.factor import Levels
from fhat.display.figures import Figure, short, thin
from fhat.display.text import number
from fhat.display.trees import Axis, Branch, partition_figure, tree_figure
from fhat.numerics.trees.trees import LEAF, LEFT, RIGHT, Trees

MAX_CELLS = 300
MAX_INDENT = 40


@dataclass(frozen=True)
class Reading:
    tree: Trees
    rows: Ints
    scores: Floats
    names: Sequence[str]
    levels: Sequence[Levels | None]
    response: str
    classes: Array | None

    def lines(self, max_leaves: int | None) -> list[str]:
        """Return a line for each node, under its parent."""
        opened, lines, stack = self._opened(max_leaves), [], [(0, "all", "", "")]
        while stack:
            node, condition, own, below = stack.pop()
            goes_on = " …" if self.tree.column[node] != LEAF and node not in opened else ""
            lines.append(f"{own}{condition}: {self._outcome(node)} ({count(int(self.rows[node]), 'row')}){goes_on}")
            if node in opened:
                name, left = self.names[self.tree.column[node]], int(self.tree.left[node])
                below = below if len(below) <= 3 * MAX_INDENT else "…" + below[4:]
                stack.append((left + 1, f"{name} {self._condition(node, RIGHT)}", below + "└─ ", below + "   "))
                stack.append((left, f"{name} {self._condition(node, LEFT)}", below + "├─ ", below + "│  "))
        return lines

    def diagram(self, max_leaves: int) -> Figure:
        check_number("max_leaves", max_leaves, 1, 200, whole=True)
        opened, leaves = self._opened(max_leaves), np.count_nonzero(self.tree.column == LEAF)
        shades = self.scores if self.classes is None else self.scores.argmax(axis=1)

        def branch(node: int, condition: str) -> Branch:
            if node in opened:
                halves = [branch(self.tree.left[node] + side, self._condition(node, side, 3)) for side in (LEFT, RIGHT)]
                return Branch(condition, short(self.names[self.tree.column[node]], 22), None, halves)
            goes_on = " …" if self.tree.column[node] != LEAF else ""
            label = f"{self._outcome(node, brief=True)}\n{count(int(self.rows[node]), 'row')}{goes_on}"
            return Branch(condition, label, float(shades[node]), [])

        part = f": the top of its {leaves:,} leaves" if len(opened) + 1 < leaves else ""
        return tree_figure(branch(0, ""), f"Tree for {short(self.response)}{part}", self.classes)

    def partition(self, columns: Ints, ranges: Floats, design: Design | None) -> Figure:
        """Draw the leaves in the plane of two columns, with the training rows if the model still has them."""
        across, up = (self._axis(j, *ranges[:, j]) for j in columns)
        centres = np.meshgrid(*((axis.edges[1:] + axis.edges[:-1]) / 2 for axis in (across, up)))
        x = np.zeros((centres[0].size, len(self.names)))
        x[:, columns] = np.column_stack([centre.ravel() for centre in centres])
        cells = self.tree.reach(x)[0].reshape(centres[0].shape)
        shades = self.scores if self.classes is None else self.scores.argmax(axis=1)
        shown = thin(len(design)) if design else None
        points = np.column_stack([design.x[shown][:, columns], design.y[shown]]) if design else np.empty((0, 3))
        return partition_figure(across, up, cells, shades[cells], points, self.response, self.classes)

    def _axis(self, j: int, low: float, high: float) -> Axis:
        if levels := self.levels[j]:
            return Axis(self.names[j], np.arange(-0.5, len(levels.labels), dtype=float), levels.labels)
        margin = 0.03 * (high - low) or 0.5
        cuts = np.unique(self.tree.threshold[(self.tree.column == j) & np.isfinite(self.tree.threshold)])
        cuts = cuts if len(cuts) <= MAX_CELLS else np.linspace(low, high, MAX_CELLS)
        return Axis(self.names[j], np.r_[low - margin, cuts, high + margin], None)

    def _opened(self, max_leaves: int | None) -> set[int]:
        """Return the splits to show: those with the most rows."""
        if max_leaves is not None:
            check_number("max_leaves", max_leaves, 1, whole=True)
        opened: set[int] = set()
        waiting = [(0, 0)]
        while waiting and len(opened) + 1 != max_leaves:
            if self.tree.column[node := heapq.heappop(waiting)[1]] != LEAF:
                opened.add(node)
                for child in (int(self.tree.left[node]), int(self.tree.left[node]) + 1):
                    heapq.heappush(waiting, (-int(self.rows[child]), child))
        return opened

    def _condition(self, node: int, side: int, most: int = 12) -> str:
        levels, threshold = self.levels[self.tree.column[node]], self.tree.threshold[node]
        gap = ["missing"] * int(self.tree.gap[node] == side)
        if levels:
            labels = [short(levels.labels[code], 24 if most < 12 else 200) for code in self.tree.sides(node)[side]]
            return "is " + listing(
                gap + labels if len(labels) > most else labels + gap, most + len(gap), quote=False, last="or"
            )
        if threshold == -np.inf:
            return "is missing" if side == LEFT else "is not missing"
        return " or ".join([f"{'≤' if side == LEFT else '>'} {threshold:.{6 if most < 12 else 14}g}", *gap])

    def _outcome(self, node: int, brief: bool = False) -> str:
        if self.classes is None:
            return number(self.scores[node])
        label, share = self.classes[self.scores[node].argmax()], self.scores[node].max()
        return f"{short(label, 12)}\n{share:.0%}" if brief else f"{label}, {share:.0%}"
