"""Peers who come from another study."""

import json
import pickle
import shutil

import pandas as pd
import pytest
from click.testing import CliRunner

from pulse_utils import PulseError
from pulse_utils.cli import main
from pulse_utils.errors import PulseWarning
from pulse_utils.runs import Experiment, predict
from pulse_utils.study import load_study, save_study
from tests.support.messages_server import call, reply, submit
from tests.support.runs import contents
from tests.support.studies import changed
from tests.support.trial import day


@pytest.fixture
def borrower(whole, lender, tmp_path):
    def make(study=whole, **parameters):
        usual = {"peer_study": lender, "output_dir": tmp_path / "out", "min_surveys": 3, "max_surveys": 3}
        return Experiment(study, **usual | parameters)

    return make


def with_item(study, name, **item):
    items = study.config.model_dump(exclude_defaults=True)["items"]
    return changed(study, {"items": items | {name: item}})


def renamed(study, prefix):
    def own(table):
        return table.assign(participant_id=prefix + table["participant_id"])

    sensing = {name: own(table) for name, table in study.sensing.items()}
    return changed(study, participants=own(study.participants), surveys=own(study.surveys), sensing=sensing)


def test_it_predicts_as_if_the_peers_had_been_in_the_study_though_the_ids_are_the_same(whole, lender):
    own, peers = whole.of(["P001"]), renamed(load_study(lender), "other_")
    joined = changed(
        whole,
        participants=pd.concat([own.participants, peers.participants]),
        surveys=pd.concat([own.surveys, peers.surveys]),
        sensing={name: pd.concat([rows, peers.sensing[name]]) for name, rows in own.sensing.items()},
    )
    asked = {"participant": "P001", "at": day(2, 20), "diary": "Worn out, and home alone.", "min_surveys": 3}
    within = predict(joined, **asked, output_dir="within")
    assert predict(whole, **asked, peer_study=lender).probabilities == pytest.approx(within.probabilities)


def test_the_manifest_names_both_studies(borrower):
    manifest = borrower().run("callm", progress=False).manifest
    assert (manifest.study, manifest.settings["peer_study"]) == ("trial", "demo")


def test_a_prompt_says_who_the_peers_are_and_their_diaries_are_masked(borrower, lender, server, tmp_path):
    finished = load_study(lender)
    diaries = finished.surveys.assign(diary="Rang Zelda on 555-867-5309 about the garden. " + finished.surveys["diary"])
    save_study(changed(finished, {"population": "retired gardeners"}, surveys=diaries), tmp_path / "gardeners")
    settings = {"peer_study": tmp_path / "gardeners", "mask_terms": ["Zelda"], "participants": "P001", "max_surveys": 1}
    server.script = [reply(call("find_peer_cases", search_mode="text", query="garden")), reply(submit())]
    borrower(**server.settings, **settings).run("auto_multi", progress=False)
    sent = json.dumps(server.turns[-1])
    assert "retired gardeners" in json.dumps(server.turns[0]["system"])
    assert "about the garden" in sent
    assert not [secret for secret in ("Zelda", "5309", "peer:P") if secret in sent]

    borrower(**server.settings, **settings, dry_run=True).dry_run("auto_multi")
    shown = "".join(path.read_text() for path in (tmp_path / "out/dry_run").rglob("*.*"))
    assert "about the garden" in shown
    assert "Zelda" not in shown


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda study: with_item(study, "pa", range=[0, 50]), r"item pa is .* 50 in trial, and .* 30 in demo\. Make"),
        (lambda study: with_item(study, "sad", range=[0, 10], above=3), r"item sad is .*above: 3.* another name"),
        (lambda study: changed(study, {"state_rule": "median"}), "state_rule is median .* Set the state_rule"),
    ],
)
def test_studies_that_measure_differently_are_refused(borrower, whole, change, message):
    with pytest.raises(PulseError, match=message):
        borrower(change(whole))


