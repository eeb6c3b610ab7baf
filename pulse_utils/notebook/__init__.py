"""What every notebook shares: reading its parameters, saying what it found, and showing and saving results."""

from pulse_utils.notebook.parameters import PALETTE, start
from pulse_utils.notebook.results import of_enough, save, show, too_few
from pulse_utils.notebook.text import NO_MODEL, as_text, banner, given, say
from pulse_utils.study.items import PAPER_NAMES

__all__ = [
    "NO_MODEL",
    "PALETTE",
    "PAPER_NAMES",
    "as_text",
    "banner",
    "given",
    "of_enough",
    "save",
    "say",
    "show",
    "start",
    "too_few",
]
