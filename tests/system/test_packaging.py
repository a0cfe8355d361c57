"""The kit, installed outside its checkout."""

import json
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
from click.testing import CliRunner

from receval_nb.cli import main
from receval_nb.notebook.batch_plan import plan

ROOT = Path(__file__).parents[2]
OFFLINE = ["--no-deps", "--no-index", "--no-build-isolation", "--disable-pip-version-check"]


def run(*command, cwd):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("how", ["wheel", "git"])
def test_an_installed_kit_makes_a_study_and_its_report(how, tmp_path):
    source, home = tmp_path / "source", tmp_path / "env"
    for name in ("receval_nb", "notebooks"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__", ".*"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, source)
    if how == "wheel":
        run(sys.executable, "-m", "pip", "wheel", *OFFLINE, source, cwd=tmp_path)
        (package,) = tmp_path.glob("*.whl")
    else:
        for words in ("init", "add .", "-c user.name=test -c user.email=test@example.invalid commit -m source"):
            run("git", *words.split(), cwd=source)
        package = f"git+{source.as_uri()}"

    # The new environment borrows the libraries of this one, but not its link to the checkout.
    venv.create(home)
    (next(home.glob("lib/*/site-packages")) / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    run(home / "bin/python", "-m", "pip", "install", *OFFLINE, "--ignore-installed", package, cwd=tmp_path)
    shutil.rmtree(source)
    found = run(home / "bin/python", "-c", "import receval_nb; print(receval_nb.__file__)", cwd=tmp_path)
    assert Path(found).is_relative_to(home)

    run(home / "bin/receval", "init", "my study", cwd=tmp_path)
    run(home / "bin/receval", "run", "study.yml", "-p", "models", "popularity,markov", cwd=tmp_path / "my study")
    report = tmp_path / "my study/reports/study/first"
    results = json.loads((report / "results.json").read_text())
    assert results["dataset"]["simulated"] and "Markov beats Popularity" in (report / "report.html").read_text()


def test_init_starts_from_any_notebook_and_overwrites_nothing(tmp_path):
    (tmp_path / ".gitignore").write_text("mine")
    assert CliRunner().invoke(main, ["init", str(tmp_path), "--notebook", "yelp"]).exit_code == 0
    (job,) = plan(str(tmp_path / "study.yml"), {}, None).entries
    assert job.parameters["simulated"] and "yelp" in job.notebook.read_text()
    again = CliRunner().invoke(main, ["init", str(tmp_path)])
    assert "exists already" in again.output and not (tmp_path / "data").exists()
    assert (tmp_path / ".gitignore").read_text() == "mine"
