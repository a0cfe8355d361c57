"""Notebooks as people use them: edited, and run again out of order, in one live kernel."""

import json
import re
import shlex
import shutil
import threading
from pathlib import Path
from urllib.parse import unquote

import nbformat
import pytest
from bs4 import BeautifulSoup
from helpers import EVERY_MODEL_IS_SLOW, command
from jupyter_client import KernelManager
from jupyter_client.kernelspec import KernelSpecManager

import receval_nb as rv
from receval_nb.notebook.parameter_types import shipped_notebooks

NOTEBOOKS = shipped_notebooks()
RELEASED_CIAO = Path(__file__).parents[1] / "released/formats/1/ciao_study/notebooks/study.ipynb"
FIELD = r'models = \[\s*"random".*?\]'
TRENDING = """
import numpy as np

class Trending:
    deterministic = True

    def fit(self, train, *, seed, validate):
        self.counts = np.bincount(train.items, minlength=train.n_items)

    def score(self, queries):
        return queries.pick(+self.counts)
"""


class Lab:
    """A kernel that starts in `notebooks/`, as JupyterLab's does, and the cells of the notebook that is open."""

    def __init__(self, study):
        self.study = study
        self.manager = KernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
        self.manager.start_kernel(cwd=study / "notebooks")
        self.client = self.manager.client()
        self.client.start_channels()
        self.client.wait_for_ready(60)

    def open(self, path):
        self.cells = [cell.source for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]
        for field in [found[0] for cell in self.cells if (found := re.search(FIELD, cell, re.DOTALL))]:
            self.edit(field, 'models = ["popularity", "markov"]')

    def place(self, text):
        return next(number for number, cell in enumerate(self.cells) if text in cell)

    def edit(self, old, new):
        self.cells[self.place(old)] = self.cells[self.place(old)].replace(old, new)

    def run(self, *sources):
        """All that the cells show. As in JupyterLab, an error stops those after it."""
        self.error, self.html, shown = "", "", []

        def heard(message):
            content = message["content"]
            shown.append(content.get("text", "") + content.get("data", {}).get("text/plain", ""))
            self.html += content.get("data", {}).get("text/html", "")
            self.error += "\n".join(content.get("traceback", []))

        for source in sources:
            if not self.error:
                self.client.execute_interactive(
                    source, output_hook=heard, allow_stdin=True, stop_on_error=False, timeout=300
                )
        return "".join(shown)

    def succeeds(self, *sources):
        shown = self.run(*sources)
        assert not self.error, self.error
        return shown

    def stored(self, folder="reports/ciao"):
        return json.loads((self.study / folder / "results.json").read_text())


@pytest.fixture
def lab(tmp_path):
    (tmp_path / "notebooks").mkdir()
    rv.write_standin("ciao", tmp_path / "data/ciao")
    opened = Lab(tmp_path)
    yield opened
    opened.client.stop_channels()
    opened.manager.shutdown_kernel(now=True)


@pytest.mark.parametrize("notebook", [NOTEBOOKS["ciao"], RELEASED_CIAO], ids=["today", "release 1"])
def test_a_parameter_that_is_changed_without_the_start_cell_counts_and_moves_no_folder(lab, notebook):
    lab.open(notebook)
    lab.succeeds(*lab.cells)
    lab.edit('ties = "shuffle"', 'ties = "file"')
    lab.edit('"reports/ciao"', '"out"')
    lab.succeeds(lab.cells[0], *lab.cells[2:])
    assert lab.stored("out")["protocol"]["ties"] == "file" and lab.stored()["protocol"]["ties"] == "shuffle"
    assert not list((lab.study / "notebooks").iterdir())


