"""Nothing that a model sees happened at or after the moment that it predicts."""

import numpy as np
import pandas as pd
import pytest
from helpers import evaluate, log
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import receval_nb as rv

START, END = 80, 100
COLUMNS = ["kind", "shop", "price"]
SMALL = {"min_user_events": 2, "min_item_events": 2}


def random_log(rng, events=500):
    """Few times, so that many events tie; and some users who arrive late."""
    frame = pd.DataFrame({"user": rng.integers(30, size=events), "item": rng.integers(60, size=events)})
    frame["timestamp"] = rng.integers(np.where(frame["user"] < 25, 0, START), END)
    frame["label"] = rng.integers(2, size=events)
    frame = with_random_columns(frame, rng)
    links = pd.DataFrame(rng.integers(0, [30, 30, END], (80, 3)), columns=["user", "friend", "timestamp"])
    return frame, links


def with_random_columns(frame, rng):
    """Categories that come and go with time, so that some are new to training; and numbers with gaps."""
    shops = "shop " + (frame["timestamp"] // 15 + rng.integers(3, size=len(frame))).astype(str)
    prices = np.where(rng.random(len(frame)) < 0.1, np.nan, rng.integers(9, size=len(frame)))
    return frame.assign(kind=rng.choice(["view", "buy"], len(frame)), shop=shops, price=prices)


def listed(columns, row=slice(None)):
    return {name: repr(list(values[row])) for name, values in columns.items()}


def changed_from(moment, frame, links, rng):
    """Events and links from this moment on are dropped, or get other users, items, labels and later times."""
    later = frame["timestamp"] >= moment
    other = random_log(rng, later.sum())[0].assign(timestamp=rng.integers(moment, END + 5, later.sum()))
    # Whoever had an event at that very moment still has one then, so that their query is still asked.
    kept = frame[frame["timestamp"] == moment].assign(item=lambda rows: rng.integers(60, size=len(rows)))
    kept = with_random_columns(kept, rng)
    moved = links.assign(
        friend=np.where(links["timestamp"] >= moment, rng.permutation(links["friend"]), links["friend"])
    )
    return pd.concat([frame[~later], kept, other[len(other) // 4 :]]), moved


def training(split):
    train, users, items = split.train, np.asarray(split.train.user_ids), np.asarray(split.train.item_ids)
    trained = set(train.users)
    links = {(users[user], users[friend]) for user, friend in train.friends if {user, friend} <= trained}
    rows = [] if train.rows is None else [*inputs(split, train.rows), list(items[train.rows.items]), list(train.labels)]
    return (
        list(users[train.users]),
        list(items[train.items]),
        list(train.times),
        links,
        rows,
        listed(train.event_columns),
    )


def inputs(split, queries):
    users, items = np.asarray(split.train.user_ids), np.asarray(split.train.item_ids)
    friends = queries.friend_events()
    for row in range(len(queries)):
        own = friends.query == row
        seen = sorted(zip(users[friends.friend[own]], items[friends.item[own]], friends.time[own], strict=True))
        skipped = [] if queries.skipped is None else list(items[queries.skipped[row]])
        history = (
            list(items[queries.sequences[row]]),
            list(queries.sequence_times[row]),
            listed(queries.history_columns, row),
        )
        yield users[queries.users[row]], queries.times[row], history, skipped, seen


def inputs_by_target(split):
    """Each test query's input, by its user and its target's time."""
    queries, found = split.test.queries, {}
    if split.train.task == "ranking":
        sizes = split.test.all_targets.lengths
        target_times = iter(split.scored_times[np.cumsum(sizes) - sizes])
    for given_to_model in inputs(split, queries):
        user, time = given_to_model[:2]
        found[user, time if split.train.task == "click" else next(target_times)] = given_to_model
    return found


PROTOCOLS = {
    "ranking": (rv.NextItem(test_from=START, **SMALL), False),
    "new items ranked": (rv.NextItem(test_from=START, min_user_events=2, new_items="rank"), False),
    "new items missed": (rv.NextItem(test_from=START, new_items="miss", **SMALL), False),
    "purchases": (rv.NextItem(test_from=START, predict={"kind": "buy"}, **SMALL), False),
    "sampled clicks": (rv.Click(test_from=START, **SMALL), False),
    "labelled clicks": (rv.Click(test_from=START), True),
}


@pytest.mark.filterwarnings("ignore::receval_nb.DataWarning")
@pytest.mark.parametrize("name", PROTOCOLS)
@settings(max_examples=12)
@given(seed=st.integers(0, 10**6), moment=st.integers(START, END - 1))
def test_changing_events_from_a_target_s_time_on_changes_nothing_that_its_model_is_given(name, seed, moment):
    protocol, is_labelled = PROTOCOLS[name]
    rng = np.random.default_rng(seed)
    frame, links = random_log(rng)
    first, second = (
        protocol.split(
            rv.read_log(events if is_labelled else events.drop(columns="label"), friends=friends, event_columns=COLUMNS)
        )
        for events, friends in ((frame, links), changed_from(moment, frame, links, rng))
    )
    assert training(first) == training(second) and first.first_fit.fingerprint == second.first_fit.fingerprint
    before, after = inputs_by_target(first), inputs_by_target(second)
    assert {key for key in before if key[1] < moment} == {key for key in after if key[1] < moment}
    shared = [key for key in before if key[1] <= moment and key in after]
    assume(shared or name != "purchases")  # all purchases of that moment may have become views
    assert shared and all(before[key] == after[key] for key in shared)


@pytest.mark.filterwarnings("ignore::receval_nb.DataWarning")
@settings(max_examples=12)
@given(seed=st.integers(0, 10**6))
def test_a_ranked_item_has_had_an_event_before_the_target(seed):
    rng = np.random.default_rng(seed)
    frame = random_log(rng)[0].drop(columns="label")
    frame["item"] += np.where(frame["timestamp"] >= START, rng.integers(2, size=len(frame)) * 30, 0)
    split = rv.NextItem(test_from=START, new_items="rank", hide_seen=False).split(rv.read_log(frame))
    arrivals = frame.groupby(frame["item"].astype(str))["timestamp"].min()[split.train.item_ids].to_numpy()
    times = np.array([time for _, time in inputs_by_target(split)])

    ranks = evaluate(split, ["popularity"]).runs[0].outcome

    assert arrivals.max() > times.min()
    assert list(ranks.candidates) == [(arrivals < time).sum() for time in times]
    assert (arrivals[ranks.top_items] < times[:, None]).all()


def test_leave_one_out_fails_that_comparison():
    rng = np.random.default_rng(0)
    frame, links = random_log(rng)
    logs = frame, changed_from(90, frame, links, rng)[0]
    first, second = (rv.NextItem(holdout="last").split(rv.read_log(each.drop(columns="label"))) for each in logs)
    assert training(first) != training(second)


@pytest.mark.parametrize(("repeats", "is_hidden"), [(0.0, True), (0.3, False)])
def test_repeats_in_training_decide_whether_seen_items_are_hidden(world, repeats, is_hidden):
    events = world.events.copy()
    again = np.random.default_rng(0).random(len(events)) < repeats
    events.loc[again, "item"] = events.groupby("user")["item"].transform("first")[again]
    split = rv.NextItem().split(rv.read_log(events))
    assert split.protocol.hide_seen is split.first_fit.protocol.hide_seen is is_hidden
    assert (split.test.seen is not None) is is_hidden and "% of the training events repeat" in split.study.design
    assert rv.NextItem(hide_seen=not is_hidden).split(rv.read_log(events)).protocol.hide_seen is not is_hidden


def test_cold_users_draw_no_warning():
    frame = random_log(np.random.default_rng(0))[0].drop(columns="label")
    split = rv.NextItem(test_from=START, hide_seen=False).split(rv.read_log(frame))
    assert split.facts["cold_users"] >= 5 and not split.study.origin.warnings


@pytest.mark.parametrize("protocol", [rv.NextItem, rv.Click])
@pytest.mark.parametrize("clock", ["one time", "three times", "few events", "one user after another"])
def test_a_log_that_is_too_small_or_too_tied_is_refused_with_the_remedy(world, protocol, clock):
    events = world.events
    place = events.groupby("user").cumcount()
    data = {
        "one time": lambda: rv.read_log(events.assign(timestamp=5)),
        "three times": lambda: rv.read_log(events.assign(timestamp=place.clip(upper=2))),
        "few events": lambda: log("u: a b c d e; v: a b c d e"),
        "one user after another": lambda: rv.read_log(events.assign(timestamp=events["user"].astype(int))),
    }[clock]()
    with pytest.raises(rv.InputError, match="holdout='last'"):
        protocol().split(data)


def test_a_log_without_times_and_the_named_protocols_keep_their_splits(world, data):
    ordered = rv.read_log(world.events[["user", "item"]], layout="ordered")
    assert rv.NextItem().split(ordered).fingerprint == rv.NextItem(holdout="last").split(ordered).fingerprint
    for name in ("s3rec", "bsarec", "recbole", "time_to_split"):
        split = rv.NextItem.like(name).split(data)
        assert not split.first_fit and len(split.test) == split.facts["test_users"] == split.facts["targets"]
