"""Writing files so that a process which dies, or a disk which fills, leaves nothing that cannot be read."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pulse_utils.errors import PulseError

# A spreadsheet would run text that starts like this. An apostrophe in front makes it show the text.
FORMULA = r"'*(?:\s*[=+\-@]|[\t\r])"


def no_formula(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and re.match(FORMULA, value) else value


def as_written(text: str) -> str:
    return text[1:] if re.match(f"'{FORMULA}", text) else text


def whole_lines(path: Path) -> list[bytes]:
    """What follows the last line break was being written when its process died."""
    return path.read_bytes().split(b"\n")[:-1] if path.is_file() else []


def drop_half_line(path: Path) -> None:
    if not (content := path.read_bytes()).endswith(b"\n"):
        with path.open("r+b") as file:
            file.truncate(content.rfind(b"\n") + 1)


def append_line(path: Path, line: str) -> None:
    with _writing(path), path.open("ab") as file:
        file.write(line.encode() + b"\n")


def replace_file(path: Path, content: str | bytes) -> None:
    with _writing(path):
        (draft := path.with_suffix(".draft")).write_bytes(content.encode() if isinstance(content, str) else content)
        draft.replace(path)


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise PulseError(
            f"{path}: cannot be written ({error.strerror}). Make room on the disk, or check its permissions. "
            "Finished surveys are kept, and running again resumes."
        ) from None
