"""An import that takes one person at a time gives what one batch of everyone gives."""

import shutil

import pandas as pd
import pytest

from pulse_utils import PulseError
from pulse_utils.ethics import forget
from pulse_utils.importers import batches, merging
from pulse_utils.study import folder as loading
from pulse_utils.study import load_study
from pulse_utils.study.reading import sheets
from pulse_utils.study.sensing import Sensing

NOON_MS = 1_654_531_200_000


def table(header, *rows):
    """Each row is the minutes since noon, a person, a phone, and the table's own columns."""
    lines = [",".join(map(str, [NOON_MS + 60_000 * minutes, *others])) for minutes, *others in rows]
    return "\n".join([f"timestamp,user,device,{header}", *lines, ""])


def light(*rows):
    return {"light.csv": table("double_light_lux", *((minutes, who, who, lux) for minutes, who, lux in rows))}


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def one_by_one(monkeypatch):
    monkeypatch.setattr(batches, "ROWS_IN_A_BATCH", 1)
    monkeypatch.setattr(sheets, "ROWS_AT_ONCE", 2)


@pytest.fixture
def stored(bring, monkeypatch):
    """A study whose stream has a group of rows for each person, and so stays on disk."""
    one_by_one(monkeypatch)
    return bring("aware", light((0, "a", 1), (0, "c", 2), (10, "a", 3), (10, "c", 4), (20, "d", 5))).folder


def test_batches_keep_to_their_size_and_keep_people_together(monkeypatch):
    monkeypatch.setattr(batches, "ROWS_IN_A_BATCH", 10)
    counts = [pd.Series({"d": 1, "a": 4, "b": 5}), pd.Series({"a": 1, "c": 25})]
    assert batches.batches(counts) == [["a", "b"], ["c"], ["d"]]
    together = pd.Series({"a": "a", "b": "b", "c": "c", "d": "a"})
    assert batches.batches(counts, together) == [["a", "b", "d"], ["c"]]


def test_the_study_and_the_report_do_not_depend_on_the_batches(bring, monkeypatch):
    # a lends x to c, who lends y to e, so that another's event ends an unlock. Only d has supplements.
    screen = [(0, "a", "x", 3), (1, "c", "x", 3), (2, "a", "x", 0), (3, "c", "x", 0), (0, "b", "z", 3)]
    screen += [(0, "f", "w", 3), (0, "f", "w", 3)]
    walks = [(0, "c", "y", "walking"), (1, "e", "y", "walking"), (2, "c", "y", "walking"), (2, "e", "y", "still")]
    changes = [(0, "d", "i", "walking", ""), (9, "d", "i", "walking", "supplement"), (20, "d", "i", "running", "")]
    fixes = [(minutes, "a", "x", 1, 1) for minutes in (0, 1)] + [
        (minutes, "b", "z", 1, 1) for minutes in (0, 6, 16, 46)
    ]
    files = {
        "screen.csv": table("screen_status", *screen),
        "applications_foreground.csv": table("package_name", (1, "b", "z", "mail"), (1, "g", "v", "maps")),
        "plugin_google_activity_recognition.csv": table("activity_name", *walks),
        "plugin_ios_activity_recognition.csv": table("activities,label", *changes),
        "locations.csv": table("latitude,longitude", *fixes),
        "calls.csv": table("call_type,call_duration", (0, "b", "z", 1, 30), (0, "b", "z", 2, 40)),
        "messages.csv": table("message_type", (0, "g", "v", 1)),
    }
    whole = bring("aware", files, platforms=dict.fromkeys("vwxyz", "android"))
    one_by_one(monkeypatch)
    parts = bring("aware", files, platforms=dict.fromkeys("vwxyz", "android"))
    assert parts.study.digest == whole.study.digest
    assert parts.report.partition("Wrote")[0] == whole.report.partition("Wrote")[0]
    assert "almost no unlock of 'w', 'z' ends" in parts.report
    assert "their usual gap, 8min" in parts.report
    assert parts.study.sensing["motion"]["revealed_at"].count() == 1


