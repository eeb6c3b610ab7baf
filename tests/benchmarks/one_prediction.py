"""A scripted prediction that calls each tool once, one to a turn, at a participant's 70th survey."""

import json
import sys

import anyio
from mcp import Client, StdioServerParameters

from pulse_utils.agent import load_condition
from pulse_utils.agent.agent import Agent, Moment
from pulse_utils.agent.conversation import Call, Step
from pulse_utils.agent.memory import Memory
from pulse_utils.agent.prompts import Prompts
from pulse_utils.models.backend import ModelSettings
from pulse_utils.models.language import LanguageModel
from pulse_utils.runs import Experiment
from pulse_utils.study import save_study, simulate
from pulse_utils.tools import PeerPool
from tests.benchmarks.measure import median_ms
from tests.support.messages_server import MessagesServer, one_at_a_time, reply, submit

EVIDENCE = "As long as it may be. " * 27


def cohort():
    """With the person who has the most streams, and so the longest results."""
    study = simulate(n_people=16, n_days=35).study
    people = [person for person in study.participants["participant_id"] if len(study.surveys_of(person)) >= 70]
    return study, max(
        people, key=lambda person: sum(study.events_of(person, name) is not None for name in study.sensing)
    )


def briefed_size(scratch):
    """The model answers at once, as it is asked to unless a tool could change its answer."""
    return input_size(scratch, "auto_briefed", at_once)


def at_once(request):
    return reply(submit(evidence=EVIDENCE)) if "tools" in request else one_at_a_time(request)


def input_size(scratch, condition="auto_multi", policy=one_at_a_time):
    study, person = cohort()
    with MessagesServer() as server:
        server.policy = policy
        experiment = Experiment(study, participants=person, max_surveys=70, output_dir=scratch, **server.settings)
        *_, record = experiment.run(condition, progress=False).records()
    requests = server.requests[-record.usage.requests :]
    sizes = [len(json.dumps(request, ensure_ascii=False)) / 4 for request in requests]
    shared = len(json.dumps([requests[0]["tools"], requests[0]["system"]], ensure_ascii=False)) / 4
    n_turns = len(record.steps)
    new = sizes[n_turns - 1] + sum(sizes[n_turns:])
    return (
        f"{sum(sizes):,.0f} tokens in {len(requests)} requests. Not a repeat within the prediction: {new:,.0f}, "
        f"of which {shared:,.0f} are the tools and system prompt that every survey shares, which leaves "
        f"{new - shared:,.0f}. "
        f"The results have {sum(len(call.result) for call in record.calls):,} characters."
    )


async def scripted(request):
    """The scripted server's replies, with no HTTP and no wait."""
    (block,) = (one(request) if callable(one) else one for one in one_at_a_time(request)["content"])
    if block["type"] == "text":
        return Step(text=block["text"])
    return Step(calls=[Call(id="call", tool=block["name"], arguments=block["input"])], blocks=[block])


def own_time(scratch):
    study, person = cohort()
    save_study(study, scratch / "study")
    peers = PeerPool(study, set(study.participants["participant_id"]) - {person})
    agent = Agent(study, load_condition("auto_multi"), peers, Prompts(study.config))
    model = LanguageModel(ModelSettings(model="scripted"), scripted)
    surveys = list(study.surveys_of(person).itertuples())

    def predict(survey):
        return anyio.run(agent.predict, model, Moment(person, survey.time, survey.diary), Memory())

    calls = [predict(survey) for survey in surveys[:65]][-1].calls
    ours = median_ms(predict, surveys[65:75])

    async def through_a_new_server(survey):
        command = ["-m", "pulse_utils", "serve", str(scratch / "study"), "--participant", person]
        async with Client(
            StdioServerParameters(command=sys.executable, args=[*command, "--at", survey.time.isoformat()])
        ) as client:
            for call in calls:
                assert not (await client.call_tool(call.tool, call.arguments)).is_error

    theirs = median_ms(lambda survey: anyio.run(through_a_new_server, survey), surveys[68:71])
    return (
        f"{ours:.0f} ms, and {theirs:,.0f} ms with a stdio server for each prediction: {theirs / ours:.0f} times less."
    )
