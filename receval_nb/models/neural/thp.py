"""The Transformer Hawkes process, a baseline in STEN's paper."""

from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor

from receval_nb.common.references import reference
from receval_nb.models.neural.sasrec import CausalStack, Transformer
from receval_nb.nn.batches import Batch
from receval_nb.nn.layers import Attention, Network, typical_gap
from receval_nb.protocols.inputs import Train
from receval_nb.protocols.interface import ModelInfo


@dataclass(kw_only=True)
class THP(Transformer):
    """Causal self-attention whose position signal is a sinusoid of each event's time (Zuo et al., 2020).

    Time is counted from the window's oldest event, in median gaps between a user's training events.
    """

    PUBLISHED = ModelInfo(
        "THP",
        reference("zuo2020"),
        "It is causal self-attention whose positions are sinusoids of the events' times.",
        ["It has SASRec's blocks, and predicts the item without its loss on times."],
    )
    PAPER: ClassVar[dict[str, Any]] = {"heads": 2, "windows": "newest"}

    def build(self, train: Train) -> Network:
        return _TimedStack(self, train)


class _TimedStack(CausalStack):
    def __init__(self, options: THP, train: Train) -> None:
        attentions = [Attention(options.width, options.heads, options.dropout) for _ in range(options.blocks)]
        super().__init__(options, train, attentions, None)
        self.unit = typical_gap(train, "thp")

    def placed(self, x: Tensor, batch: Batch) -> Tensor:
        since_first = batch.times - batch.times[batch.last - batch.lengths + 1][batch.window]
        half = x.shape[1] // 2
        angles = batch.tensor(since_first / self.unit)[:, None] * 10_000.0 ** (
            -torch.arange(half, device=x.device) / half
        )
        # As small as the items' first vectors, which it would otherwise drown.
        return x + 0.02 * self.scale * torch.cat([angles.sin(), angles.cos()], dim=1)
