"""Survey items, and the targets made from them."""

from typing import Self

from pydantic import BaseModel, ConfigDict, FiniteFloat, model_validator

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
# The focus targets, with the names that the paper prints.
PAPER_NAMES = {
    "pa_state": "PA_State",
    "na_state": "NA_State",
    "er_desire_state": "ER_desire",
    "available": "INT_avail",
}


class Item(BaseModel):
    """One survey question: a number within `range`, or a yes or no."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    range: tuple[FiniteFloat, FiniteFloat] | None = None
    binary: bool = False
    description: str = ""
    score: bool | None = None  # whether it is predicted as a number too, as the paper's three are by default

    @model_validator(mode="after")
    def _has_one_scale(self) -> Self:
        if self.binary == (self.range is not None):
            raise ValueError("give either `range: [low, high]` or `binary: true`.")
        if self.binary and self.score:
            raise ValueError("a yes or no has no score. Remove `score`.")
        if self.range and self.range[0] >= self.range[1]:
            raise ValueError("the range must run from low to high. Put the lower number first.")
        return self

    @property
    def bounds(self) -> tuple[float, float]:
        return self.range or (0.0, 1.0)

    @property
    def scale(self) -> str:
        return "yes or no" if self.binary else "{:g} to {:g}".format(*self.bounds)
