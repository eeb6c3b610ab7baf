"""AWARE's tables, with everyone and both platforms mixed. RAPIDS, niimpy and AWARE Micro write dialects of them."""

from pulse_utils.errors import PulseError
from pulse_utils.importers.aware import streams
from pulse_utils.importers.aware.export import TABLES, Export
from pulse_utils.importers.job import Job


def import_aware(job: Job) -> None:
    export = Export(job)
    if not set(export.files) - {"devices"}:
        raise PulseError(
            f"{job.source}: no file is named for one of AWARE's tables ({', '.join(TABLES)}). Rename them."
        )
    streams.add_motion(export)  # first, since its tables show which phones are iPhones
    screen = streams.add_screen(export)
    streams.add_apps(export, screen)
    for add in (streams.add_gps, streams.add_keyboard, streams.add_light, streams.add_social):
        add(export)
    export.note_platforms()
