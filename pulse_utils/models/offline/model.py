"""The offline model at work: choosing the next call, stopping, and answering."""

import math
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.special import expit, ndtr

from pulse_utils.agent.answer import SUBMIT, answer_form
from pulse_utils.agent.conversation import Briefing, Call, Conversation, Step
from pulse_utils.files import Json
from pulse_utils.measures.clock import PARTS_OF_DAY, WEEKDAYS, Floats, Ints
from pulse_utils.models.offline.diaries import Words
from pulse_utils.models.offline.weights import Weights
from pulse_utils.study.config import StudyConfig
from pulse_utils.tools.cache import recall
from pulse_utils.tools.get_daily_summary import DailySummary
from pulse_utils.tools.tool import OF_ANSWERS, Arguments, Evidence, Probe, ToolError
from pulse_utils.tools.toolbox import TOOLS, Toolbox

# It stops once the calls not yet made would, on average, change fewer than this share of the focus answers.
SETTLED_BELOW = 0.05
REASONS_GIVEN = 3
HISTORY = "get_receptivity_history"


@dataclass(frozen=True)
class Effect:
    """The mean and SD of what a call added to each output, over the training surveys in which it found anything."""

    mean: Floats
    sd: Floats


@dataclass
class OfflineModel:
    """Fitted `weights`, the `probes` that they were fitted to, and the `effects` that those had in training."""

    config: StudyConfig
    words: Words
    weights: Weights
    probes: list[Probe]
    effects: dict[Probe, Effect]

    async def run(self, toolbox: Toolbox, call: Call) -> None:
        """It needs only the numbers of a `call` on the `toolbox`, and those may be known already."""
        probe = next((one for one in self.probes if (one.tool, one.arguments) == (call.tool, call.arguments)), None)
        try:
            call.findings = shared_reading(toolbox, probe) if probe else reading(toolbox, call.tool, call.arguments)
            call.result = call.findings["text"]
        except ToolError as error:
            call.result, call.is_error = str(error), True

    async def reply(self, conversation: Conversation) -> Step:
        """The call that would help a `conversation` most, or else the answer."""
        briefing = conversation.briefing
        calls = [*briefing.evidence, *(call for step in conversation.steps for call in step.calls if call.findings)]
        findings = [call.findings or {} for call in calls]
        evidence = from_clock(briefing) | from_profile(briefing) | self.words.read(briefing.diary or "")
        for call, found in zip(calls, findings, strict=True):
            evidence |= found.get("evidence", {})
            if call.tool == HISTORY and briefing.diary:
                evidence |= self.words.read_earlier(conversation.scope.past.answers.diary)
        names, parts = self.weights.contributions(evidence)

        made = [(call.tool, call.arguments) for call in calls]
        recorded = next((found["recorded_today"] for found in findings if "recorded_today" in found), None)
        remaining = [
            probe
            for probe in self.effects
            if _could_find(probe, recorded, briefing.diary) and (probe.tool, probe.arguments) not in made
        ]
        outputs = self.weights.intercept + parts.sum(axis=0) + sum(self.effects[probe].mean for probe in remaining)
        call_id = f"call_{len(conversation.steps) + 1}"
        probe = None if conversation.is_last_turn else self._next(remaining, outputs)
        if probe:
            return Step(calls=[Call(id=call_id, tool=probe.tool, arguments=dict(probe.arguments))])
        return self._answer(call_id, outputs, names, parts)

    async def note(self, prompt: str) -> Step:
        """It reads no notes, so it writes none, whatever the `prompt`."""
        return Step()

    @cached_property
    def _focus(self) -> Ints:
        return np.array([self.weights.outputs.index(target) for target in self.config.focus_targets], int)

    def _next(self, remaining: list[Probe], outputs: Floats) -> Probe | None:
        """The summary first, which shows what has data. Then the call most likely to change an answer."""
        if not remaining or remaining[0].tool == "get_daily_summary":
            return next(iter(remaining), None)
        margin = np.abs(outputs[self._focus] - self.weights.threshold[self._focus])
        spreads = np.array([self.effects[probe].sd[self._focus] for probe in remaining]) + 1e-12
        if ndtr(-margin / np.sqrt((spreads**2).sum(axis=0))).mean() < SETTLED_BELOW:
            return None
        # The expected gain in being right, which favours a call that can move an answer far past its threshold.
        z = margin / spreads
        gain = spreads * (np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi) - z * ndtr(-z))
        return remaining[int(gain.sum(axis=1).argmax())]

    def _answer(self, call_id: str, outputs: Floats, names: list[str], parts: Floats) -> Step:
        n_targets = len(self.config.targets)
        probability, says_yes = expit(outputs[:n_targets]), outputs[:n_targets] > self.weights.threshold
        arguments: dict[str, Any] = {"reasoning": self._reasoning(says_yes, names, parts)}
        arguments |= dict(zip(self.config.targets, says_yes.tolist(), strict=True))
        for item, score in zip(self.config.scores, outputs[n_targets:], strict=True):
            arguments[item] = float(np.clip(round(score, 2), *self.config.items[item].bounds))
        arguments["confidence"] = round(float(np.where(says_yes, probability, 1 - probability)[self._focus].mean()), 3)
        probabilities = dict(zip(self.config.targets, probability.round(4).tolist(), strict=True))
        answer = answer_form(self.config).read(arguments, probabilities)
        return Step(calls=[Call(id=call_id, tool=SUBMIT, arguments=arguments)], answer=answer)

    def _reasoning(self, says_yes: np.ndarray, names: list[str], parts: Floats) -> str:
        sentences = ["Offline model, not a language model. Shifts in log-odds:"]
        for target, column in zip(self.config.focus_targets, self._focus, strict=True):
            strongest = np.argsort(-np.abs(parts[:, column]), kind="stable")[:REASONS_GIVEN]
            shifts = [
                f"{names[row]} {parts[row, column]:+.2f}" for row in strongest if abs(parts[row, column]) >= 0.005
            ]
            sentences.append(f"{target} {'yes' if says_yes[column] else 'no'} ({'; '.join(shifts) or 'no evidence'}).")
        if self.weights.untrained:
            sentences.append(f"No training survey had {', '.join(self.weights.untrained)}: those are uninformed.")
        return " ".join(sentences)


