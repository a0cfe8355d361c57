from collections import Counter

import numpy as np
import pandas as pd
import pytest
from helpers import ONE_FIT, Fixed, evaluate, log, names, unfiltered, value

import receval_nb as rv


def test_the_last_event_is_test_and_the_one_before_is_validation():
    split = unfiltered().split(log("u: d@4 a@1 c@3 b@2"))
    assert names(split, split.train.items) == ["a", "b"]
    assert names(split, split.validation.targets[0]) == ["c"]
    assert names(split, split.test.targets[0]) == ["d"]
    assert names(split, split.test.queries.history[0]) == ["a", "b", "c"]
    assert split.test.queries.times.tolist() == [3]


def test_filtering_until_stable_goes_further_than_one_pass():
    # z is rare, so u3 falls under two events; that leaves c with one, and then u2 with one.
    data = log("u0: a b; u1: a b; u2: a c; u3: c z")
    kept = {
        rule: rv.NextItem(holdout="last", min_user_events=2, min_item_events=2, filtering=rule).split(data)
        for rule in ("stable", "once")
    }
    assert list(kept["stable"].train.user_ids) == ["u0", "u1"]
    assert list(kept["once"].train.user_ids) == ["u0", "u1", "u2"]


def test_repeated_rows_are_dropped_and_counted():
    steps = unfiltered().split(log("u: a@1 a@1 a@2 b@3")).study.origin.steps
    assert [step.events for step in steps] == [4, 3]


def test_tied_times_follow_the_file_or_a_fair_shuffle_but_never_the_ids():
    data = log("u: 30@1 10@1 20@1")
    by_file = unfiltered(ties="file").split(data)
    assert names(by_file, by_file.test.targets[0]) == ["20"] and by_file.facts["tied_targets"] == 1
    splits = [unfiltered(seed=seed).split(data) for seed in range(300)]
    targets = Counter(names(split, split.test.targets[0])[0] for split in splits)
    assert all(70 < targets[item] < 130 for item in ("10", "20", "30"))


