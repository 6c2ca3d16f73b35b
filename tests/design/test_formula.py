import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fhat as fh
from fhat.design.formula import Formula

NAMES = ["y", "a", "b", "c"]


@pytest.mark.parametrize(
    ("source", "expanded"),
    [
        ("y ~ .", "y ~ a + b + c"),
        ("log(y) ~ . - b", "log(y) ~ a + c"),
        ("y ~ a:b + c", "y ~ c + a:b"),
        ("y ~ b:a + a:b + a", "y ~ a + b:a"),
        ("y ~ a * b * c - a:b:c", "y ~ a + b + c + a:b + a:c + b:c"),
        ("y ~ (a + b + c)^2", "y ~ a + b + c + a:b + a:c + b:c"),
        ("y ~ .**2 - b:c", "y ~ a + b + c + a:b + a:c"),
        ("y ~ (a + b):c", "y ~ a:c + b:c"),
        ("y ~ a - 1", "y ~ 0 + a"),
        ("y ~ -1 + a", "y ~ 0 + a"),
        ("y ~ 0 + a + 1", "y ~ a"),
        ("y ~ 1", "y ~ 1"),
        ("y ~ offset(log(a)) + I( b**2 ) + I(b^2)", "y ~ I(b^2) + offset(log(a))"),
    ],
)
def test_terms_expand_as_in_r(source, expanded):
    assert str(Formula.read(source, NAMES)) == expanded


@pytest.mark.parametrize(
    ("source", "message", "place"),
    [
        ("y ~ a + A", "Did you mean 'a'", 8),
        ("y ~ a^2", r"I\(a\^2\).*poly\(a, 2\)", 5),
        ("y ~ I(print(a))", "no function 'print'", 6),
        ("y ~ lgo(a)", "Did you mean 'lo", 4),
        ("y ~ a b", "backticks", 6),
        ("y ~ a +", "ends where", 7),
        ("y ~ (a + b", r"'\)'", 10),
        ("y ~ `a", "never closed", 4),
        ("y ~ a / b", r"I\(a/b\)", 6),
        ("y ~ 2 * a", r"I\(", 4),
        ("y ~ a + y", "cannot also be a predictor", 8),
        ("y ~ poly(a, b)", "plain values", 4),
        ("y ~ a:offset(b)", "only be added", 6),
        ("y = a", "'~'", 0),
    ],
)
def test_an_error_points_at_its_place(source, message, place):
    with pytest.raises(fh.FormulaError, match=message) as caught:
        Formula.read(source, NAMES)
    assert str(caught.value).splitlines()[-1].index("^") == 4 + place


@pytest.mark.parametrize(
    ("text", "want"),
    [
        ("-n^2", [-1, -4, -9, -16]),
        ("2^n^2 / 2", [1, 8, 256, 32768]),
        ("n^-1", [1, 1 / 2, 1 / 3, 1 / 4]),
        ("10 - n - 1", [8, 7, 6, 5]),
        ("n * (n > 2)", [0, 0, 3, 4]),
        ("0 + (n > 1 & !(g == 'b') | n == 1)", [1, 0, 1, 1]),
    ],
)
def test_arithmetic_has_the_usual_precedence(text, want):
    table = pd.DataFrame({"n": [1, 2, 3, 4], "g": list("abac"), "y": want})
    assert_allclose(fh.OLS(f"y ~ 0 + I({text})").fit(table).predict(table), want, atol=1e-9)


@pytest.mark.parametrize("name", ["收入（元）", "आय", "F.Undergrad", ".hidden", "größe_2"])
def test_names_in_any_script_need_no_backticks(name, d):
    assert fh.OLS(f"y ~ {name}").fit(d.rename(columns={"x": name})).coef_table().index[1] == name


def test_column_names_are_data(d):
    odd = d.rename(columns={"x": "I(z)", "z": "2nd `try`", "g": "Intercept", "y": "net price"}).drop(columns="sold")
    want = fh.OLS("y ~ x + z + g").fit(d).predict(d)
    model = fh.OLS("`net price` ~ .").fit(odd)
    assert_allclose(model.predict(odd), want)
    assert_allclose(fh.OLS(str(model.blueprint_.formula)).fit(odd).predict(odd), want)


def test_a_long_sum_is_not_a_deep_recursion():
    names = [f"v{j}" for j in range(5000)]
    assert np.array_equal(Formula.read("y ~ " + " + ".join(names), ["y", *names]).columns, names)
