import math

import pytest

torch = pytest.importorskip("torch")

from receval_nb.nn.encodings import ENCODINGS  # noqa: E402


def make(name, length=10):
    return ENCODINGS[name](width=4, head_width=4, length=length, position_width=3)


def positions(name, logits, visible=None, length=10):
    logits = torch.tensor([logits], dtype=torch.float32)
    return (
        make(name, length)
        .positions(logits, torch.ones_like(logits) if visible is None else torch.tensor([visible]))[0]
        .tolist()
    )


def filled(name):
    torch.manual_seed(0)
    encoding = make(name)
    torch.nn.init.normal_(encoding.table)
    return encoding


@pytest.mark.parametrize("name", ["cope", "cape"])
def test_a_zero_table_changes_nothing(name):
    logits = torch.randn(2, 5)
    assert torch.equal(make(name).adjust(logits, torch.randn(2, 4), torch.ones(2, 5)), logits)


@pytest.mark.parametrize(
    ("logits", "expected"),
    [
        ([-99] * 3, [3, 2, 1]),
        ([99] * 3, [0, 0, 0]),
        ([-99] * 3 + [99] * 3, [3, 2, 1, 0, 0, 0]),
        ([0, 0, 0], [1.5, 1, 0.5]),
    ],
)
def test_cape_positions(logits, expected):
    assert positions("cape", logits) == pytest.approx(expected)


def test_closed_gates_cancel_in_the_softmax():
    logits = torch.tensor([[30.0, 31, 32]])
    assert torch.allclose(
        filled("cape").adjust(logits, torch.randn(1, 4), torch.ones(1, 3)).softmax(-1), logits.softmax(-1), atol=1e-5
    )


def test_fractional_positions_are_interpolated():
    cope = make("cope")
    cope.table.data[:, 0] = torch.arange(10.0) ** 2
    adjusted = cope.adjust(torch.zeros(1, 3), torch.tensor([[1.0, 0, 0, 0]]), torch.ones(1, 3))
    assert adjusted[0].tolist() == [2.5, 1, 0.5]  # halfway between 1 and 4; 1; halfway between 0 and 1
    cape = make("cape")
    cape.project, cape.table.data[:, 0] = torch.nn.Identity(), torch.arange(10.0)
    assert cape.adjust(torch.zeros(1, 3), torch.tensor([[1.0, 0, 0]]), torch.ones(1, 3))[0].tolist() == [1.5, 1, 0.5]


def test_cape_and_cope_mirror_each_other():
    logits = [0.3, -1.2, 2.0, 0.1]
    cape, cope = positions("cape", logits), positions("cope", logits)
    assert cape == pytest.approx(positions("cope", [-logit for logit in logits]))
    assert [a + b for a, b in zip(cape, cope, strict=True)] == pytest.approx([4, 3, 2, 1])
    assert cape == sorted(cape, reverse=True)


@pytest.mark.parametrize("name", ["cope", "cape"])
def test_padding_is_not_counted_and_positions_are_capped(name):
    assert positions(name, [0, 0, 0, 0, 0], [0, 1, 1, 0, 0])[1:3] == [1, 0.5]
    assert positions(name, [0] * 8, length=3)[:4] == [2, 2, 2, 2]


def test_positions_are_summed_in_float32():
    logits = torch.full((1, 300), -1.0, dtype=torch.bfloat16)
    assert make("cope", 101).positions(logits, torch.ones(1, 300))[0, 0].item() == pytest.approx(
        300 / (1 + math.e), rel=1e-5
    )


def test_only_the_table_has_a_gradient_while_it_is_zero():
    for encoding, moved in ((make("cape"), [True, False, False]), (filled("cape"), [True, True, True])):
        encoding.adjust(torch.randn(2, 5), torch.randn(2, 4), torch.ones(2, 5)).square().sum().backward()
        assert [bool(parameter.grad.any()) for parameter in encoding.parameters()] == moved


def test_rope_turns_split_halves_and_depends_on_distance_alone():
    rope = make("rope")
    turned = rope.rotate(torch.tensor([1.0, 1, 0, 0]), torch.tensor(2))
    assert turned.tolist() == pytest.approx([math.cos(2), math.cos(0.02), math.sin(2), math.sin(0.02)])
    query, key = torch.randn(2, 4)
    near, far = (rope.rotate(query, torch.tensor(at + 3)) @ rope.rotate(key, torch.tensor(at)) for at in (0, 20))
    assert near.item() == pytest.approx(far.item(), abs=1e-4)
