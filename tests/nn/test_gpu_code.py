"""The code that only a GPU runs, here on the CPU. tests/system/test_devices.py runs it on a stand-in device."""

import runpy

import numpy as np
import pytest

from receval_nb.models.outside.recbole import FILES

torch = pytest.importorskip("torch")

from torch.utils._python_dispatch import TorchDispatchMode  # noqa: E402

from receval_nb.models.neural import hstu  # noqa: E402
from receval_nb.nn import sparse_pairs  # noqa: E402


class LargestTensor(TorchDispatchMode):
    size = 0

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        result = operation(*arguments, **(options or {}))
        self.size = max(self.size, result.numel())
        return result


@pytest.mark.parametrize("n_pairs", [0, 101])
def test_the_pairs_vectors_are_gathered_a_block_at_a_time(n_pairs, monkeypatch):
    monkeypatch.setattr(sparse_pairs, "_CELLS", 160)
    rng = np.random.default_rng(0)
    (rows, columns), (left, right) = rng.integers(5, size=(2, n_pairs)), rng.normal(size=(2, 5, 16))
    given = [torch.from_numpy(each) for each in (rows, columns, left, right)]
    with LargestTensor() as largest:
        dots = sparse_pairs._dots_in_blocks(*given)
    assert dots.numpy() == pytest.approx((left @ right.T)[rows, columns])
    assert largest.size <= 160


def test_hstu_s_lookup_by_row_gives_the_entries_and_counts_each_use_in_the_gradient():
    table = torch.tensor([10.0, 20.0, 30.0], requires_grad=True)
    found = hstu._looked_up_by_row(table, torch.tensor([[[[0, 0], [2, 0]]], [[[1, 0], [2, 0]]]]))
    found.sum().backward()
    assert found.tolist() == [[[[10, 10], [30, 10]]], [[[20, 10], [30, 10]]]]
    assert table.grad.tolist() == [5, 1, 2]


def test_a_recbole_fit_from_a_gpu_loads_on_a_machine_without_one(tmp_path, monkeypatch):
    pytest.importorskip("cloudpickle")
    bridge = runpy.run_path(str(FILES / "bridge.py"))
    model = torch.nn.Sequential(torch.nn.Linear(2, 2))
    model.device = model[0].device = torch.device("cuda")
    with monkeypatch.context() as patch:
        patch.setattr(torch.serialization, "location_tag", lambda storage: "cuda:0")
        fit = {"model": model, "users": None, "items": None, "item_features": None, "length": None}
        torch.save(fit, tmp_path / bridge["SAVED"])
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(RuntimeError, match="CUDA"):
        torch.load(tmp_path / bridge["SAVED"], weights_only=False)

    loaded = bridge["load_recommender"](tmp_path).model
    assert [each.device.type for each in (loaded, loaded[0], loaded[0].weight)] == ["cpu"] * 3


def test_collecting_the_tests_does_not_register_the_stand_in_device():
    assert not hasattr(torch, "standin")
