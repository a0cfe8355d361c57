"""A device that computes on the CPU and, like a GPU, refuses to mix its tensors with the host's.

Run as a script, it trains and ranks the networks on it, and prints each one's name. It needs its own process.
"""

import torch
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

_setup_privateuseone_for_python_backend(rename="standin")
torch.autograd.set_multithreading_enabled(False)
DEVICE = torch.device("standin", 0)
aten = torch.ops.aten
#: A GPU takes the host's tensors for these too: as the source of a copy, or as indices.
MAY_MIX = (aten.copy_, aten.index, aten.index_put_, aten.index_put, aten._index_put_impl_)


class OnDevice(torch.Tensor):
    @staticmethod
    def __new__(cls, held):
        layout = {"strides": held.stride(), "storage_offset": held.storage_offset(), "dtype": held.dtype}
        tensor = torch.Tensor._make_wrapper_subclass(cls, held.shape, device=DEVICE, **layout)
        tensor.held = held
        return tensor

    __torch_function__ = torch._C._disabled_torch_function_impl

    @classmethod
    def __torch_dispatch__(cls, operation, types, arguments=(), options=None):
        return dispatch(operation, arguments, options or {})


def dispatch(operation, arguments, options):
    tensors = [each for each in tree_leaves((arguments, options)) if isinstance(each, torch.Tensor)]
    on_device = [each for each in tensors if isinstance(each, OnDevice)]
    wanted = options.get("device")
    is_result_there = bool(on_device) if wanted is None else torch.device(wanted).type == DEVICE.type
    if not on_device and not is_result_there:
        return operation(*arguments, **options)
    if (
        on_device
        and operation.overloadpacket not in MAY_MIX
        and any(each.dim() and not isinstance(each, OnDevice) for each in tensors)
    ):
        raise RuntimeError(f"{operation} got tensors on two devices.")
    held, options = tree_map(lambda each: getattr(each, "held", each), (arguments, options))
    result = operation(*held, **(options if wanted is None else options | {"device": "cpu"}))
    originals = {id(getattr(each, "held", each)): each for each in tensors}

    def placed(each):
        if isinstance(each, torch.Tensor) and operation._schema.is_mutable and id(each) in originals:
            return originals[id(each)]
        return OnDevice(each) if isinstance(each, torch.Tensor) and is_result_there else each

    return tree_map(placed, result)


class Transfers(torch.utils._python_dispatch.TorchDispatchMode):
    """Catches the calls that make a tensor on the device, which have no such tensor among their arguments."""

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        return dispatch(operation, arguments, options or {})


def main():
    import sys
    from unittest.mock import patch

    import receval_nb as rv

    world = rv.simulate(users=30, items=24, length=8)
    genres = {item: [item % 8] for item in range(24)}
    data = rv.read_log(
        world.events, friends=world.friends, attributes=genres, item_features=(range(24), torch.eye(24).numpy())
    )
    splits = {
        "ranking": rv.NextItem(holdout="last", min_item_events=1).split(data),
        "click": rv.Click(holdout="last", min_item_events=1).split(data),
    }
    torch.__future__.set_overwrite_module_params_on_conversion(True)
    with (
        patch("receval_nb.nn.devices.resolved", lambda name: DEVICE),
        patch(
            "torch.optim.AdamW",
            lambda *given, fused, adam=torch.optim.AdamW, **options: adam(*given, foreach=False, **options),
        ),
        patch("torch.nn.utils.clip_grad_norm_", lambda *given, **options: None),
        Transfers(),
    ):
        try:
            torch.ones(2).to(DEVICE) + torch.ones(2)
        except RuntimeError:
            print("refuses")
        for task, name in (each.split(":") for each in sys.argv[1:]):
            options = {"epochs": 1, "width": 8, "preset": "small"} | ({"content": True} if task == "ranking" else {})
            (run,) = (
                rv.Experiment(None, splits[task], [{"model": name, **options}], seeds=[0], progress=False)
                .run(strict=True)
                .runs
            )
            print(name, run.provenance["device"], flush=True)


if __name__ == "__main__":
    main()
