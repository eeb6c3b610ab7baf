"""The plan that ends a dry run: each condition's estimate in one table, with notes on how to read it."""

import json
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

PARTS = {"output": "the model's replies", "new": "input that is new", "cached": "input read from the cache"}


@dataclass(frozen=True)
class Plan:
    """It prints as it is, and `index.html` shows it too."""

    table: pd.DataFrame  # of text, with a row for each condition and one for the total
    notes: list[str]

    def __str__(self) -> str:
        return "\n".join([self.table.to_string(index=False), "", *self.notes])


def plan_of(folders: list[Path], total_cost_usd: float | None) -> Plan:
    """Each of the `folders` holds one condition's dry run. A note says if they may pass `total_cost_usd`."""
    abouts = [json.loads((folder / "about.json").read_bytes()) for folder in folders]
    rows = pd.DataFrame([about["plan"] for about in abouts], [about["condition"] for about in abouts])
    rows.loc["total"] = rows.drop(columns="pilot").astype(float).sum(min_count=len(rows))
    total, is_priced = rows.loc["total"], pd.notna(rows.loc["total", "cost_usd"])
    table = pd.DataFrame({"condition": rows.index}, rows.index)
    for column in ("surveys", "requests", "tokens"):
        table[column] = rows[column].map("{:,.0f}".format)
    if is_priced:
        table["cost"] = rows["cost_usd"].map(_dollars)
        table["range"] = rows["low_usd"].map(_dollars) + " to " + rows["high_usd"].map(_dollars)
    table["from"] = ["" if pd.isna(n) else f"{n:,.0f} real surveys" if n else "assumptions" for n in rows["pilot"]]

    notes = [f"This is the plan for {abouts[0]['model']} on {abouts[0]['data']}."]
    notes += sorted({about["peers"] for about in abouts if about["peers"]}, key=len)[-1:]  # the one that sends most
    if not is_priced:
        notes.append("There are no prices. Set price_input and price_output to see the cost.")
    elif total["cost_usd"]:
        shares = ", ".join(f"{words} {total[part] / total['cost_usd']:.0%}" for part, words in PARTS.items())
        costliest = rows["cost_usd"].drop("total").idxmax()
        each = rows.loc[costliest, "requests"] / rows.loc[costliest, "surveys"]
        notes.append(f"What drives the cost: {shares}. {costliest} costs most, at {each:.1f} requests a survey.")
    if (rows["pilot"] == 0).any():
        notes.append(
            "The assumptions are that a token is four characters, a reply is 300 tokens, and an agent calls each tool "
            "once (auto_briefed calls none). The low end has two calls at most, and replies half as long. The high end "
            "has every call, 30% more input, and replies four times as long, as from a model that thinks at length. "
            "Run a pilot with max_surveys, and the next dry run will project from what it really used."
        )
    if (rows["pilot"] > 0).any():
        notes.append(
            "Real surveys are projected at their mean use, and are part of the total. The range is two standard "
            "errors, and its high end also allows for history and notes that grow longer."
        )
    if is_priced and total_cost_usd and total["high_usd"] > total_cost_usd:
        notes.append(f"total_cost_usd is {_dollars(total_cost_usd)}, so the runs may stop before they finish.")
    return Plan(table, notes)


def _dollars(amount: float) -> str:
    return f"${amount:,.{0 if amount >= 100 else 2}f}"
