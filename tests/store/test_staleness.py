"""What the store cannot follow, it does not serve."""

import os
import shutil
import subprocess
import sys
import types
import weakref
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from helpers import Fixed, evaluate, value

import receval_nb as rv
from receval_nb.cli import main
from receval_nb.store.identity import identify

SIGNED = """
import functools, os
from pathlib import Path
import numpy as np

class Signed:
    def __init__(self, folder):
        self.folder = folder.encode()  # as bytes, so that the kit does not take it for a path

    def fit(self, train, *, seed, validate):
        self.row = sign(Path(self.folder.decode())) * np.bincount(train.items, minlength=train.n_items)

    def score(self, queries):
        return queries.pick(self.row)
"""
READS = "    return int((folder / 'sign').read_text())\n"


def typed(source, folder):
    """The model as a new process would make it from a notebook's cell."""
    exec(SIGNED + source, namespace := {"__name__": "__main__"})
    return namespace["Signed"](str(folder))


def evaluated(split, model, folder):
    return evaluate(split, [model], seeds=[0, 1, 2], cache=folder / "cache")


def from_store(results):
    return [run.cached for run in results.runs]


@pytest.mark.parametrize(
    ("source", "named"),
    [
        ("@functools.cache\ndef sign(folder):\n" + READS, "the cached function sign"),
        ("def sign(folder):\n    return -1 if (folder / 'flag').exists() else 1", "exists"),
        ("def sign(folder):\n    return globals()['hid' + 'den'](folder)\ndef hidden(folder):\n" + READS, "globals"),
        ("def sign(folder):\n    return int(os.environ['MY_' + folder.name[:0] + 'SIGN'])", "environ"),
    ],
)
def test_a_model_that_names_what_the_kit_cannot_see_trains_again_and_says_why(
    split, tmp_path, monkeypatch, source, named
):
    scores = []
    for sign in ("1", "-1"):
        (tmp_path / "sign").write_text(sign)
        monkeypatch.setenv("MY_SIGN", sign)
        with pytest.warns(rv.DataWarning, match=f"its code names {named},.*cache_key"):
            results = evaluated(split, typed(source, tmp_path), tmp_path)
        assert from_store(results) == [False] * 3
        scores.append(set(results.values("Signed", "ndcg@10").mean(axis=1)))
        (tmp_path / "flag").touch()
    assert len(scores[0]) == len(scores[1]) == 1 and scores[1].pop() < scores[0].pop()

    vouched = f"{source}\ndef key(self):\n    return 1\nSigned.cache_key = key"
    evaluated(split, typed(vouched, tmp_path), tmp_path)
    assert from_store(evaluated(split, typed(vouched, tmp_path), tmp_path)) == [True] * 3


def test_all_seeds_fall_with_a_file_that_only_the_first_one_read(split, tmp_path):
    source = "memo = {}\ndef sign(folder):\n    if not memo:\n"
    source += "        memo[0] = int((folder / 'sign').read_text())\n    return memo[0]"
    (tmp_path / "sign").write_text("1")
    before = evaluated(split, typed(source, tmp_path), tmp_path)
    assert from_store(evaluated(split, typed(source, tmp_path), tmp_path)) == [True] * 3
    (tmp_path / "sign").write_text("-1")
    after = evaluated(split, typed(source, tmp_path), tmp_path)
    assert (after.values("Signed", "ndcg@10").mean(axis=1) < value(before, "ndcg@10")).all()


def test_a_user_s_quick_model_runs_again_and_a_built_in_one_does_not(split, tmp_path, monkeypatch):
    monkeypatch.setattr("receval_nb.store.store.QUICK_SECONDS", 60)
    for _ in range(2):
        results = evaluate(split, [Fixed({}), "markov"], cache=tmp_path)
    assert from_store(results) == [False, True] and "From the store: markov." in results._repr_html_()


def test_without_a_cache_a_model_that_reads_a_file_gets_the_new_one(split, tmp_path):
    (tmp_path / "sign").write_text("1")
    experiment = rv.Experiment(None, split, [typed("def sign(folder):\n" + READS, tmp_path)], seeds=[0])
    before = value(experiment.run(), "ndcg@10")
    (tmp_path / "sign").write_text("-1")
    assert value(experiment.run(), "ndcg@10") < before


