"""The names of the metrics. Each ends in its unit."""

from pulse_utils.study.streams import KINDS, Stream

NOUNS = {"screen": "unlock", "apps": "session", "keyboard": "session"}
GPS_METRICS = ("distance_km", "home_minutes", "located_minutes", "location_variance")
LAST_NIGHT = "last_night_sleep_minutes"
# Every activity recogniser reports these, so their absence is a zero. Any other kind counts once it has been recorded.
ALWAYS_REPORTED = {"motion": ("stationary", "walking", "running")}


def noun(stream: str) -> str:
    return NOUNS.get(stream, "episode")


def kind_metrics(stream: str, kind: str) -> dict[str, str]:
    """The metrics of one kind of episode, each with what it measures: `minutes` or `count`."""
    if stream not in KINDS:
        return {f"{stream}_{kind}_minutes": "minutes"}
    measures = ["count"] if kind == "message" else ["minutes", "count"] if stream == "social" else ["minutes"]
    return {f"{kind}_{measure}": measure for measure in measures}


def metric_names(stream: str, spec: Stream) -> list[str]:
    """A stream's metrics, its main one first. Kinds that only the data can name are left out."""
    if stream == "gps":
        return list(GPS_METRICS)
    values = [f"{stream}_{column}" for column in spec.values]
    if spec.shape == "samples":
        return values
    kinds = [name for kind in KINDS.get(stream, ()) for name in kind_metrics(stream, kind)]
    if stream == "motion":
        return sorted(kinds, key=lambda name: name != "walking_minutes")
    return [f"{stream}_minutes", f"{stream}_{noun(stream)}s", *values, *kinds]


def stream_of(metric: str, streams: dict[str, Stream]) -> str | None:
    named = [name for name, spec in streams.items() if metric in metric_names(name, spec)]
    labelled = [
        name
        for name, spec in streams.items()
        if spec.label and name not in KINDS and metric.startswith(f"{name}_") and metric.endswith("_minutes")
    ]
    return next(iter(named + labelled), None)
