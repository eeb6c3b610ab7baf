"""Text and YAML, in whichever encoding and compression they were saved."""

import codecs
import gzip
import io
import json
import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, cast

import charset_normalizer
import pyarrow as pa
import yaml

from pulse_utils.errors import PulseError

File = Path | zipfile.Path
WINDOWS = "cp1252"
LONGEST_LINE = 10_000_000
# Sensor logs pack to a tenth or a twentieth.
MOST_UNPACKING, SMALL_BYTES = 200, 100_000_000


def check_archive(path: File, members: list[zipfile.ZipInfo], most_bytes: int) -> None:
    """Refuse at once, by its table of contents, what would take too long or too much memory."""
    packed = sum(member.compress_size for member in members)
    unpacked = sum(member.file_size for member in members)
    if unpacked > min(most_bytes, max(SMALL_BYTES, MOST_UNPACKING * packed)):
        raise PulseError(
            f"{path}: it unpacks to {unpacked / 1e9:,.1f} GB, and the limit is {most_bytes / 1e9:g} GB and "
            f"{MOST_UNPACKING} times its size. If you trust it, unpack it or save it as CSV, and import that."
        )


@contextmanager
def open_bytes(path: File) -> Iterator[IO[bytes]]:
    try:
        with path.open("rb") as raw:
            if path.name.lower().endswith(".gz"):
                yield cast(IO[bytes], gzip.GzipFile(fileobj=raw))
            else:
                yield pa.CompressedInputStream(raw, "zstd") if path.name.lower().endswith(".zst") else raw
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile, RuntimeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise PulseError(f"{path}: cannot be read ({cause}). Check the path, and that the file is whole.") from None


def encoding_of(path: File, otherwise: str | None = None) -> str:
    """A file that is valid Unicode is read as that. Any other is in the encoding named `otherwise`, or Windows-1252."""
    unicode = json.detect_encoding(first_bytes(path))
    # The library is not asked about these: it takes a UTF-8 "€5" for Windows-1252.
    with open_bytes(path) as raw, suppress(UnicodeError):
        is_ascii = [piece.isascii() for piece in codecs.iterdecode(iter(lambda: raw.read(2**20), b""), unicode)]
        return otherwise if otherwise and unicode == "utf-8" and all(is_ascii) else unicode
    with open_bytes(path) as raw:
        content = raw.read()
    text = content.decode("utf-8", "replace")
    is_damaged = len(text) - len(text.encode("ascii", "ignore")) > 2 * text.count("\ufffd")  # Most of it is UTF-8.
    # With its usual limit on mess, the library refuses a tenth of short tables that are in Windows-1252.
    if not otherwise and (
        is_damaged or not charset_normalizer.from_bytes(content, threshold=math.inf, cp_isolation=[WINDOWS])
    ):
        raise _not_text(path, "UTF-8, UTF-16 or Windows-1252")
    return otherwise or WINDOWS


def read_lines(path: File, encoding: str, errors: str = "strict") -> Iterator[str]:
    """Lines that end in \\n."""
    with open_bytes(path) as raw, io.TextIOWrapper(raw, encoding, errors) as lines:
        try:
            for line in iter(lambda: lines.readline(LONGEST_LINE), ""):
                if len(line) == LONGEST_LINE:
                    raise PulseError(
                        f"{path}: a line has over {LONGEST_LINE:,} characters. Check that this is the right file."
                    )
                if "\0" in line and errors == "strict":
                    raise UnicodeError
                yield line.replace("\0", "")
        except UnicodeError:
            raise _not_text(path, encoding) from None


def read_log_lines(path: File) -> Iterator[str]:
    """A phone writes UTF-8, and a broken character or a NUL is no reason to stop. A marked UTF-16 copy works too."""
    return read_lines(path, json.detect_encoding(first_bytes(path)), "pulse-log")


def _as_windows(error: Any) -> tuple[str, int]:
    """A log that a spreadsheet has saved again may hold accents in Windows-1252."""
    return error.object[error.start : error.end].decode(WINDOWS, "replace"), error.end


codecs.register_error("pulse-log", _as_windows)


def first_bytes(path: File) -> bytes:
    with open_bytes(path) as raw:
        return raw.read(1000)


def _not_text(path: File, encoding: str) -> PulseError:
    return PulseError(
        f"{path}: this is not text in {encoding}. Save it as UTF-8. For a table, you can also name its `encoding` in "
        "the mapping or in study.yaml, as in `encoding: cp932` for Japanese."
    )


def read_text(path: File) -> str:
    return "".join(read_lines(path, encoding_of(path)))


class _NoRepeatsLoader(yaml.SafeLoader):
    """PyYAML would silently keep the last of two equal keys."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        names = [key.value for key, _ in node.value]
        for position, (key, _) in enumerate(node.value):
            if key.value in names[:position]:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)


class _TextLoader(_NoRepeatsLoader):
    """YAML would make the id 007 a number, and the label No a boolean."""

    yaml_implicit_resolvers = {"": yaml.SafeLoader.yaml_implicit_resolvers[""]}  # noqa: RUF012


def read_yaml(path: File, as_text: bool = False) -> dict[str, Any]:
    """A file of `name: value` lines. With `as_text`, every value that is there stays text."""
    try:
        content = yaml.load(read_text(path), _TextLoader if as_text else _NoRepeatsLoader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        line = f", line {mark.line + 1}" if mark else ""
        raise PulseError(
            f"{path}{line}: {getattr(error, 'problem', error)}. "
            "Fix the YAML there; text with any of , : ? # needs quotes."
        ) from None
    if not isinstance(content, dict | None):
        raise PulseError(f"{path}: expected lines of `name: value`. Write one setting on each line.")
    return content or {}
