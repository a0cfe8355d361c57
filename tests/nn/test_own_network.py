"""`rv.nn`: a user's module, encoding and options."""

from dataclasses import dataclass

import numpy as np
import pytest
from helpers import Fixed, evaluate, fit_one, value

import receval_nb as rv
from receval_nb.models.lookup import NEURAL, make_model

torch = pytest.importorskip("torch")

TINY = {"epochs": 2, "width": 8, "threads": 1, "preset": "small"}


class Recurrent(torch.nn.Module):
    def __init__(self, width, layers=1, batch_first=True, both_ways=False):
        super().__init__()
        self.gru = torch.nn.GRU(
            width, width // (1 + both_ways), layers, batch_first=batch_first, bidirectional=both_ways
        )

    def forward(self, x, mask):
        return x + self.gru(x)[0]


class Gated(torch.nn.Module):
    """Its look ahead is shut at first, and training would open it."""

    def __init__(self, width):
        super().__init__()
        self.gate = torch.nn.Parameter(torch.zeros(()))

    def forward(self, x, mask):
        return x + self.gate * x.roll(-1, 1)


class Last(torch.nn.Module):
    def __init__(self, width):
        super().__init__()

    def forward(self, x, mask):
        return x[:, -1]


def test_a_plain_module_learns_is_stored_and_is_reported_under_its_name(data, tmp_path):
    mine = rv.nn.NextItemModel(Recurrent, epochs=12, width=16, learning_rate=0.02)
    experiment = rv.Experiment(data, rv.NextItem(), ["popularity", mine], seeds=[0], focus="Recurrent", cache=tmp_path)
    results = experiment.run()
    assert value(results, "recall@10", "Recurrent") > 1.3 * value(results, "recall@10", "popularity")
    assert results.of("Recurrent")[0].epochs == (3, 6, 9, 12)
    assert len(list(tmp_path.glob("store/fits/*"))) == 3  # one for each choice, and the refit
    assert [trial.options for trial in results.of("Recurrent")[0].tried] == list(mine.CHOICES)
    assert "independence from the batch" in rv.check_model(rv.nn.NextItemModel(Recurrent, **TINY))


@pytest.mark.parametrize(
    ("model", "said"),
    [
        ({"model": Recurrent, "both_ways": True}, "Recurrent sees later positions"),
        (Gated, "Gated sees later positions"),
        ({"model": Recurrent, "batch_first": False}, "set batch_first=True"),
        (Last, "Return a vector for each position"),
        ({"model": Recurrent, "layer": 2}, "Did you mean 'layers'"),
    ],
)
def test_a_faulty_module_is_refused_before_training(split, model, said, monkeypatch):
    monkeypatch.setattr(torch.optim.AdamW, "step", None)
    with pytest.raises(rv.InputError, match=said):
        fit_one(split, model, neural=TINY)


def test_shared_options_and_the_preset_reach_a_user_s_model_and_its_own_come_first():
    mine = rv.nn.NextItemModel(Recurrent, epochs=3, layers=2)
    mine.dropout = 0.25
    made = make_model(mine, "ranking", {"preset": "paper", "epochs": 7, "length": 9})
    assert (made.loss, made.length, made.epochs, made.dropout) == ("cross_entropy", 9, 3, 0.25)
    assert made.module_options == {"layers": 2} and make_model(mine, "ranking").preset == "standard"
    assert make_model("test_own_network:Recurrent", "ranking", {"width": 12}).width == 12


def test_a_network_that_the_shared_options_miss_is_named(data):
    class Own(Fixed):
        def fit(self, train, *, seed, validate):
            super().fit(train, seed=seed, validate=validate)
            self.network = torch.nn.Linear(2, 2)

    results = rv.Experiment(data, rv.NextItem(), ["gru4rec", "markov", Own({})], seeds=[0], neural=TINY).run()
    assert [warning[:4] for warning in results.warnings if "missed it" in warning] == ["Own:"]


def test_a_module_s_instance_is_refused_with_its_class_as_the_remedy(split):
    with pytest.raises(rv.InputError, match=r"instance.*NextItemModel\(Recurrent"):
        evaluate(split, [Recurrent(8)])


def test_what_is_assigned_to_a_network_after_it_was_made_reaches_its_training():
    from receval_nb.models.neural.sasrec import SASRec

    network = SASRec()
    network.batch_size, network.rates = 7, [0.1, 0.2]
    made = network.configured({"batch_size": 9, "epochs": 3}, {})
    assert (made.batch_size, made.rates, made.epochs) == (7, [0.1, 0.2], 3)
    mine = rv.nn.NextItemModel(Recurrent)
    mine.decay = 0.0
    with pytest.raises(rv.InputError, match="option of Recurrent cannot be 'decay'"):
        mine.configured({}, {})


def test_a_user_s_module_is_tuned(split):
    pytest.importorskip("optuna")
    model = {"model": rv.nn.NextItemModel(Recurrent), "search": {"layers": [2, 3]}}
    experiment = rv.Experiment(None, split, [model], seeds=[0], trials=2, neural=TINY)
    chosen = experiment.run().tuning.chosen["Recurrent"]
    assert experiment.model("Recurrent").module_options == chosen and chosen["layers"] in (2, 3)


def test_options_are_checked_by_their_declared_types():
    @dataclass(kw_only=True)
    class Mine(rv.nn.Ranker):
        warmup: int = 5
        shift: float | None = None
        dropout: float = 0.1

    assert (Mine(warmup=0, shift=-0.5).warmup, Mine().dropout, Mine().width) == (0, 0.1, 64)
    for options in ({"warmup": 1.5}, {"shift": "big"}, {"epochs": 0}, {"anneal": 1}, {"windows": "new"}):
        with pytest.raises(rv.InputError, match=next(iter(options))):
            Mine(**options)


class Shifted(rv.nn.Encoding):
    def embed(self, x, positions):
        return x + 0.1 * positions[..., None]


class Turned(rv.nn.Encoding):
    def rotate(self, x, positions):
        return x + positions[..., None].sin()


class Sloped(rv.nn.Encoding):
    def adjust(self, logits, queries, visible, padding=None):
        return logits - visible.flip(-1).cumsum(-1).flip(-1)


class Idle(rv.nn.Encoding):
    def forward(self, x):
        return 2 * x


@pytest.mark.parametrize(
    ("task", "name"),
    [("ranking", "sasrec"), ("ranking", "cosine_sasrec"), *(("click", name) for name in NEURAL["click"])],
)
def test_a_user_s_encoding_acts_in_every_network_or_is_refused(split, click_split, task, name):
    own = split if task == "ranking" else click_split

    def scores(encoding):
        model = fit_one(own, {"model": name, "encoding": encoding}, neural=TINY | {"epochs": 1})
        return (model.query_vectors if task == "ranking" else model.score)(own.test.queries)

    plain = scores("none")
    for encoding in (Shifted, Turned, "test_own_network:Sloped"):
        assert np.abs(scores(encoding) - plain).max() > 1e-6, encoding
    with pytest.raises(rv.InputError, match="Idle would act nowhere"):
        scores(Idle)
