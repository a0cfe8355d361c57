"""Rechecking and reopening a report."""

import shutil
import subprocess
import sys
from dataclasses import replace

import pandas as pd
import pytest
from helpers import command, edit, reseal

import receval_nb as rv
from receval_nb.checks import Placebos
from receval_nb.results.outcome_files import read_run, run_bytes


@pytest.fixture(scope="module")
def saved(data, split, tmp_path_factory):
    models, folder = ["popularity", "markov", "svd"], tmp_path_factory.mktemp("saved")
    checks = {"robustness": models[:2], "protocols": {"shown": {"hide_seen": False}}, "placebos": ["markov"]}
    experiment = rv.Experiment(data, split, models, seeds=[0, 1], focus="markov", **checks)
    report, results = experiment.report(margin=0.02), experiment.results
    report.slices({"parity": {user: ["even", "odd"][user % 2] for user in range(120)}})
    report.save(folder, ids=True)
    return results, folder


@pytest.fixture
def folder(saved, tmp_path):
    return shutil.copytree(saved[1], tmp_path / "copy {0}")


def faults(folder):
    with pytest.raises(rv.InputError) as caught:
        rv.verify(folder)
    return str(caught.value)


def test_a_fresh_report_passes_without_torch_and_an_edited_one_fails(folder):
    (folder.parent / "torch.py").write_text("raise ImportError")  # found first, from the working folder
    # `command` has done its imports before it starts, so this takes a new interpreter.
    fresh = [sys.executable, "-c", "from receval_nb.cli import main; main()", "verify", folder]
    assert subprocess.run(fresh, cwd=folder.parent, capture_output=True, text=True).stdout.startswith("Verified")
    edit(folder, lambda stored: stored["summary"][6].update(value=0.99))
    done = command("receval", "verify", folder, cwd=folder.parent)
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert "summary, row markov, recall@10: value is 0.99, but the outcomes give" in done.stderr


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda stored: stored["comparisons"][0].update(verdict="worse"), "verdict is 'worse', but"),
        (lambda stored: stored["comparisons"].pop(), "there are 11 rows"),
        (lambda stored: stored["dataset"].update(users=151), "dataset was changed"),
        (lambda stored: stored.pop("warnings"), "warnings was changed"),
        (lambda stored: stored["analyses"]["placebos"]["rows"][0].update(drop=0.9), "drop is 0.9"),
        (lambda stored: stored["analyses"]["slices"]["rows"][-1].update(users=7), "users is 7"),
        (lambda stored: stored["analyses"]["claim"]["rows"][0].update(p=0.5), "p is 0.5"),
        (lambda stored: stored["files"].append("../other"), "outside the report's folder"),
        (lambda stored: stored.update(format=99), "Upgrade"),
        (lambda stored: stored.update(test=99), "Upgrade"),
    ],
)
def test_an_edit_to_results_json_is_named(folder, change, named):
    edit(folder, change)
    assert named in faults(folder)


def test_a_rewritten_protocol_fails_though_its_hash_fits(folder):
    edit(folder, lambda stored: stored["protocol"].update(hide_seen=False))
    reseal(folder)
    assert "protocol is not what" in faults(folder)


def test_an_analysis_cannot_shadow_the_summary(folder):
    def forge(stored):
        stored["analyses"]["summary"] = stored["analyses"]["power"]
        stored["summary"][6].update(value=0.99)

    edit(folder, forge)
    reseal(folder)
    assert "summary, row markov, recall@10: value is 0.99" in faults(folder)


def test_one_edited_outcome_is_named_with_the_numbers_that_it_moves(folder):
    run = read_run((path := folder / "outcomes/main/run_1.parquet").read_bytes(), "markov")
    above = run.outcome.above.copy()
    above[above.argmax()] = 0
    path.write_bytes(run_bytes(replace(run, outcome=replace(run.outcome, above=above))))
    assert "run_1.parquet was changed" in (said := faults(folder)) and "summary, row markov, recall@10" in said
    with pytest.raises(rv.InputError, match="run_1.parquet was changed"):
        rv.Results.load(folder)


@pytest.mark.parametrize("name", ["report.html", "tables/scores_at_10.csv", "outcomes/main/run_0.parquet"])
def test_a_damaged_file_is_named(folder, name):
    (folder / name).write_text("other")
    assert f"{name} was changed" in faults(folder)


def test_a_report_without_its_outcomes_says_how_to_get_them(folder):
    shutil.rmtree(folder / "outcomes")
    assert "Run the report's command again" in faults(folder)


def test_reopened_results_give_the_same_numbers(saved):
    results, again = saved[0], rv.Results.load(saved[1])
    for call in ("summary", "per_user", "top_items", "power"):
        assert getattr(again, call)().equals(getattr(results, call)())
    assert again.by("friend_count", metric="ndcg@3").equals(results.by("friend_count", metric="ndcg@3"))
    assert (again.study.origin, again.study.audit) == (results.study.origin, results.study.audit)
    assert again.warnings == results.warnings and again.claim().equals(results.claim("markov"))
    assert Placebos.of(again).summary().equals(Placebos.of(results).summary())


def test_outside_lists_keep_their_depth(tmp_path):
    truth = pd.DataFrame({"user": ["u", "v"], "item": ["a", "z"]})
    rv.Report(rv.score(truth, {"m": truth.assign(item="a", score=1)})).save(tmp_path)
    assert rv.verify(tmp_path) and rv.Results.load(tmp_path).depth == 1
