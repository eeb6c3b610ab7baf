"""Sentences in a notebook. Whatever they quote stays text."""

import html
import json
import re
from collections.abc import Collection, Iterable

import numpy as np
import pandas as pd
from IPython.display import HTML, display

from pulse_utils.models import Backend
from pulse_utils.models.backend import OFFLINE
from pulse_utils.runs import Experiment, Record

Models = str | list[str] | None  # None is the experiment's own
NO_MODEL = "none"
NO_MATHS = "tex2jax_ignore mathjax_ignore"
HIDDEN = {
    "answers_delay": "the person's answers of the last {}",
    "answers_for": "their answers after their first {}",
    "horizon": "everything from the {} before each survey",
}


def as_text(text: object) -> str:
    """HTML that shows as this very text, in a page, in Jupyter and in Markdown.

    It holds no line break, since a blank line would end the HTML and start Markdown again.
    """
    escaped = html.escape(str(text), quote=False)
    inert = re.sub(r"[\r\n\\`*\[\]$|~\"]|(?<![^\W_])_|_(?![^\W_])", lambda mark: f"&#{ord(mark[0])};", escaped)
    return f'<span class="{NO_MATHS}" style="white-space: pre-wrap">{inert}</span>'


def say(text: str) -> HTML:
    """A sentence computed from the results. It is shown as text, whatever it holds."""
    return HTML(f"<p>{as_text(text)}</p>")


def finding(experiment: Experiment, place: int, question: str, answer: str, evidence: str = "") -> None:
    """Show a `question` and its `answer`, whose first sentence should say it all. `index.html` lists them by `place`.

    It links to their `evidence`, a result which this notebook shows, named by its file, such as `tables/controls.csv`.
    """
    about = {"place": place, "question": question, "answer": answer, "evidence": evidence}
    shown = HTML(f"<p><b>{as_text(question)}</b> {as_text(answer)}</p>")
    above = str(banner(experiment).data)
    if caution := caution_for(experiment.surveys):
        above += f"<p><b>Caution:</b> {caution}</p>"
    display(shown, metadata={"finding": about | {"banner": above}})


def caution_for(rows: pd.DataFrame) -> str:
    """A sentence if these rows are of too few people for an interval, and otherwise none."""
    return "With one person there are no intervals." if rows["participant_id"].nunique() == 1 else ""


def verdict(differences: pd.DataFrame) -> int:
    """1 if the first system is clearly ahead, -1 if it is clearly behind, and 0 if neither is clear.

    `differences` has a row from `contrast` for `per person`, or `pooled`, or both. The first is judged, if it can be.
    """
    _, row = _judged(differences)
    return int(np.sign(row["difference"])) if row["low"] * row["high"] > 0 and row.get("is_clear", True) else 0


def in_words(differences: pd.DataFrame, first: str = "the first", second: str = "the second") -> str:
    """The `verdict` on some `differences` of a `first` system from a `second`, with one number and its interval."""
    way, row = _judged(differences)
    sign, how = verdict(differences), "" if way == "per person" else f", {way}"
    if pd.isna(row["low"]):
        return f"There are too few people or answers to compare {first} with {second}."
    if row["difference"] == row["low"] == row["high"] == 0:
        return f"There is no difference between {first} and {second}."
    if sign:
        size, interval = abs(row["difference"]), interval_of(*sorted([sign * row["low"], sign * row["high"]]))
        more = f"{size:.3f} {'more' if sign > 0 else 'less'} accurate"
        return f"{first[:1].upper()}{first[1:]} is {more} than {second}{how} ({interval})."
    why = ", since the higher one is not clearly above chance" if row["low"] * row["high"] > 0 else ""
    size, interval = round(row["difference"], 3) + 0, interval_of(row["low"], row["high"])
    return f"No difference is clear between {first} and {second}{how} ({size:.3f}, {interval}){why}."


def _judged(differences: pd.DataFrame) -> tuple[str, pd.Series]:
    """Where the two systems have different chance levels, a difference counts only beyond that."""
    way = "per person" if pd.notna(differences["low"].get("per person")) else differences.index[-1]
    row = differences.loc[way].copy()
    if not row.get("shuffled", 0):
        return way, row
    row[["difference", "low", "high"]] = row[["beyond", "beyond_low", "beyond_high"]].to_numpy()
    return f"{way} and beyond chance", row


