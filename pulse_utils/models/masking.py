"""Taking the plainest identifiers out of diaries. What is left is not anonymous."""

import re
import unicodedata
from collections.abc import Collection
from dataclasses import replace

from pulse_utils.study import Study

# Thai, Lao, Chinese, Japanese and Korean put no space around an address or a number.
UNSPACED = "\u0e00-\u0eff\u3000-\ud7af\uff61-\uff9f"
LETTER = rf"[^\W{UNSPACED}]"
IN_A_NAME = rf"(?:{LETTER}|[.+%'-])"
LABEL = rf"(?:{LETTER}|-)+"
WORD = "[\u0e00-\u0eff\u3041-\ud7af]{1,20}"
IN_A_PATH = rf"\s{UNSPACED}\uff01-\uff60"
# In an address, such a word can only follow one of its marks.
PATH = rf"(?:[^{IN_A_PATH}]|(?<=[/=.]){WORD})+(?<![.,;:!?)\"'])"
HOST = rf"(?:{LABEL}(?:\.{LABEL})+|{WORD}\.(?:{LABEL}(?:\.{LABEL})*|[{UNSPACED}]{{2}}))"
DOMAINS = "com|org|net|edu|gov|info|io|ly|uk|de|fr|nl|ca|au|eu|ch|cn|jp|kr|tw|hk"
SEPARATOR = r"[ ()./\u00a0\u202f\u2010-\u2015\u2212\u3000\u30fc\uff08\uff09\uff0d\uff0e-]"
PATTERNS = {
    "email": rf"(?:(?<!{IN_A_NAME}){IN_A_NAME}+|[{UNSPACED}]{{1,4}})[@\uff20]{HOST}",
    "url": (
        rf"(?<!{LETTER})(?:(?:https?|ftp)://|www\.){PATH}"
        rf"|(?<!{LETTER})(?<![.-])(?:{LABEL}\.){{1,5}}(?:{DOMAINS})(?!{LETTER})(?:/{PATH})?"
    ),
    "phone": rf"(?<![\d_])(?<!\d:)[+\uff0b]?[(\uff08]?\d(?:{SEPARATOR}{{0,3}}\d){{6,}}(?!\d|:\d)",
}

# These have as many digits as a phone number, and say something of the day.
YEAR = r"(?:19|20)\d\d"
DATE = "|".join(rf"{YEAR}{mark}\d\d?{mark}\d\d?|\d\d?{mark}\d\d?{mark}{YEAR}" for mark in ("-", "/", r"\."))
TIME = r"(?:[01]?\d|2[0-4])\.[0-5]\d"
TO = r"\s?[\u2010-\u2015-]\s?"
MOMENT = rf"(?:{DATE}|{TIME})"
ROUND = r"(?:[1-9]\d{0,2}[\s.]\d00|[1-9]\d{0,2}000)"
AMOUNT = r"(?:[1-9]\d{0,2}[\s.]\d{3}|[1-9]\d*00|\d{1,3}\.\d\d?(?:\.\d\d)?|\d{2,3}/\d{2,3})"
NO_PART_OF_A_PHONE = rf"(?<![^\s(])(?:{AMOUNT}\s[\u2010-\u2015-]\s{AMOUNT}|{MOMENT}(?:{TO}{MOMENT})?)(?![-./]?\d)"
NO_WHOLE_PHONE = rf"\(?(?:{ROUND}{TO}{ROUND}|{YEAR}{TO}{YEAR}|[1-9][\s.]\d{{3}}[\s.]000)"


def _is_a_phone(digits: str) -> bool:
    if digits.startswith("+"):
        return True
    rest = re.sub(NO_PART_OF_A_PHONE, "_", digits)
    return bool(re.search(PATTERNS["phone"], rest)) and not re.fullmatch(NO_WHOLE_PHONE, digits)


class Masker:
    """Call it on a text to replace its emails, URLs and phone numbers, and any of the `terms`."""

    def __init__(self, terms: Collection[str] = ()) -> None:
        terms = {unicodedata.normalize("NFC", term).strip() for term in terms} - {""}
        listed = "|".join(map(_as_a_word, sorted(terms, key=lambda term: (-len(term), term))))
        patterns = PATTERNS | ({"masked": listed} if terms else {})
        self._pattern = re.compile("|".join(f"(?P<{name}>{own})" for name, own in patterns.items()), re.IGNORECASE)

    def __call__(self, text: str) -> str:
        def mask(found: re.Match[str]) -> str:
            is_harmless = found.lastgroup == "phone" and not _is_a_phone(found[0])
            return found[0] if is_harmless else f"[{found.lastgroup}]"

        return self._pattern.sub(mask, unicodedata.normalize("NFC", text))

    def study(self, study: Study) -> Study:
        """The study with every diary masked, so that no tool can quote one as it was written."""
        diaries = study.surveys["diary"].map(self).astype("str")
        is_unchanged = diaries.equals(study.surveys["diary"])  # Then its indexes still serve.
        return study if is_unchanged else replace(study, surveys=study.surveys.assign(diary=diaries))


def _as_a_word(term: str) -> str:
    """Ann is not in annual. A script that is written without spaces has no edges to wait for."""
    pattern = r"\s+".join(re.escape(word).replace("'", "['\u2019]") for word in term.split())
    edge = rf"[^\W_{UNSPACED}]"
    return pattern if re.search(f"[{UNSPACED}]", term) else rf"(?<!{edge}){pattern}(?!{edge})"
