"""Partial dependence and permutation importance, where a linear model makes the answer known."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fhat as fh


def test_dependence_is_the_mean_prediction_with_the_column_held(d):
    model = fh.OLS("y ~ x * z + g").fit(d)
    table = fh.partial_dependence(model, d.drop(columns="y"), ["x", "g"], points=5).table
    assert table.value.tolist()[5:] == ["a", "b", "c"]
    assert_allclose(table.prediction, [model.predict(d.assign(**{c: v})).mean() for c, v, _ in table.to_numpy()])


def test_joint_dependence_of_a_classifier(d):
    model = fh.Logistic("sold ~ x * g", positive="No").fit(d)
    table = fh.partial_dependence(model, d, ["x", "g"], joint=True, points=3).table
    assert list(table) == ["x", "g", "P(No)"]
    assert_allclose(
        table["P(No)"], [model.predict_proba(d.assign(x=x, g=g))[:, 0].mean() for x, g, _ in table.to_numpy()]
    )


def test_dependence_on_arrays_dates_gaps_and_odd_names(d):
    x = d[["x", "z"]].to_numpy()
    model = fh.OLS().fit(x, d.y)
    table = fh.partial_dependence(model, x, 1).table
    assert_allclose(np.diff(table.prediction) / np.diff(table.value), model.coef_[1])
    odd = pd.DataFrame({"$\\a$": d.g == "a", "day": pd.date_range("2020-01-01", periods=240), "x": d.x.where(d.z > 0)})
    model = fh.ForestClassifier(n_trees=5).fit(odd, d.g)
    result = fh.partial_dependence(model, odd, list(odd))
    assert_allclose(result.table.iloc[:, 2:].sum(axis=1), 1)
    for each in (result, fh.partial_dependence(model, odd, list(odd)[:2], joint=True)):
        each.plot().savefig(io.BytesIO(), format="png", dpi=30)
    with pytest.raises(fh.DataError, match="Did you mean 'day'"):
        fh.partial_dependence(model, odd, "days")


def test_importance_in_a_linear_model_is_twice_the_variance_explained():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(6000, 3))
    y = x @ [1, 0, 2] + rng.normal(size=6000)
    for result in (
        fh.permutation_importance(fh.OLS().fit(x[:3000], y[:3000]), x[3000:], y[3000:]),
        fh.permutation_importance(fh.OLS(), x, y, cv=3),
    ):
        assert result.table.index.tolist() == ["x2", "x0", "x1"]
        assert (abs(result.table.importance - [8, 2, 0]) < 3 * result.table.se + 0.01).all()
        assert_allclose(result.error, 1, rtol=0.1)


def test_importance_is_by_the_tables_columns_and_aligns_classes(d):
    model = fh.Logistic("g ~ poly(y, 2) + x * z").fit(d[:150])
    held_out = d[150:].query("g != 'a'")
    result = fh.permutation_importance(model, held_out)
    assert result.table.index.tolist() == ["y", "x", "z"]
    truth = held_out.g.to_numpy()[:, None] == model.classes_
    assert_allclose(result.error, ((model.predict_proba(held_out) - truth) ** 2).sum(axis=1).mean())
    assert result.plot().axes


def test_a_number_is_not_taken_for_a_factor_whose_name_begins_alike(d):
    data = d.assign(x2=np.arange(len(d)) % 3)
    curves = fh.partial_dependence(fh.OLS("y ~ x + factor(x2)").fit(data), data, ["x", "x2"]).curves
    assert [curve.is_factor for curve in curves] == [False, True]
