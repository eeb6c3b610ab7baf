"""Fitting the offline model on one fold's training participants."""

import hashlib
from collections import ChainMap

import numpy as np
import pandas as pd
from tqdm import tqdm

from pulse_utils.agent.agent import brief
from pulse_utils.agent.conditions import Condition
from pulse_utils.agent.offline.evidence import Evidence, from_briefing, from_findings
from pulse_utils.agent.offline.model import OfflineModel, Worth
from pulse_utils.agent.offline.probes import Probe, list_probes
from pulse_utils.agent.offline.weights import Weights
from pulse_utils.study import Study
from pulse_utils.study.streams import Stream
from pulse_utils.tools import Past, PeerPool, Toolbox

MAX_TRAINING_SURVEYS = 5000


class Trainer:
    """Fits a model for each fold of one condition. Findings that involve no peers are computed once for all folds."""

    def __init__(self, study: Study, condition: Condition, seed: int) -> None:
        self._study, self._condition, self._seed = study, condition, seed
        self._known: dict[int, dict[Probe, Evidence]] = {}

    def fit(self, peers: PeerPool, progress: bool = False) -> OfflineModel:
        study, condition = self._study, self._condition
        sample = self._sample(peers)
        streams = {
            name: spec
            for name, spec in condition.access.visible_streams(study.config).items()
            if any(study.events_of(person, name) is not None for person in peers.participants)
        }
        surveys = sample[["participant_id", "time", "diary"]].itertuples()
        briefed, probed = [], []
        for row, person, time, diary in tqdm(
            surveys, f"{condition.name}: fitting", len(sample), leave=False, disable=not progress, mininterval=1
        ):
            past = Past(study, person, time, condition.access)
            briefed.append(from_briefing(brief(past, diary)))
            probed.append(self._probe(row, condition.toolbox(past, peers, diary), streams))

        rows = [dict(ChainMap(first, *found.values())) for first, found in zip(briefed, probed, strict=True)]
        diaries = sample["diary"].tolist() if condition.diary else []
        weights = Weights(study.config, rows, diaries, study.labels.loc[sample.index])
        worth = {}
        for probe in probed[0] if condition.agentic else ():
            if added := [weights.contributions(found[probe])[1].sum(axis=0) for found in probed if found[probe]]:
                worth[probe] = Worth(np.mean(added, axis=0), np.std(added, axis=0))
        return OfflineModel(study.config, weights, worth)

    def _probe(self, row: int, toolbox: Toolbox, streams: dict[str, Stream]) -> dict[Probe, Evidence]:
        known = self._known.get(row, {})
        found = {
            probe: known[probe]
            if probe in known and probe.tool != "find_peer_cases"
            else from_findings(toolbox.call(probe.tool, **dict(probe.arguments)).findings)
            for probe in list_probes(self._condition, toolbox.names, streams)
        }
        self._known[row] = found
        return found

    def _sample(self, peers: PeerPool) -> pd.DataFrame:
        """Each survey's place in the draw is its own hash, so nobody else's data can change it, and folds overlap."""
        surveys = peers.surveys
        draw = [
            hashlib.sha256(f"{self._seed}:{person}:{time.value}".encode()).hexdigest()
            for person, time in zip(surveys["participant_id"], surveys["time"], strict=True)
        ]
        return surveys.iloc[np.sort(np.argsort(draw)[:MAX_TRAINING_SURVEYS])]
