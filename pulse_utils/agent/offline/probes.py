"""The tool calls that the offline model knows how to use."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from pulse_utils.agent.conditions import Condition
from pulse_utils.study.streams import BUILT_IN, Stream
from pulse_utils.tools.features.metrics import LAST_NIGHT, metric_names

# The streams that show what someone is doing at this moment.
MOMENTARY = ("screen", "motion", "social", "gps")


@dataclass(frozen=True)
class Probe:
    """One call. It can find something only if the stream, or the `diary`, that it `needs` has data."""

    tool: str
    arguments: tuple[tuple[str, Any], ...] = ()
    needs: str | None = None


def _probe(tool: str, needs: str | None = None, **arguments: Any) -> Probe:
    return Probe(tool, tuple(arguments.items()), needs)


BY_SENSING = _probe("find_peer_cases", "sensing", search_mode="sensing")


def list_probes(condition: Condition, tools: Collection[str], streams: dict[str, Stream]) -> list[Probe]:
    """A structured condition has only the calls that its prompt holds."""
    if not condition.agentic and condition.evidence == "summary":
        # Without a diary, the default search is the agent's by sensing, whose findings can then be shared.
        is_by_sensing = bool(streams) and not condition.diary
        return [BY_SENSING if tool == BY_SENSING.tool and is_by_sensing else _probe(tool) for tool in tools]
    probes = [
        _probe("get_daily_summary"),
        _probe("get_behavioral_timeline", "sensing"),
        _probe("compare_to_baseline", "sensing", metric=LAST_NIGHT),
        BY_SENSING,
    ]
    probes = probes if streams else []
    if condition.diary:
        probes.append(_probe("find_peer_cases", "diary", search_mode="text"))
    if condition.own_history != "none":
        probes += [_probe("get_receptivity_history"), *([_probe("find_similar_days", "sensing")] if streams else [])]
    for name, spec in streams.items():
        probes += [
            _probe("compare_to_baseline", name, metric=metric)
            for metric in metric_names(name, spec)[: 2 if name == "gps" else 1]
            if name != "sleep"
        ]
        if name in MOMENTARY or name not in BUILT_IN:
            probes.append(_probe("query_sensing", name, modality=name, hours_before=1))
        if name in ("motion", "social"):
            probes.append(_probe("query_raw_events", name, modality=name, max_events=1))
    return [probe for probe in probes if probe.tool in tools]
