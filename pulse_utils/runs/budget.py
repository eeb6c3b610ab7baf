"""What has been spent, by the logs of replies, and whether another request may be sent."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from pulse_utils.agent.conversation import Usage
from pulse_utils.errors import PulseError, warn
from pulse_utils.files import Json, as_json, whole_lines
from pulse_utils.runs.folder import REPLIES, RunWriter
from pulse_utils.runs.settings import Settings


class Budget:
    """The limits in the `settings`, for a `run` in `output_dir`. Without one, it is for a single prediction."""

    def __init__(self, settings: Settings, output_dir: Path, run: RunWriter | None = None) -> None:
        self.settings, self._output_dir, self._own = settings, output_dir, run and run.folder
        self._spent, self._usd = Usage(), 0.0
        for entry in run.replies() if run else ():
            self.add(entry)
        self._stopped_by: PulseError | None = None
        self._others_usd, self._bytes_read, self._unpriced = 0.0, Counter[Path](), set[Path]()
        for path in output_dir.glob("runs/*/manifest.json") if settings.total_cost_usd else ():
            if path.parent != self._own:
                self._count(path.parent, (one for log in RunWriter(path.parent).old_logs().values() for one in log))

    def __str__(self) -> str:
        return self.settings.spending(self._spent, self._usd)

    def add(self, entry: Json) -> None:
        """Count an `entry` of the run's own log. One that was bought with no prices counts at today's."""
        usage = Usage(**entry["usage"])
        self._spent += usage
        self._usd += entry.get("usd") or self.settings.cost_usd(usage) or 0

    def check(self) -> None:
        """Raise, unless another request may be sent. So a limit is passed only by the requests under way."""
        if self._stopped_by:
            raise self._stopped_by
        others = self._spent_by_others() if self.settings.total_cost_usd else 0
        used = {"max_tokens_total": self._spent.tokens, "max_cost_usd": self._usd, "total_cost_usd": self._usd + others}
        for name, limit in self.settings.pick(*used).items():
            if used[name] >= limit:
                elsewhere = f" Other runs have spent ${others:,.2f}." if name == "total_cost_usd" else ""
                raise PulseError(f"It stopped at {self}, having reached {name} ({limit:,}).{elsewhere} Raise it.")

    def stop(self, error: PulseError) -> None:
        """From now on, nothing more is sent, and everyone who asks gets the first such `error`."""
        self._stopped_by = self._stopped_by or error

    def _spent_by_others(self) -> float:
        """What has been added to their logs is read each time, since another process may be running one of them."""
        for path in self._output_dir.glob(f"runs/*/{REPLIES}/*.jsonl"):
            if path.parent.parent != self._own and path.stat().st_size > self._bytes_read[path]:
                lines = whole_lines(path, self._bytes_read[path])
                self._bytes_read[path] += sum(len(line) + 1 for line in lines)
                self._count(path.parent.parent, as_json(lines))
        return self._others_usd

    def _count(self, run: Path, entries: Iterable[Json]) -> None:
        for entry in entries:
            self._others_usd += entry.get("usd") or 0
            if entry.get("usd") is None and any(entry["usage"].values()) and run not in self._unpriced:
                self._unpriced.add(run)
                warn(f"total_cost_usd cannot count {run.name}, which was run with no prices.")
