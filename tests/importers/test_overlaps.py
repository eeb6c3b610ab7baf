"""A running study imports a part of its data each day. The parts overlap, come in any order, and may be killed."""

import itertools
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pulse_utils import PulseError
from pulse_utils.ethics import forget
from pulse_utils.study import folder as loading
from pulse_utils.study import load_study

START = pd.Timestamp("2024-05-06", tz="UTC")
MOOD = {"participant": "id", "time": "at", "time_means": "opened", "items": {"pa": {"range": [1, 5]}}}
DAILY = {"participant": "id", "stream": "day", "date": "date", "values": {"steps": "steps"}}
HOURLY = {"participant": "id", "stream": "hour", "time": "at", "covers": "1h", "total": True, "values": {"n": "steps"}}


def csv(*lines, name="a.csv"):
    return {name: "\n".join([*lines, ""])}


def days(*steps, first=6, name="a.csv"):
    return csv("id,date,steps", *(f"p,2024-05-{day:02},{n}" for day, n in enumerate(steps, first)), name=name)


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def happenings(rng, n, pauses_s, **columns):
    """Two people's events, at whole seconds `t`."""
    people = [pd.DataFrame({"id": who, "t": rng.choice(pauses_s, n).cumsum()}) for who in "pq"]
    rows = pd.concat(people).sort_values("t", ignore_index=True)
    return rows.assign(**{name: rng.choice(choices, len(rows)) for name, choices in columns.items()})


def aware(rng):
    tables = {
        "screen": happenings(rng, 40, [5, 60, 300], screen_status=[0, 0, 3, 3, 2]),
        "applications_foreground": happenings(rng, 30, [7, 50, 400], package_name=["mail", "maps"]),
        "plugin_google_activity_recognition": happenings(
            rng, 40, [30, 60, 400], activity_name=["still"] * 4 + ["walking", "unknown"]
        ),
        "keyboard": happenings(
            rng,
            200,
            [1, 2, 3, 90],
            package_name=["mail"] * 9 + ["maps"],
            current_text=["[a]", "[ab]"],
            before_text=[""],
            is_password=[0],
        ),
        "light": happenings(rng, 20, [100, 300], double_light_lux=[1, 2, 3]),
    }

    def export(first, last):
        cut = {name: rows[rows["t"].between(first, last)] for name, rows in tables.items()}
        return {
            f"{name}.csv": rows.assign(timestamp=(START.timestamp() + rows["t"]) * 1000)
            .rename(columns={"id": "device_id"})
            .to_csv(index=False)
            for name, rows in cut.items()
        }

    return "aware", export, {"platform": "android"}, 5000, 450


def wearable(rng):
    """An export has the whole of its first day and hour, and as much of its last as had passed."""
    walks = happenings(rng, 60, [600, 1800, 20_000], steps=[10, 200], type=["still", "walking"], pa=[1, 2, 3])
    walks["at"] = START + pd.to_timedelta(walks["t"], unit="s")

    def export(first, last):
        so_far, since = walks[walks["t"] <= last], START + pd.Timedelta(seconds=first)
        files = {"rows.csv": so_far[so_far["at"] >= since].to_csv(index=False)}
        for name, column, span in [("daily", "date", "D"), ("hourly", "at", "h")]:
            sums = so_far.groupby(["id", so_far["at"].dt.floor(span).rename(column)])["steps"].sum().reset_index()
            files[f"{name}.csv"] = sums[sums[column] >= since.floor(span)].to_csv(index=False)
        return files

    log = {"participant": "id", "stream": "changes", "start": "at", "until_next": "1h", "label": "type"}
    tables = [DAILY | {"files": "daily.csv"}, HOURLY | {"files": "hourly.csv"}]
    tables += [log | {"files": "rows.csv"}, MOOD | {"files": "rows.csv"}]
    return "table", export, {"tables": tables, "timezone": "UTC"}, 450_000, 30_000


