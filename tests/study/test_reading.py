"""Seeded round trips: what is written in any accepted way reads back as it was."""

import csv
import gzip
import io

import numpy as np
import pandas as pd
import pytest

from pulse_utils import PulseError
from pulse_utils.study.reading import Columns, Spelling, read_table

ZONE = "America/New_York"


def times(*texts, **spelling):
    table = Columns("a.csv", pd.DataFrame({"time": texts}, dtype="str"), Spelling(**spelling))
    return table.time("time", pd.Series(ZONE, table.frame.index))


SPELLINGS = [
    *["%Y-%m-%d %H:%M:%S", "%Y/%m/%d %H:%M:%S", "%d.%m.%Y %H:%M:%S", "%m/%d/%Y %I:%M:%S %p", "%d-%b-%Y %H:%M:%S"],
    *[
        "%A, %B %d, %Y at %I:%M:%S%p",
        "%Y%m%d%H%M%S",
        "%Y%m%dT%H%M%S",
        "%a, %d %b %Y %H:%M:%S %z",
        "%Y-%m-%dT%H:%M:%S%z",
    ],
    lambda time: f"{time.tz_convert('UTC'):%Y-%m-%d %H:%M:%S} UTC",
    lambda time: f"{time.timestamp():.0f}",
    lambda time: f"{time.timestamp() * 1000:.1f}",
    lambda time: f"{time.timestamp() * 1000:.12E}",
    lambda time: str(time.value),
    lambda time: str((time.tz_localize(None) - pd.Timestamp("1899-12-30")) / pd.Timedelta(days=1)),
]


@pytest.mark.parametrize("number", range(len(SPELLINGS)))
def test_a_time_reads_back_in_any_spelling(number):
    seconds, spell = np.random.default_rng(number).integers(1.3e9, 1.9e9, 200), SPELLINGS[number]
    moments = pd.to_datetime(seconds, unit="s", utc=True).tz_convert(ZONE)
    moments = moments[(moments.hour != 1) | (moments.month != 11)]
    written = [moment.strftime(spell) if isinstance(spell, str) else spell(moment) for moment in moments]
    assert times(*written, excel_dates=1900).dt.round("ms").tolist() == moments.tolist()


@pytest.mark.parametrize(
    ("texts", "setting", "expected"),
    [
        (["03/04/2024 09:00"], {"date_order": "dmy"}, "2024-04-03 13:00"),
        (["03/04/2024 09:00", "13/04/2024 09:00", "04/13/2024 09:00"], {"date_order": None}, None),
        (["24/03/14 09:00"], {"date_order": "ymd"}, "2024-03-14 13:00"),
        (["2024-11-03 01:30"], {"repeated_hour": "first"}, "2024-11-03 05:30"),
        (["2024-11-03 01:30"], {"repeated_hour": "second"}, "2024-11-03 06:30"),
        (["43903.5"], {"excel_dates": 1904}, "2024-03-14 16:00"),
    ],
)
def test_what_is_ambiguous_names_the_setting_that_settles_it(texts, setting, expected):
    with pytest.raises(PulseError, match=f"a.csv, row 0: time is .* `{next(iter(setting))}"):
        times(*texts)
    if expected:
        assert times(*texts, **setting)[0] == pd.Timestamp(expected, tz="UTC")


@pytest.mark.parametrize(
    ("texts", "cause"),
    [
        (["1.58E+12"], "a spreadsheet has rounded"),
        (["1583480000000", "1583490000000"], "a spreadsheet has rounded"),
        (["686148300"], "outside the study"),
        (["45365"], "a date with no time"),
        (["14 March 2024"], "not a date with a time"),
        (["2024-03-14 13:00 AM"], "not a date with a time"),
        (["2024-03-14 09:00 EST"], "mean several zones"),
        (["2024-11-03 10:00", "13/03/2024 10:00"], "swapped day and month"),
        (["2024-03-10 02:30"], "a clock change skips"),
    ],
)
def test_what_is_lost_is_refused(texts, cause):
    with pytest.raises(PulseError, match=cause):
        times(*texts, repeated_hour="first")


@pytest.mark.parametrize("seed", range(24))
def test_any_text_reads_back_under_any_delimiter_encoding_and_line_end(tmp_path, seed):
    rng = np.random.default_rng(seed)
    encoding = rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"])
    pieces = [*',;\t|"\n\\', " ", "NA", "é", "x", *(["🙂", "\u2028"] if encoding != "cp1252" else [])]
    rows = [[f"0{row}", f"a{''.join(rng.choice(pieces, 8))}z"] for row in range(20)]
    writer = csv.writer(
        text := io.StringIO(), delimiter=rng.choice(list(",;\t")), lineterminator=rng.choice(["\n", "\r\n"])
    )
    writer.writerows([["A title"], [], ["ID ", "Diary"], *rows, ["", ""]])
    (tmp_path / "a.csv").write_bytes(text.getvalue().encode(encoding))
    assert read_table(tmp_path / "a.csv", ["id"]).to_numpy().tolist() == rows


