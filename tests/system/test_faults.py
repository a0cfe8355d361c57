"""After a kill, a full disk or a rival process, running again gives the same numbers and redoes only what was lost."""

import json
import os
import resource
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import fields, is_dataclass

import numpy as np
import pandas as pd
import pytest
from helpers import evaluate

import receval_nb as rv
from receval_nb.datasets import catalog

pytestmark = pytest.mark.slow

# It forks a study for each file that a study opens for writing or renames, and kills it just before that step.
# Each fork starts from an empty cache. The last one lives to the end.
KILLED_AT_EVERY_STEP = """
import itertools, os, signal, sys
import receval_nb as rv

for step in itertools.count():
    if not os.fork():
        steps = itertools.count()

        def watch(event, arguments):
            writing = event == "os.rename" or (event == "open" and "w" in str(arguments[1]))
            if writing and "cache" in str(arguments[0]) and "pycache" not in str(arguments[0]) and next(steps) == step:
                os.kill(os.getpid(), signal.SIGKILL)

        sys.addaudithook(watch)
        data = rv.load("amazon_books", "books", cache=f"cache{step}")
        split = rv.NextItem(holdout="last").split(data)
        rv.Experiment(data, split, ["popularity", "markov"], cache=f"cache{step}", progress=False).run(strict=True)
        os._exit(0)
    if (status := os.waitstatus_to_exitcode(os.wait()[1])) != -signal.SIGKILL:
        sys.exit(status)
"""
BATCH = """
import warnings
import receval_nb as rv
warnings.simplefilter("error", UserWarning)
data = rv.load("amazon_books", "books", cache="cache")
input()
models = [{"model": "svd", "factors": 2}]
experiment = rv.Experiment(data, rv.NextItem(holdout="last"), models, seeds=range(20), cache="cache")
print(experiment.run().per_user().to_json())
"""


@pytest.fixture
def books(tmp_path):
    return rv.write_standin("amazon_books", tmp_path / "books")


@contextmanager
def full_disk(free):
    """No file can grow past `free` bytes: the system refuses the write, as it does on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    assert signal.getsignal(signal.SIGXFSZ) == signal.SIG_IGN
    resource.setrlimit(resource.RLIMIT_FSIZE, (free, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def equal(first, second):
    if is_dataclass(first):
        return all(equal(getattr(first, field.name), getattr(second, field.name)) for field in fields(first))
    if isinstance(first, pd.DataFrame):
        return first.equals(second)
    if isinstance(first, np.ndarray | pd.Index):
        return first.dtype == second.dtype and np.array_equal(first, second)
    return first == second


@pytest.mark.filterwarnings("error")
def test_a_kill_at_any_write_to_the_cache_costs_only_that_entry(books, tmp_path):
    subprocess.run([sys.executable, "-c", KILLED_AT_EVERY_STEP], cwd=tmp_path, check=True, timeout=600)
    data, kept = rv.load("amazon_books", books), []
    split = rv.NextItem(holdout="last").split(data)
    expected = evaluate(split, ["popularity", "markov"]).per_user()
    for step in range(len(list(tmp_path.glob("cache*")))):
        assert equal(rv.load("amazon_books", books, cache=tmp_path / f"cache{step}"), data)
        results = evaluate(split, ["popularity", "markov"], cache=tmp_path / f"cache{step}")
        assert results.per_user().equals(expected)
        kept.append(sum(run.cached for run in results.runs))
    assert kept == sorted(kept) and set(kept) == {0, 1, 2}


def test_a_full_disk_leaves_the_earlier_report_whole_and_says_where_it_is(small_report, tmp_path):
    report, saved = small_report
    shutil.copytree(saved, tmp_path, dirs_exist_ok=True)
    before = sorted(tmp_path.rglob("*"))
    with full_disk(5000), pytest.raises(rv.InputError, match="earlier report") as raised:
        report.save(tmp_path)
    assert str(tmp_path) in str(raised.value) and sorted(tmp_path.rglob("*")) == before and rv.verify(tmp_path)


def test_a_full_disk_costs_only_the_cache(books, tmp_path):
    def study():
        data = rv.load("amazon_books", books, cache=tmp_path / "cache")
        return evaluate(rv.NextItem(holdout="last").split(data), ["markov"], cache=tmp_path / "cache", progress=False)

    with full_disk(500), pytest.warns(rv.DataWarning, match="could not be cached") as said:
        first = study()
    assert len(said) == 3 and not [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]
    second, third = study(), study()
    assert [each.runs[0].cached for each in (second, third)] == [False, True]
    assert first.per_user().equals(third.per_user())


def test_two_batches_share_one_cache(books, tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    batches = [subprocess.Popen([sys.executable, "-c", BATCH], cwd=tmp_path, **pipes) for _ in range(2)]
    for batch in batches:
        print(file=batch.stdin, flush=True)
    printed = [batch.communicate()[0].strip() for batch in batches]
    split = rv.NextItem(holdout="last").split(rv.load("amazon_books", books))
    third = evaluate(split, [{"model": "svd", "factors": 2}], seeds=range(20), cache=tmp_path / "cache")
    assert all(run.cached for run in third.runs) and not list(tmp_path.rglob("*.part"))
    assert printed == [evaluate(split, [{"model": "svd", "factors": 2}], seeds=range(20)).per_user().to_json()] * 2
    assert third.per_user().to_json() == printed[0]


@pytest.mark.parametrize("name", ["ciao", "delicious", "yelp", "amazon_electronics", "kuaivideo", "amazon_books"])
def test_a_second_load_opens_none_of_the_publisher_s_files(name, tmp_path, monkeypatch):
    first = rv.load(name, rv.write_standin(name, tmp_path), cache=tmp_path / "cache")
    monkeypatch.delattr(catalog, "_read")
    assert equal(rv.load(name, tmp_path, cache=tmp_path / "cache"), first)


def test_a_changed_file_or_option_is_read_afresh(books, tmp_path):
    def load(**options):
        return rv.load("amazon_books", ratings, cache=tmp_path / "cache", **options)

    ratings, other = books / "ratings_Books.csv", tmp_path / "meta.json"
    before, state = load(), ratings.stat()
    ratings.write_text(ratings.read_text().replace("A0", "A9", 1))
    os.utime(ratings, ns=(state.st_atime_ns, state.st_mtime_ns))
    assert len(load().user_ids) == len(before.user_ids) + 1
    for genre in ("Poems", "Plays"):
        other.write_text(json.dumps({"asin": before.item_ids[0], "categories": [[genre]]}))
        assert genre in load(metadata=other).category_ids
    (books / "meta_Books.json").unlink()
    assert load().categories is None


@pytest.mark.parametrize(
    ("file", "old", "new"), [("times.parquet", b"PAR1", b"PAR2"), ("dataset.json", b'"s"', b'"ms"')]
)
def test_a_damaged_cached_dataset_is_read_again(books, tmp_path, file, old, new):
    first = rv.load("amazon_books", books, cache=tmp_path / "cache")
    (path,) = tmp_path.rglob(file)
    path.write_bytes(path.read_bytes().replace(old, new))
    with pytest.warns(rv.DataWarning, match="damaged"):
        assert equal(rv.load("amazon_books", books, cache=tmp_path / "cache"), first)
