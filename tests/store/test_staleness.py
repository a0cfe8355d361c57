"""The store serves only what it can vouch for."""

import importlib
import os
import shutil
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from helpers import evaluate, value

import receval_nb as rv
from receval_nb.cli import main

#: It scores by popularity times a sign.
SIGNED = """
import numpy as np

SIGN = 1

class Signed:
    deterministic = True

    def __init__(self):
        self.decay = SIGN

    def fit(self, train, *, seed, validate):
        self.row = (self.decay or -1) * sign() * np.bincount(train.items, minlength=train.n_items)

    def score(self, queries):
        return queries.pick(self.row)

def sign():
    return 1
"""
STATED = SIGNED + "Signed.cache_key = lambda self: None\n"
NETWORK = """
import os, pathlib, torch

SCALE = 1.0

class Mine(torch.nn.Module):
    def __init__(self, width, decay=1.0):
        super().__init__()
        self.layer = torch.nn.Linear(width, width)
        self.scale = decay * SCALE * float(pathlib.Path("scale").read_text()) * float(os.environ["MY_" + "SCALE"])

    def forward(self, x, mask):
        sign = 1 if self.training else int(pathlib.Path("sign").read_text())
        return sign * (x + self.scale * self.layer(x) * torch.SETTING)
"""
TINY = {"preset": "small", "epochs": 1, "width": 8, "threads": 1}


@pytest.fixture(autouse=True)
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield
    for name in ("mine", "helper"):
        sys.modules.pop(name, None)


def typed(source):
    """The namespace of a notebook in which this cell has run."""
    exec(source, namespace := {"__name__": "__main__"})
    return namespace


def work(split, model, cache="cache", **options):
    """A notebook's work cell. It gives the score, and whether the run came from the store."""
    results = evaluate(split, [model], seeds=[0], cache=cache, **options)
    return value(results, "ndcg@20"), results.runs[0].cached


def test_an_object_that_states_nothing_runs_again_and_one_line_says_how_to_spare_that(split, capsys):
    model = typed(SIGNED + "def sign():\n    return int(open('sign').read())")["Signed"]()
    Path("sign").write_text("1")
    before, _ = work(split, model)
    assert capsys.readouterr().err.count("cache_key()") == 1 and not list(Path("cache/store").rglob("*.zip"))
    Path("sign").write_text("-1")
    assert work(split, model)[0] < before


@pytest.mark.parametrize("source", [SIGNED, STATED])
@pytest.mark.parametrize("edit", ["attribute", "constant", "function", "reload", "import in fit"])
def test_an_edit_in_a_notebook_gives_the_new_score(split, source, edit):
    Path("helper.py").write_text("SIGN = 1")
    sources = {
        "reload": "import helper\ndef sign():\n    return helper.SIGN",
        "import in fit": "def sign():\n    from helper import SIGN\n    return SIGN",
    }
    cell = typed(source + sources.get(edit, ""))
    mine = cell["Signed"]()
    before, _ = work(split, mine)
    assert work(split, mine) == (before, source == STATED)

    if edit == "attribute":
        mine.decay = 0.0
    elif edit == "constant":
        cell["SIGN"] = -1
        mine = cell["Signed"]()
    elif edit == "function":
        exec("def sign():\n    return -1", cell)
    else:
        Path("helper.py").write_text("SIGN = -1")
        assert work(split, mine)[0] == before  # Python still has the old module, and the key says so
        importlib.reload(sys.modules["helper"])
    assert work(split, mine)[0] < before / 2


def test_a_stated_key_that_changes_gives_the_new_score(split):
    source = SIGNED + "def sign():\n    return int(open('sign').read())\nSigned.cache_key = lambda self: sign()"
    found = []
    for sign in ("1", "1", "-1"):
        Path("sign").write_text(sign)
        found.append(work(split, typed(source)["Signed"]()))
    assert [is_cached for _, is_cached in found] == [False, True, False] and found[2][0] < found[0][0] / 2


def test_a_model_that_changed_after_its_run_is_not_stored_under_its_old_key(split):
    saving = "Signed.save = lambda self, at: np.save(at / 'r', self.row)\nSigned.deterministic = False\n"
    saving += "Signed.load = lambda self, at: setattr(self, 'row', np.load(at / 'r.npy'))"
    mine = typed(STATED + saving)["Signed"]()
    experiment = rv.Experiment(None, split, [mine], seeds=[1], cache="cache")
    before = value(experiment.run(), "ndcg@20")
    mine.decay = 0.0
    assert experiment.model("Signed", seed=0).row.max() <= 0
    mine.decay = 1
    assert work(split, mine)[0] == before