def interval_of(low: float, high: float) -> str:
    """In words, from `low` to `high`. A bound that clears zero does not show as zero."""
    digits = 4 if 0 < min(abs(low), abs(high)) < 0.0005 else 3
    low, high = round(low, digits) + 0, round(high, digits) + 0
    return "no interval" if pd.isna(low) else f"95% interval {low:.{digits}f} to {high:.{digits}f}"


def given(condition: object, otherwise: str) -> bool:
    """Whether a `condition` holds. If not, say `otherwise`: `if given(len(rows), "There are no rows."): ...`."""
    if not condition:
        display(HTML(f"<p><i>{as_text(otherwise)}</i></p>"))
    return bool(condition)


def say_missing(wanted: Iterable[str], ran: Collection[str]) -> None:
    """Name the conditions that are `wanted` and are not among those that `ran`."""
    missing = ", ".join(name for name in wanted if name not in ran)
    given(not missing, f"Not run with this model: {missing}. Run 03_agent_runs for each.")


def show_briefing(title: str, diary: str, memory: str, is_open: bool = False) -> None:
    """The `diary` and `memory` that a model was given, under a `title`. The memory is folded unless `is_open`."""
    told = f"<p><b>Diary:</b> {as_text(diary or '(empty)')}</p>{_folded('Memory', memory or 'None.', is_open)}"
    display(HTML(f"<div><h3>{as_text(title)}</h3>{told}</div>"))


def show_steps(title: str, record: Record, is_open: bool = False) -> None:
    """Under a `title`, each call in a `record` with its result, folded unless `is_open`, and then its evidence."""
    steps = "" if record.calls else _folded("No calls: all its evidence was in the prompt", record.prompt, is_open)
    for number, call in enumerate(record.calls, start=1):
        arguments = json.dumps(call.arguments) if call.arguments else ""
        steps += _folded(f"{number}. {call.tool} {arguments}", call.result or "Not run.", is_open)
    if thinking := "\n\n".join(step.thinking for step in record.steps if step.thinking):
        steps += _folded("Its thinking, as far as the provider shows it", thinking, is_open)
    answer = record.answer
    ended = f"{answer.reasoning} Confidence {answer.confidence:.2f}." if answer else f"It failed: {record.failure}"
    display(HTML(f"<div><h4>{as_text(title)}</h4>{steps}<p><b>Evidence:</b> {as_text(ended)}</p></div>"))


def _folded(title: str, text: str, is_open: bool) -> str:
    body = f'<div style="margin: 0.2em 0 0.6em 1em; font: 0.8rem/1.4 monospace">{as_text(text)}</div>'
    return f'<details class="step"{" open" if is_open else ""}><summary>{as_text(title)}</summary>{body}</details>'


def models_of(experiment: Experiment, model: Models) -> dict[str, str]:
    """Each model's name, with what a reader must know of one that is no language model."""
    names = model if isinstance(model, list) else [model or experiment.backend.name]
    about = {OFFLINE: "which is not a language model. It is a regularised additive model"}
    predictor = "which is a predictor of the researcher's own, and uses neither the tools nor the prompts"
    return {name: predictor if Backend(name).code else about.get(name, "") for name in names or [NO_MODEL]}


def banner(experiment: Experiment, model: Models = None, data: str | None = None) -> HTML:
    """Name the data and the model, which are the experiment's unless others are given. Every notebook opens with it."""
    config = experiment.study.config
    kind = "synthetic. No result here is a finding about people" if config.synthetic else "real"
    lines = [f"<b>Data:</b> {as_text(data)}." if data else f"<b>Data:</b> {as_text(config.name)}. It is {kind}."]
    if config.lender and not data:
        lines.append(f"<b>Peers:</b> another study, {as_text(config.lender.source)}.")
    if (timing := experiment.access.timing) and not data:
        hidden = "; ".join(HIDDEN[name].format(span) for name, span in timing.items())
        lines.append(f"<b>Hidden from every system:</b> {hidden}.")
    for name, about in models_of(experiment, model).items():
        lines.append(f"<b>Model:</b> {as_text(name)}{f', {about}' if about else ''}.")
        if name == NO_MODEL:
            lines[-1] += " Nothing here comes from the agent, so it is not a language model's work."
    if experiment.settings.shareable:
        lines.append(
            f"<b>Shareable:</b> it shows groups of {experiment.smallest_group} or more, and nothing of one person."
        )
    else:  # A page says this at its very top instead.
        lines[-1] += (
            '<span class="personal"><br><b>Not shareable:</b> with a real study, it holds personal data.</span>'
        )
    return HTML(f'<p class="banner">{"<br>".join(lines)}</p>')
