"""BST."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from receval_nb.common.option_types import Count
from receval_nb.common.references import reference
from receval_nb.nn.click.backbone import Backbone, Summary
from receval_nb.nn.click.histories import Histories
from receval_nb.nn.click.layers import masked_softmax, xavier
from receval_nb.nn.encodings import Padding, if_named
from receval_nb.nn.layers import Dropout
from receval_nb.protocols.interface import ModelInfo


@dataclass(kw_only=True)
class BST(Backbone):
    """One Transformer block over the history followed by the target (Chen et al., 2019), without layer norm.

    The summary is the target's output, so only its row of attention is computed. `encoding="native"` is
    FuxiCTR's own: a learned vector for each slot, which starts as a sinusoid, is joined to each token.
    """

    PUBLISHED = ModelInfo(
        "BST",
        reference("chen2019"),
        "It is one Transformer block over the history and the target.",
        ["It has no layer norm."],
    )
    NATIVE: ClassVar[bool] = True
    PAPER: ClassVar[dict[str, Any]] = {"heads": 8}

    SEARCH: ClassVar[dict[str, Any]] = Backbone.SEARCH | {"heads": [1, 2, 4]}

    heads: Count = 2
    residual: bool = True

    def summary(self, width: int) -> Summary:
        return _Block(self, width)


class _Block(Summary):
    def __init__(self, options: BST, width: int) -> None:
        super().__init__()
        self.options = options
        self.slots = None
        if options.encoding == "native":
            self.slots = nn.Parameter(_sinusoid(options.length + 1, options.width))
            width = width + options.width
        self.width = width
        self.encoding = options.attention_encoding(width, options.heads, options.length + 1)
        self.query, self.key, self.value, self.out = (xavier(width, width) for _ in range(4))
        self.feed = nn.Sequential(xavier(width, width), nn.LeakyReLU(), xavier(width, width))
        self.dropout, self.attention_dropout = Dropout(options.dropout), Dropout(options.attention_dropout)

    def forward(self, targets: Tensor, events: Tensor, histories: Histories) -> Tensor:
        if self.slots is not None:
            targets = torch.cat([targets, self.slots[-1].expand(len(targets), -1)], dim=1)
            events = torch.cat([events, self.slots.index_select(0, histories.tensor(histories.events.positions))], 1)
        x = self.dropout(self.out(self._attended(targets, events, histories))) + targets * self.options.residual
        return self.dropout(self.feed(x)) + x * self.options.residual

    def _attended(self, targets: Tensor, events: Tensor, histories: Histories) -> Tensor:
        shape = (self.options.heads, self.width // self.options.heads)
        query, own_key, own_value = (each(targets).unflatten(1, shape) for each in (self.query, self.key, self.value))
        times = if_named(self.encoding.rotate, times=lambda: histories.times()[:, None])
        key = self.encoding.rotate(self.key(events).unflatten(1, shape), -1 - histories.ages[:, None], **times)
        earlier = (query.index_select(0, histories.row) * key.index_select(0, histories.event)).sum(-1)
        own = (query * own_key).sum(-1)[:, :, None, None]
        logits = torch.cat([histories.spread(earlier), own], dim=-1) / math.sqrt(shape[1])
        visible = nn.functional.pad(histories.visible, (0, 1), value=True)
        padding = None
        if self.options.count_padding:  # the padding lies between the history and the target
            slots = (self.options.length - histories.visible.sum(-1, keepdim=True)) * histories.visible
            padding = Padding(nn.functional.pad(slots, (0, 1)), -math.inf)
        further = if_named(
            self.encoding.adjust, padding=lambda: padding, gaps=lambda: nn.functional.pad(histories.gaps(), (0, 1))
        )
        weights = masked_softmax(self.encoding.adjust(logits, query[:, :, None], visible, **further), visible)
        weights = self.attention_dropout(weights)
        values = self.value(events).unflatten(1, shape).index_select(0, histories.event)
        pooled = histories.pooled((histories.collect(weights[..., :-1])[:, :, None] * values).flatten(1))
        return pooled + (weights[..., -1] * own_value).flatten(1)


def _sinusoid(rows: int, width: int) -> Tensor:
    columns = torch.arange(width)
    angles = torch.arange(rows)[:, None] * 10_000.0 ** (-(columns - columns % 2) / width)
    return torch.where(columns % 2 == 0, angles.sin(), angles.cos())
