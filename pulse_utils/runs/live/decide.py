"""One decision for everyone in a study, at one moment."""

import os
import re
import secrets
import time
from collections import Counter
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import pandas as pd

from pulse_utils.agent.agent import Moment, Record
from pulse_utils.errors import PulseError, warn
from pulse_utils.files import Json, digest_of
from pulse_utils.measures.clock import instants
from pulse_utils.runs.folder import DECISIONS, RunWriter
from pulse_utils.runs.live.log import TIME, Log
from pulse_utils.runs.live.predict import NO_OPPORTUNITY, NO_PEERS, USED_TO_PREDICT, advice_on, condition_at_any_moment
from pulse_utils.runs.live.protocol import FAILURE, NOT_TREATED, RULES, Protocol
from pulse_utils.runs.output import folder_name
from pulse_utils.runs.replay import Backlog, Outcome, Replay
from pulse_utils.runs.settings import say_unused, without_none
from pulse_utils.runs.setup import Setup
from pulse_utils.study import Study
from pulse_utils.study.reading.times import ISO_TIME, OFFSET
from pulse_utils.study.streams import duration
from pulse_utils.study.twins import ends_of
from pulse_utils.tools import Past

FURTHEST_AHEAD = timedelta(days=1)


def decide(
    study: str | Path | Study, at: str | datetime, log: str | Path, *, progress: bool = False, **parameters: Any
) -> pd.DataFrame:
    """Add a row to the `log` for everyone in the `study` who has none for this moment, and return the moment's rows.

    `at` has an offset, or is `now`. `parameters` are the notebooks'. With `progress`, a fitting shows its bar.
    """
    began, moment, book = time.monotonic(), _moment(at), Log(Path(log).expanduser())
    with book.locked():
        earlier, kept, parameters = book.rows(), book.last_settings(), without_none(parameters)
        if len(earlier) and moment < earlier["time"].max():
            raise PulseError(
                f"at: {moment:{TIME}} is before the last decision in {log}, of {earlier['time'].max():{TIME}}. "
                "A trial only goes forward. To try out an earlier time, name another log."
            )
        if len(earlier) and not kept and "seed" not in parameters:
            raise PulseError(f"{book.protocols}: it is missing, and held the trial's seed. Restore it, or set seed.")
        # Ids and times are no secret, so without one anyone could work out every draw.
        secret = kept.get("secret", "") if kept or "seed" in parameters else secrets.token_hex(16)
        trial = Trial(Setup(study, **{"seed": kept.get("seed")} | parameters), book, secret, is_new=earlier.empty)
        book.check(earlier, trial.copy_of_log, trial.people, moment)
        decided = set(earlier.loc[earlier["time"] == moment, "id"])
        if people := [person for person in trial.people if person not in decided]:
            trial.setup.claim()
            book.keep_copy(trial.copy_of_log)
            code = book.note_protocol(trial.described, moment)
            deadline = began + duration(trial.setup.settings.deadline).total_seconds()
            rows = trial.rows_for(people, moment, earlier, deadline, progress)
            book.add([row | {"protocol": code} for row in rows])
            book.keep_copy(trial.copy_of_log)
        table = book.rows()
    return table[table["time"] == moment].reset_index(drop=True)


