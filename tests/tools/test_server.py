import sys

import anyio
from mcp import Client, StdioServerParameters

from pulse_utils.study import save_study
from pulse_utils.tools import Past, PeerPool, Toolbox
from tests.support.messages_server import NEEDED_ARGUMENTS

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
        assert result.structured_content == {"text": expected.text, **expected.findings.model_dump()}
    assert all(words in instructions for words in ("pa_state", "get_receptivity_history", "It is day 6"))
    assert mistake.is_error
    assert "Did you mean top_k" in mistake.content[0].text
