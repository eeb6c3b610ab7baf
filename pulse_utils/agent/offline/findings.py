"""The training surveys' evidence, computed once for all the folds and conditions that can share it."""

import hashlib
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import pandas as pd
from tqdm import tqdm

from pulse_utils.agent.conditions import Condition
from pulse_utils.agent.offline.evidence import Evidence, from_findings
from pulse_utils.agent.offline.probes import BY_SENSING, Probe
from pulse_utils.files import read_cache, write_cache
from pulse_utils.study import Study
from pulse_utils.tools import Access, Past, PeerPool, Toolbox
from pulse_utils.workers import Workers

SENSING_ONLY = (
    "get_daily_summary",
    "get_behavioral_timeline",
    "query_sensing",
    "query_raw_events",
    "compare_to_baseline",
)
PEOPLE_AT_ONCE = 8


@dataclass(frozen=True)
class Findings:
    """A table for each call, with a row for each survey. `folder` keeps them, for this study alone."""

    study: Study
    condition: Condition
    folder: Path | None = None
    workers: Workers = field(default_factory=Workers)
    _tables: dict[str, pd.DataFrame] = field(default_factory=dict)

    def of(self, probes: list[Probe], rows: pd.Index, peers: PeerPool, progress: bool) -> dict[Probe, pd.DataFrame]:
        keys = {probe: self._key(probe, peers) for probe in probes}
        lacking = {probe: set(rows.difference(self._table(key).index)) for probe, key in keys.items()}
        todo = self.study.surveys.loc[sorted(set().union(*lacking.values())), "participant_id"]
        batches = [own for _, own in todo.groupby(pd.factorize(todo)[0] // PEOPLE_AT_ONCE)]
        new = {probe: [self._table(key)] for probe, key in keys.items()}
        needs_peers = any(probe.tool == "find_peer_cases" and rows for probe, rows in lacking.items())
        find = partial(_find, self.condition.access, peers.prepared(self.workers) if needs_peers else None, lacking)
        label = f"{self.condition.name}: fitting"
        with tqdm(None, label, len(todo), leave=False, disable=not (progress and batches), mininterval=1) as bar:
            tasks = (self.study.of(set(own)) for own in batches)
            for own, found in zip(batches, self.workers.map(find, tasks) if batches else (), strict=True):
                for probe, table in found.items():
                    new[probe].append(table)
                bar.update(len(own))
        for probe in (probe for probe in probes if lacking[probe]):
            self._keep(keys[probe], pd.concat(new[probe]))
        return {probe: self._table(key).loc[rows].sort_index(axis="columns") for probe, key in keys.items()}

    def _key(self, probe: Probe, peers: PeerPool) -> str:
        """All that a call's findings depend on, the study aside."""
        access = self.condition.access
        seen = replace(access, diary=False) if probe.tool == "find_similar_days" else access
        if probe.tool in SENSING_ONLY or probe == BY_SENSING:
            seen = Access(streams=access.streams)
        pool = sorted(peers.participants) if probe.tool == "find_peer_cases" else None
        return hashlib.sha256(repr((probe.tool, probe.arguments, seen, pool, "no stray fixes")).encode()).hexdigest()[
            :24
        ]

    def _table(self, key: str) -> pd.DataFrame:
        if key not in self._tables:
            stored = read_cache(self.folder / f"{key}.parquet") if self.folder else None
            self._tables[key] = (
                pd.DataFrame(index=pd.Index([], dtype=int)) if stored is None else stored.set_index("row")
            )
        return self._tables[key]

    def _keep(self, key: str, table: pd.DataFrame) -> None:
        self._tables[key] = table
        if self.folder:
            write_cache(self.folder / f"{key}.parquet", table.reset_index(names="row"))


def _find(
    access: Access, peers: PeerPool | None, wanted: dict[Probe, set[int]], study: Study
) -> dict[Probe, pd.DataFrame]:
    found: dict[Probe, dict[int, Evidence]] = {probe: {} for probe in wanted}
    for row, person, time, diary in study.surveys[["participant_id", "time", "diary"]].itertuples():
        if probes := [probe for probe, rows in wanted.items() if row in rows]:
            toolbox = Toolbox(Past(study, person, time, access), peers, diary)
            for probe in probes:
                found[probe][row] = from_findings(toolbox.call(probe.tool, **dict(probe.arguments)).findings)
    return {probe: pd.DataFrame(list(own.values()), list(own), dtype=float) for probe, own in found.items() if own}
