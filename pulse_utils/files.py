"""Hashing files, and writing them safely: against a process that dies, a full disk, a second process, and formulas."""

import hashlib
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock, Timeout

from pulse_utils.errors import PulseError

Json = dict[str, Any]
# A spreadsheet would run text that starts like this. An apostrophe in front makes it show the text.
FORMULA = r"'*(?:\s*[=+\-@]|[\t\r])"
GITIGNORE, IGNORE_ALL = ".gitignore", "# This folder holds personal data.\n*\n"


def whole_lines(path: Path, start: int = 0) -> list[bytes]:
    """A file's lines, from byte `start` on. What follows the last was being written when its process died."""
    if not path.is_file():
        return []
    with path.open("rb") as file:
        file.seek(start)
        return file.read().split(b"\n")[:-1]


def json_lines(path: Path) -> list[Json]:
    """A file's whole lines as JSON."""
    return as_json(whole_lines(path))


def as_json(lines: list[bytes]) -> list[Json]:
    """Each of the `lines`, without any that is damaged."""
    entries = []
    for line in lines:
        with suppress(ValueError):
            entries.append(json.loads(line))
    return entries


def drop_half_line(path: Path) -> None:
    """Cut a file back to its last line break."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 1))
        is_whole = file.read() == b"\n"
    if not is_whole:
        os.truncate(path, path.read_bytes().rfind(b"\n") + 1)


def append_line(path: Path, line: str) -> None:
    """Add a `line` to a file, which need not exist."""
    with _writing(path), path.open("ab") as file:
        file.write(line.encode() + b"\n")


def replace_file(path: Path, content: str | bytes) -> None:
    """Give a file this `content`, whole or not at all."""
    draft = path.with_suffix(f".{os.getpid()}.draft")
    with _writing(path):
        try:
            draft.write_bytes(content.encode() if isinstance(content, str) else content)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def keep_out_of_git(folder: Path) -> None:
    """Make a folder for personal data. One that holds anything already is the user's to set up."""
    if not folder.is_dir() or not any(folder.iterdir()):
        replace_file(folder / GITIGNORE, IGNORE_ALL)


def read_cache(path: Path) -> pd.DataFrame | None:
    """What is missing or damaged is computed again."""
    with suppress(OSError, ValueError):
        return pd.read_parquet(path)
    return None


def write_cache(path: Path, table: pd.DataFrame) -> None:
    """Keep a `table` for `read_cache`, as data that cannot run code."""
    with suppress(PulseError):  # A full disk is for what cannot be computed again to report.
        replace_file(path, table.to_parquet())


def file_digest(path: Path) -> str:
    """The SHA-256 of a file."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def text_digest(text: str) -> str:
    """The SHA-256 of a `text`."""
    return hashlib.sha256(text.encode()).hexdigest()


def digest_of(value: Any) -> str:
    """The SHA-256 of a `value` as JSON."""
    return text_digest(json.dumps(value))


def no_formula(value: object) -> object:
    """A `value` that a spreadsheet will show, and not run."""
    return f"'{value}" if isinstance(value, str) and re.match(FORMULA, value) else value


def as_written(text: str) -> str:
    """A `text` as it was before `no_formula`."""
    return text[1:] if re.match(f"'{FORMULA}", text) else text


@contextmanager
def locking(path: Path, refusal: str) -> Iterator[None]:
    """Hold a lock file, or refuse at once if another process does."""
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(path).acquire(blocking=False)
    except Timeout:
        raise PulseError(refusal) from None
    with lock:
        yield


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise PulseError(
            f"{path}: cannot be written ({error.strerror}). Make room on the disk, or check its permissions."
        ) from None
