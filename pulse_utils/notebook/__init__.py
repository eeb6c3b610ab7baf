"""What the notebooks share: their parameters, sentences, figures, and showing and saving results."""

from pulse_utils.notebook.figures import DASHED, GREEN, PALETTE, draw_curve, draw_intervals, draw_ways, panels
from pulse_utils.notebook.groups import WITHHELD, of_enough, too_few
from pulse_utils.notebook.manuscript import (
    as_latex,
    as_markdown,
    manuscript_template,
    on_one_line,
    prompts_of,
    save_manuscript,
)
from pulse_utils.notebook.names import about_system, readable
from pulse_utils.notebook.parameters import start
from pulse_utils.notebook.results import (
    accuracy_of,
    by_way,
    focus_of,
    metrics_for,
    overall,
    save,
    show,
)
from pulse_utils.notebook.sections import section
from pulse_utils.notebook.text import (
    NO_MODEL,
    as_text,
    banner,
    caution_for,
    finding,
    given,
    in_words,
    interval_of,
    say,
    say_missing,
    show_briefing,
    show_steps,
    verdict,
)
from pulse_utils.study.items import PAPER_NAMES

__all__ = [
    "DASHED",
    "GREEN",
    "NO_MODEL",
    "PALETTE",
    "PAPER_NAMES",
    "WITHHELD",
    "about_system",
    "accuracy_of",
    "as_latex",
    "as_markdown",
    "as_text",
    "banner",
    "by_way",
    "caution_for",
    "draw_curve",
    "draw_intervals",
    "draw_ways",
    "finding",
    "focus_of",
    "given",
    "in_words",
    "interval_of",
    "manuscript_template",
    "metrics_for",
    "of_enough",
    "on_one_line",
    "overall",
    "panels",
    "prompts_of",
    "readable",
    "save",
    "save_manuscript",
    "say",
    "say_missing",
    "section",
    "show",
    "show_briefing",
    "show_steps",
    "start",
    "too_few",
    "verdict",
]
