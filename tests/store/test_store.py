"""The store: what it keeps, under which key, and what it does when its folder fails it."""

import errno
import gc
import importlib.metadata
import threading
import weakref
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import Fixed, evaluate, fit_one

import receval_nb as rv
from receval_nb.models.lookup import NEURAL
from receval_nb.store import packages
from receval_nb.store.identity import identify
from receval_nb.store.packages import kit_hash
from receval_nb.store.store import cache_advice

TINY = {"preset": "small", "epochs": 2, "width": 8, "threads": 1}
MODEL = """
import numpy as np

class Mine:
    def fit(self, train, *, seed, validate):
        "It learns nothing."

    def score(self, queries):
        return np.full((len(queries), queries.n_items), level())
"""


class Stated(Fixed):
    def cache_key(self):
        return getattr(self, "held", None)


def cached(split, models, folder, seeds=(0,), **options):
    return [run.cached for run in evaluate(split, models, seeds=seeds, cache=folder, **options).runs]


def test_a_patch_of_pandas_voids_nothing_and_a_release_of_numpy_all(split, tmp_path, monkeypatch):
    class WithFrame(Stated):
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
    protocol = rv.NextItem(holdout="last") if task == "ranking" else rv.Click(holdout="last")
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


def test_a_further_cut_off_or_protocol_costs_no_training(data, split, tmp_path, monkeypatch):
    pytest.importorskip("torch")
    options, other = {"seeds": [0], "neural": TINY}, split.protocol.but(cutoffs=[3, 10]).split(data)
    expected = evaluate(other, ["sasrec"], **options)
    evaluate(split, ["sasrec"], cache=tmp_path, **options)
    monkeypatch.setattr("receval_nb.scoring.loop.fit", None)
    checks = {"robustness": "all", "protocols": {"sampled": {"negatives": 20}}, "placebos": "all"}
    later = rv.Experiment(data, other, ["sasrec"], cache=tmp_path, placebo_kinds="order", **options, **checks)
    assert later.run(strict=True).summary("mrr@3").equals(expected.summary("mrr@3")) and later.results.runs[0].curve


@pytest.mark.slow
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
        model = Stated({})
        model.held = torch.nn.Sequential(torch.nn.Embedding(3, 2), torch.nn.GRU(2, 2))
        return [model]

    assert [cached(split, holding(seed), tmp_path) for seed in (0, 0, 1)] == [[False], [True], [False]]


def test_a_load_that_forgets_something_is_not_trusted(split, tmp_path):
    class Forgetful(Stated):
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
    assert cached(split, [{"model": "svd", "name": "renamed"}], tmp_path, seeds=[0, 1]) == [True, False]
    assert cached(split, [{"model": "svd", "factors": 3, "name": "svd"}], tmp_path) == [False]
    assert cached(rv.NextItem(holdout="last", hide_seen=False).split(data), ["svd"], tmp_path) == [False]
    assert cached(rv.NextItem(holdout="last", cutoffs=[5, 10]).split(data), ["svd"], tmp_path) == [True]
    assert cached(rv.NextItem(holdout="last", metric="ndcg@10").split(data), ["svd"], tmp_path) == [False]


def test_a_model_typed_into_a_notebook_is_hashed_with_what_it_uses():
    def typed(source):
        exec(source, namespace := {"__name__": "__main__"})
        return identify(namespace["Mine"]())

    source = MODEL + "RATE = 1\ndef level(): return RATE"
    assert typed(source) == typed("# A comment\n" + source.replace("learns nothing", "is lazy"))
    edits = [
        source.replace("RATE = 1", "RATE = 2"),
        source.replace("return RATE", "return -RATE"),
        source.replace('"It learns nothing."', "self.x = 1"),
    ]
    assert len({typed(each) for each in [source, *edits]}) == 4


def test_arrays_among_the_settings_are_hashed_by_content():
    big = np.zeros(5000)
    assert identify(Fixed(big)) == identify(Fixed(big.copy())) != identify(Fixed(big + (np.arange(5000) == 2500)))


def test_a_frame_in_a_stated_key_counts_by_its_content(split, tmp_path):
    def holding(number):
        model = Stated({})
        model.held = pd.DataFrame({"a": [number], "b": ["x"], "c": pd.Categorical(["y"]), "t": pd.to_datetime([1])})
        return cached(split, [model], tmp_path)

    assert [holding(1), holding(1), holding(2)] == [[False], [True], [False]]


