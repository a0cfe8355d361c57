"""A notebook as people use it: in JupyterLab, edited and run again."""

import json
import os
import secrets
import subprocess
import sys
import time
from contextlib import suppress

import nbformat
import pytest
from helpers import command
from playwright.sync_api import TimeoutError as PlaywrightTimeout

import receval_nb as rv

pytestmark = pytest.mark.slow

#: With a sign of 1 it is popularity, and with -1 it ranks the most popular items last.
MODEL = """
import numpy as np

SIGN = 1

class Mine:
    deterministic = True

    def __init__(self):
        self.sign = SIGN

    def fit(self, train, *, seed, validate):
        self.counts = np.bincount(train.items, minlength=train.n_items)

    def score(self, queries):
        return queries.pick(self.sign * self.counts)
"""
MINE = "mine = Mine()\ndef my_models(): return [mine]"
IMPORTED = "import importlib, helper\nimportlib.reload(helper)\ndef my_models(): return [helper.Mine()]"


class Lab:
    """The notebook that is open in the browser. Its cells are counted from 0, without the prose."""

    def __init__(self, page):
        self.page = page
        self.cells = page.locator(".jp-Notebook .jp-CodeCell")

    def start(self, number, source=None):
        self.cells.nth(number).locator(".cm-content").click()
        if source is not None:
            self.page.keyboard.press("ControlOrMeta+a")
            self.page.keyboard.insert_text(source)
        self.page.keyboard.press("ControlOrMeta+Enter")

    def run(self, number, source=None):
        """Run a cell, with this source if there is one, and return what it shows."""
        before = self.prompt(number).inner_text()
        self.start(number, source)
        return self.shown(number, before)

    def prompt(self, number):
        return self.cells.nth(number).locator(".jp-InputPrompt")

    def shown(self, number, before):
        self.prompt(number).filter(has_not_text="*").filter(has_not_text=before).wait_for()
        return self.cells.nth(number).locator(".jp-OutputArea").inner_text()


@pytest.fixture
def lab(tmp_path, browser):
    """JupyterLab on this machine, with a new study's notebook open."""
    pytest.importorskip("jupyterlab")
    study, home, token = tmp_path / "study", tmp_path / "jupyter", secrets.token_hex()
    assert command("receval", "init", study, cwd=tmp_path).returncode == 0
    notebook = nbformat.read(study / "notebooks/study.ipynb", 4)
    notebook.cells[1].source += '\nmodels = ["popularity"]\nfocus = "Mine"'
    nbformat.write(notebook, study / "notebooks/study.ipynb")
    settings = home / "config/lab/user-settings/@jupyterlab/notebook-extension/tracker.jupyterlab-settings"
    settings.parent.mkdir(parents=True)
    settings.write_text('{"windowingMode": "none"}')  # all cells are on the page
    folders = {f"JUPYTER_{kind.upper()}_DIR": str(home / kind) for kind in ("config", "data", "runtime")}
    offline = ["--LabApp.news_url=None", "--LabApp.extension_manager=readonly"]
    offline += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    server = subprocess.Popen(
        [sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0", *offline],
        cwd=study,
        env=os.environ | folders | {"JUPYTER_TOKEN": token, "IPYTHONDIR": str(home / "ipython")},
    )
    context = browser.new_context(viewport={"width": 1200, "height": 900})
    context.set_default_timeout(90_000)
    try:
        while not list(home.glob("runtime/jpserver-*-open.html")):
            assert server.poll() is None
            time.sleep(0.2)
        address = json.loads(next(home.glob("runtime/jpserver-*.json")).read_text())["url"]
        page = context.new_page()
        page.goto(f"{address}lab/tree/notebooks/study.ipynb?token={token}")
        page.get_by_text("| Idle").wait_for()
        yield Lab(page)
    finally:
        context.close()
        server.terminate()
        server.wait()


def test_edits_give_the_new_score_and_the_link_opens_the_new_report(lab, tmp_path):
    study = tmp_path / "study"
    model, work, pictures, report = 6, 7, 8, 14

    def is_popularity(source):
        """Run the model's cell and the cell that does the work, and compare the two rows of scores."""
        assert lab.run(model, source) == ""
        lab.run(work)
        rows = lab.cells.nth(work).locator("tbody tr").all_inner_texts()
        scores = {row.split()[0].lower(): row.split()[1:] for row in rows}
        return scores["mine"] == scores["popularity"]

    def opened_by_the_link():
        lab.run(report)
        with lab.page.context.expect_page() as opened:
            lab.cells.nth(report).get_by_role("link", name="report.html").click()
        finding = json.loads(next(study.glob("reports/*/results.json")).read_text())["finding"]
        assert finding in " ".join(opened.value.locator("main").inner_text().split())
        return finding

    assert lab.run(0) == lab.run(1) == ""
    assert is_popularity(MODEL + MINE)
    first = opened_by_the_link()
    assert not is_popularity(f"{MODEL}{MINE}\nmine.sign = -1")
    assert is_popularity(MODEL + MINE)
    assert not is_popularity(MODEL.replace("SIGN = 1", "SIGN = -1") + MINE)
    (study / "notebooks/helper.py").write_text(MODEL)
    assert is_popularity(IMPORTED)
    (study / "notebooks/helper.py").write_text(MODEL.replace("SIGN = 1", "SIGN = -1"))
    assert not is_popularity(IMPORTED)
    assert opened_by_the_link() != first
    assert "Error" not in lab.run(pictures) and lab.cells.nth(pictures).locator("img").count() == 2
    lab.run(model, MODEL + MINE)
    assert "before you changed your model" in lab.run(pictures) and "before you changed your model" in lab.run(report)
    lab.run(work)
    (saved,) = study.glob("reports/*")
    assert rv.verify(saved) and rv.verify(saved / "previous/1") and not list(study.glob("notebooks/[dr]*"))
    assert json.loads((saved / "results.json").read_text())["provenance"]["command"] == ""

    before = lab.prompt(report).inner_text()
    lab.start(report, 'print("begun", flush=True)\nwhile True: experiment.report().sections')
    lab.cells.nth(report).locator(".jp-OutputArea").get_by_text("begun").wait_for()
    for _ in range(10):  # Python drops an interrupt that arrives during a finaliser
        lab.page.locator('[data-command="notebook:interrupt-kernel"]').first.click()
        with suppress(PlaywrightTimeout):
            lab.prompt(report).filter(has_not_text="*").wait_for(timeout=5000)
            break
    lab.shown(report, before)
    shown = lab.cells.nth(report).locator(".jp-OutputArea-child").last.inner_text()  # a dropped one prints before it
    assert "Interrupted" in shown and len(shown.splitlines()) < 5
