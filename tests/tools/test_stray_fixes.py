import pytest

from tests.support.studies import every, tiny_study, tools_at

FAR = 40.45  # 50 km north


def told(when, fixes):
    tools = tools_at(when, tiny_study(gps=fixes))
    return [tools.call(tool, modality="gps") for tool in ("query_sensing", "query_raw_events")]


def track(step, degrees_a_fix=0.0):
    return [(time, 40.0, -77 + n * degrees_a_fix, 9) for n, (time,) in enumerate(every(step, "4 08:00", "4 11:59"))]


def moved(fixes, *rows):
    return [(time, FAR if row in rows else latitude, *rest) for row, (time, latitude, *rest) in enumerate(fixes)]


@pytest.mark.parametrize(
    ("fixes", "strays"),
    [
        (track("1min"), [2]),
        (track("5min", 0.06), [2]),
        (track("20min"), [2, 4]),
        (track("30min"), [2]),
        (track("1h"), [2]),
    ],
)
def test_a_stray_fix_counts_as_no_fix_at_any_rate_and_on_the_move(fixes, strays):
    without = [fix for row, fix in enumerate(fixes) if row not in strays]
    assert told("4 12:00", moved(fixes, *strays)) == told("4 12:00", without)


@pytest.mark.parametrize("when", ["4 08:41", "4 09:00"])
def test_until_the_next_fix_a_stray_is_a_real_arrival(when):
    fixes = track("20min")
    assert told(when, moved(fixes, 2)) == told(when, moved(fixes, *range(2, 12))) != told(when, fixes)


@pytest.mark.parametrize("second", ["4 01:20", "4 12:00"])
def test_a_stray_fix_is_dropped_across_long_gaps_too(second):
    fixes = [("4 01:00", 40.0, -77, 9), (second, FAR, -77, 9), ("4 23:00", 40.0, -77, 9)]
    events = tools_at("4 23:30", tiny_study(gps=fixes)).call("query_raw_events", modality="gps", hours_before=24)
    assert len(events.findings.events) == 2
    assert len({event.kind for event in events.findings.events}) == 1
