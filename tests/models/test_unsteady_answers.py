"""Models that skip queries, or whose answers vary, are told the true cause and the way on."""

import sys

import numpy as np
import pandas as pd
import pytest
from helpers import evaluate, value

import receval_nb as rv

PREDICT = """
import csv, pathlib, random, sys
fault, queries, split, out = sys.argv[1:5]
rows = list(csv.DictReader(open(queries)))
items = [row["item"] for row in csv.DictReader(open(pathlib.Path(split, "items.csv")))]
rows = {"first half": rows[: len(rows) // 2], "every other": rows[::2], "a limit": rows[:75]}.get(fault, rows)
with open(out, "w") as file:
    print("query,item,score", file=file)
    for row in rows:
        for place, item in enumerate(items):
            print(row["query"], item, random.random() if fault == "varies" else place, sep=",", file=file)
"""


def program(fault):
    train = [sys.executable, "-Sc", "pass", "{split}", "{model}"]
    predict = [sys.executable, "-Sc", PREDICT, fault, "{queries}", "{split}", "{out}", "{model}"]
    return rv.Command(train, predict, deterministic=True, name="Theirs")


class Hosted:
    """Like a language model behind a service, it never gives quite the same answer twice."""

    def fit(self, train, *, seed, validate):
        self.noise = np.random.default_rng(seed)

    def score(self, queries):
        return self.noise.random(queries.candidates.shape)


@pytest.mark.parametrize("fault", ["first half", "every other", "a limit"])
def test_a_program_that_skips_queries_is_not_accused_of_a_leak(split, fault):
    with pytest.raises(rv.InputError, match="unanswered") as refusal:
        evaluate(split, [program(fault)])
    assert "leak" not in str(refusal.value)


def test_the_program_passes_once_it_answers_every_query(split):
    assert evaluate(split, [program("none")]).runs[0].provenance["sealed"]


def test_a_program_whose_answers_vary_is_told_so(split):
    with pytest.raises(rv.InputError, match=r"twice.*split\.export"):
        evaluate(split, [program("varies")])


def test_a_model_whose_answers_vary_joins_the_study_through_an_export(data, tmp_path):
    protocol = rv.NextItem(rerank="popularity", test_users=40, targets="last", cutoffs=[5])
    experiment = rv.Experiment(data, protocol, [Hosted()], seeds=[0])
    with pytest.raises(rv.InputError, match=r"split\.export.*rv\.Predictions"):
        experiment.run(strict=True)

    folder = experiment.split.export(tmp_path / "exported")
    candidates = pd.read_csv(folder / "test_candidates.csv", dtype=str)
    targets = pd.read_csv(folder / "answers/test.csv", dtype=str)
    files, recalls = [], []
    for seed in (0, 1):
        answers = candidates[["query", "item"]].assign(score=np.random.default_rng(seed).random(len(candidates)))
        answers.to_csv(file := tmp_path / f"{seed}.csv", index=False)
        files.append(file)
        best = answers.sort_values("score").groupby("query").tail(5)
        recalls.append(len(best.merge(targets, on=["query", "item"])) / len(targets))
    results = rv.Experiment(data, protocol, [rv.Predictions(files, name="Hosted")]).run(strict=True)
    assert value(results, "recall@5", "Hosted") == pytest.approx(np.mean(recalls))
    assert np.mean(recalls) > 0
