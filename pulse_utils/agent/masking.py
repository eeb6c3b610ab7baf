"""Taking the plainest identifiers out of diaries. What is left is not anonymous."""

import re
import unicodedata
from collections.abc import Collection
from dataclasses import replace

from pulse_utils.study import Study

DOMAINS = "com|org|net|edu|gov|info|io|ly|uk|de|fr|nl|ca|au|eu|ch"
PATTERNS = {
    "email": r"(?<![\w.+%'-])[\w.+%'-]+@[\w-]+(?:\.[\w-]+)+",
    "url": rf"\b(?:(?:https?|ftp)://|www\.)\S*[^\s.,;:!?)\"']|(?<![\w.-])(?:[\w-]+\.){{1,5}}(?:{DOMAINS})\b(?:/\S*[^\s.,;:!?)\"'])?",
    "phone": r"(?<![\w:])\+?\(?\d(?:[ ()./\u00a0\u2010-\u2015-]{0,3}\d){6,}(?!\d|:\d)",
}
# These have as many digits as a phone number, and say something of the day.
NOT_PHONES = r"(?:19|20)\d\d([-/.])\d\d?\1\d\d?|\d\d?([-/.])\d\d?\2(?:19|20)\d\d"


class Masker:
    def __init__(self, terms: Collection[str] = ()) -> None:
        terms = sorted(
            {unicodedata.normalize("NFC", term).strip() for term in terms} - {""}, key=lambda term: (-len(term), term)
        )
        listed = "|".join(map(_as_a_word, terms))
        patterns = PATTERNS | ({"masked": listed} if terms else {})
        self._pattern = re.compile("|".join(f"(?P<{name}>{own})" for name, own in patterns.items()), re.IGNORECASE)

    def __call__(self, text: str) -> str:
        def mask(found: re.Match[str]) -> str:
            is_date = found.lastgroup == "phone" and re.fullmatch(NOT_PHONES, found[0])
            return found[0] if is_date else f"[{found.lastgroup}]"

        return self._pattern.sub(mask, unicodedata.normalize("NFC", text))

    def study(self, study: Study) -> Study:
        """The study with every diary masked, so that no tool can quote one as it was written."""
        diaries = study.surveys["diary"].map(self).astype("str")
        return (
            study
            if diaries.equals(study.surveys["diary"])
            else replace(study, surveys=study.surveys.assign(diary=diaries))
        )


def _as_a_word(term: str) -> str:
    """Ann is not in annual. A script that is written without spaces has no edges to wait for."""
    pattern = r"\s+".join(re.escape(word).replace("'", "['\u2019]") for word in term.split())
    return pattern if re.search("[\u0e00-\u0eff\u3040-\ud7af]", term) else rf"(?<![^\W_]){pattern}(?![^\W_])"
