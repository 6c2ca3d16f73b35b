"""Recursive binary splitting (Breiman, Friedman, Olshen and Stone 1984), for numbers and for classes alike.

In a node, a column is first reduced to *runs*: for each of its bins that occurs, the rows, weight and response that
the bin holds. A lone tree reads them off presorted columns. A forest, which tries few columns at each node,
tallies them instead. One scan then finds the best place to cut a sequence of runs.
"""

from typing import NamedTuple

import numpy as np

from fhat.core.arrays import Array, Floats, Ints
from fhat.core.kernel import Whole, kernel
from fhat.numerics.trees.bins import Bins
from fhat.numerics.trees.trees import BOTH, LEAF, LEFT, RIGHT, Nodes

SQUARES, ENTROPY, ERROR = 0, 1, 2
"""The impurities. The Gini index is the sum of squares of the classes' indicators."""
ROWS, WEIGHT, SUMS = 0, 1, 2
"""The columns of a run."""
GAIN, DRAW = 2, 3
"""With `ROWS` and `WEIGHT`, what is noted of a node: its split's fall in impurity, and one of its rows, at random."""

WAITING, NODES, SUBSETS, SEED = range(4)
"""The state: how much of the stack, the nodes and the subsets is in use, and the random bits."""

_TIE = 1 + 1e-10  # A later split must win by more than rounding, so that ties go to the first whatever the units.
_WORK = 2**25  # The cells that the kernel reads before it returns for Ctrl-C.
_DE_BRUIJN = 0x03F79D71B4CB0A89
_LOWEST_BIT = np.argsort([(_DE_BRUIJN << bit) % 2**64 >> 58 for bit in range(64)]).astype(np.uint32)


class Rules(NamedTuple):
    """How to grow. With one output the response is a number, and with more it is a class's position."""

    outputs: int
    impurity: int
    min_leaf: int
    max_depth: int
    tries: int
    """How many columns, drawn at random, compete for each split."""
    all_subsets: int
    """Up to this many levels in a node, every subset is tried. More are ordered by their means."""


class Sample(NamedTuple):
    """The rows of all the trees, node by node."""

    rows: Array
    cases: Floats
    """For each of those rows: its copies, their weight, and its response."""
    order: Array
    """For a lone tree, the same rows in the order of each column. For a forest it is empty."""
    columns: Ints


class Room(NamedTuple):
    """Scratch space."""

    runs: Floats
    steps: Floats
    tally: Floats
    sums: Floats
    entries: Floats
    keys: Floats
    marks: Array
    seen: Array
    spare: Array