def test_a_decimal_mark_settles_a_thousands_mark():
    frame = pd.DataFrame({"lux": ["1,200"]}, dtype="str")
    assert [Columns("a.csv", frame, Spelling(decimal_mark=mark)).number("lux")[0] for mark in ".,"] == [1200, 1.2]


def test_a_quote_that_swallows_rows_is_refused_and_a_diary_of_several_lines_is_not(tmp_path):
    rows = ["id,time,diary", '1,2024-03-04 09:00,"A good day', "1,2024-03-05 09:00,Fine", '1,2024-03-06 09:00,Grew 1"']
    (path := tmp_path / "a.csv").write_text("\n".join(rows))
    with pytest.raises(PulseError, match="row 2: a quote is left open"):
        read_table(path, ["id"])
    for line in ["Ate, slept, walked", "3/12/24,3/19/24,3/26/24", "Scan,3/12/24 9:00,with Mum", "Call,5551234567,soon"]:
        path.write_text("\n".join([*rows[:2], f'{line}"']))
        assert read_table(path, ["id"])["diary"].tolist() == [f"A good day\n{line}"]


def test_a_formula_that_was_never_worked_out_is_no_empty_answer(tmp_path):
    pd.DataFrame({"id": [1, 2], "pa": [None, "=1+2"]}).to_excel(tmp_path / "a.xlsx", index=False, engine="openpyxl")
    with pytest.raises(PulseError, match=r"row 3: pa is '=1\+2', not a number"):
        Columns("a.xlsx", read_table(tmp_path / "a.xlsx", ["id"])).number("pa")


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *((text, "utf-8") for text in ("€5", "Åse " * 900, "😭😭😭")),
        *((text, "cp1252") for text in ("€5", "ÉÉ", "½ § µ", "„Spaß“ in der Küche gehabt")),
        ("€5 今天", "utf-16"),
    ],
)
def test_text_that_a_statistical_guess_gets_wrong_is_read_right(tmp_path, text, encoding):
    (tmp_path / "a.csv").write_bytes(f"id,time,diary\n1,2024-05-06 09:00,{text}\n".encode(encoding))
    assert read_table(tmp_path / "a.csv", ["id"])["diary"].tolist() == [text]


@pytest.mark.parametrize(
    ("diary", "encoding"),
    [("今日は疲れた", "cp932"), ("今日は疲れた", "iso-2022-jp"), ("café", "utf-16-le"), ("tea", "utf-16-be")],
)
def test_other_encodings_are_read_once_they_are_named(tmp_path, diary, encoding):
    (path := tmp_path / "a.csv").write_bytes(f"id;diary\n1;{diary}".encode(encoding))
    assert read_table(path, ["id"], encoding=encoding)["diary"].tolist() == [diary]
    if encoding != "iso-2022-jp":  # That is valid ASCII.
        with pytest.raises(PulseError, match=r"a\.csv: this is not text in .* `encoding` .* `--encoding"):
            read_table(path, ["id"])


def test_damaged_utf_8_is_taken_for_windows_1252_and_shown(tmp_path):
    (tmp_path / "a.csv").write_bytes("id;diary\n1;café, caf".encode() + b"\xc3")
    (note,) = Columns("a.csv", read_table(tmp_path / "a.csv", ["id"])).encoding_note()
    assert "was read as Windows-1252, with text such as 'cafÃ©" in note


@pytest.mark.parametrize(
    "title", ["[2024] Mood study", "<b>Mood study", '<span style="x">Mood</span>', "{draft}", ",,Mood study"]
)
def test_an_odd_title_is_neither_json_nor_part_of_the_header(tmp_path, title):
    (tmp_path / "a.csv").write_text(f"{title}\nid,time,pa\n1,2024-05-06 09:00,3\n")
    assert list(read_table(tmp_path / "a.csv", ["id"])) == ["id", "time", "pa"]


def test_a_file_that_unpacks_to_too_much_text_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("pulse_utils.study.reading.text.LARGEST_TEXT_MB", 1)
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(b"id\n" + b"1\n" * 10**6))
    with pytest.raises(PulseError, match="over 1 MB of text"):
        read_table(tmp_path / "a.csv.gz", ["id"])
