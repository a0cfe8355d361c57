import subprocess
import sys
import threading

import numpy as np
import pandas as pd
import pytest
from helpers import Fixed

import receval_nb as rv
from receval_nb.runs.identity import model_hash

MODEL = """
import numpy as np

class Mine:
    def fit(self, train, *, seed, validate):
        pass

    def score(self, queries):
        return np.full((len(queries), queries.n_items), level())
"""


def cached(split, models, folder, seeds=(0,)):
    return [run.cached for run in rv.evaluate(split, models, seeds=seeds, cache=folder).runs]


@pytest.mark.parametrize("which", ["split", "click_split"])
def test_the_second_run_comes_from_the_cache_with_the_same_numbers(request, which, tmp_path):
    first, second = (
        rv.evaluate(request.getfixturevalue(which), ["popularity", "svd"], cache=tmp_path) for _ in range(2)
    )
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
        return model_hash(namespace["Mine"]())

    source = MODEL + "RATE = 1\ndef level(): return RATE"
    assert typed(source) == typed(source)
    edits = [
        source.replace("RATE = 1", "RATE = 2"),
        source.replace("return RATE", "return -RATE"),
        source.replace("pass", "self.x = 1"),
    ]
    assert len({typed(each) for each in [source, *edits]}) == 4


def test_an_imported_model_is_hashed_alike_in_each_process_until_its_helper_changes(tmp_path):
    def hashed():
        script = "import mine; from receval_nb.runs.identity import model_hash; print(model_hash(mine.Mine()))"
        return subprocess.run([sys.executable, "-Bc", script], cwd=tmp_path, capture_output=True, check=True).stdout

    (tmp_path / "mine.py").write_text("from helper import level\n" + MODEL)
    (tmp_path / "helper.py").write_text("def level(): return 1")
    before = hashed()
    assert hashed() == before
    (tmp_path / "helper.py").write_text("def level(): return 2")
    assert hashed() != before


def test_arrays_and_files_among_the_parameters_are_hashed_by_content(tmp_path):
    big = np.zeros(5000)
    assert model_hash(Fixed(big)) == model_hash(Fixed(big.copy())) != model_hash(Fixed(big + (np.arange(5000) == 2500)))
    weights, hashes = tmp_path / "weights", set()
    for content in "ab":
        weights.write_text(content)
        hashes.add(model_hash(Fixed(str(weights))))
    assert len(hashes) == 2


def test_a_model_that_cannot_be_hashed_runs_uncached_and_says_so(split, tmp_path):
    lock = threading.Lock()

    class Guarded(Fixed):
        def score(self, queries):
            with lock:
                return super().score(queries)

    with pytest.warns(rv.DataWarning, match="'Guarded' runs uncached"):
        assert cached(split, [Guarded({})], tmp_path) == [False]
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("damage", ["cut", "swapped"])
def test_a_damaged_entry_is_redone(split, tmp_path, damage):
    cached(split, ["popularity", "markov"], tmp_path)
    first, second = tmp_path.iterdir()
    first.write_bytes(first.read_bytes()[:100] if damage == "cut" else second.read_bytes())
    with pytest.warns(rv.DataWarning, match="damaged"):
        assert sorted(cached(split, ["popularity", "markov"], tmp_path)) == [False, True]
    assert cached(split, ["popularity", "markov"], tmp_path) == [True, True]
