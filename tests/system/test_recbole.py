"""Real RecBole, in the environment that `make recbole` builds, on the MovieLens 100K that it ships."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from helpers import evaluate, value

import receval_nb as rv
from receval_nb.experiment.choosing import validation_as_test
from receval_nb.report.labels import name_of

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
def movielens():
    if not (HOME / "ready").exists():
        assert not os.environ.get("RECEVAL_REQUIRE_TOOLS"), "RecBole's environment is missing"
        pytest.skip("no RecBole: run `make recbole`")
    return rv.load("movielens", next(HOME.glob("lib/*/site-packages/recbole/dataset_example/ml-100k")))


def test_all_test_targets_are_recbole_s(movielens, tmp_path):
    done = subprocess.run(
        [HOME / "bin/python", "-c", TARGETS], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    theirs = json.loads(done.stdout.splitlines()[-1])
    ours = rv.NextItem.like("recbole").split(movielens).events.query("part == 'test'")
    assert len(theirs) == 943 and dict(zip(ours["user"], ours["item"], strict=True)) == theirs


def test_our_scores_equal_recbole_s_own_for_the_same_trained_model(movielens, tmp_path):
    # RecBole is never given the test answers, so the two are compared on the validation queries.
    split = validation_as_test(rv.NextItem.like("recbole").split(movielens))
    model = rv.RecBole("STAMP", python=HOME / "bin/python", epochs=1, embedding_size=16, MAX_ITEM_LIST_LENGTH=5)
    results = evaluate(split, [model], seeds=[0], cache=tmp_path)
    theirs = json.loads(re.search(r"best validation scores: (.*)", next(tmp_path.glob("logs/*")).read_text())[1])
    assert theirs["recall@10"] > 0.02
    assert [value(results, name) for name in theirs] == pytest.approx(list(theirs.values()), abs=1e-7)


def test_a_general_model_is_refitted_beats_chance_and_keeps_its_given_name(movielens):
    model = {"recbole": "BPR", "python": HOME / "bin/python", "epochs": 2, "learning_rate": 0.01, "name": "Quick"}
    results = evaluate(rv.NextItem(refit=True).split(movielens), ["random", model], seeds=[0])
    assert value(results, "recall@10", "Quick") > 4 * value(results, "recall@10", "random")
    assert name_of(results, "Quick") == "Quick (RecBole)"
