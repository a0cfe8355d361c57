"""Networks and cheap baselines that read columns, on simulated logs in which a column decides what comes next."""

import numpy as np
import pandas as pd
import pytest
from helpers import evaluate, value

import receval_nb as rv

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore::receval_nb.DataWarning")
QUICK = {"preset": "small", "width": 16, "epochs": 1, "threads": 1}
ITEMS, GROUPS = 40, 4


@pytest.fixture(scope="module")
def grouped():
    """A user's first item is random, and their group decides the second. Nothing in one event tells the group."""
    rng = np.random.default_rng(0)
    groups = rng.integers(GROUPS, size=1500)
    items = np.column_stack([rng.integers(GROUPS * 2, ITEMS, size=1500), 2 * groups + rng.integers(2, size=1500)])
    events = {"user": np.arange(3000) // 2, "item": items.ravel(), "timestamp": 10**9 + np.arange(3000)}
    users = pd.DataFrame({"user": range(1500), "group": [f"g{group}" for group in groups]})
    return rv.read_log(pd.DataFrame(events), users=users, simulated=True)


@pytest.fixture(scope="module")
def shop():
    """Each user views four random items and carts one of them, and then buys that one."""
    rng = np.random.default_rng(0)
    rows = []
    for user in range(400):
        items, carted = rng.choice(ITEMS, 4, replace=False), rng.integers(2, 4)
        events = [(item, "cart" if place == carted else "view") for place, item in enumerate(items)]
        rows += [(user, item, kind, rng.random()) for item, kind in [*events, (items[carted], "buy")]]
    frame = pd.DataFrame(rows, columns=["user", "item", "behaviour", "price"])
    data = rv.read_log(
        frame.assign(timestamp=10**9 + frame.index), event_columns=["behaviour", "price"], simulated=True
    )
    return data, rv.NextItem(predict={"behaviour": "buy"}, cutoffs=[1]).split(data)


@pytest.mark.slow
def test_sasrec_gains_from_a_user_s_feature_and_the_placebo_takes_the_gain_away(grouped):
    models = {"with": {"model": "sasrec", "columns": ["group"]}, "without": "sasrec"}
    options = {"seeds": [0, 1, 2], "neural": QUICK | {"epochs": 8, "learning_rate": 0.02}, "placebos": "with"}
    experiment = rv.Experiment(grouped, rv.NextItem(cutoffs=[2], refit=False), models, **options)
    results = experiment.run(strict=True)
    assert results.claim("with")["verdict"].item() == "better"
    placebo = experiment.placebos.summary().set_index("placebo").loc["group shuffled"]
    # Two of the eight second items are a group's, so Recall@2 is 1 with the group and a quarter without.
    assert value(results, "recall@2", "with") > 0.95 and placebo["verdict"] == "worse"
    assert [placebo["placebo_value"], value(results, "recall@2", "without")] == pytest.approx([0.25, 0.25], abs=0.1)


@pytest.mark.parametrize("model", ["own_history", "sequential_rules"])
def test_a_cheap_baseline_tunes_the_weight_of_the_kinds(model, shop):
    alike, tuned = (value(evaluate(shop[1], [model], trials=trials), "recall@1") for trials in (0, 12))
    assert alike < 0.7 < 0.9 < tuned


@pytest.mark.parametrize(
    "model", ["sasrec", "tisasrec", "thp", "gru4rec", "bert4rec", "bsarec", "hstu", "cosine_sasrec", "fpmc"]
)
def test_each_sequential_network_reads_columns(model, shop):
    experiment = rv.Experiment(None, shop[1], [{"model": model, "columns": ["behaviour", "price"]}], neural=QUICK)
    fitted, queries = experiment.model(experiment.names[0]), shop[1].test.queries
    kinds = queries.history_columns["behaviour"]
    unknown = type(kinds)(np.full_like(kinds.values, 3), kinds.start, kinds.stop)
    other = type(queries)(**vars(queries) | {"history_columns": {**queries.history_columns, "behaviour": unknown}})
    assert not np.allclose(fitted.query_vectors(queries), fitted.query_vectors(other))
    assert not fitted.network.column_vectors.tables[0].weight[3].any()  # a category that training never saw


@pytest.mark.parametrize(
    ("model", "words"),
    [
        ({"model": "bpr", "columns": ["price"]}, "no vectors of events"),
        ({"model": "sasrec", "columns": "prize"}, "'price'"),
    ],
)
def test_a_column_that_a_network_cannot_read_is_refused(model, words, shop):
    with pytest.raises(rv.InputError, match=words):
        evaluate(shop[1], [model], neural=QUICK, seeds=[0])


class Carted(torch.nn.Module):
    def __init__(self, width, categories):
        super().__init__()
        self.weights = torch.nn.Embedding(categories["behaviour"], 1, _weight=torch.ones(categories["behaviour"], 1))

    def forward(self, x, mask, behaviour):
        return (x * self.weights(behaviour)).cumsum(1)


def test_a_plain_module_gets_the_column_that_it_names_and_can_learn_from_targets_alone(shop):
    options = QUICK | {"epochs": 12, "learning_rate": 0.05, "dropout": 0.0}
    results = evaluate(shop[1], [rv.nn.NextItemModel(Carted, learn_from="targets", **options)], seeds=[0])
    assert value(results, "recall@1") > 0.9


class Peeking(torch.nn.Module):
    def forward(self, x, mask, price):
        return x + price.roll(-1, 1)[..., None]


def test_a_module_that_reads_a_later_event_s_column_is_refused(shop):
    with pytest.raises(rv.InputError, match="later positions"):
        evaluate(shop[1], [Peeking], neural=QUICK, seeds=[0])


def test_a_click_network_reads_columns_of_histories_rows_and_users():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"user": rng.integers(100, size=4000), "item": rng.integers(ITEMS, size=4000)})
    rows = rows.assign(timestamp=10**9 + rows.index, device=rng.choice(["phone", "desk"], 4000))
    rows["label"] = rng.random(4000) < np.where(rows["device"] == "phone", 0.8, 0.2)
    users = pd.DataFrame({"user": range(100), "age": rng.integers(99, size=100)})
    split = rv.Click(row_columns="device", refit=False).split(rv.read_log(rows, event_columns="device", users=users))
    models = {"with": {"model": "din", "columns": ["device", "age"]}, "without": "din"}
    results = evaluate(split, models, seeds=[0], neural=QUICK | {"epochs": 3, "batch_size": 128, "length": 3})
    assert value(results, "auc", "with") > 0.7 > 0.6 > value(results, "auc", "without")
    rv.check_model(rv.Experiment(None, split, models, neural=QUICK)._untuned["with"].model, split)
