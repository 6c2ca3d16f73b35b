import numpy as np
import pytest
from sklearn.model_selection import RepeatedKFold

import fhat as fh
from fhat.resample.folds import SomeFolds, Splits, split, stratified_folds


def sample_of(d, formula="y ~ x", model=fh.OLS, **context):
    return model(formula).gather(d, **context)


@pytest.mark.parametrize("seed", range(20))
def test_folds_are_even_in_size_and_in_each_class(seed):
    rng = np.random.default_rng(seed)
    k, strata = rng.integers(2, 11), np.unique(rng.geometric(0.5, rng.integers(10, 90)), return_inverse=True)[1]
    counts = np.zeros((strata.max() + 1, k))
    np.add.at(counts, (strata, stratified_folds(strata, k, (seed,))), 1)
    assert np.ptp(counts, axis=1).max() <= 1
    assert np.ptp(counts.sum(axis=0)) <= 1


def test_a_fold_follows_from_the_class_and_the_position_in_it():
    strata = np.random.default_rng(0).integers(3, size=200)
    order = np.argsort(strata, kind="stable")
    assert (stratified_folds(strata, 5, (1,))[order] == stratified_folds(strata[order], 5, (1,))).all()
    assert (stratified_folds(strata, 5, (1,)) != stratified_folds(strata, 5, (2,))).any()


@pytest.mark.parametrize("cv", [5, 0.3, "loo", fh.Folds(4, repeats=2), SomeFolds(5, 2)], ids=str)
def test_groups_and_bootstrap_copies_stay_together(cv, d):
    rng = np.random.default_rng(0)
    grouped = sample_of(d, "sold ~ x", fh.Logistic, group=rng.integers(25, size=len(d)))
    copies = sample_of(d).take(rng.integers(len(d), size=len(d)))
    for sample, unit in [(grouped, grouped.rows.group), (copies, copies.rows.id)]:
        for train, test in split(cv, sample):
            assert len(test)
            assert not set(unit[train]) & set(unit[test])


@pytest.mark.parametrize("cv", [5, 0.3, "loo", SomeFolds(5, 2)], ids=str)
def test_no_split_learns_from_the_future_even_inside_a_fold(cv, d):
    time = np.random.default_rng(0).integers(30, size=len(d))
    sample = sample_of(d, time=time)
    outer = sample.take(split(4, sample)[3][0])
    for rows in (sample, outer):
        for train, test in split(cv, rows):
            assert time[rows.rows.id[train]].max() < time[rows.rows.id[test]].min()


def test_times_as_text_must_have_a_clear_order(d):
    days = np.datetime64("2024-01-01") + np.arange(len(d))[::-1]
    assert (sample_of(d, time=days.astype(str)).rows.time == np.arange(len(d))[::-1]).all()
    with pytest.raises(fh.DataError, match="no clear order"):
        sample_of(d, time="g")


def test_a_hold_out_keeps_the_shares_of_the_classes(d):
    sample = sample_of(d.assign(sold=np.arange(len(d)) < 24), "sold ~ x", fh.Logistic)
    (test,) = split(0.25, sample).tests
    assert (len(test), sample.y[test].sum()) == (60, 6)


def test_fold_labels_follow_their_rows_into_a_subset(d):
    labels = np.arange(len(d)) % 4
    inner = sample_of(d).take(np.flatnonzero(labels != 2))
    assert [set(labels[inner.rows.id[test]]) for _, test in split(labels, inner)] == [{0}, {1}, {3}]


def test_a_repeated_splitter_is_known_as_repeated(d):
    assert split(RepeatedKFold(n_splits=4, n_repeats=3, random_state=0), sample_of(d)).repeats == 3


@pytest.mark.parametrize(
    ("cv", "message"),
    [
        (241, r"more folds \(241\) than rows \(240\)"),
        (fh.Folds(5, group="g"), r"than groups \(3\)"),
        (1, "at least 2"),
        (1.5, "below 1"),
        ("leave one out", "cv must be"),
        ([0, 1], "2 fold labels"),
        (fh.Folds(2, group="g", time="x"), "either group or time"),
    ],
    ids=str,
)
def test_impossible_folds_are_refused(cv, message, d):
    with pytest.raises(ValueError, match=message):
        fh.cross_validate(fh.OLS("y ~ z"), d, cv=cv)


def test_a_gap_and_an_unused_code_do_not_confuse_which_splits_keep_every_level():
    codes, tests = np.array([-1, 0, 0, 2, 2, 2]), [np.array([0, 3]), np.array([1, 4]), np.array([2, 5])]
    splits = Splits(6, tests)
    for each in (splits, Splits(6, tests, [train for train, _ in splits])):
        assert each.keep_all([codes]).tolist() == [False, True, True]