def refuse_a_bad_day(rows: pd.DataFrame) -> None:
    """Raise if a moment's `rows` need someone's attention, so that a scheduler reports it."""
    kinds = Counter(rows["reason"].str.partition(":")[0])
    if kinds["failure"] and not kinds["act"] + kinds["wait"]:
        raise PulseError("Every prediction failed, and the log says why. Fix that before the next decision.")
    if 2 * kinds["stale_after"] > len(rows):
        raise PulseError(f"{kinds['stale_after']:,} of {len(rows):,} people have no recent data. Check the imports.")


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
    """The decisions for a `log`, drawn with its `secret`. One that `is_new` has no rows yet, and is checked further.

    Its records go in a run folder that is named for the log and the model's settings, so that none are mixed.
    """

    def __init__(self, setup: Setup, log: Log, secret: str, is_new: bool) -> None:
        self.condition = condition = condition_at_any_moment(setup, None, diary="")
        self.setup = setup = setup.under(condition.name)
        self.protocol, self.people = Protocol(setup.settings, secret), list(setup.study.participants["participant_id"])
        self._check(is_new)
        self.peers = setup.studies.possible_peers(setup.settings.min_surveys)

        self.manifest = manifest = setup.manifest(condition)
        try:
            manifest.log = Path(os.path.relpath(log.path.resolve(), setup.output_dir.resolve())).as_posix()
        except ValueError:  # On Windows, no way leads from one drive to another.
            manifest.log = log.path.resolve().as_posix()
        self.copy_of_log = setup.output_dir / "logs" / f"{digest_of(manifest.log)[:8]}-{log.path.name}"
        predicting = {"study": manifest.study} | manifest.settings | manifest.hashes
        predicting["peers"] = setup.studies.peers_digest(self.peers) if setup.settings.peer_study else "the others"
        name = f"decide-{condition.name}-{setup.backend.short_name}-{digest_of([predicting, manifest.log])[:8]}"
        self.run = RunWriter(setup.output_dir / "runs" / folder_name(name))

        advising = {"opportunity": setup.opportunity, "act_above": setup.settings.act_above}
        told = {"study.yaml": setup.study.digest_of([]), "has_peers": condition.peers}
        self.described = self.protocol.described() | advising | predicting | told

    def _check(self, is_new: bool) -> None:
        setup, settings = self.setup, self.setup.settings
        if not self.people:
            raise PulseError(f"{setup.study.config.name} has no participants. Import them first.")
        if not setup.opportunity:
            raise PulseError(NO_OPPORTUNITY)
        if self.condition.moments != "answered":
            raise PulseError(f"condition: {self.condition.name} is for skipped surveys. Name another.")
        for name, chance in settings.pick("treat_probability", "treat_probability_wait").items():
            if is_new and chance == 1:
                raise PulseError(f"{name} is 1, so nothing is left to chance, and no effect could be found. Lower it.")
        setup.studies.refuse_doubtful_times(tests_clocks=is_new)  # A trial under way must not stop by itself.
        say_unused("decide", setup.given, USED_TO_PREDICT | {*RULES, "log", "concurrency", "deadline"})
        if not settings.peer_study:
            warn("Without peer_study, a person's peers are everyone else. That is slow, and they change as data comes.")

    def rows_for(
        self, people: list[str], at: pd.Timestamp, log: pd.DataFrame, deadline: float, progress: bool
    ) -> list[Json]:
        """The rows of these `people` `at` a moment, after those of the `log`.

        The model is asked only about those whom the protocol allows to be treated, and only until the `deadline`.
        """
        treated = log[log["treatment"] == 1].groupby("id")["time"].agg(list)
        study, n_rows = self.setup.study, Counter(log["id"])
        access, obstacles = self.condition.access.timing_alone, {}
        for person in people:
            past = Past(study.of([person]), person, at, access)
            obstacles[person] = self.protocol.obstacle(past, treated.get(person, []))
        asked = [person for person in people if not obstacles[person]]
        records, errors = self._predict(asked, at, deadline, progress)

        rows, too_late = [], f"There was no prediction within the deadline of {self.setup.settings.deadline}."
        for person in people:
            row, record = {"id": person, "decision_point": n_rows[person] + 1, "time": at}, records.get(person)
            if record and record.answer:
                advice = advice_on(record, self.setup)
                reason = f"{advice['advice']}: {advice.pop('advice_reason')}"
                rows.append(row | self.protocol.draw(person, at, advice["advice"]) | advice | {"reason": reason})
            else:
                failure = f"{FAILURE}{record.failure if record else errors.get(person, too_late)}"
                rows.append(row | NOT_TREATED | {"reason": obstacles[person] or failure})
        if failures := [row["reason"] for row in rows if row["reason"].startswith(FAILURE)]:
            share = f"{len(failures):,} of {len(asked):,}"
            warn(f"{share} predictions failed, so those people are unavailable at this time. The first {failures[0]}")
        return rows

    def _predict(
        self, people: list[str], at: pd.Timestamp, deadline: float, progress: bool
    ) -> tuple[dict[str, Record], dict[str, PulseError]]:
        """A prediction that an interrupted command kept is used again."""
        records, errors, backlogs = dict[str, Record](), dict[str, PulseError](), []

        def keep(record: Record) -> None:
            self.run.keep(record, DECISIONS if record.time == at else "records")
            if record.time == at:
                records[record.participant_id] = record

        with self.run.locked():
            self._begin()
            for person in people:
                try:
                    if kept := self.run.decision_at(person, at):
                        records[person] = kept
                    else:
                        backlogs.append(self._backlog(person, at))
                except PulseError as error:
                    errors[person] = error
            if backlogs:
                errors |= Replay(self.setup, self.condition, self.run, progress, deadline).predict_all(backlogs, keep)
        return records, errors

    def _begin(self) -> None:
        """The manifest says whose data the records were ever made from, for `pulse forget`."""
        earlier = self.run.manifest.split[0]["training"] if self.run.is_begun() else []
        self.manifest.split = [{"evaluated": self.people, "training": sorted({*earlier, *self.peers})}]
        self.manifest.hashes |= {"data": self.setup.study.digest, "split": digest_of(self.manifest.split)}
        self.run.go_on_with(self.manifest)

    def _backlog(self, person: str, at: pd.Timestamp) -> Backlog:
        """The surveys that memory has still to catch up with, and then the moment itself."""
        study, now = self.setup.shown, Moment(person, at, "", reflects=False)
        peers = tuple(other for other in self.peers if other != person)
        if not peers and not self.setup.backend.is_remote:
            raise PulseError(NO_PEERS)
        if not self.condition.memory or self.setup.backend.code:
            return Backlog(person, peers, [], [now])
        records, surveys = list(map(Outcome.of, self.run.records(person))), study.surveys_of(person)
        # A prompt that may still be opened would be remembered as missed.
        is_over = surveys["time"] + (study.config.responsive_within or timedelta(0)) < at
        times = [record.time for record in records]  # A survey may have been timed by its end then.
        is_remembered = surveys["time"].isin(times) | ends_of(surveys).isin(set(times) - set(surveys["time"]))
        past = Past(replace(study.of([person]), sensing={}), person, at, self.condition.access)
        is_shown = instants(surveys["time"]) < past.answers_until  # A hidden survey's note would not be read.
        is_new = is_over & is_shown & study.is_answered[surveys.index] & ~is_remembered
        return Backlog(person, peers, records, [*(Moment(person, time, "") for time in surveys["time"][is_new]), now])
