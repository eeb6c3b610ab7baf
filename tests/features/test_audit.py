import pandas as pd

from pulse_utils.features import daily_records, local_clock, phone_in_use
from tests.support.studies import tiny_study


def test_the_local_clock_follows_each_persons_zone(cohort):
    local = local_clock(cohort, cohort.surveys)
    assert cohort.participants["timezone"].nunique() > 1
    assert set(local.dt.hour) <= {8, 9, 13, 14, 19, 20}  # the generator's windows


def test_days_are_local_and_a_day_without_a_record_is_listed():
    study = tiny_study([("4 23:30", 1), ("7 00:10", 2)], screen=[("4 23:50", "5 00:10")])
    days = daily_records(study).loc["ann"]
    assert days.to_dict("list") == {"surveys": [True, False, False, True], "screen": [True, True, False, False]}


def test_the_phone_is_in_use_inside_screen_episodes_and_outside_rest():
    study = tiny_study(
        [("4 12:00", 1), ("4 18:00", 2)],
        settings={"streams": {"locked": {"shape": "episodes", "rest": True}}},
        screen=[("4 06:00", "4 06:01"), ("4 10:55", "4 11:05"), ("4 11:55", "4 12:05"), ("4 16:55", "4 17:05")],
        locked=[("4 06:00", "4 11:30"), ("4 12:30", "4 23:00")],
    )
    found = phone_in_use(study, [-1, 0]).sort_values(["stream", "shift_h"], ignore_index=True)
    # Unshifted, the second survey lies beyond the screen's record, and says nothing.
    rows = [("locked", -1.0, 2, 0.0), ("locked", 0.0, 2, 0.5), ("screen", -1.0, 2, 1.0), ("screen", 0.0, 1, 1.0)]
    pd.testing.assert_frame_equal(found, pd.DataFrame(rows, columns=found.columns))
