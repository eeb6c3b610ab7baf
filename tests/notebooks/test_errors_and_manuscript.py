import json
import re
import shutil
import subprocess

import docx
import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score

from pulse_utils.runs import Experiment
from tests.support.messages_server import MODEL, MessagesServer, reply, submit
from tests.support.notebooks import execute
from tests.support.studies import changed

SURVEY = ["participant_id", "time"]
AWKWARD = r"a_b & 5% \input{x} 心情"


def draft(parameters, name):
    return (parameters["output_dir"] / "manuscript" / name).read_text("utf-8")


def word_tables(parameters):
    document = docx.Document(parameters["output_dir"] / "manuscript/tables.docx")
    return [[[cell.text for cell in row.cells] for row in table.rows] for table in document.tables]


@pytest.fixture(scope="module")
def errors(offline):
    return execute("12", **offline)


@pytest.fixture(scope="module")
def rows(offline):
    """The agent's predictions of the focus targets, each with its survey's answers."""
    predictions = Experiment(**offline).predictions(["auto_multi", "struct_multi"])
    focus = predictions[predictions["target"].isin(offline["study"].config.focus_targets)]
    twin = focus.query("system == 'struct_multi'")[[*SURVEY, "target", "prediction"]]
    own = focus.query("system == 'auto_multi'").merge(twin.rename(columns={"prediction": "twin"}))
    return own.merge(offline["study"].surveys)


def accuracy_of(rows):
    return pd.Series([balanced_accuracy_score(own["truth"], own["prediction"]) for _, own in rows.groupby("target")])


def test_accuracy_far_from_the_threshold_is_that_of_the_answers_a_whole_sd_away(errors, rows):
    states = rows[rows["target"] != "available"].copy()
    states["answer"] = [row[row["target"].removesuffix("_state")] for _, row in states.iterrows()]
    z = states.groupby(["participant_id", "target"])["answer"].transform(lambda one: (one - one.mean()) / one.std())
    far = errors.table("errors_by_group", index_col="group").loc["1 SD or more"]
    assert far["predictions"] == (z.abs() >= 1).sum()
    assert far["balanced accuracy"] == pytest.approx(accuracy_of(states[z.abs() >= 1]).mean())


def test_a_day_without_sensing_is_found_by_its_date(offline, tmp_path):
    study = offline["study"]
    person = Experiment(**offline).split[0].evaluated[0]
    zone = study.person(person)["timezone"] or study.config.timezone
    dates = study.surveys_of(person)["time"].dt.tz_convert(zone).dt.date
    sensing = {}
    for name, events in study.sensing.items():
        starts, ends = (events[column].dt.tz_convert(zone).dt.date for column in ("start", "end"))
        sensing[name] = events[(starts != dates.iloc[2]) & (ends != dates.iloc[2])]
    done = execute("12", study=changed(study, sensing=sensing), participants=person, output_dir=tmp_path, peers=False)
    described = done.variables["described"]
    unsensed = described.loc[described["sensing that day"] == "no stream", "time"]
    assert set(unsensed.dt.tz_convert(zone).dt.date) == {dates.iloc[2]}


def test_disagreements_are_counted_and_listed(errors, rows):
    differing = rows[rows["prediction"] != rows["twin"]]
    counts = errors.table("disagreements")
    assert counts["only the first right"].sum() == (differing["prediction"] == differing["truth"]).sum()
    assert counts["only the second right"].sum() == (differing["twin"] == differing["truth"]).sum()
    assert len(errors.table("disagreeing_surveys")) == len(differing) > 0


def test_the_first_mistake_shown_is_the_one_furthest_from_the_truth_with_its_diary_as_text(errors, rows):
    wrong = rows[rows["prediction"] != rows["truth"]]
    distance = (wrong["probability"] - wrong["truth"]).abs()
    first = errors.text.partition("The truth was")[0]
    assert f"sureness of {distance.max():.2f}" in first
    assert wrong.loc[distance.idxmax(), "diary"] in first and "<b>*" not in errors.markup


@pytest.fixture(scope="module")
def paid(small, tmp_path_factory):
    """Two conditions under a language model with a template of the user's own, and the requests that it got."""
    items = {name: item.model_dump(exclude_defaults=True) for name, item in small.config.items.items()}
    items["pa"]["description"] = f"calm {AWKWARD}"
    study = changed(small, {"name": f"[Study] {AWKWARD}", "items": items, "synthetic": False})
    folder = tmp_path_factory.mktemp("paid")
    (folder / "own").mkdir()
    (folder / "own/cut_off.md.jinja").write_text("Shorter, ```please```.")
    (folder / "parameters.yaml").write_text(f"prompts: {folder / 'own'}")
    parameters = {"study": study, "n_evaluated": 5, "max_surveys": 3, "output_dir": folder, "memory": False}
    with MessagesServer() as server:
        server.policy = lambda _: reply(submit()) if len(server.requests) != 3 else reply(stop="refusal")
        prices = {"price_input": 1000, "price_output": 2000, "concurrency": 1, "prompts": str(folder / "own")}
        experiment = Experiment(**parameters, **server.settings, **prices)
        for condition in ("auto_multi", "struct_multi"):
            experiment.run(condition, progress=False)
    parameters["model"] = MODEL
    analysis = execute("04", **parameters)
    execute("13", **parameters)
    return parameters, server.requests, analysis


