"""The executed notebooks as web pages, with an index. They hold no script, and load nothing from a network."""

import re
from pathlib import Path
from urllib.parse import quote

import jinja2
import nbformat
from nbconvert.filters import Highlight2HTML, markdown2html_mistune, strip_ansi
from nbconvert.preprocessors import CoalesceStreamsPreprocessor
from pygments.formatters import HtmlFormatter

from pulse_utils.runs.plan import Plan

TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("pulse_utils.supplement"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.filters |= {"highlight": Highlight2HTML(pygments_lexer="python"), "strip_ansi": strip_ansi}
TEMPLATES.globals["code_style"] = HtmlFormatter(style="default").get_style_defs(".highlight")


def write_pages(output_dir: Path, banner: str, plan: Plan | None = None) -> Path:
    """Write a page beside each notebook in `OUTPUT_DIR/notebooks`, and return the index. `banner` is HTML."""
    paths = sorted(output_dir.glob("notebooks/*.ipynb"))
    names, pages = [path.stem for path in paths], []
    for path in paths:
        cells = CoalesceStreamsPreprocessor().preprocess(nbformat.read(path, as_version=4), {})[0].cells
        for cell in cells:
            if cell.cell_type == "markdown":
                cell["html"] = _linked_to_pages(markdown2html_mistune(cell.source), names)
        prose = "\n".join(cell.source for cell in cells if cell.cell_type == "markdown")
        sections = re.findall(r"^## (.+)", prose, re.MULTILINE)
        _render("notebook", path.with_suffix(".html"), title=path.stem, cells=cells, names=names)
        pages.append({"name": path.stem, "sections": [section.replace("`", "") for section in sections]})
    files = {folder: sorted(path.name for path in output_dir.glob(f"{folder}/*.*")) for folder in ("tables", "figures")}
    _render("index", output_dir / "index.html", title="Supplement", banner=banner, plan=plan, pages=pages, **files)
    return output_dir / "index.html"


def _linked_to_pages(html: str, names: list[str]) -> str:
    """A link to a notebook goes to its page, to that of its first run, or else to the index."""

    def page(link: re.Match[str]) -> str:
        name = next((name for name in names if name.startswith(link[1])), None)
        return f'href="{quote(name)}.html"' if name else 'href="../index.html"'

    return re.sub(r'href="(\w+)\.ipynb"', page, html)


def _render(template: str, path: Path, **values: object) -> None:
    path.write_text(TEMPLATES.get_template(f"{template}.html.jinja").render(**values), "utf-8")
