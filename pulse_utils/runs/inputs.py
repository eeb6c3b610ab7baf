"""What any prediction starts from: the study, the model, and the user's own prompts and tools."""

import re
from collections.abc import Collection
from copy import copy
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from pulse_utils.agent import Condition, load_condition
from pulse_utils.agent.agent import Agent
from pulse_utils.agent.conditions import SWITCHES
from pulse_utils.agent.conversation import Model
from pulse_utils.agent.prompts import Prompts
from pulse_utils.errors import PulseError, suggest, warn
from pulse_utils.models import backend_for
from pulse_utils.models.backend import Training
from pulse_utils.models.masking import Masker
from pulse_utils.own_code import OwnCode
from pulse_utils.project import project_root
from pulse_utils.provenance import text_digest
from pulse_utils.runs.folder import METHOD, OWN
from pulse_utils.runs.settings import parse_settings, settings_under
from pulse_utils.study import Study, load_study
from pulse_utils.study.synthetic import SIZES
from pulse_utils.tools import Access, PeerPool
from pulse_utils.tools.extra import extra_tool
from pulse_utils.tools.tool import Tool
from pulse_utils.workers import Workers


class Inputs:
    """None of the user's code is run until a prediction needs it."""

    def __init__(self, study: str | Path | Study = "demo", **parameters: Any) -> None:
        self.settings = settings = parse_settings(parameters | ({} if isinstance(study, Study) else {"study": study}))
        if settings.signal != 1 and (isinstance(study, Study) or settings.study not in SIZES):
            raise PulseError(f"signal shapes only the synthetic cohorts ({', '.join(SIZES)}). Leave it out.")
        if not isinstance(study, Study):
            study = load_study(study, seed=settings.seed, signal=settings.signal)
        name = study.config.name
        if settings.state_rule not in (None, study.config.state_rule):
            study = replace(study, config=study.config.model_copy(update={"state_rule": settings.state_rule}))
            name += f"-{settings.state_rule}"
        self.study = study
        self.output_dir = Path(settings.output_dir or project_root() / "outputs" / folder_name(name)).expanduser()
        self.backend, self.workers = backend_for(settings), Workers(settings.workers, settings.scheduler)
        self.prompts = Prompts(study.config, settings.prompts)
        self.tool_files = [OwnCode("extra_tools", given) for given in settings.extra_tools or ()]
        self.tool_names = [code.name for code in self.tool_files]
        # A model on this machine is sent nothing, and reads no text.
        self.sends_text = self.backend.is_remote or settings.dry_run

        targets = study.config.targets
        for target in set(settings.opportunity or ()) - set(targets):
            raise PulseError(f"opportunity: {target} is not a binary target of this study. {suggest(target, targets)}")
        self.opportunity = settings.opportunity or study.config.opportunity

    @cached_property
    def mask(self) -> Masker | None:
        return Masker(self.settings.terms()) if self.settings.mask and self.sends_text else None

    @cached_property
    def shown(self) -> Study:
        """The study as the model gets it."""
        return self.mask.study(self.study) if self.mask else self.study

    @cached_property
    def extra_tools(self) -> list[Tool]:
        tools = [extra_tool(code, self.mask or str) for code in self.tool_files]
        if len({tool.name for tool in tools}) < len(tools):
            raise PulseError("extra_tools: two of them have the same name. Rename one.")
        if tools and not self.sends_text:
            warn(f"The {self.backend.name} model cannot use extra_tools, and runs without them. A language model can.")
        return tools if self.sends_text else []

    def own_hashes(self, condition: Condition) -> dict[str, str]:
        """Of the text of each of the user's files that this condition's run depends on."""
        texts = {path.name: text for path, text in self.prompts.own if self.backend.is_agent}
        used = [code for code in self.tool_files if self.sends_text and condition.offers(code.name)]
        texts |= {code.label: code.text for code in [*used, *filter(None, [self.backend.code])]}
        return {OWN + name: text_digest(text) for name, text in texts.items()}

    def condition(self, name: str | None = None) -> Condition:
        """A condition by name, or the `condition` parameter's, with the switches that the parameters set."""
        switches = self.settings.model_dump(include=set(SWITCHES))
        condition = load_condition(name or self.settings.condition, extra_tools=self.tool_names, **switches)
        Access(streams=condition.streams).visible_streams(self.study.config)  # Raises for an unknown stream.
        return condition

    def under(self, condition: str) -> Self:
        """With the settings that a condition's file gives its own run."""
        settings = settings_under(condition, self.settings)
        if settings is self.settings:
            return self
        own = copy(self)
        own.settings = settings
        return own

    def peers(self, condition: Condition, people: Collection[str]) -> PeerPool:
        return PeerPool(self.shown, people, condition.access, quoted=self.settings.peer_diaries)

    def fit(self, condition: Condition, peers: PeerPool, progress: bool) -> Model:
        cache = self.output_dir / "cache" / f"findings-{METHOD}-{self.study.digest[:16]}"
        training = Training(self.shown, condition, peers, self.settings.seed, cache, self.workers, progress)
        return self.backend.fit(training)

    def agent(self, condition: Condition, peers: PeerPool) -> Agent:
        if not self.backend.is_agent and not self.sends_text:
            condition = condition.model_copy(update={"tools": (), "memory": False, "peers": False})
        return Agent(self.shown, condition, peers, self.prompts, self.settings.max_turns, self.extra_tools)


def folder_name(text: str) -> str:
    return re.sub(r"[^\w.-]+|^\.", "_", text)
