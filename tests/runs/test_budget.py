import json
import re
from functools import partial
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from pulse_utils import PulseError
from pulse_utils.cli import main
from pulse_utils.files import append_line
from pulse_utils.runs.folder import RunWriter
from pulse_utils.study import save_study
from tests.support.messages_server import USAGE, broken, call, investigate, reply, submit, text
from tests.support.runs import contents

TOKENS = sum(USAGE.values())
PRICES = {"price_input": 3, "price_output": 15, "price_cache_read": 0.3, "price_cache_write": 3.75}
COST = (100 * 3 + 10 * 15 + 1000 * 0.3 + 50 * 3.75) / 1e6


@pytest.mark.parametrize("concurrency", [1, 6])
@pytest.mark.parametrize(("limit", "a_request"), [("max_tokens_total", TOKENS), ("max_cost_usd", COST)])
def test_a_budget_is_passed_only_by_the_requests_in_flight_and_raising_it_resumes(
    experiment, server, tmp_path, capsys, limit, a_request, concurrency
):
    def with_repairs(request):
        return reply(text("Hm.")) if "tools" in request and len(request["messages"]) == 1 else investigate(request)

    server.policy, wide = with_repairs, {"n_evaluated": 6, "concurrency": concurrency, "max_surveys": 2} | PRICES
    unbroken = experiment(**wide, output_dir=tmp_path / "unbroken").run()
    assert f"{36 * TOKENS:,} tokens (${36 * COST:.4f}), 0 failed" in capsys.readouterr().err
    server.requests.clear()
    for n_requests in (10, 10, 23):
        with pytest.raises(PulseError, match=f"reached {limit} .* Raise it.* running again resumes"):
            experiment(**wide, **{limit: (n_requests - 0.5) * a_request}).run()
        assert n_requests <= len(server.requests) < n_requests + concurrency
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
    set_aside = [entry["record"]["status"] for entry in RunWriter(retried.folder).replies() if "record" in entry]
    assert set_aside == ["refusal", "ok"][:n_again]


@pytest.fixture
def failed_once(experiment, server):
    """One person's three surveys, of which the first failed."""
    server.script = [reply(stop="refusal")]
    experiment(participants="P001").run()
    return partial(experiment, participants="P001", retry_failed=True)


@pytest.mark.parametrize(
    ("obstacle", "message"),
    [
        ({"api_key_env": "NO_SUCH_KEY"}, "is not set"),
        ({"max_tokens_total": TOKENS}, "reached"),
        ({"max_surveys": 2}, "max_surveys would stop their retry"),
    ],
)
def test_a_retry_that_cannot_begin_changes_nothing(failed_once, tmp_path, obstacle, message):
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    with pytest.raises(PulseError, match=message):
        failed_once(**obstacle).run()
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == before


def test_a_survey_that_fails_again_leaves_memory_as_it_was_so_the_rest_are_not_paid_for_again(failed_once, server):
    before, n_requests = failed_once().records(), len(server.requests)
    server.script = [reply(stop="refusal")]
    assert list(failed_once().run().records())[1:] == before[1:]
    assert len(server.requests) == n_requests + 1


@pytest.mark.parametrize(("memory", "n_new"), [(True, 3 * 2), (False, 1 + 1)])
def test_a_retry_keeps_and_counts_the_replies_of_a_survey_under_way(experiment, server, memory, n_new):
    one = partial(experiment, participants="P001", memory=memory)
    server.script = [reply(stop="refusal"), reply(submit()), reply(text("Hm."))]
    with pytest.raises(PulseError, match="reached"):  # after the third survey's first reply
        one(max_tokens_total=(n_before := 3 + memory) * TOKENS).run()
    one(retry_failed=True).run()
    assert len(server.requests) == n_before + n_new
    with pytest.raises(PulseError, match=f"stopped at {len(server.requests) * TOKENS:,} tokens"):
        one(max_surveys=4, max_tokens_total=1).run()


