import math
import pickle
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import bandits
import designlab as dl
from bandits import Study
from tests.bandits.studies import ACTIONS, MEANS, finish, new_study, scored, stored_rows

FIXTURE = Path(__file__).with_name("study-v1.db")


@pytest.fixture
def study(tmp_path):
    return new_study(tmp_path / "study #1?.db")


def test_ask_repeats_itself_until_every_score_is_in(study):
    sheet = study.ask()
    assert list(sheet.columns) == ["id", "action", "name", "skill", "team", "score"]
    assert len(sheet) == sheet["id"].nunique() == 10
    assert sheet["name"].tolist() == ACTIONS["name"][sheet["action"]].tolist()
    assert not sheet["action"].is_monotonic_increasing
    pd.testing.assert_frame_equal(sheet, study.ask())
    filled = scored(sheet)
    filled.loc[:3, "score"] = np.nan
    assert study.tell(filled) == bandits.Receipt(new=6, repeated=0, blank=4, outstanding=4)
    assert study.ask()["id"].tolist() == sheet["id"][:4].tolist()
    assert study.tell(scored(sheet)) == bandits.Receipt(new=4, repeated=6, blank=0, outstanding=0)
    assert not set(study.ask()["id"]) & set(sheet["id"])


@pytest.mark.parametrize("policy", ["ids", "fair", "phased", "naive", "thompson", "linucb-blind"])
def test_a_study_resumed_at_every_turn_equals_an_unbroken_policy(tmp_path, policy):
    path = new_study(tmp_path / "s.db", policy=policy, horizon=95, noise=0.1).path
    covariates = np.column_stack([np.ones(6), np.linspace(-1, 1, 6)])
    options = {"horizon": 95, "noise": 0.1, "rng": 7}
    unbroken = {
        "ids": lambda *a: bandits.InformationDirectedSampling(*a, batch_size=10, **options),
        "fair": lambda *a: bandits.FairPhasedElimination(*a, max_batch=10, **options),
        "phased": lambda *a: bandits.PhasedElimination(a[0], max_batch=10, **options),
        "naive": lambda *a: bandits.NaiveDebiasedElimination(*a, max_batch=10, **options),
        "thompson": lambda *a: bandits.ThompsonSampling(*a, batch_size=10, **options),
        "linucb-blind": lambda *a: bandits.LinUCB(*a, blind=True, batch_size=10, **options),
    }[policy](covariates, ACTIONS["team"])
    while not unbroken.done:
        sheet, batch = scored(Study(path).ask(), noise=0.1), unbroken.ask()
        assert sorted(sheet["action"]) == np.repeat(batch.arms, batch.counts).tolist()
        unbroken.tell(batch, sheet.groupby("action")["score"].agg(math.fsum))
        Study(path).tell(sheet[::-2])
        Study(path).tell(dict(zip(sheet["id"], sheet["score"], strict=True)))
    status = Study(path).status()
    assert (status.done, status.recommended) == (True, unbroken.recommend())
    assert Study(path).ask().empty


@pytest.mark.parametrize(
    ("column", "cell", "message"),
    [
        ("id", "zzzz-1", "row 4: unknown id"),
        ("score", "good", "row 4: the score 'good'"),
        ("score", "nan", "row 4: the score 'nan'"),
        ("score", math.inf, "row 4: the score inf"),
        ("score", True, "row 4: the score True"),
        ("score", 1234.5, "row 4: the score 1234.5 .* conflicts"),
    ],
)
def test_one_bad_row_rejects_the_whole_sheet(study, column, cell, message):
    sheet = scored(study.ask()).astype(object)
    study.tell(sheet[4:5])
    before = study.path.read_bytes()
    sheet.loc[4, column] = cell
    with pytest.raises(dl.DesignError, match=message):
        study.tell(sheet)
    assert study.path.read_bytes() == before


