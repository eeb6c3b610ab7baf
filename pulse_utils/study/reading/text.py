"""Text and YAML, in whichever encoding and compression they were saved."""

import codecs
import gzip
import io
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import IO, Any, cast

import pyarrow as pa
import yaml
from bs4 import UnicodeDammit

from pulse_utils.errors import PulseError

File = Path | zipfile.Path
WINDOWS = "cp1252"
LONGEST_LINE = 10_000_000
LARGEST_TEXT_MB, MEGABYTE = 2000, 10**6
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


def decode(path: File, encoding: str | None = None) -> tuple[str, str]:
    """The text and its encoding: UTF-8, marked UTF-16, or else the one that is named, or Windows-1252."""
    with open_bytes(path) as raw:
        content = b"".join(islice(iter(lambda: raw.read(MEGABYTE), b""), LARGEST_TEXT_MB + 1))
    if len(content) > LARGEST_TEXT_MB * MEGABYTE:
        raise PulseError(f"{path}: it holds over {LARGEST_TEXT_MB:,} MB of text. Split it into several files.")
    if not content:
        return "", "utf-8"
    # Some encodings use only ASCII's bytes, so UTF-8 would always seem to fit.
    tried = [encoding] if encoding and content.isascii() else ["utf-8", encoding or WINDOWS]
    read = UnicodeDammit(content, user_encodings=tried)
    text, used = read.unicode_markup or "", codecs.lookup(read.original_encoding or "ascii").name
    is_allowed = used in [codecs.lookup(name).name for name in [*tried, read.detector.sniffed_encoding or "utf-8"]]
    if not is_allowed or "\0" in text or (text and read.contains_replacement_characters):
        raise PulseError(
            f"{path}: this is not text in UTF-8, UTF-16 or {encoding or 'Windows-1252'}. Save it as UTF-8, or name its "
            "`encoding` in the mapping or in study.yaml, as in `encoding: cp932` for Japanese. If you have no mapping "
            "yet, add `--encoding cp932` to the command."
        )
    return text, used


def read_text(path: File) -> str:
    return decode(path)[0].replace("\r\n", "\n")


def lines_of(path: File, text: str | None = None) -> Iterator[str]:
    """Lines that end in \\n, of a file's decoded `text`. Without that, the file is a phone's log.

    A log is UTF-8, and is read a line at a time. A broken character or a NUL in it is no reason to stop.
    """
    source = open_bytes(path) if text is None else io.BytesIO(text.encode())
    with source as raw, io.TextIOWrapper(raw, "utf-8-sig", "replace") as lines:
        for line in iter(lambda: lines.readline(LONGEST_LINE), ""):
            if len(line) == LONGEST_LINE:
                raise PulseError(
                    f"{path}: a line has over {LONGEST_LINE:,} characters. Check that this is the right file."
                )
            yield line.replace("\0", "")


def first_bytes(path: File) -> bytes:
    with open_bytes(path) as raw:
        return raw.read(1000)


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
