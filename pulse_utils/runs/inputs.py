"""What any prediction starts from: the study, the model, and the user's own prompts and tools."""

import re
from collections.abc import Collection
from copy import copy
from dataclasses import replace
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

from pulse_utils.agent import Condition, load_condition
from pulse_utils.agent.agent import Agent
from pulse_utils.agent.conditions import SWITCHES
from pulse_utils.agent.conversation import Model
from pulse_utils.agent.prompts import Prompts, templates_digest
from pulse_utils.errors import PulseError, suggest, warn
from pulse_utils.files import keep_out_of_git, read_pickle, write_pickle
from pulse_utils.measures.trust import refuse_doubtful_times
from pulse_utils.models import backend_for
from pulse_utils.models.backend import RequestSettings, Training
from pulse_utils.models.masking import Masker
from pulse_utils.own_code import OwnCode
from pulse_utils.project import project_root
from pulse_utils.provenance import text_digest
from pulse_utils.runs.manifest import FORMAT, METHOD, OWN, Manifest, digest_of
from pulse_utils.runs.settings import parse_settings, settings_under
from pulse_utils.study import Study, load_study
from pulse_utils.study.borrowing import PEER, borrow
from pulse_utils.study.splits import eligible_participants
from pulse_utils.study.synthetic import SIZES
from pulse_utils.tools import Access, PeerPool
from pulse_utils.tools.extra import extra_tool
from pulse_utils.tools.tool import Tool
from pulse_utils.tools.toolbox import TOOLS
from pulse_utils.workers import Workers

PACKAGES = ("pulse-utils", "anthropic", "openai", "mcp", "numpy", "pandas", "scikit-learn")


