import numpy as np
import pytest
from helpers import evaluate, fit_one

import receval_nb as rv

torch = pytest.importorskip("torch")

# Without copying, the graph is noise.
pytestmark = pytest.mark.filterwarnings("ignore:The friend graph")

SETTINGS = {
    "preset": "small",
    "epochs": 20,
    "patience": 20,
    "learning_rate": 0.01,
    "dropout": 0.1,
    "threads": 1,
    "batch_size": 64,
    "negatives": 32,
}
#: At its full weight, the point-process loss slows the mutual network's learning too much for a quick test.
STEN = {"model": "sten", "graph": False, "friend_events": 3, "process_weight": 0.1}


@pytest.fixture(scope="module")
def copying():
    world = rv.simulate(users=400, items=240, order=0, copying=0.8)
    data = rv.read_log(world.events, friends=world.friends, simulated=True)
    return world, rv.NextItem(holdout="last", min_item_events=1).split(data)


@pytest.mark.slow
def test_the_mutual_network_helps_where_users_copy_friends_but_not_with_rewired_ones(copying):
    models = {"sten": STEN, "without": STEN | {"mutual": False}}
    results = evaluate(copying[1], models, seeds=[0], neural=SETTINGS, placebos="all", placebo_kinds="friends")
    (rewired,) = results.checks["placebos"].results.values()
    real, placebo = (each.t_test("without", "ndcg@10").iloc[0] for each in (results, rewired))
    assert real["t"] > 2 and placebo["t"] < 2 and placebo["difference"] < 0.02


def test_the_explanation_has_four_kinds_of_weight_and_finds_the_copied_event(copying, tmp_path):
    world, split = copying
    model, queries = fit_one(split, STEN, neural=SETTINGS), split.test.queries
    causes = world.events.astype({"user": str}).groupby("user")["cause"].last()
    copies = np.flatnonzero(causes[split.train.user_ids[queries.users]] == "friend")
    weights = model.explain(queries).query('query in @copies and kind == "friend\'s event"')
    weights["copied"] = weights["item"] == split.test.targets.flat[weights["query"]]
    found = weights.loc[weights.groupby("query")["weight"].idxmax(), "copied"].mean()
    assert len(copies) > 100 and found > 0.6 and weights["copied"].mean() < 0.3  # the last is a blind guess's rate

    whole = fit_one(split, "sten", neural=SETTINGS | {"epochs": 1})
    sums = whole.explain(queries.take(copies)).groupby(["kind", "query"])["weight"].sum()
    assert sums.index.get_level_values("kind").nunique() == 4 and np.allclose(sums, 1, atol=1e-5)
    report = rv.Report(evaluate(split, ["popularity"]), split)
    report.add(rv.report.sten.explanation(whole, split, split.train.user_ids[queries.users[copies[0]]]))
    report.save(tmp_path, ids=True)
    assert len(list(tmp_path.glob("figures/explanation_*.png"))) == 4
    with pytest.raises(rv.InputError, match="no test query"):
        rv.report.sten.explanation(whole, split, "nobody")


@pytest.mark.slow
def test_as_written_sten_is_not_clearly_under_popularity_and_prefers_friends_newer_events(tmp_path):
    world = rv.simulate()  # its users copy the newest item of their friends
    split = rv.NextItem(holdout="last").split(rv.read_log(world.events, friends=world.friends, simulated=True))
    neural = {"weight_decay": 0.1, "threads": 1}
    experiment = rv.Experiment(None, split, ["popularity", "sten"], seeds=[0], trials=0, neural=neural, cache=tmp_path)
    assert experiment.run(strict=True).t_test("popularity", "recall@10")["t"].item() > -2
    model = experiment.model("sten")
    assert model.process_weight == 1
    assert model.network.mutual.slope.item() < 0


def test_a_model_with_a_repair_has_another_name(split):
    models = {"a": "sten", "b": {"model": "sten", "residual": True}}
    results = evaluate(split, models, seeds=[0], neural={"preset": "small", "epochs": 1, "width": 4})
    assert [run.info.name for run in results.runs] == ["STEN", "Repaired STEN"]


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
