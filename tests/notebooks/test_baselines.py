import ctypes
import re
import sys

import numpy as np
import pandas as pd
import pytest

from pulse_utils.ethics.futures import with_another_future
from pulse_utils.runs import Experiment
from tests.support.notebooks import execute
from tests.support.studies import with_only


def test_altering_a_persons_future_changes_no_baselines_prediction(small, tmp_path):
    """It changes their whole-study labels too, so this also shows that no model is tuned or fitted on them."""
    small = with_only(small, ["pa", "available"])
    split = {"n_evaluated": 3, "min_surveys": 1}
    person = Experiment(small, **split).split[0].evaluated[0]
    at = small.surveys_of(person)["time"].iloc[6]
    other = with_another_future(small, person, at, "rewrite", np.random.default_rng(0), keep_current_survey=True)
    tables = [
        execute("02", study=study, **split, output_dir=tmp_path / name).variables["predictions"]
        for name, study in {"one": small, "other": other}.items()
    ]
    one, other = (table[(table["participant_id"] != person) | (table["time"] <= at)] for table in tables)
    assert one["system"].nunique() == 11
    assert one["truth"].tolist() != other["truth"].tolist()
    pd.testing.assert_frame_equal(*(table.drop(columns="truth").reset_index(drop=True) for table in (one, other)))


def test_fits_are_kept_as_tables_and_only_damaged_ones_are_computed_again(small, tmp_path):
    parameters = {"study": with_only(small, ["pa"], ["screen"]), "n_evaluated": 3, "output_dir": tmp_path}
    first = execute("02", **parameters).variables["predictions"]
    kept = {path: path.read_bytes() for path in (tmp_path / "cache").iterdir()}
    assert all(re.fullmatch(r"fit-[0-9a-f]{32}\.parquet", path.name) for path in kept)
    assert all(content.startswith(b"PAR1") for content in kept.values())

    cut, altered, replaced, *others = kept
    cut.write_bytes(kept[cut][:100])
    altered.write_bytes(kept[altered][:30] + bytes([kept[altered][30] ^ 1]) + kept[altered][31:])
    replaced.write_bytes(f"cos\nmkdir\n(V{(tmp_path / 'ran').as_posix()}\ntR.".encode())  # a pickle that makes a folder
    written_at = [path.stat().st_mtime_ns for path in others]

    pd.testing.assert_frame_equal(execute("02", **parameters).variables["predictions"], first, check_exact=True)
    assert {path: path.read_bytes() for path in (tmp_path / "cache").iterdir()} == kept
    assert [path.stat().st_mtime_ns for path in others] == written_at != []
    assert not (tmp_path / "ran").exists()


def test_without_openmp_xgboost_is_left_out_and_the_page_gives_the_fix(small, tmp_path, monkeypatch):
    def load_library(path, load=ctypes.cdll.LoadLibrary):
        if "xgboost" in path:
            raise OSError("Library not loaded: @rpath/libomp.dylib")
        return load(path)

    monkeypatch.setattr(ctypes.cdll, "LoadLibrary", load_library)
    for name in [name for name in sys.modules if name.startswith("xgboost")]:
        monkeypatch.delitem(sys.modules, name)
    with pytest.raises(ValueError, match="OpenMP runtime is not installed"):
        import xgboost  # noqa: F401

    parameters = {"study": with_only(small, ["pa"], ["screen"]), "n_evaluated": 6, "output_dir": tmp_path}
    baselines = execute("02", **parameters)
    assert "brew install libomp" in baselines.text
    assert {"sensing_forest", "sensing_xgboost"} & set(baselines.table("baselines")["system"]) == {"sensing_forest"}
    for number in ("04", "07", "12", "13"):
        text = execute(number, **parameters).text
        assert "sensor forest" in text and not re.search("xgboost|boosting", text)
