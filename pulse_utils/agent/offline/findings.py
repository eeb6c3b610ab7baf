"""The training surveys' evidence, computed once for all the folds and conditions that can share it."""

import hashlib
import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd
from tqdm import tqdm

from pulse_utils.agent.conditions import Condition
from pulse_utils.agent.offline.evidence import Evidence, from_findings
from pulse_utils.agent.offline.probes import Probe
from pulse_utils.study import Study
from pulse_utils.tools import Past, PeerPool, Toolbox

READ_ANSWERS = ("get_receptivity_history", "find_similar_days", "find_peer_cases")
SURVEYS_AT_ONCE = 500  # as dicts, which take far more memory than a table


@dataclass(frozen=True)
class Findings:
    """A table for each call, with a row for each survey. `folder` keeps them, for this study alone."""

    study: Study
    condition: Condition
    folder: Path | None = None
    _tables: dict[str, pd.DataFrame] = field(default_factory=dict)

    def of(self, probes: list[Probe], rows: pd.Index, peers: PeerPool, progress: bool) -> dict[Probe, pd.DataFrame]:
        keys = {probe: self._key(probe, peers) for probe in probes}
        lacking = {probe: set(rows.difference(self._table(key).index)) for probe, key in keys.items()}
        todo = sorted(set().union(*lacking.values()))
        label, new = f"{self.condition.name}: fitting", {probe: [self._table(key)] for probe, key in keys.items()}
        with tqdm(None, label, len(todo), leave=False, disable=not (progress and todo), mininterval=1) as bar:
            for first in range(0, len(todo), SURVEYS_AT_ONCE):
                found: dict[Probe, dict[int, Evidence]] = {probe: {} for probe in probes}
                surveys = self.study.surveys.loc[todo[first : first + SURVEYS_AT_ONCE]]
                for row, person, time, diary in surveys[["participant_id", "time", "diary"]].itertuples():
                    toolbox = Toolbox(Past(self.study, person, time, self.condition.access), peers, diary)
                    for probe in (probe for probe in probes if row in lacking[probe]):
                        found[probe][row] = from_findings(toolbox.call(probe.tool, **dict(probe.arguments)).findings)
                    bar.update()
                for probe, own in found.items():
                    new[probe] += [pd.DataFrame(list(own.values()), list(own), dtype=float)] if own else []
        for probe in (probe for probe in probes if lacking[probe]):
            self._keep(keys[probe], pd.concat(new[probe]))
        return {probe: self._table(key).loc[rows].sort_index(axis="columns") for probe, key in keys.items()}

    def _key(self, probe: Probe, peers: PeerPool) -> str:
        """All that a call's findings depend on, the study aside."""
        access = self.condition.access
        seen = access if probe.tool in READ_ANSWERS else access.streams
        pool = sorted(peers.participants) if probe.tool == "find_peer_cases" else None
        return hashlib.sha256(repr((probe.tool, probe.arguments, seen, pool)).encode()).hexdigest()[:24]

    def _table(self, key: str) -> pd.DataFrame:
        if key not in self._tables:
            self._tables[key] = pd.DataFrame(index=pd.Index([], dtype=int))
            if self.folder:
                with suppress(OSError, ValueError):  # What is missing or damaged is computed again.
                    self._tables[key] = pd.read_parquet(self.folder / f"{key}.parquet").set_index("row")
        return self._tables[key]

    def _keep(self, key: str, table: pd.DataFrame) -> None:
        self._tables[key] = table
        if self.folder:
            self.folder.mkdir(parents=True, exist_ok=True)
            table.reset_index(names="row").to_parquet(draft := self.folder / f"{key}.{os.getpid()}.draft")
            draft.replace(self.folder / f"{key}.parquet")
