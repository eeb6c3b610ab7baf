import html
import re

import pytest
from nbconvert.filters import markdown2html_mistune

from pulse_utils.notebook import as_latex, as_markdown, save_manuscript
from pulse_utils.runs import Experiment


@pytest.mark.parametrize(
    "text",
    [
        r"a_b _c_ & 5% \input{x} 心情",
        "<script>alert(1)</script> &lt; ![a](b.png) [c](d)",
        r"**bold** `code` $x^2$ \(y\) \\[z\\] ~~gone~~ a | b",
    ],
)
def test_markdown_shows_the_very_text(text):
    page = markdown2html_mistune(f"It is {as_markdown(text)}.")
    assert re.findall("<.*?>", page) == ["<p>", "</p>"]
    assert html.unescape(page).strip() == f"<p>It is {text}.</p>"


def test_latex_runs_no_command_and_starts_no_paragraph():
    assert as_latex("[a_b] & 5%\n\n\\input{x} ^^5c") == (
        r"{[}a\_b] \& 5\% \textbackslash{}input\{x\} \textasciicircum{}\textasciicircum{}5c"
    )


def test_an_edited_file_is_kept_and_an_outdated_one_is_removed(cohort, tmp_path):
    experiment, folder = Experiment(cohort, output_dir=tmp_path), tmp_path / "manuscript"
    save_manuscript(experiment, {"methods.md": "first", "tables.tex": "first", "figures/old.pdf": b"first"})
    (folder / "methods.md").write_text("mine")
    for text in ("second", "third"):
        with pytest.warns(UserWarning, match="methods.md has been edited"):
            save_manuscript(experiment, {"methods.md": text, "tables.tex": text})
    left = {path.name: path.read_text() for path in folder.rglob("*.*")}
    assert left == {"methods.md": "mine", "methods.new.md": "third", "tables.tex": "third"}
