"""What a dry run says that the runs will cost."""

import json

import pytest

from pulse_utils.supplement.plan import plan_of
from tests.runs.test_budget import COST, PRICES


def plan_for(experiment, tmp_path, conditions, **parameters):
    for condition in conditions:
        experiment(dry_run=True, **parameters).dry_run(condition)
    folders = sorted((tmp_path / "dry_run").iterdir())
    numbers = {folder.name.split("-")[0]: json.loads((folder / "about.json").read_text())["plan"] for folder in folders}
    return plan_of(folders, parameters.get("total_cost_usd")), numbers


def test_the_plan_has_each_condition_the_total_a_range_and_what_drives_it(experiment, server, tmp_path):
    plan, numbers = plan_for(experiment, tmp_path, ["auto_briefed", "auto_multi"], **PRICES, total_cost_usd=0.01)
    assert not server.requests
    assert plan.table["requests"].to_dict() == {"auto_briefed": "12", "auto_multi": "60", "total": "72"}
    assert plan.table.loc["total", "cost"] == f"${sum(one['cost_usd'] for one in numbers.values()):.2f}"
    for one in numbers.values():
        assert one["low_usd"] < one["cost_usd"] < one["high_usd"]
        assert one["output"] == pytest.approx(one["requests"] * 300 * PRICES["price_output"] / 1e6)
        assert one["output"] + one["new"] + one["cached"] == pytest.approx(one["cost_usd"])
    assert all(
        words in str(plan) for words in ("auto_multi costs most, at 10.0 requests", "may stop before they finish")
    )


def test_after_a_pilot_it_projects_from_what_was_really_used(experiment, tmp_path):
    experiment(max_surveys=1).run("auto_multi")
    plan, numbers = plan_for(experiment, tmp_path, ["auto_multi", "callm"], **PRICES)
    assert numbers["auto_multi"]["cost_usd"] == pytest.approx(6 * 3 * COST)
    assert list(plan.table["from"]) == ["2 real surveys", "assumptions", ""]


def test_without_prices_it_gives_tokens_and_no_cost_of_zero(experiment, tmp_path):
    plan, _ = plan_for(experiment, tmp_path, ["callm"])
    assert "$" not in str(plan) and "There are no prices" in str(plan)
