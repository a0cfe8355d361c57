"""Runs that are spread over processes, or over a real Dask cluster on loopback."""

import json
import os
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner
from helpers import NOISE, Noise, command, evaluate
from threadpoolctl import threadpool_info

import receval_nb as rv
from receval_nb.cli import main
from receval_nb.experiment import workers

pytestmark = pytest.mark.slow

SMALL = {"epochs": 2, "width": 8, "threads": 1}


@pytest.fixture(scope="module")
def cluster():
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as running:
        yield running.scheduler_address


def same(first, second):
    pd.testing.assert_frame_equal(first.per_user(), second.per_user(), check_exact=True)


def mortal(folder):
    """A model, defined as a notebook would, that kills its process under seed 3 for as long as `lives` has files."""

    class Mortal(Noise):
        def fit(self, train, *, seed, validate):
            assert {library["num_threads"] for library in threadpool_info()} == {1} or os.getpid() == parent
            for life in Path(*lives).glob("*") if seed == 3 else ():
                life.unlink()
                os.kill(os.getpid(), signal.SIGKILL)
            super().fit(train, seed=seed, validate=validate)

    parent, lives = os.getpid(), (folder / "lives").parts  # in parts, or the cache would see the folder change
    Path(*lives).mkdir()
    Path(*lives, "one").touch()
    return {"random": Mortal()}


@pytest.mark.parametrize("where", ["processes", "cluster"])
def test_the_numbers_equal_the_serial_ones(split, where, request):
    pytest.importorskip("torch")
    models, executor = ["markov", "svd", "sasrec"], 2 if where == "processes" else request.getfixturevalue(where)
    same(*(evaluate(split, models, seeds=[0, 1], neural=SMALL, executor=each) for each in (None, executor)))


def test_a_cluster_redoes_the_run_of_a_killed_worker(split, cluster, tmp_path):
    results = evaluate(split, mortal(tmp_path), executor=cluster, cache=tmp_path / "cache")
    assert not list((tmp_path / "lives").iterdir()) and len(list(tmp_path.glob("cache/store/runs/*"))) == 5
    same(results, evaluate(split, [NOISE]))


def test_a_killed_local_worker_loses_no_finished_run(split, tmp_path):
    models, cache = mortal(tmp_path), tmp_path / "cache"
    with pytest.raises(rv.InputError, match="A worker died"):
        evaluate(split, models, executor=2, cache=cache)
    kept, results = len(list(cache.glob("store/runs/*"))), evaluate(split, models, cache=cache)
    assert sum(run.cached for run in results.runs) == kept >= 1
    same(results, evaluate(split, [NOISE]))


def test_a_worker_that_grows_is_replaced_without_an_alarm(split, recwarn):
    class Growing(Noise):
        def fit(self, train, *, seed, validate):
            vars(sys).setdefault("held", []).append(b"x" * 350_000_000)  # as importing torch does
            time.sleep(1.1)  # loky looks at the memory once a second
            super().fit(train, seed=seed, validate=validate)

    results = evaluate(split, {"random": Growing()}, seeds=range(7), executor=2)
    same(results, evaluate(split, [NOISE], seeds=range(7)))
    assert not [warning for warning in recwarn if "memory leak" in str(warning.message)]


def test_one_failed_run_lets_the_others_reach_the_cache(split, tmp_path):
    class Fussy(Noise):
        def fit(self, train, *, seed, validate):
            super().fit(train, seed=1 // seed, validate=validate)

    with pytest.raises(ZeroDivisionError):
        evaluate(split, [Fussy()], executor=2, cache=tmp_path)
    assert len(list(tmp_path.glob("store/runs/*"))) == 4


@pytest.mark.parametrize("flag", ["--jobs", "--scheduler"])
def test_the_command_line_spreads_a_notebook_s_runs(flag, world, split, tmp_path, request):
    """The model's module lies in the study's folder, which the cluster's workers cannot see."""
    world.events.to_csv(tmp_path / "log.csv", index=False)
    (tmp_path / "mine.py").write_text(
        "import multiprocessing\nfrom receval_nb.models.counting import Markov\n"
        "class Mine(Markov):\n    def fit(self, train, **more):\n"
        "        assert multiprocessing.current_process().name != 'MainProcess'\n        super().fit(train, **more)\n"
    )
    where = request.getfixturevalue("cluster") if flag == "--scheduler" else 2
    options = [
        "-p",
        "events",
        "log.csv",
        "-p",
        "models",
        "mine:Mine",
        "-p",
        "holdout",
        "last",
        flag,
        where,
        "--out",
        "out",
    ]
    done = command("receval", "run", "next_item", *options, cwd=tmp_path, kernel=True)
    assert done.returncode == 0, done.stderr
    stored = json.loads((tmp_path / "out/results.json").read_text())["summary"]
    assert [row["value"] for row in stored] == evaluate(split, ["markov"]).summary()["value"].tolist()


def test_unfit_executors_are_refused(split):
    with ThreadPoolExecutor() as threads:
        for executor, cause in [(threads, "Use processes"), (0, "executor"), (2.5, "executor")]:
            with pytest.raises(rv.InputError, match=cause):
                evaluate(split, ["markov"], executor=executor)
    for options, cause in [("--jobs 2 --scheduler a:1", "Give one"), ("--scheduler 8786", "not a scheduler's")]:
        assert cause in CliRunner().invoke(main, ["run", "ciao", *options.split()]).output


def test_a_worker_with_other_code_is_refused(split, cluster, monkeypatch):
    monkeypatch.setattr(workers, "kit_hash", lambda *parts: "newer")
    with pytest.raises(rv.InputError, match="another version"):
        evaluate(split, ["markov"], executor=cluster)
