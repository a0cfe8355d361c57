"""Repeats, time splits, the choice of targets and the query's time."""

import datetime

import numpy as np
import pandas as pd
import pytest
from helpers import ONE_FIT, evaluate, fit_one, log, names, unfiltered

import receval_nb as rv


def asked(split, part="test"):
    """Each query as "user: history > targets"."""
    held = getattr(split, part)
    return [
        f"{split.train.user_ids[user]}: {' '.join(names(split, held.queries.sequences[i]))} > "
        + " ".join(names(split, held.targets[i]))
        for i, user in enumerate(held.queries.users)
    ]


def test_repeated_targets_are_left_out_and_counted_in_both_parts():
    data = log("u: a b a c; v: a b c b; w: a b c@5 a@9 d@9")
    split = unfiltered(ties="group").split(data)
    assert asked(split) == ["u: a b a > c", "w: a b c > d"]
    assert asked(split, "validation") == ["v: a b > c", "w: a b > c"]
    assert (split.facts["repeated_targets"], split.facts["targets"], split.facts["dropped_queries"]) == (2, 4, 1)
    assert any("showing seen items suits this data better" in each for each in split.study.origin.warnings)
    for other in ({"repeats": "spare"}, {"hide_seen": False}):
        assert asked(unfiltered(ties="group", **other).split(data))[1:] == ["v: a b c > b", "w: a b c > a d"]
    with pytest.raises(rv.InputError, match="Set hide_seen to False"):
        unfiltered().split(log("u: a b a"))


# Training is up to 9, validation is 10, and the test period starts at 20.
PERIODS = "u: a b r c@10 r@20 d@21; v: a b c d n@20; w: c d a@20 b@21; x: a@20 n@21 b@22 c@23; y: d@1 a@22"
BY_DATE = {"test_from": 20, "validation_share": 0.05, "min_user_events": 2, "min_item_events": 2, **ONE_FIT}


def test_a_time_split_filters_its_training_period_alone_and_counts_what_is_cold():
    split = rv.NextItem(**BY_DATE).split(log(PERIODS))
    assert list(split.train.item_ids) == ["a", "b", "c", "d"] and np.bincount(split.train.items).min() == 2
    assert asked(split) == ["u: a b c > d", "w: c d a > b", "x: a b > c", "y: d > a"]  # y does not train
    assert list(split.funnel()["events"][:3]) == [10, 1, 2]  # of all, r is rare, and n is new twice
    shares = split.audit().set_index("check")["share"]
    assert [shares["cold users"], shares["cold targets"]] == [2 / 4, 3 / 10]
    results = evaluate(split, ["popularity"])
    assert results.by("cold_user").set_index("group")["users"].to_dict() == {"False": 2, "True": 2}
    assert "n" in rv.NextItem(**BY_DATE, filter_on="all").split(log(PERIODS)).train.item_ids


def test_held_out_events_change_nothing_that_a_model_trains_on(world):
    events = world.events.sort_values("timestamp", kind="stable")
    start = int(events["timestamp"].quantile(0.9))
    other = events.assign(item=events["item"].where(events["timestamp"] < start, events["item"].to_numpy()[::-1]))
    first, second = (rv.NextItem(test_from=start).split(rv.read_log(each)) for each in (events, other))
    assert first.train.item_ids.equals(second.train.item_ids)
    assert np.array_equal(first.train.items, second.train.items)


@pytest.mark.parametrize(
    ("targets", "expected"),
    [
        ("last", ["w: c d a > b", "x: a b > c"]),
        ("first", ["w: c d > a", "x: a > b"]),
        ("all", ["w: c d > a", "w: c d a > b", "x: a > b", "x: a b > c"]),
        ("together", ["w: c d > a b"]),
    ],
)
def test_which_held_out_events_are_queries(targets, expected):
    assert asked(rv.NextItem(**BY_DATE | {"targets": targets}).split(log(PERIODS)))[1:] == [*expected, "y: d > a"]