@pytest.fixture
def steps(monkeypatch):
    """The steps that an optimiser has taken."""
    torch = pytest.importorskip("torch")
    monkeypatch.setattr(torch, "SETTING", 1.0, raising=False)
    monkeypatch.setenv("MY_SCALE", "1")
    for name in ("scale", "sign"):
        Path(name).write_text("1")
    Path("mine.py").write_text(NETWORK)
    taken = []
    with importlib.import_module("torch.optim.optimizer").register_optimizer_step_post_hook(lambda *_: taken.append(1)):
        yield taken


@pytest.mark.parametrize("edit", ["file", "variable", "library setting", "attribute", "constant", "reload"])
def test_a_user_s_network_is_reused_until_an_edit(split, steps, monkeypatch, edit):
    module = importlib.import_module("mine")
    mine = rv.nn.NextItemModel(module.Mine, batch_size=16, **TINY)
    before, _ = work(split, mine)
    steps.clear()
    assert work(split, mine) == (before, False) and len(steps) == 2

    if edit == "file":
        Path("scale").write_text("-9")
    elif edit == "variable":
        monkeypatch.setenv("MY_SCALE", "-9")
    elif edit == "library setting":
        monkeypatch.setattr("torch.SETTING", -9.0)
    elif edit == "attribute":
        mine.decay = -9.0
    elif edit == "constant":
        module.SCALE = -9.0
    else:
        Path("mine.py").write_text(NETWORK.replace("SCALE = 1.0", "SCALE = -9.0"))
        mine = rv.nn.NextItemModel(importlib.reload(module).Mine, batch_size=16, **TINY)
    assert before != work(split, mine)[0] == work(split, mine, cache=None)[0]


def test_a_user_s_network_is_always_scored_afresh(split, steps):
    before, _ = work(split, "mine:Mine", neural=TINY)
    Path("sign").write_text("-1")
    assert work(split, "mine:Mine", neural=TINY)[0] != before


def test_a_loss_that_is_named_by_its_module_makes_a_built_in_network_the_user_s(split, steps):
    loss = "import torch\ndef loss(x, items, targets):\n"
    loss += "    return float(open('scale').read()) * torch.nn.functional.cross_entropy(x @ items.T, targets)"
    Path("helper.py").write_text(loss)
    model = {"model": "gru4rec", "loss": "helper:loss", "batch_size": 16, **TINY}
    before, _ = work(split, model)
    Path("scale").write_text("-1")
    assert work(split, model)[0] != before


#: It scores by popularity times the product of all the signs that it finds.
PROGRAM = """
import collections, csv, json, math, os, pathlib, sys
here = pathlib.Path(__file__).parent
sys.path.append(str(here.parent))
import beside, above
def rows(file): return list(csv.DictReader(open(file)))
step, model, given, *more = sys.argv[1:]
if step == "train":
    texts = [here / name for name in ("config.json", ".env", "logs/sign.txt", "linked/sign", "same_time")]
    signs = [1, beside.SIGN, above.SIGN, int(more[0]), int(os.environ["MY_SIGN"])]
    signs.append((-1) ** len(os.listdir(here / "parts")))
    sign = math.prod(signs + [int(open(file).read()) for file in [*texts, more[1]]])
    counts = collections.Counter(row["item"] for row in rows(given + "/train.csv"))
    json.dump({item: sign * count for item, count in counts.items()}, open(model + "/scores", "w"))
else:
    scores = json.load(open(model + "/scores")).items()
    lines = [f"{row['query']},{item},{score}" for row in rows(given) for item, score in scores]
    pathlib.Path(more[0]).write_text("\\n".join(["query,item,score", *lines]))
"""


