"""`pulse decide`, its protocol and its log."""

import errno
import hashlib
import json
import os
import shutil
import threading
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner
from filelock import FileLock
from scipy import stats

from pulse_utils import PulseError
from pulse_utils.cli import main
from pulse_utils.errors import PulseWarning
from pulse_utils.ethics import forget
from pulse_utils.runs import Experiment, Run, decide, follow_protocol, read_log
from pulse_utils.runs.folder import RunWriter
from pulse_utils.study import save_study
from tests.support.messages_server import USAGE, error, investigate, reply
from tests.support.processes import kill_at_every_request
from tests.support.provider_servers import ChatCompletions, ProviderServer, Responses
from tests.support.runs import contents
from tests.support.studies import changed, march, tiny_study
from tests.support.trial import day, import_until

LOG = Path("log.csv")
MINUTE = pd.Timedelta(minutes=1)
PEOPLE = ["P001", "P002", "P003"]
ALWAYS = {"treat_probability": 1, "treat_probability_wait": 1}
NEARLY_ALWAYS = {"treat_probability": 0.9999}


@pytest.fixture
def trial(whole, lender, server):
    """The scripted model says yes to everything, so its advice is always to act."""

    def at(moment, study=whole, log=LOG, **parameters):
        usual = server.settings | {"peer_study": lender, "output_dir": "out", "min_surveys": 3, "seed": 0}
        return decide(study, moment, log, **usual | parameters)

    return at


def kinds(rows):
    return rows["reason"].str.partition(":")[0].tolist()


def the_run():
    (folder,) = Path("out/runs").iterdir()
    return Run(folder)


def test_the_command_writes_a_row_for_everyone_and_the_same_moment_again_adds_and_costs_nothing(whole, lender, server):
    save_study(whole, "trial")
    command = [
        "decide",
        "trial",
        "--log",
        "log.csv",
        "-p",
        "peer_study",
        str(lender),
        "-p",
        "treat_probability",
        ".9999",
    ]
    command += ["-p", "model", server.settings["model"], "-p", "base_url", server.url, "-p", "output_dir", "out"]
    command += ["-p", "seed", "0"]
    said = CliRunner().invoke(main, [*command, "--at", "2024-03-04T13:00-05:00"]).output
    assert "2024-03-04T18:00:00Z: 3 people, 3 available, 3 to treat" in said
    header, first, *_ = LOG.read_text().splitlines()
    assert (
        header
        == "id,decision_point,time,availability,prob_treatment,treatment,advice,opportunity_score,reason,protocol"
    )
    assert first.startswith("P001,1,2024-03-04T18:00:00Z,1,0.9999,1,act,1.0,")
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
    trial(day(0, 17), **NEARLY_ALWAYS)
    n_requests = len(server.requests)
    assert kinds(trial(day(0, 21), **NEARLY_ALWAYS)) == ["daily_cap"] * 3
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


def respelt(lines):
    return ["\ufeff", *(line.replace(",", ";").replace("\n", "\r\n") for line in lines)]


@pytest.mark.parametrize(
    ("damage", "n_read"),
    [
        (lambda lines: [], 0),
        (lambda lines: lines[:1], 0),
        (lambda lines: lines[:4], 3),
        (lambda lines: [lines[0], *sorted(lines[1:])], 6),
        (lambda lines: [line.replace("P001,", "1,") for line in lines], 6),
        (lambda lines: [line.replace(",1,act", ",0,act") for line in lines], 6),
        (respelt, 6),
    ],
)
def test_a_log_that_was_changed_is_refused_and_can_be_read_and_restored(trial, damage, n_read):
    for hour in (17, 18):
        trial(day(0, hour), **NEARLY_ALWAYS)
    LOG.write_bytes(damaged := "".join(damage(LOG.read_text().splitlines(keepends=True))).encode())
    with pytest.raises(PulseError, match=r"[Rr]estore it from PULSE's copy"):
        trial(day(0, 21), **NEARLY_ALWAYS)
    assert (LOG.read_bytes(), len(read_log(LOG))) == (damaged, n_read)
    (copy,) = Path("out/logs").iterdir()
    assert read_log(LOG).dtypes.equals(read_log(copy).dtypes)
    shutil.copy(copy, LOG)
    assert kinds(trial(day(0, 21), **NEARLY_ALWAYS)) == ["daily_cap"] * 3


