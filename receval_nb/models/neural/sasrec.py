"""SASRec."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from torch import Tensor, nn

from receval_nb.common.errors import InputError
from receval_nb.common.option_types import Count
from receval_nb.common.references import reference
from receval_nb.nn.batches import Batch, Packing
from receval_nb.nn.encodings import Encoding, Naive, places
from receval_nb.nn.layers import Attention, Dropout, Network, embedded, embedding, feed_forward
from receval_nb.nn.ranker import Ranker
from receval_nb.protocols.inputs import Train
from receval_nb.protocols.interface import ModelInfo


@dataclass(kw_only=True)
class Transformer(Ranker):
    """The options of models that stack attention blocks."""

    STANDARD: ClassVar[dict[str, Any]] = {"heads": 2}
    CHOICES: ClassVar[Sequence[Mapping[str, Any]]] = (
        {"weight_decay": 0.1, "blocks": 2},
        {"weight_decay": 1.0, "blocks": 1},
    )

    SEARCH: ClassVar[dict[str, Any]] = Ranker.SEARCH | {"blocks": [1, 2, 3]}

    blocks: Count = 2
    heads: Count = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.width % (2 * self.heads):
            raise InputError(f"width={self.width} must be a multiple of twice heads={self.heads}. Change one.")


@dataclass(kw_only=True)
class SASRec(Transformer):
    """Causal self-attention (Kang and McAuley, 2018), laid out as by Klenitskiy and Vasilev (2023).

    `encoding` is "none", "naive", "rope", "cope", "cape" or your own; `position_width` is the width of CAPE's table.
    """

    PUBLISHED = ModelInfo(
        "SASRec",
        reference("kang2018"),
        "It is causal self-attention over the history.",
        [
            "Its layout is Klenitskiy and Vasilev's. Unless loss is set to bce, it trains with a softmax in place of "
            "the authors' one negative."
        ],
    )
    PAPER: ClassVar[dict[str, Any]] = {"heads": 2, "dropout": 0.5, "windows": "newest"}

    encoding: Any = "naive"
    position_width: Count = 32

    def __post_init__(self) -> None:
        super().__post_init__()
        places(self.encoding)

    def build(self, train: Train) -> Network:
        at_input, in_blocks = places(self.encoding)
        attentions = [Attention(self.width, self.heads, self.dropout, self.made(in_blocks)) for _ in range(self.blocks)]
        return CausalStack(self, train, attentions, self.made(at_input, spare=at_input is not Naive))

    def made(self, kind: type[Encoding], *, spare: bool = True) -> Encoding:
        """Build an encoding of this `kind`.

        `spare` adds a row to its table, for encodings such as CoPE whose counted position can reach `length` itself.
        """
        sizes = {"width": self.width, "head_width": self.width // self.heads, "position_width": self.position_width}
        return self.new_encoding(kind, length=self.length + spare, **sizes)


class CausalStack(Network):
    """Each block is q = LN(x); x = q + attention(q, x); y = LN(x); x = y + FFN(y). One more LN ends the stack."""

    def __init__(self, options: Ranker, train: Train, attentions: list[Attention], encoding: Encoding | None) -> None:
        super().__init__()
        width, self.encoding = options.width, encoding
        self.items = embedding(train.n_items, width)
        self.dropout = Dropout(options.dropout)
        self.scale = width**0.5
        self.attentions = nn.ModuleList(attentions)
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(2 * len(attentions) + 1))
        self.feeds = nn.ModuleList(feed_forward(width, width, nn.ReLU(), options.dropout) for _ in attentions)

    def forward(self, batch: Batch) -> Tensor:
        x = self.with_columns(self.items(batch.tensor(batch.items)), batch) * self.scale
        packing = Packing(batch, causal=True)
        x = self.dropout(self.placed(x, batch))
        context = self.context(batch, packing)
        for i, (attention, feed) in enumerate(zip(self.attentions, self.feeds, strict=True)):
            queries = self.norms[2 * i](x)
            x = self.norms[2 * i + 1](queries + attention(queries, x, packing, *context))
            x = x + feed(x)
        return self.norms[-1](x)

    def placed(self, x: Tensor, batch: Batch) -> Tensor:
        """Return the inputs with the position encoding applied."""
        return embedded(self.encoding, x, batch.tensor(batch.positions), batch) if self.encoding else x

    def context(self, batch: Batch, packing: Packing) -> tuple[Any, ...]:
        """Return extra arguments for each attention layer. A subclass may override this."""
        return ()