def test_refresh_trains_the_named_models_once_more(split, tmp_path):
    def experiment(**options):
        return rv.Experiment(None, split, ["svd", "markov"], seeds=[0, 1], cache=tmp_path, **options)

    experiment().run()
    assert from_store(experiment(refresh="svd").run()) == [False, False, True]
    assert from_store(experiment().run()) == [True] * 3
    with pytest.raises(rv.InputError, match="A model to refresh cannot be 'sdv'"):
        experiment(refresh=["sdv"])


@pytest.mark.parametrize("first", ["model", "run"])
def test_changing_a_model_that_was_handed_out_changes_no_score(data, tmp_path, first):
    def experiment(cache):
        return rv.Experiment(data, rv.NextItem(), ["ease"], cache=cache)

    changed = experiment(tmp_path)
    if first == "run":
        changed.run()
    changed.model("ease").recency = 0.4
    assert changed.run().summary().equals(experiment(None).run().summary())
    assert changed.under(hide_seen=False).summary().equals(experiment(None).under(hide_seen=False).summary())


def test_large_fits_are_not_held_together(split, monkeypatch):
    monkeypatch.setattr("receval_nb.store.saved_models._SMALL", 10_000)
    alive, most = weakref.WeakSet(), []

    class Large(Fixed):
        def fit(self, train, *, seed, validate):
            super().fit(train, seed=seed, validate=validate)
            self.weights = np.zeros(2_000)
            alive.add(self)
            most.append(len(alive))

        def cache_key(self):
            return self.scores

    evaluate(split, {str(number): Large({"1": number}) for number in range(4)})
    assert most == [1] * 4


def test_the_key_holds_the_device_that_auto_stands_for(monkeypatch):
    torch = pytest.importorskip("torch")
    from receval_nb.models.neural.sasrec import SASRec

    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    on_cpu = identify(SASRec())
    assert identify(SASRec(device="cpu")) == on_cpu
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert identify(SASRec()).settings != on_cpu.settings


def test_a_model_that_holds_a_frame_is_stored_by_its_content(split, tmp_path):
    def holding(number):
        model = Fixed({})
        model.frame = pd.DataFrame({"a": [number], "b": ["x"], "c": pd.Categorical(["y"]), "t": pd.to_datetime([1])})
        return from_store(evaluate(split, [model], cache=tmp_path))

    assert [holding(1), holding(1), holding(2)] == [[False], [True], [False]]


@pytest.mark.slow
def test_a_library_on_pythonpath_is_a_library_and_no_hook_is_installed_without_a_cache(tmp_path):
    import tqdm

    installed = Path(tqdm.__file__).parents[1]
    for path in [installed / "tqdm", *installed.glob("tqdm-*.dist-info")]:
        shutil.copytree(path, tmp_path / path.name)
    (tmp_path / "mine.py").touch()
    script = (
        f"import sys, tqdm, receval_nb as rv\n{SIGNED}\nsign = lambda folder: 1\nsys.addaudithook = None\n"
        "rv.Experiment(None, rv.NextItem().split(rv.read_log(rv.simulate(users=60, items=60).events)), [Signed('')])"
        ".run(strict=True)\n"
        "from receval_nb.store.packages import is_users\nprint(tqdm.__file__, is_users('tqdm'), is_users('mine'))"
    )
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert done.stdout.split() == [str(tmp_path / "tqdm/__init__.py"), "False", "True"], done.stderr


def test_modules_and_the_environment_keep_their_classes_during_a_fit(split, tmp_path):
    class Looking(Fixed):
        def fit(self, train, *, seed, validate):
            super().fit(train, seed=seed, validate=validate)
            assert type(__import__("helpers")) is types.ModuleType and type(vars(os)["environ"]).__module__ == "os"

    assert evaluate(split, [Looking({})], cache=tmp_path).models == ["Looking"]


def test_the_main_table_says_when_one_name_stands_for_different_code(split, tmp_path):
    def results(source, setting):
        return evaluate(split, {"Mine": typed(source, tmp_path / setting)}, seeds=[0])

    one, other = "def sign(folder): return 1", "def sign(folder): return -1"
    assert "versions of its code" not in repr(rv.across({"A": results(one, "a"), "B": results(one, "b")}))
    said = repr(rv.across({"A": results(one, "a"), "B": results(other, "a")}))
    assert "Mine has one row, but 2 different versions of its code: one ran on A; one ran on B." in said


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


@pytest.mark.parametrize("names", [["A"], ["A", "A"]])
def test_each_report_needs_one_name_of_its_own(names):
    given = rv.start("compare", {"reports": ["x", "y"], "names": names})
    with pytest.raises(rv.InputError, match="Give each report one name of its own"):
        given.reports()
