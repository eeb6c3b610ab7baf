"""AWARE's tables, with everyone and both platforms mixed. RAPIDS, niimpy and AWARE Micro write dialects of them.

The rules that make streams of them are RAPIDS', as far as they need no future.
"""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import pandas as pd
import pyarrow.dataset as ds
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from pulse_utils.errors import PulseError, listed
from pulse_utils.importers.batches import batches, stage, staged
from pulse_utils.importers.episodes import ACTIVITY_LASTS_AT_MOST, hold, lasting, pair
from pulse_utils.importers.job import Found, Job, Reduce
from pulse_utils.importers.report import Report
from pulse_utils.importers.sensors import add_calls, position, usable_fixes
from pulse_utils.study.reading import Columns, File
from pulse_utils.study.sensing import rows_of

PLATFORM_OF_TABLE = {"activity": "android", "ios_activity": "ios"}


def import_aware(job: Job) -> None:
    """First stage each table on disk, and then convert a batch of people at a time."""
    files = files_of(job)
    names = [name for name in COLUMNS if name in files]
    if not names:
        raise PulseError(
            f"{job.source}: no file is named for one of AWARE's tables ({', '.join(TABLES)}). Rename them."
        )
    seen_as = read_devices(job, files.get("devices", []))
    done = job.in_parts(stage_table, [(name, files[name]) for name in names])
    tables = {name: staged(pieces) for name, (pieces, _) in zip(names, done, strict=True) if pieces}
    phones = pd.concat([own for _, own in done], ignore_index=True)
    if phones.empty:
        return
    if job.mapping.dialect == "aware":
        shown = phones.set_index("device")["table"].map(PLATFORM_OF_TABLE).dropna()
        seen_as = shown[::-1].to_dict() | seen_as

    largest = phones.groupby(["participant_id", "table"])["rows"].sum().groupby("participant_id").max()
    _note_doubts(job, job.in_parts(partial(_convert, tables, seen_as), batches([largest], _sharing(phones[PHONE]))))
    for table in tables.values():
        for path in table.files:
            Path(path).unlink()

    # A person's platform is their first phone's: a later one is the future.
    firsts = phones.sort_values(["time", "device"]).drop_duplicates("participant_id")
    platforms = platforms_of(job, firsts, seen_as)
    for person, device in firsts[PHONE].to_numpy():
        if platform := platforms[device]:
            job.roster.facts[person].setdefault("platform", platform)


def _convert(
    tables: dict[str, ds.Dataset], seen_as: dict[str, str], job: Job, people: list[str]
) -> tuple[list[str], list[pd.Series]]:
    batch = Batch(job, people, tables, seen_as)
    for convert in (add_motion, add_screen_and_apps, add_gps, add_keyboard, add_light, add_social):
        convert(batch)
    return batch.never_locked, batch.gps_gaps


def _sharing(phones: pd.DataFrame) -> pd.Series:
    """For each person, the first id among all who are linked to them by a phone, whose events must stay together."""
    person, people = pd.factorize(phones["participant_id"])
    device, _ = pd.factorize(phones["device"])
    has_used = csr_array(([1] * len(phones), (person, device)))
    _, groups = connected_components(has_used @ has_used.T)
    return people.to_series().groupby(groups).transform("min")


def _note_doubts(job: Job, doubts: list[tuple[list[str], list[pd.Series]]]) -> None:
    """These are of the whole export, so they wait for the last batch."""
    if never_locked := [phone for phones, _ in doubts for phone in phones]:
        job.note(f"WARNING: almost no unlock of {listed(never_locked)} ends. Check `platforms` and `dialect`.")
    counts = [own for _, gaps in doubts for own in gaps]
    gaps = pd.concat(counts).groupby(level=0).sum() if counts else pd.Series()
    half = gaps.sum() / 2
    if half and gaps[gaps.index >= job.mapping.longest_gps_gap].sum() > half:
        median = pd.Series([gaps.cumsum().ge(half).idxmax(), gaps.cumsum().gt(half).idxmax()]).mean()
        job.note(
            "Most fixes are too far apart to count in location_variance. "
            f"Raise `longest_gps_gap` above their usual gap, {median / pd.Timedelta(minutes=1):.0f}min."
        )


