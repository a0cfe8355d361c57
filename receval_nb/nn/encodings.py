"""Position encodings. Each acts at one of three places in attention, and leaves the other two alone."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from receval_nb.common.errors import InputError, require_choice
from receval_nb.common.option_types import imported
from receval_nb.common.references import reference


class Padding(NamedTuple):
    """Padding that CoPE and CAPE count, as CAPE's published code does: the slots after each key, and their logit."""

    slots: Tensor
    logit: float


class Encoding(nn.Module):
    """No encoding. Your own replaces any of `embed`, `rotate` and `adjust`, and passes the sizes on to this class.

    `width` is the model's, `head_width` a query's, `length` the most positions, and `position_width` is yours to use.
    Further arguments of your constructor are options of the model. `embed` and `rotate` get the events' `times` if they
    name that argument, and `adjust` gets the `gaps` from each key's event to the query.
    """

    def __init__(self, *, width: int, head_width: int, length: int, position_width: int) -> None:
        super().__init__()
        self.width = width
        self.head_width = head_width
        self.length = length
        self.position_width = position_width

    def embed(self, x: Tensor, positions: Tensor) -> Tensor:
        """Return the inputs `x` (..., width), encoded at their `positions` (...)."""
        return x

    def rotate(self, x: Tensor, positions: Tensor) -> Tensor:
        """Return queries or keys `x` (..., head_width), encoded at their `positions` (...)."""
        return x

    def adjust(self, logits: Tensor, queries: Tensor, visible: Tensor, padding: Padding | None = None) -> Tensor:
        """Return new `logits` (..., Q, K), given `queries` (..., Q, head_width). Keys run oldest first.

        `visible` marks the keys that count. `padding` is set only where a model counts its padding.
        """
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
        """Return each key's position: (..., Q, K). It is summed in float32, since bfloat16 has steps of 0.5 past 64."""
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
CITATIONS = {"rope": reference("su2021"), "cope": reference("golovneva2024"), "cape": reference("yuan2025")}


def argument_names(function: Callable[..., Any]) -> list[str]:
    parameters = inspect.signature(function).parameters.values()
    return [each.name for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]


def if_named(method: Any, **offered: Callable[[], Any]) -> dict[str, Any]:
    """Return the offered keyword arguments that `method` has in its signature. The others are not computed."""
    return {name: make() for name, make in offered.items() if name in argument_names(method.__func__)}


def reads_times(kind: type[Encoding]) -> bool:
    return any({"times", "gaps"} & set(argument_names(hook)) for hook in (kind.embed, kind.rotate, kind.adjust))


class Places(NamedTuple):
    """The class to put at a network's input, and the one to put in each attention. Either may be no encoding."""

    at_input: type[Encoding]
    in_attention: type[Encoding]

    @property
    def own(self) -> type[Encoding]:
        return self.in_attention if self.at_input is Encoding else self.at_input


def places(encoding: Any, native: bool = False) -> Places:
    """Resolve an encoding, and return whether it acts at the input, in attention, or both.

    `encoding` is a built-in name, a subclass of `Encoding`, or "module:Class". With `native`, it may be "native".
    """
    if isinstance(encoding, str) and ":" not in encoding:
        require_choice("encoding", encoding, [*ENCODINGS, *(["native"] if native else [])])
        kind = ENCODINGS.get(encoding, Encoding)
    else:
        kind = imported(encoding) if isinstance(encoding, str) else encoding
    if not isinstance(kind, type) or not issubclass(kind, Encoding):
        raise InputError(f"encoding cannot be {encoding!r:.60}. Give a name, or a subclass of rv.nn.Encoding itself.")
    at_input = kind.embed is not Encoding.embed
    in_attention = kind.rotate is not Encoding.rotate or kind.adjust is not Encoding.adjust
    if kind is not Encoding and not at_input and not in_attention:
        raise InputError(f"The encoding {kind.__name__} would act nowhere. Give it an embed, rotate or adjust method.")
    return Places(kind if at_input else Encoding, kind if in_attention else Encoding)
