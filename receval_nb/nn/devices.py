"""Choosing a device, making runs on it repeatable, and ranking on a GPU so that it does not wait for the CPU."""

import math
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from receval_nb.common.arrays import Array, Ragged, blocks
from receval_nb.common.cards import card_turn
from receval_nb.common.errors import InputError, require_choice
from receval_nb.nn.batches import as_tensor


def require_device_name(name: str) -> None:
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", name):
        raise InputError(f"device cannot be {name!r}. The choices are: auto, cpu, cuda, cuda:0 and so on.")


def hardware_of(name: str) -> str:
    """Describe the hardware that a device name stands for: "cpu", or "cuda" and the GPU's model.

    The model matters because different GPUs round differently. Under "auto" a run may get any of the GPUs, so all their
    models are named. A GPU that this machine lacks, as when the work goes to a cluster, is only "cuda".
    """
    cards = range(torch.cuda.device_count() if torch.cuda.is_available() else 0)
    if name == "cpu" or (name == "auto" and not cards):
        return "cpu"
    wanted = cards if name == "auto" else [int(name.partition(":")[2] or 0)]
    models = sorted({torch.cuda.get_device_name(card) for card in wanted if card in cards})
    return ", ".join(["cuda", *models])


def resolved(name: str) -> torch.device:
    """Resolve a device name to a torch device. Call this on the machine that does the work.

    Under "auto", the processes of one machine are spread over its GPUs in turn.
    """
    cards = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if name == "auto":
        name = f"cuda:{card_turn() % cards if cards > 1 else 0}" if cards else "cpu"
    require_choice("On this machine, device", name, ["cpu", *["cuda"][:cards], *(f"cuda:{i}" for i in range(cards))])
    return torch.device(name)


def matmul_precision() -> list[str]:
    """Return torch's precision settings for float32 matrix products.

    The older getter raises an error once the settings that torch 2.9 added have been used.
    """
    if not hasattr(torch.backends, "fp32_precision"):
        return [torch.get_float32_matmul_precision()]
    backends: Any = torch.backends
    return [each.fp32_precision for each in (backends, backends.cuda.matmul, backends.mkldnn.matmul)]


@contextmanager
def repeatable(device: torch.device, threads: int | None) -> Iterator[None]:
    """Fix the threads and ask for repeatable kernels, and put the user's own settings back afterwards."""
    with ExitStack() as undo:
        undo.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(threads or torch.get_num_threads())
        if device.type == "cuda":
            os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
            strict = torch.are_deterministic_algorithms_enabled()
            lenient = torch.is_deterministic_algorithms_warn_only_enabled()
            undo.callback(torch.use_deterministic_algorithms, strict, warn_only=lenient)
            torch.use_deterministic_algorithms(True, warn_only=True)
            _make_cudnn_exact(undo)
        yield


def _make_cudnn_exact(undo: ExitStack) -> None:
    """Make cuDNN deterministic and turn off TF32, and register on `undo` how to restore the settings.

    cuDNN would otherwise pick kernels by their speed, and round a GRU's products to TF32.

    Since 2.9, torch has two kinds of switch for that, and reading the older one raises an error unless they agree.
    """
    cudnn: Any = torch.backends.cudnn

    def switch(holder: Any, name: str, value: object) -> None:
        undo.callback(setattr, holder, name, getattr(holder, name))
        setattr(holder, name, value)

    switch(cudnn, "deterministic", True)
    switch(cudnn, "benchmark", False)
    newer = [cudnn.conv, cudnn.rnn] if hasattr(torch.backends, "fp32_precision") else []
    for holder in newer:
        switch(holder, "fp32_precision", "ieee")
    try:
        was_allowed = cudnn.allow_tf32
    except RuntimeError:  # it disagrees with the newer ones, which are off now
        was_allowed = True
    undo.callback(setattr, cudnn, "allow_tf32", was_allowed)
    cudnn.allow_tf32 = False
    for holder in newer:  # the older switch has reset them
        holder.fp32_precision = "ieee"


@contextmanager
def seeded(device: torch.device, seed: int) -> Iterator[None]:
    with torch.random.fork_rng(devices=[] if device.type == "cpu" else range(torch.cuda.device_count())):
        torch.manual_seed(seed)
        yield


_CELLS = 1 << 27


class DeviceRanks:
    """Ranks targets on the device. Each distinct item vector is scored once, so items that share one tie exactly."""

    def __init__(self, items: Tensor) -> None:
        self._distinct, self._places = items.unique(dim=0, return_inverse=True)

    def __call__(self, vectors: Tensor, targets: Ragged, hidden: Ragged, top: int) -> tuple[Array, Array, Array] | None:
        """For each target, the items above and tied with it; and each query's `top`. None if a score is not finite."""
        device = vectors.device
        pieces = []
        most_targets = int(targets.lengths.max())
        for rows in blocks(len(vectors), _CELLS // len(self._places) // most_targets):
            table = (vectors[rows] @ self._distinct.T).index_select(1, self._places)
            if not table.isfinite().all():
                return None
            own, barred = targets.select(rows), hidden.select(rows)
            table[as_tensor(barred.owners, device), as_tensor(barred.flat, device)] = -math.inf
            by_target = table if most_targets == 1 else table.index_select(0, as_tensor(own.owners, device))
            bars = by_target.gather(1, as_tensor(own.flat, device)[:, None])
            scores, items = table.topk(min(top, table.shape[1]))
            listed = torch.nn.functional.pad(items.masked_fill(scores.isinf(), -1), (0, top - items.shape[1]), value=-1)
            pieces.append(((by_target > bars).sum(1), (by_target == bars).sum(1) - 1, listed))
        above, tied, lists = (np.asarray(torch.cat(column).cpu()) for column in zip(*pieces, strict=True))
        return above, tied, lists
