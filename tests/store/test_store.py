"""The store: nothing trains twice, and nothing stale is served."""

import importlib.metadata
import json
import os
import re
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import EVERY_MODEL_IS_SLOW, Fixed, evaluate, fit_one

import receval_nb as rv
from receval_nb.models.lookup import NEURAL
from receval_nb.store import packages
from receval_nb.store.identity import identify, kit_hash

TINY = {"preset": "small", "epochs": 2, "width": 8, "threads": 1}
MODEL = """
import numpy as np

class Mine:
    def fit(self, train, *, seed, validate):
        pass

    def score(self, queries):
        return np.full((len(queries), queries.n_items), level())
"""

# Each model scores by popularity times a sign, which it finds in a way of its own.
WAYS = """
import importlib, importlib.util, logging, os, sys
from pathlib import Path
import numpy as np, pyarrow.parquet as pq, tqdm
import at_top, package

logging.basicConfig(filename="fits.log")

class Signed:
    deterministic = True

    def __init__(self, place=""):
        self.place = place

    def fit(self, train, *, seed, validate):
        print("fitted", type(self).__name__, file=sys.stderr)
        self.row = int(self.sign()) * np.bincount(train.items, minlength=train.n_items)

    def score(self, queries):
        return queries.pick(self.row)

    def save(self, folder):
        np.save(folder / "row.npy", self.row)

    def load(self, folder):
        self.row = np.load(folder / "row.npy")

class NamedFolder(Signed):
    def sign(self):
        return pq.read_table(os.path.join(self.place, "sign.parquet"))["sign"][0].as_py()  # read in C

class NamedHome(Signed):
    def sign(self):
        return pq.read_table(os.path.expanduser(self.place))["sign"][0].as_py()

class BuiltPath(Signed):
    def sign(self):
        return (Path(__file__).parent / f"{type(self).__name__}_{1}").read_text()

class Listing(Signed):
    def sign(self):
        return -1 if len(os.listdir("sh" + self.place)) else 1

class AtTop(Signed):
    def sign(self):
        return getattr(at_top, "sign".lower())()

class Inside(Signed):
    def sign(self):
        from inside import sign
        return sign()

class Dynamic(Signed):
    def sign(self):
        return importlib.import_module("dyn" + self.place).sign()

class Preloaded(Signed):
    def sign(self):
        import preloaded
        return preloaded.SIGN

class ByFile(Signed):
    def sign(self):
        spec = importlib.util.spec_from_file_location("x", "by_file" + self.place)
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        return module.SIGN

class PackageSetting(Signed):
    def sign(self):
        return package.settings.SIGN

class LibrarySetting(Signed):
    def sign(self):
        return tqdm.SIGN

class Variable(Signed):
    def sign(self):
        return os.environ.get("MY_SIGN", 1)

class SecondImporter(Signed):
    def sign(self):
        import inside
        return inside.sign()

class Argument(Signed):
    def sign(self):
        return sys.argv[1]

class OnItsOwnPath(Signed):
    def sign(self):
        sys.path.insert(0, "ven" + self.place)
        import vendored
        sys.path.pop(0)
        return vendored.SIGN

class Logged(Signed):
    def sign(self):
        logging.getLogger(__name__).warning("fitting")
        with open(self.place, "a") as log:
            print("fitting", file=log)
        return at_top.sign()
"""
STUDY = """
import json, sys, tqdm, package.settings, preloaded, unrelated, ways, receval_nb as rv
package.settings.SIGN = tqdm.SIGN = int(sys.argv[1])
places = {"NamedFolder": "signs", "NamedHome": "~/sign.parquet", "Listing": "elf"}
places |= {"Dynamic": "amic", "ByFile": ".py", "Logged": "own.log", "OnItsOwnPath": "dor"}
models = [kind(places.get(kind.__name__, "")) for kind in ways.Signed.__subclasses__()]
split = rv.NextItem().split(rv.read_log(rv.simulate(users=60, items=60).events))
results = rv.Experiment(None, split, models, cache="cache", executor=int(sys.argv[2])).run(strict=True)
print(json.dumps({model: results.values(model, "ndcg@10").mean() for model in results.models}))
"""


def cached(split, models, folder, seeds=(0,), **options):
    return [run.cached for run in evaluate(split, models, seeds=seeds, cache=folder, **options).runs]


