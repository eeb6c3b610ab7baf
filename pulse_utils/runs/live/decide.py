"""One decision for everyone in a study, at one moment."""

import os
import re
from collections import Counter
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import pandas as pd

from pulse_utils.agent.agent import Moment, Record
from pulse_utils.agent.memory import Memory
from pulse_utils.errors import PulseError, warn
from pulse_utils.files import keep_out_of_git
from pulse_utils.runs.batch import Backlog, Batch, Group, memory_at
from pulse_utils.runs.folder import DECISIONS, RunWriter
from pulse_utils.runs.inputs import Inputs, folder_name
from pulse_utils.runs.live.log import TIME, Log
from pulse_utils.runs.live.moment import NO_OPPORTUNITY, NO_PEERS, USED_TO_PREDICT, advice_on, condition_at_any_moment
from pulse_utils.runs.live.protocol import FAILURE, NOT_TREATED, Protocol
from pulse_utils.runs.manifest import digest_of
from pulse_utils.runs.settings import ProtocolSettings, check_file_is_obeyed, say_unused
from pulse_utils.study import Study
from pulse_utils.study.reading.times import ISO_TIME, OFFSET
from pulse_utils.study.twins import ends_of
from pulse_utils.tools import Past

USED = (*USED_TO_PREDICT, *ProtocolSettings.model_fields, "log", "min_surveys", "concurrency")
FURTHEST_AHEAD = timedelta(days=1)


def decide(
    study: str | Path | Study, at: str | datetime, log: str | Path, *, progress: bool = False, **parameters: Any
) -> pd.DataFrame:
    """Add a row to the `log` for everyone who has none for this moment, and return the moment's rows.

    `at` has an offset, or is `now`. `parameters` are the notebooks'.
    """
    moment, book = _moment(at), Log(Path(log).expanduser())
    with book.locked() as earlier:
        if len(earlier) and moment < earlier["time"].max():
            raise PulseError(
                f"at: {moment:{TIME}} is before the last decision in {log}, of {earlier['time'].max():{TIME}}. "
                "A trial only goes forward. To try out an earlier time, name another log."
            )
        trial = Trial(Inputs(study, **parameters), book.path)
        trial.inputs.refuse_doubtful_times(tests_clocks=earlier.empty)  # A trial under way must not stop by itself.
        decided = set(earlier.loc[earlier["time"] == moment, "id"])
        people = [person for person in trial.inputs.study.participants["participant_id"] if person not in decided]
        if people:
            book.note_protocol(
                trial.name, trial.described, moment, earlier["protocol"].iloc[-1] if len(earlier) else None
            )
            book.add(trial.rows_for(people, moment, earlier, progress))
        rows = book.rows()
    return rows[rows["time"] == moment].reset_index(drop=True)


def _moment(at: str | datetime) -> pd.Timestamp:
    """`now` is the minute, so that the seconds by which cron is late never decide whether `min_gap` has passed."""
    now = pd.Timestamp.now("UTC").floor("min")
    try:
        if isinstance(at, str) and at != "now" and not re.fullmatch(f"{ISO_TIME}(?:{OFFSET})", at):
            raise ValueError
        moment = now if at == "now" else pd.Timestamp(at).tz_convert("UTC").floor("s")
    except (ValueError, TypeError):
        raise PulseError(
            f"at: {at} is not a time with an offset, and people may be in several zones. "
            "Write it as 2025-03-05T14:30-05:00, or now."
        ) from None
    if moment > now + FURTHEST_AHEAD:
        raise PulseError(
            f"at: {at} is over a day ahead, and the log would refuse every time before it. Check the date."
        )
    return moment


