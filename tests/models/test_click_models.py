"""CAPE's five backbones by five encodings."""

import itertools
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import assert_checked, evaluate, fit_one

import receval_nb as rv
from receval_nb.common.arrays import Ragged
from receval_nb.datasets.dataset import Origin
from receval_nb.models.lookup import NEURAL, make_model

torch = pytest.importorskip("torch")

from receval_nb.nn.click.histories import Histories  # noqa: E402
from receval_nb.nn.click.layers import Dice  # noqa: E402
from receval_nb.nn.encodings import ENCODINGS, CoPE  # noqa: E402

CELLS = list(itertools.product(NEURAL["click"], ENCODINGS))
TINY = {"preset": "small", "epochs": 1, "width": 4, "batch_size": 512, "init_std": 0.3, "threads": 1, "device": "cpu"}


@pytest.fixture(scope="module")
def videos():
    """Both histories, frozen vectors, and rows without a history."""
    return rv.Click(context=12).split(rv.load("kuaivideo", simulated=True))


def built(train, backbone, encoding, *, filled=True, **options):
    """An untrained model. `filled` gives CoPE's and CAPE's tables values, so that they have an effect."""
    model = make_model({"model": backbone, "encoding": encoding, **TINY, **options}, "click")
    with model._with_new_network(train, 0):
        model.network.eval()
    for module in model.network.modules():
        if filled and isinstance(module, CoPE):
            module.table.data[:] = torch.arange(module.table.numel()).view_as(module.table).sin()
    return model


def with_histories(queries, *lists):
    rows = Ragged.from_lengths(np.concatenate(lists).astype(int), np.array([len(each) for each in lists]))
    same = queries.take(np.zeros(len(lists), dtype=int))
    return replace(same, sequences=rows, sequence_times=None, skipped=rows)


@pytest.mark.parametrize(
    ("backbone", "encoding", "published"),
    [
        ("din", "none", 5_403_522),
        ("dien", "none", 5_369_602),
        ("bst", "native", 5_301_057),
        ("dmin", "native", 8_107_401),
    ],
)
def test_parameter_counts_equal_the_benchmarks(click_split, backbone, encoding, published):
    items = np.arange(63_001)
    rows = replace(click_split.train.rows, candidates=items[:, None])
    train = replace(click_split.train, item_ids=pd.Index(items), categories=items % 801, rows=rows)
    network = make_model({"model": backbone, "encoding": encoding, "preset": "paper"}, "click").build(train)
    assert sum(parameter.numel() for parameter in network.parameters()) == published


@pytest.mark.parametrize(("backbone", "encoding"), [*CELLS, ("bst", "native"), ("dmin", "native")])
def test_padding_changes_no_output_and_an_empty_history_works(videos, backbone, encoding):
    model, lists = built(videos.train, backbone, encoding), [[3, 1, 2], [], [3, 1, 2], [3, 1, 2], [1, 3, 2], [5]]
    alone = [model.score(with_histories(videos.test.queries, each))[0] for each in lists]
    padded = model.score(with_histories(videos.test.queries, *lists, list(range(12))))
    assert padded[:-1] == pytest.approx(alone, abs=1e-6) and np.isfinite(padded).all()
    blind_to_older_order = encoding == "none" and backbone in ("din", "bst", "sasrec")
    assert (abs(alone[0] - alone[4]) < 2e-6) == blind_to_older_order


@pytest.mark.parametrize(("blocks", "other"), [(1, [2, 3, 1]), (2, [1, 3, 2])])
def test_without_an_encoding_one_causal_block_knows_the_newest_item_and_two_know_more(videos, blocks, other):
    model = built(videos.train, "sasrec", "none", blocks=blocks)
    assert np.ptp(model.score(with_histories(videos.test.queries, [3, 1, 2], other))) > 2e-6


@pytest.mark.parametrize("encoding", ["cope", "cape"])
@pytest.mark.parametrize("backbone", NEURAL["click"])
def test_a_zero_table_equals_no_encoding(videos, backbone, encoding):
    plain, scores = built(videos.train, backbone, "none"), []
    for filled in (False, True):
        model = built(videos.train, backbone, encoding, filled=filled)
        assert not model.network.load_state_dict(plain.network.state_dict(), strict=False).unexpected_keys
        scores.append(model.score(videos.test.queries))
    assert [np.array_equal(each, plain.score(videos.test.queries)) for each in scores] == [True, False]


