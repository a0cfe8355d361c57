"""Position encodings. Each acts at one of three places in attention, and leaves the other two alone."""

from typing import NamedTuple

import torch
from torch import Tensor, nn


class Padding(NamedTuple):
    """For counting padding, as CAPE's published code does: the slots after each key, and the logit they hold."""

    slots: Tensor
    logit: float


class Encoding(nn.Module):
    """No encoding. `width` is the model's, `head_width` a query's, and `length` the table's number of rows."""

    def __init__(self, *, width: int, head_width: int, length: int, position_width: int) -> None:
        super().__init__()

    def embed(self, x: Tensor, positions: Tensor) -> Tensor:
        """Inputs (..., width) at positions (...)."""
        return x

    def rotate(self, x: Tensor, positions: Tensor) -> Tensor:
        """Queries or keys (..., head_width) at positions (...)."""
        return x

    def adjust(self, logits: Tensor, queries: Tensor, visible: Tensor, padding: Padding | None = None) -> Tensor:
        """Logits (..., Q, K) over keys that run oldest first, given queries (..., Q, head_width)."""
        return logits


class Naive(Encoding):
    """A learned vector for each position, added to the input."""

    def __init__(self, *, width: int, length: int, **others: int) -> None:
        super().__init__(width=width, length=length, **others)
        self.table = nn.Parameter(0.02 * torch.randn(length, width))

    def embed(self, x: Tensor, positions: Tensor) -> Tensor:
        return x + nn.functional.embedding(positions, self.table)


class RoPE(Encoding):
    """Rotary positions (Su et al., 2021), with base 10,000 and coordinate r paired with r + head_width / 2."""

    def rotate(self, x: Tensor, positions: Tensor) -> Tensor:
        first, second = x.chunk(2, dim=-1)
        half = first.shape[-1]
        angles = positions[..., None] * 10_000.0 ** (-torch.arange(half, device=x.device) / half)
        cos = angles.cos()
        sin = angles.sin()
        return torch.cat([first * cos - second * sin, second * cos + first * sin], dim=-1)


class CoPE(Encoding):
    """Contextual positions (Golovneva et al., 2024): a key's position counts the similar keys from it on.

    Hidden keys are not counted. The table starts at zero, where the encoding changes nothing.
    """

    def __init__(self, *, head_width: int, length: int, **others: int) -> None:
        super().__init__(head_width=head_width, length=length, **others)
        self.project: nn.Module = nn.Identity()
        self.table = nn.Parameter(torch.zeros(length, head_width))

    def gates(self, logits: Tensor) -> Tensor:
        return logits.sigmoid()

    def positions(self, logits: Tensor, visible: Tensor, padding: Padding | None = None) -> Tensor:
        """(..., Q, K) Summed in float32, since bfloat16 moves in steps of 0.5 past 64."""
        counted = (self.gates(logits.float()) * visible).flip(-1).cumsum(-1).flip(-1)
        if padding is not None:
            counted = counted + padding.slots * self.gates(counted.new_tensor(padding.logit))
        return counted.clamp(max=len(self.table) - 1)

    def adjust(self, logits: Tensor, queries: Tensor, visible: Tensor, padding: Padding | None = None) -> Tensor:
        positions = self.positions(logits, visible, padding)
        by_position = self.project(queries) @ self.table.T
        # A diverged model has NaN positions. They must reach the loss, not an index.
        below = positions.detach().nan_to_num().floor()
        lower = by_position.gather(-1, below.long())
        upper = by_position.gather(-1, (below.long() + 1).clamp(max=len(self.table) - 1))
        return logits + lower + (positions - below) * (upper - lower)


class CAPE(CoPE):
    """CAPE (Yuan, Cai and Dong, 2025): it counts the dissimilar keys, and projects the query through SiLU."""

    def __init__(self, *, head_width: int, length: int, position_width: int, **others: int) -> None:
        super().__init__(head_width=position_width, length=length, position_width=position_width, **others)
        linear = nn.Linear(head_width, position_width)
        nn.init.xavier_normal_(linear.weight)
        nn.init.zeros_(linear.bias)
        self.project = nn.Sequential(linear, nn.SiLU())

    def gates(self, logits: Tensor) -> Tensor:
        return (-logits).sigmoid()


ENCODINGS: dict[str, type[Encoding]] = {"none": Encoding, "naive": Naive, "rope": RoPE, "cope": CoPE, "cape": CAPE}
