"""What releases 614af00 and 2587889 stored, in today's terms."""

import json
import shutil
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from pulse_utils.agent.conditions import Condition
from pulse_utils.files import Json, json_lines, replace_file
from pulse_utils.study import Study
from pulse_utils.study.reading import read_yaml
from pulse_utils.study.twins import ends_of

SWITCHES_UNSET = {name: field.default for name, field in Condition.model_fields.items() if not field.is_required()}
del SWITCHES_UNSET["without_tools"]


def manifest(stored: Json) -> Json:
    """A `stored` manifest with the settings that came after it, at the values that its run had."""
    implied = dict(SWITCHES_UNSET)
    if "max_tokens" in stored["settings"]:
        implied |= {"mask": False, "peer_diaries": True, "provider": "anthropic", "effort": None}
    return stored | {"settings": implied | {"peer_study": None} | stored["settings"]}


def replies(run: Path, cost_usd: Callable[[Json], float | None]) -> dict[str, list[Json]]:
    """The log that each person of a paid `run` in format 1 would have had, by file name.

    A record stands for its replies, with what they used. Those of a survey under way were kept in `pending/`.
    """
    logs = {}
    for name in {path.name for path in run.glob("*/*-*.jsonl")}:
        records, decisions, set_aside, pending = (
            json_lines(run / kind / name) for kind in ("records", "decisions", "superseded", "pending")
        )
        done = {datetime.fromisoformat(record["time"]) for record in records + decisions}
        set_aside = [record for record in set_aside if record["status"] != "ok" or record not in records]
        log = [{"usage": record["usage"]} for record in records + decisions + set_aside]
        log += [
            reply | {"usage": reply["step"]["usage"]}
            for reply in pending
            if datetime.fromisoformat(reply["time"]) not in done
        ]
        logs[name] = [entry | {"usd": cost_usd(entry["usage"])} for entry in log]
    return logs


def write_replies(run: Path, logs: dict[str, list[Json]]) -> None:
    """The first step to format 2. The next is the manifest, and the last is `remove_leftovers`."""
    for name, log in logs.items():
        replace_file(run / "replies" / name, "".join(json.dumps(entry) + "\n" for entry in log))


def remove_leftovers(run: Path) -> None:
    """Of a `run` that is now in format 2."""
    shutil.rmtree(run / "pending", ignore_errors=True)
    (run / "spent.json").unlink(missing_ok=True)


def parameters_of(output_dir: Path, file_name: str) -> Json:
    """Those of a folder with no mark: what `pulse run` left in `file_name`, and the split of its first run."""
    given = read_yaml(output_dir / file_name) if (output_dir / file_name).is_file() else {}
    runs = [stored for _, stored in _runs(output_dir) if not stored.get("log")]
    names = ["seed", "min_surveys"]
    if not any(map(given.get, ("peer_study", "n_evaluated", "folds"))):
        names += ["n_evaluated", "folds"]
    return given | {name: stored["settings"].get(name) for stored in runs[:1] for name in names}


def may_be_of(output_dir: Path, study: Study) -> bool:
    """Whether a folder with no mark has no runs, or has one with this `study`'s name and one of its surveys."""
    runs, people = _runs(output_dir), study.surveys["participant_id"]
    surveys = {*zip(people, study.surveys["time"], strict=True), *zip(people, ends_of(study.surveys), strict=True)}
    for folder, stored in runs:
        records = (record for path in folder.glob("records/*.jsonl") for record in json_lines(path))
        is_shared = ((one["participant_id"], datetime.fromisoformat(one["time"])) in surveys for one in records)
        if stored["study"] == study.config.name and (stored.get("log") or any(is_shared)):
            return True
    return not runs


def _runs(output_dir: Path) -> list[tuple[Path, Json]]:
    runs = []
    for path in sorted(output_dir.glob("runs/*/manifest.json")):
        with suppress(ValueError):  # Whoever reads that run is told of its damaged manifest.
            if any(path.parent.glob("*/*.jsonl")):
                runs.append((path.parent, json.loads(path.read_bytes())))
    return runs


def protocol(stored: Json, today: Json) -> Json:
    """A trial's `stored` settings. What they did not record is taken to have been as it is `today`, or unset."""
    return SWITCHES_UNSET | {name: today[name] for name in ("study.yaml", "has_peers")} | stored
