"""What the tools worked out at a survey, kept for the other folds and conditions of a study."""

import json
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from pulse_utils.errors import PulseError
from pulse_utils.files import Json, append_line, digest_of, json_lines
from pulse_utils.measures.past import Past


def recall(folder: Path | None, past: Past, about: object, reads: Collection[str], compute: Callable[[], Json]) -> Json:
    """What `compute` gives for a `past`. `about` names it, and it `reads` some switches of the past's access.

    The `folder` must be for one state of one study. It has a file for each person and question.
    """
    if folder is None:
        return compute()
    seen = past.access.as_read_by(reads)
    path = folder / f"{digest_of([past.participant, about, seen])[:24]}.jsonl"
    known, moment = _entries(path), f"{past.survey} {past.clock.first}"  # Hiding surveys can change which day is day 1.
    if moment not in known:
        known[moment] = compute()
        with suppress(PulseError):  # A full disk is for what cannot be computed again to report.
            append_line(path, json.dumps({moment: known[moment]}))
    return known[moment]


@lru_cache(64)
def _entries(path: Path) -> dict[str, Json]:
    return {moment: found for line in json_lines(path) if isinstance(line, dict) for moment, found in line.items()}
