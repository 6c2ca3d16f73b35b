"""The kernels of gradient boosting: trees grown best first on histograms (Friedman 2001; Ke et al. 2017).

Gradients are held in fixed point, so that sums are exact. A node's histogram is then exactly its parent's less its
sibling's, and the rows can be cut into a shard for each thread without changing the result. A bin is two
integers: the sum of gradients, and the sum of curvatures with the number of rows in its low bits.

`_plan` does what is serial and names the next job, and `work` does that job on one shard's rows.
"""

from typing import NamedTuple

import numpy as np

from fhat.core.arrays import Array, Floats, Ints
from fhat.core.kernel import kernel
from fhat.numerics.trees.bins import Bins
from fhat.numerics.trees.trees import BOTH, LEAF, LEFT, RIGHT, Nodes

GAUSSIAN, POISSON, BINOMIAL, MULTINOMIAL = range(4)
IDLE, MEANS, ROOT, DIVIDE, APPLY = range(5)
"""The jobs: find the fitted means, tally the root, divide a leaf and tally its smaller half, add a tree's values."""
JOB, TREE, LAST_TREE, NODES, SUBSETS, LEAVES, PARENT, SMALLER = range(8)
"""The entries of `Growth.state`."""
NODE, GRADIENT, CURVATURE, COLUMN, CUT, GAP = range(6)
"""What is known of a leaf: its node and sums, and its best split."""

MAX_STEP = 4.0  # On the scale of a logarithm, a longer Newton step is not to be trusted.
BLOCK = 512


class Settings(NamedTuple):
    family: int
    max_leaves: int
    min_leaf: int
    count_bits: int
    seed: int
    learning_rate: float
    subsample: float
    ridge: float
    small_job: int
    """A job of fewer cells is over before a thread has woken."""


class Cases(NamedTuple):
    """The training rows."""

    codes: Array
    """Row after row, as is `narrow`. One of them is empty."""
    narrow: Array
    y: Floats
    weights: Floats
    scores: Floats
    """Output × row, as are the `means`."""
    means: Floats
    gradients: Ints
    rows: Array
    """Each shard's rows, leaf by leaf; then as much spare room."""
    spans: Ints
    """Shard × leaf × where its rows start and end. The last leaf is the whole shard."""
    peaks: Floats
    """Each shard's greatest gradient and curvature."""
    squares: Ints
    gathered: Ints


class Growth(NamedTuple):
    """The tree that is growing."""

    state: Ints
    units: Floats
    """What 1 stands for in a gradient and in a curvature; the gain of one contrast by chance."""
    histograms: Ints
    """One for each leaf, and one for each shard but the first."""
    leaves: Ints
    gains: Floats
    values: Floats
    sides: Array
    ranks: Ints
    keys: Floats
    importance: Floats


@kernel(lean=True)
def run(bins: Bins, cases: Cases, settings: Settings, growth: Growth, nodes: Nodes, roots: Ints) -> bool:
    """Grow the trees until a job is worth sharing among threads. Return whether one is waiting."""
    shards, p = len(cases.spans), len(bins.is_factor)
    while _plan(bins, cases, settings, growth, nodes, roots):
        cells, state, mask = len(cases.y) * p, growth.state, (1 << settings.count_bits) - 1
        if state[JOB] == DIVIDE:  # Both halves are moved, and the smaller is tallied.
            small, large = growth.leaves[state[LEAVES] - 1, CURVATURE], growth.leaves[state[PARENT], CURVATURE]
            cells = (small & mask) * (p + 2) + (large & mask) * 2
        if shards > 1 and cells >= settings.small_job:
            return True
        for shard in range(shards):
            work(bins, cases, settings, growth, shard)
    return False


