"""Confusion tables, ROC curves and calibration, against R and counting by hand."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fhat as fh


def test_the_books_tables_and_their_rates():
    default = fh.datasets.load("Default")
    lda = fh.LDA("default ~ balance + student").fit(default)
    result = fh.confusion(default["default"], lda.predict(default))
    assert result.table.to_numpy().tolist() == [[9644, 23], [252, 81]]
    rates = [result.error_rate, result.sensitivity, result.specificity, result.precision]
    assert_allclose(rates, [0.0275, 81 / 333, 9644 / 9667, 81 / 104])
    assert_allclose([result.false_positive_rate, result.false_negative_rate], [23 / 9667, 252 / 333])
    lowered = fh.confusion(default["default"], lda.set_params(threshold=0.2).predict(default))
    assert lowered.table.to_numpy().tolist() == [[9432, 235], [138, 195]]


def test_confusion_with_many_classes_gaps_and_weights():
    with pytest.warns(fh.FhatWarning, match="dropped 1 row"):
        result = fh.confusion([10, 2, 2, 3, 3], [10, 2, 7, 2, None], sample_weight=[1, 2, 3, 4, 5])
    assert result.table.index.tolist() == [2, 3, 7, 10]
    assert result.error_rate == pytest.approx(0.7)
    assert_allclose(result.sensitivity, [0.4, 0, np.nan, 1])
    assert fh.confusion(list("abcc"), list("abcb"), positive="c").sensitivity == 0.5
    assert fh.confusion([0, 1, 1], np.array([0.2, 0.7, 0.4]) > 0.5).sensitivity == 0.5


def test_auc_interval_is_delongs():
    # pROC: ci.auc(roc(Default$default, round(Default$balance, -2)), method = "delong")
    default = fh.datasets.load("Default")
    curve = fh.roc(default["default"], default["balance"].round(-2))
    low, high = curve.auc_interval
    assert_allclose([low, curve.auc, high], [0.937735721997, 0.947372582058, 0.957009442118], rtol=1e-9)


def test_roc_with_ties_and_weights_is_what_counting_gives():
    rng = np.random.default_rng(0)
    y, w = rng.random(200) < 0.3, rng.uniform(0.2, 3, 200)
    score = np.round(y + rng.normal(size=200), 1)
    curve = fh.roc(y, score, sample_weight=w)
    wins = (np.sign(score[y][:, None] - score[~y]) + 1) / 2
    assert curve.auc == pytest.approx(np.average(wins, weights=np.outer(w[y], w[~y])))
    for threshold, rates in curve.table.iloc[::5].iterrows():
        called = fh.confusion(y, score > threshold, sample_weight=w)
        assert_allclose(
            rates, [getattr(called, name.replace("true_positive_rate", "sensitivity")) for name in rates.index]
        )
    assert fh.roc(y, -score, positive=False, sample_weight=w).auc == pytest.approx(curve.auc)


def test_a_table_of_scores_is_matched_to_the_classes_by_name():
    y, p = ["No", "No", "Yes", "Yes"], np.array([0.1, 0.5, 0.4, 0.8])
    for scores in (pd.DataFrame({"Yes": p, "No": 1 - p}), pd.DataFrame(np.c_[1 - p, p]), p[:, None]):
        assert fh.roc(y, scores).auc == 0.75
        assert fh.calibration(y, scores).brier == pytest.approx(0.165)


def test_equal_error_rate():
    assert fh.roc([0, 0, 0, 1, 0, 1, 1, 1], range(8)).eer == 0.25
    assert fh.roc([0, 0, 1, 1], range(4)).eer == 0
    assert fh.roc([0, 1, 0, 1], [7] * 4).eer == 0.5


def test_calibration_tells_true_probabilities_from_overconfident_ones():
    rng = np.random.default_rng(0)
    p = rng.random(20_000)
    y = rng.random(20_000) < p
    assert fh.calibration(y, p).error < 0.015 < 0.1 < fh.calibration(y, p**3 / (p**3 + (1 - p) ** 3)).error
    one_bin = fh.calibration([0, 0, 0, 1], [0.2] * 4).table  # prop.test(1, 4, correct = FALSE)
    assert_allclose(one_bin.iloc[0], [4, 0.2, 0.25, 0.04558726081, 0.69935815742])
    three = fh.calibration(list("abc"), [[0.6, 0.2, 0.2], [0.6, 0.2, 0.2], [0.2, 0.2, 0.6]])
    assert_allclose(three.table[["predicted", "observed"]], [[0.6, 2 / 3]])


def test_a_categoricals_order_does_not_change_the_positive_class():
    y = pd.Categorical(["No", "Yes", "Yes"], categories=["Yes", "No"])
    assert fh.roc(y, [[0.9, 0.1], [0.2, 0.8], [0.3, 0.7]]).auc == 1
    assert fh.confusion(y, y).positive == "Yes"


def test_figures_and_summaries_keep_markup_as_text():
    y, p = ["$\\oops$", "<i>\x1b[2J"] * 3, np.linspace(0, 1, 6)
    results = [fh.confusion(y, y), fh.calibration(y, p), fh.roc(y, {y[0]: p, y[1]: -p})]
    for figure in [*(result.plot() for result in results), fh.roc(y, p).plot("threshold")]:
        figure.savefig(io.BytesIO(), format="png", dpi=30)
    assert not any("\x1b" in repr(result) for result in results)
    assert not any("<i>" in result._repr_html_() for result in results[:2])
    assert results[2].table["auc"].sum() == pytest.approx(1)


@pytest.mark.parametrize(
    ("tool", "y", "other", "message"),
    [
        (fh.confusion, [0, 1], [0, 1, 1], "2 values"),
        (fh.confusion, [0, 1], [0.2, 0.7], "threshold"),
        (fh.confusion, ["No", "Yes"], [0, 1], "same labels"),
        (fh.confusion, ["No", "Yes"], ["no", "yes"], "same labels"),
        (fh.roc, [0, 1], pd.DataFrame({"lda": [0.2, 0.7], "knn": [0.9, 0.1]}), "dict of their scores"),
        (fh.roc, [1, 1], [0.2, 0.7], "one class"),
        (fh.roc, [0, 1, 2], [0.2, 0.7, 0.1], "positive="),
        (fh.roc, [0, 1], ["No", "Yes"], "numbers"),
        (fh.calibration, [0, 1], [-1, 2], "from 0 to 1"),
    ],
)
def test_bad_input_is_named(tool, y, other, message):
    with pytest.raises(fh.DataError, match=message):
        tool(y, other)