@pytest.mark.parametrize(("backbone", "encoding"), CELLS)
def test_every_parameter_gets_a_gradient(videos, backbone, encoding):
    options = {"user_ids": True, "l2": 0.0, "batch_norm": "none"} | ({"refiner": True} if backbone == "dmin" else {})
    model = built(videos.train, backbone, encoding, **options)
    sum(next(model.objective(videos.train, np.random.default_rng(0)).walk())).backward()
    # A softmax ignores what is added to all its logits, so only a gate can feel the scorer's last bias.
    idle = () if encoding in ("cope", "cape") else ("scorer.3.bias", "key.bias")
    for name, parameter in model.network.named_parameters():
        assert parameter.grad is not None and (parameter.grad.any() or name.endswith(idle)), name


@pytest.mark.parametrize("backbone", NEURAL["click"])
def test_each_backbone_keeps_the_interface_and_sees_no_test_label(click_split, backbone):
    model = {"model": backbone, "encoding": "cape", **TINY}
    assert_checked(model, click_split)
    flipped = replace(click_split, scored=replace(click_split.test, labels=~click_split.test.labels))
    first, second = (evaluate(each, [model], seeds=[0]).runs[0].outcome.scores for each in (click_split, flipped))
    assert np.array_equal(first, second)


def test_a_last_batch_of_one_row_trains(click_split):
    options = TINY | {"batch_size": len(click_split.train.labels) - 1}
    trained, idle = (fit_one(click_split, "din", neural=options | {"learning_rate": rate}) for rate in (0.01, 0))
    scores = [model.score(click_split.test.queries) for model in (trained, idle)]
    assert np.isfinite(scores).all() and not np.allclose(*scores)


def test_neighbouring_rows_share_a_history():
    lists = Ragged.from_lengths(np.array([1, 2, 1, 2, 1, 3, 1, 3]), np.array([2, 2, 0, 2, 2]))
    histories = Histories(lists, torch.device("cpu"))
    assert histories.events.items.tolist() == [1, 2, 1, 3] and histories.paired.tolist() == [0, 1, 0, 1, 2, 3, 2, 3]


def test_dien_equals_its_equations_taken_one_row_at_a_time(videos):
    network, queries = (
        built(videos.train, "dien", "none").network,
        with_histories(videos.test.queries, [4], [3, 1, 2], [5, 6]),
    )
    summary, targets = network.summaries[0], network.fields(queries.items, 0)
    for row, ours in enumerate(summary(targets, *network.history(queries, slice(None), 0))):
        u, state = summary.gru(network.fields(queries.sequences[row], 1))[0], torch.zeros(summary.width)
        t = targets[row].expand_as(u)
        for interest, a in zip(u, summary.attention.scorer(torch.cat([t, u, t - u, t * u], 1)).softmax(0), strict=True):
            (y1, r1, c1), (y2, r2, c2) = summary.from_interest(interest).chunk(3), summary.from_state(state).chunk(3)
            y = a * (y1 + y2).sigmoid()
            state = (1 - y) * state + y * (c1 + (r1 + r2).sigmoid() * c2).tanh()
        assert torch.allclose(ours, state, atol=1e-6)


def test_bsts_one_row_of_attention_equals_the_last_row_of_torchs(videos):
    network, queries = built(videos.train, "bst", "none").network, with_histories(videos.test.queries, [3, 1, 2])
    block, target = network.summaries[0], network.fields(queries.items, 0)
    events, histories = network.history(queries, slice(None), 0)
    whole, maps = torch.nn.MultiheadAttention(block.width, 2), (block.query, block.key, block.value)
    whole.in_proj_weight.data, whole.out_proj = torch.cat([each.weight for each in maps]), block.out
    tokens = torch.cat([events, target])
    x = target + whole(tokens, tokens, tokens)[0][-1]
    assert torch.allclose(block(target, events, histories), x + block.feed(x), atol=1e-5)


