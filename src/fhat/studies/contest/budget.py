"""A study's time: how long each fold may run, so that the last fit and the report also end in time."""

import math
import time
from dataclasses import dataclass, field

REPORT_SHARE = 0.15
GROWTH = 1.5  # A fit's time is taken to grow as this power of its rows.
STEADYING = 5  # A steadied model takes up to about so many times as long as the one that the folds tested.


@dataclass
class Budget:
    """So many `seconds` from now, or no limit.

    The recommended model must be fitted to all the rows, however late. So the comparison leaves time to refit any
    candidate that may yet win, as judged by its folds.
    """

    seconds: float | None
    start: float = field(default_factory=lambda: time.monotonic())
    refits: dict[str, float] = field(default_factory=dict)
    """The seconds to keep for each such candidate."""

    def left(self) -> float:
        return math.inf if self.seconds is None else self.start + self.seconds - time.monotonic()

    def usable(self) -> float:
        """Return the seconds that are left for fitting."""
        return self.left() - REPORT_SHARE * (self.seconds or 0)

    def is_ample(self) -> bool:
        """Whether there is time to fit the steadied model, whichever candidates it is made of."""
        return self.usable() > STEADYING * sum(self.refits.values())

    def affordable(self, names: list[str]) -> list[str]:
        """Return as many of these candidates as can all be refitted in time, taken in their order."""
        left, kept = self.usable(), []
        for name in names:
            if (seconds := self.refits.get(name, 0)) <= left:
                left -= seconds
                kept.append(name)
        return kept

    def deadline(self, share: float) -> float:
        """Return when a fold must stop, if it starts now and trains on this `share` of the rows."""
        usable = self.usable()
        kept = max(self.refits.copy().values(), default=0)
        return time.monotonic() + min(usable / (1 + share**-GROWTH), usable - kept)

    def note(self, name: str, seconds: float, share: float) -> None:
        """Keep time for a candidate that took `seconds` on this `share` of the rows."""
        self.refits[name] = max(self.refits.get(name, 0), seconds * share**-GROWTH)

    def release(self, name: str) -> None:
        """Keep no time for a candidate that is out."""
        self.refits.pop(name, None)
