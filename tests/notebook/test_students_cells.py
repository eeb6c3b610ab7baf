"""What a cell of one's own gets from `show`, `save` and `section`."""

import html
import re

import nbformat
import pandas as pd
import pytest
from matplotlib.figure import Figure

from pulse_utils.notebook import readable, save, show
from pulse_utils.runs import Experiment
from pulse_utils.study import simulate
from pulse_utils.supplement.kernels import Job, execute_all
from pulse_utils.supplement.progress import Progress
from tests.support.studies import changed, with_only

SITES = ["big"] * 9 + ["middle"] * 6 + ["tiny"] * 2


@pytest.fixture(scope="module")
def study():
    made = with_only(simulate(n_people=len(SITES), n_days=2).study, ["pa", "na", "available"], [])
    return changed(made, {"groups": ["site"]}, participants=made.participants.assign(site=SITES))


@pytest.fixture
def shared(study, tmp_path, monkeypatch):
    """The experiment, its surveys with each person's site, and a `show` that returns the page's text."""
    experiment, shown = Experiment(study, folds=2, min_surveys=1, shareable=True, output_dir=tmp_path), []
    monkeypatch.setattr("pulse_utils.notebook.results.display", lambda data, **_: shown.append(data["text/html"]))
    monkeypatch.setattr("pulse_utils.notebook.text.display", lambda page: shown.append(page.data))

    def page_of(result, **options):
        show(experiment, "mine", result, **options)
        return html.unescape(re.sub("<[^>]+>", " ", shown.pop()))

    return experiment, experiment.surveys.merge(study.participants), page_of


def test_a_group_of_the_study_is_counted_unasked_and_so_is_what_would_give_it_away(shared, tmp_path):
    _, rows, page_of = shared
    for table in (rows.groupby("site")["pa"].mean(), rows.groupby("site", as_index=False)["pa"].mean()):
        page = page_of(table)
        assert re.findall("big|middle|tiny", page) == ["big"] and "Some rows are withheld" in page
        assert pd.read_csv(tmp_path / "tables/mine.csv")["site"].tolist() == ["big"]


def test_a_group_of_ones_own_making_must_be_counted_or_is_withheld(shared, tmp_path):
    _, rows, page_of = shared
    rows = rows.assign(band=rows["site"].str.upper())
    means = rows.groupby("band")[["pa"]].mean()
    assert "cannot tell how many people are in each band" in page_of(means)
    assert "cannot tell" in page_of(means, of=rows.drop(columns="band")) and not (tmp_path / "tables").exists()
    counted = means.assign(people=rows.groupby("band")["participant_id"].nunique())
    assert re.findall("BIG|MIDDLE|TINY", page_of(means, of=rows) + page_of(counted)) == ["BIG", "BIG"]


@pytest.mark.parametrize("count", [None, "two", 0.12, -1, float("inf")])
def test_what_is_no_count_of_people_is_not_taken_for_nobody(shared, count):
    _, _, page_of = shared
    table = pd.DataFrame({"band": ["BIG", "MIDDLE", "TINY"], "pa": 1.0, "people": [9, 6, count]})
    assert re.findall("BIG|MIDDLE|TINY", page_of(table)) == ["BIG"]


def test_a_small_group_is_withheld_however_the_table_is_laid_out(shared):
    _, rows, page_of = shared
    rows = rows.assign(wave="first")
    wide, each = rows.pivot_table("pa", "wave", "site"), rows.groupby("site")[["pa"]]
    tables = wide, wide.T.tail(1).T, each.agg(["mean"]).reset_index().tail(1), each.mean().rename_axis(1).tail(1)
    for table in (*tables, each.mean().reset_index().set_index("site", drop=False)):
        assert not re.search(r"tiny", page_of(table, of=rows) + page_of(table))
    large = rows[rows["site"] != "tiny"]
    assert "middle" in page_of(large.pivot_table("pa", "wave", "site"), of=large)


def test_a_result_of_single_people_is_neither_shown_nor_saved(shared, tmp_path):
    experiment, rows, page_of = shared
    each, figure = rows.groupby("participant_id")["pa"].mean(), Figure()
    figure.subplots().bar(each.index, each)
    highest = pd.DataFrame({"who": [each.idxmax()]}, pd.Index(["pa"], name="item"))
    tables = each, each.rename_axis(None), each.to_frame().T, each.rename_axis("who").reset_index(), highest
    for result in (*tables, figure):
        assert "it is of single people" in page_of(result)
    assert "cannot tell" in page_of(each.reset_index(drop=True), of=rows)
    save(experiment, "mine", rows[["diary", "pa"]])
    save(experiment, "mine", rows.groupby("diary")["pa"].mean(), of=rows)
    assert not list(tmp_path.glob("*/mine.*"))