@kernel(lean=True)
def work(bins: Bins, cases: Cases, settings: Settings, growth: Growth, shard: int) -> None:
    """Do the current job on one shard."""
    state, spans, rows = growth.state, cases.spans[shard], cases.rows[0]
    job, output, start, end = state[JOB], state[TREE] % len(cases.scores), spans[-1, 0], spans[-1, 1]
    if job == MEANS:
        _means(cases.y, cases.weights, cases.scores, cases.means, settings.family, start, end, cases.peaks[shard])
        return
    if job == APPLY:
        scores = cases.scores[output]
        for leaf in range(state[LEAVES]):
            value = growth.values[leaf]
            for row in rows[spans[leaf, 0] : spans[leaf, 1]]:
                scores[row] += value
        return
    new = state[LEAVES] - 1
    if job == ROOT:
        y, weights, means, gradients = cases.y, cases.weights, cases.means[output], cases.gradients
        per_gradient, per_curvature, squares = 1 / growth.units[0], 1 / growth.units[1], 0
        per_square, salt = (
            1 / (1 << 61 - settings.count_bits),
            settings.seed + state[TREE] // len(cases.scores) * len(y),
        )
        for i in range(np.uint32(start), np.uint32(end)):
            gradient, curvature = _derivatives(y[i], weights[i], means[i], settings.family, output)
            used = settings.subsample == 1 or _uniform(salt + np.int64(i)) < settings.subsample
            gradient *= per_gradient * used
            rows[i], gradients[i, 0] = i, int(gradient)
            gradients[i, 1] = used * (max(int(curvature * per_curvature), 1) << settings.count_bits | 1)
            squares += int(gradient * gradient * per_square)
        spans[0, 0], spans[0, 1], cases.squares[shard] = start, end, squares
    else:
        parent, small = state[PARENT], state[SMALLER]
        start, end = spans[parent, 0], spans[parent, 1]
        j, spare = growth.leaves[new, COLUMN], cases.rows[1, start:end]
        if len(cases.narrow):
            middle = start + _partition(rows[start:end], bins.narrow[j], growth.sides, spare)
        else:
            middle = start + _partition(rows[start:end], bins.codes[j], growth.sides, spare)
        spans[new, small], spans[new, 1 - small] = spans[parent, small], middle
        spans[parent, small] = middle
    if new + 1 < settings.max_leaves:
        histogram = growth.histograms[settings.max_leaves + shard - 1 if shard else new]
        own, gathered = rows[spans[new, 0] : spans[new, 1]], cases.gathered[shard]
        if len(cases.narrow):
            _tally(cases.narrow, bins.starts, own, cases.gradients, histogram, gathered)
        else:
            _tally(cases.codes, bins.starts, own, cases.gradients, histogram, gathered)


@kernel(inner=True)
def _uniform(key: int) -> float:
    """Hash a key to a uniform number, with the mixer of SplitMix64 (Steele, Lea and Flood 2014)."""
    bits = np.uint64(key) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return float(bits >> np.uint64(11)) / 2.0**53


@kernel(inner=True)
def _derivatives(y: float, weight: float, mean: float, family: int, output: int) -> tuple[float, float]:
    """Return the log likelihood's slope, and its curvature, in one row's score."""
    target = 1.0 * (y == output) if family == MULTINOMIAL else y
    variance = 1.0 if family == GAUSSIAN else mean if family == POISSON else mean * (1 - mean)
    return weight * (target - mean), weight * variance


@kernel(inner=True)
def _means(
    y: Floats, weights: Floats, scores: Floats, means: Floats, family: int, start: int, end: int, peaks: Floats
) -> None:
    steepest = sharpest = 1e-200
    if family == MULTINOMIAL:
        for i in range(np.uint32(start), np.uint32(end)):
            top, total = -np.inf, 0.0
            for k in range(len(scores)):
                top = max(top, scores[k, i])
            for k in range(len(scores)):
                means[k, i] = np.exp(scores[k, i] - top)
                total += means[k, i]
            for k in range(len(scores)):
                means[k, i] /= total
    else:
        for i in range(np.uint32(start), np.uint32(end)):
            score = scores[0, i]
            means[0, i] = (
                score if family == GAUSSIAN else np.exp(score) if family == POISSON else 1 / (1 + np.exp(-score))
            )
    for k in range(len(scores)):
        for i in range(np.uint32(start), np.uint32(end)):
            gradient, curvature = _derivatives(y[i], weights[i], means[k, i], family, k)
            steepest, sharpest = max(steepest, abs(gradient)), max(sharpest, curvature)
    peaks[0], peaks[1] = steepest, sharpest


