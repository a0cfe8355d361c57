import numpy as np
import pandas as pd
import pytest
from helpers import NOISE, Fixed, Noise, assert_checked, evaluate, log, unfiltered, value
from sklearn.metrics.pairwise import cosine_similarity

import receval_nb as rv
from receval_nb.models.lookup import make_model
from receval_nb.scoring import loop

BASELINES = ["random", "popularity", "markov", "own_history", "item_knn", "svd", "friends"]


class Scoring:
    def __init__(self, score):
        self.score = score

    def fit(self, train, *, seed, validate):
        pass


def scores_of(model, split):
    return loop.fit(split, "m", make_model(model, split.train.task), 0)[0].score(split.test.queries)


def test_popularity_counts_every_event():
    assert scores_of("popularity", unfiltered().split(log("u: a a a b b c y z")))[0].tolist() == [3, 2, 1, 0, 0]


@pytest.mark.parametrize(("model", "best"), [("markov", "cbp"), ("own_history", "dap"), ("friends", "bap")])
def test_counting_baselines_fall_back_on_popularity(model, best):
    text = "u: d@5 d@6 a@7 z@9; f: a@1 b@2 b@3 y@8 z@9; g: a c a c p p p p p y z"
    split = unfiltered().split(log(text, friends=pd.DataFrame({"user": ["u"], "friend": ["f"]})))
    assert "".join(split.train.item_ids[np.argsort(-scores_of(model, split)[-1])[:3]]) == best


def test_item_knn_sums_scikit_learns_cosines(split):
    similarity = cosine_similarity(split.train.counts().sign().T)
    np.fill_diagonal(similarity, 0)
    expected = split.test.queries.history_counts().sign() @ similarity
    assert scores_of({"model": "item_knn", "neighbours": 1000}, split) == pytest.approx(expected, abs=1e-6)


def test_baselines_find_the_planted_effects():
    world = rv.simulate()
    split = rv.NextItem(holdout="last").split(rv.read_log(world.events, friends=world.friends))
    verdicts = evaluate(split, ["popularity", "markov", "item_knn", "svd", "friends"]).compare(
        "popularity", "recall@20"
    )
    assert verdicts["verdict"].tolist() == ["better"] * 4


@pytest.mark.parametrize(
    ("task", "model"),
    [("ranking", name) for name in BASELINES] + [("click", name) for name in [*BASELINES, "constant", "logistic"]],
)
def test_built_in_models_pass_the_check(task, model, split, click_split):
    assert_checked(model, click_split if task == "click" else split)


class Unseeded(Fixed):
    def fit(self, train, *, seed, validate):
        self.row = np.random.default_rng().random(train.n_items)


class FalselyDeterministic(Fixed):
    def fit(self, train, *, seed, validate):
        self.row = np.random.default_rng(seed).random(train.n_items)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (Scoring(lambda q: np.zeros((len(q), q.n_items + 1))), "returned shape"),
        (Scoring(lambda q: np.full((len(q), q.n_items), np.inf)), "finite"),
        (Scoring(lambda q: None), "Return an array"),
        (Scoring(lambda q: np.random.default_rng().random((len(q), q.n_items))), "asked twice"),
        (Scoring(lambda q: np.random.default_rng(0).random((len(q), q.n_items))), "another batch"),
        (Scoring(lambda q: q.history[:, :1] * np.ones(q.n_items)), "another batch"),
        (Unseeded({}), "same seed"),
        (FalselyDeterministic({}), "declares deterministic"),
        (object(), "needs the methods"),
        (Fixed, "Pass an instance"),
    ],
)
def test_the_check_finds_each_fault(split, model, cause):
    with pytest.raises(rv.InputError, match=cause):
        rv.check_model(model, split)


def test_nan_is_an_error_that_names_model_and_row():
    with pytest.raises(rv.InputError, match=r"'diverged' gave the score nan in row 0 \(user 'u', item 'c'\)"):
        evaluate(unfiltered().split(log("u: a b c")), {"diverged": Fixed({"c": np.nan})})


@pytest.mark.parametrize(
    ("low", "high", "dtype"), [(1.0, 1 + 1e-12, np.float64), (2**60, 2**60 + 1, np.int64), (False, True, bool)]
)
def test_scores_keep_their_precision(low, high, dtype):
    results = evaluate(unfiltered().split(log("u: a b; v: c")), {"m": Fixed({"b": high, "c": low}, dtype)})
    assert value(results, "recall@1") == 1


