"""Programs and prediction files as members of an experiment."""

import json
import sys
from pathlib import Path

import cloudpickle
import psutil
import pytest
from helpers import evaluate, value

import receval_nb as rv
from receval_nb.models.outside.exports import export_training

#: It scores items by their training counts, times `sign`.
SCRIPT = """
import collections, csv, json, pathlib, subprocess, sys, time
def rows(file): return list(csv.DictReader(open(file)))
step, fault, model = sys.argv[1], sys.argv[2], pathlib.Path(sys.argv[3])
if step == "train":
    split, seed, sign = pathlib.Path(sys.argv[4]), *sys.argv[5:]
    assert not list(split.parent.rglob("test*"))
    with open("calls", "a") as calls: print(seed, file=calls)
    if fault == "crash": print("epoch 1"); sys.exit("The loss is NaN.")
    if fault == "hang":
        child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(60)"])
        print(child.pid, file=open("child", "w"), flush=True)
        time.sleep(60)
    events = "refit.csv" if (split / "refit.csv").exists() else "train.csv"
    counts = collections.Counter(row["item"] for row in rows(split / events))
    scores = {row["item"]: int(sign) * counts[row["item"]] for row in rows(split / "items.csv")}
    (model / "scores.json").write_text(json.dumps(scores))
elif fault != "silent":
    queries, out = sys.argv[4:]
    assert not list(model.parent.rglob("test.csv"))
    with open(out, "w") as file:
        print("query,item,score", file=file)
        for query in rows(queries):
            name = "0123456789" + query["query"][10:] if fault == "foreign" else query["query"]
            for item, score in json.loads((model / "scores.json").read_text()).items():
                print(name, item, score, sep=",", file=file)
"""
STEPS = {
    "train": [sys.executable, "-S", "code/main.py", "train", "{fault}", "{model}", "{split}", "{seed}", "{sign}"],
    "predict": [sys.executable, "-S", "code/main.py", "predict", "{fault}", "{model}", "{queries}", "{out}"],
}


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "code").mkdir()
    (tmp_path / "code/main.py").write_text(SCRIPT)
    usual = {"name": "Theirs", "depends": "code", "sign": 1, "fault": "none"}
    return lambda **options: rv.Command(**STEPS, **usual | options)


def calls(tmp_path):
    return (tmp_path / "calls").read_text().split()


