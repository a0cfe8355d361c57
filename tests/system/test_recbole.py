"""Real RecBole, in the environment that `make recbole` builds, on the MovieLens 100K that it ships."""

import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import evaluate, validated, value

import receval_nb as rv
from receval_nb.models.outside.recbole import FILES
from receval_nb.results.labels import name_of

pytestmark = pytest.mark.slow

HOME = Path(__file__).parents[2] / "envs/recbole"
TARGETS = """
import json, numpy
vars(numpy).update(float_=numpy.float64, complex_=numpy.complex128, unicode_=numpy.str_)
from recbole.config import Config
from recbole.data import create_dataset
# The settings that RecBole has for this one dataset would scale the times first. These are those of any other.
config = Config("SASRec", "ml-100k", config_dict={"train_neg_sample_args": None, "normalize_all": None})
test = create_dataset(config).build()[2]
users, items = (test.id2token(field, test.inter_feat[field].numpy()).tolist() for field in ("user_id", "item_id"))
print(json.dumps(dict(zip(users, items))))
"""


@pytest.fixture(scope="module")
def python():
    if not (HOME / "ready").exists():
        assert not os.environ.get("RECEVAL_REQUIRE_TOOLS"), "RecBole's environment is missing"
        pytest.skip("no RecBole: run `make recbole`")
    return HOME / "bin/python"


@pytest.fixture(scope="module")
def movielens(python):
    return rv.load("movielens", next(HOME.glob("lib/*/site-packages/recbole/dataset_example/ml-100k")))


def test_all_test_targets_are_recbole_s(movielens, tmp_path):
    done = subprocess.run(
        [HOME / "bin/python", "-c", TARGETS], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    theirs = json.loads(done.stdout.splitlines()[-1])
    ours = rv.NextItem.like("recbole").split(movielens).events.query("part == 'test'")
    assert len(theirs) == 943 and dict(zip(ours["user"], ours["item"], strict=True)) == theirs


@pytest.fixture(scope="module")
def groups():
    """Each of four groups of users chooses among 15 items of its own. Every third user arrives in the last period."""
    rng = np.random.default_rng(0)
    rows = [
        (f"user {user:03}", f"{user % 4}-{item}", rng.uniform(0 if user % 3 else 0.9, 1) * 1e6)
        for user in range(150)
        for item in rng.choice(15, 10 if user % 3 else 2, replace=False)
    ]
    return rv.read_log(pd.DataFrame(rows, columns=["user", "item", "timestamp"]).astype({"timestamp": int}))


def by_time(**options):
    return rv.NextItem(holdout="time", test_share=0.2, targets="all", min_user_events=1, cutoffs=[3], **options)


def test_bpr_finds_each_user_s_group_among_cold_users_and_keeps_its_given_name(python, groups):
    split = by_time(refit=True, hide_seen=False, metric="ndcg@3").split(groups)
    options = {"epochs": 10, "eval_step": 10, "learning_rate": 0.05, "train_batch_size": 128, "embedding_size": 4}
    model = {"recbole": "BPR", "python": python, "name": "Quick", **options}
    results = evaluate(split, [model], seeds=[0])
    lists = results.top_items(3)
    warm = lists[lists["user"].isin(split.events.query("part != 'test'")["user"])]
    assert split.facts["cold_users"] > 20 and warm["user"].nunique() > 50
    assert (warm["item"].str[0].astype(int) == warm["user"].str[-3:].astype(int) % 4).mean() > 0.95
    assert name_of(results, "Quick") == "Quick (RecBole)"


@pytest.mark.parametrize(
    ("model", "protocol"), [("EASE", {"hide_seen": False}), ("STAMP", {"hide_seen": True, "context": 3})]
)
def test_recbole_validates_by_our_rules_and_its_own_metrics_equal_ours(python, groups, tmp_path, model, protocol):
    # RecBole is never given the test answers, so the two are compared on the validation queries.
    split = by_time(refit=False, metric="ndcg@3", **protocol).split(groups)
    results = validated(split, [rv.RecBole(model, python=python, epochs=1)], seeds=[0], cache=tmp_path)
    log = next(tmp_path.glob("logs/*-train.log")).read_text()
    theirs = json.loads(re.search(r"best validation scores: (.*)", log)[1])
    assert theirs["recall@3"] > 0.01
    assert not results.study.facts["cold_users"]  # popularity would answer those, and RecBole's own metrics would not
    assert [value(results, name) for name in theirs] == pytest.approx(list(theirs.values()), abs=1e-7)


CONFIGURED = """
import os, pathlib, runpy, sys, numpy
vars(numpy).update(float_=numpy.float64, complex_=numpy.complex128, unicode_=numpy.str_)
bridge, split = runpy.run_path(sys.argv.pop()), pathlib.Path(sys.argv.pop())
bridge["take_card"](3)
config = bridge["configure"](bridge["Export"](split), "SASRec", 0, {})
print(os.environ["CUDA_VISIBLE_DEVICES"], config["MAX_ITEM_LIST_LENGTH"])
"""


def test_a_worker_keeps_its_own_card_and_histories_are_no_longer_than_the_context(python, groups, tmp_path):
    folder = by_time(context=3, metric="ndcg@3").split(groups).export(tmp_path / "split")
    words, environment = [python, "-c", CONFIGURED, folder, FILES / "bridge.py"], {"CUDA_VISIBLE_DEVICES": "4,6"}
    done = subprocess.run(words, cwd=tmp_path, env=os.environ | environment, capture_output=True, text=True)
    assert done.stdout.split() == ["6", "3"], done.stderr


def test_use_gpu_false_hides_every_card(python, groups, tmp_path):
    folder = by_time(metric="ndcg@3").split(groups).export(tmp_path / "split")
    script = CONFIGURED.replace("0, {})", '0, {"use_gpu": False})')
    words, environment = [python, "-c", script, folder, FILES / "bridge.py"], {"CUDA_VISIBLE_DEVICES": "4,6"}
    done = subprocess.run(words, cwd=tmp_path, env=os.environ | environment, capture_output=True, text=True)
    assert done.stdout.split() == ["50"], done.stderr
