"""The trainer's options, its losses, and what a GPU would do, on the CPU."""

from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import evaluate, fit_one

import receval_nb as rv

torch = pytest.importorskip("torch")

from receval_nb.nn import devices, losses, ranker  # noqa: E402
from receval_nb.nn.neural_model import NeuralModel  # noqa: E402
from receval_nb.nn.sparse_pairs import Pairs  # noqa: E402
from receval_nb.nn.trainer import Epoch  # noqa: E402

TINY = {"epochs": 2, "width": 8, "threads": 1, "preset": "small"}


@dataclass(kw_only=True)
class Line(NeuralModel):
    """One weight, from 1, with a set slope in each one-step epoch. Under a steady slope, Adam moves it by the rate."""

    TASK = "ranking"
    slopes: tuple = (1.0,) * 4

    def build(self, train):
        return torch.nn.ParameterList([torch.nn.Parameter(torch.ones(()))])

    def objective(self, train, rng):
        slopes = iter(self.slopes)
        return Epoch(1, lambda: iter([[next(slopes) * self.network[0]]]))


def path(split, values=(1, 2, 3, 4), **options):
    model, weights, values = Line(**{"learning_rate": 0.1, "epochs": 4, **options}), [], iter(values)
    model.fit(split.train, seed=0, validate=lambda fitted: (weights.append(fitted.network[0].item()), next(values))[1])
    return weights, model


def test_anneal_and_rate_drop_set_the_rate(split):
    assert path(split)[0] == pytest.approx([0.9, 0.8, 0.7, 0.6])
    assert path(split, anneal=True)[0] == pytest.approx([0.9, 0.825, 0.775, 0.75])
    assert path(split, (1, 0, 0, 2), rate_drop=0.5)[0] == pytest.approx([0.9, 0.8, 0.75, 0.725])


def test_weight_decay_shrinks_a_weight_that_has_no_gradient(split):
    assert path(split, slopes=(0.0,) * 4, weight_decay=2)[0] == pytest.approx(0.8 ** np.arange(1, 5))


def test_clip_takes_the_force_out_of_one_large_gradient(split):
    spike = (1000.0, 1.0, 1.0, 1.0)
    assert path(split, slopes=spike, clip=1)[0] == pytest.approx([0.9, 0.8, 0.7, 0.6], abs=1e-5)
    assert path(split, slopes=spike)[0][-1] > 0.7


def test_validation_every_few_epochs_ends_on_the_last_and_restores_the_best(split):
    weights, model = path(split, (2, 1), validate_every=3)
    assert weights == pytest.approx([0.9, 0.6]) and model.network[0].item() == pytest.approx(0.9)


@pytest.mark.parametrize("anneal", [False, True])
def test_only_a_run_at_a_constant_rate_is_marked_as_stopped_by_its_limit(split, anneal):
    assert bool(path(split, (0.5, 0.53, 0.56, 0.6), anneal=anneal)[1].warnings) != anneal


def test_the_shared_softmax_estimates_the_full_one_and_has_the_gradients_of_its_formula(split):
    torch.manual_seed(0)
    vectors, items = (torch.randn(rows, 4, requires_grad=True) for rows in (50, split.train.n_items))
    targets = split.train.items[:50]
    loss = losses.Loss("shared_softmax", 100, split.train, np.random.default_rng(0))
    full = torch.nn.functional.cross_entropy(0.5 * vectors @ items.T, torch.tensor(targets).long())
    assert np.mean([loss(0.5 * vectors, items, targets, None).item() for _ in range(100)]) == pytest.approx(
        full.item(), rel=0.005
    )
    chosen, bias = torch.randn(5 + 7, 4, dtype=torch.double, requires_grad=True), torch.randn(7, dtype=torch.double)
    few = vectors[:5].detach().double().requires_grad_()
    assert torch.autograd.gradcheck(losses._SharedSoftmax.apply, (few, chosen, bias, torch.tensor([3, 15])))


def test_sparse_pairs_equal_gathering_each_pair():
    rows, columns = np.array([0, 0, 0, 2]), np.array([1, 1, 3, 0])
    pairs = Pairs(rows, columns, (4, 5), torch.device("cpu"))
    a, b = (torch.randn(size, 3, dtype=torch.double, requires_grad=True) for size in (4, 5))
    dots = (a[rows] * b[columns]).sum(1)
    assert torch.allclose(
        pairs.sums(pairs.dots(a, b), b),
        torch.zeros_like(a).index_add(0, torch.tensor(rows), dots[:, None] * b[columns]),
    )
    assert torch.autograd.gradcheck(lambda a, b: pairs.sums(pairs.dots(a, b), b), (a, b))