@pytest.mark.parametrize("names", [["log.csv"], ["log.csv", "log.csv.protocols.json"], ["log.csv", "out"]])
def test_a_log_that_was_moved_away_does_not_begin_again(trial, names):
    trial(day(0, 7))
    Path("old").mkdir()
    for name in names:
        shutil.move(name, "old")
    with pytest.raises(PulseError, match="emptied, moved, sorted or edited"):
        trial(day(0, 8))
    assert not LOG.exists()


def test_a_log_that_lost_its_last_rows_is_refused_at_an_earlier_time_too(trial):
    for hour in (5, 6, 7):
        trial(day(0, hour))
    whole = LOG.read_bytes()
    LOG.write_bytes(b"".join(whole.splitlines(keepends=True)[:4]))
    with pytest.raises(PulseError, match="prompted twice"):
        trial(day(0, 6))
    assert next(Path("out/logs").iterdir()).read_bytes() == whole


def test_a_log_that_was_moved_with_its_protocols_is_refused_at_its_new_place(trial):
    trial(day(0, 7))
    for name in ("csv", "csv.protocols.json"):
        shutil.move(f"log.{name}", f"moved.{name}")
    with pytest.raises(PulseError, match=r"was at another place.* Move it back"):
        trial(day(0, 8), log="moved.csv")


def test_a_row_of_totals_is_not_read_as_a_decision(trial):
    trial(day(0, 7))
    LOG.write_text(LOG.read_text() + "Total,3,,0,0.0,0,,,,\n")
    with pytest.raises(PulseError, match="row 5: time is empty"):
        read_log(LOG)


def test_the_rows_of_someone_who_withdrew_may_be_taken_out(trial, whole):
    save_study(whole, "trial")
    trial(day(0, 7), "trial")
    forget("trial", "P002")
    LOG.write_text("".join(line for line in LOG.read_text().splitlines(keepends=True) if "P002" not in line))
    assert trial(day(0, 8), "trial")["decision_point"].tolist() == [2, 2]
    assert "P002" not in next(Path("out/logs").iterdir()).read_text()


def secrets_in(log):
    return {one["settings"].get("secret") for one in json.loads(Path(f"{log}.protocols.json").read_text()).values()}


def test_without_a_seed_a_new_trial_draws_a_secret_and_keeps_it(trial):
    free = {"seed": None, "condition": "no_memory", "daily_cap": 99, "min_gap": "0h"}
    for minute in range(4):
        rows = trial(at := day(0, 20) + pd.Timedelta(minutes=minute), **free)
        (secret,) = secrets_in(LOG)
        digests = [hashlib.sha256(f"{secret}0:{one}:{at:%Y-%m-%dT%H:%M:%SZ}".encode()).digest() for one in PEOPLE]
        assert rows["treatment"].tolist() == [digest[0] < 128 for digest in digests]
    trial(day(0, 7), log="other.csv", **free)
    trial(day(0, 7), log="seeded.csv")
    assert len(secret) == 32 and secrets_in("other.csv") != {secret} and secrets_in("seeded.csv") == {None}

    Path("log.csv.protocols.json").unlink()
    with pytest.raises(PulseError, match="missing, and held the trial's seed"):
        trial(day(0, 21), **free)


@pytest.mark.parametrize("name", ALWAYS)
def test_a_probability_of_one_is_refused_only_for_a_new_log(trial, name):
    with pytest.raises(PulseError, match=f"{name} is 1"):
        trial(day(0, 7), **{name: 1})
    assert not LOG.exists()
    trial(day(0, 7))
    with pytest.warns(PulseWarning, match="protocol has changed"):
        trial(day(0, 8), **{name: 1})


def test_whoever_is_not_decided_by_the_deadline_gets_a_failure(trial, server):
    released = threading.Event()

    def hanging(request):
        if len(server.requests) > 2:
            released.wait(120)
        return investigate(request)

    server.policy = hanging
    try:
        with pytest.warns(PulseWarning, match="2 of 3 predictions failed.* deadline of 8s"):
            rows = trial(day(0, 20), condition="no_memory", peers=False, concurrency=1, deadline="8s")
    finally:
        released.set()
    assert kinds(rows) == ["act", "failure", "failure"]
    assert sum(entry["usage"]["requests"] for entry in RunWriter(the_run().folder).replies()) == 3


def test_a_model_on_this_machine_has_the_deadline_too(trial):
    with pytest.warns(PulseWarning, match="3 of 3 predictions failed.* deadline"):
        trial(day(0, 20), model="offline", base_url=None, deadline="0s")


