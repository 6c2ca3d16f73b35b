"""Generalised linear models."""

from dataclasses import replace
from typing import Any, ClassVar, Literal

import numpy as np
import pandas as pd

from fhat.core import parallel
from fhat.core.arrays import ColumnLike, Floats, TableLike
from fhat.core.errors import DataError, OptionError
from fhat.core.estimator import check_choice, check_number
from fhat.core.remote import by_partition
from fhat.design.design import Design
from fhat.design.sample import Task
from fhat.display.text import number
from fhat.models.linear.coefficients import critical_value
from fhat.models.linear.likelihood import LikelihoodModel
from fhat.models.linear.nested import Comparand, family_label
from fhat.numerics.families import Family, FamilyName, NegativeBinomial, family_named
from fhat.numerics.irls import negative_binomial
from fhat.numerics.links import LinkName
from fhat.numerics.predictive import prediction_limits


class GLM(LikelihoodModel):
    """A generalised linear model (Nelder and Wedderburn 1972): a link of the mean is linear in x.

    `link` defaults to R's choice for the `family`. The negative binomial's `theta` is estimated unless it is given.
    `family="binomial"` makes the model a classifier.

    >>> import fhat as fh
    >>> bikes = fh.GLM("bikers ~ temp", family="quasipoisson").fit(fh.datasets.load("Bikeshare"))
    >>> bikes.ratios().round(1).loc["temp"].tolist()[:3]
    [9.0, 8.2, 9.8]
    """

    family: FamilyName = "gaussian"
    link: LinkName | None = None
    theta: float | None = None

    title: ClassVar[str] = "Generalised linear model"

    @property
    def task(self) -> Task:
        return "classification" if self.family == "binomial" else "regression"

    @property
    def theta_(self) -> float:
        """The negative binomial's θ: the variance is μ + μ²/θ."""
        if not isinstance(self.family_, NegativeBinomial):
            raise AttributeError('Only family="negative_binomial" has a theta_.')
        return self.family_.theta

    @property
    def _family(self) -> Family:
        family = family_named(self.family, self.link)
        return family if self.theta is None else NegativeBinomial(family.link, float(self.theta))

    @property
    def _estimates_theta(self) -> bool:
        return self.family == "negative_binomial" and self.theta is None

    @property
    def _n_parameters(self) -> int:
        return super()._n_parameters + self._estimates_theta

    def _check_options(self) -> None:
        super()._check_options()
        family_named(self.family, self.link)
        if self.theta is not None:
            check_number("theta", self.theta, 0, strict=True)
            if self.family != "negative_binomial":
                raise OptionError('theta= applies only with family="negative_binomial".')

    def _fit(self, design: Design) -> None:
        self._require_rows(design)
        self.family_ = family = self._family
        y = self._outcome(design)
        if not (admitted := family.admits(y)).all():
            raise DataError(
                f"For the {family.name} family, {self._response!r} must be {family.support}, and it is not in "
                f"{design.rows.name(~admitted)}: correct that, or choose another family."
            )
        if not y.any() and self.family != "gaussian" and not design.rows.resampled:
            raise DataError(f"{self._response!r} is zero in every row, so there is nothing to model.")
        if isinstance(family, NegativeBinomial) and self._estimates_theta:
            weights = np.ones(len(y)) if design.weights is None else design.weights
            result, self.family_ = negative_binomial(
                design.x, y, family, weights, design.offset, intercept=design.intercept
            )
        else:
            result = self._maximise(design, design.x)
        self._keep(result, design)

    def _deviance(self, y: Floats, predicted: Floats) -> Floats:
        """Folds that estimate their own θ are scored by the Poisson deviance, so that their losses compare."""
        family = family_named("poisson") if self._estimates_theta else self._family
        return family.mean_deviance(y, predicted if self.family == "gaussian" else np.maximum(predicted, 1e-15))

    @by_partition
    def predict_interval(
        self, X: TableLike, level: float = 0.95, kind: Literal["prediction", "confidence"] | None = None
    ) -> pd.DataFrame:
        """Return `fit`, `lower` and `upper` on the response's scale: for a new observation, or for the mean.

        A classifier has only the second kind, `"confidence"`, for the probability of the modelled class.
        """
        kinds = ("confidence",) if self.task == "classification" else ("prediction", "confidence")
        check_choice("kind", kind or kinds[0], kinds)
        with parallel.threads(self.n_jobs):
            design = self._new_design(X)
            band = self._mean_bands(design, level)[""]
            if (kind or kinds[0]) == "prediction":
                band[:, 1:] = self._prediction_limits(design, level)
        return self._interval_table(design, *band.T)

    def _prediction_limits(self, design: Design, level: float) -> Floats:
        """Return quantiles of the normal, gamma or negative binomial that has a new row's mean and whole variance."""
        family, eta = self.family_, self._linear_predictors(design)[:, :1]
        mu = family.mean(eta)
        uncertainty = np.square(family.link.slope(eta, mu)) * self._coefficients.variance(design.x)[:, None]
        variance = self.dispersion_ * family.variance(mu) + uncertainty
        return prediction_limits(family.name, mu[:, 0], variance[:, 0], critical_value(level, self._test_df))

    def _with_residuals(self, means: Floats, rows: Design) -> Floats:
        if self.family == "gaussian":
            return super()._with_residuals(means, rows)
        return np.asarray(means * rows.y / self._predict(rows))

    def _comparand(self, X: TableLike, y: ColumnLike, sample_weight: ColumnLike) -> Comparand:
        comparand = super()._comparand(X, y, sample_weight)
        if self.theta is not None:
            return replace(comparand, family=f"{comparand.family} and theta={self.theta:g}")
        return replace(comparand, log_lik=self.log_lik_) if self._estimates_theta else comparand

    def _facts(self) -> dict[str, object]:
        facts: dict[str, object] = {"Family": family_label(self.family_.name, self.family_.link.name)}
        if self.family == "negative_binomial":
            facts["Theta"] = f"{number(self.theta_)} ({'estimated' if self._estimates_theta else 'given'})"
        return facts | super()._facts()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.family not in ("gaussian", "binomial")
        if tags.classifier_tags:
            tags.classifier_tags.multi_class = False
        return tags
