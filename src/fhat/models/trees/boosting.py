"""Gradient boosting."""

import math
from dataclasses import replace
from typing import Any, ClassVar, Literal, cast

import numpy as np
from scipy.special import expit, softmax

from fhat.core.arrays import Array, Floats
from fhat.core.errors import OptionError
from fhat.core.estimator import check_choice, check_number
from fhat.design.design import Design
from fhat.design.responses import Classes
from fhat.models.decision import Costs
from fhat.models.trees.base import (
    Cuts,
    MaxFeatures,
    check_max_features,
    check_share,
    columns_to_try,
    factor_columns,
    outputs,
)
from fhat.models.trees.monotone import Monotone, check_monotone, describe_monotone, directions
from fhat.models.trees.stagewise import Stagewise, StagewiseFit
from fhat.numerics.objectives.cox import PartialLikelihood
from fhat.numerics.objectives.families import Binomial, Family, FamilyName, objective_named
from fhat.numerics.objectives.multinomial import Multinomial
from fhat.numerics.objectives.objective import Objective
from fhat.numerics.trees.bins import BINS
from fhat.numerics.trees.boosting import Booster
from fhat.numerics.trees.boosting.gradient import GradientBooster
from fhat.numerics.trees.boosting.rules import BEST, Settings
from fhat.resample.tuning import PathValidation

EXACT_ROWS = 1024
"""Up to this many rows, the best cut may fall between any two values."""
NEW_LEAVES = 0.4
"""What trees gain while the rounds' learning rates add up to 1."""
HELD_OUT_ROWS = 1500
"""With random cuts the error is flat near its least, and so many held-out rows find that place well enough."""


