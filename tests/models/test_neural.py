import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from helpers import assert_checked, evaluate, fit_one, value

import receval_nb as rv
from receval_nb.models import lookup

torch = pytest.importorskip("torch")

from receval_nb.nn.batches import Batch, Packing, cut_windows  # noqa: E402
from receval_nb.nn.layers import NeighbourSum  # noqa: E402
from receval_nb.nn.losses import LOSSES, Loss  # noqa: E402

# Without copying, the graph is noise.
pytestmark = pytest.mark.filterwarnings("ignore:The friend graph")

NEURAL = lookup.NEURAL["ranking"]
TINY = {"preset": "small", "epochs": 2, "width": 8, "threads": 1, "device": "cpu"}
QUICK = {
    "preset": "small",
    "epochs": 25,
    "learning_rate": 0.01,
    "dropout": 0.1,
    "threads": 1,
    "batch_size": 64,
    "negatives": 32,
}
ENCODED = [{"model": "sasrec", "encoding": name, "heads": 2} for name in ("none", "rope", "cope", "cape")]
SWITCHES = ("graph", "mutual", "self_attention", "time", "null_slot", "residual", "log_time")
EVERY = [*NEURAL, *ENCODED, *({"model": "sten", switch: False} for switch in SWITCHES)]


def split_of(world, **protocol):
    return rv.NextItem(holdout="last", **protocol).split(
        rv.read_log(world.events, friends=world.friends, simulated=True)
    )


def scores(model, queries):
    return model.query_vectors(queries) @ model.item_vectors().T


@pytest.fixture(scope="module")
def planted():
    """Logs in which only order, or only taste, decides what comes next."""
    effects = {"order": {"order": 0.9, "forgetting": 0}, "taste": {"order": 0}}
    return {name: split_of(rv.simulate(users=300, items=160, copying=0, **effect)) for name, effect in effects.items()}


@pytest.mark.parametrize("model", EVERY, ids=str)
def test_every_model_is_repeatable_and_independent_of_the_batch(split, model):
    assert_checked({**({"model": model} if isinstance(model, str) else model), **TINY}, split)


@pytest.mark.parametrize("name", NEURAL)
def test_changing_the_test_answers_changes_no_score(world, name):
    events = world.events.copy()
    last = events.groupby("user").tail(1).index
    events.loc[last, "item"] = np.roll(events.loc[last, "item"], 1)  # the same catalogue
    events.loc[last, "timestamp"] += 10**6
    splits = [split_of(each, min_item_events=1, repeats="spare") for each in (world, replace(world, events=events))]
    assert (splits[0].test.targets.flat != splits[1].test.targets.flat).mean() > 0.9
    first, second = (scores(fit_one(each, name, neural=TINY), each.test.queries) for each in splits)
    assert np.array_equal(first, second)


