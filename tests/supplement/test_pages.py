import base64
import io
import re

import nbformat
import numpy as np
import pytest
from matplotlib.figure import Figure
from nbformat import v4
from PIL import Image

from pulse_utils.notebook import show
from pulse_utils.runs import Experiment
from pulse_utils.supplement.pages import write_pages


@pytest.fixture
def experiment(cohort, tmp_path):
    return Experiment(cohort, output_dir=tmp_path)


def test_pages_link_to_pages_load_nothing_and_show_printed_text_as_text(experiment, tmp_path):
    printed = v4.new_output("stream", text="<script>alert(1)</script>")
    cells = [
        v4.new_markdown_cell("## Why?\n[runs](03_runs.ipynb), [gone](09_gone.ipynb)"),
        v4.new_code_cell("print('<b>')", outputs=[printed]),
    ]
    (tmp_path / "notebooks").mkdir()
    for name in ("01_audit", "03_runs_callm"):
        nbformat.write(v4.new_notebook(cells=cells), tmp_path / f"notebooks/{name}.ipynb")
    index = write_pages(tmp_path, experiment)

    assert "It is synthetic." in index.read_text("utf-8")
    page = (tmp_path / "notebooks/01_audit.html").read_text("utf-8")
    assert '<a href="03_runs_callm.html">runs</a>, gone' in page
    assert "&lt;script&gt;alert(1)" in page
    for path in tmp_path.rglob("*.html"):
        assert re.findall(r"<script|<link|https?:|url\(|@import", path.read_text("utf-8")) == []
    assert "<b>" not in page


@pytest.mark.parametrize("shareable", [False, True])
def test_a_page_that_is_not_shareable_says_so_before_anything_else(cohort, tmp_path, shareable):
    (tmp_path / "notebooks").mkdir()
    nbformat.write(v4.new_notebook(cells=[v4.new_markdown_cell("# Title")]), tmp_path / "notebooks/01_audit.ipynb")
    write_pages(tmp_path, Experiment(cohort, output_dir=tmp_path, folds=2, min_surveys=1, shareable=shareable))
    for name in ("index.html", "notebooks/01_audit.html"):
        first = (tmp_path / name).read_text("utf-8").partition("<body>")[2].partition("</p>")[0]
        assert ("holds personal data" in first) != shareable


def result(file, caption=""):
    return v4.new_output("display_data", {"text/plain": file}, metadata={"result": {"file": file, "caption": caption}})


def found(place, answer, evidence="", banner="<p>Model: first.</p>"):
    about = {"place": place, "question": f"Question {place}?", "answer": answer, "evidence": evidence, "banner": banner}
    return v4.new_output("display_data", {"text/plain": answer}, metadata={"finding": about})


def index_of(experiment, **notebooks):
    folder = experiment.output_dir
    (folder / "notebooks").mkdir()
    for name, outputs in notebooks.items():
        opening = v4.new_markdown_cell(f"# Title\n\nSee below. What of {name}? More?\n\n## A section")
        cells = [opening, v4.new_code_cell("pass", outputs=outputs)]
        nbformat.write(v4.new_notebook(cells=cells), folder / f"notebooks/{name}.ipynb")
    return write_pages(folder, experiment).read_text("utf-8")


def test_results_are_numbered_across_notebooks_and_a_finding_links_to_its_evidence(experiment, tmp_path):
    index = index_of(
        experiment,
        a=[result("tables/old.csv"), result("figures/scoreboard.png", "The <i>board</i>."), found(2, "Second.")],
        b=[result("tables/gaps.csv", "Gaps."), found(1, "<i>First</i>.", "tables/gaps.csv")],
    )
    text = re.sub(r"\s+", " ", re.sub(r"(?s)<style.*</style>|<[^>]+>", " ", index))
    assert "Question 1? &lt;i&gt;First&lt;/i&gt;. Table S2 Question 2? Second. Title " in text
    assert "Table S1 A section CSV Table S2 Gaps. CSV" in text
    assert text.index("Who took part") < text.index("Question 1?") < text.index("Figure S1. The &lt;i&gt;board")
    assert "What of a? Title " in text
    assert '<a href="notebooks/b.html#table-s2">' in index
    assert '<figure id="table-s2">' in (tmp_path / "notebooks/b.html").read_text("utf-8")


def test_findings_stand_under_the_model_that_made_them_and_are_never_mixed(experiment):
    index = index_of(experiment, a=[found(1, "Ours.")], b=[found(2, "Theirs.", banner="<p>Model: other.</p>")])
    assert re.findall(r"Model: \w+|Ours|Theirs", index) == ["Model: first", "Ours"]


def test_a_figure_on_a_page_is_smaller_and_looks_the_same(experiment, tmp_path, monkeypatch):
    def display(image, metadata):
        png, size = image._repr_png_()
        outputs.append(
            nbformat.v4.new_output("display_data", {"image/png": png}, metadata=metadata | {"image/png": size})
        )

    outputs, figure, png = [], Figure(dpi=75), io.BytesIO()
    monkeypatch.setattr("pulse_utils.notebook.results.display", display)
    figure.subplots().plot(np.sin(np.arange(99)), "o-")
    show(experiment, "wave", figure)
    figure.savefig(png, dpi=150, bbox_inches="tight")
    index_of(experiment, a=outputs)
    kept, width = re.search(
        r'base64,([^"]+).* width="(\d+)"', (tmp_path / "notebooks/a.html").read_text("utf-8")
    ).groups()
    kept = base64.b64decode(kept)
    assert len(kept) < len(png.getvalue()) / 2
    before, after = (np.array(Image.open(io.BytesIO(one)).convert("RGB"), float) for one in (png.getvalue(), kept))
    assert np.abs(before - after).mean() < 2
    assert int(width) == pytest.approx(before.shape[1] / 2, abs=1)


def test_a_section_that_is_left_out_goes_with_its_prose_and_is_named_at_the_top(experiment, tmp_path):
    left_out = v4.new_output("display_data", {"text/plain": "note"}, metadata={"needs": "<diaries>"})
    cells = [
        v4.new_markdown_cell("# Title\n\nOpening.\n\n## Diaries?\n\nBefore."),
        v4.new_code_cell("gone", outputs=[left_out]),
        v4.new_markdown_cell("After.\n\n## Sensors?\n\nKept."),
    ]
    (tmp_path / "notebooks").mkdir()
    nbformat.write(v4.new_notebook(cells=cells), tmp_path / "notebooks/01_a.ipynb")
    write_pages(tmp_path, experiment)
    page = (tmp_path / "notebooks/01_a.html").read_text("utf-8").partition("<main>")[2]
    text = " ".join(re.sub("<[^>]+>|¶|&#182;", " ", page).split())
    assert text == "Title Opening. Left out: Diaries? “Diaries?” needs &lt;diaries&gt;. Sensors? Kept."