@pytest.mark.parametrize(
    "protocol",
    [rv.NextItem(holdout="last"), rv.NextItem(holdout="last", negatives=10), rv.Click(holdout="last")],
    ids=["full", "sampled", "click"],
)
def test_no_number_moves_with_the_batch_size_or_the_name(data, protocol, monkeypatch):
    split = protocol.split(data)
    results = evaluate(split, {"a": Noise()})
    monkeypatch.setattr(loop, "BLOCK_ROWS", 1)
    compared = results.merge(evaluate(split, {"b": Noise()})).compare("a")
    assert (compared["difference"] == 0).all() and (compared["p"] == 1).all()


def test_scoring_goes_in_blocks(split, monkeypatch):
    monkeypatch.setattr(loop, "BLOCK_CELLS", 10 * split.train.n_items)
    sizes = []
    evaluate(split, {"m": Scoring(lambda q: sizes.append(len(q)) or np.zeros((len(q), q.n_items)))}, seeds=[0])
    assert max(sizes) == 10 and len(split.test) == 150 <= sum(sizes) <= 170  # the rest check the model


def test_a_dot_product_model_ranks_as_its_scores_do(split):
    class Dot:
        def fit(self, train, *, seed, validate):
            rng = np.random.default_rng(seed)
            self.users, self.items = rng.integers(9, size=(train.n_users, 3)), rng.integers(9, size=(train.n_items, 3))

        def query_vectors(self, queries):
            return self.users[queries.users]

        def item_vectors(self):
            return self.items

    class Full(Dot):
        def score(self, queries):
            return self.users[queries.users] @ self.items.T

    assert (evaluate(split, [Dot(), Full()]).compare("Dot")["difference"] == 0).all()


def test_each_seed_gets_a_fresh_copy_and_a_deterministic_model_runs_once(split):
    class Once(Fixed):
        deterministic = False

        def fit(self, train, *, seed, validate):
            assert not hasattr(self, "row")
            super().fit(train, seed=seed, validate=validate)

    results = evaluate(
        split, {"fresh": Once({}), "fixed": Fixed({}), "own": {"model": Noise(), "seeds": [7]}}, seeds=[3, 4]
    )
    assert [(run.model, run.seed) for run in results.runs] == [("fresh", 3), ("fresh", 4), ("fixed", 3), ("own", 7)]


def test_too_few_seeds_are_flagged(split):
    for seeds, caution in (([0], "one seed"), ([0, 1, 2], "few seeds"), (range(5), "")):
        assert set(evaluate(split, ["popularity", NOISE], seeds=seeds).compare("popularity")["caution"]) == {caution}


def test_a_verdict_that_rests_on_spared_repeats_is_flagged():
    events = [f"u{i}: p{i} q{i} " + (f"p{i}" if i < 20 else f"n{i}") for i in range(100)]
    results = evaluate(unfiltered(repeats="spare").split(log("; ".join(events))), ["popularity", "own_history"])
    row = results.compare("popularity", "recall@1").iloc[0]
    assert (row["verdict"], row["caution"]) == ("better", "rests on repeats")
    finding = repr(rv.Report(results).finding())
    assert "That verdict rests on repeated targets" in finding and "Without the 20 repeated" in repr(
        rv.Report(results).audit()
    )


def test_results_refuse_mixed_splits(data, split):
    other = evaluate(rv.NextItem(holdout="last", hide_seen=False).split(data), ["markov"])
    with pytest.raises(rv.InputError, match="another split"):
        evaluate(split, ["popularity"]).merge(other)


@pytest.mark.parametrize(
    ("models", "seeds", "cause"),
    [
        (["markof"], [0], "Did you mean 'markov'"),
        (["svd", "svd"], [0], "used twice"),
        ([{"model": "svd", "factor": 3}], [0], "Did you mean 'factors'"),
        (["no_such_module:Model"], [0], "cannot be imported"),
        ([], [0], "No models"),
        (["svd"], [0, 0], "different whole numbers"),
        (["svd"], 5, "list"),
    ],
)
def test_bad_requests_are_refused_before_anything_runs(split, models, seeds, cause):
    with pytest.raises(rv.InputError, match=cause):
        evaluate(split, models, seeds=seeds)


def test_progress_in_a_log_is_a_plain_line_per_run(split, capsys):
    evaluate(split, ["popularity", NOISE], seeds=[0, 1])
    said = capsys.readouterr().err
    assert "\r" not in said and [line[:5] for line in said.splitlines()] == ["With ", "[1/3]", "[2/3]", "[3/3]"]
