"""A run's folder: its manifest, its records and its log of replies. `docs/runs.md` gives the format."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from datetime import datetime
from pathlib import Path

import pandas as pd
from pydantic import ValidationError

from pulse_utils.agent import CONDITIONS
from pulse_utils.agent.agent import Record
from pulse_utils.errors import PulseError, warn
from pulse_utils.files import (
    Json,
    append_line,
    drop_half_line,
    json_lines,
    locking,
    read_cache,
    replace_file,
    text_digest,
    whole_lines,
)
from pulse_utils.runs import upgrade
from pulse_utils.runs.manifest import FORMAT, OF_THE_RELEASE, PEERS, Manifest
from pulse_utils.runs.predictions import read_baselines, read_predictions

DECISIONS = "decisions"  # the folder for the records of `pulse decide`
REPLIES = "replies"
FAILED = "failed"  # in a log of replies, in place of a request: those before it led to a failure
DATES = "dates.txt"  # the days on which records were made, which a paper must report


class Run:
    """One condition's results under one model. Its `folder` is `OUTPUT_DIR/runs/RUN_NAME`."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        self._manifest = self.folder / "manifest.json"

    def __repr__(self) -> str:
        return f"Run({self.folder.name})"

    @property
    def manifest(self) -> Manifest:
        """What it was made from."""
        try:
            stored = json.loads(self._manifest.read_bytes())
            if stored["format"] <= FORMAT:
                return Manifest.model_validate(upgrade.manifest(stored))
        except (OSError, ValueError, KeyError, TypeError):
            raise PulseError(f"{self._manifest}: missing or damaged. Restore it, or use another run_name.") from None
        raise PulseError(f"{self._manifest}: this PULSE reads format {FORMAT}, not {stored['format']}. Upgrade PULSE.")

    @property
    def dates(self) -> list[str]:
        """The days (UTC) on which its records were made, in order."""
        text = b"\n".join(whole_lines(self.folder / DATES)).decode(errors="replace")
        return sorted(set(re.findall(r"\d{4}-\d\d-\d\d", text)))

    def records(self, participant: str | None = None) -> Iterator[Record]:
        """One `participant`'s records in order, or everyone's."""
        return self._read("records", participant)

    def decisions(self, participant: str | None = None) -> Iterator[Record]:
        """The predictions that `pulse decide` made, for one `participant` or for everyone."""
        return self._read(DECISIONS, participant)

    def _read(self, folder: str, participant: str | None) -> Iterator[Record]:
        paths = self.folder.glob(f"{folder}/*.jsonl") if participant is None else [self.path_of(participant, folder)]
        for path in sorted(paths):
            for number, line in enumerate(whole_lines(path), start=1):
                try:
                    yield Record.model_validate_json(line)
                except ValidationError:
                    raise PulseError(
                        f"{path}, line {number}: not a valid record. Delete it and the lines after it, and run again."
                    ) from None

    def predictions(self) -> pd.DataFrame:
        """Its predictions table."""
        return read_predictions(self.folder)

    def warn_if_mixed(self, names_hosts: bool) -> None:
        """A gateway, or a new `base_url`, may have put another model behind the name. `names_hosts` says where."""
        sources: Counter[tuple[str | None, str | None]] = Counter()
        for record in self.records() if self.manifest.is_remote else ():
            replies = [*record.steps, *filter(None, [record.reflection])]
            sources.update((reply.model, reply.host) for reply in replies if reply.host)
        if len(sources) > 1:
            told = [
                f"{n:,} from {model} at {host if names_hosts else f'server {number}'}"
                for number, ((model, host), n) in enumerate(sources.items(), start=1)
            ]
            warn(f"{self.folder.name} holds replies from more than one model or host: {'; '.join(told)}.")

    def path_of(self, participant: str, folder: str = "records") -> Path:
        """A `participant`'s file in a `folder`. Any id makes a safe name of its own, even if letter case is ignored."""
        readable = re.sub(r"[^A-Za-z0-9_]", "_", participant)[:40]
        return self.folder / folder / f"{readable}-{text_digest(participant)[:8]}.jsonl"


def runs_in(output_dir: str | Path, model: str) -> list[Run]:
    """A `model`'s run of each condition in `output_dir`, and then the baselines as a run, without loading the study.

    Of several runs of a condition, it is the one with the default name. They must be of one data set and one split.
    """
    folder, found = Path(output_dir).expanduser(), dict[str, Run]()
    for path in sorted(folder.glob("runs/*/predictions.csv"), key=lambda path: path.parent.name):
        run, name = Run(path.parent), path.parent.name
        manifest = run.manifest
        condition = manifest.condition.name
        is_default = name.startswith(f"{condition}-") and manifest.model in (model, Path(model).name)
        if is_default and not re.search(r"-repeat_\d+$", name):
            found.setdefault(condition, run)
    if not found:
        return []
    latest = max(found.values(), key=lambda run: (run.folder / "predictions.csv").stat().st_mtime).manifest
    runs, made_from = [], {name: latest.hashes[name] for name in ("data", "split")}
    for run in found.values():
        if run.manifest.changes(latest).keys() & {"data", "split", PEERS}:
            raise PulseError(f"{folder}: its runs are of different data or splits. Move the odd ones away.")
        if run.manifest.has_data(latest.sources, made_from):
            runs.append(run)
        else:
            warn(f"{run.folder.name} is left out, since it has not been run since the last import.")
    timing = next(
        (run.manifest.condition.access.timing for run in runs if run.manifest.condition.name in CONDITIONS), {}
    )
    has_baselines = read_baselines(folder / "baselines", made_from | timing) is not None
    return [*runs, *([Run(folder / "baselines")] if has_baselines else [])]


