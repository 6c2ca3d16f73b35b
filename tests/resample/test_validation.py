import numpy as np
import pytest
from numpy.testing import assert_allclose

import fhat as fh
from fhat.resample.tuning import choose


def refitted(model, d, labels, weights=None):
    """Held-out predictions by the public grammar alone."""
    predicted = np.empty(len(d))
    for label in np.unique(labels):
        train = labels != label
        fit = model.clone(unseen="average").fit(d[train], sample_weight=None if weights is None else weights[train])
        predicted[~train] = fit.predict(d[~train])
    return predicted


@pytest.mark.filterwarnings("ignore::fhat.FhatWarning")
@pytest.mark.parametrize(
    "terms",
    [
        "x + z + g",
        "x * g + rare",
        "0 + x + g + offset(z)",
        "poly(x, 3) * g + scale(z)",
        "poly(x, 2):g",
        "0 + scale(x)",
        "I(scale(x)^2)",
        "cut(x, 4)",
        "x + z + I(x + z) + spike",
        "x + gappy",
    ],
)
@pytest.mark.parametrize("folds", [5, 60])
def test_shortcuts_equal_refitting(terms, folds, d):
    d = d[:60].assign(rare=["odd"] + ["p", "q"] * 29 + ["p"], spike=np.eye(60)[7], gappy=d.z.mask(d.z > 1))
    model, labels, weights = fh.OLS(f"y ~ {terms}", missing="impute"), np.arange(60) % folds, 1.0 + np.arange(60) % 3
    result = fh.cross_validate(model, d, cv="loo" if folds == 60 else labels, sample_weight=weights)
    want = refitted(model, d, labels, weights)
    assert_allclose(result.predictions, want, rtol=1e-7)
    assert result.error == pytest.approx(np.average((d.y - want) ** 2, weights=weights))


def test_tuning_happens_inside_each_fold(d):
    model, labels = fh.Lasso("y ~ x + z + g", rule="1se"), np.arange(len(d)) % 3
    assert_allclose(fh.cross_validate(model, d, cv=labels).predictions, refitted(model, d, labels))


def test_standard_errors_of_a_hold_out_and_of_repeats(d):
    model = fh.OLS("y ~ x")
    single = fh.cross_validate(model, d, cv=0.25)
    losses = ((d.y - single.predictions) ** 2).dropna()
    assert (len(losses), single.error, single.se) == (60, pytest.approx(losses.mean()), pytest.approx(losses.sem()))

    repeated = fh.cross_validate(model, d, cv=fh.Folds(6, repeats=5))
    assert repeated.se == pytest.approx(np.sqrt(repeated.fold_errors.reshape(5, 6).var(axis=1, ddof=1).mean() / 6))


def test_predictions_are_aligned_with_the_input(d):
    d.loc[4, "x"] = np.nan
    with pytest.warns(fh.FhatWarning, match="1 row"):
        result = fh.cross_validate(fh.Logistic("sold ~ x"), d)
    assert result.predictions[4] is None
    assert result.error == pytest.approx((result.predictions != d.sold).drop(4).mean())


@pytest.mark.parametrize("loss", ["brier", "log_loss"])
def test_losses_of_probabilities_equal_scikit_learns(loss, d):
    from sklearn import metrics

    for target in ("sold", "g"):
        result = fh.cross_validate(fh.Ridge(f"{target} ~ y", family="multinomial", lam=0.1), d, loss=loss)
        score = metrics.log_loss if loss == "log_loss" else metrics.brier_score_loss
        assert result.error == pytest.approx(score(d[target].astype("category").cat.codes, result.probabilities))


@pytest.mark.parametrize("others", [["a", "b"], ["b", "b"]])
def test_a_class_that_a_fold_lacks_is_never_predicted_there(others, d):
    d["g"] = ["_once", *np.resize(others, len(d) - 1)]
    result = fh.cross_validate(fh.Lasso("g ~ x", family="multinomial", cv=3), d, cv=3)
    assert result.probabilities[0, 0] == 0
    assert_allclose(result.probabilities.sum(axis=1), 1)


def test_a_loss_that_does_not_apply_is_refused(d):
    with pytest.raises(fh.OptionError, match="'mse'"):
        fh.cross_validate(fh.OLS("y ~ x"), d, loss="brier")


def test_the_rules_go_by_complexity_and_not_by_order():
    error, se, complexity = np.array([1.0, 1.4, 1.05, 1.0, np.nan]), np.full(5, 0.1), np.array([9, 1, 3, 8, 0])
    assert (choose(error, se, complexity, "min"), choose(error, se, complexity, "1se")) == (3, 2)
