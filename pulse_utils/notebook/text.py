"""Sentences in a notebook. Whatever they quote stays text."""

import html
import json
import re
from collections.abc import Collection, Iterable

import pandas as pd
from IPython.display import HTML, display

from pulse_utils.models import backend_for
from pulse_utils.models.backend import ModelSettings
from pulse_utils.runs import Experiment, Record

Models = str | list[str] | None  # None is the experiment's own
NO_MODEL = "none"
NO_MATHS = "tex2jax_ignore mathjax_ignore"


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
    """Show a main finding. `index.html` opens with them, by `place`, and links each to its `evidence`.

    That is a result which this notebook shows, named by its file, such as `tables/controls.csv`.
    """
    about = {"place": place, "question": question, "answer": answer, "evidence": evidence}
    shown = HTML(f"<p><b>{as_text(question)}</b> {as_text(answer)}</p>")
    above = str(banner(experiment).data)
    if caution := caution_for(experiment.surveys):
        above += f"<p><b>Caution:</b> {caution}</p>"
    display(shown, metadata={"finding": about | {"banner": above}})


def caution_for(rows: pd.DataFrame) -> str:
    """A sentence if these rows are of too few people to resample, and otherwise none."""
    if not 0 < rows["participant_id"].nunique() < 30:
        return ""
    return "With fewer than 30 people, intervals tend to be too narrow, so a difference that looks clear may be chance."


def in_words(differences: pd.DataFrame) -> str:
    """A sentence on each row's `difference`, from `low` to `high`. One whose interval holds zero is unclear."""
    parts = []
    for label, (difference, low, high) in differences[["difference", "low", "high"]].iterrows():
        digits = 4 if 0 < min(abs(low), abs(high)) < 0.0005 else 3  # A bound that clears zero should not show as zero.
        interval = "no interval" if pd.isna(low) else f"95% interval {low:+.{digits}f} to {high:+.{digits}f}"
        if pd.isna(difference):
            parts.append(f"{label}, the difference cannot be computed")
        elif difference == low == high == 0:
            parts.append(f"{label}, there is no difference")
        elif low > 0 or high < 0:
            parts.append(f"{label}, it is {'higher' if low > 0 else 'lower'} by {abs(difference):.3f} ({interval})")
        else:
            parts.append(f"{label}, the difference is unclear ({difference:+.3f}, {interval})")
    sentence = "; ".join(parts)
    return f"{sentence[:1].upper()}{sentence[1:]}."


def given(condition: object, otherwise: str) -> bool:
    """Whether a step can go ahead. If not, say why: `if given(len(rows), "There are no rows."): ...`."""
    if not condition:
        display(HTML(f"<p><i>{as_text(otherwise)}</i></p>"))
    return bool(condition)


def say_missing(wanted: Iterable[str], ran: Collection[str]) -> None:
    """Name the conditions that are wanted and have not been run."""
    missing = ", ".join(name for name in wanted if name not in ran)
    given(not missing, f"Not run with this model: {missing}. Run 03_agent_runs for each.")


def show_briefing(title: str, diary: str, memory: str, is_open: bool = False) -> None:
    """What a model was told before a survey."""
    told = f"<p><b>Diary:</b> {as_text(diary or '(empty)')}</p>{_folded('Memory', memory or 'None.', is_open)}"
    display(HTML(f"<div><h3>{as_text(title)}</h3>{told}</div>"))


def show_steps(title: str, record: Record, is_open: bool = False) -> None:
    """Each call of an investigation with its result, and then the evidence that it gave."""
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
    return {name: backend_for(ModelSettings(model=name)).about for name in names or [NO_MODEL]}


def banner(experiment: Experiment, model: Models = None, data: str | None = None) -> HTML:
    """Name the data and the model, which are the experiment's unless others are given. Every notebook opens with it."""
    config = experiment.study.config
    kind = "synthetic. No result here is a finding about people" if config.synthetic else "real"
    lines = [f"<b>Data:</b> {as_text(data)}." if data else f"<b>Data:</b> {as_text(config.name)}. It is {kind}."]
    if config.lender and not data:
        lines.append(f"<b>Peers:</b> another study, {as_text(config.lender.source)}.")
    for name, about in models_of(experiment, model).items():
        lines.append(f"<b>Model:</b> {as_text(name)}{f', {about}' if about else ''}.")
        if name == NO_MODEL:
            lines[-1] += " Nothing here comes from the agent, so it is not a language model's work."
    if experiment.settings.shareable:
        lines.append(
            f"<b>Shareable:</b> it shows groups of {experiment.smallest_group} or more, and nothing of one person."
        )
    return HTML(f'<p class="banner">{"<br>".join(lines)}</p>')
