"""Six simulated problems whose truth is known, after section 4.5 of James et al. (2021). No method wins them all."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import expit

from fhat.core.arrays import Floats
from fhat.core.estimator import check_number


@dataclass(frozen=True)
class Cloud:
    """A distribution on the plane: normal, or with finite `df` a multivariate t."""

    centre: tuple[float, float] = (0, 0)
    scales: tuple[float, float] = (1, 1)
    correlation: float = 0
    df: float = np.inf

    @property
    def _root(self) -> Floats:
        return np.linalg.cholesky(np.array([[1, self.correlation], [self.correlation, 1]], dtype=float)).T * self.scales

    def draw(self, n: int, rng: np.random.Generator) -> Floats:
        stretch = np.sqrt(self.df / rng.chisquare(self.df, (n, 1))) if np.isfinite(self.df) else 1
        return np.asarray(rng.standard_normal((n, 2)) @ self._root * stretch + self.centre)

    def log_density(self, x: Floats) -> Floats:
        squares = np.square((x - self.centre) @ np.linalg.inv(self._root)).sum(axis=-1)
        decay = (self.df + 2) * np.log1p(squares / self.df) if np.isfinite(self.df) else squares
        return np.asarray(-decay / 2 - np.log(2 * np.pi * np.linalg.det(self._root)))


@dataclass(frozen=True)
class Scenario:
    """A problem with predictors `x1` and `x2`, and a class `y` of 0 or 1. `n` is its usual number of training rows."""

    description: str
    n: int
    clouds: tuple[Cloud, Cloud] = field(repr=False)
    """Half of the rows come from each. A cloud is a class, unless `log_odds` draws the classes."""
    log_odds: Callable[[Floats], Floats] | None = field(default=None, repr=False)

    def sample(self, n: int | None = None, random_state: int | None = 0) -> pd.DataFrame:
        """Draw a table of `n` rows."""
        n = self.n if n is None else n
        check_number("n", n, 2, whole=True)
        rng = np.random.default_rng(random_state)
        y = rng.permutation(n) % 2
        x = np.where(y[:, None], self.clouds[1].draw(n, rng), self.clouds[0].draw(n, rng))
        if self.log_odds is not None:
            y = (rng.random(n) < self._probability(x)).astype(np.int64)
        return pd.DataFrame({"x1": x[:, 0], "x2": x[:, 1], "y": y})

    def probability(self, table: pd.DataFrame) -> Floats:
        """Return each row's true probability that `y` is 1."""
        return self._probability(np.column_stack([table["x1"], table["x2"]]))

    def _probability(self, x: Floats) -> Floats:
        odds = self.log_odds(x) if self.log_odds else self.clouds[1].log_density(x) - self.clouds[0].log_density(x)
        return np.asarray(expit(odds))

    @cached_property
    def bayes_error(self) -> float:
        """The least error rate that any classifier can have, by integration to about four digits."""
        steps, width = np.linspace(-4.5, 4.5, 800, retstep=True)
        nodes, weights = np.sinh(steps), np.cosh(steps) * width  # Fine in the middle, and far out in the tails.
        x = np.stack(np.meshgrid(nodes, nodes), axis=-1)
        density, p = sum(np.exp(cloud.log_density(x)) for cloud in self.clouds) / 2, self._probability(x)
        return float(weights @ (density * np.minimum(p, 1 - p)) @ weights)


def _waves(x: Floats) -> Floats:
    return np.asarray(8 * np.sin(2 * x[..., 0]) * np.cos(1.5 * x[..., 1]))


SCENARIOS = (
    Scenario("Independent normals with different means", 40, (Cloud(), Cloud((1, 1)))),
    Scenario("Normals with correlation −0.5", 40, (Cloud(correlation=-0.5), Cloud((1, 0), correlation=-0.5))),
    Scenario("t-distributed predictors", 100, (Cloud(correlation=-0.5, df=3), Cloud((1, 0), correlation=-0.5, df=3))),
    Scenario(
        "Correlation 0.5 in one class, −0.5 in the other",
        100,
        (Cloud(correlation=0.5), Cloud((0.5, 0.5), correlation=-0.5)),
    ),
    Scenario("A strongly non-linear boundary", 200, (Cloud(), Cloud()), _waves),
    Scenario("Different diagonal covariances, very few rows", 12, (Cloud(scales=(1, 2.5)), Cloud((1, 1), (2.5, 1)))),
)


def scenario(number: int) -> Scenario:
    """Return one of six simulated problems, numbered from 1, on which to compare classifiers.

    >>> first = scenario(1)
    >>> first.sample(random_state=3).shape, round(first.bayes_error, 3)
    ((40, 3), 0.24)
    """
    check_number("The scenario's number", number, 1, len(SCENARIOS), whole=True)
    return SCENARIOS[number - 1]