# What a file's name holds, with all but its letters and digits taken out. The first that matches counts.
TABLES = {
    "devices": "awaredevice",
    "ios_activity": "iosactivity",
    "activity": "activityrecognition|activity",
    "apps": "applications?foreground|awareapplications?(\\d|raw|data|export|csv|tsv|txt|parquet)",
    "keyboard": "keyboard",
    "screen": "screen(?!text|shot)",
    "locations": "location(?!s?visit)",
    "light": "light",
    "calls": "calls",
    "messages": "messages",
}
ORDER = ["device", "time"]
PHONE = ["participant_id", "device"]  # One may be lent to several people in turn.


def files_of(job: Job) -> dict[str, list[File]]:
    """The export's files, by their table."""
    files: dict[str, list[File]] = {}
    unread = []
    for path in job.files():
        letters = re.sub(r"[^a-z0-9]", "", path.name.lower())
        name = next((name for name, pattern in TABLES.items() if re.search(pattern, letters)), None)
        is_table = re.search(r"\.(csv|tsv|txt|parquet)(\.gz|\.zst)?$", path.name.lower())
        if name and is_table and not letters.startswith("sensor"):  # The sensor_ tables describe a phone's hardware.
            files.setdefault(name, []).append(path)
        else:
            unread.append(path.name)
    if unread:
        job.note(f"Not read: {listed(unread)}.")
    return files


@dataclass
class Batch:
    """Some people's share of the staged `tables`. `seen_as` has the phones' platforms, as far as the export shows."""

    job: Job
    people: list[str]
    tables: dict[str, ds.Dataset]
    seen_as: dict[str, str]
    never_locked: list[str] = field(default_factory=list)  # phones
    gps_gaps: list[pd.Series] = field(default_factory=list)  # counts of each length of time between two fixes

    @property
    def report(self) -> Report:
        return self.job.report

    def read(self, name: str) -> pd.DataFrame | None:
        """A table's events, each device's in order. None if the table is not in the export."""
        if name not in self.tables:
            return None
        events = self.job.joined(name, [rows_of(self.tables[name], self.people)])
        return events.sort_values([*ORDER, *events.columns.drop(ORDER)], ignore_index=True)

    def is_ios_coded(self, events: pd.DataFrame) -> pd.Series:
        """Screen and call codes mean other things on iOS, unless RAPIDS has converted them."""
        platforms = platforms_of(self.job, events, self.seen_as)
        if self.job.mapping.dialect == "rapids":
            return pd.Series(False, events.index)
        if unknown := [device for device, platform in platforms.items() if platform is None]:
            raise PulseError(
                f"{self.job.source}: the platform of {listed(unknown)} is not known, and codes differ on iOS. Add the "
                "aware_device table, or set `platform` or `platforms` in the mapping."
            )
        return events["device"].map(platforms) == "ios"


def platforms_of(job: Job, events: pd.DataFrame, seen_as: dict[str, str]) -> dict[str, str | None]:
    platforms = {}
    for person, device in events.drop_duplicates("device")[PHONE].to_numpy():
        said, seen = job.roster.platform(device), seen_as.get(device)
        if said and seen and said != seen and job.mapping.dialect == "aware":
            raise PulseError(
                f"{job.source}: {device} is given as {said}, but its tables show {seen}. Fix its platform."
            )
        platforms[device] = said or seen or job.roster.platform(person) or job.mapping.platform
    return platforms


def read_devices(job: Job, paths: list[File]) -> dict[str, str]:
    def platforms(_job: Job, table: Columns) -> dict[str, str]:
        is_apple = table.text("brand").str.lower().str.match("iphone|ipad|apple")
        found = is_apple.map({True: "ios", False: "android"}).drop(table.left_out)
        return dict(zip(table.text("device_id")[found.index], found, strict=True))

    return {device: platform for piece in _read_files(job, paths, platforms) for device, platform in piece.items()}


def stage_table(job: Job, table: tuple[str, list[File]]) -> tuple[list[Path], pd.DataFrame]:
    """Put a table's events on disk. This returns the pieces, and each phone's first `time` and its `rows` in each."""
    name, paths = table

    def stage_piece(job: Job, piece: Columns) -> tuple[Path, pd.DataFrame]:
        ids, devices = _ids(job, piece)
        events = job.events(name, piece, ids, "timestamp" if "timestamp" in piece else "time", COLUMNS[name])
        events = events.assign(device=devices[events.index])
        return stage(events, job.scratch), events.groupby(PHONE)["time"].agg(time="min", rows="size").reset_index()

    pieces = _read_files(job, paths, stage_piece)
    phones = pd.concat([own for _, own in pieces]).assign(table=name) if pieces else pd.DataFrame()
    return [path for path, _ in pieces], phones


