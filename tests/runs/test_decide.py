"""`pulse decide`, its protocol and its log."""

import errno
import json
import os
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner
from filelock import FileLock
from scipy import stats

from pulse_utils import PulseError
from pulse_utils.cli import main
from pulse_utils.errors import PulseWarning
from pulse_utils.runs import Experiment, Run, decide, follow_protocol, read_log
from pulse_utils.study import save_study
from tests.support.messages_server import error, investigate, reply
from tests.support.studies import changed, march, tiny_study
from tests.support.trial import day, import_until

LOG = Path("log.csv")
PEOPLE = ["P001", "P002", "P003"]
ALWAYS = {"treat_probability": 1, "treat_probability_wait": 1}


@pytest.fixture
def trial(whole, lender, server):
    """The scripted model says yes to everything, so its advice is always to act."""

    def at(moment, study=whole, log=LOG, **parameters):
        usual = server.settings | {"peer_study": lender, "output_dir": "out", "min_surveys": 3}
        return decide(study, moment, log, **usual | parameters)

    return at


def kinds(rows):
    return rows["reason"].str.partition(":")[0].tolist()


def the_run():
    (folder,) = Path("out/runs").iterdir()
    return Run(folder)


def test_the_command_writes_a_row_for_everyone_and_the_same_moment_again_adds_and_costs_nothing(whole, lender, server):
    save_study(whole, "trial")
    command = ["decide", "trial", "--log", "log.csv", "-p", "peer_study", str(lender), "-p", "treat_probability", "1"]
    command += ["-p", "model", server.settings["model"], "-p", "base_url", server.url, "-p", "output_dir", "out"]
    said = CliRunner().invoke(main, [*command, "--at", "2024-03-04T13:00-05:00"]).output
    assert "2024-03-04T18:00:00Z: 3 people, 3 available, 3 to treat" in said
    header, first, *_ = LOG.read_text().splitlines()
    assert (
        header
        == "id,decision_point,time,availability,prob_treatment,treatment,advice,opportunity_score,reason,protocol"
    )
    assert first.startswith("P001,1,2024-03-04T18:00:00Z,1,1.0,1,act,1.0,")
    assert [record.participant_id for record in the_run().decisions()] == PEOPLE

    before = LOG.read_bytes(), len(server.requests)
    assert CliRunner().invoke(main, [*command, "--at", "2024-03-04T18:00Z"]).exit_code == 0
    assert (LOG.read_bytes(), len(server.requests)) == before


def test_memory_catches_up_with_each_answered_survey_once_and_ends_as_a_runs_does(trial, whole, lender, server):
    trial(day(0, 20))
    trial(day(2, 20))
    earlier = whole.surveys[whole.surveys["time"] < day(2, 20)]
    assert len(server.requests) == 3 * len(earlier) + 2 * 2 * len(PEOPLE)  # A decision writes no note.
    settings = server.settings | {"peer_study": lender, "min_surveys": 3, "output_dir": "replayed"}
    replayed = Experiment(whole, **settings).run("auto_sense", progress=False)
    notes = [record.reflection for record in replayed.records() if record.time < day(2, 20)]
    assert [record.reflection for record in the_run().records()] == notes


def test_someone_who_has_answered_nothing_gets_a_decision_and_someone_with_no_data_a_row(trial, whole):
    newcomer = pd.concat([whole.participants, whole.participants[:1].assign(participant_id="=1+1")])
    rows = trial(day(1, 20), changed(whole, participants=newcomer, surveys=whole.surveys_of("P001")))
    assert dict(zip(rows["id"], kinds(rows), strict=True)) == dict.fromkeys(PEOPLE, "act") | {"=1+1": "stale_after"}
    assert "\n'=1+1," in LOG.read_text()
    assert trial(day(1, 21), changed(whole, participants=newcomer))["decision_point"].tolist() == [2] * 4


def test_a_trial_can_begin_before_anyone_has_answered(trial, whole):
    import_until(changed(whole, surveys=whole.surveys[-1:]), "new", day(1))
    assert kinds(trial(day(1, 18), "new", model="offline", base_url=None, act_above=0)) == ["act"] * 3


def followed(times, study=None, **protocol):
    """Ann lives in New York, and her phone reports every hour."""
    hours = pd.date_range("2024-03-01", "2024-03-12", freq="h", tz="UTC")
    study = study or tiny_study([("1 12:00", 1), ("31 12:00", 2)], light=[(hour.isoformat(), 1) for hour in hours])
    both = changed(
        study,
        participants=pd.concat([study.participants, study.participants.assign(participant_id="bo")]),
        surveys=pd.concat([study.surveys, study.surveys.assign(participant_id="bo")]),
    )
    moments = pd.DataFrame({"participant_id": "ann", "time": pd.to_datetime(times, utc=True), "advice": "act"})
    return follow_protocol(Experiment(both, min_surveys=1, **protocol), moments)