@pytest.mark.parametrize(
    "model",
    [
        {"model": "sasrec", "loss": "cross_entropy", "dropout": 0},
        {"model": "bst", "batch_norm": "none", "init_std": 0.1},
    ],
    ids=lambda model: model["model"],
)
def test_a_batch_in_pieces_takes_the_same_steps(split, click_split, model):
    own = split if model["model"] == "sasrec" else click_split
    whole, parted = (fit_one(own, model | {"pieces": pieces}, neural=TINY) for pieces in (1, 3))
    method = "score" if own is click_split else "query_vectors"
    assert getattr(parted, method)(own.test.queries) == pytest.approx(
        getattr(whole, method)(own.test.queries), abs=1e-3
    )


@pytest.mark.parametrize("options", [{}, {"hide_seen": False}, {"holdout": "time", "targets": "together"}])
def test_ranking_on_the_model_s_device_gives_the_host_s_ranks_and_ties(data, options, monkeypatch):
    split = rv.NextItem(**options).split(data)
    model = fit_one(split, "sasrec", neural=TINY)
    with torch.no_grad():
        model.network.items.weight[::3] = model.network.items.weight[0].clone()
    model.fit = lambda train, *, seed, validate: None
    held = SimpleNamespace(
        **{name: getattr(model, name) for name in ("fit", "query_vectors", "item_vectors", "device_ranks")}
    )
    on_host = evaluate(split, [held], seeds=[0]).runs[0].outcome
    monkeypatch.setattr(ranker, "RANKED_ON_HOST", ())
    monkeypatch.setattr("receval_nb.scoring.loop.rank_block", None)
    on_device = evaluate(split, [held], seeds=[0]).runs[0].outcome
    assert on_host.tied.max() > 10
    for name in ("above", "tied", "candidates"):
        assert getattr(on_device, name).tolist() == getattr(on_host, name).tolist()
    untied = (on_host.top_items % 3 > 0).all(axis=1)
    assert np.array_equal(on_device.top_items[untied], on_host.top_items[untied])


def test_the_device_is_settled_where_the_work_is_done_and_workers_take_the_cards_in_turn(monkeypatch, tmp_path):
    from receval_nb.common import cards
    from receval_nb.models.lookup import make_model

    assert [make_model({"model": "sasrec", "device": name}, "ranking").device for name in ("auto", "cuda:3")] == [
        "auto",
        "cuda:3",
    ]
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr("tempfile.gettempdir", lambda: str(tmp_path))
    workers = [cards._held_turn.__wrapped__() for _ in range(3)]
    assert [number for number, _ in workers] == [0, 1, 2]
    workers[1][1].release()  # that worker ends, and this one replaces it
    monkeypatch.setattr(cards, "_held_turn", cards._held_turn.__wrapped__)
    assert devices.resolved("auto") == torch.device("cuda", 1)
    with pytest.raises(rv.InputError, match="On this machine, device cannot be 'cuda:3'"):
        devices.resolved("cuda:3")


@pytest.mark.parametrize("own", [{}, {"allow_tf32": False}])
def test_cudnn_s_switches_can_be_read_in_a_repeatable_run_and_are_put_back(own, monkeypatch):
    cudnn = torch.backends.cudnn
    for name, value in own.items():
        monkeypatch.setattr(cudnn, name, value)
    before = cudnn.allow_tf32, cudnn.deterministic
    with devices.repeatable(torch.device("cuda"), None):
        assert (cudnn.allow_tf32, cudnn.deterministic) == (False, True)
    assert (cudnn.allow_tf32, cudnn.deterministic) == before


def test_an_ablation_and_a_grid_s_row_share_one_choice_of_settings(data):
    field = ["gru4rec", {"model": "gru4rec", "name": "deep", "layers": 2, "variant_of": "gru4rec"}]
    field.append({"model": "sasrec", "grid": {"blocks": [1], "encoding": ["none", "rope"]}})
    results = rv.Experiment(data, rv.NextItem(holdout="last"), field, seeds=[0], neural={"epochs": 1, "width": 8}).run()
    assert [run.choice.partition(",")[0] for run in results.runs] == ["For gru4rec"] * 2 + ["For blocks=1 + none"] * 2


def test_sten_under_the_target_s_time_reads_friends_events_up_to_it_in_training_too(data):
    split = rv.NextItem(holdout="last", query_time="target").split(data)
    train, network = split.train, fit_one(split, "sten", neural=TINY).network
    batch = rv.nn.Batch.of_windows(train, train.sequences.select(slice(20)), torch.device("cpu"))
    events = network.draws.friend_events(batch)
    inner = ~np.isin(events.query, batch.last)
    assert (events.time > batch.times[events.query])[inner].any()
    assert (events.time < train.times[batch.events + 1][events.query])[inner].all()
