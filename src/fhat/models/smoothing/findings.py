"""What should be known of an additive fit: separation, bases that are too small, concurvity and overdispersion."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from fhat.core.arrays import Floats
from fhat.core.errors import listing
from fhat.core.records import Finding
from fhat.numerics.additive.columns import SplineColumns
from fhat.numerics.additive.fit import AdditiveFit
from fhat.numerics.additive.inference import concurvity

SIGNIFICANCE = 1e-3
MIN_MISSED = 0.01  # The share of the residual variance that a basis must miss before that matters.
MAX_CONCURVITY = 0.9
MAX_DISPERSION = 1.25


def failures(fit: AdditiveFit, names: Sequence[str]) -> list[Finding]:
    """Return what makes the estimates themselves unsound."""
    if fit.separated.any():
        terms = listing(np.array(names)[fit.separated])
        return [
            Finding(
                "separation",
                f"Some responses are predicted without error by {terms}, so a coefficient there has no finite "
                "estimate and no test: merge levels, leave those rows out, or pass shrink=True.",
            )
        ]
    if not fit.converged:
        return [Finding("convergence", "The fit did not converge: pass shrink=True, or use fewer or stiffer terms.")]
    return []


def misfits(fit: AdditiveFit, names: Sequence[str], x: Floats, residuals: Floats, weights: Floats) -> list[Finding]:
    """Return what the working residuals and the cross-products show."""
    findings, concurve = [], {}
    n, dispersion = len(x), float(weights @ residuals**2) / max(fit.df_resid, 1)
    for j in range(len(names)):
        if not (spline := fit.spline(j)):
            continue
        k = len(spline.knots)
        is_free = fit.components[j].df is None and fit.edf[j] > 0
        if is_free and (missed := _missed_share(spline, x, residuals, weights, fit.edf[j])) > MIN_MISSED:
            message = (
                f"{names[j]} has {k} knots, and a finer curve would explain about {missed:.0%} of what is left: "
                f"give it more, as in s(x, k={2 * k})."
            )
            findings.append(Finding("basis", message))
        if len(fit.components) > 1 and fit.edf[j] > 0.5 and not len(spline.by):
            share, rank = concurvity(fit, j)
            # Adjusted as R² is, since enough columns reproduce anything.
            if rank < n and (share := 1 - (1 - share) * (n - 1) / (n - rank)) > MAX_CONCURVITY:
                concurve[names[j]] = min(share, 1.0)
    if concurve:
        worst = sorted(concurve, key=lambda name: -concurve[name])
        shares = listing((f"{concurve[name]:.0%} of {name}" for name in worst), quote=False)
        message = (
            f"The other terms can reproduce {shares} (concurvity). Predictions are sound, but the table cannot "
            "say which term an effect belongs to: drop or combine some before reading their curves."
        )
        findings.append(Finding("concurvity", message))
    is_excess = dispersion > MAX_DISPERSION and special.chdtrc(fit.df_resid, dispersion * fit.df_resid) < SIGNIFICANCE
    if fit.family.name == "poisson" and is_excess:
        message = (
            f"The counts vary {dispersion:.3g} times as much as Poisson counts would, so the curves are too rough "
            'and the bands too narrow: use family="quasipoisson" or "negative_binomial".'
        )
        findings.append(Finding("overdispersion", message))
    return findings


def _missed_share(spline: SplineColumns, x: Floats, residuals: Floats, weights: Floats, edf: float) -> float:
    """Return the share of the residuals that steps, four to a knot, explain beyond chance; or 0 if that is in doubt."""
    by = spline.multiplier(x)
    values, by, residuals, weights = (part[by != 0] for part in (x[:, spline.column], by, residuals, weights))
    if len(np.unique(values)) <= len(spline.knots):
        return 0.0
    steps = min(4 * len(spline.knots), len(values) // 3)
    bins = np.searchsorted(np.quantile(values, np.linspace(0, 1, steps + 1)[1:-1]), values)
    mass = np.bincount(bins, weights * by**2)
    explained = float((np.bincount(bins, weights * by * residuals)[mass > 0] ** 2 / mass[mass > 0]).sum())
    total, df = float(weights @ residuals**2), np.count_nonzero(mass) - edf / 2
    df_left = len(values) - np.count_nonzero(mass)
    if df < 1 or not explained < total:
        return 0.0
    chance = df * (total - explained) / df_left
    return (explained - chance) / total if special.fdtrc(df, df_left, explained / chance) < SIGNIFICANCE else 0.0
