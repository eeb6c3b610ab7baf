"""The calls whose results a structured condition is handed in its prompt."""

from typing import Any

from pulse_utils.agent.conditions import Condition
from pulse_utils.agent.conversation import Call
from pulse_utils.tools import Past
from pulse_utils.tools.features.metrics import LAST_NIGHT, metric_names


def handed_calls(condition: Condition, tools: list[str], past: Past, diary: str) -> list[Call]:
    if condition.agentic:
        return []
    everything = _everything(past, diary) if condition.evidence == "everything" else {}
    return [Call(id=tool, tool=tool, arguments=given) for tool in tools for given in everything.get(tool, [{}])]


def _everything(past: Past, diary: str) -> dict[str, list[dict[str, Any]]]:
    """Each tool on every stream, metric and mode that has data. One that is not named here takes its defaults."""
    metrics = [metric for stream in past.available for metric in metric_names(stream, past.streams[stream])]
    modes = {"sensing": past.available, "text": diary and past.access.diary}
    return {
        "get_daily_summary": [{"lookback_days": 7}],
        "query_sensing": [{"modality": stream, "hours_before": 24} for stream in past.available],
        "query_raw_events": [{"modality": stream} for stream in past.available],
        "compare_to_baseline": [{"metric": metric} for metric in [LAST_NIGHT, *metrics] if metrics],
        "find_peer_cases": [{"search_mode": mode} for mode, can_match in modes.items() if can_match],
    }
