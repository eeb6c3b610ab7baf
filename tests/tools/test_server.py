import sys

import anyio
import pytest
from mcp import Client, StdioServerParameters

from pulse_utils.runs.live.serve import toolbox_to_serve
from pulse_utils.study import save_study
from pulse_utils.tools import Past, PeerPool, Toolbox, make_server
from tests.support.messages_server import NEEDED_ARGUMENTS
from tests.support.studies import changed

ARGUMENTS = {
    "get_daily_summary": ["days_ago", "lookback_days"],
    "get_behavioral_timeline": ["days_ago", "segment_hours"],
    "query_sensing": ["modality", "hours_before", "hours_duration", "granularity"],
    "query_raw_events": ["modality", "hours_before", "hours_duration", "max_events"],
    "compare_to_baseline": ["metric", "hours_before"],
    "get_receptivity_history": ["lookback_days"],
    "find_similar_days": ["top_k"],
    "find_peer_cases": ["search_mode", "query", "top_k"],
}


def test_a_real_client_over_stdio_lists_and_calls_all_eight_tools(cohort, tmp_path):
    save_study(cohort, tmp_path / "study")
    at = cohort.surveys_of("P001")["time"].iloc[-1]
    command = ["-m", "pulse_utils", "serve", str(tmp_path / "study"), "--participant", "P001", "--at", at.isoformat()]

    async def talk():
        # The client checks each result against the tool's output schema.
        async with Client(StdioServerParameters(command=sys.executable, args=command)) as client:
            listed = (await client.list_tools()).tools
            results = {
                tool.name: await client.call_tool(tool.name, NEEDED_ARGUMENTS.get(tool.name, {})) for tool in listed
            }
            return listed, results, await client.call_tool("find_similar_days", {"topk": 1}), client.instructions

    listed, results, mistake, instructions = anyio.run(talk)
    assert {tool.name: list(tool.input_schema["properties"]) for tool in listed} == ARGUMENTS
    peers = PeerPool(cohort, cohort.participants["participant_id"][1:])
    direct = Toolbox(Past(cohort, "P001", at), peers, streams=peers.streams)
    for tool, result in results.items():
        expected = direct.call(tool, **NEEDED_ARGUMENTS.get(tool, {}))
        assert result.content[0].text == expected.text
        assert result.structured_content == {"text": expected.text}
    assert all(words in instructions for words in ("pa_state", "never zero", "It is day 6"))
    assert mistake.is_error
    assert "Did you mean top_k" in mistake.content[0].text


@pytest.mark.parametrize("peer_diaries", [True, False])
def test_nothing_is_served_but_the_text(cohort, tmp_path, peer_diaries):
    whose = cohort.surveys["participant_id"].eq("P001").map({True: "mine", False: "theirs"})
    diary = "A day of " + whose + ", ann@example.org. " + "More of it. " * 20 + "The secret."
    save_study(changed(cohort, surveys=cohort.surveys.assign(diary=diary)), tmp_path)
    at = cohort.surveys_of("P001")["time"].iloc[-1].isoformat()
    toolbox, _ = toolbox_to_serve(str(tmp_path), "P001", at, {"peer_diaries": peer_diaries})
    calls = {
        "get_receptivity_history": {},
        "find_similar_days": {},
        "find_peer_cases": {"query": "secret", "search_mode": "text"},
    }

    async def talk():
        async with Client(make_server(toolbox)) as client:
            return [await client.call_tool(*call) for call in calls.items()]

    served = "".join(result.model_dump_json() for result in anyio.run(talk))
    assert "A day of mine" in served and ("A day of theirs" in served) == peer_diaries
    assert "secret" not in served and "example.org" not in served