def in_pieces(bring, make, seed):
    """Whether the pieces gave the whole export's study. None if one was refused, and changed nothing."""
    rng = np.random.default_rng(seed)
    kind, export, mapping, length, overlap = make(rng)
    cuts = [0, *(length * (np.arange(3) + rng.uniform(0.4, 1, 3)) / 3), 10 * length]
    pieces = [export(first - overlap * rng.uniform(1, 2), last) for first, last in itertools.pairwise(cuts)]
    folder = None
    for number in rng.permutation(len(pieces)):
        before = folder and contents(folder)
        try:
            folder = bring(kind, pieces[number], folder, **mapping).folder
        except PulseError as error:
            assert "cannot tell" in str(error) and contents(folder) == before
            return None
    study, whole = load_study(folder), bring(kind, export(0, 10 * length), **mapping).study
    for name, rows in whole.sensing.items():
        pd.testing.assert_frame_equal(study.sensing[name], rows, obj=f"{name}, with seed {seed}")
    return study.digest == whole.digest


@pytest.mark.parametrize("make", [aware, wearable])
def test_overlapping_pieces_in_any_order_give_the_whole_export_or_a_refusal(bring, make):
    outcomes = [in_pieces(bring, make, seed) for seed in range(8, 13)]
    assert False not in outcomes
    assert outcomes.count(True) >= 3


@pytest.mark.parametrize("order", [1, -1])
def test_the_export_that_goes_further_is_the_newer(case, order):
    folder = None
    for name in ["may-07", "may-09"][::order]:
        folder = (steps := case("table", f"older-export-last/{name}.csv", into=folder)).folder
    assert steps.study.sensing["steps"]["steps"].tolist() == [9100, 11_200, 8300, 410]
    assert ("steps: 1 changed (stored rows" in steps.report) == (order == 1)
    folder = None
    for name in ["early", "late"][::order]:
        folder = (screen := case("aware", f"older-export-last/aware-{name}", "aware.yaml", into=folder)).folder
    assert screen.day("2024-05-06 13:00", "screen", "P01").metrics["screen_minutes"] == 25


@pytest.mark.parametrize("names", [("daily.csv", "daily (1).csv"), ("daily (1).csv", "daily.csv")])
def test_of_two_downloads_in_one_folder_the_newer_stands(bring, names):
    imported = bring("table", days(540, name=names[0]) | days(9800, 70, name=names[1]), **DAILY)
    assert imported.study.sensing["day"]["steps"].tolist() == [9800, 70]
    with pytest.raises(PulseError, match="p on 2024-05-06, and PULSE cannot tell which is newer"):
        bring("table", days(540, name=names[0]) | days(9800, name=names[1]), **DAILY, is_newest=True)
    for steps in ([5, 9], [9, 5]):  # A total only grows.
        hours = [csv("id,at,steps", f"p,2024-05-06 09:00,{n}", name=name) for n, name in zip(steps, names, strict=True)]
        assert bring("table", hours[0] | hours[1], **HOURLY).rows("hour") == ["05-06 13:00,9"]


@pytest.mark.parametrize(
    ("later", "expected"), [(days(1, 2, 9), [1, 2, 9]), (days(9, 5), [9, 5, 3]), (days(1, 5, 6, first=7), [1, 1, 5, 6])]
)
def test_an_export_that_may_be_older_or_a_correction_must_say_which(bring, later, expected):
    folder = bring("table", days(1, 2, 3), **DAILY).folder
    with pytest.raises(PulseError, match=r"cannot tell which is newer.* `is_newest: true`"):
        bring("table", later, folder, **DAILY)
    assert bring("table", later, folder, **DAILY, is_newest=True).study.sensing["day"]["steps"].tolist() == expected


def test_someone_who_synced_late_is_corrected_by_an_export_that_goes_further_for_others(bring):
    first = csv("id,date,steps", "p,2024-05-06,540", "q,2024-05-06,1")
    second = csv("id,date,steps", "p,2024-05-06,9800", "q,2024-05-07,2")
    for one, other in [(first, second), (second, first)]:
        imported = bring("table", other, bring("table", one, **DAILY).folder, **DAILY)
        assert imported.study.sensing["day"]["steps"].tolist() == [9800, 1, 2]