def test_a_later_export_adds_and_corrects_rows_and_reads_no_stream_whole(bring, stored, monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr(Sensing, "__getitem__", lambda _, name: pytest.fail(f"{name} was read whole"))
        study = bring("aware", light((10, "a", 9), (5, "b", 6), (30, "a", 7), (-5, "d", 8)), stored).study
    rows = study.sensing["light"]
    assert "".join(rows["participant_id"]) == "aaabccdd"
    assert rows["lux"].tolist() == [1, 9, 7, 6, 2, 4, 8, 5]


def test_rows_that_are_there_already_change_no_file(bring, stored):
    before = contents(stored)
    bring("aware", light((10, "c", 4)), stored)
    assert contents(stored) == before


def test_a_late_failure_leaves_the_study_as_it_was_and_a_kill_leaves_nothing_for_long(bring, stored, monkeypatch):
    before, killed, check = contents(stored), stored.with_name("killed"), merging.check_stream

    def full_disk(rows, *others):
        if "d" in set(rows["participant_id"]):
            shutil.copytree(stored, killed)
            raise OSError("No space left on device")
        return check(rows, *others)

    monkeypatch.setattr(merging, "check_stream", full_disk)
    with pytest.raises(OSError, match="No space"):
        bring("aware", light((30, "a", 6), (30, "d", 7)), stored)
    assert contents(stored) == before
    assert load_study(killed).digest == load_study(stored).digest
    assert list(killed.rglob("*.staged"))
    assert "Check them yourself" not in forget(killed, "a")
    assert not list(killed.glob(".draft*"))
    assert load_study(killed).sensing["light"]["lux"].tolist() == [2, 4, 5]


def test_loading_checks_a_stream_again_only_if_something_was_changed_by_hand(stored, monkeypatch):
    with monkeypatch.context() as patched:
        patched.delattr(loading, "check_stream")
        rows = load_study(stored).sensing["light"]

    people = pd.read_parquet(stored / "participants.parquet")
    people[:2].to_parquet(stored / "participants.parquet")
    with pytest.raises(PulseError, match="row 5: participant 'd' is not in the participants table"):
        load_study(stored)
    people.to_parquet(stored / "participants.parquet")

    rows.assign(lux=[1.0, 1, 1, -1, 1]).to_parquet(stored / "sensing/light.parquet", row_group_size=2)
    with pytest.raises(PulseError, match="row 4: lux is -1"):
        load_study(stored)


def test_a_batch_of_new_people_gets_the_columns_that_only_stored_rows_have(bring, monkeypatch):
    one_by_one(monkeypatch)
    changes = [(0, "d", "i", "walking", ""), (9, "d", "i", "walking", "supplement"), (20, "d", "i", "running", "")]
    name, header = "plugin_ios_activity_recognition.csv", "activities,label"
    folder = bring("aware", {name: table(header, *changes)}).folder
    later = bring("aware", {name: table(header, (0, "a", "j", "walking", ""))}, folder)
    assert later.study.sensing["motion"]["revealed_at"].notna().tolist() == [False, False, True, False]


def test_a_daily_row_is_corrected_while_others_have_nothing_new(bring, monkeypatch):
    one_by_one(monkeypatch)
    mapping = {"participant": "id", "stream": "readiness", "date": "day", "values": {"score": "score"}}
    first = bring("table", {"a.csv": "id,day,score\na,2022-06-06,1\nb,2022-06-06,2\nb,2022-06-07,3\n"}, **mapping)
    later = bring(
        "table", {"b.csv": "id,day,score\nb,2022-06-07,4\nc,2022-06-05,5\n"}, first.folder, is_newest=True, **mapping
    )
    assert later.study.sensing["readiness"]["score"].tolist() == [1, 2, 4, 5]
