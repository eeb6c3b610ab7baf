"""Keeping each record as it comes, and showing how far the run is."""

from collections.abc import Collection
from typing import Self

from tqdm import tqdm

from pulse_utils.runs.folder.records import Record
from pulse_utils.runs.folder.writer import RunWriter
from pulse_utils.runs.replay.backlog import Backlog


class Progress:
    def __init__(self, run: RunWriter, label: str, total: int, backlogs: Collection[Backlog], is_shown: bool) -> None:
        self.run, self.is_shown, self._n_failed = run, is_shown, sum(backlog.n_failed for backlog in backlogs)
        self._n_standing = {one.participant: one.n_standing for one in backlogs if one.n_standing is not None}
        n_done = total - sum(len(backlog.moments) for backlog in backlogs)
        self._bar = tqdm(None, label, total, initial=n_done, disable=not is_shown, mininterval=1)

    def make_room(self, participant: str) -> None:
        """A retry sets old records aside only once it has something new, so one that cannot begin changes nothing."""
        if participant in self._n_standing:
            self.run.supersede(participant, self._n_standing[participant])
            del self._n_standing[participant]

    def keep(self, record: Record, spending: str = "") -> None:
        self.make_room(record.participant_id)
        self.run.append(record)
        self._n_failed += record.status != "ok"
        self._bar.set_postfix_str(", ".join(filter(None, [spending, f"{self._n_failed} failed"])), refresh=False)
        self._bar.update()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.close()
