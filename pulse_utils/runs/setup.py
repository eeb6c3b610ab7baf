"""From parameters to an agent: what every prediction starts from, in a run or at any moment."""

from collections.abc import Collection
from dataclasses import replace
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

from pulse_utils.agent import Condition, load_condition
from pulse_utils.agent.agent import Agent
from pulse_utils.agent.conditions import SWITCHES
from pulse_utils.agent.conversation import Model
from pulse_utils.agent.prompts import Prompts, prompts_digest
from pulse_utils.errors import PulseError, suggest, warn
from pulse_utils.files import digest_of, replace_file, text_digest
from pulse_utils.measures.access import TIMING
from pulse_utils.models import Backend
from pulse_utils.models.backend import SHAPING_A_REPLY, ModelSettings, Training
from pulse_utils.models.masking import Masker
from pulse_utils.own_code import OwnCode
from pulse_utils.project import project_root
from pulse_utils.runs.manifest import METHOD, OWN, Manifest
from pulse_utils.runs.output import DATA_AND_SPLIT, OutputFolder, folder_name, with_absolute_paths
from pulse_utils.runs.settings import parameters_in_file, parse_settings, without_none
from pulse_utils.runs.studies import Studies
from pulse_utils.study import Study, load_study
from pulse_utils.study.synthetic import SIZES
from pulse_utils.tools import Access, PeerPool
from pulse_utils.tools.extra import extra_tool
from pulse_utils.tools.tool import Tool
from pulse_utils.workers import Workers, processes_that_fit

LARGE_FROM_SURVEYS = 2500  # In a smaller study, more processes take longer to start than they save.
PACKAGES = ("pulse-utils", "anthropic", "openai", "mcp", "numpy", "pandas", "scikit-learn")


