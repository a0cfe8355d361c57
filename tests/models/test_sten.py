import numpy as np
import pytest
from helpers import evaluate, fit_one

import receval_nb as rv

torch = pytest.importorskip("torch")

pytestmark = pytest.mark.filterwarnings("ignore:The friend graph")  # without copying, it is noise

SETTINGS = {
    "preset": "small",
    "epochs": 30,
    "learning_rate": 0.01,
    "dropout": 0.1,
    "threads": 1,
    "batch_size": 64,
    "negatives": 32,
}
MODELS = {"sten": "sten", "no friends": {"model": "sten", "mutual": False, "graph": False}}


def study(copying):
    world = rv.simulate(users=400, items=240, order=0, copying=copying)
    return world, rv.NextItem(holdout="last", min_item_events=1).split(
        rv.read_log(world.events, friends=world.friends, simulated=True)
    )


def test_sten_gains_from_friends_only_when_users_copy_them():
    copied, not_copied = (
        evaluate(study(copying)[1], MODELS, seeds=[0], neural=SETTINGS).t_test("no friends", "ndcg@10").iloc[0]
        for copying in (0.8, 0)
    )
    assert copied["t"] > 2
    assert not_copied["t"] < 2 and not_copied["difference"] < 0.02


def test_the_explanation_finds_the_copied_event(tmp_path):
    world, split = study(0.8)
    model, queries = fit_one(split, "sten", neural=SETTINGS), split.test.queries
    causes = world.events.astype({"user": str}).groupby("user")["cause"].last()
    copies = np.flatnonzero(causes[split.train.user_ids[queries.users]] == "friend")
    weights = model.explain(queries).query("query in @copies")
    weights["copied"] = weights["item"] == split.test.targets.flat[weights["query"]]
    found = weights.loc[weights.groupby("query")["weight"].idxmax(), "copied"].mean()
    assert len(copies) > 100 and found > 0.8 and weights["copied"].mean() < 0.3  # the last is a blind guess's rate
    assert (weights.groupby("query")["weight"].sum() < 1).all()

    user = split.train.user_ids[queries.users[copies[0]]]
    report = rv.Report(evaluate(split, ["popularity"]), split)
    assert "reconstruction" in repr(report.explanation(model, user))
    report.save(tmp_path)
    assert (tmp_path / "figures/explanation.png").exists()
    with pytest.raises(rv.InputError, match="no test query"):
        report.explanation(model, "nobody")


def test_friends_later_events_and_a_shift_of_all_times_change_nothing(world):
    def explained(events):
        split = rv.NextItem(holdout="last", min_item_events=1).split(rv.read_log(events, friends=world.friends))
        query = split.test.queries.take(split.test.queries.users == split.train.user_ids.get_loc(str(user)))
        model = fit_one(split, "sten", neural={"epochs": 1, "threads": 1})
        return model.explain(query), model.query_vectors(query)

    asked = world.events.groupby("user")["timestamp"].agg(lambda times: times.iloc[-2]).sort_values()
    user, now = asked.index[20], asked.iloc[20]
    changed = world.events.copy()
    later = (changed["timestamp"] >= now) & (changed["user"] != user)
    changed.loc[later, "item"] = np.roll(changed.loc[later, "item"], 1)
    changed.loc[later, "timestamp"] += 1000
    friends = world.friends.query("user == @user")["friend"]
    assert later[changed["user"].isin(friends)].sum() > 8  # more than their held-out events

    (before, vector), (after, _) = explained(world.events), explained(changed)
    assert len(before) and before.drop(columns="weight").equals(after.drop(columns="weight"))
    assert np.array_equal(vector, explained(world.events.assign(timestamp=world.events["timestamp"] + 10**8))[1])
