"""Whatever is typed as a formula gives a fit or one of fhat's own errors."""

import numpy as np
import pytest

import fhat as fh
from fhat.design.parser import parse

SIGNS = [*"~+-*/:^()[],=<>!&|.`\"'\\ #é\0", "**", "==", "0", "1", "2.5", "1e999", "9" * 30, "TRUE", "y", "x", "g", "c"]
FUNCTIONS = ["I", "log", "exp", "sqrt", "scale", "factor", "poly", "cut", "bs", "ns", "s", "offset", "c", "open", ""]
LEAVES = [*"xxxzzg.0123", "-1", "0.5", "1e308", "10000000000", '"a"', "TRUE", "[0, 1]", "[]", '["a"]', "[[1]]"]
OPTIONS = ["", "", "", "df=", "knots=", "ref=", "raw=", "degree=", "by="]

pytestmark = pytest.mark.filterwarnings("ignore::fhat.FhatWarning")


def expression(rng, depth):
    if not depth or rng.random() < 0.25:
        return rng.choice(LEAVES)
    if rng.random() < 0.45:
        return f"{expression(rng, depth - 1)} {rng.choice([*'+++-*/:^<&|', '=='])} {expression(rng, depth - 1)}"
    extras = [rng.choice(OPTIONS) + rng.choice(LEAVES) for _ in range(rng.choice([0, 0, 1, 1, 2]))]
    return f"{rng.choice(FUNCTIONS)}({', '.join([expression(rng, depth - 1), *extras])})"


def test_random_signs_parse_and_print_back_or_are_refused():
    rng, parsed = np.random.default_rng(0), 0
    for _ in range(4000):
        try:
            _, side = parse("y ~ " + "".join(rng.choice(SIGNS, rng.integers(1, 7))))
        except fh.FormulaError:
            continue
        parsed += 1
        assert str(parse(f"y ~ {side}")[1]) == str(side)
    assert parsed > 100


def test_random_formulas_fit_or_are_refused(d):
    rng, fitted, table = np.random.default_rng(0), 0, d[["y", "x", "z", "g"]].head(60)
    for _ in range(1500):
        try:
            predictions = fh.OLS(f"y ~ {expression(rng, 3)}").fit(table).predict(table)
        except (fh.FormulaError, fh.DataError):
            continue
        fitted += 1
        assert predictions.shape == (60,)
    assert fitted > 100
