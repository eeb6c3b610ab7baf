"""The tools for one person at one moment, for another program's model to use."""

from pulse_utils.agent import load_condition
from pulse_utils.agent.agent import brief
from pulse_utils.agent.conditions import SWITCHES, condition_files
from pulse_utils.runs.live.predict import USED_BY_TOOLS
from pulse_utils.runs.settings import Parameters, say_unused
from pulse_utils.runs.setup import Setup
from pulse_utils.study.splits import eligible_participants
from pulse_utils.tools import Past, Toolbox

OF_THE_LOOP = {"memory", "votes", "moments", "opening"}  # switches that no tool reads


def toolbox_to_serve(study: str, participant: str, at: str, parameters: Parameters) -> tuple[Toolbox, str]:
    """An agent's tools for a `participant` `at` a moment, under the same `parameters`, and instructions.

    Nothing is labelled with the condition's name, so any switch may change.
    """
    everyone: Parameters = {"min_surveys": 1}
    setup = Setup(**everyone | parameters | {"study": study})
    setup = setup.under(setup.settings.condition)
    setup.studies.refuse_doubtful_times()
    say_unused("pulse serve", parameters, USED_BY_TOOLS - OF_THE_LOOP)
    settings, setup.sends_text = setup.settings, True  # The client may be a remote model.
    named = load_condition(settings.condition) if settings.condition in condition_files() else setup.condition()
    condition = named.model_copy(update=settings.pick(*set(SWITCHES) - OF_THE_LOOP)).resolved(setup.tool_names)
    agent = setup.agent(condition, set(eligible_participants(setup.peer_study, settings.min_surveys)) - {participant})
    past = Past(agent.study, participant, at, condition.access)
    agent.peers.streams |= set(past.available)  # There is one moment, so no cache to keep.
    toolbox = condition.toolbox(past, agent.peers, "", agent.extra_tools)
    told = agent.instructions("serve", toolbox, settings.max_turns)
    return toolbox, f"{brief(past, '').times}\n\n{told}"  # A client may show only the beginning.