@pytest.mark.parametrize("again", [reply(stop="refusal"), reply(submit())])
def test_a_failure_and_its_retry_both_count_even_if_they_took_equally_long(experiment, server, monkeypatch, again):
    monkeypatch.setattr("pulse_utils.agent.agent.time", SimpleNamespace(perf_counter=lambda: 0.0))
    one = partial(experiment, participants="P001", memory=False)
    server.script = [reply(stop="refusal")]
    one().run()
    server.script = [again]
    one(retry_failed=True).run()
    with pytest.raises(PulseError, match=f"stopped at {len(server.requests) * TOKENS:,} tokens"):
        one(max_surveys=4, max_tokens_total=1).run()


def test_one_total_holds_for_all_the_runs_of_a_folder(experiment, server):
    experiment(**PRICES, total_cost_usd=19.5 * COST).run("callm")
    with pytest.raises(PulseError, match=rf"reached total_cost_usd .* Other runs have spent \${12 * COST:.2f}"):
        experiment(**PRICES, total_cost_usd=19.5 * COST, concurrency=1).run("struct_multi")
    assert len(server.requests) == 20
    with pytest.raises(PulseError, match="reached total_cost_usd"):
        experiment(**PRICES, total_cost_usd=19.5 * COST).run("struct_sense")
    assert len(server.requests) == 20
    experiment(**PRICES, total_cost_usd=24 * COST).run("struct_multi")
    assert len(server.requests) == 24


def test_a_total_counts_what_another_process_spends_meanwhile(experiment, server, tmp_path):
    other = tmp_path / "runs/other/replies/a-00000000.jsonl"

    def spending_elsewhere(request):
        append_line(other, json.dumps({"usage": {"requests": 1}, "usd": 3 * COST}))
        return investigate(request)

    server.policy = spending_elsewhere
    with pytest.raises(PulseError, match="reached total_cost_usd"):
        experiment(**PRICES, total_cost_usd=11.5 * COST, concurrency=1).run()
    assert len(server.requests) == 3


def test_a_retry_that_is_stopped_halfway_through_a_survey_buys_nothing_twice(experiment, server):
    one = partial(experiment, participants="P001", condition="auto_multi", max_surveys=1)
    server.script = [reply(call("get_daily_summary")), reply(stop="refusal")]
    with pytest.warns(UserWarning, match="all failed"):
        one().run()
    with pytest.raises(PulseError, match="reached"):
        one(retry_failed=True, max_tokens_total=3 * TOKENS).run()
    (record,) = one(retry_failed=True).run().records()
    assert (record.status, len(server.requests)) == ("ok", 2 + 3)


@pytest.mark.parametrize("is_borrowed", [True, False])
def test_a_forgotten_persons_spending_still_counts(experiment, whole, lender, server, tmp_path, is_borrowed):
    save_study(whole, "study")
    split = {"peer_study": lender} if is_borrowed else {"folds": 2}
    run = partial(experiment, "study", **split, **PRICES, output_dir="out", concurrency=1)
    run(max_surveys=1).run()
    assert CliRunner().invoke(main, ["forget", "study", "--participant", "P002", "--yes"]).exit_code == 0
    assert [path for path in tmp_path.glob("out/**/*.jsonl") if "P002" in path.name + path.read_text()] == []
    for condition in ("callm", "struct_multi"):
        with pytest.raises(PulseError, match="reached total_cost_usd"):
            run(total_cost_usd=5.5 * COST).run(condition)
    assert len(server.requests) == 6


def test_what_was_spent_is_not_priced_again(experiment, server):
    experiment(**PRICES, max_surveys=1).run()
    with pytest.raises(PulseError, match="reached total_cost_usd"):
        experiment(price_input=0.01, price_output=0.01, total_cost_usd=3.5 * COST).run()
    assert len(server.requests) == 4


def test_a_total_needs_prices(experiment):
    with pytest.raises(PulseError, match="total_cost_usd needs prices"):
        experiment(total_cost_usd=5)


def test_replies_that_are_lost_use_up_a_budget_and_still_count_after_a_restart(experiment, server):
    server.policy = lambda _: broken(b"<html>")
    for _ in range(2):
        with pytest.raises(PulseError, match="reached max_tokens_total"):
            experiment(max_tokens_total=1000, concurrency=1).run()
        assert len(server.requests) == 1
