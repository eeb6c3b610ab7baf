"""Peers who are borrowed from another, finished study, through the items and streams that the two share by name."""

from collections.abc import Collection
from dataclasses import replace

import pandas as pd

from pulse_utils.errors import PulseError, warn
from pulse_utils.study.config import StudyConfig, parse_config
from pulse_utils.study.items import RESPONSIVE, Item
from pulse_utils.study.streams import BUILT_IN
from pulse_utils.study.study import SURVEY, Study

PEER = "peer:"  # begins a borrowed person's id, since the two studies may have the same ids


class BorrowedStudy(Study):
    """Its surveys are numbered below zero, so that they can stand in one table with the borrower's."""

    def people_with(self, stream: str) -> Collection[str]:
        return {PEER + person for person in self._spans(stream)}

    def events_of(self, participant: str, stream: str) -> pd.DataFrame | None:
        person = participant.removeprefix(PEER)
        is_there = person in self._spans(stream)
        return self._events.events(stream, person).assign(participant_id=participant) if is_there else None

    def _spans(self, stream: str) -> dict[str, slice]:
        return self._events.spans(stream) if stream in self.sensing and stream in self.config.all_streams else {}


def borrow(study: Study, lender: Study) -> tuple[Study, Study]:
    """The study without the targets that its peers lack, and the peers as if they had been in it."""
    if not study.config.items:  # Nobody has answered yet.
        config = _changed(study.config, lender.config.model_dump(include={"items", "focus", "feedback"}))
        study = replace(study, config=config, surveys=_as_surveys_of(config, lender.surveys[:0]))
    _refuse_differences(study.config, lender.config)
    _refuse_shared_surveys(study, lender)

    own, theirs = study.config, lender.config
    answered = [name for name in theirs.variables if lender.surveys[name].notna().any()]
    lacking = [target for target, name in own.targets.items() if name not in answered]
    unpredicted = set(own.variables) - set(answered)
    if len(lacking) == len(own.targets):
        raise PulseError(
            f"peer_study: {theirs.name} has none of the targets of {own.name}. Items are matched by name, and it has "
            f"{', '.join(answered) or 'none'}. Give the same question the same name in both mappings, and import again."
        )
    if lacking:
        warn(f"peer_study: {theirs.name} lacks {', '.join(lacking)}, so that is not predicted.")

    # A stream is read by the rules of the study that recorded it.
    streams = own.streams | {name: theirs.all_streams[name] for name in own.streams if name in theirs.all_streams}
    streams |= {name: stream for name, stream in theirs.streams.items() if name in BUILT_IN}
    theirs_alone = {"name": f"{own.name}'s peers", "groups": (), "clocks_checked": theirs.clocks_checked}
    config = _changed(own, theirs_alone | {"streams": streams})
    people = lender.participants.assign(participant_id=PEER + lender.participants["participant_id"])
    people = people.assign(**{name: "" for name in study.participants if name not in people})
    surveys = _as_surveys_of(own, lender.surveys, theirs)
    surveys = surveys.assign(participant_id=PEER + surveys["participant_id"]).set_axis(range(-len(surveys), 0))
    peers = BorrowedStudy(config.borrowing(theirs, unpredicted), people, surveys, lender.sensing)
    return replace(study, config=own.borrowing(theirs, unpredicted)), peers


def _changed(config: StudyConfig, changes: dict) -> StudyConfig:
    return parse_config(config.model_dump(exclude_unset=True) | changes, "peer_study")


def _as_surveys_of(config: StudyConfig, surveys: pd.DataFrame, made_under: StudyConfig | None = None) -> pd.DataFrame:
    """With the columns that `config` asks for. What was not asked is unanswered."""
    has_prompts = bool(made_under and made_under.responsive_within)
    kept = [name for name in [*config.items, *config.variables] if name in surveys]
    table = surveys[[*SURVEY, "diary", *dict.fromkeys(kept)]]
    table = table.assign(**{name: "" for name, item in config.items.items() if item.categories and name not in table})
    table = table.assign(**{name: float("nan") for name in config.variables if name not in table})
    if "answered_at" in surveys:
        table["answered_at"] = surveys["answered_at"]
    if config.responsive_within:
        table["opened_at"] = surveys["opened_at" if has_prompts else "time"]
    elif has_prompts:  # A missed prompt is no survey.
        table["answered_at"] = surveys.filter(["opened_at", "answered_at"]).max(axis="columns")
        table = table[surveys["opened_at"].notna()]
    return table


def _refuse_differences(own: StudyConfig, theirs: StudyConfig) -> None:
    def refuse(what: str, here: object, there: object, fix: str) -> None:
        if here != there:
            raise PulseError(f"peer_study: {what} is {here} in {own.name}, and {there} in {theirs.name}. {fix}")

    refuse("state_rule", own.state_rule, theirs.state_rule, "Set the state_rule parameter, which holds for both.")
    if own.responsive_within and theirs.responsive_within:
        spans = own.responsive_within, theirs.responsive_within
        refuse(f"the span of {RESPONSIVE}", *spans, "Give responsive_within one value in both study.yaml files.")
    rename = "Make them the same, or if they are different things, give one of them another name."
    for name in sorted(own.items.keys() & theirs.items.keys()):
        refuse(f"the item {name}", _scale(own.items[name]), _scale(theirs.items[name]), rename)
    for name in sorted(own.streams.keys() & theirs.streams.keys() - BUILT_IN.keys()):
        for setting in ("shape", "label", "values", *(["total"] if own.streams[name].shape == "samples" else [])):
            here, there = getattr(own.streams[name], setting), getattr(theirs.streams[name], setting)
            refuse(f"`{setting}` of the stream {name}", here, there, rename)


def _scale(item: Item) -> str:
    if item.categories:
        return f"one of the categories {', '.join(sorted(item.categories))}"
    if item.binary:
        return item.scale
    return f"in the range {item.scale}" + ("" if item.above is None else f", with `above: {item.above:g}`")


def _refuse_shared_surveys(study: Study, lender: Study) -> None:
    answers = [name for name in study.config.variables if name in lender.config.variables and name != RESPONSIVE]
    own, theirs = (one.surveys[[*SURVEY, *answers]].dropna(subset=answers, how="all") for one in (study, lender))
    shared = own.merge(theirs)
    if len(shared):
        raise PulseError(
            f"peer_study: {lender.config.name} and {study.config.name} share {len(shared):,} surveys, the first of "
            f"{shared['participant_id'].iloc[0]}, who would be their own peer. Name a study of other people, or take "
            "those people out of one of the two."
        )
