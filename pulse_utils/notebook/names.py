"""Readable names for systems and targets. `params/names.yaml` has the words."""

import re
from functools import lru_cache

from pulse_utils.project import project_files
from pulse_utils.runs import Experiment
from pulse_utils.study.config import StudyConfig
from pulse_utils.study.items import PAPER_NAMES
from pulse_utils.study.reading import read_yaml

NO_NAME = {"how", "whether", "what", "now", "today", "moment", "currently", "overall", "last", "past", "this", "since"}


class Names:
    """The `words` for each code name in an `experiment`, what each system `is_about`, and each column's `heading`."""

    def __init__(self, experiment: Experiment) -> None:
        stored, config = read_yaml(project_files("params", "names.yaml")["names"]), experiment.study.config
        systems = stored["systems"] | ({} if "auto_multi" in experiment.conditions else stored["without_diaries"])
        self.is_about = {code: about for code, (_, about) in systems.items()}
        self.headings: dict[str, str] = stored["columns"]
        own = {str(code): str(words) for code, words in stored["studies"].get(config.name, {}).items()}

        items = {item: _item_name(config, item, stored["items"]) for item in config.variables} | own
        targets = {target: f"high {items[item]}" for target, item in config.targets.items() if target != item}
        self.words = {code: name for code, (name, _) in systems.items()} | items | targets | own
        self.words |= {paper: self.words[target] for target, paper in PAPER_NAMES.items() if target in config.targets}


names_of = lru_cache(1)(Names)


def _item_name(config: StudyConfig, item: str, usual: dict[str, str]) -> str:
    """A study may say what it means by one of the `usual` items, as in "stress (0 is none)" for `na`."""
    if item in config.categories:
        return ": ".join(config.categories[item]).replace("_", " ")
    begins = re.match(r"([a-z]+(?: [a-z]+){0,2}) ?[,(]", config.variables[item].description)
    is_a_name = begins and item in usual and NO_NAME.isdisjoint(begins[1].split())
    return begins[1] if begins and is_a_name else usual.get(item, item.replace("_", " "))


def readable(experiment: Experiment, text: object) -> str:
    """A label in plain words: a system, a target, a run's folder, or two of them with a dash between.

    In any other `text`, only code names with an underscore change, since ordinary words may be the study's own.
    """
    words, text = names_of(experiment).words, str(text)
    if text in words:
        return words[text]
    condition, _, model = text.partition("-")
    if condition in names_of(experiment).is_about and re.fullmatch(r"[\w.-]+", model):
        return f"{words[condition]} ({model})"
    for parts, between in [(text.split(" - "), " minus "), (text.split(" and "), " and ")]:
        if all(part in words for part in parts):
            return between.join(words[part] for part in parts)
    return re.sub(r"(?<![\w/.-])\w+_\w+(?![\w/-]|\.\w)", lambda code: words.get(code[0], code[0]), text)


def about_system(experiment: Experiment, system: str) -> str:
    """What a `system` does, in a phrase. Empty for one that `params/names.yaml` does not know."""
    return str(names_of(experiment).is_about.get(system, ""))