@kernel(inner=True)
def _partition(rows: Array, codes: Array, sides: Array, spare: Array) -> int:
    moved = 0
    for i in range(len(rows)):
        row = rows[i]
        rows[np.uint32(i - moved)] = spare[np.uint32(moved)] = row
        moved += sides[codes[row]]
    tail = rows[len(rows) - moved :]
    for i in range(moved):
        tail[i] = spare[i]
    return len(rows) - moved


@kernel(inner=True)
def _tally(codes: Array, starts: Ints, rows: Array, gradients: Ints, histogram: Ints, gathered: Ints) -> None:
    """Take a block of rows through four columns at a time, whose bins then stay in the fastest cache."""
    for i in range(len(histogram)):
        histogram[i] = 0
    p, one = len(starts) - 1, np.uint64(1)
    for first in range(0, len(rows), BLOCK):
        block = rows[first : first + BLOCK]
        for i in range(len(block)):  # In so tight a loop the reads from memory overlap, so it fetches the codes too.
            row = block[i]
            gathered[0, i], gathered[1, i] = gradients[row, 0], gradients[row, 1]
            gathered[2, i] = codes[np.uint64(row * p)] + codes[np.uint64(row * p + p - 1)]
        for j in range(0, p - 3, 4):
            four, a, b = codes[j:], histogram[2 * starts[j] :], histogram[2 * starts[j + 1] :]
            c, d = histogram[2 * starts[j + 2] :], histogram[2 * starts[j + 3] :]
            for i in range(len(block)):
                at, gradient, curvature = np.uint64(block[i] * p), gathered[0, i], gathered[1, i]
                in_a, in_b, in_c, in_d = four[at], four[at + one], four[at + np.uint64(2)], four[at + np.uint64(3)]
                _add(a, in_a, gradient, curvature)
                _add(b, in_b, gradient, curvature)
                _add(c, in_c, gradient, curvature)
                _add(d, in_d, gradient, curvature)
        for j in range(p - p % 4, p):
            a = histogram[2 * starts[j] :]
            for i in range(len(block)):
                _add(a, codes[np.uint64(block[i] * p + j)], gathered[0, i], gathered[1, i])


@kernel(inner=True)
def _add(column: Ints, code: int, gradient: int, curvature: int) -> None:
    column[np.uint64(2 * code)] += gradient
    column[np.uint64(2 * code + 1)] += curvature


