"""`pulse check`: is the study valid, do its clocks agree, and do its later rows stay out of the tools' results?"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pulse_utils.agent.agent import brief
from pulse_utils.errors import PulseError
from pulse_utils.ethics.futures import WAYS, with_another_future
from pulse_utils.measures.access import TIMING
from pulse_utils.measures.trust import CLOCKS_FIX, SHIFTS_H, clock_verdict, phone_in_use
from pulse_utils.runs.manifest import differing
from pulse_utils.runs.settings import say_unused
from pulse_utils.runs.setup import Setup
from pulse_utils.study import Study
from pulse_utils.study.coverage import coverage
from pulse_utils.study.summaries import refuse_undeclared_summaries
from pulse_utils.study.twins import SAVED_TWICE_WITHIN
from pulse_utils.tools import Access, Past, PeerPool, Toolbox, ToolError
from pulse_utils.tools.extra import extra_tool
from pulse_utils.tools.tool import Tool

N_PEERS = 5
CLOSE = pd.Timedelta(minutes=10)


@dataclass(frozen=True)
class Checked:
    """Whether the study `passed`, and the `text` of the report."""

    passed: bool
    text: str


def check_study(study: str | Path | Study, n_surveys: int = 20, seed: int = 0, **parameters: Any) -> Checked:
    """An invalid `study` raises `PulseError`. The future is rewritten at `n_surveys`, which the `seed` draws.

    Of the notebook `parameters`, it takes `extra_tools`, and tests those too. With a condition that hides answers or
    has a horizon, it also rewrites what that hides.
    """
    setup = Setup(study, **parameters)
    say_unused("pulse check", parameters, ("study", "signal", "state_rule", "extra_tools", "condition", *TIMING))
    access = setup.condition().access.timing_alone
    study, extra = setup.study, [extra_tool(code) for code in setup.tool_files]
    gaps = study.surveys.groupby("participant_id")["time"].diff()
    sample = study.moments[~(gaps <= SAVED_TWICE_WITHIN)].sample(frac=1, random_state=seed).head(n_surveys)
    faults = []
    try:
        refuse_undeclared_summaries(study)
    except PulseError as error:
        faults.append(f"FAILED: {error}")
    clocks_agree, clocks = clock_verdict(phone_in_use(study, SHIFTS_H))
    if study.config.clocks_checked:
        clocks += " study.yaml says that you have checked them, so this stops nothing."
    elif clocks_agree is False:
        faults.append(f"FAILED: nothing is predicted while the clocks disagree. {CLOCKS_FIX}")
    for number, survey in enumerate(sample.itertuples()):
        faults += _leaks(study, survey, [seed, number], extra, access)
    lines = [
        f"The study's files are valid. {study!r}",
        *coverage(study),
        f"Of the participants table, a model sees: {', '.join(study.config.profile) or 'nothing'}.",
        clocks,
        *(faults or _what_was_tested(study, len(sample), extra, access)),
    ]
    if n_close := (gaps < CLOSE).sum():
        lines.append(f"Note: {n_close:,} surveys follow another within ten minutes, and may have it as history.")
    return Checked(not faults, "\n".join(lines))


def _what_was_tested(study: Study, n_surveys: int, extra: list[Tool], access: Access) -> list[str]:
    if not n_surveys:
        return ["The future was not tested, since there are no surveys yet."]
    lines = [
        f"At {n_surveys} surveys, deleting, rewriting and adding later rows changed nothing in the first prompt or the "
        f"tools' results{''.join(f', nor {tool.name}' for tool in extra)}.",
        "That test takes the study's times as given. It cannot tell whether a value was really known by its time.",
    ]
    lines += [f"The rows that {name}: {span} hides were among them." for name, span in access.timing.items()]
    if "answered_at" not in study.surveys:
        lines.append("The surveys have no answered_at, so their answers count as known from their opening.")
    return lines


def _leaks(study: Study, survey: tuple, seed: list[int], extra: list[Tool], access: Access) -> list[str]:
    _, person, at, diary, *_ = survey
    others = [other for other in study.surveys["participant_id"].unique() if other != person]
    peers, seen = PeerPool(study, others[:N_PEERS], access), Past(study, person, at, access)

    def received(version: Study) -> dict[str, object]:
        past = Past(version, person, at, access)
        toolbox = Toolbox(past, peers, diary, extra=extra)
        results: dict[str, object] = {"the first prompt": brief(past, diary)}
        for tool, arguments in toolbox.every_call():
            try:
                results[f"{tool} {arguments}"] = toolbox.call(tool, **arguments)
            except ToolError as error:
                if arguments and toolbox.tools[tool] in extra:
                    raise PulseError(
                        f"{tool} refused {arguments}, so is untested. Give its arguments defaults."
                    ) from None
                results[f"{tool} {arguments}"] = str(error)
        return results

    expected, rng = received(study), np.random.default_rng(seed)
    own, (now, until) = study.of([person]), pd.to_datetime([seen.now, seen.answers_until], unit="us", utc=True)
    versions = {way: received(with_another_future(own, person, now, way, rng, surveys_from=until)) for way in WAYS}
    return [
        f"FAILED: for {person} at {at}, {name} changed with the future ({way}). Do not run with it."
        for way, found in versions.items()
        for name in differing(expected, found)[:1]
    ]
