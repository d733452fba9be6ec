import gc
import logging
import sys
import tarfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from browser import find_chromium
from hypothesis import HealthCheck, settings

from crowdveil.cli import app
from crowdveil.kernel import rehearsal
from crowdveil.leakage.finite import bounds, measuring

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_collection_finish():
    gc.freeze()  # Otherwise each full collection walks through every library's objects.


@pytest.fixture
def rough_solving(monkeypatch):
    """Less work makes `solve`'s figures rougher and its bounds looser, and nothing wrong."""
    monkeypatch.setattr(measuring, "_MOST_STEPS", 12_000)
    monkeypatch.setattr(bounds, "_ENTRIES_A_TRIAL", 3e4)
    monkeypatch.setattr(bounds, "_BLOCK_ENTRIES", 300)


@pytest.fixture
def seeded():
    """Makes releases repeatable, so that a test of accuracy cannot fail by chance."""
    with rehearsal(np.random.default_rng(7).bytes):
        yield


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real data sets are not in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def cabs(shared_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cabs")
    for part in (shared_data / "cabspotting").glob("*.tar.xz"):
        with tarfile.open(part) as archive:
            archive.extraction_filter = getattr(tarfile, "data_filter", None)  # from 3.11.4
            archive.extractall(folder)
    return folder / "cabspottingdata"


@dataclass
class Ran:
    status: int
    out: str
    err: str


@pytest.fixture
def run(monkeypatch, capsys):
    """Runs the command line in this process. A traceback would fail the test as an exception."""
    log = logging.getLogger("crowdveil")
    level = log.level
    for setting in ("handlers", "propagate"):
        monkeypatch.setattr(log, setting, getattr(log, setting))

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["crowdveil", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            app.run()
        return Ran(stopped.value.code, *capsys.readouterr())

    yield run
    log.setLevel(level)  # Assigning the level would leave the loggers' caches as they are.


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=find_chromium(), args=quiet)
