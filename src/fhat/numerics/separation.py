"""Separation: a direction in which the likelihood rises for ever (Albert and Anderson 1984).

A margin is how far a linear predictor lies towards an outcome at the edge of its range: a class, or a count of zero.
The data are separated if some direction raises some margins and changes nothing else. Either answer is proved:

- Newton's equations write zero as a sum of the rows, each weighted by its residual less what the step would make
  up of it. If the step makes up no row's whole residual, those weights are positive, so no such direction exists
  (Stiemke 1915).
- Otherwise the margins that keep growing are suspects, and `separate` constructs the direction.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from fhat.core.arrays import Bools, Floats

OVERLAP = 0.9  # A step that makes up less than this share of every residual proves that the estimates are finite.
GROWING = 0.25  # A margin is suspect if the step makes up this share of its residual,
NEARLY_FITTED = 1e-3  # or if its residual is this small already.
FITTED = 1e-10  # The residual at which separated rows are left.
FIRST_SEARCH = 4  # In earlier iterations, margins grow whether or not they are bounded.
MAX_ROUNDS = 12


@dataclass(frozen=True)
class Separation:
    """A direction of the coefficients, which margins it raises, and how fast."""

    direction: Floats
    raised: Bools
    rates: Floats

    def stride(self, shortfalls: Floats) -> Floats:
        """Return the least move along the direction that makes up the raised margins' `shortfalls`."""
        return self.direction * max(0.0, float((shortfalls / self.rates).max()))


def separate(
    suspects: Bools,
    guesses: Sequence[Floats],
    freed: Callable[[Bools], Floats],
    margins: Callable[[Floats, Bools], Floats],
) -> Separation | None:
    """Find a direction that raises some suspect margins and changes no other, or return None.

    `freed(suspects)` is a basis of the directions that change no other margin, and `margins(basis, suspects)` their
    effect on the suspects. The direction is the one nearest to a guess at the margins' growth. Suspects that it does
    not raise are cleared, and the search repeats.
    """
    suspects = suspects.copy()
    for _ in range(MAX_ROUNDS):
        if not suspects.any() or not (basis := freed(suspects)).shape[1]:
            break
        effects = margins(basis, suspects)
        scale = np.linalg.norm(effects, axis=0)
        scale[scale == 0] = 1
        targets = np.column_stack([guess[suspects] for guess in guesses])
        mixes = np.linalg.lstsq(effects / scale, targets)[0] / scale[:, None]
        rates = effects @ mixes
        raised = rates > 1e-7 * np.abs(targets).max(axis=0)
        best = int(raised.sum(axis=0).argmax())
        if raised[:, best].all():
            return Separation(basis @ mixes[:, best], suspects, rates[:, best])
        suspects[suspects.copy()] = raised[:, best]
    return None
