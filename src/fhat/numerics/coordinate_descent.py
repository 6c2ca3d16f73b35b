"""Coordinate descent for elastic-net paths (Friedman, Hastie and Tibshirani 2010).

Both paths reduce each penalty to a small quadratic problem, solved from a warm start on the active set.
`follow_gram` serves least squares from cross-products alone. `follow_rows` serves every family from the
rows: it takes proximal Newton steps on the columns that pass the strong rule (Tibshirani et al. 2012), and
then checks the optimality conditions of all the others.

The penalty on coefficient j is lam · (l1[j]·|b| + l2[j]·b²/2). An infinite l1[j] keeps it at zero.
"""

import numpy as np

from fhat.core.arrays import Bools, Floats, Ints
from fhat.core.kernel import kernel

GAUSSIAN, BINOMIAL, POISSON, MULTINOMIAL = range(4)

MAX_ROUNDS = 200
MAX_NEWTON_STEPS = 200
SINGULAR = 1e-11  # A pivot this small, beside its diagonal, marks a coordinate that the others determine.
STALE = 0.01  # The Hessian is reused while each step is this much shorter than the last, in squared length.


@kernel(reorder=True)
def _dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@kernel(reorder=True)
def _add_multiple(target: Floats, factor: float, source: Floats) -> None:
    for i in range(len(target)):
        target[i] += factor * source[i]


@kernel
def _sweep(hessian: Floats, slope: Floats, beta: Floats, l1: Floats, l2: Floats, active_only: bool) -> float:
    """Minimise along each coordinate in turn, keeping `slope`, the negative gradient, current."""
    largest = 0.0
    for j in range(len(beta)):
        curvature = hessian[j, j]
        if curvature <= 0 or (active_only and beta[j] == 0):
            continue
        pull = slope[j] + curvature * beta[j]
        excess = abs(pull) - l1[j]
        # The margin keeps a column that only ties with its penalty at exactly zero.
        new = np.copysign(excess, pull) / (curvature + l2[j]) if excess > 1e-12 * l1[j] else 0.0
        change = new - beta[j]
        if change != 0:
            beta[j] = new
            _add_multiple(slope, -change, hessian[j])
            largest = max(largest, (curvature + l2[j]) * change * change)
    return largest


@kernel
def _solve_on_support(hessian: Floats, slope: Floats, beta: Floats, l1: Floats, l2: Floats) -> None:
    """Move towards the exact minimum for the current signs, dropping each coefficient that reaches zero.

    On collinear columns, sweeps find the signs long before they find the values.
    """
    support = np.flatnonzero(beta)
    size = len(support)
    lower = np.zeros((size, size))  # The Cholesky factor. A zero on its diagonal holds that coordinate still.
    for a in range(size):
        j = support[a]
        for b in range(a):
            if lower[b, b] > 0:
                lower[a, b] = (hessian[j, support[b]] - _dot(lower[a, :b], lower[b, :b])) / lower[b, b]
        pivot = hessian[j, j] + l2[j] - _dot(lower[a, :a], lower[a, :a])
        lower[a, a] = np.sqrt(pivot) if pivot > SINGULAR * hessian[j, j] else 0.0

    step = np.zeros(size)
    for _ in range(size):
        for a in range(size):
            j = support[a]
            pull = slope[j] - l2[j] * beta[j] - np.copysign(l1[j], beta[j])
            step[a] = (pull - _dot(lower[a, :a], step[:a])) / lower[a, a] if lower[a, a] > 0 else 0.0
        for a in range(size - 1, -1, -1):
            step[a] = step[a] / lower[a, a] if lower[a, a] > 0 else 0.0
            _add_multiple(step[:a], -step[a], lower[a, :a])

        share, blocker = 1.0, -1
        for a in range(size):
            j = support[a]
            if l1[j] > 0 and step[a] * beta[j] < 0 and -beta[j] / step[a] < share:
                share, blocker = -beta[j] / step[a], a
        for a in range(size):
            j = support[a]
            change = -beta[j] if a == blocker else share * step[a]
            beta[j] += change
            _add_multiple(slope, -change, hessian[j])
        if blocker < 0:
            return
        _drop_from_factor(lower, blocker)