@kernel(lean=True)
def grow(
    bins: Bins, sample: Sample, rules: Rules, room: Room, nodes: Nodes, notes: Floats, stack: Ints, state: Ints
) -> None:
    """Split the nodes on the stack, depth first, until none is left or it is time to return.

    The stack holds each waiting node's position, where its rows start and end, and its depth.
    """
    codes, narrow, starts, low, high, is_factor, is_wide = bins
    all_rows, all_cases, order, columns = sample
    runs, steps, tally, sums, entries, keys, marks, seen, spare = room
    run_bins, sides, best_sides, ranks = marks[0], marks[1], marks[2], marks[3]
    total, presorted, p, work = sums[0], len(order) > 0, len(codes), 0

    while state[WAITING] and work < _WORK and state[SUBSETS] + len(tally) < len(nodes.subsets):
        top = state[WAITING] = state[WAITING] - 1
        node, start, end, depth = stack[top, 0], stack[top, 1], stack[top, 2], stack[top, 3]
        rows, cases = all_rows[start:end], all_cases[start:end]
        floor, noise = _summarise(
            rows, cases, presorted, entries, total, nodes.value[node], notes[node], _random(state)
        )
        nodes.column[node], nodes.left[node], nodes.threshold[node], nodes.gap[node] = LEAF, 0, 0.0, BOTH
        if floor == 0 or depth >= rules.max_depth or total[ROWS] < 2 * rules.min_leaf:
            continue

        best, column, cut, above, gap, levels, varied = floor, LEAF, 0, 0, BOTH, 0, False
        for tried in range(p):
            if tried >= rules.tries and varied:
                break
            if rules.tries < p:
                drawn = tried + int(_random(state) * (p - tried))
                columns[tried], columns[drawn] = columns[drawn], columns[tried]
            j = columns[tried]
            work += len(rows)
            if presorted:
                m = _read_runs(codes[j], order[j, start:end], entries, runs, run_bins)
            else:
                _gather(codes[j], narrow[j], rows, spare[0])
                m = _tally_runs(spare[0, : len(rows)], starts[j + 1] - starts[j], entries, tally, seen, runs, run_bins)
            if m < 2:
                continue
            varied, has_gap = True, run_bins[0] == 0
            if is_factor[j]:
                trust = _trust(runs, m, total, noise) if is_wide[j] else 1.0
                gain = trust * _best_subset(runs, m, sums, rules, floor, steps, keys, ranks, sides) if trust else 0.0
                if gain > best * _TIE:
                    best, column, levels = gain, j, m
                    for r in range(m):
                        best_sides[r] = 2 * run_bins[r] + sides[r]
                continue
            for first in range(1 + has_gap):  # The gaps' run is the first: to skip it sends them right.
                gain, last = _scan(runs, first, m - 1, sums, rules, best)
                if last >= 0:
                    best, column, cut, above = gain, j, run_bins[last], run_bins[last + 1]
                    gap = first if has_gap else BOTH
        if column == LEAF:
            continue

        base, child = starts[column], state[NODES]
        if is_factor[column]:
            has_gap = best_sides[0] < 2
            gap = best_sides[0] if has_gap else BOTH
            nodes.threshold[node], nodes.subsets[state[SUBSETS]] = state[SUBSETS], levels - has_gap
            for r in range(levels):
                sides[best_sides[r] >> 1] = best_sides[r] & 1
                if r >= has_gap:
                    state[SUBSETS] += 1
                    nodes.subsets[state[SUBSETS]] = 2 * int(low[base + (best_sides[r] >> 1)]) + (best_sides[r] & 1)
            state[SUBSETS] += 1
        else:
            middle = high[base + cut] / 2 + low[base + above] / 2
            nodes.threshold[node] = middle if middle < low[base + above] else high[base + cut]

        moved, by_level, wrap = 0, is_factor[column], gap == RIGHT
        _gather(codes[column], narrow[column], rows, spare[0])
        for i in range(len(rows)):
            row, code = rows[i], spare[0, i]
            right = sides[code] == RIGHT if by_level else np.uint32(code - wrap) > cut - wrap  # Less 1, a gap is huge.
            here, there = np.uint32(i - moved), np.uint32(moved)
            rows[here] = spare[0, there] = row
            for k in range(3):
                cases[here, k] = entries[there, k] = cases[i, k]
            moved += int(right)
            if presorted:
                spare[1, row] = right
        kept = len(rows) - moved
        for i in range(moved):
            rows[np.uint32(kept + i)] = spare[0, i]
            for k in range(3):
                cases[np.uint32(kept + i), k] = entries[i, k]
        for j in range(len(order) if depth + 1 < rules.max_depth else 0):
            _partition(order[j, start:end], spare[1], spare[0])

        nodes.column[node], nodes.left[node], nodes.gap[node], notes[node, GAIN] = column, child, gap, best
        stack[top, 0], stack[top, 1], stack[top, 2], stack[top, 3] = child + 1, start + kept, end, depth + 1
        top += 1
        stack[top, 0], stack[top, 1], stack[top, 2], stack[top, 3] = child, start, start + kept, depth + 1
        state[WAITING], state[NODES] = top + 1, child + 2


@kernel(inner=True)
def _random(state: Ints) -> float:
    """Return a uniform number from the high bits of Knuth's linear congruential generator."""
    bits = np.uint64(state[SEED]) * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    state[SEED] = np.int64(bits)
    return float(bits >> np.uint64(11)) / 2.0**53


@kernel(inner=True)
def _summarise(
    rows: Array,
    cases: Floats,
    by_row: bool,
    entries: Floats,
    total: Floats,
    value: Floats,
    notes: Floats,
    chance: float,
) -> tuple[float, float]:
    """Fill in a node's totals, value and notes, and its rows' entries: copies, weight, amount, and whose sum it joins.

    Returns the least gain that is more than rounding (0 if the node is pure), and the gain of one contrast by chance.
    """
    count = weight = shift = 0.0
    origin, is_pure, is_number = cases[0, 2], True, len(value) == 1
    for k in range(len(total)):
        total[k] = 0.0
    for i in range(len(rows)):
        w, y = cases[i, WEIGHT], cases[i, 2]
        count, weight, shift = count + cases[i, ROWS], weight + w, shift + w * (y - origin)
        is_pure &= y == origin
        if not is_number:
            total[SUMS + int(y)] += w
    mean, purity = origin if is_pure else (origin * weight + shift) / weight, 0.0
    for k in range(len(value)):
        value[k] = mean if is_number else total[SUMS + k] / weight
        purity += value[k] * value[k]
    squares, noise, amounts, remaining, drawn = 0.0, 0.0, 0.0, chance * weight, -1
    for i in range(len(rows)):
        w, y, at = cases[i, WEIGHT], cases[i, 2], rows[i] if by_row else np.uint32(i)
        # Numbers are centred in each node, so that a large mean costs no digits.
        amount = w * (y - mean) if is_number else w
        error = amount * (y - mean) if is_number else w * (1 - 2 * value[int(y)] + purity)
        entries[at, ROWS], entries[at, WEIGHT], entries[at, 2] = cases[i, ROWS], w, amount
        entries[at, 3] = SUMS if is_number else SUMS + y
        squares, noise, amounts = squares + error, noise + w * error, amounts + amount
        drawn, remaining = drawn + (remaining >= 0), remaining - w
    if is_number:
        total[SUMS] = amounts
    total[ROWS], total[WEIGHT] = count, weight
    notes[ROWS], notes[WEIGHT], notes[GAIN], notes[DRAW] = count, weight, 0.0, rows[drawn]
    return 0.0 if is_pure else 1e-12 * (squares if is_number else weight), noise / weight


