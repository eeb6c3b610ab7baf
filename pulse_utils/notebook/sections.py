"""Leaving out a section that a study cannot support.

A kernel sees only code, so a section runs from one cell that calls `section` to the next.
"""

import re
from typing import Any

from IPython.display import HTML, display

from pulse_utils.notebook.text import as_text

BEGINS_ANEW = r"section\(|output_dir =|.*\bstart\(globals"  # a section's first cell, or one of the notebook's
GO_ON = " To begin a section of your own here, put section() at the top of the cell."


class LeftOut(Exception):
    """It ends a cell, and is no error."""


class Sections:
    """What the present section `needs`. While that is anything, the kernel skips its cells."""

    needs = ""


def section(is_possible: object = True, needs: str = "", is_a_later_cell: bool = False) -> None:
    """Begin a section. Unless it `is_possible`, skip the rest of this cell, and every cell until the next section.

    Its page then leaves it out, prose and all, and says at the top what it `needs`.
    """
    Sections.needs = "" if is_possible else needs or "more data"
    if Sections.needs:
        note = f"This section is left out. It needs {Sections.needs}.{GO_ON * is_a_later_cell}"
        display(HTML(f"<p><i>{as_text(note)}</i></p>"), metadata={"needs": Sections.needs})
        raise LeftOut


def watch_sections(shell: Any) -> None:
    """Have a kernel's `shell` skip the cells of a section that is left out."""
    Sections.needs = ""
    if _unless_left_out not in shell.input_transformers_post:
        shell.input_transformers_post.append(_unless_left_out)
        shell.events.register("post_run_cell", _forgive)


def _unless_left_out(lines: list[str]) -> list[str]:
    if any(re.match(BEGINS_ANEW, line) for line in lines):
        Sections.needs = ""
    if not Sections.needs:
        return lines
    return ["from pulse_utils.notebook import section\n", f"section(False, {Sections.needs!r}, True)\n"]


def _forgive(result: Any) -> None:
    if result and isinstance(result.error_in_exec, LeftOut):
        result.error_in_exec = None