@pytest.mark.slow
def test_each_kind_of_edit_to_a_program_gives_the_new_score(monkeypatch, capsys):
    split = rv.NextItem(holdout="last").split(rv.read_log(rv.simulate(users=60, items=60).events))
    signs = ["repo/src/config.json", "repo/src/.env", "repo/src/logs/sign.txt", "elsewhere/sign", "named.txt"]
    files = dict.fromkeys([*signs, "repo/src/same_time"], "+1") | {"repo/src/logs/report.html": ""}
    files |= {"repo/src/main.py": PROGRAM, "repo/src/beside.py": "SIGN = 1", "repo/above.py": "SIGN = 1"}
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    Path("repo/src/parts").mkdir()
    Path("repo/src/linked").symlink_to(Path("elsewhere").absolute())
    monkeypatch.setenv("MY_SIGN", "1")
    options = {"depends": ["repo"], "sign": 1}

    def run():
        start = [sys.executable, "-BS", "repo/src/main.py"]
        train = [*start, "train", "{model}", "{split}", "{sign}", "named.txt"]
        predict = [*start, "predict", "{model}", "{queries}", "{out}"]
        return work(split, rv.Command(train, predict, deterministic=True, **options))

    def keeping_size_and_time(file):
        before = file.stat()
        file.write_text("-1")
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))

    edits = [
        *(lambda name=name: Path(name).write_text("-1") for name in signs),
        lambda: Path("repo/src/main.py").write_text(PROGRAM.replace("signs = [1,", "signs = [-1,")),
        lambda: Path("repo/src/beside.py").write_text("SIGN = -1"),
        lambda: Path("repo/above.py").write_text("SIGN = -1"),
        lambda: Path("repo/src/parts/new").touch(),
        lambda: keeping_size_and_time(Path("repo/src/same_time")),
        lambda: Path("repo/src/parts/new").unlink(),
        lambda: options.update(sign=-1),
    ]
    scores = [run()[0]]
    Path("unrelated.txt").touch()
    assert run() == (scores[0], True) and "depends=" not in capsys.readouterr().err
    for edit in edits:
        edit()
        scores.append(run()[0])
    assert scores[1] < scores[0] and scores == [scores[place % 2] for place in range(len(edits) + 1)]

    del options["depends"]
    assert run() == (scores[0], False) and "depends=" in capsys.readouterr().err
    monkeypatch.setenv("MY_SIGN", "-1")
    assert run() == (scores[1], False)


def test_a_run_s_hash_of_its_code_follows_the_code_and_not_the_settings(split):
    def noted(source, decay):
        model = typed(source)["Signed"]()
        model.decay = decay
        return evaluate(split, [model], seeds=[0]).runs[0].provenance

    first, other_setting, other_code = noted(SIGNED, 1), noted(SIGNED, 2), noted(SIGNED.replace("n 1", "n -1"), 1)
    assert first["code"] == other_setting["code"] != other_code["code"]
    assert first["settings"] == other_code["settings"] != other_setting["settings"]


def test_compare_refuses_to_displace_its_input_and_names_a_missing_folder(small_report, tmp_path):
    folder = str(shutil.copytree(small_report[1], tmp_path / "x"))
    for words in (
        ["compare", f"A={folder}", f"B={small_report[1]}", "--out", folder],
        ["run", "compare", "-p", "reports", folder, "--out", folder],
    ):
        assert "holds the reports that are compared" in CliRunner().invoke(main, words).output
    assert rv.verify(folder)
    with pytest.raises(rv.InputError, match="There is no folder"):
        rv.across([tmp_path / "absent"])


WARMING_UP = """
import pathlib, types
import torch

class Warm(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.layer, self.steps = torch.nn.Linear(width, width), 0
        weight = float(pathlib.Path("scale").read_text())
        {keep}

    def forward(self, x, mask):
        self.steps += self.training
        out = x + self.layer(x)
        return out, {{"late": out.square().mean() * (float({read}) if self.steps > 12 else 0.0)}}
"""


@pytest.mark.parametrize(
    ("keep", "read"),
    [
        ("self.weight = weight", "self.weight"),
        ("self.register_buffer('weight', torch.tensor(weight), persistent=False)", "self.weight"),
        ("self.layer.config = types.SimpleNamespace(weights=[weight])", "self.layer.config.weights[0]"),
    ],
)
def test_a_value_that_acts_only_after_a_warm_up_is_part_of_the_key(split, steps, keep, read):
    model = rv.nn.NextItemModel(typed(WARMING_UP.format(keep=keep, read=read))["Warm"], batch_size=4, **TINY)
    before, _ = work(split, model)
    steps.clear()
    assert work(split, model)[0] == before
    assert len(steps) == 2

    Path("scale").write_text("1000")
    assert before != work(split, model)[0] == work(split, model, cache=None)[0]
