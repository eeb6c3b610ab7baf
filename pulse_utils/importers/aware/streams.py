"""Each of AWARE's tables as a stream. The rules are RAPIDS', as far as they need no future."""

import pandas as pd

from pulse_utils.errors import PulseError, listed
from pulse_utils.importers.aware.export import ORDER, PHONE, Batch
from pulse_utils.importers.episodes import ACTIVITY_LASTS_AT_MOST, hold, lasting, pair
from pulse_utils.importers.job import Reduce
from pulse_utils.importers.sensors import add_calls, position, usable_fixes
from pulse_utils.study.reading import Columns

OFF, ON, LOCKED, UNLOCKED = "0123"
RINGING, CONNECTED, DIALLING, HUNG_UP = "1234"  # on iOS
ANDROID_NAMES = {"0": "in_vehicle", "1": "on_bicycle", "2": "on_foot", "3": "still", "4": "unknown", "5": "tilting"}
ANDROID_NAMES |= {"7": "walking", "8": "running"}
# In the order that settles an iPhone's row with two of them: stopped in traffic is in a vehicle.
ACTIVITIES = {name: name for name in ("automotive", "cycling", "running", "walking", "stationary", "unknown")}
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
        batch.report.count(name, "of unknown activity", (is_unknown := ~activity.isin(list(ACTIVITIES)[:-1])).sum())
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
    order = {code: rank for rank, code in enumerate([RINGING, DIALLING, CONNECTED, HUNG_UP])}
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
CONVERTERS = (add_motion, add_screen_and_apps, add_gps, add_keyboard, add_light, add_social)