class Boosting(Stagewise):
    """Each round fits a small tree to the gradient of the loss, and adds `learning_rate` of its Newton steps.

    The options that are not given follow `cuts` and the number of rows. Those for random cuts were chosen on the
    tables of benchmarks/development.json.
    """

    learning_rate: float | None = None
    max_leaves: int | None = None
    min_leaf: int | None = None
    cuts: Cuts | None = None
    max_features: MaxFeatures = None
    leaf_penalty: float | None = None
    monotone: Monotone = None
    n_runs: int = 1

    @property
    def _runs(self) -> int:
        return self.n_runs

    @property
    def _idle_options(self) -> dict[str, str]:
        is_random = self.cuts_ == "random" or self.subsample < 1 or self.max_features not in (None, "all")
        return super()._idle_options | ({} if is_random else {"n_runs": "the best cuts are the same in every run"})

    @property
    def cuts_(self) -> Cuts:
        """The cuts in use. Random ones need more rounds, so they are the default only if `n_trees` is chosen."""
        return self.cuts or ("random" if self.n_trees is None else "best")

    @property
    def learning_rate_(self) -> float:
        """The rate in use. A lower one predicts a little better, but takes too long on a large table."""
        usual = 0.1 if self.cuts_ == "best" else round(float(np.clip(self.n_rows_**0.25 / 200, 0.05, 0.1)), 2)
        return self.learning_rate or usual

    @property
    def max_leaves_(self) -> int:
        """The most leaves in a tree. The default grows with the rows, which can support deeper interactions."""
        return self.max_leaves or int(np.clip(np.sqrt(self.n_rows_) / 4, 5 if self.cuts_ == "best" else 24, 63))

    @property
    def min_leaf_(self) -> int:
        return self.min_leaf or (int(np.clip(self.n_rows_ // 10, 2, 20)) if self.cuts_ == "best" else 2)

    @property
    def _first_leaves(self) -> int:
        """Trees start small and grow with the rounds. A noisy table, whose search ends early, gets only small ones."""
        if self.max_leaves or self.cuts_ == "best":
            return self.max_leaves_
        return int(np.clip(np.sqrt(self.n_rows_) / 7, 3, self.max_leaves_))

    def _settings(self, design: Design, objective: Objective) -> Settings:
        (n, p), is_random = design.x.shape, self.cuts_ == "random"
        usual_tries = min(p, round(np.sqrt(30 * p))) if is_random else p
        usual_penalty = float(is_random or not objective.is_quadratic)
        return Settings(
            max_leaves=self.max_leaves_,
            first_leaves=self._first_leaves,
            new_leaves=NEW_LEAVES * self.learning_rate_,
            min_leaf=self.min_leaf_,
            tries=columns_to_try(self.max_features or usual_tries, p),
            cuts=int(np.clip(np.sqrt(self.n_rows_) / 35, 1, 8)) if is_random else BEST,
            leaf_penalty=usual_penalty if self.leaf_penalty is None else self.leaf_penalty,
            learning_rate=self.learning_rate_,
            subsample=self.subsample,
            bins=BINS if n > EXACT_ROWS else BINS // 2 if is_random else n,
        )

    def _objective(self, design: Design) -> tuple[Objective, Array]:
        """Return what to lower, and the response in the shape that it takes."""
        raise NotImplementedError

    def _check_options(self) -> None:
        super()._check_options()
        check_choice("cuts", self.cuts, ["best", "random", None])
        check_max_features(self.max_features)
        check_monotone(self.monotone)
        check_number("n_runs", self.n_runs, 1, 100, whole=True)
        if self.learning_rate is not None:
            check_share("learning_rate", self.learning_rate)
        if self.max_leaves is not None:
            check_number("max_leaves", self.max_leaves, 2, whole=True)
        if self.min_leaf is not None:
            check_number("min_leaf", self.min_leaf, 1, whole=True)
        if self.leaf_penalty is not None:
            check_number("leaf_penalty", self.leaf_penalty, 0, 1e9)

    def _validation(self, design: Design) -> PathValidation:
        validation = super()._validation(design)
        if self.cv is not None or self.cuts_ == "best":
            return validation
        splits = validation.splits
        return replace(validation, splits=splits.last(math.ceil(HELD_OUT_ROWS / splits.sizes.mean())))

    def _booster(self, design: Design, seed: int) -> Booster:
        objective, y = self._objective(design)
        rows = design.x, factor_columns(design), y, design.row_weights, design.offset
        signs = directions(self.monotone, design.blueprint, self.response_)
        return GradientBooster(*rows, objective, self._settings(design, objective), signs, seed)

    def _facts(self) -> dict[str, Any]:
        leaves = min(self._first_leaves + int((self.n_trees_ - 1) * NEW_LEAVES * self.learning_rate_), self.max_leaves_)
        facts = {"Cuts": self.cuts_, "Leaves": f"up to {leaves:,}, of at least {self.min_leaf_:,} rows"}
        facts |= {"Runs averaged": str(self.n_runs)} if self.n_runs > 1 else {}
        return super()._facts() | facts | describe_monotone(self.monotone)


class BoostingRegressor(Boosting):
    """Gradient boosting (Friedman 2001) for squared error, or the deviance of a `family`, such as `"poisson"`.

    `n_trees` is chosen on held-out rows unless it is a number. `cuts="best"` tries every cut, as the book
    does, and is the default once `n_trees` is given; `cuts="random"` draws a few, and usually predicts better.
    `max_leaves=2` makes the model additive, and `monotone={"price": "decreasing"}` fixes the direction of an effect.
    `n_runs` averages that many runs of the rounds, which evens out their random choices.

    The defaults follow `cuts`, the number of rows n and of columns p:

    | option | random cuts | best cuts |
    |---|---|---|
    | `learning_rate` | 0.05, rising to 0.1 between 10,000 and 160,000 rows | 0.1 |
    | `max_leaves` | √n / 7 at first, growing with the rounds to √n / 4 (from 24 to 63) | √n / 4, from 5 to 63 |
    | `min_leaf` | 2 | n / 10, from 2 to 20 |
    | `max_features` | all of up to 30 columns, and √(30p) of more | all |
    | `leaf_penalty` | 1 | 0 for squared error, and otherwise 1 |
    | `cv`, up to 10,000 rows | as many of 5 folds as hold out 1,500 rows | 5 folds |

    With more rows, a tenth is held out. The search stops when 25 rounds (more at a lower learning rate) remove under
    0.1% of the error. With K classes a round costs K trees, so it must gain K/2 times as much.

    >>> import fhat as fh
    >>> boosted = fh.BoostingRegressor("medv ~ .").fit(fh.datasets.load("Boston"))
    >>> sorted(boosted.importance().index[:2])
    ['lstat', 'rm']
    """

    family: FamilyName | Literal["cox"] | Family = "gaussian"

    title: ClassVar[str] = "Gradient boosting"
    takes_offset: ClassVar[bool] = True
    takes_cox: ClassVar[bool] = True

    def _check_options(self) -> None:
        super()._check_options()
        if self.classifies:
            raise OptionError(f"family={self.family!r} is for classes: use BoostingClassifier.")
        self._distribution.resolved()

    @property
    def _family(self) -> Family | PartialLikelihood:
        return PartialLikelihood() if self.has_survival else cast(Family, objective_named(cast(Family, self.family)))

    def _objective(self, design: Design) -> tuple[Objective, Array]:
        return self._family, design.y

    def _fit(self, design: Design) -> StagewiseFit:
        self._distribution.require_admitted(design)
        return super()._fit(design)

    @property
    def _least_gain(self) -> float:
        """Most of a partial likelihood's deviance is the log of the numbers at risk, which no model removes."""
        return super()._least_gain / (10 if self.has_survival else 1)

    def _from_scores(self, scores: Floats) -> Floats:
        return self.response_.scores_from(self._family.mean(scores[..., 0]))

    def _facts(self) -> dict[str, Any]:
        return {"Family": self._family.title} | super()._facts()


class BoostingClassifier(Boosting):
    """Gradient boosting of the log odds (Friedman 2001). With three classes or more, a round adds a tree for each.

    `n_trees` is chosen on held-out rows unless it is a number. The options are those of
    `BoostingRegressor`. `monotone` is for two classes, and speaks of the probability of the `positive` one.

    >>> import fhat as fh
    >>> fh.BoostingClassifier("Purchase ~ .").fit(fh.datasets.load("OJ")).importance().index[0]
    'LoyalCH'
    """

    positive: Any = None
    threshold: float | None = None
    costs: Costs = None

    response_kind = Classes
    title: ClassVar[str] = "Gradient boosting"

    def _objective(self, design: Design) -> tuple[Objective, Array]:
        if outputs(design) == 1:
            return Binomial(), design.y
        return Multinomial(), design.y == np.arange(outputs(design))[:, None]

    @property
    def _least_gain(self) -> float:
        """A round costs a tree for each class, and classes that separate go on gaining a little for ever."""
        return super()._least_gain * len(self.classes_) / 2

    def _from_scores(self, scores: Floats) -> Floats:
        return np.asarray(expit(scores * [-1, 1]) if scores.shape[-1] == 1 else softmax(scores, axis=-1))