def _read_files(job: Job, paths: list[File], read: Callable[[Job, Columns], Found]) -> list[Found]:
    """A table that cannot be read at all would cost everyone a stream, so that stops the import."""

    def read_unpacked(job: Job, table: Columns) -> list[Found]:
        if "data" not in table:
            return [read(job, table)]
        return [read(job, _unpacked(table))] if len(table) else []

    pieces = job.read_logs(paths, "log", ["timestamp", "time", "device_id"], read_unpacked)
    if paths and not pieces:
        raise PulseError(job.report.unreadable[0])
    return [found for piece in pieces for found in piece]


def _ids(job: Job, table: Columns) -> tuple[pd.Series, pd.Series]:
    """The ids that name each row's participant, and its phone. niimpy has a column for each, or none at all."""
    column = next((name for name in ("device_id", "device", "user") if name in table), None)
    if column is None and job.mapping.device is None:
        raise PulseError(f"{table.place}: there is no device_id column. If it is one phone's, name that in `device`.")
    devices = table.text(column) if column else table.filled(job.mapping.device)
    by_user = "user" in table and not job.roster.lists_any(devices)
    return table.text("user") if by_user else devices, devices


def _unpacked(table: Columns) -> Columns:
    """AWARE Micro keeps the usual fields as JSON."""

    def fields(text: str) -> dict[str, str] | None:
        try:
            return {name: "" if value is None else str(value) for name, value in json.loads(text).items()}
        except (ValueError, AttributeError):
            return None

    rows = table.text("data").astype(object).map(fields)
    table.refuse(rows.isna(), "data is not a JSON object. Export the table again.")
    inner = pd.DataFrame([row if isinstance(row, dict) else {} for row in rows], rows.index, dtype="str")
    frame = inner.combine_first(table.frame.drop(columns="data"))
    frame.attrs = {}  # A field that a row does not have is empty, and not lost.
    return replace(table, frame=frame)


OFF, ON, LOCKED, UNLOCKED = "0123"
RINGING, CONNECTED, DIALLING, HUNG_UP = "1234"  # on iOS
ANDROID_NAMES = {"0": "in_vehicle", "1": "on_bicycle", "2": "on_foot", "3": "still", "4": "unknown", "5": "tilting"}
ANDROID_NAMES |= {"7": "walking", "8": "running"}
# In the order that settles an iPhone's row with two of them: stopped in traffic is in a vehicle.
ACTIVITIES = ("automotive", "cycling", "running", "walking", "stationary", "unknown")
SYNONYMS = {"in_vehicle": "automotive", "on_bicycle": "cycling", "on_foot": "walking"}
SYNONYMS |= {"still": "stationary", "tilting": "stationary"}
LONGEST_APP_USE, TYPING_PAUSE = pd.Timedelta(hours=5), pd.Timedelta(seconds=5)


def _add_screen(batch: Batch) -> pd.DataFrame | None:
    """Returns the events that end a use of the phone."""
    if (events := batch.read("screen")) is None:
        return None
    events = batch.report.drop_unknown("screen", events, events["code"], [OFF, ON, LOCKED, UNLOCKED])
    is_ios, code = batch.is_ios_coded(events), events["code"]
    _refuse_converted(batch, events[is_ios], LOCKED)
    before = events.groupby("device")[["code", "time"]].shift()
    since = events["time"] - before["time"]
    is_echo = (code == LOCKED) & before["code"].isin([OFF, ON]) & (since < pd.Timedelta(milliseconds=50))
    # Android may log the unlock just before the screen comes on. The use then starts again with the screen.
    is_late = (code == ON) & (before["code"] == UNLOCKED) & (since <= pd.Timedelta(milliseconds=800))
    events = events.assign(code=code.mask(is_late & ~is_ios, UNLOCKED), is_ios=is_ios)
    ignored = events["code"].isin([OFF, ON]).where(is_ios, is_echo | (events["code"] == ON)).astype(bool)
    events = batch.report.drop("screen", "that neither begin nor end a use", events, ignored)
    closes = events["code"] == events["is_ios"].map({True: LOCKED, False: OFF})
    batch.job.add("screen", uses := pair(events, events["code"] == UNLOCKED, closes, PHONE), events, closes)
    lost = uses["end"].isna().groupby(uses["device"]).mean()
    batch.never_locked += list(lost.index[lost > 0.9])
    return events[events["code"] != UNLOCKED]


