"""A notebook says what a study or its runs lack, and goes on."""

import re

import docx
import pytest

from pulse_utils.runs import Experiment
from pulse_utils.study import save_study, simulate
from tests.support.messages_server import reply
from tests.support.notebooks import NOTEBOOKS, execute
from tests.support.studies import changed, with_only

ANALYSES = [path.name[:2] for path in NOTEBOOKS if path.name[:2] >= "04"]
OF_ONE_MODEL = ["04", "05", "06", "07", "08", "12", "13"]

pytestmark = pytest.mark.usefixtures("rough_fit")


def read_all(numbers=("00", "01", "02", *ANALYSES), **parameters):
    return {number: execute(number, **parameters).text for number in numbers}


def test_a_diary_study_with_one_item_of_its_own(small, tmp_path):
    study = changed(
        small,
        {"items": {"calm": {"range": [0, 30], "description": "calm"}}, "profile": []},
        surveys=small.surveys.rename(columns={"pa": "calm"})[["participant_id", "time", "diary", "calm"]],
        sensing={},
    )
    said = read_all(study=study, n_evaluated=3, output_dir=tmp_path)
    assert "It needs sensing." in said["01"]
    assert "It needs sensing, and the control" in said["07"] and "What does sensing add?" not in said["07"]
    assert "no sensing or combined baselines" in said["02"]
    assert [
        number
        for number, text in said.items()
        if re.search("PA_State|ER_desire|er_desire|positive affect|desire for", text)
    ] == []
    assert "It needs a run, and an item with score: true" in said["05"]
    assert "It needs a synthetic cohort" in said["08"]


def test_one_survey_of_one_person_with_no_diary_and_an_item_that_nobody_answered(small, tmp_path):
    study = with_only(changed(small, surveys=small.surveys.assign(diary="", na=None)), ["pa", "na"])
    said = read_all(study=study, participants="P003", max_surveys=1, output_dir=tmp_path)
    assert "no text or combined baselines" in said["02"]
    assert "What predicts best?" not in said["04"]
    assert "conditions that read one are skipped" in said["04"]
    assert "agent without earlier answers minus one-call model" in said["07"]
    assert [number for number in ANALYSES if "Not run with this model" in said[number]] == []
    assert not any(tmp_path.glob("runs/*multi*")) and not any(tmp_path.glob("runs/callm*"))


@pytest.mark.parametrize("has_failed_run", [False, True])
def test_a_language_models_missing_runs_are_named_and_never_started(small, server, tmp_path, has_failed_run):
    parameters = {"study": small, "n_evaluated": 3, "max_surveys": 2, "output_dir": tmp_path, **server.settings}
    server.policy = lambda _: reply(stop="refusal")
    if has_failed_run:
        with pytest.warns(UserWarning, match="all failed"):
            Experiment(**parameters).run("auto_multi", progress=False)
    n_requests = len(server.requests)
    assert all("Not run with this model" in text for text in read_all(OF_ONE_MODEL, **parameters).values())
    assert len(server.requests) == n_requests


def test_a_study_with_borrowed_peers(small, tmp_path):
    pilot = with_only(simulate(n_people=4, n_days=6, seed=5).study, ["pa", "na", "available"], ["screen", "light"])
    save_study(changed(pilot, {"name": "pilot"}), tmp_path / "pilot")
    study = with_only(small.of(small.participants["participant_id"][:5]), ["pa", "available"])
    said = read_all(study=study, peer_study=tmp_path / "pilot", max_surveys=3, output_dir=tmp_path / "out")
    assert "Peers: another study, pilot (synthetic)" in said["04"]
    assert "The peers and training data came from another study, pilot" in (
        tmp_path / "out/manuscript/methods.md"
    ).read_text("utf-8")
    tables = docx.Document(tmp_path / "out/manuscript/tables.docx").tables
    # One of the pilot's four people has too few surveys to be a peer.
    assert [cell.text for cell in tables[1].rows[1].cells] == ["Participants", str(len(study.participants)), "3"]
