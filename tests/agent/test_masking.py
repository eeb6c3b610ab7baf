import json
import re

import pytest

from pulse_utils import PulseError
from pulse_utils.models.masking import Masker
from pulse_utils.runs import Experiment, predict
from tests.support.studies import changed

DIARY = "Rang Dr Okafor on (434) 555-0134 or o.k@clinic.org, see www.clinic.org/me."


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        (DIARY, "Rang [masked] on [phone] or [email], see [url]."),
        ("+44 20 7946 0958; 555.0134.22; 06 12 34 56 78", "[phone]; [phone]; [phone]"),
        ("HTTPS://a.b/c?d=1, and example.com", "[url], and [url]"),
        ("dr\nOKAFOR's annual visit, with Ann and Zoe\u0308", "[masked]'s annual visit, with [masked] and [masked]"),
        ("和王明吃饭", "和[masked]吃饭"),
        ("我的电话是13812345678请打给我", "我的电话是[phone]请打给我"),
        ("電話は\uff10\uff19\uff10\uff0d1234\u30fc5678です", "電話は[phone]です"),
        ("010-1234-5678로 전화", "[phone]로 전화"),
        ("看https://a.cn/b?c=1很好\uff0c还有example.com也好", "看[url]很好\uff0c还有[url]也好"),
        ("詳しくはwww.example.jp/a。疲れた", "詳しくは[url]。疲れた"),
        ("今天很累请写信到li.wei@example.com然后睡觉", "今天很累请写信到[email]然后睡觉"),
        ("今天很累。邮箱 王明@example.com", "今天很累。邮箱 [email]"),
        ("今天和Ann吃饭", "今天和[masked]吃饭"),
        ("Tel:555-123-4567, tel.5551234567, mob612 345 678", "Tel:[phone], tel.[phone], mob[phone]"),
        (
            "555-1234; 555 - 1234; 06.12.34.56.78; 0800 100 200; 612 345 000",
            "[phone]; [phone]; [phone]; [phone]; [phone]",
        ),
        ("Slept 23.30 - 06.45 (23.30-6.45), 23:30 - 06:45, woke at 2.15 4.30 5.45", None),
        ("10 000 - 12 000 steps, 9.500\u201312.300, 8000-10000, 1 000 000 times, 2019-2023", None),
        ("Night 3 23.30 - 06.45. 2 naps", None),
        (
            "At 14.30 555 123 4567 rang, and (03) 5000-1200, and +34 12 345 - 12 345",
            "At [phone] rang, and [phone], and [phone]",
        ),
        ("john@例え.jp 和 张三@例子.中国 和 www.例子.com", "[email] 和 [email] 和 [url]"),
        ("看https://example.com/用户/john.smith?id=42。https://例子.中国/wiki/张三", "看[url]。[url]"),
        ("call 2300-4500, call 91 234-56 789", "call [phone], call [phone]"),
        ("100 000 - 120 000, 70.5 - 71.25 kg, 6.5.24 - 8.5.24, 120/80 - 130/85, IMG_20240506.jpg", None),
        ("Away 2024-03-05 - 2024-03-09, back 10.03.2024 14.30", None),
        ("On 2024-03-05 at 10:30 I walked 12,000 steps. Pain 7/10. Tired.So be it", None),
    ],
)
def test_identifiers_are_masked_and_ordinary_numbers_are_not(text, masked):
    assert Masker(["Dr Okafor", "Ann", "Zoë", "王明"])(text) == (masked or text)


@pytest.fixture
def telling(cohort):
    return changed(cohort, surveys=cohort.surveys.assign(diary=DIARY + " Of " + cohort.surveys["participant_id"]))


@pytest.mark.parametrize("condition", ["auto_multi", "callm", "everything"])
def test_no_diary_reaches_the_wire_or_the_run_unmasked(ask, server, telling, tmp_path, condition):
    (terms := tmp_path / "terms.txt").write_text("okafor\n")
    ask(condition, telling, max_surveys=9, mask_terms=terms)
    predict(telling, "P001", "2025-01-01T12:00", DIARY, mask_terms=terms, **server.settings)
    sent = json.dumps(server.requests) + "".join(path.read_text("utf-8") for path in tmp_path.rglob("*.json*"))
    sent = re.sub(r'"seconds":[\d.]+', "", sent)  # A survey may take 0.0134 of one.
    assert "[email]" in sent
    assert [word for word in ("kafor", "0134", "clinic.org") if word in sent] == []


def test_peers_diaries_can_be_withheld_while_their_outcomes_stay(ask, telling):
    shown, withheld = (ask("callm", telling, peer_diaries=flag)[0].prompt for flag in (True, False))
    assert (shown.count("Of P0"), withheld.count("Of P0")) == (11, 1)
    assert shown.partition("Among these cases")[2] == withheld.partition("Among these cases")[2] != ""


def test_a_missing_file_of_terms_is_an_error_and_not_a_term(ask):
    with pytest.raises(PulseError, match=r"there is no file terms\.txt"):
        ask(mask_terms="terms.txt")


@pytest.mark.parametrize("condition", ["auto_multi", "struct_sense"])
def test_a_dry_run_writes_the_exact_first_requests_and_sends_nothing(telling, server, tmp_path, condition):
    parameters = {"max_surveys": 4, "output_dir": tmp_path, "price_input": 2, "price_output": 10, **server.settings}
    parameters["n_evaluated"] = 2
    dry = Experiment(telling, **parameters, dry_run=True)
    estimate = dry.dry_run(condition)
    with pytest.raises(PulseError, match="dry_run is set"):
        dry.run(condition)
    assert (server.requests, (tmp_path / "runs").exists()) == ([], False)
    one, whole = estimate.to_dict("records")
    n_sent = one["input_tokens"] + one["cache_read_tokens"] + 1.25 * one["cache_write_tokens"]
    assert whole["cost_usd"] == pytest.approx(8 * (2 * n_sent + 10 * one["output_tokens"]) / 1e6)

    Experiment(telling, **parameters).run(condition, progress=False)
    written = [json.loads(path.read_bytes()) for path in tmp_path.glob("dry_run/*/first_request_*.json")]
    assert len(written) == 2
    assert all(request in server.requests for request in written)
