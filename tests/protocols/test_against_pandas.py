"""The default study on real logs, against a script that follows the words of docs/method.md with pandas alone."""

import numpy as np
import pandas as pd
import pytest
from helpers import evaluate, value

import receval_nb as rv

pytestmark = pytest.mark.filterwarnings("ignore::receval_nb.DataWarning")
FILES = {"beauty_timestamps": "events.csv", "retailrocket": "events.csv.gz"}
STEPS = ["rare items", "new items", "no earlier event", "hidden repeats", "sample", "cap", "scored"]


def start_of_last(events, share):
    return np.sort(events["timestamp"])[-round(share * len(events))]


def frequent(events):
    return events[events.groupby("item")["user"].transform("size") >= 5]


def by_pandas(events):
    """Return the training events, and the test events with what becomes of each before any cap."""
    events = events[["user", "item", "timestamp"]].drop_duplicates()
    before = events[events["timestamp"] < start_of_last(events, 0.1)]
    train, test = frequent(before), events.drop(before.index)
    first_fit = frequent(events[events["timestamp"] < start_of_last(events, 0.2)])
    hides_seen = first_fit.duplicated(["user", "item"]).mean() < 0.05

    known = pd.concat([train, test[test["item"].isin(train["item"])]])
    first_of_user = known.groupby("user")["timestamp"].transform("min").reindex(test.index)
    first_of_pair = known.groupby(["user", "item"])["timestamp"].transform("min").reindex(test.index)
    reasons = [
        ~test["item"].isin(train["item"]) & test["item"].isin(before["item"]),
        ~test["item"].isin(before["item"]),
        test["timestamp"] == first_of_user,
        (test["timestamp"] > first_of_pair) & hides_seen,
    ]
    return train, known, test.assign(step=np.select(reasons, STEPS[:4], "scored")), hides_seen


def funnel_of(test):
    furthest = test["step"].map(STEPS.index).groupby(test["user"]).max()
    rows = [[step, (test["step"] == step).sum(), (furthest == place).sum()] for place, step in enumerate(STEPS)]
    return [["all events", len(test), test["user"].nunique()], *rows]


def recall_at_10(scores, seen, targets):
    """A tie earns its share of the places that are left."""
    ranked = np.delete(scores, seen)
    above, tied = ((compare(ranked[:, None], scores[targets])).sum(axis=0) for compare in (np.greater, np.equal))
    return np.clip((10 - above) / tied, 0, 1).mean()


@pytest.mark.parametrize("name", ["beauty_timestamps", "retailrocket", "ciao"])
def test_the_funnel_and_the_scores_agree_with_pandas(real_data, name):
    data = rv.load(name, real_data / name) if name == "ciao" else rv.read_log(real_data / name / FILES[name])
    train, known, test, hides_seen = by_pandas(data.events)
    split = rv.NextItem().split(data)
    assert rv.NextItem(queries_per_user=None).split(data).funnel().values.tolist() == funnel_of(test)

    # The cap's draw and the order of tied events are random, so these two are taken from the split.
    sizes = split.test.targets.lengths
    drawn = list(
        zip(split.train.user_ids[split.test.queries.users], split.scored_times[np.cumsum(sizes) - 1], strict=True)
    )
    ordered = split.events.query("part != 'test'")
    last_items = split.train.item_ids[split.test.queries.sequences.tail(1).flat]
    assert set(ordered.iloc[:, :3].itertuples(False)) == set(train.itertuples(False))

    possible = test.query("step == 'scored'").groupby("user")["timestamp"].nunique()
    assert pd.Series([user for user, _ in drawn]).value_counts().to_dict() == possible.clip(upper=50).to_dict()
    is_drawn = pd.MultiIndex.from_frame(test[["user", "timestamp"]]).isin(drawn)
    test.loc[(test["step"] == "scored") & ~is_drawn, "step"] = "cap"
    assert split.funnel().values.tolist() == funnel_of(test)

    popularity = train["item"].value_counts()
    column = {item: place for place, item in enumerate(popularity.index)}
    followers = ordered["item"].map(column).groupby(ordered.groupby("user")["item"].shift()).agg(list).to_dict()
    scored = test.query("step == 'scored'")
    targets = scored["item"].map(column).groupby([scored["user"], scored["timestamp"]]).agg(list).to_dict()
    histories = {}
    for user, item, time in known.itertuples(False):
        histories.setdefault(user, []).append((time, item))
    rows = []
    for (user, time), last in zip(drawn, last_items, strict=True):
        history = [(then, item) for then, item in histories[user] if then < time]
        assert (max(history)[0], last) in history
        seen = [column[item] for _, item in history if hides_seen]
        follows = np.bincount(followers.get(last, []), minlength=len(column))
        models = popularity.to_numpy(), popularity.to_numpy() + 1e6 * follows
        rows.append([user, *(recall_at_10(scores, seen, targets[user, time]) for scores in models)])
    expected = pd.DataFrame(rows, columns=["user", "popularity", "markov"]).groupby("user").mean().mean()
    results = evaluate(split, list(expected.index))
    assert [value(results, "recall@10", model) for model in expected.index] == pytest.approx(list(expected))


def test_beauty_has_the_reference_counts_and_a_crawler_moves_no_score(real_data):
    events = rv.read_log(real_data / "beauty_timestamps/events.csv").events
    protocol = rv.NextItem(test_from="2014-05-13", validation_from="2014-03-07")
    split = protocol.split(rv.read_log(events))
    assert (len(split.test), *split.funnel().iloc[-1]) == (7463, "scored", 11912, 4998)

    # It has 1% of the log, and goes down the list of popular items, one each minute.
    items = events["item"].value_counts().index[: len(events) // 100]
    times = pd.Timestamp("2014-06-01").timestamp() + 60 * np.arange(len(items))
    crawled = rv.read_log(pd.concat([events, pd.DataFrame({"user": "bot", "item": items, "timestamp": times})]))
    models = ["popularity", "markov", "sequential_rules"]
    before, after = (evaluate(each, models).summary()["value"] for each in (split, protocol.split(crawled)))
    by_queries = evaluate(protocol.but(average="queries").split(crawled), ["popularity"])

    assert list(after) == pytest.approx(list(before), rel=0.05)
    assert value(by_queries, "recall@10") > 5 * before[0]
