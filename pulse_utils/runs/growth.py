"""A study that grows under a run: telling rows that came late from rows that were changed.

A run keeps a hash of each row that it has seen, with the time from which it counts, and never the row itself.
"""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime

import numpy as np
import pandas as pd

from pulse_utils.errors import PulseError, warn
from pulse_utils.measures.clock import MICROSECOND, Ints, as_datetime, instant, instants
from pulse_utils.runs.folder import RunWriter
from pulse_utils.study import Study
from pulse_utils.study.items import RESPONSIVE
from pulse_utils.study.twins import ends_of
from pulse_utils.tools import Access


@dataclass(frozen=True)
class Growth:
    """What a `run` has seen of a `study`, as far as its condition has `access`."""

    run: RunWriter
    study: Study
    access: Access

    def check(self) -> dict[str, pd.DataFrame]:
        """Refuse changes to what records were made from, and warn of late rows. Gives each person's rows now."""
        found, late = {}, Counter[str]()
        for person in filter(self.run.n_records, self.run.manifest.split[0]["evaluated"]):
            found[person], late[person] = self._compared(person)
        if late.total():
            warn(
                f"{self.run.folder.name}: {late.total():,} rows of {len(+late)} people came after their time had "
                "been predicted. Those records stand, and were made without them."
            )
        return found

    def late_surveys(self, person: str) -> set[datetime]:
        """The times of a `person`'s surveys that came after later ones had been predicted."""
        rows, _ = self._compared(person)
        times = rows.loc[rows["is_late"] & (rows["table"] == "surveys"), "time"]
        return {as_datetime(time + 1) for time in times.tolist()}

    def _compared(self, person: str) -> tuple[pd.DataFrame, int]:
        """The person's rows now, and how many late ones are new to the run.

        A row `is_late` if it came after its time had been predicted, at this import or an earlier one.
        """

        def refusal(cause: str) -> PulseError:
            return PulseError(
                f"{self.run.folder}: the data changed{cause}. Restore that, choose a new run_name, or give up their "
                f"records by moving {self.run.path_of(person)} away."
            )

        then = self.run.seen(person)
        if person not in set(self.study.participants["participant_id"]):
            raise refusal(f". {person} has records, and is not in the study")
        if then is None:
            raise refusal(f", and the file of {person} in seen/ is lost")
        now, last = self.rows_of(person), instant(max(record.time for record in self.run.records(person)))
        used = then[(then["time"] < last) & ~then["is_open"]]
        # A prompt may be opened, or a survey finished, after an export. No record saw those answers.
        is_there = used["hash"].isin(now["hash"]) | used["hash"].isin(self._answers(person, are_given=False)["hash"])
        lost = used[~is_there].groupby(["table", "begins"]).size().groupby("table").max()
        if len(lost):
            rows = ", ".join(f"{n:,} in {table}" for table, n in lost.items())
            raise refusal(f". The records of {person} were made from rows that have been changed or removed ({rows})")
        was_in_time = now["hash"].isin(then.loc[~then["is_late"], "hash"])
        now["is_late"] = ~was_in_time & now["begins"] & (now["time"] < last)
        return now, int((now["is_late"] & ~now["hash"].isin(then["hash"])).sum())

    def rows_of(self, person: str) -> pd.DataFrame:
        """A `person`'s rows. A survey or an episode counts twice: once as it `begins`, and once whole, when it is over.

        What an import may have cut short `is_open`, and a later import may change it.
        """
        study, access = self.study, self.access
        config, about = study.config, study.person(person)
        cells = study.profile(person) | {name: about[name] for name in ("timezone", "platform")}
        given = pd.DataFrame([(name, value) for name, value in cells.items() if value])
        parts = [_hashed("participants", given, np.zeros(len(given), np.int64))]

        surveys = study.surveys_of(person)
        diary = ["diary"] if access.diary else []
        begun = instants(surveys["time"]) - 1  # A survey's own prediction has seen it begin.
        parts.append(_hashed("surveys", study.moments.loc[surveys.index, ["time", *diary]], begun))
        parts.append(self._answers(person))

        for name, stream in access.visible_streams(config).items():
            rows = study.events_of(person, name)
            if rows is None:
                continue
            whole = rows[list(stream.column_types(name))]
            if stream.shape == "daily":
                parts.append(_hashed(name, whole, instants(stream.daily_known_from(rows, about["timezone"]))))
            elif stream.shape == "samples":
                parts.append(_hashed(name, whole, instants(rows["time"]) + stream.span // MICROSECOND))
            else:
                parts.append(_hashed(name, whole.drop(columns=["end", *stream.values]), instants(rows["start"])))
                ended = instants(rows["retracted_at"].fillna(rows["end"]))
                is_open = (ended == ended.max()) | rows["retracted_at"].notna().to_numpy()
                parts.append(_hashed(name, whole, ended, begins=False).assign(is_open=is_open))
        return pd.concat(parts, ignore_index=True).assign(is_late=False)

    def _answers(self, person: str, are_given: bool = True) -> pd.DataFrame:
        """Unless they `are_given`, the rows are those that the surveys had before anyone answered them."""
        config, surveys = self.study.config, self.study.surveys_of(person)
        over = ends_of(surveys)
        if config.responsive_within:
            over = over.mask(surveys["opened_at"].isna(), surveys["time"] + config.responsive_within)
        if not are_given:
            surveys = surveys.assign(**dict.fromkeys(config.variables.keys() - {RESPONSIVE}, np.nan), diary="")
        answers = surveys[["time", *["diary"] * self.access.diary, *self.access.visible_items(config)]]
        return _hashed("surveys", answers, instants(over.astype(surveys["time"].dtype)) - 1, begins=False)


def _hashed(table: str, rows: pd.DataFrame, times: Ints, begins: bool = True) -> pd.DataFrame:
    hashes = pd.util.hash_pandas_object(rows, index=False).to_numpy()
    return pd.DataFrame({"table": table, "time": times, "hash": hashes, "begins": begins, "is_open": False})
