"""Rules of the project as a whole."""

import ast
import re
import symtable
import tomllib
from graphlib import TopologicalSorter
from importlib.metadata import distributions

import nbformat
import pytest
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from pulse_utils.agent import load_condition
from pulse_utils.agent.conditions import SWITCHES
from pulse_utils.project import PACKAGE, SHIPPED
from pulse_utils.runs.settings import Settings, parse_settings
from pulse_utils.study.reading import read_yaml
from pulse_utils.supplement.jobs import signature
from pulse_utils.tools.toolbox import TOOLS
from tests.support.notebooks import NOTEBOOKS

MANUAL = (SHIPPED / "docs/parameters.md").read_text("utf-8")
MAY_IMPORT = {
    "study": set(),
    "importers": {"study"},
    "measures": {"study"},
    "tools": {"study", "measures"},
    "agent": {"study", "measures", "tools"},
    "models": {"study", "measures", "tools", "agent"},
    "runs": {"study", "measures", "tools", "agent", "models"},
    "scoring": set(),
    "features": {"study", "measures", "tools", "agent", "runs"},
    "ethics": {"study", "importers", "measures", "tools", "agent", "runs"},
    "notebook": {"study", "agent", "models", "runs", "scoring"},
    "supplement": {"study", "measures", "models", "agent", "runs", "notebook"},
}


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_data_flows_one_way(package):
    source = "".join(path.read_text("utf-8") for path in (PACKAGE / package).rglob("*.py"))
    assert set(re.findall(r"pulse_utils\.(\w+)", source)) & set(MAY_IMPORT) <= {package, *MAY_IMPORT[package]}


def test_no_files_import_each_other():
    imports = {}
    for path in PACKAGE.rglob("*.py"):
        name = ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
        lines = [node for node in ast.walk(ast.parse(path.read_text("utf-8"))) if isinstance(node, ast.ImportFrom)]
        imports[name] = {node.module: [one.name for one in node.names] for node in lines}
    graph = {
        name: {f"{module}.{one}" if f"{module}.{one}" in imports else module for module in own for one in own[module]}
        for name, own in imports.items()
        if re.match(r"pulse_utils\.(agent|models|runs|ethics|notebook|supplement)", name)
    }
    assert "pulse_utils.runs.arm" in list(TopologicalSorter(graph).static_order())  # It raises for a cycle.