class Inputs:
    """None of the user's code is run until a prediction needs it."""

    def __init__(self, study: str | Path | Study = "demo", **parameters: Any) -> None:
        self.settings = settings = parse_settings(parameters | ({} if isinstance(study, Study) else {"study": study}))
        is_synthetic = settings.peer_study in SIZES or (not isinstance(study, Study) and settings.study in SIZES)
        if settings.signal != 1 and not is_synthetic:
            raise PulseError(f"signal shapes only the synthetic cohorts ({', '.join(SIZES)}). Leave it out.")
        if not isinstance(study, Study):
            study = load_study(study, seed=settings.seed, signal=settings.signal, may_be_new=bool(settings.peer_study))
        name = study.config.name
        if settings.state_rule not in (None, study.config.state_rule):
            name += f"-{settings.state_rule}"
        # `lender` is the study that the peers are of, as it is stored. `peer_study` is that in the terms of `study`.
        self.study = self.peer_study = self.lender = self._under_state_rule(study)
        if settings.peer_study:
            self.lender = self._under_state_rule(self._load_lender(settings.peer_study))
            self.study, self.peer_study = borrow(self.study, self.lender)
            name += f"-peers_{self.lender.config.name}"
        study = self.study
        self.output_dir = Path(settings.output_dir or project_root() / "outputs" / folder_name(name)).expanduser()
        self.cache_dir = self.output_dir / "cache"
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

    def _under_state_rule(self, study: Study) -> Study:
        if self.settings.state_rule in (None, study.config.state_rule):
            return study
        return replace(study, config=study.config.model_copy(update={"state_rule": self.settings.state_rule}))

    def _load_lender(self, place: str) -> Study:
        try:
            return load_study(place, seed=self.settings.seed, signal=self.settings.signal)
        except PulseError as error:
            raise PulseError(f"peer_study: {error}") from None

    def refuse_doubtful_times(self, tests_clocks: bool = True) -> None:
        """Of the study, and of any that lends its peers."""
        for study in [self.study, *([self.lender] if self.settings.peer_study else [])]:
            refuse_doubtful_times(study, tests_clocks)

    @cached_property
    def possible_peers(self) -> tuple[str, ...]:
        people = eligible_participants(self.peer_study, self.settings.min_surveys)
        if self.settings.peer_study and not people:
            raise PulseError(
                f"peer_study: nobody in {self.lender.config.name} has min_surveys={self.settings.min_surveys} surveys. "
                "Lower min_surveys."
            )
        return tuple(people)

    def peers_digest(self, people: Collection[str]) -> str:
        return self.lender.digest_of([one.removeprefix(PEER) if self.settings.peer_study else one for one in people])

    @cached_property
    def mask(self) -> Masker | None:
        return Masker(self.settings.terms()) if self.settings.mask and self.sends_text else None

    @cached_property
    def shown(self) -> Study:
        """The study as the model gets it."""
        return self.mask.study(self.study) if self.mask else self.study

    @cached_property
    def _peers_shown(self) -> Study:
        if not self.settings.peer_study:
            return self.shown
        return self.mask.study(self.peer_study) if self.mask else self.peer_study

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
        is_searched = condition.peers and (self.backend.is_agent or self.sends_text)  # Or it needs no index.
        access = condition.access if is_searched else Access(streams=())
        return PeerPool(self._peers_shown, people, access, quoted=self.settings.peer_diaries)

    def fit(self, condition: Condition, peers: PeerPool, progress: bool) -> Model:
        seed = self.settings.seed
        keep_out_of_git(self.output_dir)
        return self.backend.fit(
            Training(self._peers_shown, condition, peers, seed, self._cache, self.workers, progress)
        )

    @property
    def _cache(self) -> Path:
        return self.cache_dir / f"findings-{METHOD}-{self.lender.digest[:16]}"

    def prepare(self, condition: Condition, people: Collection[str], progress: bool) -> tuple[Agent, Model | None]:
        """The agent with these peers indexed, and a model on this machine fitted to them.

        Borrowed peers never change, so both are kept for the next command. A user's own predictor is fitted anew.
        """
        path = self._kept_at(condition, people) if self.settings.peer_study and not self.backend.code else None
        kept = read_pickle(path) if path else None
        if kept:
            return self.agent(condition, kept[0]), kept[1]
        peers = self.peers(condition, people)
        model = None if self.backend.is_remote else self.fit(condition, peers, progress)
        peers.prepared(self.workers)  # Built on first use, the index would hold up every request.
        if path:
            keep_out_of_git(self.output_dir)
            write_pickle(path, (peers, model))
        return self.agent(condition, peers), model

    def _kept_at(self, condition: Condition, people: Collection[str]) -> Path:
        manifest, config = self.manifest(condition), self.peer_study.config
        made_from = [
            manifest.settings,
            manifest.versions,
            config.model_dump_json(),
            list(config.targets),
            sorted(people),
        ]
        return self._cache / f"{digest_of(made_from)[:24]}.pickle"

    def manifest(self, condition: Condition, own_files: bool = True) -> Manifest:
        """All that decides a prediction, but for who is predicted and who the peers are."""
        settings, backend, config = self.settings, self.backend, self.study.config
        deciding = condition.model_dump(mode="json", by_alias=True, exclude={"without_tools"})
        deciding |= settings.model_dump(include={"seed", "min_surveys", "folds", "max_turns"})
        deciding |= {"model": backend.name, "method": METHOD, "peer_study": config.lender and config.lender.name}
        if backend.is_remote:
            deciding |= settings.model_dump(include={*RequestSettings.model_fields, "mask", "peer_diaries"})
        if backend.is_remote and settings.mask_terms:  # The terms are names, so only their hash is kept.
            deciding["mask_terms"] = digest_of(sorted(settings.terms()))[:16]
        hashes = {"prompts": digest_of([templates_digest(), [tool.description for tool in TOOLS.values()]])}
        return Manifest(
            format=FORMAT,
            study=config.name,
            synthetic=config.synthetic,
            model=backend.name,
            focus=config.focus_targets,
            settings=deciding,
            hashes=hashes | (self.own_hashes(condition) if own_files else {}),
            split=[],
            versions={package: version(package) for package in PACKAGES},
            prices={name: price for name, price in settings if name.startswith("price_") and price is not None},
            peer_data=self.lender.digest if config.lender else None,
        )

    def agent(self, condition: Condition, peers: PeerPool) -> Agent:
        if not self.backend.is_agent and not self.sends_text:
            condition = condition.model_copy(update={"tools": (), "memory": False, "peers": False})
        return Agent(self.shown, condition, peers, self.prompts, self.settings.max_turns, self.extra_tools)


def folder_name(text: str) -> str:
    return re.sub(r"[^\w.-]+|^\.", "_", text)