class Setup:
    """A `study`, by its place or already loaded, and the `parameters` by name.

    It writes nothing, and runs none of the user's code, until a prediction needs it.
    """

    has_a_split = False

    def __init__(self, study: str | Path | Study | None = None, **parameters: Any) -> None:
        self.given = without_none(parameters | {"study": study})
        self._in_file = parameters_in_file(self.given.get("condition"))
        named = self._in_file | self.given
        loaded = named.pop("study") if isinstance(study, Study) else None
        self.settings = settings = parse_settings(named)
        stored = loaded or load_study(
            settings.study, **settings.pick("seed", "signal"), may_be_new="peer_study" in named
        )
        if settings.output_dir:
            OutputFolder(settings.output_dir).check(stored)
        if settings.signal != 1 and settings.peer_study not in SIZES and (loaded or settings.study not in SIZES):
            raise PulseError(f"signal shapes only the synthetic cohorts ({', '.join(SIZES)}). Leave it out.")
        self.studies = Studies(stored, settings)
        self.study, self.peer_study = self.studies.own, self.studies.peers
        self.folder = OutputFolder(settings.output_dir or project_root() / "outputs" / folder_name(self.studies.name))
        self.output_dir, self.cache_dir = self.folder.path, self.folder.path / "cache"
        self._is_claimed = False

        self.backend = Backend(settings.model)
        # A user's predictor may hold what cannot be copied to another process.
        is_worth_spreading = len(self.peer_study.surveys) >= LARGE_FROM_SURVEYS and not self.backend.code
        self.workers = Workers(
            settings.workers or (processes_that_fit() if is_worth_spreading else 1), settings.scheduler
        )
        self.prompts = Prompts(self.study.config, settings.prompts)
        self.tool_files = [OwnCode("extra_tools", given) for given in settings.extra_tools or ()]
        self.tool_names = [code.name for code in self.tool_files]
        self.sends_text = self.backend.is_remote or settings.dry_run  # A model on this machine reads none.

        targets = self.study.config.targets
        if target := next((name for name in settings.opportunity or () if name not in targets), None):
            raise PulseError(f"opportunity: {target} is not a binary target of this study. {suggest(target, targets)}")
        self.opportunity = settings.opportunity or self.study.config.opportunity

    def under(self, condition: str) -> Self:
        """With whatever else the file of that `condition` sets, in place of what another's did."""
        if parameters_in_file(condition) == self._in_file:
            return self
        return type(self)(**self.given | {"condition": condition})

    def condition(self, name: str | None = None, **switches: Any) -> Condition:
        """The condition of that `name`, or else the parameter's, with the parameters' switches and then `switches`."""
        switches = self.settings.pick(*SWITCHES) | switches
        condition = load_condition(name or self.settings.condition, extra_tools=self.tool_names, **switches)
        Access(streams=condition.streams).visible_streams(self.study.config)  # Raises for an unknown stream.
        return condition

    @property
    def access(self) -> Access:
        """Everything but what the parameters `answers_delay`, `answers_for` and `horizon` hide."""
        return Access(**self.settings.pick(*TIMING))

    def claim(self) -> None:
        """Mark `output_dir` as this study's, before the first write."""
        if not self._is_claimed:
            kept = self.settings.model_fields_set & set(DATA_AND_SPLIT if self.has_a_split else ["study", "peer_study"])
            lender = self.studies.lender if self.settings.peer_study else None
            self.folder.claim(self.studies.stored, lender, with_absolute_paths(self.settings, *kept), self.has_a_split)
            self._is_claimed = True

    def run_folder(self, condition: str, run_name: str | None = None) -> Path:
        """Where this model's run of a `condition` is kept, or the run with that `run_name`."""
        repeat = f"-repeat_{self.settings.repeat}" if self.settings.repeat > 1 else ""
        return self.output_dir / "runs" / (run_name or folder_name(f"{condition}-{self.backend.short_name}{repeat}"))

    def write(self, name: str | Path, content: str | bytes) -> None:
        """Put `content` in the file of that `name` in `output_dir`, and list it as PULSE's own."""
        self.claim()
        replace_file(self.output_dir / name, content)
        self.folder.note_written([self.output_dir / name])

    def warn_of_unread(self) -> None:
        """Of what only a language model would use."""
        unread = self.settings.model_dump(include=ModelSettings.model_fields.keys() - {"model"}, exclude_defaults=True)
        if unread and not self.sends_text:
            names = ", ".join(sorted(unread))
            warn(f"The {self.backend.name} model does not use {names}. To use a language model, name it in model.")

    @cached_property
    def mask(self) -> Masker | None:
        """What takes identifiers out of text, if any is sent."""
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
        """The user's own, as far as the model can use them. This runs their files."""
        tools = [extra_tool(code, self.mask or str) for code in self.tool_files]
        if len({tool.name for tool in tools}) < len(tools):
            raise PulseError("extra_tools: two of them have the same name. Rename one.")
        if tools and not self.sends_text:
            warn(f"The {self.backend.name} model cannot use extra_tools, and runs without them. A language model can.")
        return tools if self.sends_text else []

    def agent(self, condition: Condition, peers: Collection[str]) -> Agent:
        """The agent of a `condition`, with these people as its `peers`."""
        if self.backend.code and not self.sends_text:  # A predictor has no tools, and no notes.
            condition = condition.model_copy(update={"tools": (), "memory": False, "peers": False})
        access = condition.access if condition.peers else Access(streams=())  # Or the peers need no index.
        pool = PeerPool(self._peers_shown, peers, access, quoted=self.settings.peer_diaries)
        return Agent(self.shown, condition, pool, self.prompts, self.settings.max_turns, self.extra_tools)

    def prepare(self, condition: Condition, peers: Collection[str], progress: bool) -> tuple[Agent, Model | None]:
        """The `agent` with its `peers` indexed, and a model on this machine fitted to them. None for a remote one."""
        agent, cache = self.agent(condition, peers), None
        needs_a_cache = self.settings.peer_study or not self.backend.is_remote
        if needs_a_cache and (self._is_claimed or self.folder.is_for(self.studies.stored)):
            self.claim()
            cache = self.cache_dir / f"findings-{METHOD}-{self.studies.lender.digest[:16]}"
            # A live moment never comes again, and a cluster's nodes must keep nothing.
            if self.has_a_split and not self.backend.is_remote and not self.settings.scheduler:
                agent = replace(agent, cache=self.cache_dir / f"calls-{METHOD}-{self.study.digest[:16]}")
        # Built on first use, the index would hold up every request. That of borrowed peers serves the next command too.
        agent.peers.prepared(self.workers, cache if self.settings.peer_study else None)
        training = Training(
            self._peers_shown,
            condition,
            agent.peers,
            self.settings.seed,
            cache,
            self.workers,
            progress,
            shared_calls=agent.cache if self.settings.folds else None,
        )
        return agent, self.backend.fit(training)

    def manifest(self, condition: Condition, own_files: bool = True) -> Manifest:
        """All that decides a `condition`'s predictions, but for who is predicted and who the peers are.

        Without `own_files`, the user's tools and predictor are not read.
        """
        settings, backend, config = self.settings, self.backend, self.study.config
        deciding = condition.model_dump(mode="json", by_alias=True, exclude={"without_tools"})
        deciding |= settings.model_dump(include={"seed", "min_surveys", "folds", "max_turns"})
        deciding |= {"model": backend.name, "method": METHOD, "peer_study": config.lender and config.lender.name}
        if backend.is_remote:
            deciding |= settings.model_dump(include={*SHAPING_A_REPLY, "mask", "peer_diaries"})
        if backend.is_remote and settings.mask_terms:  # The terms are names, so only their hash is kept.
            deciding["mask_terms"] = digest_of(sorted(settings.terms()))[:16]

        texts = {path.name: text for path, text in self.prompts.own if not backend.code}
        files = [code for code in self.tool_files if self.sends_text and condition.offers(code.name)]
        texts |= {code.label: code.text for code in [*files, backend.code] if code and own_files}
        return Manifest(
            study=config.name,
            synthetic=config.synthetic,
            model=backend.name,
            focus=config.focus_targets,
            settings=deciding,
            hashes={"prompts": prompts_digest()} | {OWN + name: text_digest(text) for name, text in texts.items()},
            versions={package: version(package) for package in PACKAGES},
            prices={name: price for name, price in settings if name.startswith("price_") and price is not None},
            peer_data=self.studies.lender.digest if config.lender else None,
        )