class Trial:
    """Its records go in a run folder that is named for the log and the model's settings, so that none are mixed."""

    def __init__(self, inputs: Inputs, log: Path) -> None:
        self.condition = condition = condition_at_any_moment(inputs, None, diary="")
        self.inputs = inputs = inputs.under(condition.name)
        self.protocol = Protocol(inputs.settings)
        self._check()

        self.manifest = manifest = inputs.manifest(condition)
        manifest.log = Path(os.path.relpath(log.resolve(), inputs.output_dir.resolve())).as_posix()
        predicting = {"study": manifest.study} | manifest.settings | manifest.hashes
        predicting["peers"] = inputs.peers_digest(inputs.possible_peers) if inputs.settings.peer_study else "the others"
        name = f"decide-{condition.name}-{inputs.backend.short_name}-{digest_of([predicting, manifest.log])[:8]}"
        self.run = RunWriter(inputs.output_dir / "runs" / folder_name(name))

        advising = {"opportunity": list(inputs.opportunity), "act_above": inputs.settings.act_above}
        self.described = self.protocol.described() | advising | predicting
        self.name = f"p{digest_of(self.described)[:11]}"

    def _check(self) -> None:
        inputs, settings = self.inputs, self.inputs.settings
        if inputs.study.participants.empty:
            raise PulseError(f"{inputs.study.config.name} has no participants. Import them first.")
        if settings.dry_run:
            raise PulseError("dry_run is set, and a decision needs the model's answer. Use `pulse run` for a dry run.")
        if not inputs.opportunity:
            raise PulseError(NO_OPPORTUNITY)
        if self.condition.moments != "answered":
            raise PulseError(f"condition: {self.condition.name} is for skipped surveys. Name another.")
        check_file_is_obeyed(self.condition.name, settings)
        say_unused("decide", settings, USED)
        if not settings.peer_study:
            warn("Without peer_study, a person's peers are everyone else. That is slow, and they change as data comes.")

    def rows_for(self, people: list[str], at: pd.Timestamp, log: pd.DataFrame, progress: bool) -> list[dict[str, Any]]:
        """The model is asked only about those whom the protocol allows to be treated."""
        treated = log[log["treatment"] == 1].groupby("id")["time"].agg(list)
        study, n_rows, obstacles = self.inputs.study, Counter(log["id"]), {}
        for person in people:
            obstacles[person] = self.protocol.obstacle(Past(study.of([person]), person, at), treated.get(person, []))
        predicted = self._predict([person for person in people if not obstacles[person]], at, progress)

        rows: list[dict[str, Any]] = []
        for person in people:
            row = {"id": person, "decision_point": n_rows[person] + 1, "time": at, "protocol": self.name}
            outcome = self._outcome(person, at, predicted[person]) if person in predicted else None
            rows.append(row | (outcome or NOT_TREATED | {"reason": obstacles[person]}))
        failures = [row["reason"] for row in rows if row["reason"].startswith(FAILURE)]
        if failures:
            share = f"{len(failures):,} of {len(predicted):,}"
            warn(f"{share} predictions failed, so those people are unavailable. The first {failures[0]}")
        return rows

    def _outcome(self, person: str, at: pd.Timestamp, found: Record | PulseError) -> dict[str, Any]:
        if isinstance(found, PulseError) or found.failure:
            return NOT_TREATED | {"reason": f"{FAILURE}{found if isinstance(found, PulseError) else found.failure}"}
        advice = advice_on(found, self.inputs)
        reason = f"{advice['advice']}: {advice.pop('advice_reason')}"
        return self.protocol.draw(person, at, advice["advice"]) | advice | {"reason": reason}

    def _predict(self, people: list[str], at: pd.Timestamp, progress: bool) -> dict[str, Record | PulseError]:
        """A prediction that an interrupted command kept is used again."""
        inputs, run, errors = self.inputs, self.run, dict[str, PulseError]()

        def keep(records: list[Record]) -> None:
            for record in records:
                if record.time == at:
                    run.append(record, DECISIONS)
                    found[record.participant_id] = record
                else:
                    run.append(record)

        keep_out_of_git(inputs.output_dir)
        with run.locked():
            self._begin()
            kept = filter(None, map(run.last_decision, people))
            found: dict[str, Record | PulseError] = {one.participant_id: one for one in kept if one.time == at}
            groups: dict[frozenset[str], list[Backlog]] = {}
            for person in [person for person in people if person not in found]:
                peers = frozenset(inputs.possible_peers) - {person}
                try:
                    if not peers and not inputs.backend.is_remote:
                        raise PulseError(NO_PEERS)
                    groups.setdefault(peers, []).append(self._backlog(person, at))
                except PulseError as error:
                    errors[person] = error
            if groups:
                by_peers = [Group(*group) for group in groups.items()]
                Batch(inputs, self.condition, run, by_peers, progress, errors=errors).predict_all(keep)
        return found | errors

    def _begin(self) -> None:
        """The manifest says whose data the records were made from, for `pulse forget`."""
        study, split = self.inputs.study, self.run.manifest.split[0] if self.run.is_begun() else {}
        evaluated = {*split.get("evaluated", ()), *study.participants["participant_id"]}
        peers = {*split.get("training", ()), *self.inputs.possible_peers}
        self.manifest.split = [{"evaluated": sorted(evaluated), "training": sorted(peers)}]
        self.manifest.hashes |= {"data": study.digest, "split": digest_of(self.manifest.split)}
        self.run.describe(self.manifest)
        self.run.drop_half_lines()

    def _backlog(self, person: str, at: pd.Timestamp) -> Backlog:
        """The surveys that memory has still to catch up with, and then the moment itself."""
        study, blank, now = self.inputs.shown, Memory(self.inputs.prompts), Moment(person, at, "", reflects=False)
        if not self.condition.memory or not self.inputs.backend.is_agent:
            return Backlog(person, [now], blank)
        records, surveys = list(self.run.records(person)), study.surveys_of(person)
        # A prompt that may still be opened would be remembered as missed.
        is_over = surveys["time"] + (study.config.responsive_within or timedelta(0)) < at
        times = [record.time for record in records]  # A survey may have been timed by its end then.
        is_remembered = surveys["time"].isin(times) | ends_of(surveys).isin(set(times) - set(surveys["time"]))
        is_new = is_over & study.is_answered[surveys.index] & ~is_remembered
        moments = [Moment(person, time, "") for time in surveys.loc[is_new, "time"]]
        return Backlog(person, [*moments, now], memory_at(at, records, blank))
