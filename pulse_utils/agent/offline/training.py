"""Fitting the offline model on one fold's training participants."""

import hashlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from pulse_utils.agent.agent import brief
from pulse_utils.agent.conditions import Condition
from pulse_utils.agent.offline.evidence import from_clock, from_profile
from pulse_utils.agent.offline.findings import Findings
from pulse_utils.agent.offline.model import OfflineModel, Worth
from pulse_utils.agent.offline.probes import list_probes
from pulse_utils.agent.offline.weights import PROFILE, Weights
from pulse_utils.agent.offline.words import Words
from pulse_utils.study import Study
from pulse_utils.tools import Past, PeerPool
from pulse_utils.tools.clock import instants
from pulse_utils.workers import Workers

MAX_TRAINING_SURVEYS = 5000


class Trainer:
    """Fits a model for each fold of one condition. `cache` is a folder for this study's findings."""

    def __init__(
        self, study: Study, condition: Condition, seed: int, cache: Path | None = None, workers: Workers | None = None
    ) -> None:
        self._study, self._condition, self._seed = study, condition, seed
        self._findings = Findings(study, condition, cache, workers or Workers())

    def fit(self, peers: PeerPool, progress: bool = False) -> OfflineModel:
        with threadpool_limits(1):  # Threads could change the last digit of a sum.
            return self._fit(peers, progress)

    def _fit(self, peers: PeerPool, progress: bool) -> OfflineModel:
        study, condition = self._study, self._condition
        sample = self._sample(peers)
        streams = {
            name: spec
            for name, spec in condition.access.visible_streams(study.config).items()
            if not peers.participants.isdisjoint(study.people_with(name))
        }
        unsensed, briefings = replace(study, sensing={}), []  # The clock and the profile need no index of events.
        for person, times in sample.groupby("participant_id")["time"]:
            own = unsensed.of([person])
            pasts = [Past(own, person, time, condition.access) for time in times]
            briefings += [brief(past, "") for past in pasts]
        tools = condition.toolbox(pasts[0], peers, "").names
        found = self._findings.of(list_probes(condition, tools, streams), sample.index, peers, progress)
        words = Words(sample if condition.diary else sample[:0], list(study.config.items))

        sources = [
            ("clock", pd.DataFrame(map(from_clock, briefings), sample.index)),
            (PROFILE, pd.DataFrame(map(from_profile, briefings), sample.index)),
            ("words", words.held_out.reindex(sample.index)),
            *((probe.tool, table) for probe, table in found.items()),
        ]
        evidence = pd.concat([table for _, table in sources], axis="columns").astype(float)
        evidence.columns = pd.MultiIndex.from_tuples([(source, name) for source, table in sources for name in table])
        weights = Weights(study.config, evidence, study.labels.loc[sample.index])
        worth = {}
        for probe, table in found.items() if condition.agentic else ():
            if len(added := weights.added_by(table.dropna(how="all"))):
                worth[probe] = Worth(added.mean(axis=0), added.std(axis=0))
        return OfflineModel(study.config, words, weights, worth)

    def _sample(self, peers: PeerPool) -> pd.DataFrame:
        """Each survey's place in the draw is its own hash, so nobody else's data can change it, and folds overlap."""
        surveys = peers.surveys
        draw = [
            hashlib.sha256(f"{self._seed}:{person}:{1000 * time}".encode()).digest()
            for person, time in zip(surveys["participant_id"], instants(surveys["time"]).tolist(), strict=True)
        ]
        return surveys.iloc[np.sort(np.argsort(draw)[:MAX_TRAINING_SURVEYS])]