def test_other_faulty_scores_are_refused(study, tmp_path):
    first = study.ask()["id"][0]
    for scores, message in [
        (pd.DataFrame({"id": [first, first], "score": [1, 2]}), "row 1: .* conflicts"),
        (pd.DataFrame({"id": [first]}), "one score column"),
        ({first: math.nan}, "not a usable number"),
        (scored(new_study(tmp_path / "other.db", seed=8).ask()), "unknown id"),
    ]:
        with pytest.raises(dl.DesignError, match=message):
            study.tell(scores)
    assert study.status().scored == 0


def test_telling_twice_changes_nothing(study):
    sheet = scored(study.ask())
    study.tell(sheet)
    before = study.path.read_bytes()
    assert study.tell(sheet).repeated == 10
    assert study.tell(sheet.assign(score=[f"{score:.15g}" for score in sheet["score"]])).new == 0
    assert study.path.read_bytes() == before


def test_a_withdrawn_evaluation_is_issued_again(study):
    sheet = scored(study.ask())
    study.tell(sheet[1:])
    lost = sheet["id"][0]
    with pytest.raises(dl.DesignError, match="already has a score"):
        study.withdraw([lost, sheet["id"][1]])
    assert study.ask()["id"].tolist() == [lost]
    replacements = study.withdraw(lost)
    assert study.withdraw(lost) == replacements
    again = study.ask()
    assert again[["id", "action"]].to_numpy().tolist() == [[replacements[lost], sheet["action"][0]]]
    with pytest.raises(dl.DesignError, match=f"withdrawn, and issued again as {again['id'][0]}"):
        study.tell(sheet)
    study.tell(scored(again))
    assert finish(study).scored == 60


def test_create_never_overwrites_and_leaves_nothing_when_refused(study, tmp_path):
    before = study.path.read_bytes()
    with pytest.raises(dl.DesignError, match="never overwritten"):
        new_study(study.path)
    assert study.path.read_bytes() == before
    for change in [
        {"noise": 0},
        {"policy": "greedy"},
        {"policy": lambda *arguments, **options: None},
        {"group": "name"},
        {"batch_size": 10**6},
    ]:
        with pytest.raises(dl.DesignError):
            new_study(tmp_path / "refused.db", **change)
    assert list(tmp_path.iterdir()) == [study.path]


def test_other_files_are_refused_and_left_alone(study, tmp_path):
    for name, content in {"text": b"id,score\n" * 50, "empty": b""}.items():
        (tmp_path / name).write_bytes(content)
    (tmp_path / "cut").write_bytes(study.path.read_bytes()[:5000])
    with closing(sqlite3.connect(tmp_path / "foreign")) as connection:
        connection.execute("CREATE TABLE settings (x)")
    with closing(sqlite3.connect(study.path)) as connection:
        connection.execute("PRAGMA user_version = 3")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for name, message in {
        "text": "not a study",
        "empty": "not a study",
        "foreign": "not a study",
        "cut": "malformed",
        "missing": "no study",
        study.path.name: "newer format version 3",
    }.items():
        with pytest.raises(dl.DesignError, match=message):
            Study(tmp_path / name).ask()
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_version_1_file_still_resumes(tmp_path):
    """The fixture: Fair Phased Elimination inside a split step, with one withdrawal."""
    study = Study(shutil.copy(FIXTURE, tmp_path))
    status = study.status()
    assert (status.policy, status.scored, status.outstanding) == ("fair", 23, 7)
    assert [name.split("-")[1] for name in study.ask()["id"]] == [
        "25",
        "26",
        "27",
        "28",
        "29",
        "30",
        "31",
    ]
    final = finish(study)
    assert (final.scored, final.recommended) == (200, 5)


def test_a_version_1_file_goes_on_after_a_step_that_rounding_made_inestimable(tmp_path):
    """Actions (1, 0), (6.123e-17, 1), (-1, 1.225e-16); the bias step left out the second."""
    study = Study(shutil.copy(FIXTURE.with_stem("study-v1-dust"), tmp_path))
    assert (study.status().scored, study.status().warnings) == (69, ())
    for _ in range(6):
        study.tell(scored(study.ask(), means=np.array([1.0, 0, -0.6])))
    assert study.status().recommended == 0