class RunWriter(Run):
    """The side of a run that only PULSE uses."""

    def is_begun(self) -> bool:
        """Whether it has a manifest."""
        return self._manifest.is_file()

    def has_records(self) -> bool:
        """Whether anyone has one."""
        return any(self.folder.glob("records/*.jsonl"))

    def n_records(self, participant: str) -> int:
        """How many a `participant` has."""
        return len(whole_lines(self.path_of(participant)))

    def check(self, wanted: Manifest, ignoring: Collection[str] = ()) -> None:
        """Refuse a run that was made otherwise than `wanted`, `ignoring` some settings."""
        if changes := self.manifest.changes(wanted, ignoring):
            fix = "Finish it with the PULSE that began it" if changes.keys() & OF_THE_RELEASE else "Restore them"
            is_growing = changes.keys() & {PEERS, "data"} and not wanted.peer_data
            raise PulseError(
                f"{self.folder} holds a run with other settings: {'; '.join(changes.values())}. "
                f"{fix}, or choose a new run_name or output_dir."
                + (" A study that is still growing needs peers that are not: see peer_study." if is_growing else "")
                + (" peer_study must be a finished study." if PEERS in changes and wanted.peer_data else "")
            )

    def locked(self) -> AbstractContextManager[None]:
        """Hold the folder for one process."""
        return locking(
            self.folder / ".lock", f"{self.folder}: another process is running this. Wait for it, or stop it."
        )

    def is_in_use(self) -> bool:
        """Whether another process holds it."""
        with suppress(PulseError), self.locked() if (self.folder / ".lock").exists() else nullcontext():
            return False
        return True

    def go_on_with(self, manifest: Manifest) -> None:
        """Store its `manifest`, and make it ready to be added to. One in format 1 becomes one in format 2."""
        upgrade.write_replies(self.folder, self.old_logs())
        replace_file(self._manifest, manifest.model_copy(update={"format": FORMAT}).model_dump_json(indent=2))
        upgrade.remove_leftovers(self.folder)
        for path in self.folder.glob("*/*.jsonl"):
            drop_half_line(path)

    def keep(self, record: Record, folder: str = "records", replaces: bool = False) -> None:
        """Add a `record` to its person's file in a `folder`.

        If it `replaces` a failure and leaves a note, the later records go too. All that goes is kept in the log.
        """
        path, log = self.path_of(record.participant_id, folder), self.path_of(record.participant_id, REPLIES)
        today = pd.Timestamp.now("UTC").date().isoformat()
        if today not in self.dates:
            append_line(self.folder / DATES, today)
        records = list(self.records(record.participant_id)) if replaces else []
        times = [old.time for old in records]
        if record.time in times:
            place = times.index(record.time)
            going = slice(place, None if record.reflection else place + 1)
            for old in records[going]:
                append_line(log, json.dumps({"usage": {}, "record": old.model_dump(mode="json")}))
            records[going] = [record]
            replace_file(path, "".join(one.model_dump_json() + "\n" for one in records))
        else:
            append_line(path, record.model_dump_json())
        if record.failure and log.exists():
            append_line(log, json.dumps({"time": record.time.isoformat(), "request": FAILED, "usage": {}}))

    def decision_at(self, participant: str, time: datetime) -> Record | None:
        """A `participant`'s last decision, if it was at that `time`."""
        with suppress(ValidationError, IndexError):
            record = Record.model_validate_json(whole_lines(self.path_of(participant, DECISIONS))[-1])
            return record if record.time == time else None
        return None

    def replies(self) -> Iterator[Json]:
        """Every entry of everyone's log."""
        for path in self.folder.glob(f"{REPLIES}/*.jsonl"):
            yield from json_lines(path)

    def old_logs(self) -> dict[str, list[Json]]:
        """The logs that a paid run in format 1 would have had, by file name. None for any other."""
        if not self.is_begun() or (manifest := self.manifest).format == FORMAT or not manifest.is_remote:
            return {}
        return upgrade.replies(self.folder, manifest.cost_usd)

    def seen(self, participant: str) -> pd.DataFrame | None:
        """The hashes of the rows that a `participant`'s records were made from."""
        return read_cache(self.path_of(participant, "seen").with_suffix(".parquet"))

    def keep_seen(self, participant: str, rows: pd.DataFrame) -> None:
        """Store those `rows` for a `participant`."""
        replace_file(self.path_of(participant, "seen").with_suffix(".parquet"), rows.to_parquet())