def test_quiet_hours_follow_the_local_clock_when_it_changes():
    times = [
        "2024-03-09 12:30",
        "2024-03-09 13:00",
        "2024-03-10 02:59",
        "2024-03-10 03:00",
    ]  # 07:30, 08:00, 21:59, 22:00
    times += ["2024-03-10 11:59", "2024-03-10 12:00", "2024-03-11 02:00"]  # 07:59, 08:00 and 22:00 of summer time
    is_quiet = [kind == "quiet_hours" for kind in kinds(followed(times, treat_probability=0.001))]
    assert is_quiet == [True, False, False, True, True, False, True]


def test_the_cap_is_for_a_local_day_though_that_has_23_hours():
    times = ["2024-03-10 04:59", "2024-03-10 05:00", "2024-03-11 03:59", "2024-03-11 04:00"]  # around two midnights
    rows = followed(times, **ALWAYS, quiet_hours="none", min_gap="0min")
    assert kinds(rows) == ["act", "act", "daily_cap", "act"]


def test_the_gap_is_in_real_time_and_counts_only_treatments():
    times = ["2024-03-10 06:00", "2024-03-10 07:00", "2024-03-10 07:59", "2024-03-10 08:00"]  # 01:00, 03:00, ...
    rows = followed(times, **ALWAYS, quiet_hours="none", daily_cap=9)
    assert (kinds(rows), rows["availability"].tolist()) == (["act", "min_gap", "min_gap", "act"], [1, 0, 0, 1])


def test_stale_data_blocks_a_decision():
    study = tiny_study([("1 12:00", 1), ("31 12:00", 2)])
    times = [pd.Timestamp(march(when), tz="America/New_York") for when in ("1 11:00", "3 12:00", "3 12:01")]
    assert kinds(followed(times, study, **ALWAYS, daily_cap=9, min_gap="0h")) == ["stale_after", "act", "stale_after"]


def test_the_draw_has_the_stated_chance_and_follows_the_seed():
    times = pd.date_range("2024-03-02", periods=400, freq="17min")
    free = {"quiet_hours": "none", "min_gap": "0h", "daily_cap": 999, "treat_probability": 0.3}
    drawn = followed(times, **free)["treatment"]
    assert stats.binomtest(drawn.sum(), 400, 0.3).pvalue > 0.001
    assert drawn[::2].tolist() == followed(times[::2], **free)["treatment"].tolist()
    assert drawn.tolist() != followed(times, **free, seed=1)["treatment"].tolist()


def test_advice_to_wait_is_available_only_with_a_chance_above_zero(trial):
    assert trial(day(0, 20), act_above=1)[["availability", "advice"]].values.tolist() == [[0, "wait"]] * 3
    rows = trial(day(0, 20), log="other.csv", act_above=1, treat_probability_wait=0.25)
    assert rows[["availability", "prob_treatment"]].values.tolist() == [[1, 0.25]] * 3


def test_the_log_feeds_the_protocol_and_nobody_who_is_blocked_costs_a_request(trial, server):
    trial(day(0, 17), **ALWAYS)
    n_requests = len(server.requests)
    assert kinds(trial(day(0, 21), **ALWAYS)) == ["daily_cap"] * 3
    assert len(server.requests) == n_requests


def test_a_failure_is_a_row_and_the_others_go_on(trial, server):
    server.script = [reply(stop="refusal")]
    with pytest.warns(PulseWarning, match="1 of 3 predictions failed"):
        rows = trial(day(0, 20), memory=False, condition="no_memory", concurrency=1)
    assert (rows["availability"].tolist(), kinds(rows)) == ([0, 1, 1], ["failure", "act", "act"])


def test_a_mistake_in_ones_own_predictor_costs_only_that_persons_row(trial):
    Path("mine.py").write_text(
        "class Mine:\n    def predict(self, past, diary):\n        assert str(past.at.tz) != 'America/Chicago'\n"
        "        return dict.fromkeys(past.config.targets, 0.99)\n"
    )
    with pytest.warns(PulseWarning, match="1 of 3 predictions failed"):
        rows = trial(day(0, 20), model="mine.py:Mine", base_url=None)
    assert kinds(rows) == ["act", "failure", "act"]
    assert "mine.py, line 3" in rows["reason"][1]