def test_dice_by_hand():
    dice = Dice(1)
    dice.alpha.data[:] = 0.5
    r = 1 / (1 + np.e)  # 1 and 3 normalise to -1 and 1
    assert dice(torch.tensor([[1.0], [3.0]]))[:, 0].tolist() == pytest.approx([r + (1 - r) / 2, 3 * (1 - r) + 1.5 * r])


def test_counted_padding_shifts_positions_by_half_a_step_for_each_slot(videos):
    queries = with_histories(videos.test.queries, [3, 1, 2])
    clean, counted = (
        built(videos.train, "din", "cape", count_padding=flag).positions(queries) for flag in (False, True)
    )
    assert clean["item"].tolist() == [3, 1, 2] and clean["position"].is_monotonic_decreasing
    assert (counted["position"] - clean["position"]).tolist() == pytest.approx([0.5 * (20 - 3)] * 3)


@pytest.mark.parametrize("backbone", NEURAL["click"])
def test_counted_padding_moves_cape_everywhere_and_cope_only_in_target_attention(videos, backbone):
    def moves(encoding, history):
        models = (built(videos.train, backbone, encoding, count_padding=flag, length=12) for flag in (False, True))
        return not np.array_equal(*(model.score(with_histories(videos.test.queries, history)) for model in models))

    assert moves("cape", [3, 1, 2]) and not moves("cape", list(range(12))) and not moves("rope", [3, 1, 2])
    assert moves("cope", [3, 1, 2]) == (backbone not in ("bst", "sasrec"))


def test_rare_items_share_one_row(click_split):
    rows = click_split.train.rows
    counts = np.bincount(np.concatenate([rows.items, rows.sequences.flat]))
    fields = built(click_split.train, "din", "none", min_count=150).network.fields
    assert 0 < (counts >= 150).sum() == len(fields.items.weight) - 2 < len(counts)
    assert len(fields(np.flatnonzero(counts < 150), 0).unique(dim=0)) == 1


def ordered_rows(*, destroyed):
    """Each history has four items, and the target is one of them. It is clicked if it is the newest."""
    rng, size = np.random.default_rng(0), 6000
    lists, labels = np.argsort(rng.random((size, 8)))[:, :4], rng.random(size) < 0.5
    targets = lists[np.arange(size), np.where(labels, 3, rng.integers(3, size=size))]
    data = rv.Dataset(
        origin=Origin("Order", simulated=True),
        user_ids=pd.RangeIndex(size // 10).astype("str"),
        item_ids=pd.RangeIndex(8).astype("str"),
        users=np.arange(size) // 10,
        items=targets,
        times=np.arange(size),
        time_unit="step",
        labels=labels,
        history=Ragged.from_lengths((rng.permuted(lists, axis=1) if destroyed else lists).ravel(), np.full(size, 4)),
    )
    return rv.Click(holdout="share", test_share=0.2).split(data)


@pytest.mark.slow
@pytest.mark.parametrize("destroyed", [False, True])
def test_each_encoding_helps_din_exactly_when_order_predicts_the_label(destroyed):
    options = {"epochs": 6, "batch_size": 128, "width": 8, "hidden": [32], "l2": 0.0, "init_std": 0.3, "threads": 1}
    grid = {"grid": {"model": ["din"], "encoding": list(ENCODINGS)}}
    results = evaluate(ordered_rows(destroyed=destroyed), [grid], seeds=[0], neural=options)
    gains = results.t_test("din + none", "auc")["t"]
    assert (gains > 3).tolist() == [not destroyed] * 4


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"model": "din", "encoding": "native"}, "encoding cannot be 'native'"),
        ({"model": "bst", "heads": 3}, "no multiple of twice heads=3"),
        ({"model": "din", "hidden": 64}, "must list the layers' widths"),
        ({"model": "din", "rate_drop": 0.5, "anneal": True}, "Turn one of them off"),
        ({"model": "dmin", "encoding": "cape", "learning_rate": 1e30}, "diverged"),
        ({"model": "gru4rec"}, "click model cannot be 'gru4rec'"),
    ],
)
def test_bad_settings_get_a_clear_error(click_split, options, cause):
    with pytest.raises(rv.InputError, match=cause):
        evaluate(click_split, [options], neural=TINY)
