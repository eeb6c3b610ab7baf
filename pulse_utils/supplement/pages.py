"""The executed notebooks as web pages, with an index. They hold no script, and load nothing from a network.

The index says only what the notebooks show. `show` and `finding` mark their outputs for it, in the metadata.
"""

import re
from base64 import b64encode
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import partial
from html import escape
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jinja2
import nbformat
from markupsafe import Markup
from nbconvert.filters import Highlight2HTML, markdown2html_mistune, strip_ansi
from nbconvert.preprocessors import CoalesceStreamsPreprocessor
from pygments.formatters import HtmlFormatter

from pulse_utils.notebook import banner as banner_of
from pulse_utils.notebook.names import names_of, readable
from pulse_utils.runs import Experiment
from pulse_utils.runs.predictions import baseline_names
from pulse_utils.supplement.jobs import AGENT_RUNS
from pulse_utils.supplement.plan import Plan

TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("pulse_utils.supplement"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.filters |= {"highlight": Highlight2HTML(pygments_lexer="python"), "strip_ansi": strip_ansi}
TEMPLATES.filters["markdown"] = markdown2html_mistune
TEMPLATES.globals["code_style"] = HtmlFormatter(style="default").get_style_defs(".highlight")
FOLDERS = ("manuscript", "tables", "figures")
ON_THE_INDEX = ("figures/scoreboard.png", "tables/headline.csv")


@dataclass
class Section:
    """From one heading to the next. Its `parts` are HTML and code cells. One that `needs` more is left out."""

    title: str = ""
    parts: list[Any] = field(default_factory=list)
    needs: str = ""


@dataclass
class Page:
    """A notebook. Its `results` are the outputs that are tables and figures, by the file that each was saved to."""

    name: str
    title: str
    question: str
    sections: list[Section]
    results: dict[str, Any] = field(default_factory=dict)
    findings: list[dict[str, Any]] = field(default_factory=list)


def write_pages(
    output_dir: Path, experiment: Experiment, plan: Plan | None = None, unlinked: Collection[Path] = ()
) -> Path:
    """Write a page beside each notebook in `OUTPUT_DIR/notebooks`, and return the index, which opens with the study.

    The index links to each notebook's own file too, unless that is among the `unlinked`. Unless the `experiment` is
    shareable, each page says at its top that it holds personal data.
    """
    plain, shareable = partial(readable, experiment), experiment.settings.shareable and not plan
    paths = sorted(output_dir.glob("notebooks/*.ipynb"))
    names, numbers = [path.stem for path in paths], Counter[str]()
    pages = [_read(path, names, numbers, plain) for path in paths]
    for path, page in zip(paths, pages, strict=True):
        _render("notebook", path.with_suffix(".html"), title=page.title, page=page, pages=pages, shareable=shareable)

    # The last command may have run another model than the analyses are of, so findings bring their own banner.
    first = next((page for page in pages if page.findings), None)
    banner = first.findings[0]["banner"] if first else banner_of(experiment).data
    findings = {one["question"]: one for page in pages[::-1] for one in page.findings if one["banner"] == banner}
    numbered = {file for page in pages for file in page.results}
    paths = [path for folder in FOLDERS for path in sorted(output_dir.glob(f"{folder}/**/[!.]*.*"))]
    files = [path.relative_to(output_dir).as_posix() for path in paths]
    _render(
        "index",
        output_dir / "index.html",
        title="Supplement",
        experiment=experiment,
        names=names_of(experiment),
        plain=plain,
        baselines=sorted(baseline_names(output_dir / "baselines")),
        banner=banner,
        shareable=shareable,
        plan=plan,
        pages=pages,
        unlinked=[path.stem for path in unlinked],
        findings=sorted(findings.values(), key=lambda one: one["place"]),
        leading=[first.results[file] for file in ON_THE_INDEX if first and file in first.results],
        other_files=[file for file in files if file not in numbered],
    )
    return output_dir / "index.html"


def add_page(experiment: Experiment, name: str, answers: dict[str, str], captions: dict[str, str]) -> None:
    """Give a notebook that is run apart a short page of that `name`, and link to it from the `experiment`'s index.

    It has the `answers` by question, and each saved figure that `captions` names, with its table of the same name.
    """
    folder, link = experiment.output_dir, f"notebooks/{name}.html"
    figures = {
        one: (text, b64encode((folder / f"figures/{one}.png").read_bytes()).decode()) for one, text in captions.items()
    }
    title = escape(name.partition("_")[2].capitalize() or name)
    about = {"title": Markup(title), "banner": banner_of(experiment).data, "shareable": experiment.settings.shareable}
    experiment.write(link, TEMPLATES.get_template("added.html.jinja").render(about, answers=answers, figures=figures))
    if (folder / "index.html").is_file() and link not in (index := (folder / "index.html").read_text("utf-8")):
        entry = f'<dt>{escape(" ".join(answers))}</dt>\n<dd><a href="{link}">{title}</a></dd>\n'
        experiment.write("index.html", index.replace("</dl>", f"{entry}</dl>"))


def _read(path: Path, names: list[str], numbers: Counter[str], plain: Callable[[str], str]) -> Page:
    """Tables and figures are numbered on from `numbers`. One with no caption takes its section's heading."""
    cells = CoalesceStreamsPreprocessor().preprocess(nbformat.read(path, as_version=4), {})[0].cells
    sections = _sections(cells, names)
    title, _, run = path.stem.partition(f"{AGENT_RUNS}_")
    title = f"Run: {plain(run)}" if run else next((one.title for one in sections if one.title), title)
    page = Page(path.stem, title, _question_in(cells) or title, sections)
    for section in sections:
        for output in (output for part in section.parts if not isinstance(part, str) for output in part.outputs):
            marks = output.get("metadata", {})
            if "finding" in marks:
                page.findings.append({**marks["finding"], "page": page})
            if "result" in marks and not section.needs:
                result = marks["result"]
                kind = "Table" if result.file.startswith("tables/") else "Figure"
                numbers[kind] += 1
                result.label, result.anchor = f"{kind} S{numbers[kind]}", f"{kind.lower()}-s{numbers[kind]}"
                result.link = f"notebooks/{quote(page.name)}.html#{result.anchor}"
                result.caption = result.caption or section.title
                page.results[result.file] = output
    return page


def _sections(cells: list[Any], names: list[str]) -> list[Section]:
    sections = [Section()]
    for cell in cells:
        if cell.cell_type == "code":
            sections[-1].parts.append(cell)
            for output in cell.outputs:
                sections[-1].needs = sections[-1].needs or output.get("metadata", {}).get("needs", "")
        elif cell.cell_type == "markdown":
            for html in re.split(r"(?=<h[1-3] )", _linked_to_pages(markdown2html_mistune(cell.source), names)):
                if heading := re.match(r"<h[1-3] [^>]*>(.*?)<a class=", html):
                    sections.append(Section(Markup(heading[1]).striptags()))
                sections[-1].parts += [html] if html.strip() else []
    return [section for section in sections if section.parts]


def _question_in(cells: list[Any]) -> str:
    """The question that a notebook opens with, under its title."""
    opening = next((cell.source for cell in cells if cell.cell_type == "markdown"), "")
    question = re.search(r"[A-Z][^.?|#]*\?", opening.partition("\n")[2].strip().partition("\n\n")[0])
    return question[0].replace("`", "") if question else ""


def _linked_to_pages(html: str, names: list[str]) -> str:
    """A link to a notebook goes to its page, or to that of its first run. If it was not run, only its text stays."""

    def page(link: re.Match[str]) -> str:
        name = next((name for name in names if name.startswith(link[1])), None)
        return f'<a href="{quote(name)}.html">{link[2]}</a>' if name else link[2]

    return re.sub(r'<a href="(\w+)\.ipynb">(.*?)</a>', page, html)


def _render(template: str, path: Path, **values: object) -> None:
    path.write_text(TEMPLATES.get_template(f"{template}.html.jinja").render(**values), "utf-8")
