"""A trial's log, which is its primary data. Rows are added, and never changed."""

import io
import json
import os
import re
from contextlib import AbstractContextManager, suppress
from pathlib import Path

import pandas as pd

from pulse_utils.errors import PulseError, warn
from pulse_utils.files import Json, as_written, digest_of, locking, no_formula, replace_file
from pulse_utils.runs import upgrade
from pulse_utils.runs.manifest import differing
from pulse_utils.study.reading import UTC, Columns

TYPES = {
    "id": "str",
    "decision_point": "int",
    "time": "str",
    "availability": "int",
    "prob_treatment": "float",
    "treatment": "int",
    "advice": "str",
    "opportunity_score": "float",
    "reason": "str",
    "protocol": "str",
}
HEADER = ",".join(TYPES).encode() + b"\n"
TIME = "%Y-%m-%dT%H:%M:%SZ"
# A letter comes first, or a spreadsheet might read the hash as a number.
PROTOCOL = rb"p[0-9a-f]{11}"
RESTORE = (
    "If it was edited or saved from a spreadsheet, restore it from PULSE's copy in OUTPUT_DIR/logs, or from your "
    "backup. For a new trial, name a new file."
)


def read_log(path: str | Path) -> pd.DataFrame:
    """The log of `pulse decide` at `path`, with `time` in UTC. It may be a copy that a spreadsheet saved."""
    path = Path(path).expanduser()
    if not path.is_file():
        raise PulseError(f"log: there is no file {path}. Name the one that `pulse decide` writes.")
    with suppress(PulseError):
        return Log(path).rows()
    table = Columns.read(path, ["decision_point"])
    rows = {
        name: table.text(name) if kind == "str" else table.number(name, required=name != "opportunity_score")
        for name, kind in TYPES.items()
    }
    times = table.time("time", table.filled("UTC"))
    return pd.DataFrame(rows).astype(TYPES).assign(id=rows["id"].map(as_written), time=times).reset_index(drop=True)


