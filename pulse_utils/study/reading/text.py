"""Text and YAML, in whichever encoding and compression they were saved."""

import codecs
import gzip
import io
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, cast

import pyarrow as pa
import yaml

from pulse_utils.errors import PulseError

File = Path | zipfile.Path
CHUNK = 1 << 20
LONGEST_LINE = 10_000_000
# Sensor logs pack to a tenth or a twentieth.
MOST_UNPACKING, SMALL_BYTES = 200, 100_000_000


def check_archive(path: File, members: list[zipfile.ZipInfo], most_bytes: int) -> None:
    """Refuse at once, by its table of contents, what would take too long or too much memory."""
    packed, unpacked = (
        sum(sizes) for sizes in zip((0, 0), *((one.compress_size, one.file_size) for one in members), strict=True)
    )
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


def read_lines(path: File, repair: bool = False) -> Iterator[str]:
    """Lines that end in \\n. `repair` is for phones' logs, where a broken character or a NUL is no reason to stop."""
    encoding = _encoding(path, repair)
    with open_bytes(path) as raw, io.TextIOWrapper(raw, encoding, "replace" if repair else "strict") as lines:
        try:
            for line in iter(lambda: lines.readline(LONGEST_LINE), ""):
                if len(line) == LONGEST_LINE:
                    raise PulseError(
                        f"{path}: a line has over {LONGEST_LINE:,} characters. Check that this is the right file."
                    )
                if "\0" in line and not repair:
                    raise UnicodeError
                yield line.replace("\0", "")
        except UnicodeError:
            raise PulseError(f"{path}: this is not text in a known encoding. Save it as UTF-8.") from None


def _encoding(path: File, repair: bool) -> str:
    decoder, n_beyond_ascii, n_broken = codecs.getincrementaldecoder("utf-8")("replace"), 0, 0
    with open_bytes(path) as raw:
        chunk = raw.read(CHUNK)
        if chunk.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            return "utf-16"
        if len(chunk) >= 8 and (chunk[1:8:2] == bytes(4)) != (chunk[:8:2] == bytes(4)):
            return "utf-16-le" if chunk[0] else "utf-16-be"
        while chunk:
            text = decoder.decode(chunk)
            n_beyond_ascii += len(text) - len(text.encode("ascii", "ignore"))
            n_broken += text.count("\ufffd") - chunk.count("\ufffd".encode())
            chunk = raw.read(CHUNK)
    n_broken += len(decoder.decode(b"", final=True))
    # Windows-1252 is seldom valid UTF-8, so a file that mostly is has been damaged, and must not become mojibake.
    return "cp1252" if n_broken > 0 and n_broken >= n_beyond_ascii / 2 else "utf-8-sig"


def read_text(path: File) -> str:
    return "".join(read_lines(path))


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