def reading(toolbox: Toolbox, tool: str, arguments: Arguments) -> Json:
    """A call's text, its evidence and the findings that a record keeps. A summary also tells what has data today."""
    result = toolbox.call(tool, **arguments)
    found = {"text": result.text, "evidence": TOOLS[tool].evidence(result.findings)}
    if isinstance(result.findings, DailySummary):
        found["recorded_today"] = [
            name for name, one in result.findings.days[0].streams.items() if one.status == "recorded"
        ]
    return found | {name: getattr(result.findings, name) for name in TOOLS[tool].recorded}


def shared_reading(toolbox: Toolbox, probe: Probe) -> Json:
    """The same for a `probe`, which fitting, predicting and other conditions all make. Peers differ by fold.

    A text can tell more of the surveys than its evidence does, so one that reads any switch is taken to read them all.
    """
    scope, read = toolbox.scope, partial(reading, toolbox, probe.tool, probe.arguments)
    if TOOLS[probe.tool].needs_peers:
        return read()
    about = [probe.tool, probe.arguments, list(scope.streams)]
    return recall(scope.cache, scope.past, about, OF_ANSWERS if probe.reads else (), read)


def _could_find(probe: Probe, recorded: list[str] | None, diary: str | None) -> bool:
    if probe.needs == "diary":
        return bool(diary)
    if probe.needs is None or recorded is None:
        return True
    return bool(recorded) if probe.needs == "sensing" else probe.needs in recorded


def from_clock(briefing: Briefing) -> Evidence:
    """There is no date or study day, since peers may have lived through the same weeks."""
    angle = briefing.hour * math.pi / 12
    evidence = {
        "hour (sine)": math.sin(angle),
        "hour (cosine)": math.cos(angle),
        "weekend": float(briefing.weekday >= 5),
    }
    evidence[WEEKDAYS[briefing.weekday]] = 1
    evidence[f"time of day {PARTS_OF_DAY[int(briefing.hour // 6)]}"] = 1
    return evidence


def from_profile(briefing: Briefing) -> Evidence:
    """A `briefing`'s profile as numbers, with an indicator for each word."""
    evidence: Evidence = {}
    for column, value in briefing.profile.items():
        try:
            number = float(value)
            if math.isfinite(number):
                evidence[f"profile {column}"] = number
        except ValueError:
            evidence |= {f"profile {column} {value!r}": 1} if value else {}
    return evidence
