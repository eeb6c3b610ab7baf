"""How each file's times were read. Read another way, its surveys would come in twice, each the other's history."""

import hashlib
import json
from pathlib import Path
from typing import Any

from pulse_utils.errors import PulseError
from pulse_utils.importers.mapping import Mapping
from pulse_utils.study.reading import File, read_text

HISTORY = "imports.json"
SETTLING = {"date_order", "excel_dates"}  # Added later, these settle what was not in doubt, and change no time.
TIMING = {"time", "time_means", "takes", "duration", "times_are_in", "offset_s", *SETTLING}


def with_these_files(folder: Path, paths: list[File], mapping: Mapping) -> str:
    """The study's history of imports, with these files in it. A file is known by its name, or by its content."""
    try:
        history: dict[str, Any] = json.loads(read_text(folder / HISTORY)) if (folder / HISTORY).is_file() else {}
    except json.JSONDecodeError:
        raise PulseError(f"{folder / HISTORY}: it is damaged. Delete it.") from None
    timing = mapping.model_dump(mode="json", include=TIMING)
    for path in paths:
        content = hashlib.sha256(path.read_bytes()).hexdigest()
        for name, earlier in history.items():
            then = {one: earlier["timing"].get(one) for one in timing}
            changed = [one for one in timing if then[one] != timing[one] and (then[one] or one not in SETTLING)]
            if changed and (name == path.name or earlier["sha256"] == content):
                raise PulseError(
                    f"{path}: it was imported with another `{changed[0]}`, so its surveys would be there twice. "
                    "Import into a new folder. If it is another export with the same name, rename it."
                )
        history[path.name] = {"sha256": content, "timing": timing}
    return json.dumps(history, indent=2, sort_keys=True) + "\n"