def test_without_shareable_every_group_shows(study, tmp_path):
    experiment = Experiment(study, min_surveys=1, output_dir=tmp_path)
    save(experiment, "mine", study.participants.groupby("site").size().to_frame("people"))
    assert pd.read_csv(tmp_path / "tables/mine.csv")["people"].tolist() == [9, 6, 2]


def test_code_names_become_words_on_the_page_and_stay_in_the_file(shared, tmp_path):
    _, _, page_of = shared
    table = pd.DataFrame({"system": ["auto_multi", "last_answer"], "PA_State": [0.5, -1e-9]}).set_index("system")
    expected = "high positive affect agent with diary 0.500 last-answer rule 0.000"
    assert " ".join(page_of(table).split()) == expected
    assert (tmp_path / "tables/mine.csv").read_text().startswith("system,PA_State,data,model\nauto_multi,")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("no_history - struct_multi", "agent without earlier answers minus one-call model with diary"),
        ("auto_sense-claude-sonnet-5-6", "agent without diary (claude-sonnet-5-6)"),
        ("na_state", "high stress"),
        ("available", "availability"),
        ("I was available for everything", "I was available for everything"),
        ("see tables/auto_multi.csv", "see tables/auto_multi.csv"),
    ],
)
def test_a_readable_name_comes_from_the_study_if_it_gives_one_and_its_own_words_stay(study, tmp_path, text, words):
    items = {name: item.model_dump(exclude_defaults=True) for name, item in study.config.items.items()}
    items["na"]["description"] = "stress (0 is none)"
    assert readable(Experiment(changed(study, {"items": items}), min_surveys=1, output_dir=tmp_path), text) == words


def test_in_a_kernel_a_section_is_skipped_to_the_next_and_nothing_is_left_for_the_next_notebook(tmp_path, capsys):
    def job(name, *cells):
        begin = "from pulse_utils.notebook import section, start\nexperiment = start(globals())"
        cells = [f"output_dir = {str(tmp_path)!r}", begin, *cells]
        return Job(name, nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells))))

    bar = "import tqdm\nlist(tqdm.trange(3, desc='fitting'))\nprint('Mind this.', file=__import__('sys').stderr)"
    first = job("a", "x = 1\nsection(0, needs='more')\nx = 2", "x = 3", "section()\nx", bar, "section([], 'rows')")
    second = job("b", "'x' in globals()")
    execute_all([first, second], 1, lambda _: None)

    _, _, begun, later, resumed, told, _ = (cell.outputs for cell in first.notebook.cells)
    assert begun[0].metadata.needs == later[0].metadata.needs == "more" and "section()" in later[0].data["text/html"]
    assert resumed[0].data["text/plain"] == "1" and [output.text for output in told] == ["Mind this.\n"]
    last = second.notebook.cells[-1]
    assert (last.execution_count, last.outputs[0].data["text/plain"]) == (3, "False")
    assert re.search(r"(?s)Mind this.*a \(fitting: .*2 of 2 steps done", capsys.readouterr().err)


def test_a_log_gets_no_line_for_each_move_of_a_bar(capsys):
    with Progress(1) as progress:
        said = [progress.tell("a", f"\rfitting: {n}%|##  | {n}/99 [00:01<00:02, 0 failed]") for n in range(99)]
        progress.finish("a")
    assert set(said) == {""} and capsys.readouterr().err.count("steps done") == 2


def test_a_studys_own_groups_and_descriptions_are_not_taken_for_code_names(shared, study, tmp_path):
    _, _, page_of = shared
    table = pd.DataFrame(
        {"people": 7, "low": 1, "medium": 2, "high": 3}, pd.Index(["pa", "na-east", "skipped"], name="site")
    )
    assert re.findall("[a-z-]+", page_of(table)) == ["people", "low", "medium", "high", "pa", "na-east", "skipped"]
    items = {name: {"range": [0, 30], "description": f"right now, I feel {name}"} for name in ("pa", "na")}
    other = Experiment(changed(study, {"items": items}, surveys=study.surveys.drop(columns="available")), min_surveys=1)
    assert [readable(other, name) for name in ("pa_state", "na_state")] == [
        "high positive affect",
        "high negative affect",
    ]
