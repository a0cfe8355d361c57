"""What becomes of test events on items that training lacks."""

import numpy as np
import pandas as pd
import pytest
from helpers import Fixed, evaluate, log, split_under, value

import receval_nb as rv
from receval_nb.scoring import loop

pytestmark = pytest.mark.filterwarnings("ignore::receval_nb.DataWarning")
LEAKS = 4
HAND = "u: a b@8 n@10 c@12; v: b c@2 a@8 n@11; w: c a@10 m@10"


def by_hand(new_items, **options):
    shared = {"test_from": 10, "validation_from": 8, "min_item_events": 1, "hide_seen": False, "cutoffs": [1]}
    return rv.NextItem(new_items=new_items, **shared | options).split(log(HAND))


@pytest.mark.parametrize(
    ("new_items", "best", "recalls"),
    [
        ("drop", "c", {"u": 1, "w": 0}),
        ("miss", "c", {"u": 1 / 2, "v": 0, "w": 0}),
        ("miss", "a", {"u": 0, "v": 0, "w": 1 / 2}),
        ("rank", "n", {"u": 0, "v": 1, "w": 1 / 3}),  # at w's time, n has not come, and a, b and c tie
    ],
)
def test_each_rule_by_hand(new_items, best, recalls):
    table = evaluate(by_hand(new_items), [Fixed({best: 1})]).per_user("recall@1")
    assert dict(zip(table["user"], table["recall@1"], strict=True)) == pytest.approx(recalls)


def test_a_miss_is_in_no_history_and_changes_no_training():
    missed, dropped = by_hand("miss"), by_hand("drop")
    assert missed.training_hash == dropped.training_hash
    assert [list(missed.train.item_ids[missed.test.queries.sequences[row]]) for row in (0, 1)] == [["a", "b"]] * 2
    experiment = rv.Experiment(None, missed, ["popularity"])
    assert list(experiment.inspect("w").targets["item"]) == ["a", "m"]