def test_a_study_with_no_record_of_its_spans_is_taken_to_end_with_its_last_row(bring):
    for later, expected in [(days(1, 5), [1, 2, 3]), (days(7, 8, first=8), [1, 2, 7, 8])]:
        folder = bring("table", days(1, 2, 3), **DAILY).folder
        (folder / "import_spans.parquet").unlink()
        for _ in range(2):
            assert bring("table", later, folder, **DAILY).study.sensing["day"]["steps"].tolist() == expected


@pytest.mark.parametrize("order", [1, -1])
def test_an_export_whose_row_for_today_is_still_empty_goes_further(bring, order):
    first, second = [days(540), days(9800, "")][::order]
    assert bring("table", second, bring("table", first, **DAILY).folder, **DAILY).rows("day") == ["05-06 00:00,9800"]


def log(name, header, *rows):
    lines = [f"{(START.timestamp() + seconds) * 1000:.0f},p,{rest}" for seconds, rest in rows]
    return csv(f"timestamp,device_id,{header}", *lines, name=f"{name}.csv")


def keys(*seconds):
    return log(
        "keyboard", "package_name,before_text,current_text,is_password", *((at, "a,,[0123456789],0") for at in seconds)
    )


@pytest.mark.parametrize("order", [1, -1])
def test_a_spell_of_typing_that_an_export_cuts_counts_once(bring, order):
    def characters(*pieces):
        folder = None
        for piece in pieces[::order]:
            folder = (imported := bring("aware", piece, folder)).folder
        return imported.study.sensing["keyboard"]["characters"].tolist()

    assert characters(keys(0, 2), keys(2, 60)) == [20, 10]
    assert sum(characters(keys(0, 2), keys(4, 6))) == 40
    with pytest.raises(PulseError, match="cannot tell what they share"):
        characters(keys(0, 2), keys(2, 4))


@pytest.mark.parametrize("order", [1, -1])
def test_two_phones_of_one_person_each_keep_their_own_spell(bring, order):
    rows = [(0, "x", "still"), (60, "y", "walking"), (120, "x", "still"), (180, "y", "walking"), (240, "x", "still")]
    rows.append((300, "x", "running"))

    def imported(own, folder=None):
        lines = [f"{(START.timestamp() + at) * 1000:.0f},{phone},{activity}" for at, phone, activity in own]
        files = csv("timestamp,device_id,activity_name", *lines, name="activity_recognition.csv")
        return bring("aware", files, folder, ids={"x": "p", "y": "p"})

    first, second = [rows[:4], rows[1:]][::order]
    assert imported(second, imported(first).folder).rows("motion") == imported(rows).rows("motion")


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("code", [0, 3])
def test_an_unlock_is_ended_by_an_export_that_shares_no_row_with_its_own(bring, order, code):
    rows = [(0, 3), (60, 0), (100, 3), (200, code), (300, 3), (400, 0)]
    folder = None
    for piece in [rows[:3], rows[3:]][::order]:
        folder = bring("aware", log("screen", "screen_status", *piece), folder, platform="android").folder
    whole = bring("aware", log("screen", "screen_status", *rows), platform="android")
    assert load_study(folder).digest == whole.study.digest


def test_an_episode_whose_start_was_moved_replaces_the_stored_one_only_if_that_is_said(bring):
    mapping = {"participant": "id", "stream": "runs", "start": "a", "end": "b", "values": {"kcal": "kcal"}}
    first, second = (csv("id,a,b,kcal", f"p,2024-05-06 09:{at},2024-05-06 10:00,{at}") for at in (10, 15))
    folder = bring("table", first, **mapping).folder
    with pytest.raises(PulseError, match=r"overlaps another.* `is_newest: true`"):
        bring("table", second, folder, **mapping)
    assert bring("table", second, folder, **mapping, is_newest=True).rows("runs") == ["05-06 13:15,05-06 14:00,15"]


SURVEYS = csv("id,at,pa", "p,2024-05-06 09:00,3", "p,2024-05-06 19:00,4")
BY_HAND = {
    "study.yaml": "format: 1  # mine\nname: mine\nitems: {pa: {range: [1, 5]}}\ntimezone: America/New_York\n",
    "participants.csv": "participant_id,timezone\np,\n",
    "surveys.csv": "participant_id,time,pa,remark\np,2024-05-06 09:00,3,mine\n",
    "sensing/light.csv": "participant_id,time,lux\np,2024-05-06 09:00,3\n",
}


