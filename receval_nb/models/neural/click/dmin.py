"""DMIN."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from receval_nb.common.option_types import Count
from receval_nb.common.references import reference
from receval_nb.nn.batches import Packing
from receval_nb.nn.click.backbone import Attending, Summary
from receval_nb.nn.click.histories import Histories
from receval_nb.nn.click.layers import masked_softmax, xavier
from receval_nb.nn.layers import Dropout
from receval_nb.protocols.interface import ModelInfo

_NATIVE_WIDTH = 4


@dataclass(kw_only=True)
class DMIN(Attending):
    """Each head of a causal self-attention is one interest, with its own target attention (Xiao et al., 2020).

    The encoding acts in those target attentions. `encoding="native"` is FuxiCTR's own: a small learned vector
    for each slot is joined to the target. The `refiner` is causal, and there is no auxiliary loss.
    """

    PUBLISHED = ModelInfo(
        "DMIN",
        reference("xiao2020"),
        "Each head of a self-attention stands for one interest.",
        ["It has no auxiliary loss."],
    )
    NATIVE: ClassVar[bool] = True
    PAPER: ClassVar[dict[str, Any]] = {"heads": 8, "batch_norm": "input", "refiner": True}

    SEARCH: ClassVar[dict[str, Any]] = Attending.SEARCH | {"heads": [1, 2, 4]}

    heads: Count = 2
    refiner: bool = False

    def summary(self, width: int) -> Summary:
        return _Interests(self, width)


class _Heads(nn.Module):
    """Causal self-attention without an output projection, so that its heads are not mixed: (T, D) to (T, D)."""

    def __init__(self, options: DMIN, width: int, *, bias: bool) -> None:
        super().__init__()
        self.heads = options.heads
        self.project = xavier(width, 3 * width, bias=bias)
        nn.init.normal_(self.project.weight, std=width**-0.5)  # Xavier's, for each of the three maps
        self.dropout = Dropout(options.attention_dropout)

    def forward(self, x: Tensor, packing: Packing) -> Tensor:
        query, key, value = packing.spread(self.project(x), 3 * self.heads).chunk(3, 1)
        logits = query / math.sqrt(query.shape[-1]) @ key.transpose(-1, -2)
        return packing.collect(self.dropout(masked_softmax(logits, packing.visible)) @ value)


class _Finish(nn.Module):
    """s = LN(x + W attended), then s + FFN(s)."""

    def __init__(self, options: DMIN, attended: int, width: int, *, bias: bool) -> None:
        super().__init__()
        self.out = xavier(attended, width, bias=bias)
        self.norm = nn.LayerNorm(width)
        self.feed = nn.Sequential(xavier(width, 2 * width), nn.ReLU(), xavier(2 * width, width))
        self.dropout = Dropout(options.dropout)

    def forward(self, x: Tensor, attended: Tensor) -> Tensor:
        s = self.norm(x + self.dropout(self.out(attended)))
        return s + self.feed(s)


class _Interest(nn.Module):
    def __init__(self, options: DMIN, width: int) -> None:
        super().__init__()
        self.finish = _Finish(options, width // options.heads, width, bias=False)
        self.attention = options.target_attention(width)
        self.slots = None
        if options.encoding == "native":
            self.slots = nn.Parameter(torch.zeros(options.length, _NATIVE_WIDTH))
            self.place = xavier(width + _NATIVE_WIDTH, width)

    def forward(self, targets: Tensor, x: Tensor, head: Tensor, histories: Histories) -> Tensor:
        y = self.finish(x, head)
        asking = None
        if self.slots is not None:
            slots = self.slots.index_select(0, histories.tensor(histories.events.positions[histories.paired]))
            asking = self.place(torch.cat([targets.index_select(0, histories.row), slots], dim=1))
        return histories.pooled(self.attention(targets, y, histories, asking) * y.index_select(0, histories.event))


class _Interests(Summary):
    def __init__(self, options: DMIN, width: int) -> None:
        super().__init__()
        options.attention_encoding(width, options.heads)  # refuses a width that the heads cannot share
        self.width = options.heads * width
        self.refine = options.refiner
        if options.refiner:
            self.refiner = _Heads(options, width, bias=True)
            self.refined = _Finish(options, width, width, bias=True)
        self.heads = _Heads(options, width, bias=False)
        self.interests = nn.ModuleList(_Interest(options, width) for _ in range(options.heads))

    def forward(self, targets: Tensor, events: Tensor, histories: Histories) -> Tensor:
        if not len(events):
            return targets.new_zeros(len(targets), self.width)
        packing = Packing(histories.events, causal=True)
        x = self.refined(events, self.refiner(events, packing)) if self.refine else events
        heads = self.heads(x, packing).chunk(len(self.interests), 1)
        return torch.cat(
            [each(targets, x, head, histories) for each, head in zip(self.interests, heads, strict=True)], 1
        )
