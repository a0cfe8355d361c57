"""Parts that several networks share."""

import math
from collections.abc import Mapping
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn

from receval_nb.common.arrays import Array, Ragged
from receval_nb.common.errors import InputError
from receval_nb.nn.batches import Batch, Packing, as_tensor
from receval_nb.nn.encodings import Encoding, if_named
from receval_nb.protocols.inputs import Train

#: What a network adds to the ranking loss: one loss, or several by their names.
OwnLosses = Tensor | float | Mapping[str, Tensor]


class Network(nn.Module):
    """Gives each event a vector, whose products with the item vectors score the user's next item."""

    #: Whether an event's training target is the next event. Otherwise it is the event's own item.
    shifted = True
    #: The names of its tables with a row for each item, to which `content=True` adds the items' content.
    item_tables: tuple[str, ...] = ("items",)

    def forward(self, batch: Batch) -> Tensor:
        """Return a vector for each event of the `batch`: (T, D)."""
        raise NotImplementedError

    def with_columns(self, x: Tensor, batch: Batch) -> Tensor:
        """Return the vectors `x` (T, D) of the `batch`'s events, plus a vector for each of the model's `columns`."""
        vectors = self._modules.get("column_vectors")
        return x if vectors is None else x + vectors(batch.columns.__getitem__)

    def item_vectors(self) -> Tensor:
        """Return a vector for each item: (N, D)."""
        return cast(Tensor, self.get_submodule("items").weight)

    def query_vectors(self, batch: Batch) -> Tensor:
        """Return a vector for each window of the `batch`: (B, D)."""
        return self(batch).index_select(0, batch.tensor(batch.last))

    def step(self, batch: Batch) -> tuple[Tensor, Array | slice, Tensor, OwnLosses]:
        """Return, for a training `batch`: vectors, their events, the item vectors, and any losses of its own."""
        return self(batch), slice(None), self.item_vectors(), 0.0


def embedded(encoding: Encoding, x: Tensor, positions: Tensor, batch: Batch) -> Tensor:
    return encoding.embed(x, positions, **if_named(encoding.embed, times=lambda: batch.tensor(batch.times)))


def embedding(rows: int, width: int) -> nn.Embedding:
    return nn.Embedding(rows, width, _weight=0.02 * torch.randn(rows, width))


class UserVectors(nn.Embedding):
    """A vector for each user. A user whom training does not reach has the mean of the others' vectors.

    Parameters
    ----------
    is_trained : array
        For each user, whether training reaches their vector, as `trained_users` gives it.
    weight : Tensor
        The first vectors: (n_users, D).
    """

    is_trained: Tensor

    def __init__(self, is_trained: Array, weight: Tensor) -> None:
        super().__init__(len(weight), weight.shape[1], _weight=weight)
        self.register_buffer("is_trained", torch.tensor(is_trained), persistent=False)
        self._has_untrained = not is_trained.all()

    def table(self) -> Tensor:
        """Return all users' vectors: (n_users, D)."""
        if not self._has_untrained:
            return self.weight
        return torch.where(self.is_trained[:, None], self.weight, self._mean())

    def forward(self, users: Tensor) -> Tensor:
        """Return the vectors of these `users`. Those of a training batch are all trained."""
        vectors = super().forward(users)
        if self.training or not self._has_untrained:
            return vectors
        return torch.where(self.is_trained[users][..., None], vectors, self._mean())

    def _mean(self) -> Tensor:
        shares = self.is_trained.to(self.weight.dtype)
        return shares @ self.weight / shares.sum()


def trained_users(train: Train, *, shifted: bool = True) -> Array:
    """Mark the users who have a training target.

    Parameters
    ----------
    train
        The training data. For clicks, a user needs a training row.
    shifted
        Whether the network predicts an event from the one before it, so that a user's first event is no target.

    Returns
    -------
    array
        True or False for each user.
    """
    users = train.users[1:][train.sequence_of[1:] == train.sequence_of[:-1]] if shifted else train.users
    return np.bincount(users if train.rows is None else train.rows.users, minlength=train.n_users) > 0


def linear(inputs: int, outputs: int, *, bias: bool = True, std: float = 0.02) -> nn.Linear:
    layer = nn.Linear(inputs, outputs, bias=bias)
    nn.init.normal_(layer.weight, std=std)
    if bias:
        nn.init.zeros_(layer.bias)
    return layer