def test_a_version_1_file_goes_on_where_a_tie_went_the_other_way(tmp_path):
    """A gap of exactly 4ε was taken for less, so the record explores a group that has lost."""
    study = Study(shutil.copy(FIXTURE.with_stem("study-v1-tie"), tmp_path))
    before, status = stored_rows(study), study.status()
    assert (status.scored, status.outstanding, status.recommended) == (44, 3, 0)
    final = finish(study, noise=0, means=np.array([1.0, 0, -1]))
    assert (final.scored, final.recommended) == (200, 0)
    assert [row[:3] for row in stored_rows(study)[: len(before)]] == [row[:3] for row in before]


def test_the_data_can_be_read_when_the_policy_cannot_start(tmp_path):
    study = new_study(tmp_path / "s.db", policy="fair")
    study.tell(scored(study.ask()))
    with closing(sqlite3.connect(study.path)) as connection, connection:
        connection.execute("UPDATE actions SET group_json = '\"third\"' WHERE action = 2")
    study.export(tmp_path / "out")
    assert dl.read_table(tmp_path / "out" / "evaluations.csv")["score"].count() == 10
    status = study.status()
    assert (status.scored, status.recommended) == (10, None)
    assert "the policy cannot go on" in status.warnings[-1]


@pytest.mark.parametrize(
    ("model", "terms"), [(".", ()), ("linear + I(skill**2)", ("I(skill**2)",))]
)
def test_a_model_of_all_columns_passes_over_the_group(tmp_path, model, terms):
    assert new_study(tmp_path / "s.db", model=model).status().terms == (
        "Intercept",
        "skill",
        *terms,
    )


def test_labels_keep_their_text(tmp_path):
    lines = [
        "version,x,code,phone,serial",
        "1.1,1,12E3,+4412345,1234567890123457",
        "1.10,2,13E3,+4412346,",
        "1.2,3,14E3,+4412347,9007199254740991",
        "1.1,4,15E3,+4412348,1234567890123458",
    ]
    (tmp_path / "t.csv").write_text("\n".join(lines))
    table = dl.read_table(tmp_path / "t.csv")
    study = Study.create(tmp_path / "s.db", table, group="version", model="x", horizon=9, noise=1)
    assert study.status().groups["group"].tolist() == ["1.1", "1.10", "1.2"]
    dl.write_table(study.ask(), tmp_path / "sheet.csv")
    study.export(tmp_path / "out")
    for name in "sheet.csv", "out/actions.csv", "out/ranking.csv":
        written = dl.read_table(tmp_path / name, text=table.columns)[table.columns].fillna("")
        assert set(map(",".join, written.to_numpy())) == set(lines[1:])


def test_a_long_whole_number_beside_an_empty_cell_is_not_rounded(tmp_path):
    table = ACTIONS.assign(serial=pd.array([None, *[2**62 + 1] * 5], dtype="Int64"))
    study = Study.create(tmp_path / "s.db", table, group="team", model="skill", horizon=9, noise=1)
    assert study.status().ranking["serial"].dropna().tolist() == [2**62 + 1] * 5


def test_results_can_be_pickled(study):
    receipt, world = study.tell(scored(study.ask())), bandits.Instance.toy()
    policy = bandits.FairPhasedElimination(world.covariates, world.groups, horizon=99, max_batch=9)
    results = [receipt, study.status(), world, bandits.guarantees(world, 99), policy.ask()]
    for result in *results, policy.phases:
        assert str(pickle.loads(pickle.dumps(result))) == str(result)
    assert pickle.loads(pickle.dumps(study)).status().scored == 10


