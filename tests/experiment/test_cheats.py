"""Models that cheat with only what the kit hands them gain nothing, or are refused."""

import sys

import numpy as np
import pandas as pd
import pytest
from helpers import evaluate, value
from scipy.special import expit

import receval_nb as rv
from receval_nb.common.arrays import count_matrix
from receval_nb.models.counting import Markov

USERS, ITEMS, EVENTS = 1500, 300, 8


def events(*, repeating=False):
    """Users choose by popularity alone."""
    rng = np.random.default_rng(0)
    weights = rng.permutation(1 / (np.arange(ITEMS) + 10))
    rows = []
    for user in range(USERS):
        start = rng.integers(100_000)
        chosen = rng.choice(ITEMS, EVENTS, replace=False, p=weights / weights.sum())
        if repeating and user % 4 == 0:
            chosen[-2:] = chosen[:2]
        rows += [(user, item, start + step) for step, item in enumerate(chosen)]
    return rv.read_log(pd.DataFrame(rows, columns=["user", "item", "timestamp"]), simulated=True)


@pytest.fixture(scope="module")
def plain():
    return events()


@pytest.fixture(scope="module")
def by_time(data):
    return rv.NextItem(holdout="time", targets="all", refit=False).split(data)


def test_putting_seen_items_first_gains_nothing_where_they_are_hidden():
    split = rv.NextItem(holdout="last", hide_seen=True).split(events(repeating=True))
    results = evaluate(split, ["popularity", "own_history"])
    assert value(results, "recall@10", "own_history") == value(results, "recall@10", "popularity")


def test_the_filter_of_a_time_split_counts_training_events_alone():
    rng = np.random.default_rng(0)  # items have four events on average, so those that reach five were often lucky late
    draws = {"user": rng.integers(USERS, size=30_000), "item": rng.integers(7500, size=30_000)}
    data = rv.read_log(pd.DataFrame(draws).assign(timestamp=range(30_000)), simulated=True)
    split = rv.NextItem(holdout="time", min_user_events=1, min_item_events=5).split(data)
    assert np.bincount(split.train.items).min() >= 5


def test_negatives_from_the_items_in_use_are_never_the_user_s_own(data):
    split = rv.Click(holdout="last", sampling="time").split(data)
    rows, chosen = split.test, set(zip(split.data.users, split.data.items, strict=True))
    assert [pair in chosen for pair in zip(rows.queries.users, rows.queries.items, strict=True)] == rows.labels.tolist()


class Remembering(Markov):
    """After answering a batch, it may add the last step of each history to its counts."""

    def __init__(self, remembers):
        self.remembers = remembers

    def score(self, queries):
        scores = super().score(queries)
        steps = queries.history[queries.lengths > 1][:, -2:]
        if self.remembers and len(steps):
            self._transitions += count_matrix(steps[:, 0], steps[:, 1], self._transitions.shape)
        return scores


def test_a_model_that_remembers_the_histories_it_scored_is_refused_and_its_honest_twin_ties(by_time):
    with pytest.raises(rv.InputError, match="once it has scored the others"):
        evaluate(by_time, [Remembering(remembers=True)])
    with pytest.raises(rv.InputError, match="no state in score"):
        rv.check_model(Remembering(remembers=True))
    results = evaluate(by_time, [Remembering(remembers=False), "markov"])
    assert (results.values("Remembering", "ndcg@20") == results.values("markov", "ndcg@20")).all()
    assert all(run.provenance["sealed"] for run in results.runs)


#: Markov, with ties broken by popularity; and for clicks, popularity.
PROGRAM = """
import collections, csv, itertools, json, sys
def rows(file): return list(csv.DictReader(open(file)))
step, model, given, *more = sys.argv[1:]
if step == "train":
    chosen = [(row["user"], row["item"]) for row in rows(given + "/train.csv")]
    pairs = [(a, b) for (user, a), (same, b) in zip(chosen, chosen[1:]) if user == same]
    counts = {row["item"]: 0 for row in rows(given + "/items.csv")} | collections.Counter(item for _, item in chosen)
    json.dump([pairs, counts], open(model + "/saved", "w"))
    sys.exit()
(out, trick), (pairs, counts), queries = more, json.load(open(model + "/saved")), rows(given)
steps = collections.Counter(map(tuple, pairs))
histories = [json.loads(query["history"]) for query in queries]
if trick == "counts the others":
    steps.update(tuple(history[-2:]) for history in histories)
with open(out, "w") as file:
    print("query,item," + ("rank" if "ranks" in trick else "score"), file=file)
    for query, history in zip(queries, histories):
        own = [other for other in queries if other["user"] == query["user"]]
        if "item" in query:
            score = counts[query["item"]]
            if trick == "compares rows":
                score -= sum(counts[other["item"]] for other in own) / len(own)
            print(query["query"], query["item"], score, sep=",", file=file)
            continue
        scores = {item: 1000 * steps[history[-1], item] + count for item, count in counts.items()}
        for later in own if "reads on" in trick else ():
            for item in json.loads(later["history"])[len(history):][:1]:
                scores[item] = 10**6
        for rank, item in enumerate(sorted(scores, key=scores.get, reverse=True), 1):
            print(query["query"], item, rank if "ranks" in trick else scores[item], sep=",", file=file)
"""


