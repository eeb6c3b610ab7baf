"""The real releases, against counts from an independent script. These tests are opt-in."""

import pytest

from pulse_utils.ethics import check_study
from pulse_utils.importers import import_study
from pulse_utils.importers.mapping import load_mapping
from pulse_utils.study import load_study

# Surveys and people, each target's rows and base rate, and each stream's rows.
# SSAQS loses failed scores, readings of 0, second sleeps of a date, and local times on days in another zone.
COUNTS = {
    "ghent": (
        (16_889, 244),
        {"responsive": (16_889, 0.445), "pa_state": (10_951, 0.594), "na_state": (10_949, 0.303)},
        {},
    ),
    "parkinson": (
        (1536, 20),
        {"pa_state": (1535, 0.655), "na_state": (1536, 0.293), "disturbed_state": (1527, 0.352)},
        {},
    ),
    "ssaqs": (
        (3133, 35),
        {"stress_state": (3133, 0.403), "anxiety_state": (3133, 0.437)},
        {"fitbit_stress": 1777 - 341, "hrv": 151_243 - 10 - 765, "night": 1829 - 26 - 11, "steps": 658_894},
    ),
}


@pytest.mark.parametrize("name", COUNTS)
def test_its_mapping_is_valid(name):
    assert load_mapping(None, preset=name).name == name


@pytest.mark.parametrize("name", COUNTS)
def test_the_real_release_has_its_counts_and_passes_the_check(release, tmp_path, name):
    import_study(name, release(name), tmp_path)
    study = load_study(tmp_path)
    labels = study.labels
    targets = {
        target: (labels[target].count(), round(labels[target].mean(), 3)) for target in study.config.focus_targets
    }
    streams = {stream: len(rows) for stream, rows in study.sensing.items()}
    assert ((len(labels), labels["participant_id"].nunique()), targets, streams) == COUNTS[name]
    checked = check_study(study, 10)
    assert checked.passed and "WARNING" not in checked.text
