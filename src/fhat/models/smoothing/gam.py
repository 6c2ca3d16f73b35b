"""Generalised additive models."""

from collections.abc import Sequence
from dataclasses import field
from functools import cached_property
from typing import Any, ClassVar, Literal

import numpy as np
import pandas as pd
from scipy import special

from fhat.core import parallel
from fhat.core.arrays import ColumnLike, Floats, TableLike
from fhat.core.errors import DataError, OptionError, listing, suggestion, warn
from fhat.core.estimator import check_choice, check_number
from fhat.core.memory import require_memory
from fhat.core.records import Finding
from fhat.design.blueprint import Encoding
from fhat.design.design import Design
from fhat.design.expressions import columns_in
from fhat.design.parser import parse
from fhat.design.sample import Task
from fhat.display.figures import Figure
from fhat.display.smooths import Panel, panel_figure
from fhat.display.summary import Block, Heading
from fhat.display.text import number
from fhat.models.base import Plots
from fhat.models.linear.coefficients import INTERCEPT, critical_value
from fhat.models.linear.nested import Comparand, family_label
from fhat.models.smoothing.effects import TermEffect, term_effects, with_rows
from fhat.models.smoothing.findings import failures, misfits
from fhat.models.smoothing.smoother import row_weights
from fhat.models.smoothing.terms import TermLabel, open_terms, plan_terms, training_limits
from fhat.models.supervised import Classifying
from fhat.numerics.additive.fit import AdditiveFit, fit_additive
from fhat.numerics.additive.inference import comparison_df, span_columns, term_test
from fhat.numerics.families import Family, FamilyName, NegativeBinomial, family_named
from fhat.numerics.irls import irls
from fhat.numerics.links import LinkName
from fhat.numerics.predictive import prediction_limits

MAX_PANELS = 12


