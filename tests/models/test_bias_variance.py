import numpy as np
import pytest
from numpy.testing import assert_allclose

import fhat as fh


def truth(x):
    return 2 * np.sin(6 * x)


def test_least_squares_on_fixed_points_has_the_exact_parts():
    x, degrees = np.linspace(0, 1, 40), np.array([1, 3, 6])
    table = fh.bias_variance({d: fh.OLS(f"y ~ poly(x, {d})") for d in degrees}, truth, n=40, noise=0.5).table()
    bias = np.array([np.mean((np.polyval(np.polyfit(x, truth(x), d), x) - truth(x)) ** 2) for d in degrees])
    assert_allclose(table.squared_bias, bias, atol=1e-3)
    assert_allclose(table.variance, 0.25 * (degrees + 1) / 40, rtol=0.15)
    assert_allclose(table.error, bias + 0.25 * (1 + (degrees + 1) / 40), rtol=0.02)
    assert_allclose(table.train_error, bias + 0.25 * (1 - (degrees + 1) / 40), rtol=0.05)


def test_random_predictors_add_variance():
    """With p normal predictors, least squares has a test error of (n + 1)(n − 2) / (n (n − p − 2))."""
    result = fh.bias_variance(fh.OLS(), lambda x: x[:, 0], lambda rng, n: rng.normal(size=(n, 10)), n=25)
    assert result.table().variance.item() == pytest.approx(26 / 25 * 23 / 13 - 1, rel=0.12)
    assert result.table().squared_bias.item() < 0.01


def test_models_are_named_by_the_option_that_differs():
    result = fh.bias_variance([fh.Ridge(lam=lam) for lam in (10, 0.1)], truth, n_simulations=3)
    assert (result.table().index.name, result.table().index.tolist()) == ("lam", [10, 0.1])
    assert result.plot().axes[0].get_xlabel() == "lam"


@pytest.mark.parametrize(
    ("model", "function", "message"),
    [
        (fh.Logistic(), truth, "regression"),
        (fh.OLS("abs(y) ~ x"), truth, "scale"),
        (fh.OLS(), lambda x: x[:3], "each of the 100 rows"),
    ],
)
def test_bad_input_is_named(model, function, message):
    with pytest.raises(ValueError, match=message):
        fh.bias_variance(model, function)
