"""The kit, installed outside its checkout."""

import json
import re
import shlex
import shutil
import subprocess
import sysconfig
import venv
from pathlib import Path

import pytest
from bs4 import BeautifulSoup
from click.testing import CliRunner
from test_docs import examples

import receval_nb as rv
from receval_nb.cli import main
from receval_nb.notebook.batch_plan import plan

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
OFFLINE = ["--no-deps", "--no-index", "--no-build-isolation", "--disable-pip-version-check"]

PAPER = """
import sys, torch, receval_nb as rv

class Mine(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.layer = torch.nn.Linear(width, width)

    def forward(self, x, mask):
        return self.layer(x)

events = rv.simulate(users=60, items=40).events
data = rv.read_log(events, attributes={item: [item % 3, 3 + item % 4] for item in set(events["item"])})
theirs = rv.Command(
    train=[sys.executable, "theirs/train.py", "{split}", "{seed}", "{model}"],
    predict=[sys.executable, "theirs/predict.py", "{model}", "{queries}", "{out}"],
    name="Theirs",
)
models = ["content_rules", rv.nn.NextItemModel(Mine, content=True, epochs=1, weight_decay=0.1), theirs]
rv.across({"Shop": rv.Experiment(data, rv.NextItem(), models, seeds=[0], focus="Mine")}).save("reports/paper")
"""


def run(*command, cwd):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def new_environment(home):
    """It borrows the libraries of this one, but not its link to the checkout."""
    venv.create(home)
    (next(home.glob("lib/*/site-packages")) / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    return home


def test_an_installed_kit_makes_a_study_whose_page_a_reviewer_can_follow(tmp_path, monkeypatch):
    """pip builds the wheel on its way."""
    monkeypatch.delenv("PYTHONPATH", raising=False)
    source, home = tmp_path / "source", tmp_path / "env"
    for name in ("receval_nb", "notebooks"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__", ".*"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, source)
    for words in ("init", "add .", "-c user.name=test -c user.email=test@example.invalid commit -m source"):
        run("git", *words.split(), cwd=source)
    package = f"git+{source.as_uri()}"

    new_environment(home)
    run(home / "bin/python", "-m", "pip", "install", *OFFLINE, "--ignore-installed", package, cwd=tmp_path)
    shutil.move(source, published := tmp_path / "published")
    found = run(home / "bin/python", "-c", "import receval_nb; print(receval_nb.__file__)", cwd=tmp_path)
    assert Path(found).is_relative_to(home)

    run(home / "bin/receval", "init", "my study", cwd=tmp_path)
    study = tmp_path / "my study"
    for stage in ("validation", "test"):
        said = run(home / "bin/receval", "run", "study.yml", "-p", "stage", stage, "-p", "trials", 0, cwd=study)
        assert ("There is no claim" in said) == (stage == "validation")
    (study / "theirs").mkdir()
    (study / "theirs/train.py").write_text(examples("other-code.md")[0])
    (study / "theirs/predict.py").write_text(examples("other-code.md")[1])
    (study / "paper.py").write_text(PAPER)
    run(home / "bin/python", "paper.py", cwd=study)
    table = (study / "reports/paper/tables/main.tex").read_text()
    assert all(re.search(rf"{name}.* & .*0\.\d+", table) for name in ("Content rules", "Mine", "Theirs"))

    # A reviewer follows the page of a study with tuning, in another new environment and folder.
    rv.simulate(users=60, items=40).events.to_csv(study / "log.csv", index=False)
    given = {
        "events": "log.csv",
        "models": "markov,ease",
        "trials": 2,
        "search": "default",
        "source": published.as_uri(),
    }
    run(
        home / "bin/receval", "run", "next_item", *(word for pair in given.items() for word in ("-p", *pair)), cwd=study
    )
    page = BeautifulSoup((study / "reports/next_item_log/report.html").read_text(), "html.parser")
    install, command = (shlex.split(block.text) for block in page.select("#provenance pre"))
    theirs = new_environment(tmp_path / "their env")
    (tmp_path / "review").mkdir()
    shutil.copy(study / "log.csv", tmp_path / "review")
    assert re.fullmatch(r"receval @ git\+file:.*/published@[0-9a-f]{12}", install[2])
    # The borrowed libraries meet the line's pins, and pip would refuse if they did not, as it has no index.
    run(theirs / "bin/python", "-m", *install, *OFFLINE[1:], cwd=tmp_path)
    run(theirs / "bin" / command[0], *command[1:], cwd=tmp_path / "review")
    first, again = (
        json.loads((place / "reports/next_item_log/results.json").read_text()) for place in (study, tmp_path / "review")
    )
    assert (again["summary"], again["tuning"]) == (first["summary"], first["tuning"])


def test_init_starts_from_any_notebook_and_overwrites_nothing(tmp_path):
    (tmp_path / ".gitignore").write_text("mine")
    assert CliRunner().invoke(main, ["init", str(tmp_path), "--notebook", "yelp"]).exit_code == 0
    (job,) = plan(str(tmp_path / "study.yml"), {}, None).entries
    assert job.parameters["simulated"] and "yelp" in job.notebook.read_text()
    again = CliRunner().invoke(main, ["init", str(tmp_path)])
    assert "exists already" in again.output and not (tmp_path / "data").exists()
    assert (tmp_path / ".gitignore").read_text() == "mine"
