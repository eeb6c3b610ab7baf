import re

import nbformat
from nbformat import v4

from pulse_utils.supplement.pages import write_pages


def test_pages_link_to_pages_load_nothing_and_show_printed_text_as_text(tmp_path):
    printed = v4.new_output("stream", text="<script>alert(1)</script>")
    cells = [
        v4.new_markdown_cell("## Why?\n[runs](03_runs.ipynb), [gone](09_gone.ipynb)"),
        v4.new_code_cell("print('<b>')", outputs=[printed]),
    ]
    (tmp_path / "notebooks").mkdir()
    for name in ("01_audit", "03_runs_callm"):
        nbformat.write(v4.new_notebook(cells=cells), tmp_path / f"notebooks/{name}.ipynb")
    index = write_pages(tmp_path, "<p>Synthetic.</p>")

    assert "<p>Synthetic.</p>" in index.read_text("utf-8")
    page = (tmp_path / "notebooks/01_audit.html").read_text("utf-8")
    assert '<a href="03_runs_callm.html">runs</a>, <a href="../index.html">gone</a>' in page
    assert "&lt;script&gt;alert(1)" in page
    for path in tmp_path.rglob("*.html"):
        assert re.findall(r"<script|<link|<b>|https?:|url\(|@import", path.read_text("utf-8")) == []