class GAM(Classifying):
    """A generalised additive model: link(E y) = β₀ + f₁(x₁) + f₂(x₂) + ... (Hastie and Tibshirani 1990).

    `s(x)` is a penalised cubic spline whose smoothness REML chooses (Wood 2011), and `lo(x)` a local regression.
    Columns that `.` or a missing formula leave open get a smooth if they are numbers with ten values or more.
    As nobody has vetted such terms, the model then also turns on `shrink`, a ridge penalty chosen by REML on all
    that is straight, and sets `extrapolate="flat"`, which holds each term level beyond the training range.

    >>> import fhat as fh
    >>> model = fh.GAM("wage ~ s(age) + year + education").fit(fh.datasets.load("Wage"))
    >>> model.term_table()["df"].round(1).to_dict()
    {'s(age)': 5.1, 'year': 1.0, 'education': 4.0}
    """

    family: FamilyName = "gaussian"
    link: LinkName | None = None
    theta: float | None = None
    shrink: Literal[True, False, None] = None
    extrapolate: Literal["linear", "flat", None] = None

    additive_: AdditiveFit = field(init=False)
    terms_: tuple[TermLabel, ...] = field(init=False)
    shrunk_: bool = field(init=False)
    limits_: Floats | None = field(init=False)
    """With flat extrapolation, the least and the greatest value (rows) at which each design column is read."""

    title: ClassVar[str] = "Generalised additive model"
    takes_offset: ClassVar[bool] = True
    keeps_rows: ClassVar[bool] = True

    @property
    def task(self) -> Task:
        return "classification" if self.family == "binomial" else "regression"

    @property
    def _encoding(self) -> Encoding:
        return Encoding(missing=self.missing, smooths=True)

    def _check_options(self) -> None:
        super()._check_options()
        family_named(self.family, self.link)
        if self.theta is not None:
            if self.family != "negative_binomial":
                raise OptionError('theta applies only to family="negative_binomial".')
            check_number("theta", self.theta, 0, strict=True)

    @property
    def _family(self) -> Family:
        family = family_named(self.family, self.link)
        return family if self.theta is None else NegativeBinomial(family.link, float(self.theta))

    @property
    def _estimates_theta(self) -> bool:
        return self.family == "negative_binomial" and self.theta is None

    def _fit(self, design: Design) -> None:
        y, named = self._outcome(design), columns_in(parse(self.formula)[1]) if self.formula else ()
        is_open = bool(open_terms(design.blueprint, named))
        expansion, components, terms = plan_terms(design, y, named)
        self.terms_, self.shrunk_ = tuple(terms), is_open if self.shrink is None else self.shrink
        is_flat = is_open if self.extrapolate is None else self.extrapolate == "flat"
        self.limits_ = training_limits(design) if is_flat else None
        self.additive_ = fit = fit_additive(
            expansion,
            components,
            design.x,
            y,
            self._family,
            design.weights,
            design.offset,
            intercept=design.intercept,
            shrink=self.shrunk_,
            estimate_theta=self._estimates_theta,
        )
        left_out = [design.blueprint.names[j] for j in expansion.linear[~fit.identified[1 : expansion.starts[0]]]]
        left_out += [term.name for j, term in enumerate(terms) if fit.spline(j) and not fit.edf[j]]
        if left_out:
            warn(f"Left out {listing(left_out)}: constant, or a linear combination of earlier columns.")
        for finding in failures(fit, self._names):
            warn(finding.message)

    def _outcome(self, design: Design) -> Floats:
        if self.family == "binomial":
            return self._binary_response(design, "use Logistic, or a GAM for each class against the rest")
        family = self._family
        if not (admitted := family.admits(design.y)).all():
            where = design.rows.name(~admitted)
            raise DataError(f'family="{self.family}" needs {self._response!r} to be {family.support}: see {where}.')
        if self.family != "gaussian" and not (design.y.any() or design.rows.resampled):
            raise DataError(f'{self._response!r} is always zero, and family="{self.family}" needs counts.')
        return design.y

    @property
    def _names(self) -> list[str]:
        return [term.name for term in self.terms_]

    # Prediction.

    def _x(self, design: Design) -> Floats:
        return design.x if self.limits_ is None else np.clip(design.x, *self.limits_)

    def _predictor(self, design: Design) -> Floats:
        eta = self.additive_.predictor(self._x(design))
        return eta if design.offset is None else eta + design.offset

    def _predict(self, design: Design) -> Floats:
        mean = self.additive_.family.mean(self._predictor(design))
        return self._both_classes(mean, self.classes_) if self.family == "binomial" else mean

    def _deviance(self, y: Floats, predicted: Floats) -> Floats:
        # Where each fold has its own θ, their losses are put on the Poisson's scale.
        family = family_named("poisson") if self._estimates_theta else self._family
        return family.mean_deviance(y, predicted if self.family == "gaussian" else np.maximum(predicted, 1e-15))

    @property
    def _error_df(self) -> float:
        return self.additive_.df_resid if self.additive_.family.estimates_dispersion else np.inf

    def predict_interval(
        self, X: TableLike, level: float = 0.95, kind: Literal["prediction", "confidence", None] = None
    ) -> pd.DataFrame:
        """Return `fit`, `lower` and `upper`: for a new observation of weight 1, or for the mean (`"confidence"`).

        A classifier has only the second kind, for the probability of the modelled class.
        """
        fit, kinds = self.additive_, ("confidence",) if self.family == "binomial" else ("prediction", "confidence")
        check_choice("kind", kind or kinds[0], kinds)
        with parallel.threads(self.n_jobs):
            design = self._new_design(X)
            eta, variance = self._predictor(design), fit.variance(self._x(design))
        mean, multiple = fit.family.mean(eta), critical_value(level, self._error_df)
        if (kind or kinds[0]) == "prediction":
            whole = variance * fit.family.link.slope(eta, mean) ** 2 + fit.dispersion * fit.family.variance(mean)
            return self._interval_table(design, mean, *prediction_limits(self.family, mean, whole, multiple).T)
        ends = eta + multiple * np.sqrt(variance) * [[-1], [1]]
        if fit.family.link.name in ("inverse", "sqrt"):  # These links are monotone only on one side of zero.
            ends = np.where(ends * eta > 0, ends, np.copysign(0, eta))
        return self._interval_table(design, mean, *np.sort(fit.family.mean(ends), axis=0))

    # Tables.

    def term_table(self) -> pd.DataFrame:
        """Return each term's effective `df`, and the test that it is zero, on `test_df` (Wood 2013).

        The statistic is F where the dispersion is estimated, and else χ².
        """
        fit = self.additive_
        with parallel.threads(self.n_jobs):
            test_df, statistic, p_value = np.reshape([term_test(fit, j) for j in range(len(self.terms_))], (-1, 3)).T
        columns = {"df": fit.edf[:-1], "test_df": test_df, "statistic": statistic, "p_value": p_value}
        return pd.DataFrame(columns, index=self._names)

    def coef_table(self, level: float = 0.95) -> pd.DataFrame:
        """Return the coefficients of the terms that are not smooth. An aliased column's row is NaN."""
        fit, blueprint = self.additive_, self.blueprint_
        linear, shift = fit.expansion.linear, fit.expansion.shift
        size = 1 + len(linear)
        undo = np.vstack([np.append(1, -shift), np.eye(size)[1:]])
        estimate = np.where(fit.identified[:size], undo @ fit.coef[:size], np.nan)
        std_error = np.sqrt(fit.dispersion * np.maximum(((undo @ fit.covariance[:size, :size]) * undo).sum(axis=1), 0))
        std_error[np.isnan(estimate)] = np.nan
        shown = np.append(blueprint.formula.intercept, ~np.isin(linear, [c.column for c in fit.curves.values()]))
        for component, separated in zip(fit.components, fit.separated, strict=True):
            std_error[component.part] *= np.nan if separated else 1
        with np.errstate(divide="ignore", invalid="ignore"):
            statistic = estimate / std_error
        margin = critical_value(level, self._error_df) * std_error
        columns = {"estimate": estimate, "std_error": std_error, "statistic": statistic}
        columns["p_value"] = 2 * special.stdtr(self._error_df, -np.abs(statistic))
        columns |= {"conf_low": estimate - margin, "conf_high": estimate + margin}
        return pd.DataFrame(columns, index=[INTERCEPT, *(blueprint.names[j] for j in linear)])[shown]

    @property
    def coef_(self) -> Floats:
        """The estimates of `coef_table` but the intercept. An aliased column's is zero."""
        estimates: Floats = self.coef_table().estimate.fillna(0.0).to_numpy()
        return estimates[int(self.blueprint_.formula.intercept) :]

    @property
    def intercept_(self) -> float:
        return float(self.coef_table().estimate.iloc[0]) if self.blueprint_.formula.intercept else 0.0

    @cached_property
    def effects_(self) -> list[TermEffect]:
        design = self._labelled_design()
        return term_effects(self.additive_, self.terms_, design, row_weights(design))

    def _effect(self, term: str) -> TermEffect:
        effects = {self._names[effect.component]: effect for effect in self.effects_}
        if term not in effects:
            raise OptionError(f"There is no term {term!r} in one variable. {suggestion(term, effects, 'terms')}")
        return effects[term]

    def effect(self, term: str, level: float = 0.95) -> pd.DataFrame:
        """Return a term's curve or levels as `plot` draws them: `fit`, `lower` and `upper`, on the link's scale."""
        effect = self._effect(term)
        margin = critical_value(level, self._error_df) * effect.std_errors
        columns = {"fit": effect.values, "lower": effect.values - margin, "upper": effect.values + margin}
        return pd.DataFrame(columns, index=pd.Index(effect.levels or effect.grid, name=effect.axis))

    @cached_property
    def stats_(self) -> pd.Series:
        fit, design = self.additive_, self._labelled_design()
        y, n, edf = self._outcome(design), len(design), fit.edf.sum()
        with parallel.threads(self.n_jobs):
            null = irls(design.x[:, :0], y, fit.family, design.weights, design.offset, intercept=design.intercept)
        log_lik = fit.family.log_likelihood(y, row_weights(design), fit.deviance)
        parameters = edf + (fit.family.estimates_dispersion or self._estimates_theta)
        stats = {"n": n, "edf": edf, "df_resid": fit.df_resid, "deviance": fit.deviance, "null_deviance": null.deviance}
        if self.family == "gaussian":
            tss = null.deviance or np.nan
            stats |= {"rss": fit.deviance, "tss": null.deviance, "r2": 1 - fit.deviance / tss}
            stats |= {"adj_r2": 1 - fit.dispersion * (n - design.intercept) / tss, "rse": np.sqrt(fit.dispersion)}
        elif isinstance(fit.family, NegativeBinomial):
            stats["theta"] = fit.family.theta
        elif fit.family.estimates_dispersion:
            stats["dispersion"] = fit.dispersion
        if not np.isnan(log_lik):
            stats |= {
                "log_lik": log_lik,
                "aic": 2 * (parameters - log_lik),
                "bic": np.log(n) * parameters - 2 * log_lik,
            }
        return pd.Series(stats)

    def fit_stats(self) -> pd.Series:
        """Return the statistics of the whole fit. AIC and BIC count the effective degrees of freedom, `edf`."""
        return self.stats_.copy()

    def _comparand(self, X: TableLike, y: ColumnLike, sample_weight: ColumnLike) -> Comparand:
        fit, design = self.additive_, self._labelled_design(X, y, sample_weight)
        require_memory(16 * len(design) * len(fit.coef), "Checking that the models are nested", "compare their AIC")
        return Comparand(
            design,
            span_columns(fit, design.x),
            family_label(self.family, fit.family.link.name) + (f" and theta={self.theta:g}" if self.theta else ""),
            fit.deviance,
            self.n_rows_ - comparison_df(fit),
            fit.dispersion if fit.family.estimates_dispersion else None,
            self.stats_.log_lik if self._estimates_theta else None,
        )

    # Findings, the summary and the figure.

    def _working(self, design: Design) -> tuple[Floats, Floats]:
        """Return the working residuals and weights."""
        residuals, weights = self.additive_.family.linearise(self._outcome(design), self._predictor(design))
        return residuals, weights * row_weights(design)

    @cached_property
    def findings_(self) -> list[Finding]:
        fit, design = self.additive_, self._labelled_design()
        with parallel.threads(self.n_jobs):
            return failures(fit, self._names) or misfits(fit, self._names, design.x, *self._working(design))

    def check(self) -> list[Finding]:
        return list(self.findings_)

    @property
    def _scale(self) -> str:
        """What the terms add up to."""
        link = self.additive_.family.link.name
        if self.family == "binomial":
            modelled = self.classes_[self._positive(self.classes_)]
            return f"the {'log odds' if link == 'logit' else link} of {self._response} = {modelled}"
        return self._response if link == "identity" else f"the {link} of mean {self._response}"

    def _describe(self) -> list[Block]:
        stats, fit = self.stats_, self.additive_
        family = family_label(self.family, fit.family.link.name)
        text = f"The family is {family}. The terms are effects on {self._scale}."
        if self.shrunk_:
            text += " Slopes and levels are shrunk towards zero, so their tests and intervals are approximate."
        explained = 1 - stats.deviance / stats.null_deviance if stats.null_deviance else np.nan
        facts = {
            "Effective degrees of freedom": stats.edf,
            "Deviance": f"{number(stats.deviance)} on {stats.df_resid:,.1f} degrees of freedom",
            "Deviance explained": f"{explained:.1%}",
        }
        titles = {"rse": "Residual standard error", "dispersion": "Dispersion", "theta": "θ"}
        facts |= {title: stats[name] for name, title in titles.items() if name in stats}
        if "aic" in stats:
            facts["AIC, BIC"] = (stats.aic, stats.bic)
        tables = {"Terms": self.term_table(), "Coefficients": self.coef_table()}
        return [text, *(b for title, table in tables.items() if len(table) for b in (Heading(title), table)), facts]

    def _plots(self) -> Plots:
        own: Plots = {"terms": self._plot_terms} if self.effects_ else {}
        return own | super()._plots()

    def _plot_terms(
        self, terms: str | Sequence[str] | None = None, level: float = 0.95, residuals: bool | None = None
    ) -> Figure:
        """Draw a panel for each of `terms`, or for the largest. Partial residuals say little of a binary response."""
        if terms is None:
            largest = sorted(self.effects_, key=lambda effect: -effect.size)[:MAX_PANELS]
            effects = sorted(largest, key=lambda effect: effect.component)
        elif not (effects := [self._effect(term) for term in ([terms] if isinstance(terms, str) else terms)]):
            raise OptionError("terms is empty: name at least one.")
        design, multiple, panels = vars(self).get("_design"), critical_value(level, self._error_df), []
        shows_residuals = self.family != "binomial" if residuals is None else residuals
        working = self._working(design)[0] if design is not None and shows_residuals else None
        for effect in effects:
            j, margin = effect.component, multiple * effect.std_errors
            is_curve = self.additive_.components[j].kind in ("spline", "local")
            note = f"{self.additive_.edf[j]:.1f} df" if is_curve else ""
            panel = Panel(
                self._names[j], effect.axis, effect.grid, effect.values, margin, levels=effect.levels, note=note
            )
            panels.append(
                panel if design is None else with_rows(panel, self.additive_, j, self.terms_[j], design, working)
            )
        figure = panel_figure(
            panels,
            f"effect on {self._response}" if self._scale == self._response else self._scale.removeprefix("the "),
            centred=True,
        )
        if terms is None and len(effects) < len(self.effects_):
            figure.suptitle(f"The {len(effects)} largest of {len(self.effects_)} terms", fontsize=10)
        return figure

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.family not in ("gaussian", "binomial")
        if self.family == "binomial":
            tags.classifier_tags.multi_class = False
        return tags