@kernel(inner=True)
def _read_runs(codes: Array, ordered: Array, entries: Floats, runs: Floats, run_bins: Array) -> int:
    m, previous, width = 0, -1, runs.shape[1]
    for row in ordered:
        code = codes[row]
        if code != previous:
            at, previous, m = np.uint32(m), code, m + 1
            run_bins[at], runs[at, ROWS], runs[at, WEIGHT] = code, entries[row, ROWS], entries[row, WEIGHT]
            if width == SUMS + 1:
                runs[at, SUMS] = entries[row, 2]
                continue
            for k in range(SUMS, width):
                runs[at, k] = entries[row, 2] * (k == entries[row, 3])
        else:
            at = np.uint32(m - 1)
            runs[at, ROWS] += entries[row, ROWS]
            runs[at, WEIGHT] += entries[row, WEIGHT]
            runs[at, np.uint32(entries[row, 3])] += entries[row, 2]
    return m


@kernel(inner=True)
def _gather(codes: Array, narrow: Array, rows: Array, gathered: Array) -> None:
    """Fetch the rows' codes in a loop of their own, where the reads from memory overlap."""
    if len(narrow):
        for i in range(len(rows)):
            gathered[i] = narrow[rows[i]]
    else:
        for i in range(len(rows)):
            gathered[i] = codes[rows[i]]


@kernel(inner=True)
def _tally_runs(
    codes: Array, size: int, entries: Floats, tally: Floats, seen: Array, runs: Floats, run_bins: Array
) -> int:
    """Tally the rows by bin. A bit for each bin that occurs lets a small node skip the others, with no sort."""
    width, one, is_small = runs.shape[1], np.uint64(1), len(codes) < size
    for i in range(len(codes)):
        code = codes[i]
        tally[code, ROWS] += entries[i, ROWS]
        tally[code, WEIGHT] += entries[i, WEIGHT]
        tally[code, np.uint32(SUMS if width == SUMS + 1 else entries[i, 3])] += entries[i, 2]
        if is_small:
            seen[0, code >> np.uint64(6)] |= one << np.uint64(code & 63)
    m = words = 0
    if is_small:
        for word in range((size + 63) >> 6):  # Gather the words that have a bit, without a branch to guess.
            bits, seen[0, word] = seen[0, word], 0
            seen[0, np.uint32(words)], seen[1, np.uint32(words)] = bits, 64 * word
            words += bits != 0
        word = 0
        while word < words:
            bits = seen[0, np.uint32(word)]
            rest = seen[0, np.uint32(word)] = bits & (bits - one)
            lowest = _LOWEST_BIT[(bits ^ rest) * np.uint64(_DE_BRUIJN) >> np.uint64(58)]
            run_bins[np.uint32(m)] = seen[1, np.uint32(word)] + lowest
            word, m = word + (rest == 0), m + 1
    else:
        for code in range(size):
            run_bins[np.uint32(m)] = code
            m += tally[code, ROWS] > 0
    for r in range(m):
        code = run_bins[r]
        runs[r, ROWS], runs[r, WEIGHT], runs[r, SUMS] = tally[code, ROWS], tally[code, WEIGHT], tally[code, SUMS]
        tally[code, ROWS] = tally[code, WEIGHT] = tally[code, SUMS] = 0.0
    for k in range(SUMS + 1, width):
        for r in range(m):
            runs[r, k], tally[run_bins[r], k] = tally[run_bins[r], k], 0.0
    return m


