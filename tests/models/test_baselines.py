"""The strong baselines, against direct solutions and cases worked by hand."""

import numpy as np
import pandas as pd
import pytest
from helpers import evaluate, fit_one, log, tune, unfiltered, validated, value

import receval_nb as rv
from receval_nb.scoring import loop


def scores(split, model):
    """By item, for the first test query."""
    return dict(zip(split.train.item_ids, fit_one(split, model).score(split.test.queries)[0], strict=True))


@pytest.mark.parametrize(("users", "items"), [(40, 120), (150, 48)])
@pytest.mark.parametrize("recency", [1.0, 0.5])
def test_ease_equals_a_ridge_regression_of_each_item_on_the_others(users, items, recency, monkeypatch):
    monkeypatch.setattr("receval_nb.models.linear._BLOCK", 16)
    split = unfiltered().split(rv.read_log(rv.simulate(users=users, items=items).events))
    chosen = split.train.counts().toarray() > 0
    assert (chosen.shape[0] < 0.8 * chosen.shape[1]) == (users < items)
    weights = np.zeros((split.train.n_items,) * 2)
    for item in range(len(weights)):
        others = np.delete(chosen, item, axis=1).astype(float)
        fitted = np.linalg.solve(others.T @ others + 5 * np.eye(len(weights) - 1), others.T @ chosen[:, item])
        weights[:, item] = np.insert(fitted, item, 0)
    queries = split.test.queries
    histories = (queries.sequences[row][::-1] for row in range(len(queries)))
    expected = [
        weights[np.unique(own)].sum(0) if recency == 1 else recency ** np.arange(len(own)) @ weights[own]
        for own in histories
    ]
    found = fit_one(split, {"model": "ease", "penalty": 5, "recency": recency}).score(queries)
    assert found == pytest.approx(np.array(expected), abs=2e-5)


def test_ease_counts_every_event_of_a_long_history_that_float32_can_hold():
    split = unfiltered(hide_seen=False).split(log(f"u: a {'b ' * 400} c {'d ' * 100} z; v: a b c d p q"))
    model = fit_one(split, {"model": "ease", "recency": 0.5})
    weights = dict(zip(split.train.item_ids, model._history(split.test.queries).toarray()[0].tolist(), strict=True))
    assert [weights[item] for item in "abcd"] == [0, 2.0**-100, 2.0**-100, 2]


def test_ease_is_left_out_of_a_large_catalogue_unless_the_study_needs_it(data):
    ease = {"model": "ease", "name": "ease", "most_items": 10}
    results = rv.Experiment(data, rv.NextItem(), ["popularity", ease]).run()
    assert results.models == ["popularity"] and "was left out. EASE needs" in results.study.origin.notes[-1]
    for entry, focus in ((ease | {"optional": False}, ""), (ease, "ease")):
        with pytest.raises(rv.InputError, match="limit is 10. Raise its most_items"):
            rv.Experiment(data, rv.NextItem(), ["popularity", entry], focus=focus)


def test_sequential_rules_by_hand():
    # Training has only v's a b c, and u's x. The query's history is x a.
    split = unfiltered().split(log("u: x a z; v: a b c p q"))
    found = scores(split, "sequential_rules")
    scale = 12**-0.5 * 12**-0.25
    assert [found[item] for item in "bcx"] == pytest.approx([scale, scale * 2**-0.5, 0], abs=1e-8)
    split = unfiltered().split(log("u: c x z; v: a b c p q"))  # c is second newest, has two events, and votes backward
    assert scores(split, "sequential_rules")["b"] == pytest.approx(0.25 / 2 * 13**-0.5 * 12**-0.25, abs=1e-8)


@pytest.mark.parametrize("items", [24, 480])
def test_sequential_rules_equal_their_definition_on_dense_and_on_sparse_logs(items):
    split = unfiltered().split(rv.read_log(rv.simulate(users=60, items=items).events))
    train, queries = split.train, split.test.queries
    rules = np.zeros((train.n_items,) * 2)
    for own in (train.items[train.users == user] for user in range(train.n_users)):
        for distance in (1, 2):
            np.add.at(rules, (own[:-distance], own[distance:]), distance**-0.5)
    assert ((rules + rules.T > 0).mean() > 0.25) == (items == 24)
    counts = np.bincount(train.items, minlength=train.n_items) + 11
    rules = (rules + 0.25 * rules.T) / counts[:, None] ** 0.5 / counts**0.25
    expected = [rules[own[-1]] + rules[own[-2]] / 2 for own in map(queries.sequences.__getitem__, range(len(queries)))]
    model = fit_one(split, {"model": "sequential_rules", "reach": 2})
    assert model.score(queries) == pytest.approx(np.array(expected), abs=1e-8)
    shared, own = model.score_parts(queries)
    assert np.array_equal(shared + own.toarray(), model.score(queries))