@kernel(inner=True)
def _plan(bins: Bins, cases: Cases, settings: Settings, growth: Growth, nodes: Nodes, roots: Ints) -> bool:
    """Take in the job just done and set the next. Return whether there is one."""
    state, units, histograms, leaves, gains, values, sides, ranks, keys, importance = growth
    job, bits = state[JOB], settings.count_bits
    if job in (IDLE, APPLY):
        state[TREE] += job == APPLY
        state[JOB] = IDLE if state[TREE] == state[LAST_TREE] else ROOT if state[TREE] % len(cases.scores) else MEANS
        state[LEAVES] = 1
        return bool(state[JOB] != IDLE)
    if job == MEANS:
        units[0] = units[1] = 0.0
        for shard in range(len(cases.peaks)):
            units[0] = max(units[0], cases.peaks[shard, 0] / (1 << 61 - bits))
            units[1] = max(units[1], cases.peaks[shard, 1] / (1 << 62 - 2 * bits))
        state[JOB] = ROOT
        return True

    new, parent, ridge = state[LEAVES] - 1, state[PARENT], settings.ridge / units[1]
    fresh, is_full = histograms[new], state[LEAVES] == settings.max_leaves
    for shard in range(0 if is_full else len(cases.peaks) - 1):
        other = histograms[settings.max_leaves + shard]
        for b in range(len(fresh)):
            fresh[b] += other[b]
    if job == ROOT:
        roots[state[TREE] - state[LAST_TREE]], leaves[0, NODE] = state[NODES], state[NODES]
        state[NODES] += 1
        gradient = curvature = squares = 0
        for b in range(bins.starts[1]):
            gradient, curvature = gradient + fresh[2 * b], curvature + fresh[2 * b + 1]
        for shard in range(len(cases.squares)):
            squares += cases.squares[shard]
        leaves[0, GRADIENT], leaves[0, CURVATURE] = gradient, curvature
        units[2] = float(squares) * (1 << 61 - bits) / max(curvature >> bits, 1)
    elif not is_full:
        other = histograms[parent]
        for b in range(len(fresh)):
            other[b] -= fresh[b]
    for turn in range(1 if job == ROOT else 2):
        leaf = parent if turn else new
        node = leaves[leaf, NODE]
        step = leaves[leaf, GRADIENT] / max((leaves[leaf, CURVATURE] >> bits) + ridge, 1.0) * units[0] / units[1]
        values[leaf] = settings.learning_rate * (
            step if settings.family == GAUSSIAN else min(max(step, -MAX_STEP), MAX_STEP)
        )
        nodes.column[node], nodes.left[node], nodes.threshold[node] = LEAF, 0, 0.0
        nodes.gap[node], nodes.share[node], nodes.value[node, 0] = BOTH, 0.0, values[leaf]
        gains[leaf] = (
            0.0 if is_full else _search(bins, histograms[leaf], leaves[leaf], settings, ridge, units[2], ranks, keys)
        )

    parent = 0
    for leaf in range(state[LEAVES]):
        parent = leaf if gains[leaf] > gains[parent] else parent
    if is_full or gains[parent] <= 0:
        state[JOB] = APPLY
        return True
    importance[leaves[parent, COLUMN]] += gains[parent] * units[0] / units[1] * units[0]
    _split(bins, histograms[parent], leaves[parent], leaves[new + 1], bits, ridge, nodes, state, sides, ranks, keys)
    state[JOB], state[PARENT], state[LEAVES] = DIVIDE, parent, new + 2
    return True


@kernel(inner=True)
def _search(
    bins: Bins, histogram: Ints, leaf: Ints, settings: Settings, ridge: float, noise: float, ranks: Ints, keys: Floats
) -> float:
    """Note a leaf's best split, and return its gain: the sum of gradient²/curvature over its halves, less its own."""
    bits, least, gradient, curvature = settings.count_bits, settings.min_leaf, leaf[GRADIENT], leaf[CURVATURE]
    mask = (1 << bits) - 1
    most, weight = (curvature & mask) - least, float(curvature >> bits) + 2 * ridge
    if most < least:
        return 0.0
    own = float(gradient) ** 2 / (weight - ridge)
    best, floor = 0.0, 1e-12 * own
    for j in range(len(bins.is_factor)):
        column = histogram[2 * bins.starts[j] : 2 * bins.starts[j + 1]]
        by_level, size, trust = bins.is_factor[j], len(column) // 2, 1.0
        if by_level:
            size = _order_levels(column, bits, ridge, ranks, keys)
        if bins.is_wide[j]:  # As in `splitting._trust`.
            between = -(float(gradient) ** 2) / (curvature >> bits)
            for r in range(size):
                between += float(column[2 * ranks[r]]) ** 2 / (column[2 * ranks[r] + 1] >> bits)
            chance = noise * (size - 1 + 3 * np.sqrt(2.0 * (size - 1)))
            if between <= chance:
                continue
            trust = 1 - chance / between
        has_gap = column[1] > 0
        for first in range(1 + (has_gap and not by_level)):  # The gaps' bin is the first: to skip it sends them right.
            bar, cut, left_gradient, left_curvature = own + max(best, floor) / trust + floor, -1, 0, 0
            for r in range(first, size - 1):
                b = np.uint64(2 * (ranks[np.uint64(r)] if by_level else r))
                left_gradient += column[b]
                left_curvature += column[b + np.uint64(1)]
                if left_curvature & mask > most:
                    break
                near, far = float(left_gradient), float(gradient - left_gradient)
                left = float(left_curvature >> bits) + ridge
                right = weight - left
                score, product = near * near * right + far * far * left, left * right
                if (score > bar * product) & (left_curvature & mask >= least) & (product > 0):
                    bar, cut = score / product * (1 + 1e-14), r
            if cut >= 0:
                best, leaf[COLUMN], leaf[CUT], leaf[GAP] = (bar - own) * trust, j, cut, first if has_gap else BOTH
    return best