@pytest.mark.parametrize(
    "protocol",
    [rv.NextItem(), rv.NextItem(ties="group", negatives=20), rv.NextItem(holdout="time"), rv.Click()],
    ids=lambda p: p.describe()[-9:],
)
def test_shuffling_the_rows_changes_no_number(world, protocol):
    events = world.events.assign(timestamp=world.events["timestamp"] // 500_000 * 500_000)
    summaries = []
    for state in (0, 1):
        data = rv.read_log(
            events.sample(frac=1, random_state=state), friends=world.friends.sample(frac=1, random_state=state)
        )
        split = protocol.split(data)
        results = evaluate(split, ["random", "popularity", "markov", "item_knn", "svd", "friends"], seeds=[0, 1])
        summaries.append((split.fingerprint, results.summary().to_csv()))
    assert summaries[0] == summaries[1]


def test_grouped_ties_are_predicted_together():
    split = unfiltered(ties="group").split(log("u: a@1 b@1 c@2 d@3 e@3; v: a@1 f@1"))
    assert names(split, split.test.targets[0]) == ["d", "e"]
    assert names(split, split.validation.targets[0]) == ["c"]
    assert (len(split.test), split.facts["skipped_users"], split.facts["tied_targets"]) == (1, 1, 0)
    results = evaluate(split, {"m": Fixed({"d": 3, "f": 2, "e": 1})})  # ranks 1 and 3
    assert [value(results, m) for m in ("recall@2", "mrr@2", "ndcg@3")] == pytest.approx([0.5, 1, 1.5 / 1.630930])


def test_a_repeated_target_is_spared_and_reported():
    split = unfiltered(repeats="spare").split(log("u: a b a; v: c"))
    assert value(evaluate(split, {"m": Fixed({"a": 0.9, "b": 0.8, "c": 0.1})}), "mrr@10") == 1
    assert split.facts["repeated_targets"] == 1
    assert "repeat an item" in split.study.origin.warnings[0]


@pytest.mark.parametrize(("hide", "expected", "words"), [(True, 1, "except those"), (False, 1 / 3, "including those")])
def test_one_rule_hides_seen_items_for_all_models(hide, expected, words):
    protocol = unfiltered(hide_seen=hide, context=1)
    results = evaluate(protocol.split(log("u: a b c")), {"m": Fixed({"a": 0.9, "b": 0.8, "c": 0.1})})
    assert value(results, "mrr@10") == pytest.approx(expected) and words in str(protocol)


def test_an_item_called_0_is_not_padding():
    split = unfiltered(hide_seen=False).split(log("u: 0 5 0; v: 5 0"))
    queries = split.test.queries
    assert queries.lengths.tolist() == [2, 1] and queries.history.tolist() == [[0, 1], [2, 1]]
    assert value(evaluate(split, {"m": Fixed({"0": 1})}), "recall@1") == 1


def test_a_user_with_nothing_held_out_is_skipped_and_reported():
    split = unfiltered().split(log("u1: a b; u2: a"))
    assert value(evaluate(split, {"m": Fixed({"b": 1})}), "recall@1") == 1
    assert split.facts["skipped_users"] == 1


def test_training_on_the_future_is_reported():
    split = unfiltered().split(log("u1: a@1 x@2; u2: x@5 b@6; u3: x@7 c@8"))
    assert Counter(names(split, split.train.items)) == {"x": 2, "a": 1}
    assert split.facts["most_later_training_events"] == 2
    assert split.facts["later_training_share"] == pytest.approx((2 + 1 + 0) / 9)


def test_a_time_split_trains_on_the_past_alone():
    data = log("u: a@1 b@2 c@7 d@9 e@10; v: a@3 b@4 c@5 d@6 e@8")
    split = unfiltered(holdout="time", test_share=0.2, validation_share=0.2, filter_on="all", **ONE_FIT).split(data)
    assert split.train.times.max() == 6 and split.facts["later_training_share"] == 0
    assert names(split, split.validation.targets.flat) == ["c", "e"]
    assert names(split, split.test.targets.flat) == ["e"]
    assert names(split, split.test.queries.history[0]) == ["a", "b", "c", "d"]


@pytest.mark.parametrize("sampling", ["uniform", "popularity"])
def test_negatives_are_distinct_and_never_the_users_own(sampling):
    data = log("u: a b c; v: d; w: e")
    for seed in range(10):
        split = unfiltered(negatives=2, sampling=sampling, seed=seed).split(data)
        assert names(split, split.test.queries.candidates[0]) == ["c", "d", "e"]
    assert value(evaluate(split, {"m": Fixed({"c": 0.5, "d": 0.9, "e": 0.1})}), "mrr@10") == 0.5
    with pytest.raises(rv.InputError, match="at most 2 items that can be drawn"):
        unfiltered(negatives=3, sampling=sampling).split(data)


def test_sampled_metrics_have_their_expected_value_and_say_that_they_are_sampled():
    data = log("; ".join(f"u{i}: h t" for i in range(2000)) + "; a: a; b: b; c: c; d: d")
    model = {"m": Fixed({"a": 2, "t": 1})}  # the target is second of five
    assert value(evaluate(unfiltered().split(data), model), "recall@1") == 0
    sampled = evaluate(unfiltered(negatives=1).split(data), model)
    assert value(sampled, "recall@1") == pytest.approx(0.75, abs=0.03)
    assert "sampled Recall@10" in repr(rv.Report(sampled).finding())


def test_popularity_negatives_follow_the_training_counts():
    data = log(
        "; ".join(f"u{i}: h t" for i in range(2000)) + "; " + "; ".join(f"v{i}: {'ab'[i % 4 > 0]}" for i in range(400))
    )
    split = unfiltered(negatives=1, sampling="popularity").split(data)
    drawn = Counter(names(split, split.test.queries.candidates.ravel()))
    assert drawn["b"] / 2000 == pytest.approx(0.75, abs=0.03)


def test_sampled_groups_of_different_sizes_count_each_candidate_once():
    split = unfiltered(ties="group", negatives=1).split(log("u: a@1 b@2 c@2; v: a@1 b@2; w: d; x: e"))
    outcome = evaluate(split, {"m": Fixed({})}).runs[0].outcome
    assert outcome.candidates.tolist() == [3, 2] and outcome.tied.tolist() == [2, 2, 1]


def test_a_supplied_split_is_used_as_it_is():
    train, test = log("u: a b c; v: a b").events, log("u: d@8 e@9; v: c@9; w: a@9").events
    split = rv.NextItem().split(rv.read_log({"test": test, "train": train}))
    assert [names(split, split.test.targets[i]) for i in range(2)] == [["d", "e"], ["c"]]
    assert names(split, split.validation.targets.flat) == ["c", "b"]
    assert "1 supplied test event could not be scored" in split.study.origin.warnings[0]
    in_one = rv.read_log(pd.concat([train.assign(fold="Train"), test.assign(fold="test")]), part="fold")
    assert rv.NextItem().split(in_one).fingerprint == split.fingerprint
    with pytest.raises(rv.InputError, match="already split"):
        rv.NextItem(holdout="time").split(in_one)


def test_a_leaky_supplied_split_draws_warnings():
    data = rv.read_log({"train": log("u: a b c; v: a@5 b@6").events, "test": log("u: c@3; v: c@1").events})
    said = " ".join(rv.NextItem().split(data).study.origin.warnings)
    assert "1 row in more than one part" in said and "For 1 user" in said


def test_friends_events_come_from_training_before_the_query_and_after_the_link():
    links = pd.DataFrame({"user": "u", "friend": ["f", "g", "late"], "timestamp": [1, 1, 9]})
    text = "u: a@1 b@5 c@20; f: p@2 q@3 r@5 s@6 y@7 z@8; g: w@1 y@2 z@3; late: k@1 y@2 z@3"
    split = unfiltered().split(log(text, friends=links))
    query = split.test.queries.take(split.test.queries.users == split.train.user_ids.get_loc("u"))
    assert names(split, query.friend_events().item) == ["p", "q", "w"]
    assert names(split, query.friend_events(per_friend=1).item) == ["q", "w"]
    assert names(split, query.friend_events(max_friends=1).item) == ["p", "q"]


def test_what_models_get_holds_no_test_answer():
    split = unfiltered().split(log("u: a b c secret; v: a b c secret"))
    secret = split.train.item_ids.get_loc("secret")
    for queries in (split.validation.queries, split.test.queries):
        assert secret not in np.concatenate([queries.sequences.values, queries.friend_index.items, split.train.items])
    with pytest.raises(ValueError, match="read-only"):
        split.train.items[0] = 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"ties": "shufle"}, "Did you mean 'shuffle'"),
        ({"hide_seen": "false"}, "True or False"),
        ({"cutoffs": [0]}, "cut-off"),
        ({"metric": "auc"}, "recall@10"),
        ({"sampling": "popularity"}, "unless negatives"),
        ({"holdout": "last", "test_share": 0.2}, "no effect with holdout='last'"),
        ({"min_user_events": 500}, "No events are left"),
    ],
)
def test_bad_options_are_refused(data, options, cause):
    with pytest.raises(rv.InputError, match=cause):
        rv.NextItem(**options).split(data)
