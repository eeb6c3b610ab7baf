"""What an import did with every row."""

from collections import Counter, defaultdict
from collections.abc import Iterable

import pandas as pd

from pulse_utils.errors import listed


class Report:
    """Counts by source, which is a file or a table. A row that is not dropped counts as kept."""

    def __init__(self) -> None:
        self.notes: list[str] = []
        self.unreadable: list[str] = []  # what is wrong with each file that was left out
        self.unmatched: set[str] = set()
        self._read: Counter[str] = Counter()
        self._dropped: dict[str, Counter[str]] = defaultdict(Counter)
        self._unknown: dict[str, set[str]] = defaultdict(set)

    def read(self, source: str, n: int) -> None:
        self._read[source] += n

    def count(self, source: str, reason: str, n: int) -> None:
        self._dropped[source][reason] += int(n)

    def drop(self, source: str, reason: str, rows: pd.DataFrame, unwanted: pd.Series) -> pd.DataFrame:
        """The other rows."""
        self.count(source, reason, unwanted.sum())
        return rows[~unwanted]

    def drop_unknown(self, source: str, rows: pd.DataFrame, codes: pd.Series, known: Iterable[str]) -> pd.DataFrame:
        is_unknown = ~codes.isin(list(known))
        self.unknown(source, codes[is_unknown])
        return self.drop(source, "with an unknown code", rows, is_unknown)

    def unknown(self, source: str, codes: Iterable[str]) -> None:
        self._unknown[source] |= set(codes)

    def add(self, other: "Report") -> None:
        self.notes += other.notes
        self.unreadable += other.unreadable
        self.unmatched |= other.unmatched
        self._read.update(other._read)
        for source in other._read:
            self._dropped[source].update(other._dropped[source])
            self._unknown[source] |= other._unknown[source]

    def text(self) -> str:
        lines = []
        for source, n in self._read.items():
            dropped = +self._dropped[source]
            reasons = "; ".join(f"{count:,} {reason}" for reason, count in dropped.items())
            lines.append(f"{source}: {n:,} rows read, {n - dropped.total():,} kept, {dropped.total():,} dropped")
            lines[-1] += f" ({reasons})." if reasons else "."
            lines += [f"  Unknown codes: {listed(self._unknown[source])}."] if self._unknown[source] else []
        lines += [f"Unmatched ids, left out: {listed(self.unmatched)}."] if self.unmatched else []
        lines += [f"WARNING: a file is left out. {problem}" for problem in self.unreadable]
        return "\n".join([*lines, *dict.fromkeys(self.notes)])
