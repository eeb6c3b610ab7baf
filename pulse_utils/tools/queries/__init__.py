"""The eight tools. A function's signature is the tool's schema, and its docstring is what a model reads."""

from collections.abc import Callable
from typing import Any

from pulse_utils.tools.queries.baseline import compare_to_baseline
from pulse_utils.tools.queries.days import get_behavioral_timeline, get_daily_summary
from pulse_utils.tools.queries.history import get_receptivity_history
from pulse_utils.tools.queries.peer_cases import find_peer_cases
from pulse_utils.tools.queries.raw_events import query_raw_events
from pulse_utils.tools.queries.sensing import query_sensing
from pulse_utils.tools.queries.similar_days import find_similar_days
from pulse_utils.tools.scope import Result

TOOLS: dict[str, Callable[..., Result[Any]]] = {
    "get_daily_summary": get_daily_summary,
    "get_behavioral_timeline": get_behavioral_timeline,
    "query_sensing": query_sensing,
    "query_raw_events": query_raw_events,
    "compare_to_baseline": compare_to_baseline,
    "get_receptivity_history": get_receptivity_history,
    "find_similar_days": find_similar_days,
    "find_peer_cases": find_peer_cases,
}
