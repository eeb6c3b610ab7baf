"""The one loop: ask the model, run its calls, and stop at a valid answer or a named failure."""

from typing import Literal

import anyio
from mcp import Client
from mcp.types import TextContent

from pulse_utils.agent.answer import SUBMIT, Answer, AnswerForm
from pulse_utils.agent.conversation import Call, Conversation, Model, Step
from pulse_utils.agent.prompts import render
from pulse_utils.tools.scope import ToolError

Status = Literal["ok", "invalid_answer", "turn_cap", "refusal", "context_window", "rejected"]
MAX_REPAIRS = 2


async def investigate(
    model: Model, conversation: Conversation, tools: Client, form: AnswerForm, at_the_tools: anyio.Lock
) -> tuple[Status, Answer | None]:
    repairs = 0
    while True:
        step = await model.reply(conversation)
        conversation.steps.append(step)
        if step.stop == "refusal" or step.stop == "context_window" or step.stop == "rejected":
            return step.stop, None
        if answer := _submitted(step, form):
            return "ok", answer

        needs_repair = step.stop == "cut_off" or not step.calls or any(call.tool == SUBMIT for call in step.calls)
        repairs += needs_repair
        if repairs > MAX_REPAIRS or len(conversation.steps) == conversation.max_turns:
            return "invalid_answer" if needs_repair else "turn_cap", None

        async with at_the_tools:
            await _run_calls(step, [tool.name for tool in conversation.tools], tools)
        if conversation.is_last_turn or not step.calls:
            step.reminder = render("reminder", last_turn=conversation.is_last_turn)


def _submitted(step: Step, form: AnswerForm) -> Answer | None:
    """The step's first valid answer. An invalid one gets its faults as its result."""
    for call in step.calls:
        if call.tool == SUBMIT and call.is_whole:
            try:
                return form.read(call.arguments, step.probabilities)
            except ToolError as error:
                call.result, call.is_error = str(error), True
    return None


async def _run_calls(step: Step, offered: list[str], tools: Client) -> None:
    for call in step.calls:
        if not call.is_whole:
            call.result, call.is_error = render("cut_off"), True
        elif call.tool not in offered:
            call.result, call.is_error = render("no_such_tool", offered=offered), True
        elif call.tool != SUBMIT:
            await run_call(call, tools)


async def run_call(call: Call, tools: Client) -> Call:
    result = await tools.call_tool(call.tool, call.arguments)
    call.result = "\n".join(block.text for block in result.content if isinstance(block, TextContent))
    call.is_error, call.findings = result.is_error, result.structured_content
    return call
