"""Studies of real people: individuals, limits, changes on the way, and the verdict."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import designlab as dl
from bandits import Study
from bandits.policies.catalogue import POLICIES
from bandits.study import steering
from benchmarks.regret.audits import one_study
from tests.bandits.studies import ACTIONS, MEANS, finish, new_study, scored, stored_rows

HERE = Path(__file__).parent
NEWCOMERS = pd.DataFrame({"team": ["blue", "red"], "name": ["Gus", "Hal"], "skill": [9, 2.5]})
ALL_MEANS = np.append(MEANS, [6.2, 3.25])
CROWD = pd.DataFrame(
    np.random.default_rng(0).normal(0, [1, 1, 0.55], (300, 3)), columns=["u", "v", "merit"]
)


def changes_of(study, folder):
    study.export(folder)
    return dl.read_table(folder / "changes.csv")


def test_individuals_are_not_taken_for_a_bias_and_an_audit_finds_a_real_one():
    def found(bias, **options):
        options["batch_size"] = 150
        return sum(one_study(CROWD, seed, bias, **options)["found"] for seed in range(10))

    assert found(0, policy="ids", individual_sd=0) >= 2
    assert found(0, policy="ids") == found(0, policy="audit", noise=None) == 0
    assert found(0.4, policy="audit") >= 8


@pytest.mark.parametrize("policy", POLICIES)
def test_every_policy_lives_through_every_change(tmp_path, policy):
    options = {"noise": None, "max_repeats": 14, "horizon": 50, "failure_probability": 1e-9}
    study = new_study(tmp_path / "s.db", policy=policy, **options)
    first = scored(study.ask())
    study.tell(first[2:])
    assert study.defer() == first["id"][:2].tolist()
    study.tell(scored(study.ask()))
    study.amend({first["id"][5]: 4})
    study.retire("Fay")
    before = study.status().ranking.set_index("action")["pulls"][5]
    study.add(NEWCOMERS)
    study.extend(70)
    status = finish(study, means=ALL_MEANS)
    pulls = status.ranking.set_index("action")["pulls"]
    assert (status.done, status.scored, status.outstanding) == (True, 70, 0)
    assert pulls.max() <= 14
    assert (pulls[5], status.ranking["action"].iloc[-1]) == (before, 5)
    assert status.verdict.startswith("Gus (action 6) leads") or policy == "audit"
    assert ("does not apply" in str(status)) == (policy in ("fair", "phased", "guarded"))


@pytest.mark.parametrize("policy", ["ids", "fair", "best", "guarded"])
def test_a_study_ends_when_everyone_has_reached_the_cap(tmp_path, policy):
    study = new_study(tmp_path / "s.db", policy=policy, max_repeats=3)
    status = finish(study)
    assert (status.done, status.ranking["pulls"].tolist()) == (True, [3] * 6)
    assert "as many evaluations as are allowed" in status.verdict
    study.add(NEWCOMERS)
    assert sorted(study.ask()["action"]) == [6, 6, 6, 7, 7, 7]


def test_a_score_out_of_range_is_refused(tmp_path):
    study = new_study(tmp_path / "s.db", score_range=(1, 5))
    one, two, *_ = study.ask()["id"]
    with pytest.raises(dl.DesignError, match=r"score 44 of .* range, 1 to 5"):
        study.tell({one: 4, two: 44})
    assert study.tell({one: 1, two: 5}).new == 2
    with pytest.raises(dl.DesignError, match="outside the study's range"):
        study.amend({one: 0})


@pytest.mark.parametrize(
    "change",
    [
        {"score_range": (5, 1)},
        {"score_range": 5},
        {"max_repeats": 0},
        {"individual_sd": -1},
        {"precision": 0.1},
    ],
)
def test_bad_settings_are_named(tmp_path, change):
    with pytest.raises(dl.DesignError, match=next(iter(change))):
        new_study(tmp_path / "s.db", **change)


@pytest.mark.parametrize("policy", ["ids", "fair"])
def test_an_amended_typo_leaves_only_its_record(tmp_path, policy):
    clean, mended = (new_study(tmp_path / name, policy=policy) for name in ("a.db", "b.db"))
    sheet = scored(mended.ask())
    name, right = sheet.loc[3, ["id", "score"]]
    sheet.loc[3, "score"] = 44
    mended.tell(sheet)
    with pytest.raises(dl.DesignError, match="amend it"):
        mended.tell({name: right})
    assert mended.amend({name: right}) == {name: (44, right)}
    assert mended.amend({name: right}) == {}
    assert mended.tell(sheet).repeated == 10
    assert str(finish(mended)) == str(finish(clean))
    assert stored_rows(mended) == stored_rows(clean)
    record = changes_of(mended, tmp_path / "out")[["kind", "id", "old", "new"]]
    assert record.to_numpy().tolist() == [["amend", name, 44, right]]


def test_faulty_changes_change_nothing(tmp_path):
    study = new_study(tmp_path / "s.db")
    sheet = scored(study.ask())
    study.tell(sheet[1:])
    before = study.path.read_bytes()
    for change, given, message in [
        (study.amend, {sheet["id"][1]: 1, sheet["id"][0]: 1}, "has no score to amend"),
        (study.defer, [sheet["id"][0], sheet["id"][1]], "already has a score"),
        (study.retire, ["Ada", "Nobody"], "no action 'Nobody'"),
        (study.retire, [0, 6], "from 0 to 5"),
        (study.retire, range(6), "must stay"),
        (study.extend, 20, "new total, such as 80"),
        (study.add, NEWCOMERS.drop(columns="name"), "the study's columns"),
        (study.add, pd.concat([NEWCOMERS, ACTIONS[1:2]]), r"Bo \(action 1\) is already"),
        (study.add, ACTIONS[1:2].assign(skill=7), r"Bo \(action 1\) is already"),
        (study.add, NEWCOMERS.assign(name=["ADA", "Zoe"]), "Ada .* is already"),
        (study.add, NEWCOMERS.assign(name="Zoe"), "two of the new rows"),
        (study.defer, 5, "unknown id"),
        (study.add, NEWCOMERS.assign(team="Red"), "spelled 'red'"),
        (study.add, NEWCOMERS.assign(skill=["high", 1]), "high"),
        (study.add, NEWCOMERS.assign(skill=[None, 1]), "skill"),
        (lambda table: study.add(table, model="quadratic(skill)"), NEWCOMERS, "not the study's"),
    ]:
        with pytest.raises(dl.DesignError, match=message):
            change(given)
    assert study.path.read_bytes() == before


def test_a_dropout_frees_its_evaluations_and_keeps_its_scores(tmp_path):
    study = new_study(tmp_path / "s.db", horizon=20, individual_sd=0)
    study.tell(scored(study.ask()))
    sheet, bias = scored(study.ask()), study.status().groups
    assert study.retire(5) == study.retire(["Fay"]) == ["Fay (action 5)"]
    pd.testing.assert_frame_equal(study.status().groups, bias)
    final = finish(study)
    assert (final.scored, final.recommended, final.retired) == (20, 4, (5,))
    assert 5 not in final.running
    assert study.tell(sheet).new == (sheet["action"] == 5).sum() > 0
    assert (study.status().done, study.status().warnings) == (True, ())


@pytest.mark.parametrize(
    ("model", "given"), [("skill + site", None), ("skill + I(skill**2)", "quadratic(skill)")]
)
def test_added_actions_are_coded_as_if_they_had_been_there(tmp_path, model, given):
    old, new = ACTIONS.assign(site=list("aabbab")), NEWCOMERS.assign(site=["b", "c"])
    options = {"group": "team", "model": model, "horizon": 9, "noise": 1}
    study = Study.create(tmp_path / "a.db", old, **options)
    whole = Study.create(tmp_path / "b.db", pd.concat([old, new], ignore_index=True), **options)
    if given:
        with pytest.raises(dl.DesignError, match="give the model"):
            study.add(new)
    assert study.add(new, model=given) == study.add(new, model=given) == [6, 7]
    np.testing.assert_allclose(study._read().actions.features, whole._read().actions.features)
    assert study._read().cells == whole._read().cells


def test_added_columns_may_be_in_capitals_and_further_ones_are_named(tmp_path):
    study = new_study(tmp_path / "s.db")
    with pytest.warns(dl.DesignWarning, match=r"'notes'.*not kept"):
        study.add(NEWCOMERS.rename(columns=str.upper).assign(notes="x"))
    assert study._read().cells[6] == ["Gus", 9, "blue"]


def test_late_scores_are_not_waited_for_and_not_forgotten(tmp_path):
    study = new_study(tmp_path / "s.db", horizon=25)
    late = scored(study.ask())
    assert study.defer() == study.defer() == late["id"].tolist()
    for size in 10, 5:
        sheet = study.ask()
        assert (len(sheet), set(sheet["id"]) & set(late["id"])) == (size, set())
        study.tell(scored(sheet))
    status = study.status()
    assert (status.scored, status.outstanding, status.late, status.done) == (15, 10, 10, False)
    assert study.ask()["id"].tolist() == study.ask(late=True)["id"].tolist() == late["id"].tolist()
    (again,) = study.withdraw(late["id"][0]).values()
    study.tell(late[1:])
    assert study.ask()["id"].tolist() == [again]
    assert finish(study).scored == 25


def test_an_elimination_step_makes_up_for_late_scores(tmp_path):
    options = {"policy": "fair", "horizon": 400, "noise": 0.2}
    prompt, slow = (new_study(tmp_path / name, **options) for name in ("a.db", "b.db"))
    slow.tell(scored(slow.ask())[3:])
    slow.defer()
    for study in prompt, slow:
        while not steering.resume(study._read()).phases[0].elimination_pulls:
            study.tell(scored(study.ask()))
    assert slow.status().ranking["pulls"].tolist() == prompt.status().ranking["pulls"].tolist()
    assert "each late evaluation (3 so far) can add" in str(slow.status())


def test_elimination_goes_on_when_every_score_is_a_batch_late(tmp_path):
    study, earlier = new_study(tmp_path / "s.db", policy="fair", horizon=300, noise=0.1), None
    while study.status().late < len(sheet := study.ask()) or study._read().awaited:
        study.defer()
        study.tell({} if earlier is None else scored(earlier, noise=0.1))
        earlier = sheet
    policy = steering.resume(study._read())
    assert (policy.survivors.tolist(), policy.spent) == ([4, 5], study.status().scored)
    assert policy.phases[0].bias_pulls


def test_a_change_that_undoes_past_decisions_restarts_elimination_and_says_so(tmp_path):
    study = new_study(tmp_path / "s.db", policy="phased", noise=0.05, horizon=200)
    first = scored(study.ask(), noise=0, means=(unbiased := 0.3 * np.arange(6)))
    typos = first[first["action"] == 5]
    study.tell(first.assign(score=first["score"].mask(first["action"] == 5, -40)))
    study.tell(scored(study.ask(), noise=0, means=unbiased))
    assert study.status().recommended != 5
    study.amend(typos)
    assert "started afresh at batch 2, after `amend`" in str(study.status())
    assert finish(study, noise=0, means=unbiased).recommended == 5


def test_the_verdict_names_the_leader_the_rivals_and_the_difference(tmp_path):
    study = new_study(tmp_path / "s.db", policy="best", individual_sd=0, horizon=500)
    assert study.status().verdict.startswith("Nobody leads yet: all 6 are still in the running.")
    status = finish(study)
    assert (status.done, status.running, status.bias_shown) == (True, (5,), True)
    assert status.scored < 100
    blue = status.groups.iloc[0]
    assert status.verdict == (
        "Fay (action 5) leads, and nobody else is still in the running. A bias is shown: for the "
        f"same merit, 'blue' is scored {2 * blue['bias']:.2f} higher than 'red' "
        f"({2 * blue['low']:.2f} to {2 * blue['high']:.2f}, with 95% confidence). This assumes "
        "that nobody's merit differs from the model's. You can stop: nobody can beat the leader."
    )
    assert str(status).startswith(status.verdict)
    doubtful = study.status(individual_sd=1)
    assert "5 others are still in the running" in doubtful.verdict
    assert "No bias is shown" in doubtful.verdict
    assert "You can stop" not in doubtful.verdict


@pytest.mark.parametrize("policy", ["audit", "best"])
def test_the_verdict_says_when_only_more_people_would_help(tmp_path, policy):
    options = {"individual_sd": 1, "noise": 0.1, "batch_size": 300, "horizon": 9000}
    study = new_study(tmp_path / "s.db", policy=policy, **options)
    study.tell(scored(study.ask(), noise=0.1, means=np.array([0, 1, 0, 0, 2, 1.5])))
    assert "more scores of the same ones would" in study.status().verdict
    assert "You can stop" in study.status(individual_sd=0.001).verdict


def test_the_verdict_follows_the_reading_and_not_the_policy(tmp_path):
    study = new_study(tmp_path / "s.db", policy="audit", individual_sd=0, noise=0.8)
    assert finish(study).verdict.endswith("You can stop: the bias is shown.")
    stricter = study.status(confidence=1 - 1e-12).verdict
    assert stricter.startswith("No bias is shown")
    assert stricter.endswith("the question is open.")


def test_a_mistyped_group_that_is_retired_leaves_the_ranking(tmp_path):
    study = new_study(tmp_path / "s.db", policy="best", individual_sd=0.1)
    study.tell(scored(study.ask()))
    before = study.status()
    study.add(NEWCOMERS[:1].assign(team="bleu"))
    study.retire("Gus")
    after = study.status()
    np.testing.assert_allclose(after.ranking["reward"][:6], before.ranking["reward"])
    assert after.recommended == before.recommended
    assert "There are no scores for 'bleu'" in after.verdict


@pytest.mark.parametrize(
    ("columns", "option", "leader"),
    [
        ({"manager_name": list("uvwxyz"), "Name": list("abcdef")}, None, "f"),
        ({"manager_name": list("uvwxyz"), "who": list("abcdef")}, None, "manager_name z"),
        ({"manager_name": list("uvwxyz"), "who": list("abcdef")}, "who", "f"),
        ({"first_name": list("aabbcc"), "last_name": list("uvwxyz")}, None, "c z"),
        ({"hired": [f"2020-01-1{d}" for d in range(6)], "StaffID": range(1, 7)}, None, "StaffID 6"),
    ],
)
def test_names_are_never_misleading(tmp_path, columns, option, leader):
    table = ACTIONS.drop(columns="name").assign(**columns)
    options = {"group": "team", "model": "skill", "horizon": 10, "noise": 0.3, "seed": 1}
    study = Study.create(tmp_path / "s.db", table, name=option, **options)
    assert finish(study, noise=0).verdict.startswith(f"{leader} (action 5) leads")
    if "StaffID" in columns:
        with pytest.raises(dl.DesignError, match="'action 1' or 'action 2'"):
            study.retire("2")
    assert study.retire([leader, "action 5", 5]) == [f"{leader} (action 5)"]


def test_rows_without_names_may_repeat_but_not_the_whole_table(tmp_path):
    table = pd.DataFrame({"level": [1, 2, 1, 2, 1], "team": list("aabba")})
    options = {"group": "team", "model": "level", "horizon": 9, "types": {"level": "category"}}
    study = Study.create(tmp_path / "s.db", table, **options)
    with pytest.raises(dl.DesignError, match="already in the study"):
        study.add(table)
    for position in 5, 6:
        with pytest.warns(dl.DesignWarning, match="taken for different people"):
            assert study.add(table[:1]) == [position]
        study.ask()
    study.add(table[:1].assign(level=7), model="level")
    assert study.status().terms == ("Intercept", "level[T.2]", "level[T.7]")


def test_an_id_tells_people_apart(tmp_path):
    options = {"group": "team", "model": "skill", "horizon": 9}
    study = Study.create(tmp_path / "s.db", ACTIONS.assign(id=range(1, 7)), **options)
    with pytest.raises(dl.DesignError, match=r"could be Cy \(action 2\) or =Di"):
        study.retire("3")
    assert study.retire("id 3") == ["Cy (action 2)"]
    with pytest.raises(dl.DesignError, match="with the same id"):
        study.add(ACTIONS[:1].assign(name="Ada Lee", id=1))
    assert study.add(ACTIONS[:1].assign(id=7)) == [6]


def test_amending_restarts_a_step_that_late_scores_closed(tmp_path):
    study = new_study(tmp_path / "s.db", policy="phased", batch_size=6, horizon=600)
    first = scored(study.ask())
    study.tell({first["id"][0]: 44})
    study.defer()
    while study._read().steps[-1][1].size > 6 or not study._read().scored[1:]:
        study.tell(scored(study.ask()))
    study.tell(first[1:])
    while len(steering.resume(study._read()).phases) == 1:
        study.tell(scored(study.ask()))
    study.tell(scored(study.ask()))
    study.amend(first[:1])
    assert "started afresh" in str(study.status())


def test_a_stated_spread_that_the_scores_contradict_is_named_in_the_verdict(tmp_path):
    study = new_study(
        tmp_path / "s.db", policy="audit", noise=None, individual_sd=0.05, batch_size=60
    )
    status = finish(study, noise=0, means=np.array([1.0, 5, 2, 1, 5, 3]))
    assert "contradict the stated individual_sd" in status.verdict


def contents(path):
    with closing(sqlite3.connect(path)) as connection:
        tables = "settings", "actions", "batches", "evaluations"
        rows = [connection.execute(f"SELECT * FROM {table}").fetchall() for table in tables]
        return connection.execute("PRAGMA user_version").fetchone()[0], rows


@pytest.mark.parametrize("fixture", sorted(HERE.glob("study-v1*.db")), ids=lambda path: path.stem)
def test_a_version_1_file_is_migrated_whole_by_its_first_change(tmp_path, fixture):
    study = Study(shutil.copy(fixture, tmp_path))
    status = study.status()
    study.export(tmp_path / "out")
    study.tell({})
    with pytest.raises(dl.DesignError):
        study.retire(99)
    assert study.path.read_bytes() == fixture.read_bytes()
    waiting = study.ask()["id"].tolist()
    before = contents(study.path)[1]
    assert study.defer() == waiting
    assert contents(study.path) == (2, before)
    pd.testing.assert_frame_equal(study.status().ranking, status.ranking)


def test_a_stored_file_allows_for_individuals():
    study = Study(HERE / "study-v1.db")
    allowing, trusting = study.status(), study.status(individual_sd=0)
    assert (allowing.bias_shown, trusting.bias_shown) == (False, True)
    assert "If you know it, state individual_sd" in str(allowing)


def test_a_version_2_file_still_resumes(tmp_path):
    """The fixture: a search with every option set, and one change of each kind."""
    study = Study(shutil.copy(HERE / "study-v2.db", tmp_path))
    status = study.status()
    assert (status.scored, status.outstanding, status.late, status.horizon) == (22, 8, 2, 200)
    assert (status.retired, status.individual_sd, len(status.ranking)) == ((1,), 0.1, 7)
    kinds = changes_of(study, tmp_path / "out")["kind"].tolist()
    assert kinds == ["amend", "defer", "defer", "add", "retire", "extend"]
    final = finish(study, means=np.append(MEANS, 3.85))
    assert (final.done, final.ranking["pulls"].max()) == (True, 40)


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE changes SET kind = 'other'",
        "UPDATE changes SET subject = 99 WHERE kind = 'retire'",
        "UPDATE changes SET old_json = 'null' WHERE kind = 'amend'",
        "DELETE FROM changes WHERE change = 2",
        "UPDATE options SET value_json = '\"x\"'",
        "INSERT INTO options VALUES ('other', '1')",
        "DROP TABLE options",
    ],
)
def test_impossible_changes_are_refused_without_a_checksum(tmp_path, statement):
    path = shutil.copy(HERE / "study-v2.db", tmp_path)
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(statement)
    with pytest.raises(dl.DesignError, match="damaged"):
        Study(path)