class Dropout(nn.Module):
    """Dropout from one uniform draw, which on a CPU is about twice as fast as torch's own."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or not self.rate:
            return x
        return x * torch.rand_like(x).ge_(self.rate).div_(1 - self.rate)


def feed_forward(width: int, inner: int, activation: nn.Module, dropout: float) -> nn.Sequential:
    return nn.Sequential(linear(width, inner), activation, Dropout(dropout), linear(inner, width), Dropout(dropout))


class Attention(nn.Module):
    """Multi-head attention within each window: (T, D) to (T, D)."""

    def __init__(self, width: int, heads: int, dropout: float, encoding: Encoding | None = None) -> None:
        super().__init__()
        self.heads = heads
        self.encoding = encoding
        self.dropout = Dropout(dropout)
        self.query, self.key, self.value = (
            linear(width, width, bias=bias, std=width**-0.5) for bias in (True, False, True)
        )
        self.out: nn.Module = linear(width, width)

    def forward(self, queries: Tensor, x: Tensor, packing: Packing, bias: Tensor | float = 0.0) -> Tensor:
        """Return what `queries` (T, D) take from `x` (T, D) under a `packing`. `bias` is added to the logits."""
        query, key, value = (
            packing.spread(each, self.heads) for each in (self.query(queries), self.key(x), self.value(x))
        )
        if self.encoding:
            times = if_named(self.encoding.rotate, times=packing.times)
            query, key = (self.encoding.rotate(each, packing.positions, **times) for each in (query, key))
        logits = query / math.sqrt(query.shape[-1]) @ key.transpose(-1, -2)
        if self.encoding:
            further = if_named(self.encoding.adjust, gaps=packing.gaps, padding=lambda: None)
            logits = self.encoding.adjust(logits, query, packing.visible, **further)
        return self.out(packing.collect(self.weights(logits + bias, packing) @ value))

    def weights(self, logits: Tensor, packing: Packing) -> Tensor:
        return self.dropout(torch.where(packing.visible, logits, -math.inf).softmax(-1))


class NeighbourSum(nn.Module):
    """For each row of a fixed graph, the sum of its distinct columns' vectors: (columns, D) to (rows, D)."""

    def __init__(self, rows: Array, columns: Array, shape: tuple[int, int]) -> None:
        super().__init__()
        for name, lists in (
            ("out", Ragged.from_pairs(rows, columns, shape[0])),
            ("back", Ragged.from_pairs(columns, rows, shape[1])),
        ):
            self.register_buffer(f"{name}_values", as_tensor(lists.values), persistent=False)
            self.register_buffer(f"{name}_starts", as_tensor(lists.start), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        return _Summed.apply(x, self)

    def mean(self, x: Tensor, weights: Tensor | None = None) -> Tensor:
        """Return the mean over each row's columns, or zeros if it has none. A 0 in `weights` (columns, 1) omits one."""
        counts = self(x.new_ones(len(x), 1) if weights is None else weights)
        return self(x if weights is None else x * weights) * counts.clamp(min=1).reciprocal()

    def summed(self, x: Tensor, direction: str) -> Tensor:
        values, starts = (self.get_buffer(f"{direction}_{name}") for name in ("values", "starts"))
        return nn.functional.embedding_bag(values, x.detach().contiguous(), starts, mode="sum")


class _Summed(torch.autograd.Function):
    """The sum over neighbours. Its gradient is that sum over the reversed graph, so no step has to sort the links."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, graph: NeighbourSum) -> Tensor:
        ctx.graph = graph
        return graph.summed(x, "out")

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return ctx.graph.summed(gradient, "back"), None


def training_links(train: Train, model: str) -> Array:
    """Return the friend links (F, 2), without those made after the last training event."""
    if not len(train.friends):
        raise InputError(f"{model} needs friend links, and this data has none. Add them, or drop the model.")
    return train.friends if train.friend_times is None else train.friends[train.friend_times <= train.times.max()]


def typical_gap(train: Train, model: str, quantile: float = 0.5) -> float:
    """A quantile of the positive gaps between a user's consecutive training events."""
    if train.time_unit == "position":
        raise InputError(f"{model} needs times, and this data has only each user's order. Add them, or drop the model.")
    gaps = np.diff(train.times)[np.diff(train.sequence_of) == 0]
    return float(np.quantile(gaps[gaps > 0], quantile)) if (gaps > 0).any() else 1.0