def test_a_cell_that_would_use_what_an_edit_outdated_says_which_to_run(lab):
    lab.open(NOTEBOOKS["ciao"])
    lab.succeeds(*lab.cells)
    lab.succeeds(lab.cells[0], lab.cells[3], "for name, seed in [(1, 2)]: pass", lab.cells[-1])  # nothing has changed
    lab.edit("hide_seen = True", "hide_seen = True\nnegatives = 20")
    lab.run(lab.cells[0], "before = results", lab.cells[-1])
    assert lab.error.startswith(
        "StaleError: `protocol` was made before `negatives` changed. Run the cell with `protocol = "
    )
    lab.run(lab.cells[3], lab.cells[lab.place("experiment.run()")])
    assert "`experiment` was made before `protocol` changed" in lab.error
    lab.succeeds(*lab.cells[3:], "before.summary()")
    assert lab.stored()["protocol"]["negatives"] == 20

    lab.edit("\nnegatives = 20", "")  # the variable lives on in the kernel, but is no parameter now
    lab.succeeds(*lab.cells)
    assert lab.stored()["protocol"]["negatives"] is None


def test_a_model_whose_class_is_edited_in_a_later_cell_never_gets_its_old_score(lab):
    def score():
        return next(row["value"] for row in lab.stored()["summary"] if row["model"] == "Trending")

    lab.open(NOTEBOOKS["ciao"])
    lab.edit('"markov"]', "Trending()]")
    lab.cells.insert(2, TRENDING)
    lab.succeeds(TRENDING, *lab.cells)
    assert score() == lab.stored()["summary"][0]["value"]  # it is popularity
    assert lab.stored()["provenance"]["command"] == ""
    lab.edit("+self.counts", "-self.counts")
    lab.run(*lab.cells)
    assert "`models` was made before `Trending` changed. Run the cell with `models = " in lab.error
    lab.succeeds(*lab.cells)
    assert score() < lab.stored()["summary"][0]["value"] / 2


def test_a_notebook_of_one_s_own_gets_its_protocol(lab):
    first = 'ties = "file"\ncutoffs = [5]'
    second = 'import receval_nb as rv\ngiven = rv.start("mine", globals())'
    assert "ties='file'" in lab.succeeds(first, second, "print(repr(given.protocol(rv.NextItem)))")
    shown = lab.succeeds("hide_seen = False", "print(repr(given.protocol(rv.NextItem)))")
    assert "hide_seen=False" in shown and "cutoffs=(5,)" in shown


def test_a_comment_a_misspelling_a_path_an_error_and_the_link(lab):
    lab.open(NOTEBOOKS["ciao"])
    lab.cells[0] = f"# Parameters\n{lab.cells[0]}\nhide_sean = False"
    lab.cells.insert(1, "# Parameters\nmy_rate = 0.1")
    shown = lab.succeeds(*lab.cells)
    assert "hide_sean is no parameter of the kit's, and changes nothing there. Did you mean 'hide_seen'?" in shown
    assert "my_rate" not in shown and f"Saved {lab.study / 'reports/ciao/report.html'}," in shown
    link = BeautifulSoup(lab.html, "html.parser").find_all("a")[-1]["href"]
    assert (lab.study / "notebooks" / unquote(link.partition("?v=")[0])).samefile(
        lab.study / "reports/ciao/report.html"
    )

    lab.succeeds("# Parameters\nk = 3", "# Parameters\nk = 3", lab.cells[2])
    assert rv.verify(lab.study / "reports/ciao")
    assert "<Dataset Ciao" in lab.succeeds('rv.load("ciao", "data/ciao")')
    lab.succeeds(
        'rv.Experiment(None, split, ["markov"], cache="data/other").run(strict=True)', 'report.save("reports/other")'
    )
    assert (lab.study / "data/other").is_dir() and not list((lab.study / "notebooks").iterdir())
    lab.run('rv.NextItem(ties="flie")')
    assert lab.error == "InputError: ties cannot be 'flie'. Did you mean 'file'? The choices are: shuffle, file, group."


def test_the_command_gives_the_numbers_or_the_report_says_that_none_does(lab):
    lab.open(NOTEBOOKS["ciao"])
    lab.edit("hide_seen = True", "hide_seen = False\ncontext = 3")
    lab.succeeds(*lab.cells)
    first = lab.stored()
    shutil.rmtree(lab.study / "data/cache")
    assert command(*shlex.split(first["provenance"]["command"]), cwd=lab.study).returncode == 0
    assert lab.stored()["summary"] == first["summary"] and lab.stored()["protocol"]["context"] == 3

    lab.edit("field = given.models()", 'field = given.models("svd")')
    lab.succeeds(*lab.cells)
    page = (lab.study / "reports/ciao/report.html").read_text()
    assert "No command is known to give these numbers" in page and "receval run" not in page


