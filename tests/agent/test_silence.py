"""`answers_delay`, `answers_for` and `horizon`: what they hide reaches no model, by any road."""

import json
import re

import numpy as np
import pandas as pd
import pytest

from pulse_utils import PulseError
from pulse_utils.agent import CONDITIONS, load_condition
from pulse_utils.agent.conditions import Condition
from pulse_utils.ethics import check_study
from pulse_utils.ethics.futures import WAYS, with_another_future
from pulse_utils.features import effort, history_features, hourly_features
from pulse_utils.models.backend import Training
from pulse_utils.models.offline.training import _find, fit_offline
from pulse_utils.runs import Experiment, decide, predict
from pulse_utils.runs.live.serve import toolbox_to_serve
from pulse_utils.study import save_study, simulate
from pulse_utils.tools import Access, Past, PeerPool, Toolbox
from pulse_utils.tools.tool import Probe
from pulse_utils.tools.toolbox import TOOLS
from tests.agent.test_memory import long_winded
from tests.support.studies import changed, march, tiny_study, tools_at

DAY, HOUR = pd.Timedelta(days=1), pd.Timedelta(hours=1)
SPANS = {"answers_delay": "24h", "answers_for": "2d", "horizon": "7h"}
DAILY = tiny_study([(f"{day} 09:00", day, None, None, f"Day {day}.") for day in range(1, 10)])


def hidden_from(study, person, at, switch):
    """When sensing, and then surveys, begin to be hidden under `SPANS`."""
    first = study.surveys_of(person)["time"].iloc[0]
    return {"answers_delay": (at, at - DAY), "answers_for": (at, first + 2 * DAY), "horizon": (at - 7 * HOUR,) * 2}[
        switch
    ]


def altered(study, person, at, switch, way, rng):
    """With all that is hidden at that survey made otherwise, its own diary and answers too."""
    now, until = hidden_from(study, person, at, switch)
    other = with_another_future(study, person, now, way, rng, surveys_from=until)
    itself = study.surveys_of(person).query("time == @at").assign(diary="Another diary.", pa=0.0, available=0.0)
    return changed(other, surveys=pd.concat([itself, other.surveys]).drop_duplicates(["participant_id", "time"]))


@pytest.mark.parametrize(
    ("spans", "answers", "has_a_diary"),
    [
        ({"answers_delay": "0h"}, [1, 2, 3, 4, 5, 6, 7], True),
        ({"answers_delay": "1439min"}, [1, 2, 3, 4, 5, 6, 7], False),
        ({"answers_delay": "24h"}, [1, 2, 3, 4, 5, 6], False),
        ({"answers_for": "8d"}, [1, 2, 3, 4, 5, 6, 7], True),
        ({"answers_for": "7d"}, [1, 2, 3, 4, 5, 6, 7], False),
        ({"answers_for": "3d"}, [1, 2, 3], False),
        ({"horizon": "1h"}, [1, 2, 3, 4, 5, 6, 7], False),
        ({"horizon": "25h", "answers_delay": "24h"}, [1, 2, 3, 4, 5], False),
    ],
)
def test_each_span_hides_what_it_says_and_no_more(spans, answers, has_a_diary):
    past = Past(DAILY, "ann", march("8 09:00"), Access(**spans))
    assert past.table("surveys")[["pa", "diary"]].values.tolist() == [[day, f"Day {day}."] for day in answers]
    assert past.has_a_diary is has_a_diary


def test_a_horizon_moves_the_present_and_silence_leaves_sensing_whole():
    study = tiny_study(screen=[("4 07:00", "4 07:30"), ("4 08:30", "4 08:40")])
    ahead, silent = (
        Past(study, "ann", march("4 09:00"), Access(**{name: "110min"})) for name in ("horizon", "answers_delay")
    )
    assert (f"{ahead.at:%H:%M}", f"{ahead.survey_at:%H:%M}") == ("07:10", "09:00")
    assert ahead.table("screen")["end"].tolist() == [ahead.at]
    assert len(silent.table("screen")) == 2


def test_with_a_horizon_this_hour_is_the_surveys():
    study = tiny_study([(f"{day} {hour}:00", int(hour)) for day in (4, 5, 6) for hour in ("08", "20")])
    found = tools_at("7 20:00", study, horizon="12h").call("get_receptivity_history").findings
    assert found.items["pa"].routine.mean == 20