def _refuse_converted(batch: Batch, events: pd.DataFrame, ending: str) -> None:
    """Converting RAPIDS' rows a second time would silently lose them all."""
    suspects = [device for device, own in events.groupby("device")["code"] if len(own) >= 6 and ending not in set(own)]
    if suspects:
        raise PulseError(
            f"{batch.job.source}: {listed(suspects)} is on iOS, but never logs its code {ending}. "
            "If RAPIDS has converted these rows, set `dialect: rapids`. Otherwise check the platform."
        )


def add_motion(batch: Batch) -> None:
    for name in ("activity", "ios_activity"):
        if (events := batch.read(name)) is None:
            continue
        events = batch.report.drop(name, "empty", events, events["activity"] == "")
        supplements, events = events[events["is_supplement"]], events[~events["is_supplement"]]
        events = batch.report.drop(name, "duplicates", events, events.duplicated(ORDER))
        activity = events["activity"].replace(SYNONYMS)
        batch.report.unknown(name, activity[~activity.isin(ACTIVITIES)])
        # An unknown activity makes no episode, but it does end the one before.
        batch.report.count(name, "of unknown activity", (is_unknown := ~activity.isin(ACTIVITIES[:-1])).sum())
        events = events.assign(activity=activity.mask(is_unknown, ""))
        episodes = hold(events, "activity", PHONE)
        episodes = [episodes[episodes["activity"] != ""], _filled_in(events, supplements) if len(supplements) else None]
        batch.job.add("motion", pd.concat(episodes, ignore_index=True), events, closes=True)


def _filled_in(changes: pd.DataFrame, supplements: pd.DataFrame) -> pd.DataFrame:
    """An iPhone logs changes. At each, AWARE writes `supplements` to say that the activity before lasted until then.

    So the rest of that time is an episode of its own, which is revealed only at that change.
    """
    changes = changes.assign(change=changes.index, end=changes.groupby(PHONE)["time"].shift(-1))
    repeats = pd.merge_asof(
        supplements.sort_values("time"), changes.sort_values("time"), on="time", by=PHONE, suffixes=("", "_before")
    )
    confirmed = repeats.loc[repeats["activity"] == repeats["activity_before"], "change"]
    rest = changes[changes["change"].isin(confirmed)]
    rest = rest.assign(start=rest["time"] + ACTIVITY_LASTS_AT_MOST, revealed_at=rest["end"])
    return rest.loc[rest["start"] < rest["end"], ["participant_id", "start", "end", "activity", "revealed_at"]]


def _android_activity(table: Columns) -> dict[str, pd.Series]:
    names = table.codes("activity_name" if "activity_name" in table else "activity_type")
    names = names.mask(names == "", table.codes("activity_type")) if "activity_type" in table else names
    return {"activity": names.replace(ANDROID_NAMES), "is_supplement": pd.Series(False, names.index)}


def _ios_activity(table: Columns) -> dict[str, pd.Series]:
    table = table.with_blank("activities", "label", *ACTIVITIES)
    named = table.codes("activities")
    activity = named.str.strip('[]"\\ ')
    for name in reversed(ACTIVITIES):
        activity = activity.mask(named.str.contains(name) | table.codes(name).isin(["1", "true"]), name)
    return {"activity": activity, "is_supplement": table.codes("label") == "supplement"}


def add_gps(batch: Batch) -> None:
    job, gap = batch.job, batch.job.mapping.longest_gps_gap
    fixes = batch.read("locations")
    if fixes is None:
        return
    job.streams["gps"] = {"longest_gap": gap}
    job.add("gps", fixes := usable_fixes(job, "locations", fixes))
    batch.gps_gaps.append(fixes.groupby("device")["time"].diff().dt.floor("s").value_counts())


def _apps(table: Columns) -> dict[str, pd.Series]:
    package = table.text("package_name")
    name = table.with_blank("application_name").text("application_name")
    return {"app": name.mask(name == "", package), "package": package}