@pytest.mark.parametrize("how", ["unedited", "edited", "edited, with its path"])
def test_an_own_copy_under_plain_papermill(how, world, tmp_path):
    world.events.to_csv(tmp_path / "log.csv", index=False)
    text = NOTEBOOKS["next_item"].read_text()
    (tmp_path / "mine.ipynb").write_text(
        text if how == "unedited" else text.replace("given.models()", "given.models('svd')")
    )
    options = ["-p", "events", "log.csv", "-p", "models", "markov", "-p", "out_dir", "out", "-p", "seeds", "0"]
    done = command(
        "papermill", "mine.ipynb", "ran.ipynb", *options, *([] if how == "edited" else ["--inject-paths"]), cwd=tmp_path
    )
    assert done.returncode == 0, done.stderr
    first = json.loads((tmp_path / "out/results.json").read_text())
    words = shlex.split(first["provenance"]["command"])
    assert words[2:3] == {"unedited": ["next_item"], "edited": [], "edited, with its path": ["mine.ipynb"]}[how]
    if words:
        assert command(*words, cwd=tmp_path).returncode == 0
        assert json.loads((tmp_path / words[-1] / "results.json").read_text())["summary"] == first["summary"]


def test_a_helper_that_is_edited_in_a_live_kernel(lab):
    """The old code's score is marked as such, and is never stored as the new code's."""
    helper = lab.study / "notebooks/helper.py"
    helper.write_text("def sign():\n    return 1\n")
    model = TRENDING.replace("+self.counts", "helper.sign() * self.counts")
    setup = f"{EVERY_MODEL_IS_SLOW}import importlib, helper, receval_nb as rv\n{model}"
    setup += "split = rv.NextItem().split(rv.load('ciao', 'data/ciao'))"
    ask = (
        "results = rv.Experiment(None, split, [Trending()], cache='data/cache').run(strict=True)\n"
        "print('answer', results.runs[0].cached, results.summary()['value'][0], results.runs[0].provenance['code'])"
    )

    def answer(kernel, *before):
        shown = kernel.succeeds(*before, ask)
        return shown, *shown.partition("answer ")[2].split()[:3]

    _, _, old_score, old_code = answer(lab, setup)
    helper.write_text("def sign():\n    return -1\n")
    shown, _, score, code = answer(lab)
    assert "helper was edited after it was imported" in shown and (score, code) == (old_score, old_code)

    restarted = Lab(lab.study)
    try:
        _, cached, new_score, new_code = answer(restarted, setup)
    finally:
        restarted.client.stop_channels()
        restarted.manager.shutdown_kernel(now=True)
    assert cached == "False" and float(new_score) < float(old_score) / 2 and new_code != old_code
    shown, cached, score, _ = answer(lab, "importlib.reload(helper)")
    assert "was edited" not in shown and (cached, score) == ("True", new_score)


FIRST = """
models = ["popularity"]
cutoffs = [10]
hide_seen = True
sign = 1
out_dir = "reports/mine"
"""
START = 'import receval_nb as rv\ngiven = rv.start("mine", globals())'
DATA = 'log = rv.load("ciao", "data/ciao")'
PROTOCOL = "rules = given.protocol(rv.NextItem)"
EXPERIMENT = "exp = rv.Experiment(log, rules, given.models(Trending()), seeds=[0])"
RUN = "%%time\nscores = exp.run()"
REPORT = "page = exp.report(shortcuts=False)"


