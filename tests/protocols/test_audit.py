"""Each check fires on a planted fault, and none does on clean data."""

import numpy as np
import pandas as pd
import pytest
from helpers import evaluate

import receval_nb as rv

pytestmark = pytest.mark.filterwarnings("ignore:The friend graph")


def clean():
    """Sixty users in six circles. At each of ten shared times, each takes a new item of their circle's twelve."""
    rng = np.random.default_rng(0)
    rows = [(u, u % 6 * 12 + i, 1000 + t) for u in range(60) for t, i in enumerate(rng.permutation(12)[:10])]
    links = [(u, (u + step) % 60, 900) for u in range(60) for step in (6, 12)]
    return pd.DataFrame(rows, columns=["user", "item", "timestamp"]), pd.DataFrame(
        links, columns=["user", "friend", "timestamp"]
    )


def flagged(events, friends, protocol=rv.NextItem, **options):
    data = rv.read_log(events, friends=friends)
    table = (
        protocol(**{"holdout": "last" if data.parts is None else "given"} | options, min_item_events=1)
        .split(data)
        .audit()
    )
    found = table[table["status"].isin(["warning", "caution"])]
    assert (found["advice"] != "").all()
    return dict(zip(found["check"], found["share"], strict=True))


def at(events, time, users):
    return (events["timestamp"] == time) & (events["user"] < users)


@pytest.mark.parametrize("protocol", [rv.NextItem, rv.Click])
@pytest.mark.parametrize("ties", ["shuffle", "file"])
def test_clean_data_passes(protocol, ties):
    assert flagged(*clean(), protocol, ties=ties) == {}


@pytest.mark.parametrize("protocol", [rv.NextItem, rv.Click])
def test_faults_in_the_targets(protocol):
    events, friends = clean()
    late = events.assign(timestamp=events["timestamp"] + 100 * (events["user"] < 15))
    # Three quarters of the targets precede a quarter of the training events.
    assert flagged(late, friends, protocol) == {"training events later than test events": 0.75 * 0.25}

    repeated, cold, tied = events.copy(), events.copy(), events.copy()
    repeated.loc[at(events, 1009, 6), "item"] = events.loc[at(events, 1000, 6), "item"].to_numpy()
    assert flagged(repeated, friends, protocol) == {"targets already in the history": 0.1}
    cold.loc[at(events, 1009, 3), "item"] = 999
    assert flagged(cold, friends, protocol) == {"cold targets": 0.05}
    tied.loc[at(events, 1009, 12), "timestamp"] = 1008
    assert flagged(tied, friends, protocol) == {"targets tied in time with the input": 0.2}


@pytest.mark.parametrize("rising", [True, False])
def test_ties_in_the_order_of_item_ids(rising):
    events, friends = clean()
    events["timestamp"] = events["timestamp"].clip(lower=1006)
    ordered = events.sort_values(["timestamp", "item"], ascending=[True, rising])
    assert flagged(ordered, friends, ties="file") == {"ties that follow item-id order": 1}
    assert flagged(events, friends, ties="file") == flagged(ordered, friends, ties="shuffle") == {}


def test_rows_shared_between_supplied_parts():
    events, friends = clean()
    parts = {"train": events[events["timestamp"] < 1009], "test": events[events["timestamp"] == 1009]}
    assert flagged(parts, friends) == {}
    parts["train"] = pd.concat([parts["train"], parts["test"].head(6)])
    assert flagged(parts, friends)["rows shared between parts"] == 6 / 606


def test_friendships_that_are_undated_or_late():
    events, friends = clean()
    name = "friendships undated or made after the query"
    assert flagged(events, friends.drop(columns="timestamp")) == {name: 1}
    friends.loc[:29, "timestamp"] = 1009
    assert flagged(events, friends) == {name: 0.25}


def test_a_graph_that_belongs_to_other_data_is_named_once_in_the_opening():
    events, friends = clean()
    friends["friend"] = np.random.default_rng(0).permutation(friends["friend"])
    assert list(flagged(events, friends)) == ["a graph no better than its shuffle"]
    results = evaluate(
        rv.NextItem(holdout="last", min_item_events=1).split(rv.read_log(events, friends=friends)), ["popularity"]
    )
    assert repr(rv.Report(results).finding()).count("no better than its shuffle") == 1


def test_on_real_data_it_finds_ciaos_wrong_graph_and_delicious_sorted_tags(real_data):
    def status(split, check):
        return split.audit().set_index("check").loc[check, "status"]

    graphs = [
        rv.NextItem(holdout="last").split(rv.load("ciao", real_data / "ciao", graph=name))
        for name in ("trust.mat", "trustnetwork.mat")
    ]
    assert [status(split, "a graph no better than its shuffle") for split in graphs] == ["warning", "clear"]
    tags = rv.NextItem(holdout="last", ties="file").split(rv.read_log(real_data / "delicious_sessions/events.csv"))
    assert status(tags, "ties that follow item-id order") == "warning"


def test_a_notebook_shows_the_advice_whole(split):
    assert "whether the result holds without it." in split.audit()._repr_html_()
