import re
from html.parser import HTMLParser

import pandas as pd
import pytest
from nbconvert.filters import markdown2html_mistune

from pulse_utils.notebook import as_text, finding, in_words, of_enough, save, show
from pulse_utils.runs import Experiment

AWKWARD = [
    "<b>bold</b> & <script>alert(1)</script>",
    "**stars**, _slants_, `ticks`, ~~gone~~ and a [link](page.html) ![picture](page.png)",
    "one\n\n# two\n\n    three\n\n| a | b |\n|---|---|",
    r"$5 or $6, \(x\), &amp; \*",
    "snake_case, café, 🙂",
]


class Page(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(markup)

    def handle_starttag(self, tag, _):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize("render", [str, markdown2html_mistune], ids=["html", "markdown"])
@pytest.mark.parametrize("text", AWKWARD)
def test_text_stays_text(text, render):
    page = Page(render(f"<div>{as_text(text)}</div>"))
    assert (page.text.strip(), page.tags) == (text, {"div", "span"})


def test_a_saved_table_names_its_source_and_holds_no_formula(cohort, tmp_path):
    table = pd.DataFrame({"=name": ["=1+1", " @a", "-b", "plain"], "number": [-1.5, 0, 1, None]})
    save(Experiment(cohort, output_dir=tmp_path), "some", table)
    assert (tmp_path / "tables/some.csv").read_text().splitlines() == [
        "'=name,number,data,model",
        "'=1+1,-1.5,demo (synthetic),offline",
        "' @a,0.0,demo (synthetic),offline",
        "'-b,1.0,demo (synthetic),offline",
        "plain,,demo (synthetic),offline",
    ]


def test_a_small_p_value_is_not_shown_as_zero(cohort, tmp_path, capsys):
    show(Experiment(cohort, output_dir=tmp_path), "some", pd.DataFrame({"Holm p": [1e-9, 1 / 10_001], "n": 1e-9}))
    shown = capsys.readouterr().out.partition("text/plain")[2]
    assert re.findall(r"<?0\.0\d+", shown) == ["<0.0001", "0.000", "0.0001", "0.000"]


def test_a_shareable_table_keeps_only_groups_of_five_people(cohort):
    rows = pd.DataFrame({"participant_id": list("abcde" + "abcdd"), "group": list("xxxxx" + "yyyyy")})
    assert len(of_enough(Experiment(cohort, min_surveys=1), rows, "group")) == 10
    assert set(of_enough(Experiment(cohort, min_surveys=1, folds=2, shareable=True), rows, "group")["group"]) == {"x"}


@pytest.mark.parametrize(
    ("numbers", "words"),
    [
        ((0.05, 0.01, 0.09), "A is 0.050 more accurate than b, pooled (95% interval 0.010 to 0.090)."),
        ((-0.05, -0.09, -0.0002), "A is 0.050 less accurate than b, pooled (95% interval 0.0002 to 0.0900)."),
        ((0.05, -0.01, 0.09), "No difference is clear between a and b, pooled (0.050, 95% interval -0.010 to 0.090)."),
        ((-1e-4, -0.01, 0), "No difference is clear between a and b, pooled (0.000, 95% interval -0.010 to 0.000)."),
        ((0.05, None, None), "There are too few people or answers to compare a with b."),
        ((0, 0, 0), "There is no difference between a and b."),
        ((None, None, None), "There are too few people or answers to compare a with b."),
    ],
)
def test_a_difference_is_unclear_unless_its_interval_clears_zero(numbers, words):
    table = pd.DataFrame([numbers], ["pooled"], ["difference", "low", "high"], float)
    assert in_words(table, "a", "b") == words


@pytest.mark.parametrize(
    ("each", "words"),
    [
        ((0.05, 0.01, 0.09, True), "0.050 more accurate than the second (95% interval 0.010 to 0.090)."),
        ((0.05, 0.01, 0.09, False), "0.090), since the higher one is not clearly above chance."),
        ((None, None, None, False), "second, pooled and beyond chance (0.010, 95% interval -0.020 to 0.040)."),
    ],
)
def test_per_person_is_judged_if_it_can_be_and_pooled_only_beyond_its_shuffled_level(each, words):
    table = pd.DataFrame(
        [each, (0.2, 0.1, 0.3, False)], ["per person", "pooled"], ["difference", "low", "high", "is_clear"]
    )
    assert in_words(table.assign(shuffled=[0, 0.19], beyond=0.01, beyond_low=-0.02, beyond_high=0.04)).endswith(words)


@pytest.mark.parametrize("n_evaluated", [1, 2])
def test_the_index_gets_a_caution_only_where_there_can_be_no_interval(cohort, tmp_path, monkeypatch, n_evaluated):
    shown = []
    monkeypatch.setattr("pulse_utils.notebook.text.display", lambda _, metadata: shown.append(metadata["finding"]))
    finding(Experiment(cohort, output_dir=tmp_path, n_evaluated=n_evaluated), 1, "Does it help?", "It does.")
    assert ("Caution" in shown[0]["banner"]) == (n_evaluated == 1)