def test_test_users_who_are_absent_from_training_predict_their_last_event():
    parts = {"train": log("u: a b c; v: b c d").events, "test": log("u: d@8 e@9; s: a b c d; t: a").events}
    data = rv.read_log(parts)
    split = rv.NextItem().split(data)
    assert asked(split) == ["s: a b c > d", "u: a b c > d e"]
    assert "1 supplied test event could not be scored" in " ".join(split.study.origin.warnings)
    assert len(rv.NextItem(targets="all").split(data).test) == 5
    assert asked(rv.NextItem(targets="together").split(data)) == ["u: a b c > d e"]


@pytest.mark.parametrize("large", [False, True])
def test_each_of_a_user_s_queries_gets_its_own_rank(world, large, monkeypatch):
    data = rv.read_log(world.events.assign(timestamp=world.events["timestamp"].rank().astype(int) // 40))
    if large:
        monkeypatch.setattr("receval_nb.scoring.loop.LARGE_CATALOGUE", 1)
    split = rv.NextItem(holdout="time", targets="all", ties="group").split(data)
    found = evaluate(split, ["markov"]).runs[0].outcome
    scores = np.array(fit_one(split, "markov").score(split.test.queries))
    scores[split.test.seen.owners, split.test.seen.flat] = -1
    own = scores[split.test.targets.owners, split.test.targets.flat]
    assert np.bincount(split.test.queries.users).max() > 2 and split.test.targets.lengths.max() > 1
    assert found.above.tolist() == (scores[found.query] > own[:, None]).sum(axis=1).tolist()
    assert scores[np.arange(len(scores)), found.top_items[:, 0]].tolist() == scores.max(axis=1).tolist()


DAYS = pd.DataFrame({"user": "u", "item": list("abababab"), "timestamp": pd.date_range("2020-01-01", periods=8)})


@pytest.mark.parametrize(
    "start",
    [
        "2020-01-07",
        " 2020-01-07T02:00+02:00",
        datetime.date(2020, 1, 7),
        pd.Timestamp("2020-01-06 12:00"),
        np.datetime64("2020-01-07"),
    ],
)
def test_a_test_period_from_a_date(start):
    split = unfiltered(test_from=start, hide_seen=False).split(rv.read_log(DAYS))
    assert split.events["part"].tolist() == ["train"] * 5 + ["validation"] + ["test"] * 2
    assert "test period starts at 2020-01-07" in split.study.design


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"test_from": "07/01/2020"}, "Write a date like"),
        ({"test_from": 20200107}, "runs from 2020-01-01.*write a date as text"),
        ({"test_from": "2020-01-07", "holdout": "last"}, "is for a time split"),
        ({"test_from": "2020-01-07", "test_share": 0.2}, "Give one of them"),
    ],
)
def test_an_unusable_date_is_refused(options, said):
    with pytest.raises(rv.InputError, match=said):
        unfiltered(**options).split(rv.read_log(DAYS))


def test_the_target_s_time_moves_the_cut_of_friends_events_and_is_labelled_everywhere(tmp_path):
    friends = pd.DataFrame({"user": ["u"], "friend": ["v"]})
    data = log("u: a@1 b@2 c@9; v: d@1 e@5 f@9 a@20 b@21", friends=friends)
    last, target = (unfiltered(query_time=each).split(data) for each in ("last", "target"))
    assert (last.test.queries.times.tolist(), target.test.queries.times.tolist()) == ([2, 20], [9, 21])
    assert [names(each, each.test.queries.friend_events().item) for each in (last, target)] == [["d"], ["d", "e"]]
    report = rv.Report(evaluate(target, ["popularity", "friends"]), target)
    report.save(tmp_path)
    assert "target's time known" in report.title and "were told the time" in repr(report.finding())
    assert all("target's time" in path.read_text() for path in tmp_path.glob("*/*.tex"))
    assert all("query_time" in path.read_text() for path in tmp_path.glob("tables/*.csv"))
