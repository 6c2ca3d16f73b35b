"""Least squares on hard inputs. R's numbers are in tests/reference."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fhat as fh


def test_an_aliased_column_is_named_and_left_out(d):
    d["total"] = d.x + d.z
    with pytest.warns(fh.FhatWarning, match="total"):
        model = fh.OLS("y ~ x + z + total", cov="HC3").fit(d)
    plain = fh.OLS("y ~ x + z", cov="HC3").fit(d)
    assert model.coef_table().loc["total"].isna().all()
    assert_allclose(model.coef_table().iloc[:3], plain.coef_table(), rtol=1e-7)
    assert_allclose(model.diagnostics(), plain.diagnostics())
    assert model.term_table().loc["total", "df"] == 0
    assert np.isnan(model.vif()["total"])


def test_timestamps_and_their_squares():
    t = np.linspace(0, 86_400, 200).round()
    table = pd.DataFrame({"t": 1.7e9 + t, "u": t, "y": (t / 43_200 - 1) ** 2 + np.cos(t) / 10})
    late, early = (fh.OLS(f"y ~ {name} + I({name}^2)").fit(table) for name in "tu")
    assert_allclose(late.diagnostics(), early.diagnostics(), atol=1e-4)
    assert_allclose(late.predict_interval(table), early.predict_interval(table), atol=1e-4)


def test_units_do_not_matter(d):
    plain, rescaled = (fh.OLS("y ~ x + z").fit(f) for f in (d, d.assign(x=d.x * 1e-12, z=d.z * 1e9 + 1e12)))
    assert_allclose(rescaled.term_table(), plain.term_table(), rtol=1e-7)
    assert_allclose(rescaled.vif(), plain.vif())
    assert rescaled.check() == plain.check()


@pytest.mark.parametrize("model", [fh.OLS(), fh.GLM(), fh.Logistic()], ids=repr)
def test_as_many_columns_as_rows_are_refused(model):
    with pytest.raises(fh.DataError, match=r'Ridge, Lasso, or Stepwise\(direction="forward"\)'):
        model.fit(np.random.default_rng(0).normal(size=(10, 10)), np.arange(10) % 2)


def test_an_exact_fit_says_so(d):
    assert [f.kind for f in fh.OLS("y ~ x").fit(d.assign(y=3 * d.x + 1)).check()] == ["exact_fit"]
    with pytest.warns(fh.FhatWarning, match="as many coefficients as rows"):
        model = fh.OLS("y ~ x + z").fit(d[:3])
    assert model.coef_table()["p_value"].isna().all()
    assert "nan" not in str(model.summary())
    assert_allclose(model.predict_interval(d[:1]), [[d.y[0], np.nan, np.nan]])


def test_the_remedy_for_an_outlier_drops_no_row_that_shares_its_label(d):
    table = d.assign(y=d.y + 30 * (d.index == 3), x=d.x.where(d.index > 0)).set_axis(list(range(120)) * 2)
    with pytest.warns(fh.FhatWarning, match="dropped 1 row"):
        (finding,) = (f for f in fh.OLS("y ~ x + z + g").fit(table).check() if f.kind == "outliers")
    assert eval(finding.message.partition("changes with ")[2][:-1]).y.tolist() == d.y.drop(3).tolist()


def test_diagnostics_equal_refits_without_the_row(d):
    d = d[:30].set_axis([f"r{i}" for i in range(30)])
    model, rest = fh.OLS("y ~ x + g").fit(d), fh.OLS("y ~ x + g").fit(d.drop("r4"))
    row, stats = model.diagnostics().loc["r4"], model.fit_stats()
    assert_allclose(row.cooks_d, np.square(model.predict(d) - rest.predict(d)).sum() / (4 * stats.rse**2))
    assert_allclose(row.student_residual, row.residual / (rest.fit_stats().rse * np.sqrt(1 - row.leverage)))


def test_a_level_with_one_row_keeps_a_robust_standard_error(d):
    d.loc[0, "g"] = "only"
    model = fh.OLS("y ~ x + z + g", cov="HC3").fit(d)
    assert 0.8 < model.coef_table().loc["g[only]", "std_error"] < 1.2
    assert "row 0 " in next(f.message for f in model.check() if f.kind == "high_leverage")


def test_newey_west_equals_its_definition_across_blocks():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(9000, 2)), rng.normal(size=9000)
    model, a = fh.OLS(cov="HAC", lags=7).fit(x, y), np.column_stack([np.ones(9000), x])
    scores = (a * (y - model.predict(x))[:, None]) @ np.linalg.inv(a.T @ a)
    lagged = sum(2 * (1 - lag / 8) * (scores[lag:] * scores[:-lag]).sum(axis=0) for lag in range(1, 8))
    assert_allclose(model.coef_table()["std_error"] ** 2, np.square(scores).sum(axis=0) + lagged)


@pytest.mark.parametrize("model", [fh.OLS("y ~ x + g", cov="HC1"), fh.Logistic("sold ~ x + g")], ids=repr)
def test_a_loaded_model_keeps_its_findings_and_asks_for_the_rows(model, d, tmp_path):
    model.fit(d.assign(y=d.y + d.x**2)).save(tmp_path / "m.fhat")
    loaded = fh.load(tmp_path / "m.fhat")
    assert loaded.check() == model.check()
    assert loaded.fit_stats().equals(model.fit_stats())
    assert loaded.diagnostics(d.assign(y=d.y + d.x**2)).equals(model.diagnostics())
    assert loaded.plot().axes and loaded.plot("effect", term="g", X=d.assign(y=d.y + d.x**2)).axes
    with pytest.raises(fh.DataError, match="pass the table as X="):
        loaded.diagnostics()
    with pytest.raises(fh.DataError, match="not the rows that the model was fitted to"):
        loaded.diagnostics(d.assign(x=d.z))


@pytest.mark.parametrize("model", [fh.OLS(), fh.Logistic()], ids=repr)
def test_an_array_that_was_changed_after_the_fit_is_not_trusted(model, d, tmp_path):
    x, y = np.ascontiguousarray(d[["x", "z"]]), d.y > 2
    before, table = x.copy(), model.fit(x, y).coef_table()
    x[3, 0] += 1
    with pytest.raises(fh.DataError, match="changed since the fit"):
        model.diagnostics()
    model.save(tmp_path / "m.fhat")
    loaded = fh.load(tmp_path / "m.fhat")
    assert [finding.kind for finding in loaded.check()] == ["unchecked"]
    assert loaded.coef_table().equals(table)
    assert len(model.diagnostics(before, y)) == len(d)


def test_an_effect_is_the_interval_at_typical_values(d):
    model = fh.OLS("y ~ poly(x, 2) * g + z").fit(d)
    (axes,) = model.plot("effect", term="poly(x, 2):g").axes
    assert len(axes.lines) == 3
    at, drawn = axes.lines[2].get_data()
    assert_allclose(drawn, model.predict({"x": at, "g": "c", "z": np.quantile(d.z, 0.5, method="lower")}))
    with pytest.raises(fh.OptionError, match="no term 'w'"):
        model.plot("effect", term="w")


def fits(d, *formulas):
    return [fh.OLS(formula).fit(d) for formula in formulas]


@pytest.mark.parametrize(
    "formulas",
    [
        ("y ~ x", "y ~ ns(x, df=3)"),
        ("y ~ x", "y ~ 0 + g + x"),
        ("y ~ I(x + z)", "y ~ x + z"),
        ("y ~ x + offset(2 * z)", "y ~ x + z"),
        ("y ~ 0", "y ~ 1"),
    ],
)
def test_anova_judges_nesting_by_the_span(d, formulas):
    small, large = (model.fit_stats() for model in fits(d, *formulas))
    table = fh.anova(*fits(d, *formulas)[::-1])
    assert tuple(table.index) == formulas
    assert_allclose(
        table["statistic"].iloc[1], (small.rss - large.rss) / (small.df_resid - large.df_resid) / large.rse**2
    )


@pytest.mark.parametrize(
    ("formulas", "cause"),
    [
        (("y ~ x", "y ~ z + g"), "neither is nested"),
        (("y ~ x", "y ~ 0 + x + z + x:z"), "neither is nested"),
        (("y ~ x + offset(z)", "y ~ x + g"), "neither is nested"),
        (("y ~ x", "log(y + 20) ~ x + z"), "not on one scale"),
    ],
)
def test_anova_refuses_models_that_do_not_compare(d, formulas, cause):
    with pytest.raises(fh.DataError, match=cause):
        fh.anova(*fits(d, *formulas))


def test_anova_refuses_other_rows_weights_and_families(d):
    small = fh.OLS("y ~ x").fit(d[1:])
    for large, cause in [
        (fh.OLS("y ~ x + z").fit(d), "239 and 240 rows"),
        (fh.OLS("y ~ x + z").fit(d[:-1]), "different rows"),
        (fh.OLS("y ~ x + z").fit(d[1:], sample_weight=d.z[1:] ** 2), "different weights"),
        (fh.GLM("y ~ x + z", link="log").fit(d[1:]), "log link"),
    ]:
        with pytest.raises(fh.DataError, match=cause):
            fh.anova(small, large)
