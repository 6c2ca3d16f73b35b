"""Is a study's `.error` the recommended model's true error, and do its 90% intervals cover 90%?

Usage: python benchmarks/study_honesty.py [REPEATS] [SCENARIO ...]
Each run studies a fresh table with every family, and scores the recommended model on 10,000 new rows.
"""

import sys
import warnings

import numpy as np
import pandas as pd

import fhat as fh

SIZES = {
    "linear": [100, 500, 2000],
    "sparse": [100, 200],
    "additive": [200, 1000],
    "interacting": [200, 1000],
    "noise": [100, 500],
    "grouped": [400, 1000],
    "imbalanced": [500, 2000],
}


def simulate(scenario, n, rng):
    """Return a table, and the loss on it of the best possible prediction."""
    x = rng.normal(size=(n, 250 if scenario == "sparse" else 6))
    noise, extra = rng.normal(size=n), {}
    match scenario:
        case "linear" | "sparse":
            mean = x[:, :3] @ [1.5, -1, 0.7]
        case "additive":
            mean, noise = np.sin(2 * x[:, 0]) + np.abs(x[:, 1]) + x[:, 2], noise * (0.5 + 0.3 * np.abs(x[:, 3]))
        case "interacting":
            mean = 2 * np.tanh(x[:, 0] * x[:, 1]) + (x[:, 2] > 0) * x[:, 3]
        case "noise":
            mean = np.zeros(n)
        case "grouped":
            unit = np.arange(n) // 5
            x[:, 3:], extra = x[unit, 3:], {"unit": unit}
            mean, noise = x[:, 0] + x[:, 3], rng.normal(size=n)[unit] + 0.7 * noise
        case "imbalanced":
            mean = 1 / (1 + np.exp(3.3 - x[:, 0] + x[:, 1]))
    y = rng.random(n) < mean if scenario == "imbalanced" else mean + noise
    return pd.DataFrame(x).add_prefix("x").assign(y=y, **extra), np.mean((y - mean) ** 2)


def trial(scenario, n, seed):
    rng = np.random.default_rng([seed, n, list(SIZES).index(scenario)])
    (table, least), (new, least_new) = simulate(scenario, n, rng), simulate(scenario, 10_000, rng)
    study = fh.study(table, "y", group="unit" if "unit" in table else None)
    if scenario == "imbalanced":
        truth = np.mean((study.model.predict_proba(new)[:, 1] - new.y) ** 2)
        coverage = np.nan
    else:
        bounds = study.model.predict_interval(new, 0.9)
        truth, coverage = np.mean((bounds.fit - new.y) ** 2), new.y.between(bounds.lower, bounds.upper).mean()
    low, high = study.error_interval
    return {
        "scenario": scenario,
        "ratio": study.error / truth,
        # A table's noise is by luck smaller or larger than usual. That has mean zero, and hides a bias in few runs.
        "without_luck": (study.error - least + least_new) / truth,
        "interval": low <= truth <= high,
        "coverage": coverage,
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore", fh.FhatWarning)
    repeats, scenarios = int(sys.argv[1]) if sys.argv[1:] else 10, sys.argv[2:] or SIZES
    runs = pd.DataFrame(trial(name, n, seed) for name in scenarios for n in SIZES[name] for seed in range(repeats))
    by_scenario = pd.concat([runs, runs.assign(scenario="all")]).groupby("scenario", sort=False)
    print("ratio: of the estimated error to the true one. interval: how often its 95% interval holds the truth.")
    print(by_scenario.mean().assign(se=by_scenario["without_luck"].sem(), runs=by_scenario.size()).round(3))