def test_a_stated_key_spares_an_attribute_that_cannot_be_hashed_but_must_not_hold_it(split, tmp_path):
    model = Stated({})
    model.guard = lambda lock=threading.Lock(): lock  # noqa: B008
    assert [cached(split, [model], tmp_path) for _ in range(2)] == [[False], [True]]
    model.held = (number for number in range(3))
    assert cache_advice(model, identify(model)).startswith("keep its generator")


def test_the_key_holds_the_device_that_auto_stands_for(monkeypatch):
    torch = pytest.importorskip("torch")
    from receval_nb.models.neural.sasrec import SASRec

    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    on_cpu = identify(SASRec())
    assert identify(SASRec(device="cpu")) == on_cpu

    def with_cards(cards, device="auto"):
        monkeypatch.setattr(torch.cuda, "is_available", lambda: bool(cards))
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(cards))
        monkeypatch.setattr(torch.cuda, "get_device_name", cards.__getitem__)
        return identify(SASRec(device=device)).settings

    assert with_cards(["A100"]) != on_cpu.settings
    assert with_cards(["A100"]) != with_cards(["H100"])
    assert with_cards(["A100"]) == with_cards(["A100", "A100"])
    assert with_cards(["A100"]) == with_cards(["H100", "A100"], "cuda:1")
    assert with_cards([], "cuda") != on_cpu.settings


def test_a_change_to_a_built_in_network_s_code_changes_its_key(monkeypatch):
    pytest.importorskip("torch")
    from receval_nb.models.neural.sasrec import SASRec
    from receval_nb.nn.layers import Dropout

    before = identify(SASRec())
    monkeypatch.setattr(Dropout, "forward", Dropout.__init__)
    assert before.is_built_in and identify(SASRec()).code != before.code


def test_refresh_trains_the_named_models_once_more(split, tmp_path):
    def from_store(**options):
        return cached(split, ["svd", "markov"], tmp_path, seeds=[0, 1], **options)

    assert [from_store(), from_store(refresh="svd"), from_store()] == [[False] * 3, [False, False, True], [True] * 3]
    with pytest.raises(rv.InputError, match="cannot be 'sdv'"):
        from_store(refresh=["sdv"])


def test_without_a_cache_an_experiment_trains_a_built_in_model_once_and_leaves_no_file(split, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    experiment = rv.Experiment(None, split, ["markov", "svd"], seeds=[0, 1])
    first = experiment.run()
    monkeypatch.setattr("receval_nb.scoring.loop.fit", None)
    assert experiment.run(strict=True).summary().equals(first.summary()) and experiment.model("svd").factors == 64
    del experiment
    gc.collect()
    assert not list(tmp_path.iterdir())


def test_a_cache_that_cannot_be_written_only_warns_and_still_serves(split, tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise PermissionError(errno.EROFS, "Read-only file system")

    (tmp_path / "file").touch()
    with pytest.warns(rv.DataWarning, match="cannot be written"):
        assert cached(split, ["markov"], tmp_path / "file/cache") == [False]
    cached(split, ["markov"], tmp_path)
    monkeypatch.setattr("receval_nb.store.entries.replacing", refuse)
    monkeypatch.setattr(Path, "unlink", refuse)
    with pytest.warns(rv.DataWarning, match="Read-only"):
        assert cached(split, ["markov", "popularity"], tmp_path) == [True, False]
    assert cached(split, ["markov"], tmp_path, refresh="all") == [False]


@pytest.mark.parametrize("has_run", [False, True])
def test_changing_a_model_that_was_handed_out_changes_no_score(split, tmp_path, has_run):
    experiment = rv.Experiment(None, split, ["ease"], cache=tmp_path, trials=0)
    if has_run:
        experiment.run()
    experiment.model("ease").recency = 0.4
    assert experiment.model("ease").recency == 1
    assert experiment.run().summary().equals(evaluate(split, ["ease"]).summary())


def test_large_fits_are_not_held_together(split, monkeypatch):
    monkeypatch.setattr("receval_nb.store.saved_models._MOST_BYTES", 10_000)
    alive, most = weakref.WeakSet(), []

    class Large(Fixed):
        def fit(self, train, *, seed, validate):
            super().fit(train, seed=seed, validate=validate)
            self.weights = np.zeros(2_000)
            alive.add(self)
            most.append(len(alive))

    evaluate(split, [{"model": Large({"1": number}), "name": str(number)} for number in range(4)])
    assert most == [1] * 4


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