def write_signs(folder, sign):
    for name in ("signs", "home", "package", "shelf", "vendor"):
        (folder / name).mkdir(exist_ok=True)
    for name in ("signs", "home"):
        pd.DataFrame({"sign": [sign]}).to_parquet(folder / name / "sign.parquet")
    texts = {
        "BuiltPath_1": str(sign),
        "at_top.py": f"def sign():\n    return {sign}\n",
        "inside.py": "import deeper\ndef sign():\n    return deeper.SIGN\n",
        "dynamic.py": "def sign():\n    from deepest import SIGN\n    return SIGN\n",
        "package/__init__.py": "",
        "package/settings.py": "SIGN = 0\n",
    } | dict.fromkeys(
        ["deeper.py", "deepest.py", "preloaded.py", "by_file.py", "vendor/vendored.py"], f"SIGN = {sign}\n"
    )
    for name, text in (texts | ({"shelf/new": ""} if sign < 0 else {})).items():
        (folder / name).write_text(text)


@pytest.mark.slow
@pytest.mark.parametrize("jobs", [1, 2])
def test_each_way_of_changing_a_model_is_noticed_and_nothing_else_is(tmp_path, jobs):
    def run(sign):
        environment = os.environ | {
            "HOME": str(tmp_path / "home"),
            "MY_SIGN": str(sign),
            "PYTHONDONTWRITEBYTECODE": "1",
        }
        command = [sys.executable, "-c", EVERY_MODEL_IS_SLOW + STUDY, str(sign), str(jobs)]
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout), done.stderr

    # A setting that is changed in a library does not travel to a worker.
    ways = WAYS if jobs == 1 else WAYS.replace("class LibrarySetting(Signed)", "class LibrarySetting")
    (tmp_path / "ways.py").write_text(ways)
    (tmp_path / "unrelated.py").write_text("X = 1")
    write_signs(tmp_path, 1)
    before, said = run(1)
    assert said.count("fitted") == len(before) >= 12 and len(set(before.values())) == 1

    (tmp_path / "ways.py").write_text(
        "# A comment\n" + ways.replace("def sign(self):", 'def sign(self):\n        "A docstring."')
    )
    (tmp_path / "deeper.py").write_text('"""A docstring."""\n\n# A comment\nSIGN = 1\n')
    (tmp_path / "unrelated.py").write_text("X = 2")
    (tmp_path / "notes.txt").write_text("New.")
    again, said = run(1)
    # A model that imports by a computed name may have reached any module that is loaded.
    assert again == before and set(re.findall(r"fitted (\w+)", said)) <= {"Dynamic"}, said
    assert run(1)[1].count("from the store") == len(before)

    write_signs(tmp_path, -1)
    after, said = run(-1)
    assert [model for model in before if after[model] >= before[model]] == [] and len(set(after.values())) == 1
    for words in (
        "NamedFolder runs again, since signs changed",
        "the module deepest and",
        "AtTop runs again, since its code",
    ):
        assert words in said


@pytest.mark.slow
def test_an_edit_to_scoring_or_reporting_or_a_comment_in_a_network_voids_no_fit(tmp_path):
    pytest.importorskip("torch")
    kit = shutil.copytree(packages.KIT, tmp_path / "receval_nb", ignore=shutil.ignore_patterns("__pycache__"))
    study = (
        "import receval_nb as rv; split = rv.NextItem().split(rv.read_log(rv.simulate(users=60, items=60).events));"
        f"rv.Experiment(None, split, ['sasrec'], seeds=[0], cache='cache', neural={TINY}).run(strict=True)"
    )

    def after(edits):
        for name, (old, new) in edits.items():
            text = (kit / name).read_text()
            assert old in text
            (kit / name).write_text(text.replace(old, new))
        return subprocess.run(
            [sys.executable, "-c", study], cwd=tmp_path, capture_output=True, text=True, check=True
        ).stderr

    after({})
    harmless = {
        "scoring/loop.py": ("BLOCK_ROWS = 4096", "BLOCK_ROWS = 4000"),
        "report/latex.py": ("_PAGE_WIDTH = 95", "_PAGE_WIDTH = 96"),
        "nn/layers.py": (
            "    def forward(self, x: Tensor) -> Tensor:\n",
            '    def forward(self, x: Tensor) -> Tensor:\n        "Words."  # more\n',
        ),
    }
    assert "scored with its stored fit" in after(harmless)
    said = after({"nn/layers.py": ("0.02 * torch.randn", "0.03 * torch.randn")})
    assert "since its code changed" in said and "stored" not in said


