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
        self.tables: dict[str, str] = {}  # the table that each file belongs to
        self._counts: Counter[tuple[str, str, str]] = Counter()  # by source, what was done, and why
        self._examples: dict[tuple[str, str], str] = {}
        self._unknown: dict[str, set[str]] = defaultdict(set)

    def of_stream(self, name: str) -> str:
        """As a source, for rows that have been made from a file's."""
        self.tables[source := f"The stream {name}"] = name
        return source

    def read(self, source: str, n: int) -> None:
        self.count(source, "", n, "read")

    def count(self, source: str, reason: str, n: int, what: str = "dropped", example: str = "") -> None:
        """Rows that were `read`, `dropped`, `joined` or `changed`. An `example` is shown, and is not stored."""
        self._counts[source, what, reason] += int(n)
        if n and example:
            self._examples.setdefault((source, reason), example)

    def drop(
        self, source: str, reason: str, rows: pd.DataFrame, unwanted: pd.Series, example: str = ""
    ) -> pd.DataFrame:
        """The other rows."""
        self.count(source, reason, unwanted.sum(), example=example)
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
        self.tables |= other.tables
        self._counts.update(other._counts)
        for source, codes in other._unknown.items():
            self.unknown(source, codes)

    def counts(self) -> pd.DataFrame:
        """By table and not by file, since a file's name may be an id."""
        rows = [(self.tables.get(source, source), *why, n) for (source, *why), n in (+self._counts).items()]
        table = pd.DataFrame(rows, columns=["table", "what", "why", "rows"])
        return table.groupby(["table", "what", "why"], sort=False, as_index=False).sum()

    def text(self) -> str:
        by_source: dict[str, dict[tuple[str, str], int]] = defaultdict(dict)
        for (source, what, reason), n in self._counts.items():
            by_source[source][what, reason + self._examples.get((source, reason), "")] = n
        lines = []
        for source, counts in by_source.items():
            if (n_read := counts.pop(("read", ""), None)) is not None:
                dropped = {why: n for what, why in list(counts) if what == "dropped" and (n := counts.pop((what, why)))}
                reasons, n = "; ".join(f"{count:,} {why}" for why, count in dropped.items()), sum(dropped.values())
                lines.append(f"{source}: {n_read:,} rows read, {n_read - n:,} kept, {n:,} dropped")
                lines[-1] += f" ({reasons})." if reasons else "."
            lines += [f"{source}: {n:,} {what} ({why})." for (what, why), n in counts.items() if n]
            lines += [f"  Unknown codes: {listed(self._unknown[source])}."] if self._unknown[source] else []
        lines += [f"Unmatched ids, left out: {listed(self.unmatched)}."] if self.unmatched else []
        lines += [f"WARNING: a file is left out. {problem}" for problem in self.unreadable]
        return "\n".join([*lines, *dict.fromkeys(self.notes)])
