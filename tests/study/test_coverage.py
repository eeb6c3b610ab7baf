import pandas as pd

from pulse_utils.study.coverage import coverage
from tests.support.studies import changed, tiny_study


def test_a_mistyped_year_and_an_id_in_another_case_are_pointed_out():
    assert "Ids" not in "".join(coverage(tiny_study([("4 12:00", 1), ("5 12:00", 1)])))
    study = tiny_study([("4 12:00", 1), ("5 12:00", 1), ("2042-03-06 12:00", 1)])
    *_, case, year = coverage(changed(study, participants=pd.DataFrame({"participant_id": ["ann", "Ann", "bo"]})))
    assert case.endswith("count as different people: 'Ann', 'ann'.")
    assert year.endswith("year may be mistyped: 'ann'.")
