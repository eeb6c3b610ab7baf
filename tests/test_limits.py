import zipfile

import pytest

from pulse_utils import PulseError
from pulse_utils.agent.agent import brief
from pulse_utils.importers import import_study
from pulse_utils.study.reading import read_table
from pulse_utils.tools import Past
from tests.support.studies import march, tiny_study, tools_at


def test_a_long_diary_is_cut_and_the_model_is_told(tmp_path):
    diary = brief(Past(tiny_study(), "ann", march("4 12:00")), "x" * 9000).diary
    assert diary == "x" * 8000 + "… [1,000 more characters are not shown]"
    (tmp_path / "a.csv").write_text("id,diary\n1," + "x" * 200_000)
    with pytest.raises(PulseError, match="row 2: a cell has over 131,072 characters"):
        read_table(tmp_path / "a.csv", ["id"])


def test_a_long_result_is_cut_at_a_line():
    starts = [f"4 {8 + minute // 60:02}:{minute % 60:02}" for minute in range(200)]
    study = tiny_study(apps=[(start, start, "App " * 20, "kind" * 10) for start in starts])
    text = tools_at("4 12:00", study).call("query_raw_events", modality="apps", max_events=200).text
    assert 15_000 < len(text) < 16_100
    assert text.endswith('"\nThe rest is cut: a result has 16,000 characters at most. Ask for less.')


def test_an_archive_that_unpacks_to_far_more_than_logs_do_is_refused_unread(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("p/gps/a.csv", bytes(101_000_000))
    with pytest.raises(PulseError, match=r"unpacks to 0\.1 GB, and the limit is 500 GB and 200 times its size"):
        import_study("beiwe", tmp_path / "a.zip", tmp_path / "study")
