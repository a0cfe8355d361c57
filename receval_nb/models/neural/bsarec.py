"""BSARec. Its filter also sees later positions, so it trains on each prefix of a history separately."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import torch
from torch import Tensor, nn

from receval_nb.common.arrays import Array
from receval_nb.common.option_types import Count, Share
from receval_nb.common.references import reference
from receval_nb.models.neural.sasrec import Transformer
from receval_nb.nn.batches import Batch, left_padded
from receval_nb.nn.layers import Dropout, Network, embedding, linear
from receval_nb.nn.ranker import Ranker
from receval_nb.protocols.inputs import Train
from receval_nb.protocols.interface import ModelInfo


@dataclass(kw_only=True)
class BSARec(Transformer):
    """Self-attention mixed with a filter along the sequence (Shin et al., 2024), written from the paper's description.

    The filter has the share `alpha` of the mix. It keeps the lowest `c` // 2 + 1 frequencies, and learns a weight for
    the rest in each channel. It spans the whole padded `length`, so a query's vector does not depend on its batch.
    """

    PUBLISHED = ModelInfo(
        "BSARec",
        reference("shin2024"),
        "It mixes self-attention with a filter that weighs the history's slow and quick changes apart.",
        ["Its padding is a vector of zeros, and it does not train on the empty prefix before a user's first event."],
    )
    STANDARD: ClassVar[dict[str, Any]] = {
        "heads": 1,
        "learning_rate": 0.002,
        "batch_size": 256,
        "epochs": 12,
        "validate_every": 2,
    }
    PAPER: ClassVar[dict[str, Any]] = {
        "dropout": 0.5,
        "learning_rate": 5e-4,
        "batch_size": 256,
        "epochs": 200,
        "windows": "newest_prefixes",
    }
    CHOICES: ClassVar[Sequence[Mapping[str, Any]]] = ()
    SEARCH: ClassVar[dict[str, Any]] = Ranker.SEARCH | {"alpha": [0.1, 0.3, 0.5, 0.7, 0.9], "c": [1, 3, 5, 7, 9]}
    reconstruction: ClassVar[bool] = True

    windows: Literal["prefixes", "newest_prefixes"] = "prefixes"
    alpha: Share = 0.7
    c: Count = 5

    def build(self, train: Train) -> Network:
        return _Filtered(self, train)


class _Filtered(Network):
    def __init__(self, options: BSARec, train: Train) -> None:
        super().__init__()
        self.items = embedding(train.n_items, options.width)
        self.positions = embedding(options.length, options.width)
        self.norm = nn.LayerNorm(options.width, eps=1e-12)
        self.dropout = Dropout(options.dropout)
        self.blocks = nn.ModuleList(_Block(options) for _ in range(options.blocks))

    def forward(self, batch: Batch) -> Tensor:
        x, mask = self._encode(batch, slice(None))
        return x[mask]

    def query_vectors(self, batch: Batch) -> Tensor:
        return self._encode(batch, slice(-1, None))[0][:, 0]

    def step(self, batch: Batch) -> tuple[Tensor, Array, Tensor, float]:
        return self.query_vectors(batch), batch.last, self.item_vectors(), 0.0

    def _encode(self, batch: Batch, wanted: slice) -> tuple[Tensor, Tensor]:
        """Return the vectors (B, wanted, D), and the mask (B, L). The last block computes only those positions."""
        x, mask = left_padded(
            self.with_columns(self.items(batch.tensor(batch.items)), batch), batch, self.positions.num_embeddings
        )
        x = self.dropout(self.norm(x + self.positions.weight))
        visible = mask[:, None, None, :].expand(-1, 1, mask.shape[1], -1).tril()
        for block in self.blocks:
            x = block(x, visible, wanted if block is self.blocks[-1] else slice(None))
        return x, mask


class _Block(nn.Module):
    def __init__(self, options: BSARec) -> None:
        super().__init__()
        width = options.width
        self.alpha = options.alpha
        self.heads = options.heads
        # A filter is linear, so it is one matrix over the positions: what it makes of the identity.
        kept = torch.fft.rfft(torch.eye(options.length), dim=0)[: options.c // 2 + 1]
        self.register_buffer("low_pass", torch.fft.irfft(kept, options.length, dim=0), persistent=False)
        self.high_weights = nn.Parameter(torch.randn(width))
        self.query, self.key, self.value, self.out = (linear(width, width) for _ in range(4))
        self.feed = nn.Sequential(linear(width, 4 * width), nn.GELU(), linear(4 * width, width))
        self.norms = nn.ModuleList(nn.LayerNorm(width, eps=1e-12) for _ in range(3))
        self.dropout = Dropout(options.dropout)

    def forward(self, x: Tensor, visible: Tensor, wanted: slice) -> Tensor:
        """From (B, L, D) to (B, wanted, D)."""
        own = x[:, wanted]
        low = self.get_buffer("low_pass")[wanted].expand(len(x), -1, -1) @ x
        filtered = self.norms[0](own + self.dropout(low + self.high_weights.square() * (own - low)))
        attended = self.norms[1](own + self.dropout(self._attend(own, x, visible[:, :, wanted])))
        mixed = torch.lerp(attended, filtered, self.alpha)
        return self.norms[2](mixed + self.dropout(self.feed(mixed)))

    def _attend(self, own: Tensor, x: Tensor, visible: Tensor) -> Tensor:
        query, key, value = (
            each.unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for each in (self.query(own), self.key(x), self.value(x))
        )
        logits = query @ key.transpose(-1, -2) / query.shape[-1] ** 0.5
        # A padded position sees nothing, so a finite penalty keeps its softmax defined.
        weights = self.dropout((logits - 1e4 * ~visible).softmax(-1))
        return self.out((weights @ value).transpose(1, 2).flatten(2))
