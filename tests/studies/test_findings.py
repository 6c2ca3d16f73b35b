import re

import numpy as np
import pandas as pd
import pytest

import fhat as fh
from fhat.studies.checks.findings import about_the_table
from fhat.studies.checks.leaks import suspects
from fhat.studies.checks.outliers import wild_rows
from fhat.studies.table.data import Question, StudyData


def data_of(table, target, **options):
    return StudyData.of(table, Question.of(table.columns, target, **options))


def messages(table, target, kind, **options):
    return " ".join(f.message for f in about_the_table(data_of(table, target, **options)) if f.kind == kind)


@pytest.mark.parametrize(
    ("name", "target", "leak"),
    [
        ("Wage", "wage", "'logwage'"),
        ("Smarket", "Direction", "'Today'"),
        ("Bikeshare", "bikers", "'casual' and 'registered'"),
    ],
)
def test_a_column_that_gives_the_target_away_is_named(name, target, leak):
    assert next(suspects(data_of(fh.datasets.load(name), target))).message.startswith(leak)


def test_a_leak_comes_with_the_error_without_it(d):
    with pytest.warns(fh.FhatWarning, match="'twice' gives 'y' away"):
        study = fh.study(d.assign(twice=2 * d.y), "y", models=["OLS"])
    honest = fh.study(d, "y", models=["OLS"]).leaderboard.loc["OLS", "error"]
    assert f"Typical miss without 'twice': {honest**0.5:.3g}," in study.findings[0].message


@pytest.mark.parametrize(
    ("name", "target"),
    [("Hitters", "Salary"), ("College", "Apps"), ("College", "Private"), ("Default", "default"), ("Boston", "medv")],
)
def test_honest_tables_raise_no_alarm(name, target):
    table = fh.datasets.load(name).sort_values(target)
    assert {finding.kind for finding in about_the_table(data_of(table, target))} <= {"rare_class"}
    assert not list(suspects(data_of(table, target)))


def test_a_leak_is_found_in_a_pattern_of_gaps_and_said_before_the_scores(d):
    with pytest.warns(fh.FhatWarning, match="'refund' gives 'sold' away"):
        study = fh.study(d.assign(refund=d.z.where(d.sold == "Yes")), "sold", models=[])
    assert repr(study).index("refund") < repr(study).index("Baseline")


@pytest.mark.parametrize(("periods", "is_told"), [(5, True), (40, False)])
def test_a_short_record_is_told(d, periods, is_told):
    study = fh.study(d.assign(t=np.arange(len(d)) % periods), "y", time="t", models=["OLS"])
    assert ("few_times" in [finding.kind for finding in study.findings]) == is_told


def test_copies_stay_in_one_fold_also_across_groups(d):
    table = pd.concat([d, d[:30]], ignore_index=True).assign(site=np.arange(270) // 3)
    assert "30 repeat" in messages(table.drop(columns="site"), "y", "duplicates")
    for options in ({"drop": ["site"]}, {"group": "site"}):
        for train, test in data_of(table, "y", **options).splits(None, 0):
            assert not set(table.x[train]) & set(table.x[test])


def test_rows_that_coincide_by_chance_are_not_copies():
    table = pd.DataFrame(np.random.default_rng(0).integers(3, size=(500, 5)), columns=list("abcdy"))
    assert data_of(table, "y").copies is None


@pytest.mark.parametrize("seed", range(20))
def test_a_coarse_table_is_copied_only_when_it_is_stacked(seed):
    rng = np.random.default_rng(seed)
    x, noise = rng.normal(size=(2, rng.integers(100, 2000)))
    table = pd.DataFrame({"x": (x * 4).round(), "y": (8 * noise).round()})
    assert data_of(table, "y").copies is None
    for times in (2, 3, 5):
        stacked = data_of(pd.concat([table] * times, ignore_index=True), "y")
        for train, test in stacked.splits(None, 0):
            assert not set(train % len(table)) & set(test % len(table))


def test_time_order_is_seen_in_a_column_and_in_the_errors(d):
    assert "time='Year'" in messages(fh.datasets.load("Smarket"), "Direction", "time_order")
    drifting = d.assign(y=d.y + 2 * np.sin(np.arange(240) / 15))
    assert "time_order" in [finding.kind for finding in fh.study(drifting, "y", models=["OLS"]).own_findings]
    assert not fh.study(d.sort_values("y"), "y", models=["OLS"]).own_findings


def test_a_rare_class_is_named(d):
    d.loc[:2, "g"] = "seldom"
    assert "'seldom' (3 rows)" in messages(d, "g", "rare_class")


def test_wild_rows_are_named_with_the_error_without_them(d):
    clean = fh.study(d.drop([5, 9]), "y", models=["OLS"]).leaderboard.loc["OLS", "error"]
    d.loc[[5, 9], "y"] = 400, 150
    study = fh.study(d, "y", models=["OLS"])
    (finding,) = study.findings
    assert finding.kind == "outliers"
    assert "from rows 5 and 9 alone. There 'y' is 400 and 150," in finding.message
    assert float(re.search(r"other rows alone: ([\d.]+),", finding.message)[1]) == pytest.approx(clean**0.5, rel=0.02)
    assert repr(study).index("rows 5 and 9") < repr(study).index("A few wild rows hide what predicts y")


def test_a_wild_predictor_is_named_as_the_cause(d):
    d.loc[7, "x"] = 500
    assert "row 7 alone. There 'x' is 500," in fh.study(d, "y", models=["OLS"]).findings[0].message


def test_wild_rows_are_not_blamed_for_a_lack_of_signal(d):
    d["y"] = np.random.default_rng(0).normal(size=len(d))
    d.loc[5, "y"] = 400
    assert [finding.kind for finding in fh.study(d, "y", models=["OLS"]).own_findings] == ["outliers", "no_signal"]


@pytest.mark.parametrize("draw", ["normal", "exponential", "lognormal"])
def test_a_long_tail_is_seldom_called_wild(draw):
    samples = getattr(np.random.default_rng(0), draw)(size=(200, 300))
    assert sum(wild_rows(y, np.full(300, y.mean())).any() for y in samples) <= 20


def test_like_errors_in_runs_of_rows_name_the_column(d):
    rng, farm = np.random.default_rng(0), np.arange(len(d)) // 12
    table = d.assign(
        farm=rng.permutation(20)[farm] * 1.5, year=2000 + d.index % 12, y=d.y + 3 * rng.normal(size=20)[farm]
    )
    (finding,) = fh.study(table, "y", models=["OLS"]).own_findings
    assert "pass group='farm'. To judge forecasts, pass time='year'." in finding.message


def test_findings_that_say_the_same_are_said_once(d):
    drifting = d.assign(day=pd.date_range("2020-01-01", periods=len(d)), y=d.y + 5 * np.sin(d.index / 3))
    kinds = [finding.kind for finding in fh.study(drifting, "y", models=["OLS"]).findings]
    assert kinds.count("time_order") == 1
    assert "correlated_errors" not in kinds
    rng = np.random.default_rng(0)
    loans = pd.DataFrame({"x": (x := rng.normal(size=3000)), "bad": 0.8 * x + rng.logistic(size=3000) > 3.5})
    assert [finding.kind for finding in fh.study(loans, "bad", models=["Logistic"]).own_findings] == ["never_predicted"]
