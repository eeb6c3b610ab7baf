"""A user's own Python, named as `FILE.py:NAME`. A mistake in it is told with their file and line."""

import ast
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

from pulse_utils.errors import PulseError, suggest
from pulse_utils.files import text_digest
from pulse_utils.study.reading import read_text


class OwnCode:
    """Nothing is run until `load`. The file is read once, so what runs is what was hashed."""

    def __init__(self, parameter: str, given: str) -> None:
        file, _, self.name = given.rpartition(":")
        if not file.endswith(".py") or not self.name.isidentifier():
            raise PulseError(f"{parameter}: write {given!r} as FILE.py:NAME, with the name of what the file defines.")
        self.path = Path(file).expanduser().absolute()
        self.label = f"{self.path.name}:{self.name}"

    @cached_property
    def text(self) -> str:
        """The file's source."""
        return read_text(self.path)

    @property
    def line(self) -> int:
        """Where its name is defined."""
        return next((node.lineno for node in ast.parse(self.text).body if getattr(node, "name", "") == self.name), 1)

    def load(self) -> Any:
        """Run the file, and return what it defines under that name."""
        module = ModuleType(f"pulse_own_{text_digest(self.text)[:12]}")
        module.__file__, sys.modules[module.__name__] = str(self.path), module
        cloudpickle.register_pickle_by_value(module)  # A worker could not import it.
        with blaming(self.path):
            exec(compile(self.text, self.path, "exec"), vars(module))
        if not hasattr(module, self.name):
            defined = [name for name, value in vars(module).items() if callable(value)]
            raise PulseError(f"{self.path}: it defines no {self.name}. {suggest(self.name, defined)}")
        return getattr(module, self.name)

    def mistake(self, problem: str) -> PulseError:
        """An error that places a `problem` at the definition."""
        return PulseError(f"{self.path}, line {self.line}: {problem}")


@contextmanager
def blaming(*paths: Path, line: int | None = None, but: Any = ()) -> Iterator[None]:
    """An exception becomes an error that names the last line of these files that it passed through."""
    try:
        yield
    except but:
        raise
    except (Exception, SystemExit) as error:
        places = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
        places.append((getattr(error, "filename", None) or "", getattr(error, "lineno", None)))  # of a syntax error
        own = [(file, number) for file, number in places if file in map(str, paths)]
        if not own and line is None:
            raise
        file, number = own[-1] if own else (str(paths[0]), line)
        problem = f"{type(error).__name__}: {str(error).rstrip('.')}"
        raise PulseError(f"{file}, line {number}: {problem}. Fix that. No finished survey is lost.") from None
