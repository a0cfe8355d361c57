from collections import Counter, defaultdict
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from helpers import evaluate, names, unfiltered, value

import receval_nb as rv


def visits():
    """40 users make six sessions of three steps round a ring. Each session starts at a random place."""
    rng = np.random.default_rng(0)
    rows = [
        (user, (start + step) % 30, 1_400_000_000 + 86_400 * session + 600 * user + 60 * step, session)
        for user in range(40)
        for session, start in enumerate(rng.integers(30, size=6))
        for step in range(3)
    ]
    return pd.DataFrame(rows, columns=["UserId", "ItemId", "Timestamp", "SessionId"])


def test_a_given_split_asks_each_later_event_of_a_session_and_keeps_friends_with_the_user():
    rows = visits()
    parts = {"train": rows.query("SessionId < 4"), "validation": rows.query("SessionId == 4")}
    friends = pd.DataFrame({"Follower": range(40), "Followee": np.roll(range(40), 1)})
    data = rv.read_log(parts | {"test": rows.query("SessionId == 5")}, session="SessionId", friends=friends)
    split = rv.NextItem(cutoffs=[1]).split(data)

    results = evaluate(split, ["markov"])

    assert sorted(split.test.queries.lengths) == [1] * 40 + [2] * 40 and value(results, "recall@1") == 1
    assert len(results.user_ids) == 40 and len(split.train.friends) == 40
    assert set(split.train.sequences.lengths) == {3}


def test_an_idle_time_gives_the_sessions_that_the_column_does():
    by_column = rv.read_log(visits(), session="SessionId")
    by_pause = rv.read_log(visits().drop(columns="SessionId").sample(frac=1, random_state=0), session="30min")
    assert set(by_pause.events.groupby("session").size()) == {3} and by_pause.events["session"].nunique() == 240
    assert rv.NextItem().split(by_pause).fingerprint == rv.NextItem().split(by_column).fingerprint


def test_leave_one_out_holds_out_a_whole_session_and_no_pair_spans_two():
    rows = [("u", item, time, visit) for time, (item, visit) in enumerate(zip("abcdefghi", "112233444", strict=True))]
    split = unfiltered().split(
        rv.read_log(pd.DataFrame(rows, columns=["user", "item", "time", "visit"]), session="visit")
    )
    assert [names(split, split.train.sequences[n]) for n in range(2)] == [["a", "b"], ["c", "d"]]
    assert [names(split, split.test.queries.sequences[n]) for n in range(2)] == [["g"], ["g", "h"]]
    assert names(split, split.test.targets.flat) == ["h", "i"] and names(split, split.validation.targets.flat) == ["f"]


@pytest.mark.parametrize("protocol", [rv.NextItem(), rv.Click()], ids=["ranking", "click"])
def test_sessions_work_with_the_default_protocol_validation_and_a_network(protocol):
    pytest.importorskip("torch")
    data = rv.read_log(visits(), session="SessionId")
    models = ["logistic", "din"] if isinstance(protocol, rv.Click) else ["session_knn", "ease", "sasrec"]
    quick = {"preset": "small", "epochs": 1, "width": 4}
    experiment = rv.Experiment(data, protocol, models, seeds=[0], trials=0, neural=quick)
    assert experiment.split.test.queries.lengths.max() == 2
    assert experiment.validate(strict=True).models == experiment.run(strict=True).models == models
    assert "the session so far" in repr(experiment.report().methods())


def test_a_column_of_sessions_that_is_not_used_is_named():
    with pytest.warns(rv.DataWarning, match="SessionId.*looks like a session"):
        rv.read_log(visits())
    with pytest.raises(rv.InputError, match="a column, or an idle time"):
        rv.read_log(visits(), session="Sesion")


def test_markov_on_delicious_bookmarks_agrees_with_plain_counting(real_data):
    path = real_data / "delicious_sessions/events.csv"
    split = unfiltered(ties="file", hide_seen=False).split(rv.read_log(path, session="timestamp"))
    results = evaluate(split, ["markov"])

    bookmarks = pd.read_csv(path).drop_duplicates().groupby(["user", "timestamp"])["item"].agg(list)
    popularity, follows, tested = Counter(), defaultdict(Counter), []
    for _, own in bookmarks.groupby("user"):
        own = list(own)
        tested += own[-1:] * (len(own) > 1)
        for tags in own[: max(len(own) - 2, 1)]:
            popularity.update(tags)
            for before, after in pairwise(tags):
                follows[before][after] += 1
    items = sorted({tag for tags in bookmarks for tag in tags})
    hits = []
    for before, target in (pair for tags in tested for pair in pairwise(tags)):
        scores = np.array([popularity[item] for item in items], dtype=float)
        scores[np.searchsorted(items, list(follows[before]))] += 1e6 * np.array(list(follows[before].values()))
        own = scores[np.searchsorted(items, target)]
        hits.append(np.clip((10 - (scores > own).sum()) / (scores == own).sum(), 0, 1))
    assert len(split.test) == len(hits) and value(results, "recall@10") == pytest.approx(np.mean(hits))
    assert "artefact" in rv.Report(results, split).checklist()["answer"].str.cat()
