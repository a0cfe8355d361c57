"""The variant of SASRec that the CAPE paper uses on Amazon Books."""

import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, pad

from receval_nb.common.arrays import Array
from receval_nb.common.option_types import Count
from receval_nb.common.references import reference
from receval_nb.models.neural.sasrec import SASRec
from receval_nb.nn.batches import Batch, Packing, as_tensor
from receval_nb.nn.encodings import places
from receval_nb.nn.layers import Attention, Dropout, Network, embedded, embedding, linear
from receval_nb.nn.ranker import Criterion
from receval_nb.nn.trainer import Epoch
from receval_nb.protocols.inputs import Train
from receval_nb.protocols.interface import ModelInfo

_SAME_ITEM = 0.99


@dataclass(kw_only=True)
class CosineSASRec(SASRec):
    """HLLM's SASRec baseline (Chen et al., 2024): layer norm after each sum, and a softmax over scaled cosines.

    Long histories are cut into disjoint windows from the newest event, and the oldest remainder is dropped.
    `shared_by` targets share their negatives. CAPE published no code for Books, so this is a reconstruction.
    """

    PUBLISHED = ModelInfo(
        "Cosine SASRec", reference("kang2018", "chen2024"), "It is SASRec with cosine scores, as in HLLM's baseline."
    )
    LOSSES: ClassVar[tuple[str, ...]] = ("sampled_softmax",)
    STANDARD: ClassVar[dict[str, Any]] = {"loss": "sampled_softmax", "negatives": 256}
    PAPER: ClassVar[dict[str, Any]] = {
        "loss": "sampled_softmax",
        "windows": "all",
        "blocks": 4,
        "heads": 4,
        "negatives": 512,
        "shared_by": 1,
        "epochs": 201,
    }
    reconstruction: ClassVar[bool] = True

    shared_by: Count = 32

    def build(self, train: Train) -> Network:
        return _PostNorm(self, train)

    def objective(self, train: Train, rng: np.random.Generator) -> Epoch:
        return super().objective(train if self.windows == "newest" else whole_windows(train, self._length + 1), rng)

    def criterion(self, train: Train, rng: np.random.Generator) -> Criterion:
        def loss(vectors: Tensor, items: Tensor, targets: Array, users: Array) -> Tensor:
            drawn = rng.integers(len(items), size=(-(-len(targets) // self.shared_by), self.negatives))
            scale = self.network.log_scale.clamp(0, math.log(100)).exp()
            return cosine_softmax(scale * vectors, items, targets, drawn, self.shared_by)

        return loss


def whole_windows(train: Train, size: int) -> Train:
    """Training data in which each window of `size` events, or each shorter history, is a user of its own."""
    users = train.sequences
    age = users.stop[train.sequence_of] - 1 - np.arange(len(train.users))
    length = users.lengths[train.sequence_of]
    kept = (length <= size) | (age < length - length % size)
    window = np.cumsum(((age % size == size - 1) | (age == length - 1))[kept]) - 1
    ids = pd.RangeIndex(window[-1] + 1)
    return replace(train, user_ids=ids, users=window, items=train.items[kept], times=train.times[kept])


def cosine_softmax(vectors: Tensor, items: Tensor, targets: Array, drawn: Array, group: int) -> Tensor:
    """Return the sampled softmax loss, where each `group` of targets shares one row of `drawn` negatives.

    A negative whose vector is nearly the same as the target's is left out.
    """

    def grouped(x: Tensor) -> Tensor:
        return pad(x, (0, 0, 0, len(drawn) * group - len(x))).view(len(drawn), group, -1)

    wanted = items.index_select(0, as_tensor(targets, items.device))
    others = items.index_select(0, as_tensor(drawn.ravel(), items.device)).view(*drawn.shape, -1).transpose(1, 2)
    alike = grouped(wanted.detach()) @ others.detach() > _SAME_ITEM
    logits = (grouped(vectors) @ others).masked_fill_(alike, -1e4).flatten(0, 1)[: len(targets)]
    return -torch.cat([(vectors * wanted).sum(1, keepdim=True), logits], dim=1).log_softmax(1)[:, 0].mean()


class _PostNorm(Network):
    def __init__(self, options: CosineSASRec, train: Train) -> None:
        super().__init__()
        width = options.width
        blocks = range(options.blocks)

        at_input, in_blocks = places(options.encoding)
        self.items = embedding(train.n_items, width)
        self.encoding = options.made(at_input)
        attentions = [Attention(width, options.heads, options.dropout, options.made(in_blocks)) for _ in blocks]
        for layer in (layer for each in attentions for layer in (each.query, each.key, each.value)):
            nn.init.normal_(layer.weight, std=0.02)
        self.attentions = nn.ModuleList(attentions)
        self.dropout = Dropout(options.dropout)
        self.feeds = nn.ModuleList(nn.Sequential(linear(width, width), nn.GELU(), linear(width, width)) for _ in blocks)
        self.norms = nn.ModuleList(nn.LayerNorm(width, eps=1e-12) for _ in range(2 * options.blocks + 1))
        self.log_scale = nn.Parameter(torch.tensor(math.log(1 / 0.07)))

    def item_vectors(self) -> Tensor:
        return normalize(self.items.weight)

    def forward(self, batch: Batch) -> Tensor:
        # HLLM pads on the left, so its learned positions count back from a window's newest event.
        ages = batch.lengths[batch.window] - 1 - batch.positions
        packing = Packing(batch, causal=True)
        x = embedded(
            self.encoding, self.with_columns(self.items(batch.tensor(batch.items)), batch), batch.tensor(ages), batch
        )
        x = self.dropout(self.norms[-1](x))
        for i, (attention, feed) in enumerate(zip(self.attentions, self.feeds, strict=True)):
            x = self.norms[2 * i](x + self.dropout(attention(x, x, packing)))
            x = self.norms[2 * i + 1](x + self.dropout(feed(x)))
        return normalize(x)
