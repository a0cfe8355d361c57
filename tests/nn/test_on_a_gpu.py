"""The networks on a real GPU, where the CPU's results are the reference."""

import itertools

import numpy as np
import pytest
from helpers import assert_checked, evaluate, fit_one

import receval_nb as rv
from receval_nb.models.lookup import NEURAL, make_model

torch = pytest.importorskip("torch")

from receval_nb.nn import devices, ranker  # noqa: E402
from receval_nb.nn.encodings import ENCODINGS  # noqa: E402

pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU, so CUDA is not tested"),
    pytest.mark.filterwarnings("ignore:The friend graph"),
]

GPU = "cuda"
TINY = {
    "ranking": {"preset": "small", "epochs": 2, "width": 8, "threads": 1},
    "click": {"preset": "small", "epochs": 1, "width": 4, "batch_size": 512, "init_std": 0.3, "threads": 1},
}
RANKERS = [
    *({"model": name} for name in NEURAL["ranking"]),
    *({"model": "sasrec", "encoding": name, "heads": 2} for name in ENCODINGS),
    {"model": "sten", "null_slot": True, "residual": True, "log_time": True},
]
CELLS = [{"model": name, "encoding": encoding} for name, encoding in itertools.product(NEURAL["click"], ENCODINGS)]
every_network = pytest.mark.parametrize(
    ("task", "model"), [*(("ranking", each) for each in RANKERS), *(("click", each) for each in CELLS)], ids=str
)


@pytest.fixture(scope="module")
def splits(split):
    return {"ranking": split, "click": rv.Click(context=12).split(rv.load("kuaivideo", simulated=True))}


def first_gradient(model, train):
    """The gradient of all weights in the first step of an epoch."""
    epoch = model.objective(train, np.random.default_rng(0))
    model.network.train().zero_grad()
    with devices.seeded(model.runs_on, 0), devices.repeatable(model.runs_on, 1):
        for piece in next(epoch.walk()):
            (sum(piece.values()) if isinstance(piece, dict) else piece).backward()
    return {name: each.grad.cpu() for name, each in model.network.named_parameters() if each.grad is not None}


@every_network
def test_a_network_is_repeatable_and_independent_of_the_batch(splits, task, model):
    assert_checked({**model, **TINY[task], "device": GPU}, splits[task])


@every_network
def test_the_same_weights_give_the_cpu_s_scores_and_gradients(splits, task, model, tmp_path):
    """Whole fits cannot be compared, since training magnifies rounding. Dropout draws from each device's generator."""
    split, options = splits[task], {**model, **TINY[task], "dropout": 0.0}
    options |= {"block_dropout": 0.0} if model["model"] == "hstu" else {}
    on_gpu = fit_one(split, options | {"device": GPU})
    on_gpu.save(tmp_path)
    on_cpu = make_model(options | {"device": "cpu"}, task)
    on_cpu.load(tmp_path, split.train)

    scores = on_cpu.score(split.scored.queries)
    assert np.abs(on_gpu.score(split.scored.queries) - scores).max() < 1e-3 * scores.std()
    found, expected = (first_gradient(each, split.train) for each in (on_gpu, on_cpu))
    largest = max(each.abs().max().item() for each in expected.values())
    assert largest > 0
    torch.testing.assert_close(found, expected, rtol=1e-3, atol=1e-4 * largest)


def test_the_gpu_ranks_targets_where_the_host_does(split, monkeypatch):
    model = {"model": "sasrec", **TINY["ranking"], "device": GPU}
    on_gpu = evaluate(split, [model], seeds=[0]).runs[0].outcome
    monkeypatch.setattr(ranker, "RANKED_ON_HOST", (GPU,))
    on_host = evaluate(split, [model], seeds=[0]).runs[0].outcome
    for name in ("above", "tied", "candidates", "top_items"):
        assert np.array_equal(getattr(on_gpu, name), getattr(on_host, name))