def stream(seed=0):
    """Items arrive over time, and each user chooses among the newest items of one genre."""
    rng = np.random.default_rng(seed)
    times = np.arange(3000)
    users = rng.integers(400, size=len(times))
    items = 8 * (times // 200 + rng.integers(4, size=len(times))) + users % 8
    events = pd.DataFrame({"user": users, "item": items, "timestamp": times + 2})
    return rv.read_log(events, attributes={item: [item % 8] for item in range(items.max() + 1)})


class Untrained:
    """It favours whatever training lacks; or, with a list of `items`, those of them alone."""

    deterministic = True

    def __init__(self, items=None):
        self.items = items

    def fit(self, train, *, seed, validate):
        self.scores = 1.0 * (np.bincount(train.items, minlength=train.n_items) == 0)
        if self.items is not None:
            self.scores *= train.item_ids.isin(self.items)

    def score(self, queries):
        return queries.pick(self.scores)


def test_content_finds_new_items_and_an_item_earns_nothing_before_its_first_event():
    data = stream()
    split = rv.NextItem(new_items="rank", cutoffs=[20], hide_seen=True).split(data)
    latest = data.events.groupby("item")["timestamp"].min().idxmax()
    results = evaluate(
        split, {"content": {"model": "content_rules", "prior": 3.0}, "rules": "sequential_rules", "lacks": Untrained()}
    )
    on_new = results.where(results.trait("cold_item"))
    assert value(on_new, "recall@20", "content") > 0.1 > value(on_new, "recall@20", "rules")
    assert rv.Report(results).checklist()["status"][LEAKS] == "holds"

    # Until the last item has come, knowing it is worth as much as knowing nothing.
    is_before = split.scored_times <= data.events.query("item == @latest")["timestamp"].min()
    early = evaluate(split, {"knows": Untrained([latest]), "flat": Untrained([])}).where(is_before)
    assert is_before.sum() > 100
    assert np.array_equal(early.values("knows", "mrr"), early.values("flat", "mrr"))


def test_a_catalogue_that_holds_an_item_before_its_first_event_is_a_leak():
    split = rv.NextItem(filter_on="all", min_user_events=1, min_item_events=1).split(stream())
    checklist = rv.Report(evaluate(split, ["popularity", Untrained()])).checklist()
    assert checklist["status"][LEAKS] == "concern"
    assert "before their first event" in checklist["answer"][LEAKS]


def test_ranking_rare_items_of_a_log_that_came_filtered_is_a_leak():
    rng = np.random.default_rng(0)
    events = pd.DataFrame({"user": rng.integers(200, size=3000), "item": rng.integers(700, size=3000)})
    events["timestamp"] = np.arange(len(events)) + 2
    filtered = events[events.groupby("item")["user"].transform("size") >= 5]

    def status(frame, **options):
        split = rv.NextItem(**options).split(rv.read_log(frame))
        return rv.Report(evaluate(split, ["popularity", "markov"])).checklist()["status"][LEAKS]

    assert status(filtered, new_items="rank") == status(filtered, min_item_events=2) == "concern"
    assert (status(filtered), status(events, new_items="rank")) == ("not checked", "holds")


class Vectors:
    deterministic = True

    def fit(self, train, *, seed, validate):
        self.items = np.random.default_rng(0).normal(size=(train.n_items, 4)).astype(np.float32)

    def item_vectors(self):
        return self.items

    def query_vectors(self, queries):
        return self.items[queries.history[:, -1]]


class Lists(Vectors):
    def recommend(self, queries, k):
        return np.argsort(-self.query_vectors(queries) @ self.items.T, axis=1)[:, :k]


@pytest.mark.parametrize("new_items", ["miss", "rank"])
def test_every_way_of_ranking_follows_the_rule(new_items, tmp_path, monkeypatch):
    split = rv.NextItem(new_items=new_items, hide_seen=True).split(stream())
    models = {"vectors": Vectors(), "lists": Lists(), "parts": "markov"}
    dense = evaluate(split, models)
    expected = dense.values("vectors", "ndcg@10")
    assert dense.values("lists", "ndcg@10") == pytest.approx(expected)

    split.export(tmp_path)
    queries = pd.read_csv(tmp_path / "test_queries.csv")["query"].to_numpy()
    (model := Vectors()).fit(split.train, seed=0, validate=None)
    scores = model.query_vectors(split.test.queries) @ model.items.T
    table = pd.DataFrame(scores, queries, split.train.item_ids).stack().rename_axis(["query", "item"])
    from_file = rv.score(tmp_path, {"file": table.reset_index(name="score")})
    assert value(from_file, "ndcg@10") == pytest.approx(expected.mean())

    monkeypatch.setattr(loop, "LARGE_CATALOGUE", 1)
    assert evaluate(split, models).summary().equals(dense.summary())


@pytest.mark.parametrize("new_items", ["miss", "rank"])
@pytest.mark.parametrize("options", [{"negatives": 20}, {"rerank": "popularity", "metric": "ndcg@10"}])
def test_candidates_follow_the_rule_and_the_report_verifies(new_items, options, tmp_path):
    data = stream()
    split = split_under(rv.NextItem(new_items=new_items, **options), data)
    arrivals = data.events.groupby("item")["timestamp"].min()[split.train.item_ids].to_numpy()
    assert (arrivals[split.test.queries.candidates] < split.scored_times[:, None]).all()
    rv.Experiment(data, split, ["markov"], periods=2).report().save(tmp_path)
    assert rv.verify(tmp_path)


@pytest.mark.parametrize("options", [{"holdout": "last"}, {"filter_on": "all"}, {"min_item_events": 5}])
def test_what_contradicts_the_rule_is_refused(options):
    with pytest.raises(rv.InputError, match="new_items"):
        rv.NextItem(new_items="rank", **options).split(stream())
