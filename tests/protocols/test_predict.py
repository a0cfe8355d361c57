"""`predict` chooses the targets, and columns reach the models through the split."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import evaluate, names, value
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import receval_nb as rv

pytestmark = pytest.mark.filterwarnings("ignore::receval_nb.DataWarning")
BUY = {"behaviour": ["buy"]}
KINDS = {"v": "view", "c": "cart", "b": "buy", "w": "wish"}


def shop(text, **options):
    """A log from `ann: va@1 ba@2`, in which the first letter is the behaviour and the second the item."""
    lines = (line.split(":") for line in text.split(";"))
    rows = [(user.strip(), each[1], int(each[3:]), KINDS[each[0]]) for user, own in lines for each in own.split()]
    frame = pd.DataFrame(rows, columns=["user", "item", "timestamp", "behaviour"])
    return rv.read_log(frame, event_columns=["behaviour"], time_unit="step", **options)


def random_shop(rng, events=700):
    frame = pd.DataFrame({"user": rng.integers(25, size=events), "item": rng.integers(30, size=events)})
    kinds = rng.choice(["view", "cart", "buy"], events, p=[0.5, 0.2, 0.3])
    return frame.assign(timestamp=rng.integers(100, size=events), behaviour=kinds, price=rng.integers(99, size=events))


SMALL = shop("ann: va@1 vb@2 ba@3 vc@5 vb@7 bb@7 wc@8 ba@9 bc@10; bo: vc@1 bc@2 va@4 ba@5 vb@8")


def test_purchases_are_predicted_from_all_events_and_a_viewed_item_stays_in_the_ranking():
    protocol = rv.NextItem(predict=BUY, test_from=7, validation_from=4, min_item_events=1, hide_seen=True)
    split = protocol.split(SMALL)
    test = split.test
    assert (names(split, test.targets.flat), list(split.scored_times)) == (["b", "c"], [7, 10])
    assert [names(split, test.seen[row]) for row in (0, 1)] == [["a"], ["a", "b", "a"]]
    assert names(split, test.queries.sequences[0]) == ["a", "b", "a", "c"]
    # Training saw "buy" and "view". The wish is neither.
    assert list(split.train.column_categories["behaviour"]) == ["buy", "view"]
    assert list(test.queries.history_columns["behaviour"][0]) == [1, 1, 0, 1]
    assert list(test.queries.history_columns["behaviour"][1][-2:]) == [2, 0]
    steps = split.funnel().set_index("step")["events"]
    assert steps[steps > 0].to_dict() == {"all events": 6, "other kinds": 3, "hidden repeats": 1, "scored": 2}
    assert split.audit().set_index("check").loc["events that cannot be scored", "share"] == pytest.approx(1 / 3)


def test_leave_one_out_holds_out_each_user_s_last_purchases():
    split = rv.NextItem(predict=BUY, holdout="last", min_user_events=1, min_item_events=1, hide_seen=False).split(SMALL)
    assert (names(split, split.test.targets.flat), list(split.scored_times)) == (["c", "a"], [10, 5])
    assert list(split.validation_fold.scored_times) == [9, 2]
    assert list(split.events.query("user == 'bo'")["part"]) == ["train", "validation", "validation", "test", "test"]


@pytest.mark.parametrize(
    ("predict", "words"),
    [({"behavior": "buy"}, "Did you mean 'behaviour'"), ({"behaviour": "by"}, "Choose among"), (["buy"], "like")],
)
def test_a_wrong_predict_is_refused(predict, words):
    with pytest.raises(rv.InputError, match=words):
        rv.NextItem(predict=predict).split(SMALL)


OPTIONS = {
    "holdout": st.sampled_from(["time", "last"]),
    "ties": st.sampled_from(["group", "shuffle", "file"]),
    "targets": st.sampled_from(["auto", "first", "last", "all"]),
    "hide_seen": st.booleans(),
    "negatives": st.sampled_from([None, 5]),
    "context": st.sampled_from([None, 3]),
}


@settings(max_examples=40)
@given(st.integers(0, 9), st.fixed_dictionaries(OPTIONS), st.sampled_from([None, "20"]))
def test_only_purchases_are_scored_and_the_funnel_adds_up(seed, options, session):
    frame = random_shop(np.random.default_rng(seed))
    frame["visit"] = frame["timestamp"] // 20
    data = rv.read_log(frame, event_columns=["behaviour", "price"], session=session and "visit", time_unit="step")
    try:
        split = rv.NextItem(predict=BUY, **options).split(data)
    except rv.InputError:
        assume(False)
    funnel, test = split.funnel().set_index("step")["events"], split.test
    assert funnel.iloc[1:].sum() == funnel.iloc[0] and funnel["scored"] == test.targets.lengths.sum()
    bought = set(frame.query("behaviour == 'buy'")[["user", "item"]].astype(str).itertuples(False))
    users = split.train.user_ids[test.queries.users[test.targets.owners]]
    assert set(zip(users, names(split, test.targets.flat), strict=True)) <= bought
    # Each history's values are those of its own events.
    queries, rows = test.queries, set(frame[["item", "timestamp", "price"]].itertuples(False))
    items = map(int, names(split, queries.sequences.flat))
    assert set(zip(items, queries.sequence_times.flat, queries.history_columns["price"].flat, strict=True)) <= rows


def test_the_order_of_the_rows_changes_nothing():
    frame = random_shop(np.random.default_rng(0)).drop_duplicates(["user", "item", "timestamp", "behaviour"])
    logs = (rv.read_log(each, event_columns=["behaviour", "price"]) for each in (frame, frame[::-1]))
    first, second = (rv.NextItem(predict=BUY, ties="shuffle").split(each) for each in logs)
    assert (first.training_hash, first.scored_hash) == (second.training_hash, second.scored_hash)


def test_a_column_keeps_the_fingerprint_and_an_edit_to_it_reaches_the_store(tmp_path):
    class Dearest:
        deterministic = True

        def cache_key(self):
            return ()

        def fit(self, train, *, seed, validate):
            pass

        def score(self, queries):
            return queries.weighted_history(queries.history_columns["price"].flat)

    frame = random_shop(np.random.default_rng(0))
    edited = frame.assign(price=frame["price"].where(frame["timestamp"] < 90, 1000))
    protocol = rv.NextItem(test_from=90, hide_seen=False)
    first, second = (protocol.split(rv.read_log(each, event_columns="price")) for each in (frame, edited))
    assert first.fingerprint == second.fingerprint == protocol.split(rv.read_log(frame)).fingerprint
    scores = [value(evaluate(each, [Dearest()], cache=tmp_path), "ndcg@10") for each in (first, second)]
    assert scores[0] != scores[1] == value(evaluate(second, [Dearest()]), "ndcg@10")


def test_an_export_has_the_columns_by_their_values(tmp_path):
    data = replace_users(SMALL)
    rv.NextItem(predict=BUY, test_from=7, validation_from=4, min_item_events=1).split(data).export(tmp_path)
    train, queries = (pd.read_csv(tmp_path / name) for name in ("refit.csv", "test_queries.csv"))
    assert list(train["event_behaviour"][:3]) == ["view", "view", "buy"] and train["is_predicted"].sum() == 3
    assert json.loads(queries["history_event_behaviour"].iloc[-1])[-2:] == [None, "buy"]
    assert pd.read_csv(tmp_path / "users.csv").to_dict("list") == {"user": ["ann", "bo"], "town": ["Ulm", "Rye"]}


def replace_users(data):
    users = pd.DataFrame({"user": ["bo", "ann"], "town": ["Rye", "Ulm"]})
    return rv.read_log(data.events, event_columns=["behaviour"], users=users, time_unit="step")


def test_no_value_of_a_column_reaches_a_report_and_the_checks_run(tmp_path):
    frame = random_shop(np.random.default_rng(0), 2000).assign(
        device=lambda rows: "SECRET" + (rows.index % 3).astype(str)
    )
    users = pd.DataFrame({"user": range(25), "town": ["SECRETa", "SECRETb"] * 12 + [None]})
    data = rv.read_log(frame, event_columns=["behaviour", "device"], users=users)
    checks = {"periods": 2, "placebos": "all", "placebo_kinds": ["behaviour", "town", "order"], "trials": 3}
    experiment = rv.Experiment(data, rv.NextItem(predict=BUY), ["own_history", "sequential_rules"], **checks)
    experiment.report().save(tmp_path)
    assert set(experiment.tuning.chosen["own_history"]) == {"fading", "kind_power"} and rv.verify(tmp_path)
    assert all(each.study.protocol["predict"] for each in experiment.periods.results.values())
    assert not experiment.placebos.summary().query("placebo == 'town shuffled'")["changed"].any()
    for path in (path for path in tmp_path.rglob("*") if path.is_file()):
        assert "SECRET" not in (
            pd.read_parquet(path).to_csv() if path.suffix == ".parquet" else path.read_text("latin-1")
        )


def test_a_click_row_shows_only_the_columns_that_are_known_beforehand():
    frame = random_shop(np.random.default_rng(0), 2000).assign(colour=lambda rows: rows["item"] % 3)
    data = rv.read_log(frame, event_columns=["behaviour", "price", "colour"])
    queries = rv.Click(row_columns=["price"]).split(data).test.queries
    assert list(queries.row_columns) == ["price"] and len(queries.history_columns) == 3
    assert (queries.row_columns["price"][::2] == queries.row_columns["price"][1::2]).all()
    with pytest.raises(rv.InputError, match="describes the item"):
        rv.Click(row_columns=["colour"]).split(data)
    labelled = rv.read_log(frame.assign(label=frame["behaviour"] == "buy"), event_columns=["behaviour"])
    with pytest.raises(rv.InputError, match="not known beforehand"):
        rv.Click(row_columns=["behaviour"]).split(labelled)


def test_on_retailrocket_the_scored_purchases_and_popularity_agree_with_pandas(real_data):
    events = pd.read_csv(real_data / "retailrocket/events.csv.gz").drop_duplicates()
    is_test = events["timestamp"] >= np.sort(events["timestamp"])[-round(0.1 * len(events))]
    counts = events[~is_test]["item"].value_counts().loc[lambda each: each >= 5]
    known = events[events["item"].isin(counts.index)]
    has_earlier = known["timestamp"] > known.groupby("user")["timestamp"].transform("min")
    scored = known[is_test[known.index] & has_earlier & (known["behaviour"] == "buy")]
    above, tied = counts.rank(ascending=False, method="min") - 1, counts.map(counts.value_counts())
    hits = scored["item"].map(((10 - above) / tied).clip(0, 1))
    expected = hits.groupby([scored["user"], scored["timestamp"]]).mean().groupby("user").mean().mean()

    data = rv.read_log(real_data / "retailrocket/events.csv.gz", event_columns=["behaviour"])
    split = rv.NextItem(predict=BUY, hide_seen=False, queries_per_user=None).split(data)
    assert list(split.funnel().iloc[-1]) == ["scored", len(scored), scored["user"].nunique()] == ["scored", 378, 138]
    assert value(evaluate(split, ["popularity"]), "recall@10") == pytest.approx(expected)