@kernel(inner=True)
def _scan(runs: Floats, first: Whole, stop: int, sums: Floats, rules: Rules, best: float) -> tuple[float, int]:
    """Move runs to the left one by one. Return the greatest gain above `best` and the last run moved for it, or −1."""
    count, weight, least, width = sums[0, ROWS], sums[0, WEIGHT], float(rules.min_leaf), runs.shape[1]
    rows, left, last, tiny = 0.0, 0.0, -1, 1e-14 * weight * weight
    if width == SUMS + 1:
        amount, mean, bar = 0.0, sums[0, SUMS] / weight, best * _TIE / weight
        for r in range(first, stop):
            at = np.uint32(r)
            rows, left, amount = rows + runs[at, ROWS], left + runs[at, WEIGHT], amount + runs[at, SUMS]
            square, product = (amount - mean * left) * (amount - mean * left), left * (weight - left)
            if (square > bar * product) & (rows >= least) & (count - rows >= least) & (product > tiny):
                bar, last = square / product * _TIE, r
        return bar * weight / _TIE, last
    whole = 0.0
    for k in range(SUMS, width):
        sums[1, k] = 0.0
        if rules.impurity == ERROR:
            whole = max(whole, sums[0, k])
        elif rules.impurity == ENTROPY and sums[0, k] > 0:
            whole += sums[0, k] * np.log(sums[0, k] / weight)
    for r in range(first, stop):
        rows, left = rows + runs[r, ROWS], left + runs[r, WEIGHT]
        right, fraction, near, far = weight - left, left / weight, 0.0, 0.0
        for k in range(SUMS, width):
            sums[1, k] += runs[r, k]
            here, there = sums[1, k], sums[0, k] - sums[1, k]
            if rules.impurity == SQUARES:
                near += (here - fraction * sums[0, k]) ** 2
            elif rules.impurity == ERROR:
                near, far = max(near, here), max(far, there)
            else:
                near += here * np.log(here / left) if here > 0 else 0.0
                far += there * np.log(there / right) if there > 0 else 0.0
        gain = near / (fraction * right) if rules.impurity == SQUARES else near + far - whole
        if gain > best * _TIE and rows >= least and count - rows >= least and left * right > tiny:
            best, last = gain, r
    return best, last


@kernel(inner=True)
def _best_subset(
    runs: Floats,
    m: int,
    sums: Floats,
    rules: Rules,
    floor: float,
    steps: Floats,
    keys: Floats,
    ranks: Array,
    sides: Array,
) -> float:
    """Return the gain of the best subset of a factor's `m` runs, and write each run's side.

    For one output, the best subset is a cut in the order of the means (Fisher 1958). For more, each is tried in turn.
    """
    best, width = floor, runs.shape[1]
    if m <= rules.all_subsets:
        count = (1 << (m - 1)) - 1
        for step in range(count):  # In a Gray code, each subset is the last with one run more or less.
            r = 0
            while step >> r & 1:
                r += 1
            sign = -1.0 if step >> (r + 1) & 1 else 1.0
            for k in range(width):
                steps[step, k] = sign * runs[r, k]
        best, last = _scan(steps, np.int64(0), count, sums, rules, floor)
        for r in range(m):
            sides[r] = LEFT if ((last + 1) ^ (last + 1) >> 1) >> r & 1 else RIGHT
        return best if last >= 0 else 0.0
    for output in range(SUMS, width):
        if width > SUMS + 1 and sums[0, output] == 0:
            continue
        for r in range(m):
            keys[r], ranks[r] = runs[r, output] / runs[r, WEIGHT], r
        stride = m
        while stride > 1:  # Shell's sort, which compiles in a fraction of the time of NumPy's.
            stride = (stride + 1) // 3 | 1
            for r in range(stride, m):
                moving, at = ranks[r], r
                while at >= stride and keys[ranks[at - stride]] > keys[moving]:
                    ranks[at], at = ranks[at - stride], at - stride
                ranks[at] = moving
        for r in range(m):
            for k in range(width):
                steps[r, k] = runs[ranks[r], k]
        gain, last = _scan(steps, np.int64(0), m - 1, sums, rules, best)
        if last >= 0:
            best = gain
            for r in range(m):
                sides[ranks[r]] = LEFT if r <= last else RIGHT
    return best if best > floor else 0.0


@kernel(inner=True)
def _trust(runs: Floats, m: int, total: Floats, noise: float) -> float:
    """Return the share of the levels' sum of squares that lies beyond chance: its mean plus three deviations."""
    between = 0.0
    for r in range(m):
        for k in range(SUMS, runs.shape[1]):
            between += (runs[r, k] - runs[r, WEIGHT] * total[k] / total[WEIGHT]) ** 2 / runs[r, WEIGHT]
    chance = noise * (m - 1 + 3 * np.sqrt(2.0 * (m - 1)))
    return 1 - chance / between if between > chance else 0.0


@kernel(inner=True)
def _partition(rows: Array, goes_right: Array, spare: Array) -> None:
    """Put the rows that go left first, keeping the order on each side."""
    kept = moved = 0
    for i in range(len(rows)):
        row = rows[i]
        rows[np.uint32(kept)] = spare[np.uint32(moved)] = row
        moved += goes_right[row]
        kept = i + 1 - moved
    tail = rows[kept:]
    for i in range(moved):
        tail[i] = spare[i]
