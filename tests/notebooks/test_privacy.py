import re
import shutil

import numpy as np
import pandas as pd
import pytest

from pulse_utils import PulseError
from pulse_utils.notebook import save
from pulse_utils.project import SHIPPED
from pulse_utils.runs import Experiment
from tests.support.notebooks import NOTEBOOKS, execute
from tests.support.studies import changed

pytestmark = pytest.mark.usefixtures("rough_fit")


@pytest.fixture(scope="module")
def shared(offline, tmp_path_factory):
    """With the runs that other tests have made, and none of their tables and figures."""
    folder = tmp_path_factory.mktemp("shared")
    shutil.copytree(
        offline["output_dir"],
        folder,
        ignore=shutil.ignore_patterns("tables", "figures", "manuscript"),
        dirs_exist_ok=True,
    )
    return offline | {"output_dir": folder}


@pytest.mark.parametrize("number", [path.name[:2] for path in NOTEBOOKS])
def test_a_shareable_notebook_shows_and_saves_no_diary_id_or_date(shared, number):
    shown = execute(number, **shared, shareable=True).markup
    saved = "".join(path.read_text("utf-8") for path in shared["output_dir"].glob("tables/*"))
    drafts = [path for path in shared["output_dir"].glob("manuscript/*") if path.suffix in (".md", ".tex")]
    saved += "".join(path.read_text("utf-8") for path in drafts)
    personal = ["zanzibar", "quokka", "2024-", *shared["study"].participants["participant_id"]]
    assert [word for word in personal if word in shown + saved] == []
    of_one_person = ("case_", "accuracy_per_person", "coverage_by_person", "surveys_per_person")
    assert [path for path in shared["output_dir"].glob("figures/*") if path.name.startswith(of_one_person)] == []


def test_any_survey_can_be_laid_out_even_a_peers_and_its_diary_stays_text(shared, tmp_path):
    peer = Experiment(**shared).split[0].training[0]
    done = execute("06", **shared | {"output_dir": tmp_path}, max_surveys=2, case_participant=peer, case_survey=3)
    assert f"Participant {peer}, survey 3" in done.text
    assert shared["study"].surveys_of(peer)["diary"].iloc[2] in done.text
    assert "<b>*" not in done.markup


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"shareable": True, "participants": "P001"}, "participants would put ids in the notebooks"),
        ({"shareable": True, "n_evaluated": 4}, "at least 5 evaluated people"),
        ({"case_survey": 2}, "Name them in case_participant"),
        ({"case_participant": "P001", "case_survey": 99}, "case_survey is 99, but P001 has"),
    ],
)
def test_parameters_that_do_not_go_together_are_refused(small, parameters, message):
    with pytest.raises(PulseError, match=message):
        Experiment(small, **parameters)


@pytest.mark.parametrize(("n_evaluated", "min_surveys"), [(10, 1), (5, 5)])
def test_no_small_group_shows_or_follows_from_the_rest(small, tmp_path, n_evaluated, min_surveys):
    """One person has too few surveys, one another platform and diagnosis, and one no screen. Or two are the peers."""
    first, odd = Experiment(small, min_surveys=1, n_evaluated=5).split[0].evaluated[:2]
    is_odd = small.participants["participant_id"] == odd
    people = small.participants.assign(platform=np.where(is_odd, "ios", "android"), rare=np.where(is_odd, "y", "n"))
    study = changed(
        small,
        {"profile": ["rare", "coded"]},
        participants=people.assign(coded=is_odd.astype(int)),
        surveys=small.surveys.drop(small.surveys_of(first).index[2:]),
        sensing={"screen": small.sensing["screen"].query("participant_id != @odd")},
    )
    parameters = {"study": study, "n_evaluated": n_evaluated, "min_surveys": min_surveys, "output_dir": tmp_path}
    start, audit = (execute(number, **parameters, shareable=True) for number in ("00", "01"))
    decisions = execute("08", **parameters, shareable=True, max_surveys=3, peers=False)
    flow = audit.table("eligibility", index_col="step")["people"].dropna()
    assert "In the participants table" not in flow
    assert not flow.between(1, 4).any()
    assert ("Eligible" in flow) == (n_evaluated == 5)
    coverage = audit.table("coverage")
    assert coverage.filter(regex="android|ios").empty
    assert coverage.filter(like="people").isna().all(axis=None)
    assert not re.search(r"rare|coded|of 12 people", start.text + audit.text)
    assert "a column that divides the people into groups of 5 or more" in decisions.needs


def test_a_saved_count_of_people_is_neither_small_nor_nearly_everyone(small, tmp_path):
    experiment = Experiment(small, n_evaluated=10, min_surveys=1, shareable=True, output_dir=tmp_path)
    save(experiment, "counts", pd.DataFrame({"n_people": [0, 1, 5, 9, 10]}))
    assert pd.read_csv(tmp_path / "tables/counts.csv")["n_people"].fillna(-1).tolist() == [0, 5, -1, 10]


def test_the_manuals_new_question_is_answered_in_a_shareable_notebook(shared):
    (code,) = re.findall(r"(?s)```python\n(.*?)```", (SHIPPED / "docs/notebooks.md").read_text("utf-8"))
    table = execute("05", code.replace("> 20", "> 60"), **shared, shareable=True).table("by_entry")
    assert table["entry"].tolist() == ["long", "short"] and (table["low"] < table["ba"]).all()
