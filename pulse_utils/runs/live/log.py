"""A trial's log, which is its primary data. Rows are added, and never changed."""

import io
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from pulse_utils.errors import PulseError, warn
from pulse_utils.files import as_written, locking, no_formula, replace_file
from pulse_utils.study.reading import UTC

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


def read_log(path: str | Path) -> pd.DataFrame:
    """The log of `pulse decide`, with `time` in UTC."""
    path = Path(path).expanduser()
    if not path.is_file():
        raise PulseError(f"log: there is no file {path}. Name the one that `pulse decide` writes.")
    return _parsed(path, _whole_rows(path))


def _whole_rows(path: Path) -> bytes:
    """A last row that stops short of its protocol was being written when the power failed."""
    content = path.read_bytes() if path.is_file() else b""
    if HEADER.startswith(content):
        return content if content == HEADER else b""
    if not content.startswith(HEADER):
        raise PulseError(
            f"{path}, line 1: this is not a log as `pulse decide` writes it. If it was saved from a spreadsheet, "
            "restore it, and work on a copy. For a new trial, name a new file."
        )
    is_whole = re.search(rb"," + PROTOCOL + rb"\Z", content[-20:])
    return content if is_whole else content[: content.rfind(b"\n") + 1]


def _parsed(path: Path, content: bytes) -> pd.DataFrame:
    fix = "Restore the log from a backup. It must not be edited."
    try:
        text = io.BytesIO(content or HEADER)
        rows = pd.read_csv(text, dtype=TYPES, keep_default_na=False, na_values={"opportunity_score": ""})
        rows["time"] = pd.to_datetime(rows["time"], format=TIME, utc=True).astype(UTC)
    except ValueError as error:
        raise PulseError(f"{path}: a row cannot be read ({str(error).splitlines()[0]:.200}). {fix}") from None
    rows["id"] = rows["id"].map(as_written).astype("str")
    return rows


class Log:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.protocols = path.with_name(f"{path.name}.protocols.json")

    @contextmanager
    def locked(self) -> Iterator[pd.DataFrame]:
        """Hold the log for one process, and give its rows so far."""
        lock = self.path.resolve().with_name(f".{self.path.resolve().name}.lock")
        with locking(lock, f"{self.path}: another `pulse decide` is using it. Wait for that, and run again."):
            yield self.rows()

    def rows(self) -> pd.DataFrame:
        return _parsed(self.path, _whole_rows(self.path))

    def note_protocol(self, name: str, settings: dict[str, Any], at: pd.Timestamp, previous: str | None) -> None:
        """Keep what the hash stands for, and say so if it is not the one of the row before."""
        try:
            known = json.loads(self.protocols.read_bytes()) if self.protocols.is_file() else {}
        except ValueError:
            raise PulseError(f"{self.protocols}: it is damaged. Restore it, or move it away.") from None
        if previous not in (None, name):
            old = known.get(previous, {}).get("settings")
            changed = [one for one in old | settings if old.get(one) != settings.get(one)] if old else []
            told = "".join(f" {one} was {old.get(one)} and is now {settings.get(one)}." for one in changed)
            warn(f"The protocol has changed, from {previous} to {name}.{told} {self.protocols.name} records it.")
        if name not in known:
            known[name] = {"first_used": at.strftime(TIME), "settings": settings}
            replace_file(self.protocols, json.dumps(known, indent=2, ensure_ascii=False))

    def add(self, rows: list[dict[str, Any]]) -> None:
        """All of the rows, or none of them."""
        table = pd.DataFrame(rows, columns=list(TYPES))
        table["id"], table["reason"] = table["id"].map(no_formula), table["reason"].str.split().str.join(" ")
        added = table.to_csv(header=False, index=False, date_format=TIME, lineterminator="\n").encode()
        kept = _whole_rows(self.path)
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