def test_a_patch_of_pandas_voids_nothing_and_a_release_of_numpy_all(split, tmp_path, monkeypatch):
    class WithFrame(Fixed):
        def fit(self, train, *, seed, validate):
            self.row = pd.Series(train.items).value_counts().reindex(range(train.n_items), fill_value=0).to_numpy()

    def with_version(package, version):
        real = packages.library_version
        monkeypatch.setattr(
            "receval_nb.store.identity.library_version", lambda name: version if name == package else real(name)
        )
        return cached(split, [WithFrame({}), "markov"], tmp_path)

    cached(split, [WithFrame({}), "markov"], tmp_path)
    assert with_version("pandas", importlib.metadata.version("pandas") + "1") == [True, True]
    assert with_version("numpy", "9.0.0") == [False, False]


@pytest.mark.parametrize(("task", "name"), [(task, name) for task, names in NEURAL.items() for name in names])
def test_a_stored_network_scores_as_it_did_when_it_was_trained(data, task, name, tmp_path, monkeypatch):
    pytest.importorskip("torch")
    protocol = rv.NextItem() if task == "ranking" else rv.Click()
    models = [{"model": name, "friends": 1, "name": name} if name == "sten" else name]  # so that its friends are drawn
    experiment = rv.Experiment(data, protocol, models, seeds=[3], cache=tmp_path, neural=TINY)
    trained, (run,) = fit_one(experiment.split, models[0], seed=3, neural=TINY), experiment.run().runs
    assert run.seconds > 0 and run.parameters == sum(each.numel() for each in trained.network.parameters())
    assert len(run.curve) == 2 and "torch" in run.provenance["versions"]

    monkeypatch.setattr("receval_nb.scoring.loop.fit", None)
    loaded = rv.Experiment(data, protocol, models, cache=tmp_path, neural=TINY).model(name, seed=3)
    for method in ("score",) if task == "click" else ("query_vectors", "item_vectors"):
        asked = () if method == "item_vectors" else (experiment.split.test.queries,)
        assert np.array_equal(getattr(loaded, method)(*asked), getattr(trained, method)(*asked))


def test_a_further_cut_off_or_check_costs_no_training(data, split, tmp_path, monkeypatch):
    pytest.importorskip("torch")
    options = {"seeds": [0], "neural": TINY}
    checks = {
        "robustness": "all",
        "protocols": {"sampled": {"negatives": 20}},
        "placebos": "all",
        "placebo_kinds": "order",
    }
    expected = rv.Experiment(data, rv.NextItem(), ["sasrec"], **options, **checks)
    expected.run()
    evaluate(split, ["sasrec"], cache=tmp_path, **options)
    monkeypatch.setattr("receval_nb.scoring.loop.fit", None)
    later = rv.Experiment(data, rv.NextItem(cutoffs=[3, 10]), ["sasrec"], cache=tmp_path, **options, **checks)
    assert later.run().summary("mrr@3").equals(expected.results.summary("mrr@3")) and later.results.runs[0].curve
    assert later.robustness.summary().equals(expected.robustness.summary())
    assert later.placebos.summary().equals(expected.placebos.summary())


def test_processes_with_the_same_number_of_threads_share_the_fits(split, tmp_path):
    torch = pytest.importorskip("torch")
    options, threads = {"neural": {"epochs": 1, "width": 8}}, torch.get_num_threads()
    try:
        torch.set_num_threads(1)
        assert cached(split, ["sasrec"], tmp_path, **options) == [False]
        torch.set_num_threads(2)
        assert cached(split, ["sasrec"], tmp_path, executor=2, **options) == [True]
        assert cached(split, ["sasrec"], tmp_path, **options) == [False]
    finally:
        torch.set_num_threads(threads)


def test_a_model_that_holds_a_torch_module_is_cached_by_its_weights(split, tmp_path):
    torch = pytest.importorskip("torch")

    def holding(seed):
        torch.manual_seed(seed)
        model = Fixed({})
        model.network = torch.nn.Sequential(torch.nn.Embedding(3, 2), torch.nn.GRU(2, 2))
        return [model]

    assert [cached(split, holding(seed), tmp_path) for seed in (0, 0, 1)] == [[False], [True], [False]]


