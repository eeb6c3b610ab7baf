"""The one error that users are meant to read, and helpers for wording it."""

from collections.abc import Iterable
from difflib import get_close_matches

from pydantic import ValidationError


class PulseError(ValueError):
    """Bad input or settings. The message names the place, the cause and the fix."""


def listed(names: Iterable[str], most: int = 10) -> str:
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
            sentences.append(f"{place} is not a known name. {suggest(problem['loc'][-1], known_names)}")
        elif problem["type"] == "missing":
            sentences.append(f"{place} is missing. Add it.")
        elif problem["type"] == "value_error":
            sentences.append(f"{place}: {problem['ctx']['error']}".removeprefix(": "))
        else:
            sentences.append(f"{place or 'The value'} is {problem['input']!r:.60}. {problem['msg']}.")
    return " ".join(sentences)
