import pandas as pd
import pytest

from pulse_utils.runs import Experiment
from pulse_utils.runs.live.log import Log
from tests.support.notebooks import execute

UNLIMITED = {"daily_cap": 99, "min_gap": "0h", "quiet_hours": "none", "stale_after": "999h"}


def test_with_no_limits_the_replay_prompts_wherever_the_model_says_yes(offline):
    done = execute("11", **offline, **UNLIMITED, opportunity="available", treat_probability=1)
    rows = Experiment(**offline).predictions(["auto_sense"]).query("target == 'available'")
    prompted = rows[rows["prediction"] == 1]
    own_rate = prompted["participant_id"].map(rows.groupby("participant_id")["truth"].mean())
    assert done.table("trial_outcomes")["prompts"].sum() == len(prompted)
    shares = done.table("trial_timing")["share"][:3].tolist()
    assert shares == pytest.approx([prompted["truth"].mean(), own_rate.mean(), rows["truth"].mean()])
    assert "older than 999h on 0 of" in done.text


def test_a_log_with_a_rigged_draw_and_a_doubled_row_is_found_out(small, tmp_path):
    rows = small.surveys[["participant_id", "time"]].rename(columns={"participant_id": "id"})
    rows = rows.assign(decision_point=rows.groupby("id").cumcount() + 1, opportunity_score=rows.index / len(rows))
    rows = rows.assign(availability=1, prob_treatment=0.5, treatment=(rows["opportunity_score"] > 0.2).astype(int))
    rows = rows.assign(advice="act", reason="act: Yes.", protocol="p00000000000")
    Log(tmp_path / "log.csv").add(pd.concat([rows, rows[-1:]]).to_dict("records"))
    done = execute("11", study=small, output_dir=tmp_path, log=tmp_path / "log.csv")
    (check,) = done.table("trial_randomisation").to_dict("records")
    assert (check["points"], check["treated"]) == (len(rows) + 1, pytest.approx(0.8, abs=0.01))
    assert max(check["p"], check["score p"]) < 0.001
    assert "0 are treated though unavailable, 1 are doubled, 1 are out of sequence" in done.text
    assert "Model: not recorded" in done.text
    assert not list(tmp_path.glob("runs/*"))
