import itertools
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pytest
import yaml

from pulse_utils.importers import import_study
from pulse_utils.study import Study, load_study
from pulse_utils.tools import Past, Toolbox

CASES = Path(__file__).parent / "cases"


@dataclass
class Imported:
    folder: Path
    study: Study
    report: str

    def tools(self, at, participant="p"):
        return Toolbox(Past(self.study, participant, pd.Timestamp(at).isoformat()))

    def day(self, at, stream, participant="p", days_ago=0):
        return self.tools(at, participant).call("get_daily_summary", days_ago=days_ago).findings.days[0].streams[stream]

    def rows(self, stream):
        """As lines of text, with times in UTC."""
        rows = self.study.sensing[stream].drop(columns=["participant_id", "retracted_at"], errors="ignore")
        return rows.to_csv(index=False, date_format="%m-%d %H:%M", float_format="%g").splitlines()[1:]

    @property
    def times(self):
        return self.study.surveys["time"].dt.strftime("%Y-%m-%d %H:%M:%S").tolist()


@pytest.fixture
def bring(tmp_path):
    """Import some files, given by name and content, or a path. Without `into`, the study folder is new."""
    numbers = itertools.count()

    def run(kind, files, into=None, **mapping):
        here = tmp_path / str(next(numbers))
        here.mkdir()
        source = files if isinstance(files, Path) else here / "export"
        for name, content in files.items() if isinstance(files, dict) else ():
            (source / name).parent.mkdir(parents=True, exist_ok=True)
            (source / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        mapping = {name: value for name, value in mapping.items() if value is not None}
        (here / "mapping.yaml").write_text(
            yaml.safe_dump({"name": "mine", "timezone": "America/New_York"} | mapping, sort_keys=False)
        )
        report = import_study(kind, source, folder := into or here / "study", here / "mapping.yaml")
        return Imported(folder, load_study(folder), report)

    return run


@pytest.fixture
def case(bring):
    """Import a case's export, with its mapping and any changes to that."""

    def run(kind, source, mapping="mapping.yaml", **changes):
        folder = CASES / Path(source).parts[0]
        settings = yaml.safe_load((folder / mapping).read_text("utf-8"))
        if "dictionary" in settings:
            settings["dictionary"] = str(folder / settings["dictionary"])
        return bring(kind, CASES / source, **settings | changes)

    return run


@pytest.fixture(scope="session")
def exports(request):
    folder = Path(request.config.getoption("exports"))
    return folder if folder.is_dir() else pytest.skip("needs other tools' sample exports: pass --exports=FOLDER")