class Log:
    """The log at `path`, and beside it the file that says what each of its `protocols` was."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.protocols = path.with_name(f"{path.name}.protocols.json")

    def locked(self) -> AbstractContextManager[None]:
        """Hold it for one process."""
        lock = self.path.resolve().with_name(f".{self.path.resolve().name}.lock")
        return locking(lock, f"{self.path}: another `pulse decide` is using it. Wait for that, and run again.")

    def _whole_rows(self) -> bytes:
        """A last row that stops short of its protocol was being written when the power failed."""
        content = self.path.read_bytes() if self.path.is_file() else b""
        if HEADER.startswith(content):
            return content if content == HEADER else b""
        if not content.startswith(HEADER):
            raise PulseError(f"{self.path}, line 1: this is not a log as `pulse decide` writes it. {RESTORE}")
        is_whole = re.search(rb"," + PROTOCOL + rb"\Z", content[-20:])
        return content if is_whole else content[: content.rfind(b"\n") + 1]

    def rows(self) -> pd.DataFrame:
        """Its rows, if it is just as PULSE writes it."""
        text = io.BytesIO(self._whole_rows() or HEADER)
        try:
            rows = pd.read_csv(text, dtype=TYPES, keep_default_na=False, na_values={"opportunity_score": ""})
            rows["time"] = pd.to_datetime(rows["time"].replace("", "(empty)"), format=TIME, utc=True).astype(UTC)
        except ValueError as error:
            cause = str(error).splitlines()[0]
            raise PulseError(f"{self.path}: a row cannot be read ({cause:.200}). {RESTORE}") from None
        return rows.assign(id=rows["id"].map(as_written).astype("str"))

    def check(self, rows: pd.DataFrame, copy: Path, people: list[str], at: pd.Timestamp) -> None:
        """Refuse `rows` that are not those which were written, apart from any `at` this moment.

        They are compared with the `copy`, for the `people` who are still in the study.
        """
        if copy.is_file():
            then, now = (one[one["id"].isin(people) & (one["time"] != at)] for one in (Log(copy).rows(), rows))
            is_changed = then.to_csv(index=False) != now[: len(then)].to_csv(index=False)
        else:
            is_changed = rows.empty and self.protocols.exists()
            for other in copy.parent.glob("*"):
                if len(rows) and Log(other).rows()[:1].equals(rows[:1]):
                    raise PulseError(
                        f"{self.path}: this trial's log was at another place, so someone could be prompted twice. "
                        f"Move it back, with its protocols. PULSE's copy of it is {other}."
                    )
        numbers = {person.lstrip("0") for person in people} - set(people)  # as a spreadsheet saves 007
        is_counted = rows["decision_point"].eq(rows.groupby("id").cumcount() + 1).all()
        if is_changed or not is_counted or not rows["time"].is_monotonic_increasing or rows["id"].isin(numbers).any():
            fix = f"Restore it from PULSE's copy, {copy}." if copy.is_file() else "Restore it from your backup."
            raise PulseError(
                f"{self.path}: it has been emptied, moved, sorted or edited, so someone could be prompted twice. "
                f"{fix} For a new trial, name a new file."
            )

    def keep_copy(self, copy: Path) -> None:
        """Bring the `copy` up to date. If the disk is full, the next decision does."""
        with suppress(PulseError):
            replace_file(copy, self._whole_rows())

    def _known_protocols(self) -> Json:
        try:
            return json.loads(self.protocols.read_bytes()) if self.protocols.is_file() else {}
        except ValueError:
            raise PulseError(f"{self.protocols}: it is damaged. Restore it from your backup.") from None

    def _last_code(self) -> str | None:
        """That of the last row, or of a first decision that was stopped before its rows."""
        return next(reversed([*self._known_protocols(), *self.rows()["protocol"][-1:]]), None)

    def last_settings(self) -> Json:
        """Those of the latest decision. Empty for a new log."""
        return self._known_protocols().get(self._last_code() or "", {}).get("settings", {})

    def note_protocol(self, settings: Json, at: pd.Timestamp) -> str:
        """The code of these `settings`, which are used `at` a moment. It warns if the last had another."""
        known, last, settings = self._known_protocols(), self._last_code(), json.loads(json.dumps(settings))
        if last in known:
            known[last]["settings"] = upgrade.protocol(known[last]["settings"], settings)
        code = next((code for code in known if known[code]["settings"] == settings), f"p{digest_of(settings)[:11]}")
        if last not in (None, code):
            old = known[last]["settings"] if last in known else settings
            changed = differing(old, settings)
            told = "".join(f" {one} was {old.get(one)} and is now {settings.get(one)}." for one in changed)
            warn(f"The protocol has changed, from {last} to {code}.{told} {self.protocols.name} records it.")
        known.setdefault(code, {"first_used": at.strftime(TIME), "settings": settings})
        if known != self._known_protocols():
            replace_file(self.protocols, json.dumps(known, indent=2, ensure_ascii=False))
        return code

    def add(self, rows: list[Json]) -> None:
        """Add all of the `rows`, or none of them."""
        table = pd.DataFrame(rows, columns=list(TYPES))
        table["id"], table["reason"] = table["id"].map(no_formula), table["reason"].str.split().str.join(" ")
        added = table.to_csv(header=False, index=False, date_format=TIME, lineterminator="\n").encode()
        kept = self._whole_rows()
        lead = HEADER if not kept else b"" if kept.endswith(b"\n") else b"\n"
        try:
            with self.path.open("ab") as file:
                if file.tell() > len(kept):
                    file.truncate(len(kept))
                file.write(lead + added)
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            if self.path.is_file() and self.path.stat().st_size > len(kept):
                os.truncate(self.path, len(kept))
            raise PulseError(
                f"{self.path}: cannot be written ({error.strerror}). No row was added. Make room on the disk, or check "
                "its permissions, and run again with the same --at. The predictions are kept."
            ) from None