def by_hand(folder):
    (folder / "sensing").mkdir(parents=True)
    for name, text in BY_HAND.items():
        (folder / name).write_text(text)
    return folder


@pytest.mark.parametrize("made", ["imported", "by 2587889", "by hand"])
def test_a_new_zone_that_would_move_stored_rows_is_refused_by_any_import(bring, tmp_path, made):
    folder = by_hand(tmp_path / "mine") if made == "by hand" else bring("table", SURVEYS, **MOOD).folder
    if made == "by 2587889":
        (folder / "import_spans.parquet").unlink()
    (tmp_path / "people.csv").write_text("participant_id,timezone\np,America/Chicago\n")
    before = contents(folder)
    for kind, files, mapping in [("table", SURVEYS, MOOD), ("aware", log("light", "double_light_lux", (0, 1)), {})]:
        with pytest.raises(PulseError, match=r"that of p is now America/Chicago, but .* read in America/New_York"):
            bring(kind, files, folder, **mapping, participants="../people.csv")
    assert contents(folder) == before


def test_a_zone_that_was_edited_in_the_study_itself_is_noticed(bring, tmp_path):
    folder = bring("table", SURVEYS, by_hand(tmp_path / "mine"), **MOOD).folder
    (folder / "study.yaml").write_text(BY_HAND["study.yaml"].replace("New_York", "Chicago"))
    with pytest.raises(PulseError, match="that of p is now America/Chicago"):
        bring("table", SURVEYS, folder, **MOOD, timezone="America/Chicago")


def test_a_new_zone_is_fine_for_times_that_have_their_own_and_for_someone_new(bring, tmp_path):
    folder = bring("table", csv("id,at,pa", "p,1715000400,3"), **MOOD).folder
    (tmp_path / "people.csv").write_text("participant_id,timezone\np,America/Chicago\nq,Asia/Seoul\n")
    files = csv("id,at,pa", "p,1715000400,3", "q,2024-05-06 09:00,3")
    times = bring("table", files, folder, **MOOD, participants="../people.csv").times
    assert times == ["2024-05-06 13:00:00", "2024-05-06 00:00:00"]


def test_another_clock_or_another_id_is_refused_though_the_file_is_new(bring):
    folder, later = bring("table", SURVEYS, **MOOD).folder, {"b.csv": SURVEYS["a.csv"] + "p,2024-05-07 09:00,1\n"}
    with pytest.raises(PulseError, match=r"not with `times_are_in: UTC`. They would be there twice"):
        bring("table", later, folder, **MOOD, times_are_in="UTC")
    with pytest.raises(PulseError, match="rows of 'p', who is now listed as '007'"):
        bring("table", later, folder, **MOOD, ids={"p": "007"})
    other_site = {"c.csv": SURVEYS["a.csv"].replace("\np,", "\nq,")}
    assert len(bring("table", other_site, folder, **MOOD, times_are_in="UTC").times) == 4


def test_the_study_keeps_the_counts_of_each_import_that_changed_it_and_no_id(bring):
    files = csv(
        "at,pa,diary", "2024-05-06 09:00,3,", "2024-05-06 09:01,,Hi", ",2,", "2024-05-07 09:00,,", name="ann.csv"
    )
    mapping = MOOD | {"participant": None, "participant_from": "file", "diary": "diary"}
    folder = bring("table", files, **mapping).folder
    bring("table", files, folder, **mapping)
    bring("table", days(1, 2), folder, **DAILY)
    bring("table", days(3, 4, first=7), folder, **DAILY)
    assert pd.read_csv(folder / "import_counts.csv", keep_default_na=False).to_numpy().tolist() == [
        [1, "surveys", "read", "", 4],
        [1, "surveys", "dropped", "with no time", 1],
        [1, "surveys", "dropped", "with no answer", 1],
        [1, "surveys", "joined", "with an earlier row of the same survey", 1],
        [2, "day", "read", "", 2],
        [3, "day", "read", "", 2],
        [3, "day", "joined", "with a row of the same date", 1],
        [3, "day", "changed", "stored rows, whose values this export corrects", 1],
    ]
    assert "Check them yourself" not in forget(folder, "ann")
    assert set(pd.read_parquet(folder / "import_spans.parquet")["participant_id"]) == {"p"}


