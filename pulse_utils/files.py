"""Writing files safely: against a process that dies, a full disk, a second process, and a spreadsheet's formulas."""

import os
import pickle
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock, Timeout

from pulse_utils.errors import RESUMES, PulseError

# A spreadsheet would run text that starts like this. An apostrophe in front makes it show the text.
FORMULA = r"'*(?:\s*[=+\-@]|[\t\r])"
GITIGNORE, IGNORE_ALL = ".gitignore", "# This folder holds personal data.\n*\n"


def whole_lines(path: Path) -> list[bytes]:
    """What follows the last line break was being written when its process died."""
    return path.read_bytes().split(b"\n")[:-1] if path.is_file() else []


def drop_half_line(path: Path) -> None:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 1))
        is_whole = file.read() == b"\n"
    if not is_whole:
        os.truncate(path, path.read_bytes().rfind(b"\n") + 1)


def append_line(path: Path, line: str) -> None:
    with _writing(path), path.open("ab") as file:
        file.write(line.encode() + b"\n")


def replace_file(path: Path, content: str | bytes) -> None:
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
    with suppress(PulseError):  # A full disk is for what cannot be computed again to report.
        replace_file(path, table.to_parquet())


def read_pickle(path: Path) -> Any:
    """None if it is missing or damaged, or if the code that wrote it has changed."""
    with suppress(Exception):
        return pickle.loads(path.read_bytes())
    return None


def write_pickle(path: Path, value: Any) -> None:
    with suppress(PulseError):
        replace_file(path, pickle.dumps(value))


def no_formula(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and re.match(FORMULA, value) else value


def as_written(text: str) -> str:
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
            f"{path}: cannot be written ({error.strerror}). Make room on the disk, or check its permissions. {RESUMES}"
        ) from None
