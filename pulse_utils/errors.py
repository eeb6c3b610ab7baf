"""The one error and the one warning that users are meant to read, and helpers for wording them."""

import sys
import warnings
from collections.abc import Iterable
from difflib import get_close_matches
from types import FrameType
from typing import Any

from pydantic import ValidationError


class PulseError(ValueError):
    """Bad input or settings. The message names the place, the cause and the fix."""


RESUMES = "Finished surveys are kept, and running again resumes."


class PulseWarning(UserWarning):
    """The result stands, but it is not quite what the user may take it for."""


def warn(text: str) -> None:
    """As a warning from the user's own line of code."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").startswith("pulse_utils"):
        frame, level = frame.f_back, level + 1
    warnings.warn(text, PulseWarning, stacklevel=level)


def show_warnings_plainly() -> None:
    """Ours are then printed with no file name or source line."""
    show_others = warnings.showwarning

    def show(message: Any, category: type[Warning], *place: Any, **more: Any) -> None:
        if category is PulseWarning:
            print(f"WARNING: {message}", file=sys.stderr, flush=True)
        else:
            show_others(message, category, *place, **more)

    warnings.showwarning = show


def first_error(error: BaseException) -> BaseException:
    """Out of the groups that task groups wrap it in."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def why_stopped(error: BaseException) -> str:
    """For Ctrl-C, a lack of memory, or a fault of the disk."""
    if isinstance(error, KeyboardInterrupt):
        return "Stopped, as you asked."
    if isinstance(error, OSError):
        return f"{error.filename or 'A file'}: {error.strerror or error}. Check the path, and that the disk has room."
    return "The computer ran out of memory. Close other programs, lower workers, or use a larger computer."


def listed(names: Iterable[str], most: int = 10) -> str:
    """Some `names` for a message, and how many more there are than the `most` that it shows."""
    names = sorted(names)
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(f"{name!r:.50}" for name in names[:most]) + more


def closest(word: object, choices: Iterable[str]) -> str | None:
    """The choice that a word is probably a misspelling of, if any."""
    return next(iter(get_close_matches(str(word).lower(), list(choices), n=1, cutoff=0.75)), None)


def suggest(word: object, choices: Iterable[str]) -> str:
    """Say what the user probably meant, or else what there is to choose from."""
    choices = list(choices)
    if close := closest(word, choices):
        return f"Did you mean {close}?"
    more = ", ..." if len(choices) > 40 else ""
    return f"Choose from: {', '.join(choices[:40])}{more}." if choices else "There is none to choose from."


def explain(error: ValidationError, known_names: Iterable[str] = ()) -> str:
    """Turn pydantic's report into a sentence for each problem."""
    known_names = list(known_names)
    sentences = []
    for problem in error.errors():
        place = ".".join(map(str, problem["loc"]))
        if problem["type"] == "extra_forbidden":
            name = problem["loc"][-1]
            is_misplaced = name in known_names
            advice = "It belongs at another level. Move it." if is_misplaced else suggest(name, known_names)
            sentences.append(f"{place} is not a known name{' here' if is_misplaced else ''}. {advice}")
        elif problem["type"] == "missing":
            sentences.append(f"{place} is missing. Add it.")
        elif problem["type"] == "value_error":
            sentences.append(f"{place}: {problem['ctx']['error']}".removeprefix(": "))
        else:
            sentences.append(f"{place or 'The value'} is {problem['input']!r:.60}. {problem['msg']}.")
    return " ".join(sentences)