def add_screen_and_apps(batch: Batch) -> None:
    use_ends, genres = _add_screen(batch), {}
    if path := batch.job.mapping.app_categories:
        catalogue = Columns.read(path, ["package_name"], batch.job.mapping.encoding)
        batch.report.notes += catalogue.encoding_note()
        genres = dict(zip(catalogue.text("package_name"), catalogue.text("genre").str.lower(), strict=True))
    if (events := batch.read("apps")) is not None:
        batch.report.notes += [] if genres else ["Every app's category is unknown. Give them in `app_categories`."]
        events = events.assign(category=events.pop("package").map(genres).astype("str").fillna("unknown"))
        events = pd.concat([use_ends, events]).sort_values(ORDER, kind="stable", ignore_index=True)
        uses = pair(events, events["app"].notna(), events["time"].notna(), PHONE, LONGEST_APP_USE)
        batch.job.add("apps", uses, events, closes=True)


def _keys(table: Columns) -> dict[str, pd.Series]:
    """Only lengths leave this function. The current text comes in square brackets."""
    before, current = (table[name].astype("str").fillna("") for name in ("before_text", "current_text"))
    added = current.str.len() - 2 * current.str.match(r"(?s)\[.*\]$") - before.str.len()
    is_password = table.codes("is_password").isin(["1", "true"])
    return {"app": table.text("package_name"), "characters": added.clip(lower=0).astype(float).mask(is_password)}


def add_keyboard(batch: Batch) -> None:
    if (events := batch.read("keyboard")) is not None:
        events = batch.report.drop("keyboard", "in password fields", events, events["characters"].isna())
        batch.job.add("keyboard", hold(events, "app", PHONE, TYPING_PAUSE, sums=["characters"]), events, closes=True)


def add_light(batch: Batch) -> None:
    if (events := batch.read("light")) is not None:
        batch.job.add("light", batch.report.drop("light", "with no possible value", events, ~(events["lux"] >= 0)))


def _calls(table: Columns) -> dict[str, pd.Series]:
    # A trace can be a hashed phone number. It only pairs an iPhone's rows, and is not stored.
    trace = table.with_blank("trace").text("trace")
    return {"code": table.codes("call_type"), "seconds": table.number("call_duration"), "trace": trace}


def add_social(batch: Batch) -> None:
    if (messages := batch.read("messages")) is not None:
        batch.job.add("social", lasting(messages, 0, "message"))
    if (calls := batch.read("calls")) is not None:
        is_ios = batch.is_ios_coded(calls[calls["code"].str.isdigit()]).reindex(calls.index, fill_value=False)
        add_calls(batch.job, "calls", calls[~is_ios], ["1", "2", "incoming", "outgoing"], ["3", "missed"])
        _add_ios_calls(batch, calls[is_ios])


def _add_ios_calls(batch: Batch, states: pd.DataFrame) -> None:
    """A call is its talk time. One that was dialled and never answered lasts no time."""
    order = {RINGING: 0, DIALLING: 1, CONNECTED: 2, HUNG_UP: 3}
    states = batch.report.drop_unknown("calls", states, states["code"], order)
    _refuse_converted(batch, states, HUNG_UP)
    states = states.assign(rank=states["code"].map(order)).sort_values(["device", "trace", "time", "rank"])
    before, has_ended = states.groupby(["device", "trace"])["code"].shift(), states["code"] == HUNG_UP
    batch.report.count("calls", "missed calls", 2 * (has_ended & (before == RINGING)).sum())
    talks = pair(states, states["code"] == CONNECTED, has_ended, ["device", "trace"])
    batch.job.add("social", talks.assign(kind="call"), states)
    batch.job.add("social", lasting(states[has_ended & (before == DIALLING)], 0, "call"))


# The few columns that are staged of each table.
COLUMNS: dict[str, Reduce] = {
    "activity": _android_activity,
    "ios_activity": _ios_activity,
    "screen": lambda table: {"code": table.codes("screen_status")},
    "apps": _apps,
    "locations": lambda table: position(table, "double_" if "double_latitude" in table else ""),
    "keyboard": _keys,
    "light": lambda table: {"lux": table.number("double_light_lux")},
    "messages": lambda _: {},
    "calls": _calls,
}
