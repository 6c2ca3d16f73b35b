import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import fhat as fh


@pytest.mark.parametrize(
    ("terms", "columns"),
    [
        ("x * g", "x g[b] g[c] x:g[b] x:g[c]"),
        ("x:g", "x:g[a] x:g[b] x:g[c]"),
        ("0 + g + sold", "g[a] g[b] g[c] sold[Yes]"),
        ("sold + g:sold", "sold[Yes] sold[No]:g[b] sold[Yes]:g[b] sold[No]:g[c] sold[Yes]:g[c]"),
        ("C(g,ref='c')", 'C(g,ref="c")[a] C(g,ref="c")[b]'),
        ("poly(x,2) + I(z>0)", "poly(x,2)[1] poly(x,2)[2] I(z>0)[True]"),
        ("cut(x,knots=[-1,1])", "cut(x,knots=[-1,1])[[-1,1)] cut(x,knots=[-1,1])[[1,inf)]"),
    ],
)
def test_factors_are_coded_as_in_r(terms, columns, d):
    assert [name.replace(" ", "") for name in fh.OLS(f"y ~ {terms}").fit(d).blueprint_.names] == columns.split()


def test_a_categorical_keeps_its_order_and_loses_unused_levels(d):
    d["g"] = pd.Categorical(d.g, ["none", "c", "a", "b"])
    assert fh.OLS("y ~ g").fit(d).blueprint_.names == ["g[a]", "g[b]"]


@pytest.mark.parametrize("five", [5, 5.0, "5"])
def test_levels_match_by_label(five, d):
    d["doors"] = pd.Categorical(d.g.map({"a": 2, "b": 4, "c": 5}))
    assert fh.OLS("y ~ doors").fit(d).predict(pd.DataFrame({"doors": [five]})) == pytest.approx(d.y[d.g == "c"].mean())


def test_an_unseen_level_is_named_or_averaged(d):
    new, d = pd.DataFrame({"g": ["zebra"]}), d[:200]
    with pytest.raises(fh.DataError, match=r"'zebra' in row 0"):
        fh.OLS("y ~ g").fit(d).predict(new)
    assert fh.OLS("y ~ g", unseen="average").fit(d).predict(new) == pytest.approx(d.y.mean())


def test_one_row_with_shuffled_columns_predicts_alike(d):
    model = fh.OLS("y ~ poly(x, 3) + I(scale(z)^2) + g + cut(z, 3)").fit(d)
    assert_allclose(model.predict(d.iloc[[5], ::-1]), model.predict(d)[[5]])


def test_gaps_cost_one_warning_and_keep_rows_aligned(d):
    d.index = [0] * len(d)
    d.iloc[3, 0] = np.nan
    with pytest.warns(fh.FhatWarning, match=r"dropped 1 row .* 'x'") as caught:
        model = fh.OLS("y ~ scale(x) + z").fit(d)
    assert (len(caught), caught[0].filename, model.fit_stats()["n"]) == (1, __file__, 239)
    assert np.flatnonzero(np.isnan(model.predict(d))).tolist() == [3]
    assert fh.OLS("y ~ . - x").fit(d).fit_stats()["n"] == 240
    with pytest.raises(fh.DataError, match="'x'"):
        fh.OLS("y ~ x", missing="error").fit(d)


def test_a_term_with_no_value_is_an_error_to_fit_and_a_gap_to_predict(d):
    with pytest.raises(fh.DataError, match=r"log\(x\) has no finite value in rows 2, 3"):
        fh.OLS("y ~ log(x)").fit(d)
    predicted = fh.OLS("y ~ log(x)").fit(d[d.x > 0]).predict(d)
    assert (np.isnan(predicted) == (d.x <= 0)).all()


@pytest.mark.parametrize("column", ["x", "y"])
def test_an_infinity_is_named(column, d):
    d.loc[17, column] = -np.inf
    with pytest.raises(fh.DataError, match=f"'{column}' is infinite in row 17"):
        fh.OLS("y ~ x").fit(d)


def test_a_word_among_new_numbers_is_named(d):
    with pytest.raises(fh.DataError, match=r"'x'.*'ten' in row 1"):
        fh.OLS("y ~ x").fit(d).predict(pd.DataFrame({"x": ["1.5", "ten"]}))


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas, pd.DataFrame.convert_dtypes])
def test_other_kinds_of_table_give_the_same_fit(convert, d):
    assert_allclose(fh.OLS("y ~ .").fit(convert(d)).predict(convert(d)), fh.OLS("y ~ .").fit(d).predict(d))


def test_a_failed_fit_leaves_the_model_as_it_was(d):
    model = fh.OLS("y ~ x").fit(d)
    before = model.predict(d)
    with pytest.raises(fh.DataError, match="no rows"):
        model.fit(d[:0])
    assert_allclose(model.predict(d), before)


def test_models_work_in_scikit_learn_pipelines(d):
    from sklearn.model_selection import GridSearchCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    search = GridSearchCV(make_pipeline(StandardScaler(), fh.Ridge()), {"ridge__lam": [100, 0.01]})
    assert search.fit(d[["x", "z"]], d.y).best_params_ == {"ridge__lam": 0.01}
    search = GridSearchCV(fh.OLS(), {"formula": ["y ~ x", "y ~ x + g"]})
    assert search.fit(d.drop(columns="y"), d.y).best_params_ == {"formula": "y ~ x + g"}


def test_rows_to_be_scored_need_not_be_enough_to_learn_from(d):
    model, yes = fh.LDA("sold ~ x + z", positive="No", priors=[0.5, 0.5]).fit(d), d[d.sold == "Yes"]
    assert model.score(yes) == pytest.approx((model.predict(yes) == "Yes").mean())
    assert model.score(yes[:1]) == (model.predict(yes[:1]) == "Yes")
    assert fh.permutation_importance(model, yes).error == pytest.approx((model.predict_proba(yes)[:, 0] ** 2).mean())
