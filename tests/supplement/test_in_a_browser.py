"""The pages as headless Chromium lays them out, on a phone and on a laptop."""

import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from urllib.parse import urldefrag
from urllib.request import url2pathname

import pytest

from pulse_utils.project import SHIPPED
from pulse_utils.study import save_study
from pulse_utils.supplement import run_notebooks
from tests.support.notebooks import with_few_kernels
from tests.support.studies import changed, with_only

BROWSER = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
QUIET = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"
)
SCRIPT = (SHIPPED / "tests/support/read_pages.js").as_uri()

pytestmark = pytest.mark.skipif(not BROWSER, reason="The pages were NOT checked in a browser: chromium is not on PATH.")


def faults_in(folder, scratch):
    pages = [path.as_uri() for path in [folder / "index.html", *folder.glob("notebooks/*.html")]]
    frames = "".join(f'<iframe src="{page}" width="{width}"></iframe>' for page in pages for width in (390, 1000))
    style = "<style>iframe { position: fixed; top: 0; left: 0 }</style>"  # A frame that is out of view is not drawn.
    (scratch / "frames.html").write_text(f'{style}<script src="{SCRIPT}"></script>{frames}')
    options = [*QUIET.split(), "--allow-file-access-from-files", f"--user-data-dir={scratch / 'profile'}"]
    options += ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    command = [BROWSER, *options, "--virtual-time-budget=20000", "--dump-dom", (scratch / "frames.html").as_uri()]
    dumped = subprocess.run(command, capture_output=True, encoding="utf-8", check=True, timeout=300).stdout
    read = json.loads(html.unescape(re.search(r"<body>(.*)</body>", dumped)[1]))
    assert len(read) == 2 * len(pages)

    ids, faults = {one["page"]: one["ids"] for one in read}, set()
    for one in read:
        for file, anchor in map(urldefrag, one["links"]):
            is_there = Path(url2pathname(file.removeprefix("file://"))).is_file()
            if not is_there or (anchor and not {anchor, url2pathname(anchor)} & set(ids[file])):
                one["faults"].append(f"a dead link to {Path(file).name}#{anchor}")
        faults |= {f"{Path(one['page']).name}, {one['width']} px: {fault}" for fault in one["faults"]}
    return sorted(faults)


def test_each_fault_is_found_where_it_is_planted(tmp_path):
    (tmp_path / "index.html").write_text(
        '<main><section><h2>Why?</h2><p class="code"></p></section><a href="gone.html">45%|## -0.000</a>'
        '<div style="overflow: auto"><p style="width: 600px">Wide</p></div><p style="width: 500px">Too</p></main>'
    )
    faults = faults_in(tmp_path, tmp_path)
    assert [len([fault for fault in faults if f"{width} px" in fault]) for width in (390, 1000)] == [6, 4]


def test_a_study_with_one_outcome_and_little_else(cohort, rough_fit, tmp_path, monkeypatch):
    study = with_only(changed(cohort, surveys=cohort.surveys.assign(diary="")), ["na"], [])
    save_study(study, tmp_path / "study")
    with_few_kernels(monkeypatch)
    folder = run_notebooks({"study": str(tmp_path / "study"), "output_dir": str(tmp_path / "out"), "folds": 2})
    assert faults_in(folder, tmp_path) == []


@pytest.mark.parametrize("folder", sorted(SHIPPED.glob("outputs/supplement/*")), ids=lambda path: path.name)
def test_a_committed_supplement(folder, tmp_path):
    assert faults_in(folder, tmp_path) == []