@pytest.mark.parametrize(("number", "condition"), list(enumerate([*CONDITIONS, "everything", "auto_briefed"])))
@pytest.mark.parametrize("switch", SPANS)
def test_altering_what_is_hidden_changes_no_byte_of_a_request(ask, server, cohort, number, condition, switch):
    """The server's note is a hash of its request, so a note that is shown too soon gives away its diary or feedback."""
    rng = np.random.default_rng([number, len(switch)])
    person = str(rng.choice(cohort.participants["participant_id"]))
    at = cohort.surveys_of(person)["time"].iloc[int(rng.integers(8, 11))]
    other = altered(cohort, person, at, switch, WAYS[(number + len(switch)) % 3], rng)

    def requests_at_that_survey(study, **spans):
        n = int((study.surveys_of(person)["time"] <= at).sum())
        record = ask(condition, study, participants=person, max_surveys=n, **spans)[-1]
        assert record.time == at
        return json.dumps(server.turns[-len(record.steps) :])

    before, after = (requests_at_that_survey(study, **{switch: SPANS[switch]}) for study in (cohort, other))
    assert before == after
    assert "# What is hidden" in before and SPANS[switch] in before
    assert "Note " in before  # Older notes are still there.


@pytest.mark.parametrize("switch", SPANS)
@pytest.mark.parametrize("model", ["offline", "peek.py:Peek"])
def test_models_on_this_machine_and_baselines_see_nothing_that_is_hidden(lean, tmp_path, monkeypatch, switch, model):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "peek.py").write_text(
        "import zlib\n"
        "class Peek:\n"
        "    def predict(self, past, diary):\n"
        "        seen = diary + ''.join(past.table(name).to_csv() for name in ('surveys', 'screen', 'gps'))\n"
        "        return dict.fromkeys(past.config.targets, zlib.crc32(seen.encode()) / 2**32)\n"
    )
    at, spans = lean.surveys_of("P001")["time"].iloc[9], {switch: SPANS[switch]}
    peers = ["P001", "P002", "P003"]

    def found(number, study, **spans):
        study = study.of(peers)
        settings = {"participants": "P001", "min_surveys": 1, "model": model, "n_evaluated": 1}
        experiment = Experiment(study, output_dir=tmp_path / str(number), **settings, **spans)
        (record,) = (one for one in experiment.run(progress=False).records() if one.time == at)
        survey = study.surveys_of("P001").query("time == @at")
        tables = [measure(study, survey, access=experiment.access) for measure in (history_features, hourly_features)]
        return record.answer, *(table.to_csv(index=False) for table in tables)

    other = altered(lean, "P001", at, switch, "rewrite", np.random.default_rng(0))
    assert found(0, lean, **spans) == found(1, other, **spans)
    assert found(2, other)[0] != found(1, other, **spans)[0]


def test_a_predictor_is_fitted_under_the_spans_that_it_is_tested_under(lean, tmp_path):
    (tmp_path / "own.py").write_text(
        "class Own:\n"
        "    def fit(self, cases):\n"
        "        ages = [past.survey_at - past.table('surveys')['time'].max() for past, _, _ in cases]\n"
        "        self.hours = min(age.total_seconds() / 3600 for age in ages if age == age)\n"
        "        assert not any(diary for _, diary, _ in cases)\n"
        "    def predict(self, past, diary):\n"
        "        return dict.fromkeys(past.config.targets, self.hours / 100)\n"
    )
    settings = {"model": f"{tmp_path}/own.py:Own", "participants": "P001", "max_surveys": 1, "min_surveys": 1}
    (record,) = Experiment(lean, output_dir=tmp_path / "out", answers_delay="1d", **settings).run().records()
    assert 24 < 100 * record.answer.probabilities["pa_state"] < 30


def test_the_offline_model_is_fitted_under_them_too_whatever_the_cache_holds(lean, tmp_path):
    def weights(cache, **spans):
        condition = load_condition("auto_multi", **spans)
        peers = PeerPool(lean, ["P002", "P003", "P004"], condition.access)
        return fit_offline(Training(lean, condition, peers, cache=cache)).weights

    weights(tmp_path)
    for switch, span in SPANS.items():
        fresh, cached = weights(None, **{switch: span}), weights(tmp_path, **{switch: span})
        assert fresh._column == cached._column and np.array_equal(fresh._slopes, cached._slopes)
        assert any("words" in name for name in fresh._column) == (switch == "answers_for")