def test_session_knn_by_hand():
    # The history a b weighs b 1 and a 1/2. v shares both; w shares only a, a step back; u is no neighbour of itself.
    split = unfiltered().split(log("u: a b z; v: a b c p q; w: a d p q; y: e f p q"))
    found = scores(split, {"model": "session_knn", "length": 2})
    assert [found[item] for item in "acde"] == pytest.approx([1.75, 1.5, 0.25, 0], abs=1e-8)
    assert scores(split, {"model": "session_knn", "length": 2, "neighbours": 1})["d"] < 1e-8


@pytest.mark.parametrize("negatives", [None, 20])
def test_recent_popularity_counts_strictly_earlier_events_alone(world, negatives):
    split = rv.NextItem(holdout="last", negatives=negatives).split(
        rv.read_log(world.events.assign(timestamp=world.events["timestamp"].rank().astype(int) // 40))
    )
    train, queries = split.train, split.test.queries
    ages = queries.times[:, None] - train.times
    weights = (ages > 0) * 0.5 ** (np.abs(ages) / (0.1 * np.ptp(np.quantile(train.times, [0.01, 0.99]))))
    expected = np.array([np.bincount(train.items, row, train.n_items) for row in weights])
    assert (ages == 0).any() and (ages < 0).any()
    assert fit_one(split, {"model": "recent_popularity", "half_life": 0.1}).score(queries) == pytest.approx(
        queries.pick(expected)
    )


@pytest.mark.parametrize("name", ["ease", "sequential_rules", "session_knn", "recent_popularity"])
@pytest.mark.parametrize("task", ["ranking", "click"])
def test_they_keep_the_interface(name, task):
    assert "independence from the batch" in rv.check_model(name, task=task)


def test_one_very_long_history_is_cut_where_the_work_would_grow_with_its_square():
    friends = pd.DataFrame({"user": ["u"], "friend": ["v"]})
    split = unfiltered().split(log("u: a@8 b@9 z@10; v: old a b c p q", friends=friends))
    for model in ("friends", "item_knn"):
        whole, cut = (scores(split, {"model": model, "longest": longest}) for longest in (None, 3))
        assert whole["old"] > 0.5 and whole["old"] > 2 * cut["old"] and cut["c"] > 0.5


def test_cheap_baselines_tune_the_options_that_were_left_open_starting_from_the_defaults(data):
    grid = {"model": "svd", "grid": {"factors": [2, 4]}}
    models = ["popularity", "ease", "sequential_rules", {"model": "session_knn", "length": 5}, grid]
    tuning = rv.Experiment(data, rv.NextItem(), models, seeds=[0]).run().tuning
    assert tuning.trials["model"].value_counts().to_dict() == dict.fromkeys(
        ["ease", "sequential_rules", "session_knn(length=5)"], 1 + 12
    )
    assert list(tuning.spaces["session_knn(length=5)"]) == ["neighbours"]
    assert tuning.trials.query("trial == 1")["options"].iloc[0] == {"penalty": 300.0, "recency": 1.0}
    one = tune(rv.NextItem().split(data), ["ease", {"model": "svd", "search": "default"}], trials=2, search="none")
    assert list(one.chosen) == ["svd"]


def test_tuned_ease_fits_once_for_each_penalty_and_sharing_changes_no_score(data, monkeypatch):
    fitted, fit = [], loop.fit
    monkeypatch.setattr(loop, "fit", lambda *given: fitted.append(given[2].penalty) or fit(*given))
    split = rv.NextItem().split(data)
    trials = rv.Experiment(data, split, ["ease"]).run().tuning.trials
    assert sorted(fitted[:-1]) == [50, 300, 1500]
    for row in trials.iloc[[1, 5, 12]].itertuples():
        assert value(validated(split, [{"model": "ease", **row.options}]), "recall@10") == row.validation


@pytest.mark.parametrize("seed", range(4))
def test_a_setting_replaces_the_default_only_if_it_gains_more_than_its_standard_error(seed):
    split = rv.NextItem().split(rv.read_log(rv.simulate(users=150, items=160, seed=seed).events))
    tuning = tune(split, ["sequential_rules"], trials=12)
    default, best = tuning.trials["options"][[0, tuning.trials["validation"].idxmax()]]
    both = {"default": {"model": "sequential_rules", **default}, "best": {"model": "sequential_rules", **best}}
    by_user = validated(split, both).per_user("recall@10").pivot(index="user", columns="model")
    gains = by_user["recall@10", "best"] - by_user["recall@10", "default"]
    assert tuning.chosen["sequential_rules"] == (best if gains.mean() > gains.sem() else default)


def test_random_scores_by_its_expected_value(split):
    results = evaluate(split, ["random", "markov"])
    candidates = split.train.n_items - split.test.queries.history_counts().sign().sum(axis=1)
    assert value(results, "recall@10") == pytest.approx(np.mean(10 / candidates)) and len(results.of("random")) == 1
    assert set(results.beyond_accuracy()["model"]) == {"markov"}
