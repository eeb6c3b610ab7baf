import gc
import ssl

import pytest

from pulse_utils.study import simulate
from tests.support.environment import clear_providers_variables
from tests.support.messages_server import MessagesServer
from tests.support.studies import with_only

clear_providers_variables()  # At import, so that no process that a test starts has them either.
# No test speaks TLS, and every new client would read all of the system's certificates.
ssl.SSLContext.load_verify_locations = lambda *_, **__: None


def pytest_addoption(parser):
    parser.addoption("--local-model", action="store_true", help="test the server of params/models/local.yaml")
    parser.addoption("--studentlife", metavar="FOLDER", help="the StudentLife release, for the tests that need it")
    parser.addoption("--semeval", metavar="FOLDER", help="the SemEval-2026 Task 2 release")
    for study in ("ghent", "parkinson", "ssaqs"):
        parser.addoption(f"--{study}", metavar="FOLDER", help="that study's release")
    parser.addoption(
        "--exports", metavar="FOLDER", default="../shared/data/exports", help="other tools' sample exports"
    )


@pytest.fixture(scope="session")
def release(request):
    def folder(name):
        return request.config.getoption(name) or pytest.skip(f"needs the real data: pass --{name}=FOLDER")

    return folder


@pytest.fixture(scope="session")
def cohort():
    return simulate(n_people=8, n_days=6, seed=1).study


@pytest.fixture(scope="session")
def lean(cohort):
    """With a quarter of its items, for tests that fit the offline model again and again."""
    return with_only(cohort, ["pa", "na", "er_desire", "available"])


@pytest.fixture
def rough_fit(monkeypatch):
    """For tests of what is said and saved, in which it does not matter how well the offline model predicts."""
    for name in ("MAX_TRAINING_SURVEYS", "MAX_WITHOUT_SENSING"):
        monkeypatch.setattr(f"pulse_utils.models.offline.training.{name}", 30)


@pytest.fixture
def server():
    with MessagesServer() as running:
        yield running
    assert not running.rejected, "the real API would have rejected these requests"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """The slow ones go first."""
    items.sort(key=lambda item: item.path.name != "test_commands.py" and item.path.parent.name != "notebooks")


def pytest_collection_finish():
    gc.freeze()  # Or each full collection would walk through every library that the tests import.
    gc.set_threshold(50_000, 20)  # Tables and records are many small objects, and few of them are garbage.
