"""`missing="impute"` is a fit to columns filled by hand, with the fills of the training rows only."""

import numpy as np
import pandas as pd
import pytest

import fhat as fh


@pytest.fixture
def gapped(d):
    rng = np.random.default_rng(1)
    return d.assign(x=d.x.mask(rng.random(len(d)) < 0.2), g=d.g.mask(rng.random(len(d)) < 0.1))


def by_hand(training, new):
    def design(table):
        levels = [table.g.fillna("gap") == level for level in ("b", "c", "gap")]
        filled = table.x.fillna(training.x.quantile(0.5, interpolation="lower"))
        return np.column_stack([np.ones(len(table)), filled, table.x.isna(), table.z, *levels]).astype(float)

    return design(new) @ np.linalg.lstsq(design(training), training.y)[0]


def test_a_fit_keeps_every_row_and_survives_saving(gapped, tmp_path):
    model = fh.OLS("y ~ x + z + g", missing="impute").fit(gapped)
    assert {"x[gap]", "g[(gap)]"} <= set(model.coef_table().index)
    model.save(tmp_path / "m.fhat")
    np.testing.assert_allclose(fh.load(tmp_path / "m.fhat").predict(gapped), by_hand(gapped, gapped))


def test_each_fold_learns_its_own_fills(gapped):
    folds = (gapped.x.rank(method="first", na_option="keep") // 70).fillna(pd.Series(gapped.index % 3)).to_numpy(int)
    found = fh.cross_validate(fh.OLS("y ~ x + z + g", missing="impute"), gapped, cv=folds).predictions
    for fold in np.unique(folds):
        expected = by_hand(gapped[folds != fold], gapped[folds == fold])
        np.testing.assert_allclose(np.asarray(found)[folds == fold], expected)


def test_a_gap_that_training_lacked_gets_the_usual_value(d):
    training = d.iloc[2:]  # So that c is the commonest level.
    model = fh.OLS("y ~ x + g", missing="impute").fit(training)
    usual = {"x": training.x.quantile(0.5, interpolation="lower"), "g": "c"}
    assert model.predict({"x": None, "g": None}) == pytest.approx(model.predict(usual))


def test_only_rows_without_a_response_are_dropped(gapped):
    with pytest.warns(fh.FhatWarning, match="dropped 3 rows"):
        model = fh.OLS("y ~ x + g", missing="impute").fit(gapped.assign(y=gapped.y.mask(gapped.index < 3)))
    assert model.n_rows_ == len(gapped) - 3


def test_an_array_with_gaps_and_columns_that_share_them(d):
    x = d[["x", "z"]].to_numpy(copy=True)
    x[::5] = np.nan
    model = fh.OLS(missing="impute").fit(x, d.y)
    assert list(model.coef_table().index) == ["(Intercept)", "x0", "x1", "x0[gap]"]
    assert model.predict(x[:1]) == pytest.approx(d.y[::5].mean())
    assert np.isnan(x[0]).all()


def test_a_transformed_column_and_a_boolean(gapped):
    table = gapped.assign(x=np.exp(gapped.x), g=(gapped.z > 0).astype("boolean").mask(gapped.g.isna()))
    model = fh.OLS("y ~ log(x) + g", missing="impute").fit(table)
    assert model.coef_table().estimate["log(x)"] == pytest.approx(2, abs=0.4)
    assert np.isfinite(model.predict(table)).all()
