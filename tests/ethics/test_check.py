import pandas as pd

from pulse_utils.ethics import check_study
from pulse_utils.measures.index import StreamIndex
from tests.support.studies import changed, tiny_study


def test_a_sound_study_passes_and_one_with_a_wrong_clock_does_not(cohort):
    assert check_study(cohort, 1).passed
    late = check_study(
        changed(cohort, surveys=cohort.surveys.assign(time=cohort.surveys["time"] + pd.Timedelta(hours=4))), 1
    )
    assert not late.passed
    assert "with -4 h added" in late.text


def test_a_tool_that_saw_an_hour_ahead_would_be_caught(cohort, monkeypatch):
    cut = StreamIndex.cut
    monkeypatch.setattr(StreamIndex, "cut", lambda index, since, now: cut(index, since, now + 3_600_000_000))
    checked = check_study(cohort, 1)
    assert not checked.passed
    assert "changed with the future" in checked.text


def test_a_tie_in_the_clock_test_fails_no_study():
    days = range(11, 30)
    study = tiny_study(
        [(f"{day} {hour}:00", 5) for day in days for hour in (10, 14, 19)],
        screen=[(f"{day} {hour - 1}:40", f"{day} {hour}:05") for day in days for hour in (10, 14, 19)],
    )
    checked = check_study(study, 1)
    assert checked.passed
    assert "cannot tell" in checked.text
