"""Nothing is predicted from summaries that are not declared, or while the clocks disagree."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from pulse_utils import PulseError
from pulse_utils.cli import main
from pulse_utils.ethics import check_study
from pulse_utils.features import hourly_features
from pulse_utils.importers import import_study
from pulse_utils.runs import Experiment, decide, predict
from pulse_utils.study import load_study, save_study
from tests.support.studies import ZONE, changed, tiny_study

RNG = np.random.default_rng(0)


def grid(step, start="2024-03-01 00:00", n=20, zone=ZONE):
    return pd.date_range(start, periods=n, freq=step, tz=zone)


def at_random(low_s, high_s, n):
    return grid("1h", n=1)[0] + pd.to_timedelta(RNG.integers(low_s, high_s, n).cumsum(), unit="s")


def with_steps(times, **stream):
    settings = {"streams": {"steps": {"shape": "samples", "values": ["count"], **stream}}}
    return tiny_study(steps=[(time.isoformat(), 5) for time in times], settings=settings)


@pytest.mark.parametrize(
    ("times", "stream", "line"),
    [
        (grid("1D"), {}, "covers: 24h"),  # through a change of the clocks
        (grid("1D", zone="UTC"), {}, "covers: 24h"),
        (grid("1D", "2024-03-01 00:00:01"), {}, "covers: 24h"),
        (grid("1D") + pd.to_timedelta(RNG.integers(0, 50, 20), unit="s"), {}, "covers: 24h"),
        (grid("30min"), {}, "covers: 30min"),
        (grid("15min", "2024-03-01 00:07"), {}, "covers: 15min"),
        (grid("50min"), {}, "covers: 50min"),
        (grid("20min", n=60)[RNG.random(60) < 0.7], {}, "covers: 20min"),
        (grid("1h").append(at_random(20, 90, 3000) + pd.Timedelta(days=2)), {}, "covers: 1h"),
        (grid("1D").append(grid("1D", "2024-03-01 00:00:01")), {}, "covers: 24h"),
        (grid("1h", n=80).append(grid("8h", "2024-03-01 00:37", n=10)), {}, "covers: 1h"),
        (grid("1D") + pd.to_timedelta(np.arange(20) % 4 // 3 * 5, unit="min"), {}, "covers: 24h"),
        (at_random(60, 9000, 3), {"total": True}, "covers: 1min"),
    ],
)
def test_rows_that_may_be_summaries_must_say_what_they_cover(times, stream, line):
    checked = check_study(with_steps(times, **stream), 1)
    assert not checked.passed
    assert f"`{line}`" in checked.text and "`covers: 0s`" in checked.text
    assert "changed nothing" not in checked.text
    for covers in ("0s", line.removeprefix("covers: ")):
        assert check_study(with_steps(times, **stream, covers=covers), 1).passed


@pytest.mark.parametrize(
    "times", [grid("5min", n=500), grid("10min", n=500), grid("1h", n=4), at_random(600, 7200, 2000).floor("min")]
)
def test_ordinary_readings_gain_no_question(times):
    assert check_study(with_steps(times), 1).passed


def test_a_built_in_stream_needs_nothing():
    assert check_study(tiny_study(light=[(time.isoformat(), 5) for time in grid("1h")]), 1).passed


def test_an_import_is_refused_until_the_mapping_says_what_the_rows_cover():
    Path("steps.csv").write_text("id,time,n\n" + "".join(f"A,{time},5\n" for time in grid("1D")))
    mapping = "timezone: UTC\nparticipant: id\nstream: steps\ntime: time\nvalues: {n: n}\n"
    Path("mapping.yaml").write_text(mapping)
    with pytest.raises(PulseError, match="`covers: 24h`"):
        import_study("table", "steps.csv", "study", "mapping.yaml")
    assert not Path("study").exists()
    Path("mapping.yaml").write_text(mapping + "covers: 0s\nclocks_checked: true\n")
    import_study("table", "steps.csv", "study", "mapping.yaml")
    assert load_study("study").config.clocks_checked and check_study("study").passed


@pytest.fixture(scope="module")
def faulty(lean):
    """Studies, each with its fault's words, and the settings that settle it."""
    late = lean.surveys.assign(time=lean.surveys["time"] + pd.Timedelta(hours=4))
    steps = {"shape": "samples", "values": ["lux"], "total": True}
    sensing = {"screen": lean.sensing["screen"], "steps": lean.sensing["light"]}
    return {
        "clocks_checked: true": (changed(lean, surveys=late), {"clocks_checked": True}),
        "covers: 0s": (
            changed(lean, {"streams": {"steps": steps}}, sensing=sensing),
            {"streams": {"steps": steps | {"covers": "0s"}}},
        ),
    }


@pytest.mark.parametrize("line", ["clocks_checked: true", "covers: 0s"])
def test_everything_that_predicts_stops_until_one_line_is_added(faulty, lean, server, line):
    study, settled = faulty[line]
    at, model = study.surveys_of("P001")["time"].iloc[-1], server.settings | {"output_dir": "out"}
    save_study(study, "study")
    lent_to = changed(lean.of(["P001"]), {"name": "other"}, surveys=lean.surveys_of("P001").assign(pa=1))
    attempts = [
        lambda: Experiment("study", **model).run("callm"),
        lambda: Experiment("study", **model).dry_run("callm"),
        lambda: Experiment(lent_to, peer_study="study", **model).run("callm"),
        lambda: predict("study", "P001", at, **model),
        lambda: decide(lent_to, at, "log.csv", peer_study="study", **model),
        lambda: hourly_features(study, study.surveys[:1]),
    ]
    for attempt in attempts:
        with pytest.raises(PulseError, match=line):
            attempt()
    for command in (
        ["run", "-p", "study", "study"],
        ["serve", "study", "--participant", "P001", "--at", at.isoformat()],
    ):
        result = CliRunner().invoke(main, command)
        assert result.exit_code == 1 and line in result.output
    assert not server.requests and not Path("log.csv").exists()

    sound = changed(study, settled)
    assert sound.digest == study.digest and sound.digest_of(["P001"]) == study.digest_of(["P001"])
    assert predict(sound, "P001", at, **model).status == "ok"
    assert check_study(sound, 1).passed


def test_a_trial_that_has_a_log_is_not_stopped_by_the_clock_test(faulty, lean, server):
    at, model = lean.surveys["time"].max(), server.settings | {"output_dir": "out", "stale_after": "1h"}
    late = faulty["clocks_checked: true"][0]
    with pytest.warns(UserWarning, match="Without peer_study"):
        with pytest.raises(PulseError, match="clocks disagree"):
            decide(late, at, "log.csv", **model)
        decide(lean, at, "log.csv", **model)
        model["output_dir"] = "late"  # With every survey moved, it is another study.
        assert len(decide(late, at + pd.Timedelta(days=1), "log.csv", **model)) == len(lean.participants)


def test_an_opening_that_is_only_estimated_neither_fails_the_clock_test_nor_blinds_it(lean):
    def shifted(hours):
        ends = lean.surveys["time"] + pd.Timedelta(hours=hours)
        return changed(lean, surveys=lean.surveys.assign(time=ends - pd.Timedelta(minutes=15), answered_at=ends))

    assert [check_study(shifted(hours), 1).passed for hours in (0, 4)] == [True, False]
