"""Models that use content, that train on prefixes, and that bring their own losses."""

import numpy as np
import pandas as pd
import pytest
from helpers import evaluate, fit_one, log, names, unfiltered, value

import receval_nb as rv

torch = pytest.importorskip("torch")
QUICK = {"preset": "small", "epochs": 6, "width": 16, "learning_rate": 0.02, "dropout": 0.0, "length": 6}


class Both(torch.nn.Module):
    """It looks both ways, and needs the whole padded length."""

    def __init__(self, width, length):
        super().__init__()
        self.across = torch.nn.Linear(length, length)

    def forward(self, x, mask):
        assert mask[:, -1].all()
        return x + self.across(x.transpose(1, 2)).transpose(1, 2)


class Summed(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.out = torch.nn.Linear(width, width)

    def forward(self, x, mask):
        vectors = self.out(x.cumsum(1))
        return vectors, {"size": 0.001 * vectors[mask].square().mean()}


def test_content_rules_by_hand():
    data = log("u: a b x y; v: c d x y", attributes={"a": ["p"], "c": ["p"], "b": ["q"], "x": ["p"], "y": ["q"]})
    split = unfiltered().split(data)
    query = split.validation.queries.take(np.array([0]))  # a, and then b
    rules, content = (fit_one(split, name).score(query)[0] for name in ("sequential_rules", "content_rules"))
    likeness = np.array([0.2, 0.8, 0.2, 0, 0.2, 0.8])  # the profile is (1/2, 1) over its length
    counts = np.array([1, 1, 1, 1, 0, 0])
    assert content == pytest.approx(rules * (1 + likeness) + 0.06 * likeness * (counts + 1) ** 0.25, abs=1e-6)


@pytest.mark.parametrize("kind", ["attributes", "item_features"])
def test_only_content_finds_a_cold_item_and_the_placebo_takes_that_away(kind):
    rng = np.random.default_rng(0)
    rows = [
        (user, item, time)
        for user in range(200)
        for time, item in enumerate([*(20 * rng.choice(8, 6, replace=False) + user % 20), 160 + user % 40])
    ]
    genres = np.arange(200) % 20
    content = (
        {item: [genre] for item, genre in enumerate(genres)}
        if kind == "attributes"
        else (range(200), np.eye(20)[genres])
    )
    data = rv.read_log(pd.DataFrame(rows, columns=["user", "item", "timestamp"]), simulated=True, **{kind: content})
    models = {"plain": "sasrec", "rules": "content_rules", "sasrec": {"model": "sasrec", "content": True}}
    models["own"] = rv.nn.NextItemModel(Summed, content=True, batch_size=16)
    experiment = rv.Experiment(
        data,
        unfiltered(),
        models,
        seeds=[0],
        neural=QUICK,
        placebos=["rules", "sasrec", "own"],
        placebo_kinds="content",
    )
    experiment.run()
    table = experiment.placebos.summary()
    assert value(experiment.results, "recall@10", "plain") < 0.1 and experiment.results.trait("cold_item").all()
    assert (table["value"] > 0.5).all() and (table["placebo_value"] < 0.2).all()  # chance is 0.05
    assert "diversity@10" in set(experiment.results.beyond_accuracy()["metric"])


@pytest.mark.parametrize(
    "name", ["bpr", "fpmc", "gru4rec", "bert4rec", "tisasrec", "diffnet", "sten", "hstu", "cosine_sasrec", "bsarec"]
)
def test_every_network_takes_content(world, name):
    genres = {item: [item % 8] for item in range(world.n_items)}
    split = rv.NextItem(holdout="last").split(rv.read_log(world.events, friends=world.friends, attributes=genres))
    options = {"model": name, "content": True, **QUICK, "epochs": 1}
    untrained, trained = (
        fit_one(split, options | {"learning_rate": rate}).network.state_dict() for rate in (0.0, 0.02)
    )
    tables = [name for name in trained if "attributes" in name]
    assert tables and not any(torch.equal(untrained[name], trained[name]) for name in tables)


def test_diversity_by_hand():
    data = log("u: a b c d", attributes={"a": ["p"], "b": ["p"], "c": ["q"], "d": ["q"]})
    table = evaluate(unfiltered(hide_seen=False).split(data), ["popularity"]).beyond_accuracy().set_index("metric")
    assert table.loc["diversity@10", "value"] == pytest.approx(4 / 6)  # four of the six pairs differ


def test_a_network_that_looks_both_ways_trains_on_prefixes_alone(split):
    with pytest.raises(rv.InputError, match="windows='prefixes'"):
        fit_one(split, {"model": rv.nn.NextItemModel(Mean), **QUICK})
    results = evaluate(split, ["popularity", rv.nn.NextItemModel(Both, windows="prefixes")], seeds=[0], neural=QUICK)
    assert value(results, "recall@10", "Both") > value(results, "recall@10", "popularity") + 0.1
    with pytest.raises(rv.InputError, match="mixes different users"):
        fit_one(split, rv.nn.NextItemModel(Mean, windows="prefixes", axis=0))


class Mean(torch.nn.Module):
    def __init__(self, width, axis=1):
        super().__init__()
        self.axis = axis

    def forward(self, x, mask):
        return x + x.mean(self.axis, keepdim=True)


def test_bsarec_s_paper_preset_trains_on_each_user_s_newest_events_alone(monkeypatch):
    from receval_nb.models.neural.bsarec import BSARec

    split = unfiltered(holdout="last").split(log("u: a b c d e f g h; v: b a c d"))  # the last two are held out
    seen, of_windows = set(), rv.nn.Batch.of_windows

    def noted(train, windows, device, columns=()):
        seen.update(
            "".join(names(split, train.items[a : b + 1])) for a, b in zip(windows.start, windows.stop, strict=True)
        )
        return of_windows(train, windows, device)

    monkeypatch.setattr(rv.nn.Batch, "of_windows", noted)
    fit_one(split, BSARec(preset="paper", length=4, epochs=1))
    assert seen == {"cd", "cde", "cdef", "ba"}  # each with its target last


def test_bsarec_has_the_published_parameters_and_filter():
    from receval_nb.models.neural.bsarec import BSARec

    class Beauty:
        n_items = 12_101

    network = BSARec(preset="paper").build(Beauty)
    assert sum(each.numel() for each in network.parameters()) == 878_208 - 64  # it has no row for padding
    signal = np.random.default_rng(0).normal(size=50)
    spectrum = np.fft.rfft(signal) * (np.arange(26) < 3)
    assert network.blocks[0].low_pass.numpy() @ signal == pytest.approx(np.fft.irfft(spectrum), abs=1e-5)


def test_a_loss_of_one_s_own_trains_as_the_built_in_one_and_each_loss_is_recorded(split):
    def cross_entropy(vectors, items, targets):
        return torch.nn.functional.cross_entropy(vectors @ items.T, targets)

    models = {
        name: rv.nn.NextItemModel(Summed, loss=loss) for name, loss in (("a", cross_entropy), ("b", "cross_entropy"))
    }
    results = evaluate(split, models, seeds=[0], neural=QUICK | {"epochs": 2})
    own, built_in = (run.losses for run in results.runs)
    assert list(own) == ["ranking", "size"] and own["ranking"] == pytest.approx(built_in["ranking"], rel=1e-3)
    assert "losses_0" in [getattr(block, "name", "") for block in rv.Report(results).training().blocks]


def test_the_preset_follows_the_density_of_the_data(split):
    from receval_nb.models.neural.sasrec import SASRec

    class Dense:
        n_items, items = 10, range(4000)

    assert SASRec().choices(split.train) == list(SASRec.CHOICES)
    schedule = {"epochs": 7, "steps": 768}  # 24 / 4 ** 0.9, and 96 × 4 ** 1.5
    assert rv.nn.NextItemModel(Mean).choices(Dense) == [{"dropout": rate, **schedule} for rate in (0.1, 0.3)]
    assert SASRec(dropout=0.2, epochs=5).choices(Dense) == [{"steps": 768}]
    assert SASRec(dropout=0.5, epochs=24, steps=96).choices(Dense) == []


@pytest.mark.skipif(not hasattr(torch.backends, "fp32_precision"), reason="this torch has only the older switch")
def test_torch_s_switch_for_tf32_changes_the_key_and_stops_nothing():
    from receval_nb.models.neural.sasrec import SASRec

    before = SASRec().cache_key()
    earlier, torch.backends.cuda.matmul.fp32_precision = torch.backends.cuda.matmul.fp32_precision, "tf32"
    try:
        assert SASRec().cache_key() != before
    finally:
        torch.backends.cuda.matmul.fp32_precision = earlier