@kernel(inner=True)
def _order_levels(column: Ints, bits: int, ridge: float, ranks: Ints, keys: Floats) -> int:
    """Put the bins that hold rows in the order of their Newton steps, by Shell's sort. Return their number."""
    size = 0
    for b in range(len(column) // 2):
        if column[2 * b + 1]:
            ranks[size], keys[b], size = b, column[2 * b] / ((column[2 * b + 1] >> bits) + ridge), size + 1
    stride = size
    while stride > 1:
        stride = (stride + 1) // 3 | 1
        for r in range(stride, size):
            at = r
            while at >= stride and keys[ranks[at - stride]] > keys[ranks[at]]:
                ranks[at], ranks[at - stride], at = ranks[at - stride], ranks[at], at - stride
    return size


@kernel(inner=True)
def _split(
    bins: Bins,
    histogram: Ints,
    leaf: Ints,
    new: Ints,
    bits: int,
    ridge: float,
    nodes: Nodes,
    state: Ints,
    sides: Array,
    ranks: Ints,
    keys: Floats,
) -> None:
    """Make a leaf's best split. Its smaller half becomes the `new` leaf, and the larger keeps its place."""
    node, j, cut, gap, mask = leaf[NODE], leaf[COLUMN], leaf[CUT], leaf[GAP], (1 << bits) - 1
    base, size = bins.starts[j], bins.starts[j + 1] - bins.starts[j]
    column = histogram[2 * base : 2 * (base + size)]
    for b in range(size):
        sides[b] = b > cut
    if bins.is_factor[j]:
        for r in range(_order_levels(column, bits, ridge, ranks, keys)):
            sides[ranks[r]] = r > cut
        gap, first = np.int64(sides[0]) if column[1] else BOTH, state[SUBSETS]
        for b in range(1, size):
            if column[2 * b + 1]:
                state[SUBSETS] += 1
                nodes.subsets[state[SUBSETS]] = 2 * int(bins.low[base + b]) + sides[b]
        nodes.threshold[node], nodes.subsets[first] = first, state[SUBSETS] - first
        state[SUBSETS] += 1
    else:
        above = cut + 1
        while above < size - 1 and not column[2 * above + 1]:
            above += 1
        low, high = bins.high[base + cut], bins.low[base + above]
        nodes.threshold[node] = low / 2 + high / 2 if low / 2 + high / 2 < high else low
        for b in range(cut + 1, above):  # Rows outside the subsample may lie here.
            sides[b] = bins.low[base + b] > nodes.threshold[node]
        sides[0] = gap == RIGHT
    gradient = curvature = 0
    for b in range(size):
        gradient, curvature = gradient + column[2 * b] * (1 - sides[b]), curvature + column[2 * b + 1] * (1 - sides[b])
    share, child = (curvature & mask) / (leaf[CURVATURE] & mask), state[NODES]
    nodes.column[node], nodes.left[node], nodes.gap[node], nodes.share[node] = j, child, gap, share
    small = LEFT if share <= 0.5 else RIGHT
    if small == RIGHT:
        gradient, curvature = leaf[GRADIENT] - gradient, leaf[CURVATURE] - curvature
    new[NODE], new[GRADIENT], new[CURVATURE], new[COLUMN] = child + small, gradient, curvature, j
    leaf[NODE], leaf[GRADIENT], leaf[CURVATURE] = (
        child + 1 - small,
        leaf[GRADIENT] - gradient,
        leaf[CURVATURE] - curvature,
    )
    state[NODES], state[SMALLER] = child + 2, small
