"""Ranking losses. Each takes vectors (T, D), all item vectors (N, D) and targets (T,), and returns their mean."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad, softplus

from receval_nb.common.arrays import Array, blocks, contains, distinct, pair_keys
from receval_nb.nn.batches import as_tensor
from receval_nb.protocols.inputs import Train

LOSSES = ("cross_entropy", "shared_softmax", "sampled_softmax", "bce", "bpr")
#: The logits in one block of the cross-entropy. A CPU wants them to fit its cache, and a GPU wants few, large blocks.
_CELLS = 1 << 21
_CELLS_ON_A_CARD = 1 << 27
_GROUP = 32


class Loss:
    """One of `LOSSES`.

    cross_entropy
        Softmax over all items.
    shared_softmax
        An estimate of that, from `negatives` items that the whole batch shares. They are drawn half by popularity and
        half uniformly, and each stands for the items that were not drawn (Bengio and Senécal, 2008).
    sampled_softmax
        Softmax over the target and `negatives` uniform items, which 32 targets share. A drawn target is left out.
    bce, bpr
        One uniform negative for each target, left out if the user chose it in training.
    """

    def __init__(self, name: str, negatives: int, train: Train, rng: np.random.Generator) -> None:
        self._name, self._negatives, self._rng = name, negatives, rng
        self._chosen = distinct(pair_keys(train.users, train.items, train.n_items))
        chances = (np.bincount(train.items, minlength=train.n_items) / len(train.items) + 1 / train.n_items) / 2
        self._expected = negatives * chances

    def __call__(self, vectors: Tensor, items: Tensor, targets: Array, users: Array) -> Tensor:
        wanted = as_tensor(targets, items.device)
        if self._name == "cross_entropy" or (self._name == "shared_softmax" and len(items) <= self._negatives):
            return _CrossEntropy.apply(vectors, items, wanted)
        if self._name == "shared_softmax":
            return self._shared(vectors, items, targets)
        positive = (vectors * items.index_select(0, wanted)).sum(1)
        if self._name == "sampled_softmax":
            return self._sampled(vectors, items, targets, positive)
        others = self._rng.integers(len(items), size=len(targets))
        unseen = as_tensor(~contains(self._chosen, pair_keys(users, others, len(items))), items.device)
        negative = (vectors * items.index_select(0, as_tensor(others, items.device))).sum(1)
        if self._name == "bce":
            return (softplus(-positive) + unseen * softplus(negative)).mean()
        return (unseen * softplus(negative - positive)).mean()

    def _shared(self, vectors: Tensor, items: Tensor, targets: Array) -> Tensor:
        # One draw from each equal slice of the chances, so that a popular item is in every batch.
        ladder = np.cumsum(self._expected)
        steps = np.arange(self._negatives) + self._rng.random(self._negatives)
        drawn, counts = np.unique(np.searchsorted(ladder, steps).clip(max=len(items) - 1), return_counts=True)
        chosen = items.index_select(0, as_tensor(np.concatenate([targets, drawn]), items.device))
        hits = np.flatnonzero(contains(drawn, targets))
        cells = hits * len(drawn) + np.searchsorted(drawn, targets[hits])
        bias = np.log(counts / self._expected[drawn])
        return _SharedSoftmax.apply(vectors, chosen, as_tensor(bias, items.device), as_tensor(cells, items.device))

    def _sampled(self, vectors: Tensor, items: Tensor, targets: Array, positive: Tensor) -> Tensor:
        # If a whole batch shared its negatives, an item would be pushed down about once an epoch, and Adam
        # would swing wildly. Small groups cost the same arithmetic.
        groups = -(-len(targets) // _GROUP)
        size = min(self._negatives, len(items))
        drawn = self._rng.integers(len(items), size=(groups, size))
        grouped = pad(vectors, (0, 0, 0, groups * _GROUP - len(targets))).view(groups, _GROUP, -1)
        negatives = items.index_select(0, as_tensor(drawn.ravel(), items.device)).view(groups, size, -1)
        hits = as_tensor(np.resize(targets, (groups, _GROUP, 1)) == drawn[:, None, :], items.device)
        logits = (grouped @ negatives.transpose(1, 2)).masked_fill_(hits, -1e4).flatten(0, 1)[: len(targets)]
        return -torch.cat([positive[:, None], logits], dim=1).log_softmax(1)[:, 0].mean()


class _SharedSoftmax(torch.autograd.Function):
    """The shared-softmax loss, with its gradients computed in the forward pass.

    `items` has the T targets' vectors and then the negatives'. `hits` are the positions in the flattened logits at
    which a row's own target was drawn as a negative.
    """

    @staticmethod
    def forward(ctx: Any, vectors: Tensor, items: Tensor, bias: Tensor, hits: Tensor) -> Tensor:
        targets, negatives = items.split([len(vectors), len(bias)])
        own = (vectors * targets).sum(1, keepdim=True)
        logits = torch.addmm(bias, vectors, negatives.T)
        logits.view(-1).index_fill_(0, hits, -1e4)
        top = torch.maximum(logits.amax(1, keepdim=True), own)
        others = logits.sub_(top).clamp_(min=-60).exp_().sum(1, keepdim=True)
        sums = others + (own - top).exp()
        by_vector = (logits @ negatives - others * targets) / sums
        scaled = vectors / sums
        ctx.save_for_backward(by_vector, torch.cat([-others * scaled, logits.T @ scaled]))
        return (sums.log() + top - own).mean()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None, None]:
        by_vector, by_item = ctx.saved_tensors
        scale = gradient / len(by_vector)
        return by_vector * scale, by_item * scale, None, None


class _CrossEntropy(torch.autograd.Function):
    """Cross-entropy and its gradients in one pass over blocks of rows, so the (T, N) logits are never all in memory."""

    @staticmethod
    def forward(ctx: Any, vectors: Tensor, items: Tensor, targets: Tensor) -> Tensor:
        by_vector = torch.empty_like(vectors)
        by_item = torch.zeros_like(items)
        total = vectors.new_zeros(())
        cells = _CELLS if items.device.type == "cpu" else _CELLS_ON_A_CARD
        size = min(max(cells // len(items), 32), len(vectors))
        buffer = vectors.new_empty(size, len(items))
        for rows in blocks(len(vectors), size):
            logits = torch.mm(vectors[rows], items.T, out=buffer[: rows.stop - rows.start])
            top = logits.amax(1, keepdim=True)
            total -= (logits.gather(1, targets[rows, None]) - top).sum()
            # The floor keeps the exponentials clear of subnormal numbers, which are very slow.
            sums = logits.sub_(top).clamp_(min=-60).exp_().sum(1, keepdim=True)
            total += sums.log().sum()
            logits.scatter_add_(1, targets[rows, None], -sums)
            by_vector[rows] = logits @ items / sums
            by_item.addmm_(logits.T, vectors[rows] / sums)
        ctx.save_for_backward(by_vector, by_item)
        return total / len(vectors)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        by_vector, by_item = ctx.saved_tensors
        scale = gradient / len(by_vector)
        return by_vector * scale, by_item * scale, None
