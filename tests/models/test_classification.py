"""Discriminant analysis, naive Bayes, thresholds and the scenarios. R's posteriors are in tests/reference."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import fhat as fh
from fhat.resample.folds import split
from fhat.resample.validation import fold_scores

pytestmark = pytest.mark.filterwarnings("ignore::fhat.FhatWarning")


@pytest.fixture
def three(d):
    return d.assign(kind=pd.qcut(d.y, [0, 0.25, 0.6, 1], labels=list("pqr")), w=np.tile([1, 2, 0.5, 3], 60))[:72]


@pytest.mark.parametrize("model", [fh.LDA, fh.QDA])
@pytest.mark.parametrize("shrinkage", [0, 0.3])
def test_posteriors_are_bayes_theorem_on_normal_densities(model, shrinkage, three):
    x, priors = three[["x", "z"]], [0.5, 0.2, 0.3]
    classes = [rows for _, rows in x.groupby(three.kind, observed=True)]
    pooled = sum(rows.cov() * (len(rows) - 1) for rows in classes) / (len(x) - 3)
    covariances = [
        (1 - shrinkage) * (pooled if model is fh.LDA else rows.cov()) + shrinkage * pooled * np.eye(2)
        for rows in classes
    ]
    densities = [stats.multivariate_normal(c.mean(), s).pdf(x) for c, s in zip(classes, covariances, strict=True)]
    want = np.transpose(densities) * priors
    far = x * [1e-6, 1e3] + [0, 1e9]  # Neither units nor origin may matter.
    fit = model(priors=priors, shrinkage=shrinkage).fit(far, three.kind)
    assert_allclose(fit.predict_proba(far), want / want.sum(axis=1, keepdims=True), atol=1e-8)
    assert_allclose(special.softmax(fit.discriminant_scores(far), axis=1), fit.predict_proba(far))


@pytest.mark.parametrize("model", [fh.LDA, fh.QDA])
def test_shrinkage_does_not_depend_on_the_names_of_levels(model, three):
    renamed = three.assign(g=three.g.map({"a": "z", "b": "b", "c": "a"}).astype(str))
    first, second = (model("kind ~ x + g", shrinkage=0.4).fit(rows).predict_proba(rows) for rows in (three, renamed))
    assert_allclose(first, second)


def test_priors_and_costs_in_a_series_go_by_name(d, tmp_path):
    y = np.where(d.x > 0, "b", "a")
    priors, costs = {"b": 0.1, "a": 0.9}, {"b": 4}
    fh.LDA(priors=pd.Series(priors), costs=pd.Series(costs)).fit(d[["y", "z"]], y).save(tmp_path / "lda.fhat")
    lda = fh.load(tmp_path / "lda.fhat")
    assert lda.priors_.to_dict() == priors
    assert_array_equal(lda.predict(d), fh.LDA(priors=priors, costs=costs).fit(d[["y", "z"]], y).predict(d))


def test_a_singular_candidate_spoils_no_other_in_a_fold_that_lacks_a_class(three):
    rows = three.assign(kind=["rare", *three.kind[1:]], z=three.z.mask(three.kind == "p", 0))
    tuned = fh.QDA("kind ~ x + z", shrinkage=[0, 0.5], cv=3).fit(rows)
    want = fh.cross_validate(tuned.clone(shrinkage=0.5), rows, cv=3, loss="brier").error
    assert tuned.tuning_["error"][0.5] == pytest.approx(want)


def test_discriminant_coordinates_are_those_of_mass():
    # lda(ShelveLoc ~ Sales + Price + Age, Carseats): $scaling, and $svd^2 / sum($svd^2)
    seats = fh.datasets.load("Carseats")
    lda = fh.LDA("ShelveLoc ~ Sales + Price + Age").fit(seats)
    want = [[0.57489191019, -0.005946094874], [0.03692779345, 0.003046105870], [0.02945270227, 0.061687059774]]
    assert_allclose(lda.scalings_ * np.sign(lda.scalings_.iloc[2]), want, rtol=1e-7)
    assert_allclose(lda.separation_, [0.996421749862, 0.003578250138], rtol=1e-7)
    assert_allclose(
        lda.coordinates(seats), (seats[["Sales", "Price", "Age"]] - lda.priors_ @ lda.means_) @ lda.scalings_
    )


def test_lda_coefficients_are_the_log_odds_of_the_positive_class(d):
    lda = fh.LDA("sold ~ x + z", positive="No").fit(d)
    assert_allclose(special.expit(d[["x", "z"]] @ lda.coef_ + lda.intercept_), lda.predict_proba(d)[:, 0])


@pytest.mark.parametrize("cv", [4, "loo", fh.Folds(3, repeats=2)], ids=str)
@pytest.mark.parametrize(
    ("model", "weights"),
    [
        (fh.LDA("kind ~ poly(x, 2) + z + g"), None),
        (fh.LDA("kind ~ x + z", priors=[0.2, 0.2, 0.6]), None),
        (fh.QDA("kind ~ x + z"), None),
        (fh.QDA("kind ~ x + z + g", shrinkage=0.2), "w"),
        (fh.NaiveBayes("kind ~ x + z + g", laplace=0.5), "w"),
    ],
    ids=str,
)
def test_shared_moments_equal_refitting(model, weights, cv, three):
    sample = model.gather(three, None, weights)
    splits = split(cv, sample)
    refitted = np.concatenate([fold_scores(model, sample, train, test) for train, test in splits])
    assert_allclose(model.shortcut(sample, splits), refitted, atol=1e-10)


@pytest.mark.parametrize("cv", [4, "loo"])
@pytest.mark.parametrize("model", [fh.LDA, fh.NaiveBayes])
def test_a_fold_that_lacks_a_class_a_level_or_a_column_is_refitted(model, cv, three):
    table = three.astype({"kind": str}).assign(once=np.arange(72) == 9).astype({"once": float})
    table.loc[3, "kind"], table.loc[5, "g"] = "rare", "odd"
    model = model("kind ~ x + g + once")
    sample = model.gather(table)
    splits = split(cv, sample)
    refitted = np.concatenate([fold_scores(model, sample, train, test) for train, test in splits])
    assert_allclose(fh.cross_validate(model, table, cv=cv).probabilities[splits.held_out], refitted, atol=1e-10)


def test_tuned_shrinkage_scores_what_cross_validation_does(three):
    three["flat"] = np.where(three.kind == "p", 0, three.z)
    tuned = fh.QDA("kind ~ x + flat", shrinkage=[0, 0.1, 0.5], cv=4).fit(three)
    want = [fh.cross_validate(tuned.clone(shrinkage=s), three, cv=4, loss="brier").error for s in (0.1, 0.5)]
    assert_allclose(tuned.tuning_["error"], [np.nan, *want])


def test_a_singular_covariance_names_the_class_the_columns_and_the_way_out(d):
    d["bonus"] = np.where(d.sold == "Yes", d.z, 0.1)
    d["twin"] = np.where(d.sold == "Yes", 3 * d.x, d.z)
    d["leak"] = (d.sold == "Yes") * 0.1
    with pytest.raises(fh.DataError, match=r"'bonus' is constant within class 'No'.*shrinkage"):
        fh.QDA("sold ~ x + bonus").fit(d)
    with pytest.raises(fh.DataError, match=r"'twin' is determined .* class 'Yes'"):
        fh.QDA("sold ~ x + twin").fit(d)
    with pytest.raises(fh.DataError, match="'leak' is constant within each class"):
        fh.LDA("sold ~ x + leak").fit(d)
    with pytest.raises(fh.DataError, match="No predictor"):
        fh.LDA("sold ~ 1").fit(d)
    wide = np.random.default_rng(0).normal(size=(20, 50))
    with pytest.raises(fh.DataError, match="only 20 rows for 50 columns"):
        fh.LDA().fit(wide, d.sold[:20])
    assert fh.LDA(shrinkage=0.1).fit(wide, d.sold[:20]).score(wide, d.sold[:20]) == 1
    assert fh.QDA("sold ~ x + leak", shrinkage=0.1).fit(d).score(d) == 1


@pytest.mark.parametrize("model", [fh.LDA, fh.QDA])
def test_a_column_that_adds_nothing_is_left_out_and_named(model, d):
    with pytest.warns(fh.FhatWarning, match="'total' and 'one'"):
        fit = model("sold ~ x + z + total + one").fit(d := d.assign(total=d.x + d.z, one=0.1))
    assert_allclose(fit.predict_proba(d), model("sold ~ x + z").fit(d).predict_proba(d))


def test_naive_bayes_survives_what_would_underflow_or_divide_by_zero(d):
    wide = np.random.default_rng(0).normal(size=(240, 2000)) * 1e3
    assert_allclose(fh.NaiveBayes().fit(wide, d.sold).predict_proba(wide).sum(axis=1), 1)
    table = pd.DataFrame({"a": list("uuvv"), "b": list("sstt"), "n": [0.1, 0.1, 0.1, 0.7], "y": list("ppqq")})
    fit = fh.NaiveBayes("y ~ a + b").fit(table)
    assert_allclose(fit.predict_proba({"a": ["u", "u"], "b": ["s", "t"]}), [[1, 0], [0.5, 0.5]])
    assert_allclose(fh.NaiveBayes("y ~ a", laplace=1).fit(table).predict_proba({"a": "u"}), [[0.75, 0.25]])
    fit = fh.NaiveBayes("y ~ a + n").fit(table)
    assert [finding.kind for finding in fit.check()] == ["no_spread", "empty_cell"]
    assert np.isfinite(fit.predict_proba(table)).all()


def test_naive_bayes_leaves_a_gap_or_an_unseen_level_out_of_its_row(d):
    fit = fh.NaiveBayes("sold ~ x + z + g", missing="route", unseen="average").fit(d)
    assert_allclose(fit.predict_proba(d.assign(z=np.nan, g="new")), fh.NaiveBayes("sold ~ x").fit(d).predict_proba(d))
    d.loc[::3, "z"] = np.nan
    fit = fh.NaiveBayes("sold ~ x + z", missing="route").fit(d)
    assert_allclose(fit.sds_, d.groupby("sold")[["x", "z"]].std())


def test_indicator_regression_masks_the_middle_class_and_lda_does_not():
    y = np.repeat([0, 1, 2], 100)
    x = 6 * y[:, None] + np.random.default_rng(0).normal(size=(300, 1))
    assert fh.IndicatorRegression().fit(x, y).score(x, y) < 0.7 < 0.98 < fh.LDA().fit(x, y).score(x, y)


@pytest.mark.parametrize("model", [fh.LDA, fh.Logistic])
def test_thresholds_and_costs_move_the_labels_and_not_the_probabilities(model, d):
    p = model("sold ~ x").fit(d).predict_proba(d)
    for options in ({"threshold": 0.2}, {"costs": {"Yes": 4}}, {"threshold": 0.8, "positive": "No"}):
        fit = model("sold ~ x", **options).fit(d)
        assert_array_equal(fit.predict(d), np.where(p[:, 1] > 0.2, "Yes", "No"))
        assert_allclose(fit.predict_proba(d), p)
        assert "Predicts" in repr(fit.summary())
    result = fh.cross_validate(model("sold ~ x", costs={"Yes": 4}), d, loss="cost")
    assert_array_equal(result.predictions == "Yes", result.probabilities[:, 1] > 0.2)
    assert result.error == pytest.approx(np.mean((result.predictions != d.sold) * np.where(d.sold == "Yes", 4, 1)))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (fh.LDA("g ~ x", threshold=0.2), "two classes"),
        (fh.LDA("sold ~ x", threshold=20), "at most 1"),
        (fh.LDA("sold ~ x", threshold=0.2, costs={"Yes": 4}), "only one"),
        (fh.LDA("sold ~ x", costs={"yes": 4}), "'yes'"),
        (fh.LDA("sold ~ x", costs=(1, 4)), "map classes"),
        (fh.LDA("sold ~ x", priors=[0.5, 0.6]), "sum to 1"),
        (fh.NaiveBayes("sold ~ x", priors=[1]), "each of"),
        (fh.SVM("sold ~ x", threshold=0.2), "probability=True"),
        (fh.Ridge("y ~ x", threshold=0.2), "need probabilities"),
    ],
    ids=str,
)
def test_a_bad_option_is_named(model, message, d):
    with pytest.raises(fh.OptionError, match=message):
        model.fit(d)


@pytest.mark.parametrize("formula", ["sold ~ x + g", "g ~ log(w) + x", "sold ~ x + factor(n)"])
def test_the_boundary_plot_shades_what_is_predicted(formula, d, tmp_path):
    d = d.assign(w=np.exp(2 * d.y / d.y.std()), n=(d.z > 0) * 10)
    fit = fh.LDA(formula).fit(d)
    fit.save(tmp_path / "m.fhat")
    with pytest.raises(fh.DataError, match="X="):
        fh.load(tmp_path / "m.fhat").plot("boundary")
    assert fh.load(tmp_path / "m.fhat").plot("boundary", X=d).axes


def test_the_boundary_lies_where_the_probability_is_the_threshold(d):
    fit = fh.QDA("sold ~ x + z", threshold=0.3).fit(d)
    lines = [drawn for drawn in fit.plot("boundary").axes[0].collections if not getattr(drawn, "filled", True)]
    on_line = pd.DataFrame(lines[0].get_paths()[0].vertices, columns=["x", "z"])
    assert_allclose(fit.predict_proba(on_line)[:, 1], 0.3, atol=1e-3)


@pytest.mark.parametrize("number", range(1, 7))
def test_a_scenarios_bayes_error_is_that_of_its_samples(number):
    scenario = fh.scenario(number)
    rows = scenario.sample(200_000)
    assert np.mean((scenario.probability(rows) > 0.5) != rows.y) == pytest.approx(scenario.bayes_error, abs=0.004)
    assert fh.scenario(1).bayes_error == pytest.approx(stats.norm.cdf(-(0.5**0.5)), abs=1e-4)


@pytest.mark.parametrize(("number", "winner"), [*enumerate(["LDA", "LDA", "LDA", "QDA", "KNN", "NaiveBayes"], 1)])
def test_each_scenario_favours_the_method_that_assumes_it(number, winner):
    models = {name: getattr(fh, name)("y ~ .") for name in ("LDA", "QDA", "NaiveBayes")}
    models |= {"1-NN": fh.KNNClassifier("y ~ .", k=1), "KNN": fh.KNNClassifier("y ~ .", cv=4)}
    scenario = fh.scenario(number)
    test = scenario.sample(500)
    truth, trains = scenario.probability(test), [scenario.sample(random_state=seed) for seed in range(1, 21)]
    errors = {name: np.mean([abs(m.fit(rows).predict(test) - truth) for rows in trains]) for name, m in models.items()}
    assert min(errors, key=errors.get) == winner