@pytest.mark.parametrize(
    ("at", "fault", "said"),
    [
        (day(0, 20), error(401, "invalid x-api-key"), "Error: Every prediction failed"),
        (day(9, 20), None, "Error: 3 of 3 people have no recent data"),
    ],
)
def test_after_a_bad_day_the_command_fails_and_promises_no_resuming(whole, lender, server, at, fault, said):
    save_study(whole, "trial")
    server.policy = lambda _: fault
    Path("trial.yaml").write_text(json.dumps(server.settings | {"peer_study": str(lender), "output_dir": "out"}))
    done = CliRunner().invoke(main, ["decide", "trial", "--log", "log.csv", "-f", "trial.yaml", "--at", at.isoformat()])
    assert (done.exit_code, said in done.stderr, len(read_log(LOG))) == (1, True, 3)
    assert "resumes" not in done.output + LOG.read_text()


def test_one_persons_damaged_record_fails_nobody_else(trial):
    trial(day(0, 20), treat_probability=0.001)
    for folder in ("records", "decisions", "replies"):
        path = the_run().path_of("P002", folder)
        path.write_bytes(b"damaged\n" + path.read_bytes())
    with pytest.warns(PulseWarning, match="1 of 3 predictions failed.* not a valid record"):
        assert kinds(trial(day(1, 20), treat_probability=0.001)) == ["act", "failure", "act"]


def test_a_rejection_after_someone_withdrew_fails_nobody_else(trial, whole, server):
    trial(day(0, 20), treat_probability=0.001)
    rest = whole.of(["P002", "P003"])
    study = changed(rest, participants=rest.participants.assign(gender=["quokka", "man"]))
    server.policy = lambda request: error(400, "Filtered") if "quokka" in json.dumps(request) else investigate(request)
    with pytest.warns(PulseWarning, match="1 of 2 predictions failed.* Filtered"):
        assert kinds(trial(day(0, 21), study, treat_probability=0.001)) == ["failure", "act"]


def test_the_replies_of_decisions_that_failed_still_count(trial, server):
    settings = {"condition": "no_memory", "concurrency": 1, "max_tokens_total": 4 * sum(USAGE.values())}
    server.policy = lambda request: investigate(request) if len(request["messages"]) == 1 else error(401, "No")
    for minute in range(7):
        with pytest.warns(PulseWarning, match="3 of 3 predictions failed"):
            trial(day(0, 20) + pd.Timedelta(minutes=minute), **settings)
    assert sum(len(request["messages"]) == 1 for request in server.requests) == 4


@pytest.mark.parametrize("kind", [ProviderServer, ChatCompletions, Responses], ids=lambda kind: kind.provider)
def test_a_kill_at_any_request_gives_the_same_log_and_records(whole, lender, tmp_path, kind):
    save_study(whole, "trial")
    with kind() as server:
        settings = server.settings | {"peer_study": str(lender), "seed": 1, "concurrency": 1, "peers": False}
        decide("trial", day(0, 17), "unbroken.csv", output_dir="unbroken", **settings)
        n_requests, code = len(server.requests), "from pulse_utils.runs import decide; "
        code += f"decide('trial', '{day(0, 17).isoformat()}', 'log.csv', output_dir='out', **{settings!r})"
        n_kills = kill_at_every_request(server, code, tmp_path)
    assert LOG.read_bytes() == Path("unbroken.csv").read_bytes()
    unbroken = Run(next(Path("unbroken/runs").iterdir()))
    assert contents(the_run()) == contents(unbroken) != []
    assert (n_kills, len(server.requests)) == (n_requests, 3 * n_requests)


def test_editing_study_yaml_changes_the_protocol_and_keeps_the_memory(trial, whole, server):
    first = trial(day(0, 20), treat_probability=0.001)["protocol"][0]
    n_requests = len(server.requests)
    with pytest.warns(PulseWarning, match=r"study\.yaml was"):
        rows = trial(day(0, 20) + MINUTE, changed(whole, {"population": "nurses"}), treat_probability=0.001)
    assert (rows["protocol"][0] != first, len(server.requests) - n_requests) == (True, 2 * 3)


def test_a_log_may_be_on_another_drive(trial, monkeypatch):
    def no_way(*_):
        raise ValueError("path is on mount 'D:', start on mount 'C:'")

    monkeypatch.setattr(os.path, "relpath", no_way)
    assert kinds(trial(day(0, 20))) == ["act"] * 3
    assert Path(the_run().manifest.log) == LOG.resolve()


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