def test_status_agrees_with_statsmodels(study):
    assert study.status().recommended is None
    assert study.status().groups["high"].tolist() == [math.inf] * 2
    finish(study)
    status = study.status(individual_sd=0)
    _, _, pulled, scores, _ = zip(*stored_rows(study), strict=True)
    rows = ACTIONS.loc[list(pulled)]
    sides = np.where(rows["team"] == "red", 1, -1)
    fit = sm.OLS(scores, np.column_stack([np.ones(60), rows["skill"], sides])).fit()
    blue, red = status.groups.itertuples()
    assert (blue.group, blue.bias, red.bias) == ("blue", -red.bias, pytest.approx(fit.params[2]))
    assert red.pulls == (sides == 1).sum() == 60 - blue.pulls
    standard_error = 0.3 * math.sqrt(fit.normalized_cov_params[2, 2])
    assert 2 * standard_error < red.high - red.bias < 7 * standard_error
    assert red.low < -0.5 < red.high < 0
    expected = fit.params[0] + fit.params[1] * status.ranking["skill"]
    np.testing.assert_allclose(status.ranking["reward"], expected)
    assert status.ranking["action"].tolist() == [5, 4, 3, 2, 1, 0]
    assert status.recommended == 5 != np.argmax(MEANS)
    assert status.warnings == ()


@pytest.mark.parametrize(
    ("world", "message"),
    [
        ({"noise": 0.9}, "more than the stated noise"),
        ({"noise": 0.03}, "far less than the stated noise"),
        ({"means": MEANS + np.array([0, 0, 0, 0, 0, 2.5])}, "linear model does not fit"),
    ],
)
def test_status_warns_when_the_residuals_contradict_the_model(tmp_path, world, message):
    study = new_study(tmp_path / "s.db", batch_size=60)
    (warning,) = finish(study, **world).warnings
    assert message in warning


def test_three_groups_and_clashing_column_names(tmp_path):
    table = pd.DataFrame({"score": [1, 2, 3] * 3, "id": "=1+1", "group": np.repeat([10, 2, 30], 3)})
    study = Study.create(
        tmp_path / "s.db", table, group="group", model="score", horizon=30, noise=0.1, seed=2**70
    )
    sheet = study.ask()
    assert list(sheet.columns) == ["id", "action", "action_score", "action_id", "group", "score"]
    study.tell(sheet.assign(score=sheet["action_score"] + sheet["group"]))
    groups = study.status().groups
    assert groups["group"].tolist() == [2, 10, 30]
    assert groups["bias"].tolist() == pytest.approx([-12, -4, 16])


def test_everything_exports(study, tmp_path):
    sheet = scored(study.ask())
    study.tell(sheet[1:])
    replacement = study.withdraw(sheet["id"][0])[sheet["id"][0]]
    tables = {
        path.stem: dl.read_table(path)
        for path in study.export(tmp_path / "out")
        if path.stem != "planned"
    }
    assert tables["evaluations"]["score"][1:10].tolist() == sheet["score"][1:].tolist()
    assert tables["evaluations"]["replaced_by"].iloc[0] == replacement
    assert tables["actions"]["name"].tolist() == ACTIONS["name"].tolist()
    assert tables["features"].shape == (6, 4)
    assert tables["settings"][["policy", "horizon", "seed"]].to_numpy().tolist() == [["ids", 60, 7]]
    with pytest.raises(dl.DesignError, match="not an empty folder"):
        study.export(tmp_path / "out")


def test_status_claims_only_what_a_single_score_can_show(study):
    study.tell(scored(study.ask())[:1])
    status = study.status()
    assert status.groups["bias"].isna().all()
    assert status.ranking["reward"].isna().all()
    assert "no reward can be estimated yet" in str(status)


def test_a_single_group_has_a_ranking_and_no_bias(tmp_path):
    table = ACTIONS.assign(team="all")
    options = {"group": "team", "model": "linear", "horizon": 30, "noise": 0.3, "seed": 0}
    study = Study.create(tmp_path / "s.db", table[["skill", "team"]], **options)
    status = finish(study, means=np.arange(6.0))
    assert status.groups["bias"].isna().all()
    assert status.ranking["action"][0] == status.recommended == 5
    assert status.ranking["gap_low"].iloc[-1] < 5 < status.ranking["gap_high"].iloc[-1]
