import json
import re

import pytest

from pulse_utils import PulseError
from pulse_utils.agent.masking import Masker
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
    dry = Experiment(telling, **parameters, dry_run=True)
    estimate = dry.dry_run(condition)
    with pytest.raises(PulseError, match="dry_run is set"):
        dry.run(condition)
    assert (server.requests, (tmp_path / "runs").exists()) == ([], False)
    one, whole = estimate.to_dict("records")
    assert whole["cost_usd"] == pytest.approx(
        8 * (2 * estimate.iloc[0].filter(regex="input|cache").sum() + 10 * one["output_tokens"]) / 1e6
    )

    Experiment(telling, **parameters).run(condition, progress=False)
    written = [json.loads(path.read_bytes()) for path in tmp_path.glob("dry_run/*/first_request_*.json")]
    assert len(written) == 2
    assert all(request in server.requests for request in written)
