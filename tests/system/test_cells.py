"""The notebooks' cells, run one by one and out of order, as in JupyterLab."""

import json
import sys
import warnings

import pytest
from IPython.core.interactiveshell import InteractiveShell
from matplotlib import pyplot

import receval_nb as rv
from receval_nb.notebook.notebook_files import code_cells, shipped_notebooks

QUICK = 'stage = "validation"; seeds = [0]; trials = 0; periods = 0; preset = "small"; neural = {"epochs": 1}'
NETWORK = """
import torch

class Mine(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.gru = torch.nn.GRU(width, width, batch_first=True)

    def forward(self, x, mask):
        return x + self.gru(x)[0]
"""


class Notebook:
    def __init__(self, name, parameters):
        self.shell, self.cells = InteractiveShell.instance(), code_cells(shipped_notebooks()[name])
        self.shell.showtraceback = lambda *_, **__: None
        self.cells[0] += f"\n{parameters}"

    def run(self, *sources):
        for source in sources:
            self.shell.run_cell(source, store_history=True).raise_error()

    def cell(self, text):
        return next(source for source in self.cells if text in source)


@pytest.fixture(autouse=True)
def _own_shell(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    monkeypatch.setattr("warnings.formatwarning", warnings.formatwarning)
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    yield
    InteractiveShell.clear_instance()
    pyplot.close("all")


@pytest.fixture
def ran():
    """`next_item` after its run, without the cells that only show something."""
    rv.simulate().events.to_csv("log.csv", index=False)
    notebook = Notebook("next_item", 'events = "log.csv"\nmodels = ["popularity", "markov"]\ntrials = 0')
    notebook.run(*notebook.cells[:2], notebook.cell("def my_models"), notebook.cell("given.run("))
    return notebook


@pytest.mark.parametrize(
    ("edit", "named"),
    [
        (lambda cells: [cells[0] + '\nholdout = "last"', cells[1]], "before you changed holdout"),
        (lambda cells: [cells[0] + "\ncontext = 3"], "before you changed context"),
        (lambda _: ['def my_models(): return ["ease"]'], "before you changed your model"),
        (lambda _: ['for name in ["a", "b"]: pass'], "overwritten the parameter name"),
        (lambda _: ["events = data.events"], "overwritten the parameter events"),
    ],
)
def test_every_later_cell_names_a_change(ran, edit, named):
    ran.run(*edit(ran.cells))
    later = ran.cells[ran.cells.index(ran.cell("given.run(")) + 1 :]
    assert len(later) == 7
    for source in later:
        with pytest.raises(rv.InputError, match=named):
            ran.run(source)


def test_a_model_that_starts_at_random_is_no_change_but_an_edit_of_its_class_is(ran):
    model = """
import numpy as np

class Noisy:
    def __init__(self):
        self.noise = np.random.default_rng().random()

    def fit(self, train, *, seed, validate):
        self.counts = np.bincount(train.items, minlength=train.n_items)

    def score(self, queries):
        return queries.pick(self.counts + self.noise)
"""
    ran.run(model, "def my_models(): return [Noisy()]", ran.cell("given.run("), ran.cells[-1])
    ran.run(model.replace("counts + ", "counts - "))
    with pytest.raises(rv.InputError, match="before you changed your model"):
        ran.run(ran.cells[-1])


def test_a_run_that_failed_leaves_nothing_to_save(ran, tmp_path):
    (tmp_path / "log.csv").rename(tmp_path / "moved.csv")
    with pytest.raises(rv.InputError, match=r"log.csv does not exist. Paths start in"):
        ran.run(ran.cell("given.run("))
    with pytest.raises(rv.InputError, match="did not finish"):
        ran.run(ran.cells[-1])


def test_what_only_the_report_uses_may_change(ran, tmp_path):
    ran.run(
        ran.cells[0] + '\nout_dir = "elsewhere"\nabout = "A small trial."', "[name for name in 'ab']", ran.cells[-1]
    )
    assert json.loads((tmp_path / "elsewhere/results.json").read_text())["about"] == "A small trial."


@pytest.mark.parametrize(("mine", "name"), [("Mine", "Mine"), ('{"model": Mine, "name": "my GRU"}', "my GRU")])
def test_the_tour_takes_a_network_or_a_named_model(mine, name):
    pytest.importorskip("torch")
    notebook = Notebook("tour", 'models = ["popularity"]\nseeds = [0]\nrobustness = []\nneural = {"epochs": 1}')
    model_cell = notebook.cell("def my_models")
    own = f"{NETWORK}\ndef my_models(): return [{mine}]\n{model_cell.splitlines()[-1]}"
    notebook.run(*notebook.cells[:2], notebook.cell("def read_data"), own, notebook.cell("given.run("))
    assert notebook.shell.user_ns["results"].focus == name


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(set(shipped_notebooks()) - {"compare", "predictions"}))
def test_every_cell_of_a_study_runs_and_the_data_is_drawn_before_anything_trains(name):
    rv.simulate().events.to_csv("log.csv", index=False)
    data = 'events = "log.csv"' if name in ("tour", "next_item", "click") else "simulated = True"
    notebook = Notebook(
        name,
        f"{data}\n{QUICK}",
    )
    place = notebook.cells.index(notebook.cell("def my_models"))
    notebook.run(*notebook.cells[:place])
    assert len(pyplot.get_fignums()) >= 3 and "experiment" not in notebook.shell.user_ns
    notebook.run(*notebook.cells[place:])
    labels = [
        axes.get_xlabel() + axes.get_ylabel() for number in pyplot.get_fignums() for axes in pyplot.figure(number).axes
    ]
    assert len(pyplot.get_fignums()) >= 9 and not [label for label in labels if "test" in label.lower()]
