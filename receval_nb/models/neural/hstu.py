"""HSTU."""

from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm, normalize, silu

from receval_nb.common.option_types import Positive, Share
from receval_nb.common.references import reference
from receval_nb.models.neural.sasrec import Transformer
from receval_nb.nn.batches import Batch, Packing
from receval_nb.nn.layers import Dropout, Network, embedding, linear
from receval_nb.protocols.inputs import Train
from receval_nb.protocols.interface import ModelInfo

_BUCKETS = 128


@dataclass(kw_only=True)
class HSTU(Transformer):
    """Gated attention without a softmax, and cosine scores at a `temperature` (Zhai et al., 2024).

    Attention has a learned bias for each distance, and for each bucket of the log of the time to the query. The paper
    takes that time from the target; here that holds only under `query_time="target"`. `dropout` acts on the input,
    and `block_dropout` in each block.
    """

    PUBLISHED = ModelInfo(
        "HSTU",
        reference("zhai2024"),
        "It is gated attention over the history, with biases for distance and time.",
        [
            "Time is counted to the query. The authors count it to the target, which holds here only if the protocol "
            "tells that time."
        ],
    )
    PAPER_DEPARTURES = (
        "Its paper preset trains for at most 100 epochs and stops early, where the authors train 201 on Amazon Books.",
        "Adam's second beta is 0.999 where theirs is 0.98, and 32 targets share their negatives where each of "
        "theirs has its own.",
    )
    PAPER: ClassVar[dict[str, Any]] = {
        "width": 64,
        "blocks": 4,
        "heads": 4,
        "dropout": 0.5,
        "block_dropout": 0.5,
        "loss": "sampled_softmax",
        "negatives": 512,
        "temperature": 0.05,
        "windows": "newest",
    }

    SEARCH: ClassVar[dict[str, Any]] = Transformer.SEARCH | {
        "temperature": [0.05, 0.1, 0.2],
        "block_dropout": [0.0, 0.2, 0.5],
    }

    temperature: Positive = 0.1
    block_dropout: Share = 0.2

    def build(self, train: Train) -> Network:
        return _Transducer(self, train)


class _Transducer(Network):
    def __init__(self, options: HSTU, train: Train) -> None:
        super().__init__()
        self.items = embedding(train.n_items, options.width)
        self.positions = embedding(options.length, options.width)
        self.blocks = nn.ModuleList(_Block(options) for _ in range(options.blocks))
        self.dropout = Dropout(options.dropout)
        self.scale = options.width**0.5
        self.temperature = options.temperature
        self.is_timed = train.time_unit != "position"

    def item_vectors(self) -> Tensor:
        return normalize(self.items.weight)

    def forward(self, batch: Batch) -> Tensor:
        x = self.with_columns(self.items(batch.tensor(batch.items)), batch) * self.scale + self.positions(
            batch.tensor(batch.positions)
        )
        x = self.dropout(x)
        packing = Packing(batch, causal=True)
        distances = (packing.positions[..., None] - packing.positions[:, :, None]) * packing.visible
        buckets = None
        if self.is_timed:
            buckets = (packing.gaps(batch.query_times).abs().clamp(min=1).log() / 0.301).long().clamp(max=_BUCKETS)
        for block in self.blocks:
            x = x + block(x, packing, distances, buckets)
        return normalize(x) / self.temperature


class _Block(nn.Module):
    def __init__(self, options: HSTU) -> None:
        super().__init__()
        self.heads = options.heads
        self.length = options.length
        self.project = linear(options.width, 4 * options.width, bias=False)
        self.out = linear(options.width, options.width, std=options.width**-0.5)
        self.by_distance = nn.Parameter(0.02 * torch.randn(options.length))
        self.by_time = nn.Parameter(0.02 * torch.randn(_BUCKETS + 1))
        self.dropout = Dropout(options.block_dropout)

    def forward(self, x: Tensor, packing: Packing, distances: Tensor, buckets: Tensor | None) -> Tensor:
        gate, rest = silu(self.project(layer_norm(x, x.shape[1:]))).tensor_split([x.shape[1]], dim=1)
        query, key, value = packing.spread(rest, 3 * self.heads).chunk(3, 1)
        bias = _looked_up(self.by_distance, distances)
        if buckets is not None:
            bias = bias + _looked_up(self.by_time, buckets)
        weights = silu(query @ key.transpose(-1, -2) + bias) * packing.visible / self.length
        return self.out(self.dropout(gate * layer_norm(packing.collect(weights @ value), x.shape[1:], eps=1e-6)))


def _looked_up(table: Tensor, places: Tensor) -> Tensor:
    """Return the entries of `table` (N,) at `places` (R, 1, L, L)."""
    if table.device.type == "cpu":
        return table.index_select(0, places.flatten()).view(places.shape)
    return _looked_up_by_row(table, places)


def _looked_up_by_row(table: Tensor, places: Tensor) -> Tensor:
    """Give each row of `places` its own view of the table, so that at most L gradients meet in one entry.

    On a GPU, torch's deterministic backward pass adds up the gradients of one entry one by one. With a single table,
    all hidden cells of a batch would meet in entry 0. Here the rows are added up by an ordinary, parallel sum.
    """
    return table.expand(*places.shape[:-1], -1).gather(-1, places)
