"""AWARE's tables, with everyone and both platforms mixed. RAPIDS, niimpy and AWARE Micro write dialects of them."""

from functools import partial
from pathlib import Path

import pandas as pd
import pyarrow.dataset as ds
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from pulse_utils.errors import PulseError, listed
from pulse_utils.importers.aware.export import PHONE, TABLES, Batch, files_of, platforms_of, read_devices, stage_table
from pulse_utils.importers.aware.streams import COLUMNS, CONVERTERS
from pulse_utils.importers.batches import batches, staged
from pulse_utils.importers.job import Job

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
    done = job.in_parts(stage_table, [(name, files[name], COLUMNS[name]) for name in names])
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
    for convert in CONVERTERS:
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
