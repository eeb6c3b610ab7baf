"""Draw the README's figure from the tables in `docs/results.md`. `make figure` runs this."""

from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

FOLDER = Path(__file__).parent
TARGETS = {
    "pa_state": "positive affect",
    "na_state": "negative affect",
    "arousal_state": "arousal",
    "responsive": "opens the survey in time",
    "disturbed_state": "feels disturbed",
    "stress_state": "stress",
    "anxiety_state": "anxiety",
}
# Each system's label, colour and marker. The colours are safe for colour-blind readers.
STYLES = {
    "summary": ("Handed a summary", "#E69F00", "s"),
    "last_answer": ("Repeats the last answer", "#777777", "x"),
    "agent": ("Investigates, and sees earlier answers", "#0072B2", "o"),
}


def table_under(heading: str, page: str) -> pd.DataFrame:
    """The per-person accuracies in a section's table. Each is the first figure of its cell."""
    section = page.split(f"\n## {heading}")[1].split("\n## ")[0]
    lines = [line.replace("`", "") for line in section.splitlines() if line.startswith("| ")]
    header, *rows = [line.strip("| ").split(" | ") for line in lines]
    table = pd.DataFrame(rows, columns=header).set_index(header[0])
    return table.map(lambda cell: float(cell.split(" / ")[0]))


def accuracies() -> pd.DataFrame:
    """A row for each study and target, over everyone. The conditions read the diary where a study has one."""
    page = (FOLDER.parent / "results.md").read_text("utf-8")
    rows = []
    for study, heading, summary in [
        ("StudentLife", "StudentLife", "struct_multi"),
        ("Diary study", "The diary study", "struct_multi and callm"),
    ]:
        for column, scores in table_under(heading, page).filter(like="everyone").items():
            target = column.removesuffix(", everyone")
            rows.append((study, target, scores[summary], scores["last_answer"], scores["auto_multi"]))
    for name, scores in table_under("Ghent", page).iterrows():
        study, target = name.split(", ")
        rows.append((study, target, scores["struct_sense"], scores["last_answer"], scores["auto_sense"]))
    return pd.DataFrame(rows, columns=["study", "target", *STYLES])


def draw(table: pd.DataFrame) -> None:
    heights = table.index + 0.6 * pd.factorize(table["study"])[0]  # with a gap between studies
    figure, axes = plt.subplots(figsize=(7.5, 4.8), layout="constrained")
    axes.axvline(0.5, color="black", linestyle="--", linewidth=0.8)
    for system, (label, colour, marker) in STYLES.items():
        # Crosses go on top, so that one stays visible where two systems tie.
        axes.scatter(table[system], heights, label=label, color=colour, marker=marker, zorder=3 + (marker == "x"))
    axes.set_yticks(heights, table["study"] + ": " + table["target"].map(TARGETS))
    axes.invert_yaxis()
    axes.set_xlabel("Balanced accuracy per person (the dashed line is chance)")
    axes.grid(axis="y", color="#e5e5e5")
    axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle("Five real studies, with the offline model (not a language model)")
    figure.legend(loc="outside lower center", ncols=3, frameon=False, handletextpad=0.2)
    # The file keeps its numbers, so that a test can tell when the tables have moved on.
    figure.savefig(FOLDER / "results.png", dpi=110, metadata={"Description": table.to_csv(lineterminator="\n")})


if __name__ == "__main__":
    draw(accuracies())