def test_the_methods_say_what_the_runs_did(paid):
    parameters, requests, _ = paid
    methods = draft(parameters, "methods.md")
    assert "We evaluated 5 participants, with 15 answered surveys" in methods
    assert "one-call model with diary, 0 of 15; agent with diary, 1 of 15 (refusal: 1)" in methods
    assert f"language model {MODEL}, which PULSE did not train, through the anthropic interface" in methods
    assert (parameters["output_dir"] / f"runs/auto_multi-{MODEL}/dates.txt").read_text().split()[-1] in methods
    # The server counts 1,150 tokens in and 10 out for each request. The 50 that it caches cost a quarter more.
    assert f"{1160 * len(requests):,} tokens, which cost {1.1825 * len(requests):.2f} US dollars" in methods
    assert "**[AUTHORS: Name the ethics committee" in methods
    assert "127.0.0.1" not in methods and "own notes" not in methods


def test_the_prompts_are_those_that_were_sent_and_hold_no_diary(paid):
    parameters, requests, _ = paid
    prompts = draft(parameters, "prompts.md")
    schemas = [json.loads(text) for text in re.findall(r"(?s)```json\n(.*?)\n```", prompts)]
    assert {json.dumps(one) for one in schemas} == {json.dumps(one) for sent in requests for one in sent["tools"]}
    assert all(sent["system"][0]["text"] in prompts for sent in requests)
    assert "````jinja\nShorter, ```please```.\n````" in prompts and "AUTHORS" not in prompts
    assert [diary for diary in parameters["study"].surveys["diary"] if len(diary) > 15 and diary in prompts] == []


def test_word_has_the_analysis_own_numbers_and_the_users_own_text(paid):
    parameters, _, analysis = paid
    _, sample, board, _, contrasts, *_ = word_tables(parameters)
    assert sample[1] == ["Participants", "5", str(len(analysis.variables["experiment"].split[0].training))]
    document = docx.Document(parameters["output_dir"] / "manuscript/tables.docx")
    assert any(f"[Study] {AWKWARD}" in paragraph.text for paragraph in document.paragraphs)
    saved = analysis.table("intervals").query("way == 'pooled' and target == 'mean'").set_index("system")
    assert board[0] == ["", "Per person", "Pooled", "Pooled, shuffled", "Failed"]
    assert [row[0] for row in board[1:4]] == ["Conditions", "One-call model with diary", "Agent with diary"]
    assert board[3][2:4] == "{ba:.3f} ({low:.3f} to {high:.3f})|{shuffled:.3f}".format(**saved.iloc[1]).split("|")
    assert contrasts[1][0] == "Agent with diary minus one-call model with diary"


def test_users_text_is_escaped_in_latex_and_markdown(paid):
    assert draft(paid[0], "tables.tex").count(r"a\_b \& 5\% \textbackslash{}input\{x\} 心情") == len(
        word_tables(paid[0])
    )
    assert r"a_b \& 5% &#92;input\{x\} 心情" in draft(paid[0], "checklist.md")
    assert [name for name in ("tables.tex", "methods.md", "results.md") if r"\input" in draft(paid[0], name)] == []


@pytest.mark.skipif(not shutil.which("xelatex"), reason="It needs xelatex.")
def test_the_latex_compiles(paid, tmp_path):
    source = shutil.copy(paid[0]["output_dir"] / "manuscript/tables.tex", tmp_path)
    done = subprocess.run(
        ["xelatex", "-halt-on-error", "-no-pdf", source], cwd=tmp_path, capture_output=True, input=b""
    )
    assert done.returncode == 0, done.stdout.decode()


def test_results_of_other_surveys_and_a_template_edited_since_are_not_passed_off_as_these(paid, tmp_path):
    parameters = paid[0] | {"output_dir": tmp_path, "max_surveys": 2}
    shutil.copytree(paid[0]["output_dir"], tmp_path, dirs_exist_ok=True)
    (tmp_path / "own/cut_off.md.jinja").write_text("Edited since.")
    (tmp_path / "parameters.yaml").write_text(f"prompts: {tmp_path / 'own'}")
    assert "Run 04_factorial_analysis" in execute("13", **parameters).text
    assert len(word_tables(parameters)) == 2 and not any(tmp_path.glob("manuscript/figures/*"))
    prompts = draft(parameters, "prompts.md")
    assert "[AUTHORS: Add your own cut_off.md.jinja" in prompts and "Edited since" not in prompts


def test_a_shareable_manuscript_has_no_small_group_and_no_base_rate_of_the_peers(paid, tmp_path):
    assert any(row[0].startswith("Platform") for row in word_tables(paid[0])[1])
    parameters = paid[0] | {"output_dir": tmp_path, "shareable": True}
    shutil.copytree(paid[0]["output_dir"], tmp_path, dirs_exist_ok=True)
    execute("13", **parameters)
    counts = [cell for row in word_tables(parameters)[1] for cell in row[1:]]
    assert [cell for cell in counts if re.fullmatch(r"[1-4] \(\d+%\)", cell)] == []
    assert not re.search(r"Base rate \d", draft(parameters, "prompts.md"))
    assert "2024" not in draft(parameters, "methods.md")


def test_the_methods_invent_no_wording_for_an_item(paid):
    methods = draft(paid[0], "methods.md")
    assert "Availability was yes or no" in methods and "support exercise" not in methods
    assert "support exercise" not in draft(paid[0], "tables.tex")
