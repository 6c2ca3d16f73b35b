"""A model gives the same results whether its design is sparse or dense."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import fhat as fh
from fhat.core import matrices
from fhat.design.design import Design

pytestmark = pytest.mark.filterwarnings("ignore::fhat.FhatWarning")


@pytest.fixture
def both(monkeypatch):
    """Run some work with dense designs, and again with the least size for a sparse one taken away."""

    def run(work):
        expected = work()
        with monkeypatch.context() as patch:
            for name, value in {"MIN_CELLS": 0, "MIN_WIDTH": 10, "MAX_FILL": 0.5}.items():
                patch.setattr(matrices, name, value)
            return work(), expected

    return run


def shops(n=900, k=30):
    rng = np.random.default_rng(3)
    shop, x = rng.integers(k, size=n), rng.normal(size=n)
    eta = x / 2 + rng.normal(size=k)[shop] / 2
    return pd.DataFrame(
        {
            "x": x,
            "far": 1e6 + rng.normal(size=n),
            "area": rng.normal(size=k)[shop],
            "kind": rng.choice(["a", "b", "c"], n),
            "shop": [f"s{code:04}" for code in shop],
            "y": eta + rng.normal(size=n),
            "sold": eta + rng.logistic(size=n) > 0,
            "rare": (eta + rng.logistic(size=n) > 0) & (shop != 0) & (shop != 5),
            "visits": rng.poisson(np.exp(eta)),
        }
    )


def assert_same(results):
    for found, expected in zip(*results, strict=True):
        assert_allclose(found, expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("terms", ["shop + x", "0 + shop", "x * shop + kind", "kind:shop + poly(x, 2):shop"])
def test_a_sparse_design_holds_the_dense_one(both, terms):
    table, model = shops(), fh.Lasso(f"y ~ {terms}")
    sample = model.gather(table)
    known = np.flatnonzero(table["shop"] != "s0003")
    found, expected = both(lambda: Design.replay(sample, Design.learn(sample.take(known), model._encoding).blueprint).x)
    assert found.has_canonical_format
    assert_allclose(found.toarray(), expected)


@pytest.mark.parametrize(
    "model",
    [
        fh.Lasso("y ~ x + far + area + shop", cv=3),
        fh.Ridge("y ~ 0 + x + shop", cv=3),
        fh.ElasticNet("sold ~ x + far + shop", family="binomial", lam=[0.05, 0.01, 0.001], cv=3),
    ],
    ids=repr,
)
def test_penalised_models(both, model):
    def work():
        fit = model.clone().fit(shops())
        return fit.coef_, fit.tuning_, fit.tuning_.index, fit.predict(shops()), fit.spread_

    assert_same(both(work))


@pytest.mark.parametrize("form", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array])
def test_scipy_input_with_a_gap(both, form, tmp_path):
    rng = np.random.default_rng(4)
    x = rng.poisson(0.1, size=(300, 40)).astype(float)
    y = x[:, :3].sum(axis=1) + rng.normal(size=300)
    x[7, 2] = np.nan

    def work():
        model = fh.Lasso(lam=0.05)
        model.fit(form(x), y).save(tmp_path / "model.fhat")
        return fh.load(tmp_path / "model.fhat").predict(form(x)), fh.cross_validate(model, form(x), y, cv=3).error

    results = both(work)
    assert_same(results)
    assert_allclose(results[0][0], fh.Lasso(lam=0.05).fit(x, y).predict(x), atol=1e-6)
    with pytest.raises(fh.DataError, match="does not take sparse input"):
        fh.OLS().fit(form(x), y)
