"""`docs/tutorial.md`, followed from top to bottom. The language model is the scripted server."""

import re
import runpy
import shlex
import subprocess
from pathlib import Path

from click.testing import CliRunner

from pulse_utils.cli import main
from pulse_utils.project import SHIPPED
from tests.support.notebooks import without_kernels

PAGE = (SHIPPED / "docs/tutorial.md").read_text("utf-8")
FILES = re.findall(r"Save\sthis\sas\s`(.+?)`.*?```\w+\n(.*?)```", PAGE, re.DOTALL)


def pulse(command):
    done = CliRunner().invoke(main, shlex.split(command)[1:], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.output


def n_records():
    return sum(len(path.read_text().splitlines()) for path in Path().glob("outputs/*/runs/*claude*/records/*.jsonl"))


def test_the_tutorial_goes_from_a_spreadsheet_to_a_manuscript(tmp_path, monkeypatch, server):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(SHIPPED / "docs/tutorial/invent_study.py"), run_name="__main__")
    for name, text in FILES:
        Path(name).write_text(text, "utf-8")
    commands = re.findall(r"^(?:pulse|echo) .*", PAGE, re.MULTILINE)
    surveys, watch, mark_as_invented, check, offline, dry_run, pilot, whole = commands

    printed = pulse(surveys) + pulse(watch)
    subprocess.run(mark_as_invented, shell=True, check=True)
    printed += pulse(check)
    assert [quoted for quoted in re.findall(r"```text\n(.*?)```", PAGE, re.DOTALL) if quoted not in printed] == []

    # To save time, other tests cover most of the analyses, and the longer runs stop after a few surveys.
    without_kernels(monkeypatch, "03")
    pulse(f"{offline} -p max_surveys 1")
    at_the_server = f"-p base_url {server.url}"
    assert "tutorial (synthetic)" in pulse(f"{dry_run} {at_the_server}")
    assert Path("outputs/tutorial/dry_run/index.html").exists()
    assert server.requests == []

    pulse(f"{pilot} {at_the_server}")
    assert n_records() == 5 * 6 * 2  # conditions, people and surveys
    n_in_pilot = len(server.requests)
    without_kernels(monkeypatch, "03", "04", "13")
    pulse(f"{whole} {at_the_server} -p max_surveys 3")
    assert n_records() == 5 * 6 * 3
    assert len(server.requests) == n_in_pilot * 3 / 2

    written = {path.name for path in Path("outputs/tutorial/manuscript").iterdir()}
    assert written == {"methods.md", "results.md", "tables.docx", "tables.tex", "figures", "prompts.md", "checklist.md"}
    assert "the language model claude" in Path("outputs/tutorial/manuscript/methods.md").read_text("utf-8")
