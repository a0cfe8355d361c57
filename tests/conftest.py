import gc
import os
import shutil
from pathlib import Path

import pytest
import shortcuts
from helpers import evaluate
from hypothesis import settings

import receval_nb as rv

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

# Importing this script registers its device with torch, after which no backward pass on a real GPU works.
collect_ignore = ["system/stand_in_device.py"]

_DATA = os.environ.get("RECEVAL_DATA") and Path(os.environ["RECEVAL_DATA"]).absolute()


@pytest.fixture(scope="module", autouse=True)
def figures_only_where_tested(request):
    """Drawing its figures takes most of a report's saving. A module that is marked `figures` draws them."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        if not request.node.get_closest_marker("figures"):
            shortcuts.skip_figures(monkeypatch)
        yield


@pytest.fixture(scope="session")
def real_data():
    if not _DATA:
        pytest.skip("RECEVAL_DATA is not set, so the real datasets are not tested")
    assert _DATA.is_dir(), f"RECEVAL_DATA names {_DATA}, which is not a folder"
    return _DATA


@pytest.fixture(scope="session")
def world():
    return rv.simulate(users=150, items=160)


@pytest.fixture(scope="session")
def data(world):
    return rv.read_log(world.events, friends=world.friends, simulated=True)


@pytest.fixture(scope="session")
def split(data):
    return rv.NextItem(holdout="last").split(data)


@pytest.fixture(scope="session")
def click_split(data):
    return rv.Click(holdout="last").split(data)


@pytest.fixture(scope="session")
def small_report(split, tmp_path_factory):
    """A report and its saved folder. Saving takes seconds, so tests share it, and copy it to change it."""
    report = rv.Report(evaluate(split, ["popularity", "markov"]), split)
    report.save(folder := tmp_path_factory.mktemp("small_report"))
    return report, folder


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        found = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
        if not found and not Path(playwright.chromium.executable_path).exists():
            assert not os.environ.get("RECEVAL_REQUIRE_TOOLS"), "no Chromium was found"
            pytest.skip("no Chromium: install one, or run `.venv/bin/playwright install chromium`")
        chromium = playwright.chromium.launch(executable_path=found)
        yield chromium
        chromium.close()


def pytest_collection_modifyitems(items):
    for item in items:
        if {"browser", "real_data"} & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)


def pytest_collection_finish():
    """Spare the garbage collector the half a million objects that the libraries keep for good."""
    gc.freeze()
    gc.set_threshold(20_000)