@pytest.mark.parametrize("model", ["fpmc", "gru4rec", "sasrec", "tisasrec", "sten", *ENCODED], ids=str)
def test_later_events_do_not_change_an_earlier_position(split, model):
    network = fit_one(split, model, neural=TINY).network
    whole = Batch.of_queries(split.test.queries, 50, torch.device("cpu"))
    early = whole.positions < 3
    kept = {name: getattr(whole, name)[early] for name in ("items", "times", "query_times")}
    start = replace(whole, lengths=np.minimum(whole.lengths, 3), **kept)
    with torch.no_grad():
        assert torch.allclose(network(whole)[early], network(start), atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("name", NEURAL)
def test_each_model_learns_a_planted_effect(planted, name):
    ignores_order = name in ("bpr", "sbpr", "diffnet")
    options = QUICK | ({"length": 4, "learning_rate": 0.005} if name == "bert4rec" else {})
    # As written, STEN's own items reach its self network only as queries, and its point-process loss slows learning.
    repairs = {"residual": True, "log_time": True, "process_weight": 0.0, "graph": False}
    model = {"model": name, "name": name} | (repairs if name == "sten" else {})
    results = evaluate(planted["taste" if ignores_order else "order"], ["popularity", model], seeds=[0], neural=options)
    assert results.t_test("popularity", "recall@10")["t"].item() > 2
    assert ignores_order or value(results, "recall@1", name) > 0.5


@pytest.mark.parametrize("loss", LOSSES)
def test_each_loss_trains(planted, loss):
    assert value(evaluate(planted["order"], ["sasrec"], seeds=[0], neural=QUICK | {"loss": loss}), "recall@10") > 0.6


def test_the_fused_cross_entropy_equals_torchs(split, monkeypatch):
    monkeypatch.setattr("receval_nb.nn.losses._CELLS", 1)
    vectors, items = (torch.randn(rows, 5, dtype=torch.float64, requires_grad=True) for rows in (70, 9))
    targets = np.arange(70) % 9
    ours = Loss("cross_entropy", 1, split.train, None)(vectors, items, targets, targets)
    theirs = torch.nn.functional.cross_entropy(vectors @ items.T, torch.from_numpy(targets))
    assert torch.allclose(ours, theirs)
    for mine, expected in zip(
        *(torch.autograd.grad(3 * each, (vectors, items)) for each in (ours, theirs)), strict=True
    ):
        assert torch.allclose(mine, expected)


def test_the_graph_sum_and_its_gradient_equal_a_matrix_product():
    matrix, x = np.array([[1, 0, 1], [0, 0, 0], [1, 1, 0], [0, 1, 0]]), torch.randn(3, 2, requires_grad=True)
    ours, theirs = NeighbourSum(*matrix.nonzero(), matrix.shape)(x), torch.tensor(matrix).float() @ x
    assert torch.allclose(ours, theirs)
    assert torch.allclose(*(torch.autograd.grad(each.square().sum(), x)[0] for each in (ours, theirs)))


def test_windows_cover_each_target_once_and_pack_tightly(split):
    train = split.train
    windows = cut_windows(train, 4, shifted=True, newest_only=False)
    batch = Batch.of_windows(train, windows, torch.device("cpu"))
    assert sorted(batch.events) == np.flatnonzero(train.users[:-1] == train.users[1:]).tolist()
    packing = Packing(batch, causal=True)
    assert windows.lengths.max() == 4 and len(batch.items) / (packing.rows * packing.length) > 0.9
    assert (cut_windows(train, 4, shifted=True, newest_only=True).stop == train.sequences.stop - 1).all()


def test_training_stops_early_and_restores_the_best_weights(split):
    model, seen, told = fit_one(split, "sten", neural=TINY | {"epochs": 9, "patience": 2}), [], iter([1, 3, 2, 2, 9])
    model.fit(split.train, seed=0, validate=lambda fitted: seen.append(fitted.item_vectors()) or next(told))
    assert len(seen) == 4 and not model.warnings
    assert np.array_equal(model.item_vectors(), seen[1]) and not np.array_equal(seen[1], seen[3])


def test_the_report_gives_curves_preset_and_warnings(split, tmp_path):
    results = evaluate(split, ["popularity", "sten"], seeds=[0, 1], neural=TINY)
    rv.Report(results).save(tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert (
        "The limit of epochs stopped STEN" in page
        and "<td>small</td>" in page
        and (tmp_path / "figures/learning_0.png").exists()
    )
    assert not np.array_equal(*results.values("sten", "ndcg@20"))


def test_training_leaves_the_users_random_state_alone(split):
    before = torch.get_rng_state()
    fit_one(split, "sasrec", neural=TINY)
    assert torch.equal(before, torch.get_rng_state())


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        ({"model": "sasrec", "encoding": "cape", "learning_rate": 1e30}, "diverged in epoch.*Lower learning_rate"),
        ({"model": "sasrec", "widht": 8}, "Did you mean 'width'"),
        ({"model": "sasrec", "heads": 3}, "multiple"),
        ({"model": "sten", "mutual": "no"}, "True or False"),
        ({"model": "bpr", "dropout": 1}, "less than 1"),
        ({"model": "bpr", "preset": "big"}, "small, paper"),
    ],
)
def test_bad_settings_get_a_clear_error(split, model, cause):
    with pytest.raises(rv.InputError, match=cause):
        evaluate(split, [model], neural=TINY)


@pytest.mark.parametrize(
    ("name", "cause"), [("sten", "needs times"), ("tisasrec", "needs times"), ("diffnet", "needs friend links")]
)
def test_a_model_says_what_the_data_lacks(world, name, cause):
    with pytest.raises(rv.InputError, match=cause):
        evaluate(rv.NextItem(holdout="last").split(rv.read_log(world.events, layout="ordered")), [name], neural=TINY)


def test_without_torch_the_core_works_and_a_neural_model_gives_the_command():
    script = """
import sys
import receval_nb as rv
split = rv.NextItem(holdout="last").split(rv.read_log(rv.simulate().events))
rv.Experiment(None, split, ["markov"]).run(strict=True).summary()
assert "torch" not in sys.modules
sys.modules["torch"] = None
rv.Experiment(None, split, ["sasrec"]).run(strict=True)
"""
    assert (
        'run: pip install ".[neural]"'
        in subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    )
