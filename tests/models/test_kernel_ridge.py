"""Kernel ridge regression, against its linear system, brute force and finite differences."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime
from sklearn.gaussian_process.kernels import RBF, Matern

import fhat as fh
from fhat.numerics.svm.relevance import Evidence

PLAIN = {"relevance": False, "standardize": False}


def problem(n, p=3, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, p))
    return x, np.sin(2 * x[:, 0]) + x[:, 1] + rng.normal(size=n) / 5, rng.uniform(0.5, 2, n)


@pytest.mark.parametrize(("name", "kernel"), [("rbf", RBF(1.0)), ("matern", Matern(2**0.5, nu=1.5))])
def test_it_solves_its_linear_system(name, kernel):
    (x, y, weights), new = problem(80), problem(20, seed=1)[0]
    model = fh.KernelRidge(kernel=name, gamma=0.5, lam=0.003, **PLAIN).fit(x, y, weights)
    system = np.block([[kernel(x) + np.diag(0.003 * weights.sum() / weights), np.ones((80, 1))], [np.ones(80), 0]])
    solution = np.linalg.solve(system, np.append(y, 0))
    assert_allclose(model.predict(new), kernel(new, x) @ solution[:-1] + solution[-1], atol=1e-7)


@pytest.mark.parametrize("group", [np.arange(25), np.r_[0:17, 3, 5, 5, 9, 9, 9, 0, 16]], ids=["rows", "groups"])
def test_leaving_one_out_equals_the_refits(group):
    x, y, weights = problem(25)
    model = fh.KernelRidge(gamma=[0.1, 1], lam=[1e-7, 0.01], **PLAIN).fit(x, y, weights, group=group)
    for (lam, gamma), error in model.tuning_["error"].items():
        losses = []
        for i, rest in enumerate(np.not_equal.outer(group, group)):
            refit = model.clone(gamma=gamma, lam=lam * weights.sum() / weights[rest].sum())
            losses.append((refit.fit(x[rest], y[rest], weights[rest]).predict(x[[i]])[0] - y[i]) ** 2)
        assert error == pytest.approx(np.average(losses, weights=weights), rel=1e-5)


def test_one_large_group_among_many_rows_is_left_out_as_by_a_refit():
    x, y, _ = problem(600, 2)
    group = np.r_[[0] * 20, np.arange(580) // 5 + 1]
    model = fh.KernelRidge(kernel="rbf", gamma=0.05, lam=[1e-4, 0.01], **PLAIN).fit(x, y, group=group)
    covariance, losses = RBF(10**0.5)(x) + 1e4, []  # A vague constant stands for the intercept.
    for out in np.equal.outer(np.unique(group), group):
        coef = np.linalg.solve(covariance[~out][:, ~out] + 6 * np.eye(np.sum(~out)), y[~out])
        losses += list((covariance[out][:, ~out] @ coef - y[out]) ** 2)
    assert model.tuning_["error"][0.01] == pytest.approx(np.mean(losses), rel=1e-5)


@pytest.mark.parametrize("name", ["rbf", "matern"])
@pytest.mark.parametrize("terms", [None, np.array([0, 1, 1])])
def test_the_evidence_has_the_gradient_that_it_states(name, terms):
    x, y, weights = problem(30)
    groups = np.arange(30) // 3
    evidence = Evidence(name, x, y, weights, [np.equal.outer(groups, groups) * 1.0], terms)
    at = np.array([-1.5, -2, -1, 0.4, -0.3])[: 3 if terms is None else 5]
    assert_allclose(evidence(at)[1], approx_fprime(at, lambda at: evidence(at)[0], 1e-6), atol=1e-4)


def test_relevance_finds_the_columns_that_matter():
    (x, y, _), (new, truth, _) = problem(200, 12), problem(500, 12, seed=1)
    model, plain = (fh.KernelRidge(relevance=relevance).fit(x, y) for relevance in (True, False))
    assert set(np.argsort(model.relevance_.to_numpy())[-2:]) == {0, 1}
    assert 1 - model.score(new, truth) < (1 - plain.score(new, truth)) / 3


def test_the_low_rank_form_is_close_to_the_exact_one():
    x, y, _ = problem(400, 2)
    exact, low = (fh.KernelRidge(rank=rank).fit(x, y) for rank in (None, 80))
    assert np.abs(low.predict(x) - exact.predict(x)).mean() < 0.03


@pytest.mark.parametrize("role", ["group", "time"])
def test_tuning_is_not_fooled_by_rows_that_belong_together(role):
    rng = np.random.default_rng(0)
    labels = np.arange(200) // 5
    x, y = rng.normal(size=(40, 3))[labels], rng.normal(size=40)[labels] + rng.normal(size=200) / 10
    assert fh.KernelRidge().fit(x, y).tuning_["error"].min() < y.var() / 10
    model = fh.KernelRidge().fit(x, y, **{role: labels})
    assert model.tuning_["error"].min() > 0.8 * y.var()
    want = fh.cross_validate(model.clone(lam=model.lam_), x, y, cv=5, **{role: labels}).error
    assert model.tuning_["error"].min() == pytest.approx(want)


def test_copies_in_a_group_do_not_pass_for_a_lack_of_noise():
    x, y, _ = problem(80, 5)
    plain = fh.KernelRidge(standardize=False).fit(x, y)
    copied = plain.clone().fit(np.tile(x, (6, 1)), np.tile(y, 6), group=np.tile(np.arange(80), 6))
    assert_allclose(copied.relevance_, plain.relevance_, rtol=1e-4)


def test_an_offset_is_taken_off_and_put_back():
    x, y, shift = problem(60)
    d = pd.DataFrame({"x": x[:, 0], "y": y, "shift": shift, "total": y + shift})
    with_offset, without = (fh.KernelRidge(formula).fit(d) for formula in ("total ~ x + offset(shift)", "y ~ x"))
    assert_allclose(with_offset.predict(d), without.predict(d) + shift, atol=1e-6)
    assert_allclose(with_offset.tuning_, without.tuning_, rtol=1e-5)


@pytest.mark.filterwarnings("ignore::fhat.FhatWarning")
@pytest.mark.parametrize("formula", ["y ~ 1", "y ~ flat + level", "flat ~ y"])
def test_with_nothing_to_learn_it_predicts_the_mean(formula):
    d = pd.DataFrame({"y": np.arange(9.0), "flat": 4.0, "level": "a"})
    model = fh.KernelRidge(formula).fit(d)
    assert_allclose(model.predict(d), 4)
    assert "Rank" in str(model.summary())