@kernel
def _drop_from_factor(lower: Floats, dropped: int) -> None:
    """Rotate a coordinate's column of a Cholesky factor into the later ones, row by row."""
    cosines, sines = np.ones(len(lower)), np.zeros(len(lower))
    lower[dropped, dropped] = 0.0
    for a in range(dropped + 1, len(lower)):
        carry, lower[a, dropped] = lower[a, dropped], 0.0
        for b in range(dropped + 1, a):
            entry = lower[a, b]
            lower[a, b] = cosines[b] * entry + sines[b] * carry
            carry = cosines[b] * carry - sines[b] * entry
        if lower[a, a] > 0:
            length = np.hypot(lower[a, a], carry)
            cosines[a], sines[a], lower[a, a] = lower[a, a] / length, carry / length, length


@kernel
def _descend(hessian: Floats, slope: Floats, beta: Floats, l1: Floats, l2: Floats, tolerance: float) -> bool:
    """Minimise a penalised quadratic in place, until no coordinate at all can gain `tolerance`."""
    for _ in range(MAX_ROUNDS):
        if _sweep(hessian, slope, beta, l1, l2, False) < tolerance:
            return True
        for _ in range(4 + len(beta) // 8):  # About the cost of one factorisation.
            if _sweep(hessian, slope, beta, l1, l2, True) < tolerance:
                break
        else:
            _solve_on_support(hessian, slope, beta, l1, l2)
    return False


@kernel
def _scaled(values: Floats, factor: float) -> Floats:
    """Multiply, keeping an infinite penalty infinite when the factor is zero."""
    result = values.copy()
    for j in range(len(values)):
        if values[j] < np.inf:
            result[j] *= factor
    return result


@kernel
def follow_gram(
    gram: Floats, slope: Floats, beta: Floats, l1: Floats, l2: Floats, lams: Floats, tolerance: float, out: Floats
) -> bool:
    """Fill `out` with the minimiser at each penalty. `beta` and `slope` are the warm start, and are updated."""
    converged = True
    for k in range(len(lams)):
        converged &= _descend(gram, slope, beta, _scaled(l1, lams[k]), _scaled(l2, lams[k]), tolerance)
        for j in range(len(beta)):
            out[k, j] = beta[j]
    return converged


@kernel
def _evaluate(
    z: Floats,
    y: Floats,
    w: Floats,
    offset: Floats,
    family: int,
    members: Ints,
    beta: Floats,
    mu: Floats,
    residual: Floats,
) -> float:
    """Fill in the means and the weighted residuals; return half the deviance, up to a constant."""
    classes, n = y.shape
    for k in range(classes):
        for i in range(n):
            mu[k, i] = offset[i]
    for a in range(len(members)):
        if beta[a] != 0:
            _add_multiple(mu[members[a] // len(z)], beta[a], z[members[a] % len(z)])

    loss = 0.0
    for i in range(n):
        eta = mu[0, i]
        if w[i] == 0:
            for k in range(classes):
                mu[k, i] = 0.0
        elif family == GAUSSIAN:
            loss += w[i] * (y[0, i] - eta) ** 2 / 2
        elif family == BINOMIAL:
            odds = np.exp(-abs(eta))
            mu[0, i] = (1.0 if eta > 0 else odds) / (1 + odds)
            loss += w[i] * (np.log(1 + odds) + max(eta, 0.0) - y[0, i] * eta)
        elif family == POISSON:
            mu[0, i] = np.exp(eta)
            loss += w[i] * (mu[0, i] - y[0, i] * eta)
        else:
            total = 0.0
            for k in range(classes):
                eta = max(eta, mu[k, i])
            for k in range(classes):
                loss -= w[i] * y[k, i] * (mu[k, i] - eta)
                mu[k, i] = np.exp(mu[k, i] - eta)
                total += mu[k, i]
            loss += w[i] * np.log(total)
            for k in range(classes):
                mu[k, i] /= total
        for k in range(classes):
            residual[k, i] = w[i] * (y[k, i] - mu[k, i])
    return loss


@kernel(reorder=True)
def _extend_hessian(z: Floats, w: Floats, mu: Floats, family: int, members: Ints, known: Floats) -> Floats:
    """Return the Hessian over `members` at the means `mu`, of which `known` is the leading block."""
    size, n = len(members), len(w)
    hessian, weighted = np.empty((size, size)), np.empty((len(mu), n))
    for a in range(size):
        if a < len(known):
            for b in range(len(known)):
                hessian[a, b] = known[a, b]
            continue
        own, column = members[a] // len(z), z[members[a] % len(z)]
        for k in range(len(mu)):
            for i in range(n):
                if family == GAUSSIAN:
                    curvature = 1.0
                elif family == POISSON:
                    curvature = mu[0, i]
                else:
                    curvature = mu[own, i] * ((k == own) - mu[k, i])
                weighted[k, i] = w[i] * curvature * column[i]
        for b in range(a + 1):
            hessian[a, b] = hessian[b, a] = _dot(weighted[members[b] // len(z)], z[members[b] % len(z)])
    return hessian


@kernel
def _penalty(beta: Floats, l1: Floats, l2: Floats) -> float:
    total = 0.0
    for j in range(len(beta)):
        total += l1[j] * abs(beta[j]) + l2[j] * beta[j] ** 2 / 2
    return total


@kernel
def _pick(values: Floats, members: Ints, factor: float) -> Floats:
    picked = np.empty(len(members))
    for a in range(len(members)):
        picked[a] = factor * values[members[a]]
    return picked


@kernel
def _admit(slope: Floats, beta: Floats, l1: Floats, bar: float, order: Ints, inside: Bools, size: int) -> int:
    """Add to the working set what is non-zero, unpenalised, or pulled harder than `bar`; return its size."""
    for j in range(len(slope)):
        if not inside[j] and l1[j] < np.inf and (beta[j] != 0 or l1[j] == 0 or abs(slope[j]) > bar * l1[j]):
            order[size], inside[j] = j, True
            size += 1
    return size


@kernel
def follow_rows(
    z: Floats,
    y: Floats,
    w: Floats,
    offset: Floats,
    family: int,
    slope: Floats,
    beta: Floats,
    l1: Floats,
    l2: Floats,
    lams: Floats,
    tolerance: float,
    out: Floats,
) -> bool:
    """Fill `out` with the minimiser at each of `lams[1:]`, starting from `beta` and `slope` at `lams[0]`.

    `z` has a row for each column of the design, `y` one for each class, and the weights `w` sum to one.
    Coefficients are flat, class by class.
    """
    order, inside, size = np.empty(len(beta), np.int64), np.zeros(len(beta), np.bool_), 0
    mu, residual, anchor = np.empty(y.shape), np.empty(y.shape), np.empty(y.shape)
    hessian, converged = np.empty((0, 0)), True

    for k in range(1, len(lams)):
        lam = lams[k]
        size = _admit(slope, beta, l1, max(2 * lam - lams[k - 1], lam / 2), order, inside, size)
        if k > 2:  # The path is smooth between the points where signs change: extend its last stretch.
            share = min((lams[k - 1] - lam) / (lams[k - 2] - lams[k - 1]), 1.0)
            for j in order[:size]:
                guess = beta[j] + share * (beta[j] - out[k - 3, j])
                beta[j] = guess if guess * beta[j] > 0 else 0.0

        while True:
            members = order[:size]
            current, pull1, pull2 = (_pick(beta, members, 1.0), _pick(l1, members, lam), _pick(l2, members, lam))
            objective = _evaluate(z, y, w, offset, family, members, current, mu, residual)
            objective += _penalty(current, pull1, pull2)
            previous = np.inf
            for _ in range(MAX_NEWTON_STEPS):
                if len(hessian) == 0:
                    anchor = mu.copy()
                if len(hessian) < size:
                    hessian = _extend_hessian(z, w, anchor, family, members, hessian)
                for j in members:
                    slope[j] = _dot(z[j % len(z)], residual[j // len(z)])
                trial, pull = current.copy(), _pick(slope, members, 1.0)
                _descend(hessian, pull, trial, pull1, pull2, tolerance / 1000)

                length = 0.0  # Of the step, squared, in the metric of the Hessian.
                for a in range(size):
                    change = trial[a] - current[a]
                    length += change * (slope[members[a]] - pull[a] + pull2[a] * change)
                if length < tolerance:
                    current = trial
                    break
                stale = length > STALE * previous
                for _ in range(60):
                    reached = _evaluate(z, y, w, offset, family, members, trial, mu, residual)
                    reached += _penalty(trial, pull1, pull2)
                    if reached <= objective + 1e-14 * abs(objective):
                        break
                    stale = True
                    for a in range(size):
                        trial[a] = (trial[a] + current[a]) / 2
                current, objective, previous = trial, reached, length
                if stale and family != GAUSSIAN:
                    hessian = np.empty((0, 0))
            else:
                converged = False

            for a in range(size):
                beta[members[a]] = current[a]
            for j in range(len(beta)):
                if not inside[j]:
                    slope[j] = _dot(z[j % len(z)], residual[j // len(z)])
            size = _admit(slope, beta, l1, lam, order, inside, size)
            if size == len(members):
                break
        for j in range(len(beta)):
            out[k - 1, j] = beta[j]
    return converged
