"""The terms by which diaries are matched, also in scripts that put no spaces between words."""

import re
import unicodedata
from itertools import pairwise

UNSPACED = "\u0e00-\u0eff\u3041-\u9fff\uac00-\ud7af"  # Thai, Lao, Japanese, Chinese and Korean
EMOJI = "\u2600-\u27bf\U0001f300-\U0001f3fa\U0001f400-\U0001faff"  # without the skin tones
INDIC = "\u0900-\u0dff"  # Their vowel signs do not count as letters.
TOKEN = re.compile(rf"[{UNSPACED}{EMOJI}]|(?:[^\W{UNSPACED}]|[{INDIC}]){{2,}}")
# Alone, a syllable or a particle means nothing. In a pair it may.
PART_OF_A_WORD = re.compile("[\u0e00-\u0eff\u3041-\u30ff的了我是在有很也就都和天今一个]")
# English that any diary holds. Negations are not among it.
FILLER = frozenset(
    """about after also am an and any are as at be because been before being but by can currently day did do does doing
    feel feeling feels felt for from get going got had has have having he her here him his how if in into is it its just
    like ll me my myself now of on or our re right she so some than that the their them then there these they thing
    things this to today ve was we were what when which while who will with would you your""".split()  # noqa: SIM905
)


def terms(text: str, filler: frozenset[str] = FILLER) -> list[str]:
    """Words and emoji, and each pair of them. Where there are no spaces, a character counts as a word."""
    tokens = [token for token in TOKEN.findall(unicodedata.normalize("NFKC", text).casefold()) if token not in filler]
    alone = [token for token in tokens if not PART_OF_A_WORD.fullmatch(token)]
    return alone + [" ".join(pair) for pair in pairwise(tokens)]