def test_a_prompt_that_was_opened_since_counts_as_changed(bring):
    mapping = MOOD | {"sent": "sent", "responsive_within": "10min"}
    rows = ["id,sent,at,pa", "p,2024-05-06 08:00,2024-05-06 08:01,2", "p,2024-05-06 09:00,"]
    folder = bring("table", csv(*rows), **mapping).folder
    assert "changed" not in bring("table", csv(*rows), folder, **mapping).report
    assert (
        "surveys: 1 changed" in bring("table", csv(*rows[:2], f"{rows[2]}2024-05-06 09:05,3"), folder, **mapping).report
    )


TWO_TABLES = {
    "tables": [
        MOOD | {"files": "a.csv"},
        {"files": "b.csv", "participant": "id", "stream": "light", "time": "at", "values": {"lux": "pa"}},
    ]
}
MORE = dict.fromkeys(("a.csv", "b.csv"), "id,at,pa\np,2024-05-08 09:00,1\nq,2024-05-08 09:00,2\n")


def digest(folder):
    return load_study(folder).digest if loading.settings_file(folder).exists() else None


@pytest.mark.parametrize("made", ["new", "imported", "by hand"])
def test_a_kill_after_any_rename_leaves_the_old_study_or_the_new_and_the_same_command_repairs_it(
    bring, tmp_path, monkeypatch, made
):
    """A kill leaves the folder as it is at that instant, so a copy stands for each."""
    folder = by_hand(tmp_path / "mine") if made == "by hand" else tmp_path / "mine"
    if made == "imported":
        bring("table", SURVEYS | {"b.csv": SURVEYS["a.csv"]}, folder, **TWO_TABLES)
    old, kills = digest(folder), []

    def watched(step):
        def run(path, *others, **options):
            if not kills:
                kills.append(shutil.copytree(folder, tmp_path / "before the first"))
            done = step(path, *others, **options)
            kills.append(shutil.copytree(folder, tmp_path / f"kill {len(kills)}"))
            return done

        return run

    with monkeypatch.context() as patched:
        for name in ("replace", "rename", "unlink"):
            patched.setattr(Path, name, watched(getattr(Path, name)))
        new = bring("table", MORE, folder, **TWO_TABLES, population="pupils").study.digest
    assert [digest(killed) for killed in kills] == [old, *[new] * (len(kills) - 1)]
    assert len(kills) > 6
    for killed in kills:
        bring("table", MORE, killed, **TWO_TABLES, population="pupils")
        assert contents(killed) == contents(folder)


def test_a_reader_never_mixes_the_tables_of_two_imports(bring, monkeypatch):
    folder, read = bring("table", SURVEYS | {"b.csv": SURVEYS["a.csv"]}, **TWO_TABLES).folder, loading.read_table

    def with_an_import_meanwhile(path, *others, **options):
        table = read(path, *others, **options)
        if path.stem == "surveys":
            monkeypatch.undo()
            bring(
                "table",
                {name: text.replace("\nq,2024-05-08", "\np,2024-05-09") for name, text in MORE.items()},
                folder,
                **TWO_TABLES,
            )
        return table

    monkeypatch.setattr(loading, "read_table", with_an_import_meanwhile)
    study = load_study(folder)
    assert (len(study.surveys), len(study.sensing["light"])) == (4, 4)


def test_an_app_that_was_passed_through_within_the_second_is_no_conflict(bring):
    apps = {"participant": "id", "stream": "apps", "start": "from", "end": "to", "label": "kind"}
    apps["values"] = {"app": "name"}
    start, end = "2024-05-06T10:00:00Z", "2024-05-06T10:00:46Z"
    export = csv("id,from,to,kind,name", f"p,{start},{end},communication,Mail", f"p,{start},{start},communication,SMS")
    folder = bring("table", export, **apps).folder
    assert bring("table", export, folder, **apps).study.sensing["apps"]["end"].tolist() == [pd.Timestamp(end)]
