"""Rules of the project as a whole."""

import re

import nbformat
import pytest

from pulse_utils.project import PACKAGE, SHIPPED
from pulse_utils.runs.settings import Settings, parse_settings
from pulse_utils.study.files import read_yaml

MAY_IMPORT = {
    "study": set(),
    "importers": {"study"},
    "tools": {"study"},
    "agent": {"study", "tools"},
    "runs": {"study", "tools", "agent"},
    "scoring": set(),
}


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_data_flows_one_way(package):
    source = "".join(path.read_text("utf-8") for path in (PACKAGE / package).rglob("*.py"))
    assert set(re.findall(r"pulse_utils\.(\w+)", source)) & set(MAY_IMPORT) <= {package, *MAY_IMPORT[package]}


@pytest.mark.parametrize("notebook", sorted(SHIPPED.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_a_parameter_has_the_same_default_in_every_notebook(notebook):
    (cell,) = (cell for cell in nbformat.read(notebook, 4).cells if "parameters" in cell.metadata.get("tags", []))
    defaults = {}
    exec(cell.source, {}, defaults)
    assert defaults == Settings().model_dump(include=set(defaults))
    assert notebook.stem != "03_agent_runs" or set(defaults) == set(Settings.model_fields)


def test_every_parameter_is_documented():
    manual = (SHIPPED / "docs/parameters.md").read_text("utf-8")
    assert [name for name in Settings.model_fields if f"`{name}`" not in manual] == []


@pytest.mark.parametrize("path", sorted(SHIPPED.glob("params/*/*.yaml")), ids=lambda path: path.stem)
def test_every_parameter_file_is_valid(path):
    assert parse_settings(read_yaml(path)).model_fields_set
