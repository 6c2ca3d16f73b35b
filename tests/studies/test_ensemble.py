"""The race, the ensemble and the calibration of probabilities."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fhat as fh
from fhat.studies.contest.budget import Budget
from fhat.studies.contest.candidates import Candidate
from fhat.studies.contest.ensemble import ensemble
from fhat.studies.contest.outcome import Outcome
from fhat.studies.contest.racing import behind
from fhat.studies.criterion import Criterion
from fhat.studies.table.data import Question, StudyData


def criterion_of(y):
    table = pd.DataFrame({"x": np.arange(len(y)) % 7 / 3, "y": y})
    data = StudyData.of(table, Question.of(table.columns, "y"))
    return Criterion.of(data, data.splits(5, 0))


def blend_of(criterion, scores):
    outcomes = [Outcome.of(Candidate(str(k), fh.OLS(), ""), own, 0, criterion) for k, own in enumerate(scores)]
    return ensemble(outcomes, criterion, Budget(None))


def test_the_weights_are_those_of_least_error():
    rng = np.random.default_rng(0)
    criterion = criterion_of(rng.normal(size=5000))
    blend = blend_of(criterion, criterion.y + rng.normal(size=(3, 5000)) * [[1], [2], [50]])
    assert blend.candidate.members == pytest.approx({"0": 0.8, "1": 0.2}, abs=0.04)  # Inverse to the variances.


def test_the_ensembles_score_pays_for_its_weights():
    rng, errors = np.random.default_rng(0), []
    for _ in range(8):  # No blend of noise can beat the mean.
        criterion = criterion_of(rng.normal(size=50))
        blend = blend_of(criterion, rng.normal(size=(40, 50)))
        errors.append(blend.losses.mean() / np.mean(criterion.y**2))
    assert np.mean(errors) > 1


def test_a_candidate_that_is_behind_runs_on_if_it_helps_the_ensemble():
    rng = np.random.default_rng(0)
    criterion, (first, second) = criterion_of(rng.normal(size=1000)), rng.normal(size=(2, 1000))
    leader, twin, other, worse = first, 1.005 * first, 1.5 * second, 1.5 * first
    candidates, scores = [Candidate("", fh.OLS(), "")] * 4, criterion.y + np.array([leader, twin, other, worse])
    assert behind(criterion, candidates, scores).tolist() == [False, False, False, True]


def test_the_race_is_told_and_is_the_same_on_any_number_of_threads(d):
    one, three = (fh.study(d, "y", cv=3, n_jobs=n_jobs) for n_jobs in (1, 3))
    pd.testing.assert_frame_equal(*(study.leaderboard.drop(columns="seconds") for study in (one, three)))
    assert_array_equal(one.model.predict(d), three.model.predict(d))
    assert one.outcomes[one.recommended].candidate.family == "linear"
    assert one.leaderboard.loc["Tree", "folds"] < 3
    assert "stopped at" in str(one.summary())
    assert one.model_of("Tree").predict_interval(d).notna().all(axis=None)


def test_the_simple_model_and_the_best_are_both_at_hand(d, tmp_path):
    d["y"] += 1.2 * d.x * d.z
    study = fh.study(d, "y", drop=["sold"], models=["OLS", fh.KNNRegressor("y ~ x + z", k=3)])
    assert (study.recommended, study.best, study.simple) == ("Ensemble", "Ensemble", "OLS")
    x = study.model.predictors(d)
    parts = [weight * study.fitted(name).predict(x) for name, weight in study.ensemble.items()]
    study.model.save(tmp_path / "best.fhat")
    assert_allclose(fh.load(tmp_path / "best.fhat").predict(d), sum(parts))
    assert_allclose(study.model_of("OLS").predict(d), fh.OLS("y ~ x + z + g").fit(d).predict(d))


def test_overconfident_probabilities_are_calibrated_and_good_ones_left_alone():
    rng = np.random.default_rng(0)
    x = rng.normal(size=11_000)
    table = pd.DataFrame(x[:, None] + 0.1 * rng.normal(size=(11_000, 5))).add_prefix("x")
    table["y"] = rng.random(11_000) < 1 / (1 + np.exp(-x))
    study, new = fh.study(table[:1000], "y", models=["Logistic", "NaiveBayes"], cv=5), table[1000:]

    def log_loss(model):
        return -np.log(model.predict_proba(new)[np.arange(len(new)), new.y.astype(int)]).mean()

    best = log_loss(study.fitted("Logistic"))
    assert log_loss(study.model_of("Logistic")) == best
    assert log_loss(study.model_of("NaiveBayes")) < 1.01 * best < log_loss(study.fitted("NaiveBayes")) / 1.3


@pytest.mark.parametrize(("budget", "is_ample", "networks"), [(None, True, 5), (1e4, True, 5), (1e4, False, 2)])
def test_the_folds_test_two_networks_and_five_are_handed_over_if_there_is_time(
    d, tmp_path, monkeypatch, budget, is_ample, networks
):
    if not is_ample:
        monkeypatch.setattr("fhat.studies.contest.budget.STEADYING", 1e12)
    found = fh.study(d, "y", models=["NeuralNet"], cv=2, budget=budget)
    assert len(found.outcomes["NeuralNet"].candidate.model.clone().fit(d[["x"]], d.y).fit_.parameters) == 2
    public = {name: getattr(fh, name) for name in fh.__all__}  # What the report's code can import.
    assert eval(repr(found.model.model), public).get_params() == found.model.model.get_params()
    found.model.save(tmp_path / "model.fhat")
    loaded = fh.load(tmp_path / "model.fhat")
    assert len(loaded.model_.fit_.parameters) == networks
    assert_allclose(loaded.clone().fit(d).predict(d), found.model.predict(d))


def test_a_network_that_lost_is_fitted_in_full_on_request(d):
    found = fh.study(d, "y", models=["OLS", "NeuralNet"], cv=2)
    assert found.recommended == "OLS"
    assert len(found.fitted("NeuralNet").fit_.parameters) == 5