def test_other_categories_are_refused(borrower, whole, lender, tmp_path):
    def with_places(study, *places):
        items = study.config.model_dump(exclude_defaults=True)["items"] | {
            "place": {"categories": places, "description": "where"}
        }
        return changed(study, {"items": items}, surveys=study.surveys.assign(place="home"))

    save_study(with_places(load_study(lender), "home", "work"), tmp_path / "places")
    borrower(with_places(whole, "work", "home"), peer_study=tmp_path / "places")
    with pytest.raises(PulseError, match="item place is one of the categories home, out in trial"):
        borrower(with_places(whole, "home", "out"), peer_study=tmp_path / "places")


def test_nobody_may_be_their_own_peer(borrower, whole, lender):
    surveys = pd.concat([whole.surveys, load_study(lender).surveys_of("P002")[:1]])
    with pytest.raises(PulseError, match=r"share 1 survey.* P002, who would be their own peer\. Name a study"):
        borrower(changed(whole, surveys=surveys))


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"folds": 2}, "everyone eligible is evaluated"),
        ({"n_evaluated": 2}, "everyone eligible is evaluated"),
        ({"peer_study": "nowhere"}, "peer_study: nowhere"),
        ({"min_surveys": 99}, "Lower min_surveys"),
    ],
)
def test_settings_that_cannot_be_obeyed_are_refused(borrower, parameters, message):
    with pytest.raises(PulseError, match=message):
        borrower(**parameters)


def test_a_target_that_the_peers_lack_is_named_and_not_predicted(borrower, whole):
    items = whole.config.model_dump(exclude_defaults=True)["items"] | {
        "hunger": {"range": [0, 30], "description": "hunger"}
    }
    study = changed(whole, {"items": items}, surveys=whole.surveys.assign(hunger=whole.surveys["pa"]))
    with pytest.warns(PulseWarning, match="demo lacks hunger_state, so that is not predicted"):
        targets = set(borrower(study).predictions(["callm"], progress=False)["target"])
    assert "pa_state" in targets
    assert "hunger_state" not in targets


def test_borrowed_peers_are_read_once_and_what_is_kept_of_them_is_only_data(whole, lender, monkeypatch, tmp_path):
    def ask(person):
        return predict(whole, person, day(2, 20), peer_study=lender, min_surveys=3, output_dir="out").probabilities

    first = ask("P001")
    assert {path.suffix for path in tmp_path.glob("out/cache/*/*")} == {".parquet"}
    with monkeypatch.context() as patch:
        for reading in ("models.offline.training._find", "tools.peers._fingerprints_of"):
            patch.setattr(f"pulse_utils.{reading}", lambda *_: pytest.fail("They were read again."))
        assert ask("P001") == first != ask("P002")
    for path in tmp_path.glob("out/cache/*/*"):
        path.write_bytes(pickle.dumps(Planted()))
    assert (ask("P001"), (tmp_path / "ran").exists()) == (first, False)


class Planted:
    def __reduce__(self):
        return open, ("ran", "w")


def forget(folder, person):
    return CliRunner().invoke(main, ["forget", str(folder), "--participant", person, "--yes"]).output


def test_forgetting_a_borrowed_peer_finds_the_runs_and_the_fit_that_borrowed_them(borrower, whole, lender, tmp_path):
    shutil.copytree(lender, "finished")
    save_study(whole, "trial")
    borrower("trial", peer_study="finished").run("struct_sense", progress=False)
    assert list(tmp_path.glob("out/cache/*/*.parquet"))
    assert "a run of trial that borrowed them as a peer" in forget("finished", "P001")
    assert {path.name for path in tmp_path.glob("out/**/*") if path.is_file()} == {".gitignore", ".study.json"}
    assert len(load_study("trial").surveys) == len(whole.surveys)


def test_forgetting_an_evaluated_person_leaves_the_others_records_and_the_run_goes_on(borrower, whole, server):
    save_study(whole, "trial")
    before = contents(borrower("trial", **server.settings).run("callm", progress=False))
    n_requests = len(server.requests)
    assert "their part of a run" in forget("trial", "P002")
    run = borrower("trial", **server.settings).run("callm", progress=False)
    assert contents(run) == [record for record in before if record["participant_id"] != "P002"]
    assert len(server.requests) == n_requests
    assert not list(run.folder.rglob("*P002*"))
    assert "P002" not in (run.folder / "manifest.json").read_text().replace("peer:P002", "")
