"""SASRec as a click backbone."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from receval_nb.common.option_types import Count
from receval_nb.common.references import reference
from receval_nb.nn.batches import Packing
from receval_nb.nn.click.backbone import Backbone, Summary
from receval_nb.nn.click.histories import Histories
from receval_nb.nn.encodings import Encoding, Padding
from receval_nb.nn.layers import Attention, feed_forward
from receval_nb.protocols.interface import ModelInfo


@dataclass(kw_only=True)
class ClickSASRec(Backbone):
    """Causal self-attention over the history alone; the summary is the newest item's output.

    CAPE's published code has no such model, so this is a reconstruction, with the next-item SASRec's blocks.
    """

    PUBLISHED = ModelInfo(
        "SASRec", reference("kang2018"), "It is causal self-attention over the history, followed by the click head."
    )
    PAPER: ClassVar[dict[str, Any]] = {"blocks": 2, "position_width": 64}
    reconstruction: ClassVar[bool] = True

    SEARCH: ClassVar[dict[str, Any]] = Backbone.SEARCH | {"blocks": [1, 2], "heads": [1, 2]}

    blocks: Count = 1
    heads: Count = 1

    def summary(self, width: int) -> Summary:
        return _Stack(self, width)


class _CountingHidden(Encoding):
    """CoPE or CAPE as the published code has it: every hidden slot up to `length` passes through the gate."""

    def __init__(self, encoding: Encoding, length: int) -> None:
        nn.Module.__init__(self)
        self.encoding, self.length = encoding, length

    def adjust(self, logits: Tensor, queries: Tensor, visible: Tensor, padding: Padding | None = None) -> Tensor:
        hidden = Padding(self.length - visible.sum(-1, keepdim=True), -math.inf)
        return self.encoding.adjust(logits, queries, visible, hidden)


class _Stack(Summary):
    def __init__(self, options: ClickSASRec, width: int) -> None:
        super().__init__()
        self.width = width
        self.attentions = nn.ModuleList()
        blocks = range(options.blocks)
        for _ in blocks:
            encoding = options.attention_encoding(width, options.heads)
            if options.count_padding and options.encoding in ("cope", "cape"):
                encoding = _CountingHidden(encoding, options.length)
            self.attentions.append(Attention(width, options.heads, options.attention_dropout, encoding))
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(2 * options.blocks + 1))
        self.feeds = nn.ModuleList(feed_forward(width, width, nn.ReLU(), options.dropout) for _ in blocks)

    def forward(self, targets: Tensor, events: Tensor, histories: Histories) -> Tensor:
        if not len(events):
            return torch.zeros_like(targets)
        x = events * self.width**0.5
        packing = Packing(histories.events, causal=True)
        for i, (attention, feed) in enumerate(zip(self.attentions, self.feeds, strict=True)):
            queries = self.norms[2 * i](x)
            x = self.norms[2 * i + 1](queries + attention(queries, x, packing))
            x = x + feed(x)
        newest = self.norms[-1](x.index_select(0, histories.tensor(histories.newest)))
        return newest * histories.tensor(histories.filled)[:, None]
