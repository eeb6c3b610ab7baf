"""When each row's survey was opened."""

import pandas as pd

from pulse_utils.errors import PulseError
from pulse_utils.importers.answers import cleaned
from pulse_utils.importers.mapping import Mapping
from pulse_utils.study.config import is_timezone
from pulse_utils.study.reading import Columns


def opening_times(table: Columns, mapping: Mapping, written_in: str, own_zones: pd.Series) -> pd.Series:
    """NaT for a row with no time, such as a prompt that was never answered."""
    for name in mapping.time:
        if name not in table and name.endswith("_timestamp"):
            raise PulseError(
                f"{table.place}, header row: there is no {name} column. In REDCap, tick 'Export survey identifier "
                "field and survey timestamp fields' (exportSurveyFields=true in its API), and export again."
            )
    if written_in != "participant" and not is_timezone(written_in):
        raise PulseError(
            f"{table.place}: the file does not say which zone its times are in, and it is the server's or the "
            "account's. Set `times_are_in` to an IANA name such as America/Denver, or to participant."
        )
    name, text = " and ".join(mapping.time), cleaned(table, mapping.time[0], mapping)
    for more in mapping.time[1:]:
        # A spreadsheet may keep a date as its midnight.
        text = (text.str.replace(r"[ T]00:00(:00)?$", "", regex=True) + " " + cleaned(table, more, mapping)).str.strip()
    if mapping.offset_s:
        written_in = "UTC"  # The times are the wall clock's, though they look like Unix times.
    zones = own_zones if written_in == "participant" else pd.Series(written_in, own_zones.index, "str")
    times = table.with_columns({name: text}).time(name, zones, required=False)
    if mapping.offset_s:
        offsets = table.where(times.notna()).number(mapping.offset_s, -50_400, 50_400, required=True)
        times -= pd.to_timedelta(offsets.reindex(times.index, fill_value=0), unit="s")
    return times - mapping.takes if mapping.time_means == "submitted" else times
