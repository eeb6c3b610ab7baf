"""What of the past a model may see."""

from dataclasses import dataclass
from typing import Literal

from pulse_utils.errors import PulseError, suggest
from pulse_utils.study.config import StudyConfig
from pulse_utils.study.items import RECEPTIVITY_ITEMS
from pulse_utils.study.streams import Stream

OwnHistory = Literal["all", "receptivity", "none"]


@dataclass(frozen=True)
class Access:
    """By default, everything. `streams` is an allow-list, and `diary` covers peers' entries too."""

    diary: bool = True
    own_history: OwnHistory = "all"
    streams: tuple[str, ...] | None = None

    def visible_streams(self, config: StudyConfig) -> dict[str, Stream]:
        for name in self.streams or ():
            if name not in config.all_streams:
                raise PulseError(f"streams: {name} is not a stream. {suggest(name, config.all_streams)}")
        return {name: spec for name, spec in config.all_streams.items() if self.streams is None or name in self.streams}

    def visible_items(self, config: StudyConfig) -> list[str]:
        allowed = {"all": tuple(config.items), "receptivity": RECEPTIVITY_ITEMS, "none": ()}[self.own_history]
        return [item for item in config.items if item in allowed]

    def feedback_targets(self, config: StudyConfig) -> tuple[str, ...]:
        """The study's feedback conjunction, or none if it would tell of an item that is withheld."""
        items = {config.targets[target] for target in config.feedback_targets}
        return config.feedback_targets if items <= set(self.visible_items(config)) else ()