@pytest.mark.parametrize("limit", [{"max_tokens_total": 3000}, {"total_cost_usd": 0.003}])
def test_a_budget_holds_across_commands(trial, server, limit):
    settings = limit | {"condition": "no_memory", "concurrency": 1, "price_input": 1, "price_output": 1}
    with pytest.warns(PulseWarning, match="predictions failed"):
        first = trial(day(0, 20), **settings, treat_probability=0.001)
    n_requests = len(server.requests)
    with pytest.warns(PulseWarning, match=f"3 of 3 predictions failed.*{next(iter(limit))}"):
        trial(day(0, 21), **settings, treat_probability=0.001)
    assert kinds(first)[0] == "act"
    assert len(server.requests) == n_requests


def test_an_outage_makes_people_unavailable_and_the_next_decision_catches_up(trial, whole, server):
    server.policy = lambda request: error(529, "Overloaded")
    with pytest.warns(PulseWarning, match="3 of 3 predictions failed.*Overloaded"):
        assert trial(day(0, 20), max_retries=0)["availability"].tolist() == [0] * 3
    server.policy = investigate
    assert kinds(trial(day(0, 21))) == ["act"] * 3
    assert len(list(the_run().records())) == (whole.surveys["time"] < day(0, 21)).sum()


def test_a_full_disk_adds_no_row_and_running_again_pays_nothing(trial, server, monkeypatch):
    trial(day(0, 17), treat_probability=0.001)
    before, sync = LOG.read_bytes(), os.fsync

    def full(descriptor):
        if os.fstat(descriptor).st_ino == LOG.stat().st_ino:
            raise OSError(errno.ENOSPC, "No space left on device")
        sync(descriptor)

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        with pytest.raises(PulseError, match=r"No space left.* No row was added"):
            trial(day(0, 20), treat_probability=0.001)
    assert LOG.read_bytes() == before
    n_requests = len(server.requests)
    assert kinds(trial(day(0, 20), treat_probability=0.001)) == ["act"] * 3
    assert len(server.requests) == n_requests


def test_a_log_that_was_cut_off_anywhere_is_completed_to_the_same_bytes(trial):
    trial(day(0, 20), condition="no_memory")
    whole = LOG.read_bytes()
    line_ends = [place for place, byte in enumerate(whole) if byte == ord("\n")]
    for length in [0, 9, *(end + shift for end in line_ends[::3] for shift in (-30, -1, 0, 1))]:
        LOG.write_bytes(whole[:length])
        assert len(read_log(LOG)) <= 3
        trial(day(0, 20), condition="no_memory")
        assert LOG.read_bytes().rstrip() == whole.rstrip()


def test_a_changed_protocol_is_recorded(trial):
    first = trial(day(0, 5))["protocol"][0]
    assert trial(day(0, 6), min_gap="120min")["protocol"][0] == first
    with pytest.warns(PulseWarning, match="daily_cap was 1 and is now 2"):
        second = trial(day(0, 7), daily_cap=2)["protocol"][0]
    known = json.loads(Path("log.csv.protocols.json").read_text())
    assert [known[name]["settings"]["daily_cap"] for name in (first, second)] == [1, 2]


@pytest.mark.parametrize(
    ("at", "parameters", "message"),
    [
        (day(0, 6), {}, "before the last decision"),
        ("2024-03-05T14:30", {}, "not a time with an offset"),
        ("2999-03-05T14:30Z", {}, "over a day ahead"),
        (day(1), {"quiet_hours": "22-8"}, "Write it as 22:00-08:00"),
        (day(1), {"min_gap": "soon"}, "min_gap"),
        (day(1), {"treat_probability": 50}, "treat_probability"),
        (day(1), {"dry_run": True}, "dry_run is set"),
    ],
)
def test_a_refusal_leaves_the_log_as_it_was(trial, at, parameters, message):
    trial(day(0, 7))
    before = LOG.read_bytes()
    with pytest.raises(PulseError, match=message):
        trial(at, **parameters)
    assert LOG.read_bytes() == before


def test_a_file_that_is_no_log_or_is_in_use_is_not_written_to(trial):
    with FileLock(".log.csv.lock"), pytest.raises(PulseError, match="another `pulse decide` is using it"):
        trial(day(0, 7))
    LOG.write_text("id;decision_point\n")
    with pytest.raises(PulseError, match="line 1: this is not a log"):
        trial(day(0, 7))
    assert LOG.read_text() == "id;decision_point\n"


def test_forget_lists_the_log_and_keeps_it_and_the_trial_goes_on(trial, whole):
    save_study(whole, "trial")
    trial(day(0, 20), "trial")
    before = LOG.read_bytes()
    said = CliRunner().invoke(main, ["forget", "trial", "--participant", "P002", "--yes"]).output
    assert "log.csv: a trial's log" in said.partition("will not be deleted")[2]
    assert LOG.read_bytes() == before
    assert [record.participant_id for record in the_run().decisions()] == ["P001", "P003"]
    assert trial(day(1, 20), "trial")["id"].tolist() == ["P001", "P003"]