def test_each_ordinary_edit_names_the_cell_to_run_whatever_the_variables_are_called(lab):
    by_global = TRENDING.replace("+self.counts", "sign * self.counts")
    by_default = by_global.replace("score(self, queries)", "score(self, queries, sign=sign)")

    def refusal(model, *edits):
        lab.succeeds(FIRST, START, DATA, PROTOCOL, model, EXPERIMENT, RUN, "scores.summary()")
        for edit in edits:
            lab.run(edit)
        lab.run("scores.summary()")
        return lab.error.removeprefix("StaleError: ").partition(" changed.")[0]

    assert refusal(TRENDING, FIRST, PROTOCOL, RUN) == ""
    assert refusal(TRENDING, f"{FIRST}models += ['markov']") == "`exp` was made before `models`"
    assert refusal(TRENDING, f"{FIRST}models.append('markov')") == "`exp` was made before `models`"
    assert refusal(TRENDING, f"{FIRST}cutoffs += [50]") == "`rules` was made before `cutoffs`"
    for model in (by_global, by_default):
        assert refusal(model, FIRST.replace("sign = 1", "sign = -1")) == "`Trending` was made before `sign`"
    assert refusal(TRENDING, f"hide_seen = False\n{PROTOCOL}\n1 / 0") == "`exp` was made before `rules`"
    assert refusal(TRENDING, "%%time\nlog = rv.read_log(log.events[:-9])") == "`exp` was made before `log`"
    assert refusal(TRENDING, "hide_seen = False", PROTOCOL, EXPERIMENT, "later = exp.run()") == ""  # kept on purpose


def test_a_save_refuses_replaced_results_and_names_dropped_sections_and_an_interrupt_takes_one_line(lab):
    model = TRENDING.replace("+self.counts", "SIGNS[0] * self.counts")
    lab.succeeds(FIRST, START, DATA, PROTOCOL, "SIGNS = [1]", model, EXPERIMENT, RUN, REPORT)
    shown = lab.succeeds("import matplotlib.pyplot as plt", 'page.add("Mine", plt.figure())')
    assert "The figure for 'Mine' is blank" in shown
    lab.run("SIGNS[0] = -1", RUN, "page.save(out_dir)")
    assert "`page` was made before `exp` changed. Run the cell with `page = exp.report(" in lab.error
    assert "saved without 'Mine'" in lab.succeeds(REPORT, "page.save(out_dir)")
    first_link = lab.html
    assert "saved without" not in lab.succeeds('page.add("Mine", "Words.")', "page.save(out_dir)")
    assert len({re.findall(r'report.html(\?v=\w+)"', html)[-1] for html in (first_link, lab.html)}) == 2

    lab.succeeds(TRENDING.replace("self.counts =", "__import__('time').sleep(60); self.counts ="), EXPERIMENT)
    threading.Timer(2, lab.manager.interrupt_kernel).start()
    lab.run("exp.run()")
    assert lab.error == "Interrupted. The runs that had finished are kept: run this again to go on."


def test_a_new_study_runs_all_and_has_compare_and_the_tour(lab):
    assert command("receval", "init", ".", cwd=lab.study).returncode == 0
    study = lab.study / "notebooks/study.ipynb"
    edited = nbformat.read(study, 4)
    for cell in edited.cells:
        cell.source = cell.source.replace("given.models()", 'given.models("svd")')
    nbformat.write(edited, study)
    lab.open(study)
    lab.client.execute(f"__vsc_ipynb_file__ = {str(study)!r}", silent=True)
    lab.succeeds(*lab.cells)
    assert lab.stored("reports/next_item")["provenance"]["command"].startswith("receval run notebooks/study.ipynb")

    lab.open(lab.study / "notebooks/compare.ipynb")
    lab.edit("reports/study", "reports/next_item")
    lab.succeeds(*lab.cells[:4])
    lab.edit('focus = ""', 'focus = "markov"')
    lab.run(lab.cells[0], lab.cells[3])
    assert "`paper` was made before `focus` changed" in lab.error

    lab.open(lab.study / "notebooks/tour.ipynb")
    lab.succeeds(*lab.cells[:5])
    lab.cells[3] = lab.cells[3].replace("Recent", "Renamed")
    assert lab.succeeds(*lab.cells[3:5], "experiment.focus").endswith("'Renamed'")
