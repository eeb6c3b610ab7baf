"""Survey items, and the targets made from them."""

import re
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, FiniteFloat, field_validator, model_validator

PAPER_ITEMS = {
    "pa": "positive affect, how good and upbeat they feel",
    "na": "negative affect, how distressed they feel",
    "er_desire": "how much they want help with managing their emotions",
    "happy": "how happy they feel",
    "sad": "how sad they feel",
    "afraid": "how afraid they feel",
    "miserable": "how miserable they feel",
    "worried": "how worried they feel",
    "cheerful": "how cheerful they feel",
    "pleased": "how pleased they feel",
    "grateful": "how grateful they feel",
    "lonely": "how lonely they feel",
    "interaction_quality": "how pleasant their recent contact with others was",
    "pain": "how much physical pain they are in",
    "future_outlook": "how hopeful they are about the future",
    "available": "they are free to take a short support exercise right now, whether or not they want one",
}
SCORED_ITEMS = ("pa", "na", "er_desire")
RECEPTIVITY_ITEMS = ("er_desire", "available")
OPPORTUNITY = ("er_desire_state", "available")  # They want support, and can take it.
RESPONSIVE = "responsive"  # They opened a prompt in time. That is behaviour, and `available` is a self-report.
# The focus targets, with the names that the paper prints.
PAPER_NAMES = {
    "pa_state": "PA_State",
    "na_state": "NA_State",
    "er_desire_state": "ER_desire",
    "available": "INT_avail",
}


class Item(BaseModel):
    """One survey question: a number within `range`, a yes or no, or one of some `categories`."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    range: tuple[FiniteFloat, FiniteFloat] | None = None
    binary: bool = False
    categories: tuple[str, ...] = ()
    description: str = ""
    score: bool | None = None  # whether it is predicted as a number too, as the paper's three are by default
    above: FiniteFloat | None = None  # a cut-off for everyone, in place of each person's usual level
    context: bool = False  # It is never predicted, and earlier answers show in history.

    @field_validator("categories", mode="before")
    @classmethod
    def _are_text(cls, categories: Any) -> Any:
        if isinstance(categories, list) and any(isinstance(one, bool) for one in categories):
            raise ValueError('YAML reads yes, no, on and off as true or false. Put them in quotes, as in "no".')
        return categories

    @field_validator("categories")
    @classmethod
    def _can_name_targets(cls, categories: tuple[str, ...]) -> tuple[str, ...]:
        names = [category_name(one) for one in categories]
        for category, name in zip(categories, names, strict=True):
            if not re.fullmatch(r"[a-z0-9_]{1,20}", name):
                raise ValueError(f"{category!r} cannot end a target's name. Use up to 20 plain letters and digits.")
            if names.count(name) > 1:
                raise ValueError(f"{category} is there twice. Remove one.")
        if len(categories) == 1:
            raise ValueError("there is only one. List them all, or use `binary: true`.")
        return categories

    @model_validator(mode="after")
    def _has_one_scale(self) -> Self:
        if self.binary + bool(self.range) + bool(self.categories) != 1:
            raise ValueError("give either `range: [low, high]`, `binary: true` or `categories: [...]`.")
        if self.range and self.range[0] >= self.range[1]:
            raise ValueError("the range must run from low to high. Put the lower number first.")
        for name, is_set in {"score": self.score, "above": self.above is not None}.items():
            if is_set and not self.range:
                raise ValueError(f"`{name}` is for an item with a range. Remove it.")
            if is_set and self.context:
                raise ValueError(f"context is never predicted, so it takes no `{name}`. Remove one of the two.")
        return self

    @property
    def bounds(self) -> tuple[float, float]:
        return self.range or (0.0, 1.0)

    @property
    def scale(self) -> str:
        return "yes or no" if self.binary else "{:g} to {:g}".format(*self.bounds)

    @property
    def is_personal(self) -> bool:
        """Whether its target compares a person with themselves."""
        return not self.binary and self.above is None


def category_name(category: str) -> str:
    """As it ends the name of a target."""
    return "_".join(re.findall(r"\w+", category.lower()))
