"""The offline model at work: choosing the next call, stopping, and answering."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from scipy.special import expit, ndtr

from pulse_utils.agent.answer import SUBMIT, Answer
from pulse_utils.agent.conversation import Call, Conversation, Step
from pulse_utils.agent.offline.evidence import Evidence, from_clock, from_findings, from_profile
from pulse_utils.agent.offline.probes import Probe
from pulse_utils.agent.offline.weights import Weights
from pulse_utils.agent.offline.words import Words
from pulse_utils.study.config import StudyConfig
from pulse_utils.tools.clock import Floats, Ints
from pulse_utils.tools.queries.days import DailySummary
from pulse_utils.tools.toolbox import findings_type

# It stops once the calls not yet made would, on average, change fewer than this share of the focus answers.
SETTLED_BELOW = 0.05
REASONS_GIVEN = 3


@dataclass(frozen=True)
class Worth:
    """The mean and SD of what a call added to each output, over the training surveys in which it found anything."""

    mean: Floats
    sd: Floats


@dataclass
class Tally:
    """What one conversation has shown so far, kept between its turns."""

    conversation: Conversation
    evidence: Evidence
    findings: list[Any] = field(default_factory=list)


@dataclass
class OfflineModel:
    reads_findings: ClassVar[bool] = True

    config: StudyConfig
    words: Words
    weights: Weights
    worth: dict[Probe, Worth]
    _tally: Tally | None = None

    async def reply(self, conversation: Conversation) -> Step:
        briefing = conversation.briefing
        if self._tally is None or self._tally.conversation is not conversation:
            told = from_clock(briefing) | from_profile(briefing) | self.words.read(briefing.diary or "")
            self._tally = Tally(conversation, told)
        evidence, findings = self._tally.evidence, self._tally.findings
        calls = [*briefing.evidence, *(call for step in conversation.steps for call in step.calls if call.findings)]
        for call in calls[len(findings) :]:
            findings.append(findings_type(call.tool).model_validate(call.findings))
            evidence |= from_findings(findings[-1])
        names, parts = self.weights.contributions(evidence)

        made = {(call.tool, frozenset(call.arguments.items())) for call in calls}
        recorded = _recorded_today(findings)
        remaining = [
            probe
            for probe in self.worth
            if _could_find(probe, recorded, briefing.diary) and (probe.tool, frozenset(probe.arguments)) not in made
        ]
        outputs = self.weights.intercept + parts.sum(axis=0) + sum(self.worth[probe].mean for probe in remaining)
        call_id = f"call_{len(conversation.steps) + 1}"
        if not conversation.is_last_turn and (probe := self._next(remaining, outputs)):
            return Step(calls=[Call(id=call_id, tool=probe.tool, arguments=dict(probe.arguments))])
        return self._answer(call_id, outputs, names, parts)

    async def reflect(self, prompt: str, answer: Answer) -> Step:
        said = (f"{target} {'yes' if answer.binary[target] else 'no'}" for target in self.config.focus_targets)
        return Step(text=f"Predicted {', '.join(said)}.")

    async def summarise(self, prompt: str) -> Step:
        return Step(text="Only the count of feedback is kept, since the offline model reads no notes.")

    @cached_property
    def _focus(self) -> Ints:
        return np.array([self.weights.outputs.index(target) for target in self.config.focus_targets], int)

    def _next(self, remaining: list[Probe], outputs: Floats) -> Probe | None:
        """The summary first, which shows what has data. Then the call most likely to change an answer."""
        if not remaining or remaining[0].tool == "get_daily_summary":
            return next(iter(remaining), None)
        margin = np.abs(outputs[self._focus] - self.weights.threshold[self._focus])
        spreads = np.array([self.worth[probe].sd[self._focus] for probe in remaining]) + 1e-12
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
        return Step(calls=[Call(id=call_id, tool=SUBMIT, arguments=arguments)], probabilities=probabilities)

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


def _recorded_today(findings: list[Any]) -> list[str] | None:
    """None until there is a summary to tell."""
    for summary in findings:
        if type(summary) is DailySummary:
            return [stream for stream, found in summary.days[0].streams.items() if found.status == "recorded"]
    return None


def _could_find(probe: Probe, recorded: list[str] | None, diary: str | None) -> bool:
    if probe.needs == "diary":
        return bool(diary)
    if probe.needs is None or recorded is None:
        return True
    return bool(recorded) if probe.needs == "sensing" else probe.needs in recorded
