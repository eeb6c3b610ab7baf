"""AWARE's tables, with everyone and both platforms mixed. RAPIDS, niimpy and AWARE Micro write dialects of them."""

from collections.abc import Callable

import pandas as pd

from pulse_utils.errors import PulseError
from pulse_utils.importers.aware import streams
from pulse_utils.importers.aware.export import TABLES, Export, files_of
from pulse_utils.importers.job import Job


def import_aware(job: Job) -> None:
    export = Export(job, files := files_of(job), {})
    if not set(files) - {"devices"}:
        raise PulseError(
            f"{job.source}: no file is named for one of AWARE's tables ({', '.join(TABLES)}). Rename them."
        )
    export.read_devices()
    export.in_batches(streams.add_motion)  # first, since its tables show which phones are iPhones
    seen_as = export.seen_as

    def add_one(part: Job, add: Callable[[Export], None]) -> list[pd.DataFrame]:
        own = Export(part, files, seen_as)
        own.in_batches(add)
        return own.firsts

    adders = [streams.add_screen_and_apps, streams.add_gps, streams.add_keyboard, streams.add_light, streams.add_social]
    export.firsts += [rows for found in job.in_parts(add_one, adders) for rows in found]
    export.note_platforms()
