"""DIN."""

from dataclasses import dataclass
from typing import Any, ClassVar

import pandas as pd
from torch import Tensor

from receval_nb.common.errors import InputError
from receval_nb.common.references import reference
from receval_nb.nn.click.backbone import Attending, Summary
from receval_nb.nn.click.histories import Histories
from receval_nb.protocols.inputs import Queries
from receval_nb.protocols.interface import ModelInfo


@dataclass(kw_only=True)
class DIN(Attending):
    """The history, weighted by its likeness to the target (Zhou et al., 2018), with a softmax as in CAPE's code."""

    PUBLISHED = ModelInfo(
        "DIN",
        reference("zhou2018"),
        "It weighs the history by its likeness to the target.",
        ["Its weights pass through a softmax, as in CAPE's code."],
    )
    PAPER: ClassVar[dict[str, Any]] = {"scorer": (512, 256), "activation": "dice", "position_width": 16}

    def summary(self, width: int) -> Summary:
        return _Pooling(self, width)

    def positions(self, queries: Queries) -> pd.DataFrame:
        """The position that CoPE or CAPE gives each clicked item, oldest first: query, item, position."""
        if self.encoding not in ("cope", "cape"):
            raise InputError(f"encoding={self.encoding!r} computes no positions. Use 'cope' or 'cape'.")
        network, attention = self.network, self.network.summaries[0].attention
        with self.scoring():
            events, histories = network.history(queries, slice(None), 0)
            logits = attention.logits(network.fields(queries.items, 0), events, histories)
            positions = attention.encoding.positions(logits, histories.visible, attention.padding(histories.visible))
        found = histories.collect(positions)[:, 0].cpu().numpy()
        items = histories.events.items[histories.paired]
        return pd.DataFrame({"query": histories.owners, "item": items, "position": found})


class _Pooling(Summary):
    def __init__(self, options: DIN, width: int) -> None:
        super().__init__()
        self.width = width
        self.attention = options.target_attention(width)

    def forward(self, targets: Tensor, events: Tensor, histories: Histories) -> Tensor:
        return histories.pooled(self.attention(targets, events, histories) * events.index_select(0, histories.event))
