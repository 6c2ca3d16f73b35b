"""Time real tables and small work, each as a ratio: formulas against arrays, many levels, and single rows.

Usage, after benchmarks/install-peers: .venv/bin/python benchmarks/tables.py [formulas] [levels] [small]
Exits 1 unless every ratio meets its goal.
"""

import subprocess
import sys
import tempfile
import timeit
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from race import PEER_HOME
from sklearn.linear_model import LinearRegression

import fhat as fh

ROWS, LEVELS = 1_000_000, 5_000
SMALL_FORMULA = "y ~ x0 + x1 + x2 + x3 + x4 + f0"
STATSMODELS = f"""
import sys, timeit, pandas, statsmodels.formula.api as smf
table = pandas.read_csv(sys.argv[1])
def work():
    fit = smf.ols({SMALL_FORMULA!r}, table).fit()
    return fit.params, fit.bse, fit.tvalues, fit.pvalues, fit.conf_int()
print(min(timeit.repeat(work, number=20, repeat=5)) / 20)
"""

Ratio = tuple[str, float, float, float | None]
"""What is compared, our figure, the other, and the most that their ratio may be."""


def seconds(work: Callable[[], Any], number: int = 1, repeat: int = 3) -> float:
    return min(timeit.repeat(work, number=number, repeat=repeat)) / number


def make_table(n: int, numbers: int, levels: list[int]) -> pd.DataFrame:
    """Return numbers, categorical factors and a response."""
    rng = np.random.default_rng(1)
    table = pd.DataFrame({f"x{j}": rng.normal(size=n) for j in range(numbers)})
    signal = table.to_numpy() @ rng.normal(size=numbers) / numbers
    for j, count in enumerate(levels):
        codes = rng.integers(count, size=n)
        table[f"f{j}"] = pd.Categorical.from_codes(codes, [f"level {k}" for k in range(count)])
        signal += rng.normal(size=count)[codes] / 2
    return table.assign(y=signal + rng.logistic(size=n))


def formulas() -> Iterator[Ratio]:
    table = make_table(ROWS, 10, [4, 8, 12])
    x = np.ascontiguousarray(pd.get_dummies(table.drop(columns="y"), drop_first=True, dtype=float))
    text = table.assign(**{f: table[f].cat.categories.take(table[f].cat.codes) for f in ("f0", "f1", "f2")})
    for model in (fh.OLS, fh.Logistic, fh.Lasso):
        y = table["y"].to_numpy() > 0 if model is fh.Logistic else table["y"].to_numpy()
        on_array = seconds(partial(model().fit, x, y))
        for kind, frame in (("categoricals", table), ("text", text)):
            ours = seconds(partial(model("y ~ .").fit, frame.assign(y=y)))
            yield f"{model.__name__}: formula on {kind} / array (s)", ours, on_array, 1.3


def levels() -> Iterator[Ratio]:
    numbers = make_table(ROWS, 4, [LEVELS])
    classes = numbers.assign(y=numbers["y"] > 0)
    for model, table in ((fh.OLS("y ~ ."), numbers), (fh.Logistic("y ~ ."), classes), (fh.Lasso("y ~ ."), numbers)):
        name = f"{type(model).__name__}, {LEVELS:,} levels"
        tracemalloc.start()
        ours = seconds(partial(model.fit, table), repeat=1)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        few = table.assign(f0=pd.Categorical(table["f0"].cat.codes % 50))
        yield f"{name} / 50 levels (s)", ours, seconds(partial(model.fit, few), repeat=1), None
        yield f"{name}: peak / dense design (GB)", peak / 1e9, 8 * ROWS * LEVELS / 1e9, 0.1


def small() -> Iterator[Ratio]:
    table = make_table(400, 5, [3]).astype({"f0": "str"})
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(path := Path(folder) / "table.csv", index=False)
        peer = subprocess.check_output([PEER_HOME / "py/bin/python", "-c", STATSMODELS, path], text=True)
    ours = seconds(lambda: fh.OLS(SMALL_FORMULA).fit(table).coef_table(), 20, 5)
    yield "400 rows: fit and table / statsmodels (ms)", 1e3 * ours, 1e3 * float(peer), 1
    frame = table.drop(columns=["f0", "y"])
    for kind, x in (("array", frame.to_numpy()), ("DataFrame", frame)):
        models = fh.OLS().fit(x, table["y"]), LinearRegression().fit(x, table["y"])
        ours, theirs = (1e3 * seconds(partial(model.predict, x[:1]), 200, 5) for model in models)
        yield f"One row of {kind}: predict / scikit-learn (ms)", ours, theirs, 1


def main() -> int:
    parts, missed = {part.__name__: part for part in (formulas, levels, small)}, False
    for name in sys.argv[1:] or parts:
        for what, ours, other, goal in parts[name]():
            misses = goal is not None and ours / other > goal
            verdict = "" if goal is None else f"goal {goal:g}{', MISSED' * misses}"
            print(f"{what:54} {ours:7.3f} / {other:7.3f} = {ours / other:6.2f}  {verdict}", flush=True)
            missed |= misses
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