@pytest.mark.parametrize("notebook", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_parameter_has_the_same_default_in_every_notebook(notebook):
    (cell,) = (cell for cell in nbformat.read(notebook, 4).cells if "parameters" in cell.metadata.get("tags", []))
    defaults = {}
    exec(cell.source, {}, defaults)
    assert defaults == Settings().model_dump(include=set(defaults))
    assert len(defaults) <= 11 or notebook.stem == "03_agent_runs"


def test_every_switch_is_a_parameter_and_the_agents_notebook_knows_those_of_the_usual_files():
    (cell,) = (cell for cell in nbformat.read(NOTEBOOKS[3], 4).cells if "parameters" in cell.metadata.get("tags", []))
    exec(cell.source, {}, listed := {})
    files = [SHIPPED / "params/conditions/auto_multi.yaml", SHIPPED / "params/models/claude.yaml"]
    assert {name for path in files for name in read_yaml(path)} <= set(listed)  # Papermill would call others unknown.
    assert set(SWITCHES) <= set(Settings.model_fields)


@pytest.mark.parametrize("notebook", NOTEBOOKS, ids=lambda path: path.stem)
def test_no_section_is_skipped_along_with_the_one_before_it(notebook):
    may_be_left_out = is_first = False
    for cell in nbformat.read(notebook, 4).cells:
        if cell.cell_type == "markdown":
            is_first |= bool(re.search("(?m)^#{2,3} ", cell.source))
            continue
        begun = re.findall(r"(?m)^section\((\)?)", cell.source)
        assert begun or not (is_first and may_be_left_out), cell.source
        may_be_left_out, is_first = begun[-1] == "" if begun else may_be_left_out, False


@pytest.mark.parametrize("notebook", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_imports_only_public_names_so_that_a_users_copy_keeps_working(notebook):
    code = "\n".join(cell.source for cell in nbformat.read(notebook, 4).cells if cell.cell_type == "code")
    public = dict(re.findall(r"^\| `(pulse_utils[.\w]*)` \|(.*)", MANUAL, re.MULTILINE))
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("pulse_utils"):
            assert [one.name for one in node.names if f"`{one.name}`" not in public.get(node.module, "")] == []
    for name in set(re.findall(r"\bexperiment\.(\w+)", code)):
        assert f"`{name}`" in public["pulse_utils.runs"]


@pytest.mark.parametrize(
    "notebook",
    [*NOTEBOOKS, *sorted(SHIPPED.glob("outputs/supplement/*/notebooks/*.ipynb"))],
    ids=lambda path: path.stem,
)
def test_a_stored_notebook_was_run_and_shows_no_warning_and_no_path(notebook):
    cells = [cell for cell in nbformat.read(notebook, 4).cells if cell.cell_type == "code"]
    assert all(cell.execution_count for cell in cells)
    stored = nbformat.read(notebook, 4)
    assert notebook not in NOTEBOOKS or stored.metadata.pulse == signature(notebook, stored), "Run `make notebooks`."
    shown = re.sub(r"'image/png': '[^']*'", "", str(cells))
    assert re.findall(r"\w+Warning:|(?<![\w<./])/(?:tmp|home|Users|work|root)/\S*", shown) == []


@pytest.mark.parametrize(
    "page", [SHIPPED / "README.md", *sorted(SHIPPED.glob("docs/*.md"))], ids=lambda path: path.stem
)
def test_every_link_and_source_path_in_the_manual_leads_somewhere(page):
    text = page.read_text("utf-8")
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / name if name else page
        assert target.exists()
        headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings]
    paths = re.findall(r"`((?:pulse_utils|params|tests)/[\w/.]*)`", text)
    assert [path for path in paths if not (SHIPPED / path).exists()] == []


@pytest.mark.parametrize("tool", TOOLS)
def test_a_tools_ablation_keeps_every_other_tool(tool):
    assert set(load_condition(f"without_{tool}").tools) == set(TOOLS) - {tool}


def test_every_parameter_is_documented():
    assert [name for name in Settings.model_fields if f"`{name}`" not in MANUAL] == []


@pytest.mark.parametrize("path", sorted(SHIPPED.glob("params/[!i]*/*.yaml")), ids=lambda path: path.stem)
def test_every_parameter_file_is_valid(path):
    assert parse_settings(read_yaml(path)).model_fields_set


@pytest.mark.parametrize("notebook", NOTEBOOKS, ids=lambda path: path.stem)
def test_no_variable_has_a_parameters_name_so_that_the_first_cells_can_be_run_again(notebook):
    cells = [
        cell
        for cell in nbformat.read(notebook, 4).cells
        if cell.cell_type == "code" and cell.metadata.get("tags") != ["parameters"]
    ]
    variables = symtable.symtable("\n".join(cell.source for cell in cells), "notebook", "exec").get_symbols()
    assert {one.get_name() for one in variables if one.is_assigned() or one.is_imported()} & set(
        Settings.model_fields
    ) == set()


def test_every_pinned_package_allows_the_oldest_python_that_the_readme_names():
    pins = [line.partition("==")[0] for line in (SHIPPED / "constraints.txt").read_text().splitlines() if "==" in line]
    installed = [package for package in distributions() if canonicalize_name(package.name) in pins]
    needs = {package.name: SpecifierSet(package.metadata.get("Requires-Python", "")) for package in installed}
    assert len(needs) > 100
    assert [name for name, versions in needs.items() if "3.11.0" not in versions] == []


def test_an_intel_mac_is_not_asked_for_onnxruntime():
    needed = map(Requirement, tomllib.loads((SHIPPED / "pyproject.toml").read_text())["project"]["dependencies"])
    (marker,) = (one.marker for one in needed if one.name == "onnxruntime")
    assert [marker.evaluate({"sys_platform": "darwin", "platform_machine": chip}) for chip in ("x86_64", "arm64")] == [
        False,
        True,
    ]
