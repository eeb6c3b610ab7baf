"""Fitting the offline model on one fold's training participants."""

import hashlib
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from tqdm import tqdm

from pulse_utils.agent.agent import brief
from pulse_utils.files import read_cache, write_cache
from pulse_utils.measures.clock import instants
from pulse_utils.models.backend import Training
from pulse_utils.models.offline.diaries import Words
from pulse_utils.models.offline.model import HISTORY, Effect, OfflineModel, from_clock, from_profile, shared_reading
from pulse_utils.models.offline.weights import PROFILE, Weights
from pulse_utils.study import Study
from pulse_utils.tools import Access, Past, Toolbox
from pulse_utils.tools.tool import Evidence, Probe
from pulse_utils.tools.toolbox import TOOLS
from pulse_utils.workers import one_thread

MAX_TRAINING_SURVEYS, MAX_WITHOUT_SENSING = 5000, 20_000  # It is sensing that takes the time.
PEOPLE_AT_ONCE = 8


def fit_offline(training: Training) -> OfflineModel:
    """The offline model, fitted to the `training` people."""
    with one_thread():
        return _fitted(training)


def _fitted(training: Training) -> OfflineModel:
    study, condition, sample = training.study, training.condition, _sample(training)
    unsensed, briefings = replace(study, sensing={}), []  # The clock and the profile need no index of events.
    for person, times in sample.groupby("participant_id")["time"]:
        own = unsensed.of([person])
        pasts = [Past(own, person, time, condition.access) for time in times]
        briefings += [brief(past, "") for past in pasts]
    found = _evidence(training, _probes(training, condition.toolbox(pasts[0], training.peers, "")), sample.index)

    has_a_diary = sample.index[[briefing.diary is not None for briefing in briefings]]
    written = training.peers.surveys if len(has_a_diary) else sample[:0]
    words = Words(written, list(study.config.targets.values()), sample.index)
    searches = [probe for probe in found if TOOLS[probe.tool].needs_peers]
    if len(searches) == 2 and not condition.agentic and condition.evidence == "summary":
        by_sensing, by_text = searches  # One call is handed one search: that by text, if it finds anything.
        found[by_sensing] = found[by_sensing].mask(found[by_text].notna().any(axis="columns"), axis="index")
    for probe in found:
        if probe.tool == HISTORY and condition.own_history == "all":
            found[probe] = found[probe].join(words.held_out_earlier.reindex(has_a_diary))
    sources = [
        ("clock", pd.DataFrame(map(from_clock, briefings), sample.index)),
        (PROFILE, pd.DataFrame(map(from_profile, briefings), sample.index)),
        ("words", words.held_out.reindex(has_a_diary).reindex(sample.index)),
        *((probe.tool, table) for probe, table in found.items()),
    ]
    evidence = pd.concat([table for _, table in sources], axis="columns").astype(float)
    evidence.columns = pd.MultiIndex.from_tuples([(source, name) for source, table in sources for name in table])
    weights = Weights(study.config, evidence, study.labels.loc[sample.index])
    effects = {}
    for probe, table in found.items():
        added = weights.added_by(table.dropna(how="all"))
        if condition.agentic and len(added):
            effects[probe] = Effect(added.mean(axis=0), added.std(axis=0))
    return OfflineModel(study.config, words, weights, list(found), effects)


def _sample(training: Training) -> pd.DataFrame:
    """Each survey's place in the draw is its own hash, so nobody else's data can change it, and folds overlap."""
    surveys = training.peers.surveys
    draw = [
        hashlib.sha256(f"{training.seed}:{person}:{1000 * time}".encode()).digest()
        for person, time in zip(surveys["participant_id"], instants(surveys["time"]).tolist(), strict=True)
    ]
    most = MAX_TRAINING_SURVEYS if training.peers.streams else MAX_WITHOUT_SENSING
    return surveys.iloc[np.sort(np.argsort(draw)[:most])]


def _probes(training: Training, toolbox: Toolbox) -> list[Probe]:
    """A structured condition's toolbox has only the tools whose results its prompt holds."""
    study, condition = training.study, training.condition
    visible = condition.access.visible_streams(study.config)
    streams = {name: visible[name] for name in visible if training.peers.participants & set(study.people_with(name))}
    probes = []
    for name in toolbox.names:
        own = toolbox.tools[name].probes(streams, condition.access)
        own = [probe for probe in own if probe.needs != "diary" or condition.access.may_read_a_diary(study.config)]
        probes += [replace(probe, tool=name) for probe in own]
    return probes


def _evidence(training: Training, probes: list[Probe], rows: pd.Index) -> dict[Probe, pd.DataFrame]:
    """A table for each call, with a row for each survey. The cache shares them among folds and conditions."""
    paths = {probe: training.cache and training.cache / f"{_key(training, probe)}.parquet" for probe in probes}
    cached = {probe: read_cache(path) if path else None for probe, path in paths.items()}
    tables = {probe: [pd.DataFrame(index=rows[:0]) if table is None else table] for probe, table in cached.items()}
    lacking = {probe: set(rows.difference(tables[probe][0].index)) for probe in probes}

    owners = training.study.surveys.loc[sorted(set().union(*lacking.values())), "participant_id"]
    batches = [own for _, own in owners.groupby(pd.factorize(owners)[0] // PEOPLE_AT_ONCE)]
    needs_peers = any(TOOLS[probe.tool].needs_peers and lacking[probe] for probe in probes)
    peers = training.peers.prepared(training.workers) if needs_peers else None
    tools_for = partial(Toolbox, peers=peers, streams=training.peers.streams, cache=training.shared_calls)
    find = partial(_find, training.condition.access, tools_for, lacking)
    results = training.workers.map(find, (training.study.of(set(own)) for own in batches)) if batches else []
    label, is_hidden = f"{training.condition.name}: fitting", not (training.progress and batches)
    for found in tqdm(results, label, len(batches), leave=False, disable=is_hidden, mininterval=1):
        for probe, table in found.items():
            tables[probe].append(table)

    joined = {probe: pd.concat(own) for probe, own in tables.items()}
    for probe, path in paths.items():
        if path and lacking[probe]:
            write_cache(path, joined[probe])
    return {probe: table.loc[rows].sort_index(axis="columns") for probe, table in joined.items()}


def _key(training: Training, probe: Probe) -> str:
    """All that a call's findings depend on, the study's data aside."""
    seen = training.condition.access.as_read_by(probe.reads)
    pool = sorted(training.peers.participants) if TOOLS[probe.tool].needs_peers else None
    config = training.study.config  # Borrowed peers are read in the terms of the study that borrows them.
    terms = config.model_dump_json(), list(config.targets)
    return hashlib.sha256(repr((probe.tool, probe.arguments, seen, pool, terms)).encode()).hexdigest()[:24]


def _find(
    access: Access, tools_for: Callable[..., Toolbox], wanted: dict[Probe, set[int]], study: Study
) -> dict[Probe, pd.DataFrame]:
    found: dict[Probe, dict[int, Evidence]] = {probe: {} for probe in wanted}
    for row, person, time, diary in study.surveys[["participant_id", "time", "diary"]].itertuples():
        probes = [probe for probe, rows in wanted.items() if row in rows]
        if probes:
            toolbox = tools_for(Past(study, person, time, access), diary=diary)
            for probe in probes:
                found[probe][row] = shared_reading(toolbox, probe)["evidence"]
    return {probe: pd.DataFrame(list(own.values()), list(own), dtype=float) for probe, own in found.items() if own}
