"""Programs and prediction files as members of an experiment."""

import sys

import psutil
import pytest
from helpers import evaluate, value

import receval_nb as rv

#: It scores items by their training counts, times `sign`, for validation and test queries.
SCRIPT = """
import collections, csv, os, pathlib, subprocess, sys, time
split, seed, out, sign, fault = pathlib.Path(sys.argv[1]), *sys.argv[2:]
def rows(name): return list(csv.DictReader((split / name).open()))
assert not list(split.parent.rglob("test.csv")) and "answers/test" not in (split / "split.json").read_text()
with open("calls", "a") as calls: print(seed, file=calls)
if fault == "crash": print("epoch 1"); sys.exit("The loss is NaN.")
if fault == "hang":
    child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(60)"])
    print(child.pid, file=open("child", "w"), flush=True)
    time.sleep(60)
items = rows("items.csv")
events = "refit.csv" if (split / "refit.csv").exists() else "train.csv"
counts = collections.Counter(row["item"] for row in rows(events))
if fault != "silent":
    with open(out, "w") as file:
        print("query,item,score", file=file)
        for query in rows("validation_queries.csv") + rows("test_queries.csv"):
            name = "0123456789" + query["query"][10:] if fault == "foreign" else query["query"]
            for item in items:
                print(name, item["item"], int(sign) * counts[item["item"]], sep=",", file=file)
"""


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "code").mkdir()
    (tmp_path / "code/train.py").write_text(SCRIPT)
    words = [sys.executable, "code/train.py", "{split}", "{seed}", "{out}", "{sign}", "{fault}"]
    return lambda **options: rv.Command(words, **{"name": "Theirs", "sign": 1, "fault": "none"} | options)


def calls(tmp_path):
    return (tmp_path / "calls").read_text().split()


def test_a_command_scores_as_the_same_model_does_inside_and_runs_again_only_after_an_edit(command, data, tmp_path):
    def experiment():
        return rv.Experiment(data, rv.NextItem(refit=True), ["popularity", command()], seeds=[3, 4], cache="cache")

    results = experiment().run(strict=True)
    assert (results.values("Theirs", "ndcg@20") == results.values("popularity", "ndcg@20")).all()
    assert set(results.by("history_length")["model"]) == {"popularity", "Theirs"}
    report = experiment().report(shortcuts=False)
    assert calls(tmp_path) == ["3", "4"] and list(report.checklist()["status"][1:3]) == ["not checked"] * 2
    (tmp_path / "code/layers.py").write_text("WIDTH = 8")
    experiment().run()
    assert len(calls(tmp_path)) == 4 and len(list(tmp_path.glob("cache/logs/Theirs-*.log"))) == 2


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("crash", "exit code 1.*epoch 1.*The loss is NaN"),
        ("hang", "timeout of 2 s"),
        ("silent", "without writing predictions"),
        ("foreign", "not a test query of the split"),
    ],
)
def test_a_command_that_fails_says_why_and_takes_nothing_with_it(command, split, tmp_path, fault, words):
    experiment = rv.Experiment(
        None, split, [command(fault=fault, timeout=2 if fault == "hang" else 60), "markov"], seeds=[0]
    )
    with pytest.warns(rv.DataWarning, match=words):
        assert experiment.run().models == ["markov"]
    if fault == "hang":
        child = int((tmp_path / "child").read_text())
        assert not psutil.pid_exists(child) or psutil.Process(child).status() == psutil.STATUS_ZOMBIE


@pytest.mark.slow
def test_a_command_is_tuned_and_checked_on_workers_as_a_batch_file_gives_it(command, data):
    entry = {"command": command()._arguments, "name": "Theirs", "fault": "none", "search": {"sign": [-1, 1]}}
    protocols = {"all ranked": {"hide_seen": False}}
    experiment = rv.Experiment(
        data,
        rv.NextItem(),
        [entry, "popularity"],
        seeds=[0],
        trials=2,
        executor=2,
        robustness="all",
        protocols=protocols,
    )
    assert experiment.tuning.chosen == {"Theirs": {"sign": 1}}
    assert experiment.robustness.summary().groupby("protocol")["value"].nunique().tolist() == [1, 1]


def test_a_command_that_is_given_later_histories_is_a_concern(command, data):
    experiment = rv.Experiment(data, rv.NextItem(holdout="time", targets="all"), ["markov", command()], seeds=[0])
    assert experiment.report(shortcuts=False).checklist()["status"][4] == "concern"


@pytest.mark.parametrize(
    ("arguments", "options", "words"),
    [
        ("python train.py", {}, "list of words"),
        (["x", "{split}", "{out}"], {}, "all seeds would be one run"),
        (["x", "{split}", "{seed}", "{out}"], {"rate": 1}, "no {rate}"),
    ],
)
def test_a_command_that_cannot_work_is_refused_at_once(arguments, options, words):
    with pytest.raises(rv.InputError, match=words):
        rv.Command(arguments, **options)


def test_prediction_files_have_their_own_seeds_and_are_named_where_they_cannot_take_part(data, split, tmp_path):
    own = evaluate(split, ["random"], seeds=[0, 1])
    for seed, rows in own.top_items(20).groupby("seed"):
        rows[["user", "item", "rank"]].to_csv(tmp_path / f"{seed}.csv", index=False)
    models = ["popularity", "markov", {"predictions": [tmp_path / "0.csv", tmp_path / "1.csv"], "name": "Files"}]
    experiment = rv.Experiment(data, split, models, placebos="all", placebo_kinds="order", cache=tmp_path / "cache")
    assert (experiment.results.values("Files", "ndcg@20") == own.values("random", "ndcg@20")).all()
    assert "Not tried: Files, since its predictions" in repr(
        experiment.report(shortcuts=False).placebos(experiment.placebos)
    )
    (tmp_path / "1.csv").write_text((tmp_path / "0.csv").read_text())
    assert value(experiment.results, "ndcg@20", "Files") == pytest.approx(own.values("random", "ndcg@20")[0].mean())