def test_a_command_scores_as_the_same_model_does_inside_and_trains_once_for_each_seed(
    command, data, tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr(
        "receval_nb.models.outside.command.export_training",
        lambda *given: print("exported") or export_training(*given),
    )

    def experiment(**checks):
        protocol = rv.NextItem(holdout="last", refit=True)
        return rv.Experiment(data, protocol, ["popularity", command()], seeds=[3, 4], cache="cache", **checks)

    results = experiment().run(strict=True)
    assert (results.values("Theirs", "ndcg@20") == results.values("popularity", "ndcg@20")).all()
    assert set(results.by("history_length")["model"]) == {"popularity", "Theirs"}
    checked = experiment(robustness="all", protocols={"sampled": {"negatives": 20}})
    assert checked.run(strict=True).of("Theirs")[0].cached and checked.robustness.summary()["value"].nunique() == 2
    assert calls(tmp_path) == ["3", "4"] and capsys.readouterr().out.split() == ["exported"]
    assert len(list(tmp_path.glob("cache/logs/Theirs-*-train.log"))) == 2


def test_a_refit_gets_the_folder_of_its_own_first_fit(command, data, tmp_path):
    noting = (
        "import pathlib, sys; split, seed, model, first = map(pathlib.Path, sys.argv[1:]); (model / seed).touch(); "
    )
    noting += "print(seed, (split / 'refit.csv').exists(), *(f.name for f in first.iterdir()), file=open('calls', 'a'))"
    train = [sys.executable, "-Sc", noting, "{split}", "{seed}", "{model}", "{first_fit}"]
    with pytest.raises(rv.InputError, match="no program 'x'"):
        evaluate(rv.NextItem(holdout="last", refit=True).split(data), [rv.Command(train, PREDICT)], seeds=[3, 4])
    assert (tmp_path / "calls").read_text().splitlines() == ["3 False", "4 False", "3 True 3", "4 True 4"]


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
    entry = {"command": STEPS, "name": "Theirs", "fault": "none", "search": {"sign": [-1, 1]}}
    protocols = {"all ranked": {"hide_seen": False}}
    experiment = rv.Experiment(
        data,
        rv.NextItem(holdout="last"),
        [entry, "popularity"],
        seeds=[0],
        trials=2,
        executor=2,
        robustness="all",
        protocols=protocols,
    )
    experiment.run(strict=True)
    assert experiment.tuning.chosen == {"Theirs": {"sign": 1}}
    assert experiment.robustness.summary().groupby("protocol")["value"].nunique().tolist() == [1, 1]


PREDICT = ["x", "{model}", "{queries}", "{out}"]


@pytest.mark.parametrize(
    ("steps", "options", "words"),
    [
        (["python train.py", PREDICT], {}, "list of words"),
        ([["x", "{split}", "{seed}", "{out}"]], {}, "two steps"),
        ([["x", "{split}", "{model}"], PREDICT], {}, "all seeds would be one run"),
        ([["x", "{split}", "{seed}", "{model}", "{queries}"], PREDICT], {}, "not given {queries}"),
        ([["x", "{split}", "{seed}", "{model}"], PREDICT], {"rate": 1}, "no {rate}"),
        ([["x", "{split}", "{seed}", "{model}", '{"a": {"b": 1}}'], PREDICT], {}, "single and doubled braces"),
    ],
)
def test_a_command_that_cannot_work_is_refused_at_once(steps, options, words):
    with pytest.raises(rv.InputError, match=words):
        rv.Command(*steps, **options)


def test_doubled_braces_stand_for_one_and_other_braces_are_kept(split, tmp_path):
    noting = "import json, sys; json.dump(sys.argv[5:], open(sys.argv[1], 'w')); sys.exit(1)"
    words = ["{{rate}}", '{{"rate": {rate}}}', '{"a": 1}', {"a": {"b": 1}}, "{text}"]
    train = [sys.executable, "-c", noting, tmp_path / "{said}", "{split}", "{seed}", "{model}", *words]
    with pytest.raises(rv.InputError, match="exit code 1"):
        evaluate(split, [rv.Command(train, PREDICT, rate=0.5, text="{{seed}}")], seeds=[0])
    said = json.loads((tmp_path / "{said}").read_text())
    assert said == ["{rate}", '{"rate": 0.5}', '{"a": 1}', '{"a": {"b": 1}}', "{{seed}}"]


@pytest.mark.parametrize("name", ["S3Rec", "RaCT", "DIEN", "KSR", "GRU4RecKG", "Random"])
def test_a_model_of_recbole_s_that_cannot_work_is_refused_before_anything_trains(name):
    with pytest.raises(rv.InputError, match=f"{name} cannot run"):
        rv.RecBole(name)


def test_recbole_travels_to_a_worker_without_the_path_of_its_script():
    assert str(Path(rv.__file__).parent).encode() not in cloudpickle.dumps(rv.RecBole("BPR"))


def test_prediction_files_have_their_own_seeds_and_are_named_where_they_cannot_take_part(data, split, tmp_path):
    own = evaluate(split, [{"model": "svd", "factors": 4, "name": "svd"}], seeds=[0, 1])
    for seed, rows in own.top_items(20).groupby("seed"):
        rows[["user", "item", "rank"]].to_csv(tmp_path / f"{seed}.csv", index=False)
    models = ["popularity", "markov", {"predictions": [tmp_path / "0.csv", tmp_path / "1.csv"], "name": "Files"}]
    experiment = rv.Experiment(data, split, models, placebos="all", placebo_kinds="order", cache=tmp_path / "cache")
    results = experiment.run()
    assert (results.values("Files", "ndcg@20") == own.values("svd", "ndcg@20")).all()
    assert "Files" in experiment.placebos.skipped and "sealed" not in results.of("Files")[0].provenance
    (tmp_path / "1.csv").write_text((tmp_path / "0.csv").read_text())
    assert value(experiment.run(), "ndcg@20", "Files") == pytest.approx(
        own.values("svd", "ndcg@20")[0].mean(), rel=1e-9
    )
