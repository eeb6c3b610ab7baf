"""The one loop: ask the model, run its calls, and stop at a valid answer or a named failure."""

from typing import Literal

from pulse_utils.agent.answer import SUBMIT, Answer, AnswerForm
from pulse_utils.agent.calling import RunCall
from pulse_utils.agent.conversation import Conversation, Model, Step
from pulse_utils.agent.prompts import Prompts
from pulse_utils.tools import ToolError

Status = Literal["ok", "invalid_answer", "turn_cap", "refusal", "context_window", "rejected"]
MAX_REPAIRS = 2


async def investigate(
    model: Model, conversation: Conversation, run: RunCall, form: AnswerForm, prompts: Prompts
) -> tuple[Status, Answer | None]:
    """Ask the `model` for turns of a `conversation`, and `run` its calls, until the `form` has an answer.

    The `prompts` word each repair. It returns how it ended, and the answer if there is one.
    """
    offered, repairs = [tool.name for tool in conversation.tools], 0
    while True:
        step = await model.reply(conversation)
        conversation.steps.append(step)
        if step.stop != "complete" and step.stop != "cut_off":
            return step.stop, None
        answer = step.answer or _submitted(step, form)
        if answer:
            return "ok", answer

        needs_repair = step.stop == "cut_off" or not step.calls or any(call.tool == SUBMIT for call in step.calls)
        repairs += needs_repair
        if repairs > MAX_REPAIRS or len(conversation.steps) == conversation.max_turns:
            return "invalid_answer" if needs_repair else "turn_cap", None

        for call in step.calls:
            if not call.is_whole:
                call.result, call.is_error = prompts.render("cut_off"), True
            elif call.tool not in offered:
                call.result, call.is_error = prompts.render("no_such_tool", offered=offered), True
            elif call.tool != SUBMIT:
                await run(call)
        reminders = [prompts.render("call_as_text")] if step.has_call_as_text else []
        if conversation.is_last_turn or not (step.calls or reminders):
            reminders.append(prompts.render("reminder", last_turn=conversation.is_last_turn))
        step.reminder = "\n\n".join(reminders)


def _submitted(step: Step, form: AnswerForm) -> Answer | None:
    """The step's first valid answer. An invalid one gets its faults as its result."""
    for call in step.calls:
        if call.tool == SUBMIT and call.is_whole:
            try:
                return form.read(call.arguments)
            except ToolError as error:
                call.result, call.is_error = str(error), True
    return None