def test_a_load_that_forgets_something_is_not_trusted(split, tmp_path):
    class Forgetful(Fixed):
        def save(self, folder):
            Path(folder, "size").write_text(str(len(self.row)))

        def load(self, folder):
            self.row = np.zeros(int(Path(folder, "size").read_text()))

    with pytest.warns(rv.DataWarning, match="other scores after save and load"):
        cached(split, [Forgetful({"1": 5})], tmp_path)
    assert not list(tmp_path.glob("store/fits/*"))


@pytest.mark.parametrize("which", ["split", "click_split"])
def test_the_second_run_comes_from_the_cache_with_the_same_numbers(request, which, tmp_path):
    first, second = (evaluate(request.getfixturevalue(which), ["popularity", "svd"], cache=tmp_path) for _ in range(2))
    assert not any(run.cached for run in first.runs) and all(run.cached for run in second.runs)
    pd.testing.assert_frame_equal(first.summary(), second.summary(), check_exact=True)


def test_the_key_is_the_split_model_and_seed_but_not_the_name(data, split, tmp_path):
    cached(split, ["svd"], tmp_path)
    assert cached(split, {"renamed": "svd"}, tmp_path, seeds=[0, 1]) == [True, False]
    assert cached(split, {"svd": {"model": "svd", "factors": 3}}, tmp_path) == [False]
    assert cached(rv.NextItem(hide_seen=False).split(data), ["svd"], tmp_path) == [False]
    assert cached(rv.NextItem(cutoffs=[5, 10]).split(data), ["svd"], tmp_path) == [True]
    assert cached(rv.NextItem(metric="ndcg@10").split(data), ["svd"], tmp_path) == [False]


def test_a_model_typed_into_a_notebook_is_hashed_with_what_it_uses():
    def typed(source):
        exec(source, namespace := {"__name__": "__main__"})
        return identify(namespace["Mine"]())

    source = MODEL + "RATE = 1\ndef level(): return RATE"
    assert typed(source) == typed(source)
    edits = [
        source.replace("RATE = 1", "RATE = 2"),
        source.replace("return RATE", "return -RATE"),
        source.replace("pass", "self.x = 1"),
    ]
    assert len({typed(each) for each in [source, *edits]}) == 4


def test_arrays_among_the_settings_are_hashed_by_content():
    big = np.zeros(5000)
    assert identify(Fixed(big)) == identify(Fixed(big.copy())) != identify(Fixed(big + (np.arange(5000) == 2500)))


def test_a_stated_key_stands_for_the_attributes(split, tmp_path):
    class Stated(Fixed):
        def cache_key(self):
            return self.scores

    models = [Stated({"1": 1}), Stated({"1": 1}), Stated({"2": 1})]
    models[1].unhashable = lambda lock=threading.Lock(): lock  # noqa: B008
    assert [cached(split, [model], tmp_path) for model in models] == [[False], [True], [False]]


def test_a_model_that_cannot_be_hashed_runs_uncached_and_says_so(split, tmp_path):
    lock = threading.Lock()

    class Guarded(Fixed):
        def score(self, queries):
            with lock:
                return super().score(queries)

    with pytest.warns(rv.DataWarning, match="'Guarded' runs uncached"):
        assert cached(split, [Guarded({})], tmp_path) == [False]
    assert not list(tmp_path.rglob("*.zip"))


@pytest.mark.parametrize("damage", ["cut", "swapped"])
def test_a_damaged_entry_is_redone(split, tmp_path, damage):
    cached(split, ["popularity", "markov"], tmp_path)
    first, second = tmp_path.glob("store/runs/*")
    first.write_bytes(first.read_bytes()[:100] if damage == "cut" else second.read_bytes())
    with pytest.warns(rv.DataWarning, match="damaged"):
        assert sorted(cached(split, ["popularity", "markov"], tmp_path)) == [False, True]
    assert cached(split, ["popularity", "markov"], tmp_path) == [True, True]


def test_validation_s_choice_does_not_depend_on_the_experiment_s_seeds(split, tmp_path):
    pytest.importorskip("torch")
    neural = TINY | {"preset": "standard"}
    alone, among = (evaluate(split, ["sasrec"], seeds=seeds, neural=neural, cache=tmp_path) for seeds in ([3], [1, 3]))
    assert "validation chose" in alone.runs[0].choice and alone.runs[0].choice == among.runs[1].choice
    assert among.runs[1].cached


def test_a_key_cannot_name_code_that_is_not_there():
    with pytest.raises(FileNotFoundError, match="no code at common/moved.py"):
        kit_hash("common/arrays.py", "common/moved.py")
