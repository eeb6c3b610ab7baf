import re

import pytest

from pulse_utils import PulseError
from tests.support.messages_server import USAGE, investigate, reply, submit, text
from tests.support.runs import contents

TOKENS = sum(USAGE.values())
PRICES = {"price_input": 3, "price_output": 15, "price_cache_read": 0.3, "price_cache_write": 3.75}
COST = (100 * 3 + 10 * 15 + 1000 * 0.3 + 50 * 3.75) / 1e6


@pytest.mark.parametrize(("limit", "a_request"), [("max_tokens_total", TOKENS), ("max_cost_usd", COST)])
def test_a_budget_is_never_passed_and_raising_it_resumes(experiment, server, tmp_path, capsys, limit, a_request):
    def with_repairs(request):
        return reply(text("Hm.")) if "tools" in request and len(request["messages"]) == 1 else investigate(request)

    server.policy, wide = with_repairs, {"n_evaluated": 6, "concurrency": 6, "max_surveys": 2} | PRICES
    unbroken = experiment(**wide, output_dir=tmp_path / "unbroken").run()
    assert f"{36 * TOKENS:,} tokens (${36 * COST:.4f}), 0 failed" in capsys.readouterr().err
    server.requests.clear()
    for n_requests in (10, 10, 23):
        with pytest.raises(PulseError, match=f"would pass {limit} .* raise it"):
            experiment(**wide, **{limit: (n_requests + 0.5) * a_request}).run()
        assert len(server.requests) == n_requests
        assert len(experiment(**wide).records()) == n_requests // 3  # an answer, its repair and a note
    assert contents(experiment(**wide, **{limit: 36 * a_request}).run()) == contents(unbroken)
    assert len(server.requests) == 36


@pytest.mark.parametrize(("memory", "n_again"), [(True, 2), (False, 1)])
def test_a_failed_survey_is_tried_again_with_all_that_remembered_it(
    experiment, server, tmp_path, capsys, memory, n_again
):
    settings = {"memory": memory, "concurrency": 1}
    unbroken = experiment(**settings, output_dir=tmp_path / "unbroken").run()
    server.script = [reply(submit()), reply(stop="refusal")]
    assert "refusal" in set(experiment(**settings).run().predictions()["status"])
    server.requests.clear()

    experiment(**settings, retry_failed=True, dry_run=True).dry_run()
    expected = f"takes {n_again} surveys of 1 people.*about {n_again * (1 + memory) * TOKENS:,} tokens"
    assert not server.requests
    assert re.search(expected, capsys.readouterr().err)

    retried = experiment(**settings, retry_failed=True).run()
    assert contents(retried) == contents(unbroken)
    assert len(server.turns) == n_again
    assert b'"refusal"' in next(retried.folder.glob("superseded/*")).read_bytes()
