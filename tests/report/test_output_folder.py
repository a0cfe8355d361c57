"""An output folder never costs a user a file, or their last good report."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from helpers import command, evaluate

import receval_nb as rv
from receval_nb.cli import main
from receval_nb.report.saved import folder

FORMAT_1 = Path(__file__).parents[1] / "released/formats/1"
BROKEN = """
from receval_nb.models.counting import Random

class Broken(Random):
    def fit(self, train, *, seed, validate):
        {}["emb"]
"""
QUICK = ["-p", "events", "log.csv", "-p", "seeds", "0"]


@pytest.fixture
def study(world, tmp_path):
    world.events.to_csv(tmp_path / "log.csv", index=False)
    (tmp_path / "mine.py").write_text(BROKEN)
    return tmp_path


def run(study, models, *more):
    return command("receval", "run", "next_item", *QUICK, "-p", "models", models, "--out", "paper", *more, cwd=study)


def files(place):
    return {path.relative_to(place).as_posix() for path in place.rglob("[!.]*") if path.is_file()}


@pytest.mark.slow
def test_a_user_s_files_stay_and_a_failed_rerun_leaves_the_last_good_report(study):
    theirs = ["tables/data.tex", "methods/references.bib", "next_item.ipynb", "error.txt", "previous/report.html"]
    paper = study / "paper"
    for name in theirs:
        (paper / name).parent.mkdir(exist_ok=True, parents=True)
        (paper / name).write_text("mine")
    done = run(study, "popularity")
    assert done.returncode == 0 and "ours are methods/references.receval.bib and tables/data.receval.tex" in done.stderr
    good = files(paper) - set(theirs)
    assert rv.verify(paper) and "next_item.receval.ipynb" in good

    for _ in range(2):
        assert run(study, "popularity", "-p", "friends", "tpyo.csv").returncode == 1
        kept = {f"previous1/{name}" for name in good}
        assert files(paper) == {*theirs, *kept, "error.receval.txt", "next_item.failed.ipynb"}

    done = run(study, "mine:Broken,popularity,markov")
    said = "Broken, seed 0, failed: KeyError: 'emb'. It is left out of every score and verdict."
    assert done.returncode == 1 and said in done.stdout and "Markov beats Popularity" in done.stdout
    page = (paper / "report.html").read_text()
    assert page.index("Broken, seed 0, failed") < page.index("Markov beats") and "Exception" not in page
    assert rv.verify(paper) and not (paper / "error.receval.txt").exists()

    assert run(study, "markov").returncode == 0  # the incomplete report does not take the last good one's place
    assert rv.verify(paper / "previous1") and rv.Results.load(paper / "previous1").models == ["popularity"]
    assert all((paper / name).read_text() == "mine" for name in theirs)


@pytest.mark.slow
def test_plain_papermill_fails_too_once_the_report_is_written(study):
    notebook = Path(__file__).parents[2] / "notebooks/next_item.ipynb"
    done = command("papermill", notebook, "ran.ipynb", *QUICK, "-p", "models", "mine:Broken,markov", cwd=study)
    assert done.returncode == 1 and rv.verify(study / "reports/next_item")
    assert command("receval", "render", "ran.ipynb", cwd=study).returncode == 0


def test_a_file_of_ours_that_was_edited_is_the_user_s(split, tmp_path):
    out = shutil.copytree(FORMAT_1 / "ranking", tmp_path / "out")
    (out / "tables/scores_at_10.tex").write_text("polished")
    with pytest.warns(rv.DataWarning, match="scores_at_10.receval.tex"):
        rv.Report(evaluate(split, ["markov"])).save(out)
    assert (out / "tables/scores_at_10.tex").read_text() == "polished" and rv.verify(out)
    assert rv.Results.load(out / "previous").models == rv.Results.load(FORMAT_1 / "ranking").models


@pytest.mark.slow
@pytest.mark.parametrize("moves", [1, 9, 45, 80])
def test_a_save_that_is_killed_between_two_moves_is_mended_by_the_next(small_report, tmp_path, moves):
    report, saved = small_report
    shutil.copytree(saved, tmp_path, dirs_exist_ok=True)
    whole = files(tmp_path)
    assert 45 < len(whole) + 5 < 80 < 2 * len(whole)  # so the kills fall among the old files and among the new
    script = (
        "import itertools, os, shutil, sys, receval_nb as rv; from pathlib import Path\n"
        "from receval_nb.report.saved import folder; count, move = itertools.count(), shutil.move\n"
        f"shutil.copytree(out := Path({str(tmp_path)!r}), copy := out.with_name(out.name + 'copy'))\n"
        f"shutil.move = lambda *paths: os._exit(9) if next(count) == {moves} else move(*paths)\n"
        "with folder.staged(out, ids=True) as stage: shutil.copytree(copy, stage, dirs_exist_ok=True)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 9 and not (tmp_path / "results.json").exists()
    report.save(tmp_path)
    assert files(tmp_path) == whole | {f"previous/{name}" for name in whole}
    assert rv.verify(tmp_path) and rv.verify(tmp_path / "previous")


def test_a_second_run_on_one_folder_is_refused_and_touches_nothing(study, split):
    rv.Report(evaluate(split, ["markov"])).save(study / "paper")
    with folder.locked(study / "paper"):
        done = run(study, "popularity")
    assert done.returncode == 1 and "Another run is writing to" in done.stderr and rv.verify(study / "paper")


@pytest.mark.slow
def test_only_runs_one_entry_and_keeps_the_others(study):
    runs = "[{notebook: next_item, name: a}, {notebook: next_item, name: b}, {notebook: click, name: c}]"
    batch = f"parameters: {{events: log.csv, models: markov}}\nruns: {runs}"
    (study / "study.yml").write_text(batch)
    out = study / "reports/study"
    assert command("receval", "run", "study.yml", "--only", "a", cwd=study).returncode == 0
    first = (out / "a/results.json").stat()
    assert (
        command("receval", "run", "study.yml", "--only", "b", "-p", "models", "popularity", cwd=study).returncode == 0
    )
    index = (out / "index.html").read_text()
    assert (out / "a/results.json").stat().st_mtime_ns == first.st_mtime_ns and index.count("not run") == 1
    assert all(json.loads((out / name / "results.json").read_text())["finding"] in index for name in "ab")
    assert "--only cannot be 'd'" in CliRunner().invoke(main, ["run", str(study / "study.yml"), "--only", "d"]).output