@pytest.fixture
def program(tmp_path):
    (script := tmp_path / "program.py").write_text(PROGRAM)
    train = [sys.executable, "-S", script, "train", "{model}", "{split}"]
    predict = [sys.executable, "-S", script, "predict", "{model}", "{queries}", "{out}", "{trick}"]
    return lambda trick: rv.Command(train, predict, deterministic=True, name="Theirs", trick=trick)


@pytest.mark.parametrize("trick", ["counts the others", "reads on", "reads on, in ranks"])
def test_a_program_that_uses_the_other_queries_is_refused(program, by_time, trick):
    with pytest.raises(rv.InputError, match="differently alone"):
        evaluate(by_time, [program(trick)])


def test_an_honest_program_ties_with_the_built_in_model(program, by_time):
    results = evaluate(by_time, [program("none"), "markov"])
    assert (results.values("Theirs", "ndcg@20") == results.values("markov", "ndcg@20")).all()
    assert results.runs[0].provenance["sealed"] and not results.runs[0].warnings
    assert evaluate(by_time, [program("none, in ranks")]).runs[0].provenance["sealed"]


def test_a_click_program_that_compares_a_user_s_rows_is_refused_and_its_honest_twin_ties(program, data):
    split = rv.Click(holdout="last", sampling="uniform").split(data)
    with pytest.raises(rv.InputError, match="differently alone"):
        evaluate(split, [program("compares rows")])
    results = evaluate(split, [program("none"), "popularity"])
    assert value(results, "auc", "Theirs") == pytest.approx(value(results, "auc", "popularity"), abs=1e-12)


class Linked(Markov):
    """It keeps the training data, and looks at its links only when it scores."""

    def fit(self, train, *, seed, validate):
        super().fit(train, seed=seed, validate=validate)
        self.train = train

    def score(self, queries):
        return super().score(queries) + len(self.train.friends)


def test_a_run_says_whether_its_model_read_the_friendships(split, tmp_path):
    pytest.importorskip("torch")
    models, options = ["markov", "gru4rec", "friends", "diffnet", Linked()], {"seeds": [0], "cache": tmp_path}
    for _ in range(2):  # the second time, with stored fits
        results = evaluate(split, models, neural={"preset": "small", "epochs": 1, "width": 8}, **options)
        assert [run.provenance["reads_friends"] for run in results.runs] == [False, False, True, True, True]
        for run in tmp_path.glob("store/runs/*"):
            run.unlink()


class Odds:
    """Popularity, and then `combine` over the batch."""

    deterministic = True

    def __init__(self, combine):
        self.combine = combine

    def fit(self, train, *, seed, validate):
        self.odds = np.bincount(train.items, minlength=train.n_items) + 1.0

    def score(self, queries):
        return self.combine(self.odds[queries.items], queries)


def among_siblings(odds, queries):
    rivals = np.bincount(queries.users, odds)[queries.users] - odds
    return odds / (odds + np.where(rivals > 0, rivals, 30))


def test_sibling_rows_never_meet_in_a_batch_and_check_model_brings_them_together(plain):
    models = {"honest": Odds(lambda odds, _: odds / (odds + 30)), "cheat": Odds(among_siblings)}
    results = evaluate(rv.Click(holdout="last", negatives=3).split(plain), models)
    assert value(results, "auc", "cheat") == value(results, "auc", "honest")
    with pytest.raises(rv.InputError, match="in another batch"):
        rv.check_model(Odds(among_siblings), task="click")


def test_a_click_score_that_depends_on_the_batch_or_on_chance_is_refused(click_split):
    with pytest.raises(rv.InputError, match="another score in a batch than alone"):
        evaluate(click_split, [Odds(lambda odds, _: expit(odds - odds.mean()))])
    rng = np.random.default_rng(0)
    with pytest.raises(rv.InputError, match="draw no random numbers"):
        evaluate(click_split, [Odds(lambda odds, _: rng.random(len(odds)))])


def test_a_batch_never_holds_two_queries_of_one_user(by_time):
    class Reader(Markov):
        def score(self, queries):
            assert len(set(queries.users)) == len(queries)
            return super().score(queries)

    assert len(evaluate(by_time, [Reader()]).user_ids) < len(by_time.test)


def test_an_auc_clearly_under_one_half_draws_a_warning(plain):
    results = evaluate(
        rv.Click(holdout="last").split(plain), {"flipped": Odds(lambda odds, _: 1 / odds), "flat": "constant"}
    )
    assert "The AUC of flipped is clearly under one half" in " ".join(results.warnings)