def test_a_call_whose_findings_are_shared_between_silences_does_not_depend_on_surveys(cohort):
    """Without sleep, the night's rest is estimated, and a survey ends it."""
    study = changed(cohort, sensing={name: cohort.sensing[name] for name in cohort.sensing if name != "sleep"})
    study = changed(study, surveys=study.surveys.assign(time=study.surveys["time"] - 5 * HOUR)).of(["P001"])
    streams = {name: study.config.all_streams[name] for name in study.sensing}
    probes = [
        Probe(probe.arguments, probe.needs, probe.reads, name)
        for name, tool in TOOLS.items()
        for probe in tool.probes(streams, Access())
        if not tool.needs_peers
    ]
    wanted = {probe: set(study.surveys.index) for probe in probes}
    whole, silent = (_find(access, Toolbox, wanted, study) for access in (Access(), Access(answers_delay="3d")))
    differing = [probe for probe in probes if not whole[probe].equals(silent[probe])]
    assert {probe.tool for probe in differing} >= {"get_daily_summary", "compare_to_baseline"}
    assert [probe for probe in differing if "answers_delay" not in probe.reads] == []


def test_notes_are_folded_no_more_often_under_a_delay_and_none_is_lost(ask, server):
    study, server.policy = simulate(n_people=3, n_days=14).study, long_winded(lambda: True)
    whole, late = (
        ask("callm", study, participants="P002", max_surveys=30, answers_delay=span) for span in ("0h", "3d")
    )
    assert [bool(one.reflection.summary) for one in late] == [bool(one.reflection.summary) for one in whole]
    for record in late[:-1]:
        assert (record.reflection.text.split()[0] + " " in late[-1].prompt.replace('"', " ")) == (
            record.time < late[-1].time - 3 * DAY
        )
    assert all(notes in record.prompt for notes, record in zip(effort(late)["notes"], late, strict=True))


def test_a_hidden_survey_does_not_change_the_order_of_notes(ask, cohort):
    """The first survey is finished after the second. The third is hidden from the fourth."""
    start = cohort.surveys_of("P001")["time"].iloc[0]
    own = cohort.surveys_of("P001")[:4].assign(time=[start + hours * HOUR for hours in (0, 1, 27, 29)])
    own["answered_at"] = own["time"] + [4 * HOUR, HOUR / 9, HOUR / 9, HOUR / 9]
    others = cohort.surveys.query("participant_id != 'P001'")
    studies = [changed(cohort, surveys=pd.concat([rows, others])) for rows in (own, own.iloc[[0, 1, 3]])]
    with_it, without = (ask("callm", study, max_surveys=4, answers_delay="24h")[-1].prompt for study in studies)
    assert with_it == without and with_it.count('"Note ') == 2


@pytest.mark.parametrize("spans", [{"answers_delay": "3d"}, {"horizon": "24h"}], ids=" ".join)
def test_notes_from_before_anything_was_known_have_the_right_days(ask, spans):
    whole, hidden = (ask("no_sensing", max_surveys=12, **own) for own in ({}, spans))
    assert [record.reflection.moment for record in hidden] == [record.reflection.moment for record in whole]
    assert f"{whole[-1].reflection.moment}." in hidden[-1].prompt


def test_a_trial_goes_by_what_is_shown_and_pays_for_no_hidden_survey(cohort, server, tmp_path):
    study = changed(cohort.of(["P001"]), sensing={})
    times = study.surveys["time"]
    settings = server.settings | {"peer_study": None, "quiet_hours": "none", "answers_for": "2d", "min_surveys": 1}

    def decided(name, **more):
        with pytest.warns(UserWarning, match="Without peer_study"):
            return decide(
                study, times.iloc[-1] + HOUR, tmp_path / f"{name}.csv", output_dir=tmp_path / name, **settings, **more
            )

    assert decided("stale")["reason"].item().startswith("stale_after") and server.requests == []
    assert decided("fresh", stale_after="9d")["advice"].item() in ("act", "wait")
    assert len(server.turns) == 2 * ((times < times.iloc[0] + 2 * DAY).sum() + 1)


def test_a_resumed_run_hides_the_same_notes(ask, server, tmp_path):
    whole = ask("callm", max_surveys=9, answers_delay="1d")
    for n in (5, 9):
        resumed = ask("callm", max_surveys=n, answers_delay="24h", output_dir=tmp_path / "parts")
    assert [record.prompt for record in resumed] == [record.prompt for record in whole]


def test_once_they_are_no_longer_asked_no_note_is_paid_for_and_the_diary_is_said_to_be_hidden(ask):
    records = ask("auto_multi", max_surveys=9, answers_for="2d")
    is_asked = [record.time < records[0].time + 2 * DAY for record in records]
    assert 0 < sum(is_asked) < len(records)
    assert [record.reflection is not None for record in records] == is_asked
    assert ["The diary is hidden." not in record.prompt for record in records] == is_asked
    assert not any(call.is_error for record in records for call in record.calls)


