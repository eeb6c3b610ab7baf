"""Numbers and users' text, as a model reads them."""

import json
import re

from pulse_utils.tools.clock import HOUR, MINUTE

DIARY_SHOWN = 160  # characters of an earlier entry, or of a peer's


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1].rstrip() + "…"


def quote(text: str, limit: int | None = None) -> str:
    """Text as one quoted line, so that nothing in it can pass for part of the prompt."""
    text = shorten(text, limit) if limit else text
    return re.sub("[\x85\u2028\u2029<]", lambda odd: f"\\u{ord(odd[0]):04x}", json.dumps(text, ensure_ascii=False))


def number(value: float) -> str:
    """Whole from 10 up and to a tenth below that. What is not zero never prints as 0."""
    if 0 < abs(value) < 0.1:
        return f"{value:.1g}"
    return f"{round(value, 0 if abs(value) >= 10 else 1) + 0:.10g}"


def measurement(value: float) -> str:
    """Three significant digits at least, for a unit in which a tenth may matter: 37.4 is not 37."""
    return number(value) if abs(value) >= 100 else f"{value + 0:.3g}"


def counted(count: float, noun: str) -> str:
    return f"{count:.0f} {noun}{'' if count == 1 else 's'}"


def duration(microseconds: float) -> str:
    if microseconds < 2 * HOUR:
        return f"{number(microseconds / MINUTE)} min"
    return (
        f"{number(microseconds / HOUR)} h" if microseconds < 48 * HOUR else f"{number(microseconds / HOUR / 24)} days"
    )


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]