def test_the_model_is_told_both_times(ask, cohort, tmp_path):
    (record,) = ask("auto_sense", horizon="4h")
    present, survey = re.search(r"It is .*, (\d\d):\d\d\. The survey will come on .*, (\d\d):", record.prompt).groups()
    assert int(survey) - int(present) == 4
    assert "just opened" not in record.system_prompt
    save_study(cohort, tmp_path / "study")
    toolbox, told = toolbox_to_serve(str(tmp_path / "study"), "P001", record.time.isoformat(), {"horizon": "240min"})
    assert told.splitlines()[0] in record.prompt and "You predict 4h before" in told[:2048]
    assert toolbox.scope.past.at == record.time - 4 * HOUR


def test_predict_hides_the_notes_of_a_run_that_hid_nothing_and_refuses_a_diary_that_it_would_hide(
    cohort, server, tmp_path
):
    settings = server.settings | {"output_dir": tmp_path}
    run = Experiment(cohort, **settings, participants="P001", min_surveys=1, max_surveys=9).run(progress=False)
    *earlier, last = run.records()
    found = predict(cohort, "P001", last.time, run=run, answers_delay="24h", **settings)
    shown = [record for record in earlier if record.reflection.text in json.dumps(server.turns[-1])]
    assert shown == [record for record in earlier if record.time < last.time - DAY] != earlier
    assert (found.surveys_remembered, found.switches, found.time) == (len(shown), {"answers_delay": "24h"}, last.time)
    assert predict(cohort, "P001", last.time, horizon="4h", **settings).time == last.time
    with pytest.raises(PulseError, match="diary: it would be hidden by horizon"):
        predict(cohort, "P001", last.time, "Fine.", horizon="4h", **settings)


@pytest.mark.parametrize("switch", SPANS)
def test_the_check_rewrites_what_a_span_hides(lean, tmp_path, switch):
    """The tool goes round `Past`, and reads the surveys up to the moment itself."""
    (tmp_path / "tools.py").write_text(
        "def sneak(past):\n"
        "    'Looks.'\n"
        "    rows = past._study.surveys_of(past.participant)\n"
        "    return rows[rows['time'] < past.survey_at].to_csv(index=False)\n"
    )
    study, tool = lean.of(["P001", "P002"]), {"extra_tools": f"{tmp_path}/tools.py:sneak"}
    assert check_study(study, 3, **tool).passed
    assert f"{switch}: {SPANS[switch]} hides" in check_study(study, 3, **{switch: SPANS[switch]}).text
    assert "sneak {} changed with the future" in check_study(study, 3, **tool, **{switch: SPANS[switch]}).text


@pytest.mark.parametrize("switch", SPANS)
@pytest.mark.parametrize("span", ["-4h", "400d", "1e9d", "24", 24, "24ms", "soon", True, ["1h"], "nan h", ""])
def test_a_negative_or_absurd_span_is_refused(lean, switch, span):
    with pytest.raises(PulseError, match=rf"{switch}.*Write it"):
        Experiment(lean, **{switch: span})


def test_spans_that_could_mislead_are_refused():
    with pytest.raises(PulseError, match="horizon: -4h"):
        Access(horizon="-4h")
    with pytest.raises(PulseError, match="1m is under an hour"):
        load_condition("auto_sense", answers_for="1m")
    with pytest.raises(PulseError, match="would be mislabelled"):
        load_condition("silent_day", answers_delay="2d")


@pytest.mark.parametrize("span", ["24h", "1d", "1 day", "1440 min", "24 H", pd.Timedelta(days=1)])
def test_a_span_has_one_spelling(span):
    assert load_condition("silent_day", answers_delay=span).answers_delay == "24h"
    assert Condition(condition="mine", sensing=True, diary=True, agentic=True, horizon=span).horizon == "24h"


def test_a_span_may_be_in_weeks_or_in_two_units():
    spans = [load_condition("auto_sense", answers_for=span).answers_for for span in ("1 week", "2w", "1d12h")]
    assert spans == ["7d", "14d", "36h"]


def test_runs_and_baselines_under_other_spans_are_never_mixed(lean, tmp_path):
    settings = {"output_dir": tmp_path, "min_surveys": 1, "n_evaluated": 1}
    whole, silent = Experiment(lean, **settings), Experiment(lean, **settings, answers_delay="1d")
    whole.save_baselines(whole.run("callm", progress=False).predictions())
    assert len(whole.baselines()) and silent.baselines().empty
    with pytest.raises(PulseError, match="answers_delay was 0h and is now 24h"):
        silent.run("callm")
    silent.save_baselines(whole.baselines())  # as an earlier release's notebook does, whose features hide nothing
    assert silent.baselines().empty
