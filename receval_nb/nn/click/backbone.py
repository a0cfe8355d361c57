"""What click models add to the trainer: item fields, the scoring head, and binary cross-entropy on rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor, nn

from receval_nb.common.arrays import Array, blocks
from receval_nb.common.errors import InputError, require_int
from receval_nb.common.option_types import Amount, Count, Share
from receval_nb.nn.batches import as_tensor
from receval_nb.nn.click.histories import Histories
from receval_nb.nn.click.layers import TargetAttention, perceptron, xavier
from receval_nb.nn.columns import ColumnVectors, require_columns
from receval_nb.nn.encodings import Encoding, Naive, places
from receval_nb.nn.layers import UserVectors, embedded, trained_users
from receval_nb.nn.neural_model import NeuralModel
from receval_nb.nn.trainer import Epoch
from receval_nb.protocols.inputs import Queries, Train

# Each table starts with the benchmark's two spare rows. Nothing here is padded, so the first is never read.
_UNKNOWN, _FIRST = 1, 2
_SCORED_AT_ONCE = 1024


class Summary(nn.Module):
    """A click model's encoder of a history."""

    width: int

    def forward(self, targets: Tensor, events: Tensor, histories: Histories) -> Tensor:
        """Return a vector for each row, given its `targets` (R, D) and the `events` (T, D) of its `histories`."""
        raise NotImplementedError


@dataclass(kw_only=True)
class Backbone(NeuralModel):
    """A click model. A subclass gives `summary`. docs/click-models.md explains each option; `width` is one field's."""

    TASK: ClassVar[str] = "click"
    #: Whether it has position tables of its own, as `encoding="native"`.
    NATIVE: ClassVar[bool] = False
    STANDARD: ClassVar[dict[str, Any]] = {"epochs": 24, "patience": 24}
    SEARCH: ClassVar[dict[str, Any]] = {
        "l2": {"low": 1e-4, "high": 1e-2, "log": True},
        "learning_rate": {"low": 0.001, "high": 0.03, "log": True},
        "dropout": [0.0, 0.1, 0.3],
        "width": [8, 16, 32],
    }
    # BARS's settings for AmazonElectronics.
    PAPER: ClassVar[dict[str, Any]] = {
        "width": 64,
        "length": 100,
        "hidden": (1024, 512, 256),
        "dropout": 0.1,
        "attention_dropout": 0.1,
        "position_width": 32,
        "init_std": 1e-4,
        "l2": 5e-3,
        "learning_rate": 5e-4,
        "anneal": False,
        "rate_drop": 0.9,
        "epochs": 100,
    }

    encoding: Any = "none"
    position_width: Count = 16
    count_padding: bool = False
    width: Count = 16
    length: Count = 20
    hidden: Sequence[int] = (64, 32)
    activation: Literal["relu", "dice"] = "relu"
    batch_norm: Literal["layers", "input", "none"] = "layers"
    dropout: Share = 0.0
    attention_dropout: Share = 0.0
    user_ids: bool = False
    min_count: Count = 1
    init_std: Amount = 1e-4
    l2: Amount = 1e-3
    learning_rate: Amount = 0.01
    anneal: bool = True
    clip: Amount = 10.0
    batch_size: Count | None = 1024
    epochs: Count = 4
    patience: Count = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        places(self.encoding, self.NATIVE)
        self.hidden = layer_widths("hidden", self.hidden)

    def summary(self, width: int) -> Summary:
        """Return one history's encoder, for items whose joined fields are `width` wide."""
        raise NotImplementedError

    def attention_encoding(self, width: int, heads: int = 1, rows: int = 0) -> Encoding:
        """Return the encoding for an attention of this `width` and `heads`, with `rows` positions or else `length`."""
        if width % (2 * heads):
            raise InputError(
                f"An item's joined fields are {width} wide, which is no multiple of twice heads={heads}. "
                "Change width or heads."
            )
        kind = places(self.encoding, self.NATIVE).in_attention
        return self.new_encoding(
            kind, width=width, head_width=width // heads, length=rows or self.length, position_width=self.position_width
        )

    def build(self, train: Train) -> nn.Module:
        return ClickNetwork(self, train)

    def objective(self, train: Train, rng: np.random.Generator) -> Epoch:
        rows, labels = train.rows, train.labels
        assert rows is not None and labels is not None
        size = self.batch_size or max(-(-len(labels) // 256), 64)

        def losses(step: Array) -> Iterator[Tensor]:
            for piece in blocks(len(step), -(-len(step) // self.pieces)):
                logits = self.network(rows, step[piece])
                wanted = as_tensor(labels[step[piece]], logits.device).float()
                loss = nn.functional.binary_cross_entropy_with_logits(logits, wanted) * (len(logits) / len(step))
                tables = () if piece.start else self.network.fields.parameters()
                yield loss + self.l2 / 2 * sum(table.square().sum() for table in tables)

        def walk() -> Iterator[Iterator[Tensor]]:
            # Rows are shuffled in twos, so that a click and its negative can share their history's encoding.
            order: Array = (2 * rng.permutation((len(labels) + 1) // 2)[:, None] + [0, 1]).ravel()
            order = order[order < len(labels)]
            return (losses(order[block]) for block in blocks(len(order), size))

        return Epoch(-(-len(labels) // size), walk)

    def score(self, queries: Queries) -> Array:
        """(B,) Probabilities."""
        with self.scoring():
            logits = [self.network(queries, rows) for rows in blocks(len(queries), _SCORED_AT_ONCE)]
        return expit(torch.cat(logits).cpu().numpy().astype(np.float64))


@dataclass(kw_only=True)
class Attending(Backbone):
    """A backbone with DIN's target attention. `scorer` has the widths of its perceptron."""

    PAPER: ClassVar[dict[str, Any]] = {"scorer": (256, 128), "scorer_activation": "dice"}

    SEARCH: ClassVar[dict[str, Any]] = Backbone.SEARCH | {"scorer": [(16,), (32,), (64, 32)]}

    scorer: Sequence[int] = (32,)
    scorer_activation: Literal["relu", "dice"] = "dice"

    def __post_init__(self) -> None:
        super().__post_init__()
        self.scorer = layer_widths("scorer", self.scorer)

    def target_attention(self, width: int) -> TargetAttention:
        scorer = perceptron(4 * width, self.scorer, self.scorer_activation, self.attention_dropout, "none")
        return TargetAttention(scorer, self.attention_encoding(width), self.length if self.count_padding else None)


def layer_widths(name: str, widths: Any) -> tuple[int, ...]:
    if not isinstance(widths, list | tuple) or not widths:
        raise InputError(f"{name} must list the layers' widths, such as [64, 32], not {widths!r}.")
    return tuple(require_int(f"Each of {name}", width, 1) for width in widths)


class Fields(nn.Module):
    """Embeds an item as the concatenation of its id, its category and a projection of its frozen features.

    Each `use` (the target, and each kind of history) has its own projection. Items that occur fewer than `min_count`
    times in the training rows and their histories share one id.
    """

    def __init__(self, options: Backbone, train: Train, uses: int) -> None:
        super().__init__()
        self._categories = train.categories
        self._features = train.item_features

        def table(rows: int) -> nn.Embedding:
            weights = options.init_std * torch.randn(_FIRST + rows, options.width)
            return nn.Embedding(len(weights), options.width, _weight=weights)

        known = _occurrences(train) >= options.min_count
        self._codes = np.where(known, _FIRST + np.cumsum(known) - 1, _UNKNOWN)
        self.items = table(int(known.sum()))
        self.categories = None if train.categories is None else table(train.n_categories)
        is_trained = np.append(np.zeros(_FIRST, dtype=bool), trained_users(train))
        self.users = UserVectors(is_trained, table(train.n_users).weight) if options.user_ids else None
        self.looks = nn.ModuleList(
            []
            if self._features is None
            else [xavier(self._features.shape[1], options.width, bias=False) for _ in range(uses)]
        )
        self.width = options.width * (1 + (self.categories is not None) + (self._features is not None))

    def forward(self, items: Array, use: int) -> Tensor:
        parts = [self.items(self._tensor(self._codes[items]))]
        if self.categories is not None and self._categories is not None:
            parts.append(self.categories(self._tensor(_FIRST + self._categories[items])))
        if self._features is not None:
            parts.append(self.looks[use](self._tensor(self._features[items])))
        return torch.cat(parts, dim=1)

    def plain(self, users: Array) -> list[Tensor]:
        return [] if self.users is None else [self.users(self._tensor(_FIRST + users))]

    def _tensor(self, values: Array) -> Tensor:
        return as_tensor(values, self.items.weight.device)


def _occurrences(train: Train) -> Array:
    """Count how often each item occurs in the training rows, as the row's item or in its history.

    Histories that share storage are counted without being copied.
    """
    assert train.rows is not None
    counts = np.bincount(train.rows.items, minlength=train.n_items).astype(np.float64)
    for lists in (train.rows.sequences, train.rows.skipped):
        if lists is not None:
            size = len(lists.values) + 1
            uses = np.cumsum(np.bincount(lists.start, minlength=size) - np.bincount(lists.stop, minlength=size))
            counts += np.bincount(lists.values, uses[:-1], train.n_items)
    return counts


class ClickNetwork(nn.Module):
    """A perceptron on the target's fields and a summary of each history: the clicked, and any skipped."""

    def __init__(self, options: Backbone, train: Train) -> None:
        super().__init__()
        assert train.rows is not None
        kinds = 1 + (train.rows.skipped is not None)
        self.length, self.reads_times = options.history_length(train), options.reads_times
        self.fields = Fields(options, train, 1 + kinds)
        width = self.fields.width
        summaries = [options.summary(width) for _ in range(kinds)]
        self.summaries: Any = nn.ModuleList(summaries)
        at_input = places(options.encoding, options.NATIVE).at_input
        sizes = {"width": width, "head_width": width, "length": options.length, "position_width": width}
        self.encodings: Any = nn.ModuleList(options.new_encoding(at_input, **sizes) for _ in range(kinds))
        for encoding in self.encodings:
            if isinstance(encoding, Naive):  # as small as the items, or it would drown them
                nn.init.normal_(encoding.table, std=options.init_std)
        inputs = width + options.width * options.user_ids + sum(each.width for each in summaries)
        self._user_columns = train.user_columns
        of_rows = [*train.rows.row_columns, *train.user_columns]
        require_columns(options.label, options.columns, [*train.rows.history_columns, *of_rows])
        self.event_vectors = self.row_vectors = None
        if names := [name for name in options.columns if name in train.rows.history_columns]:
            self.event_vectors = ColumnVectors(names, train, width, options.init_std)
        if names := [name for name in options.columns if name in of_rows]:
            self.row_vectors = ColumnVectors(names, train, options.width, options.init_std)
            inputs += options.width
        self.head = perceptron(inputs, options.hidden, options.activation, options.dropout, options.batch_norm)

    def forward(self, queries: Queries, rows: Array | slice) -> Tensor:
        """(R,) The logits of the chosen rows."""
        targets = self.fields(queries.items[rows], 0)
        parts = [targets, *self.fields.plain(queries.users[rows])]
        if self.row_vectors is not None:
            parts.append(self.row_vectors(partial(self._values_of_rows, queries, rows)))
        for kind, summary in enumerate(self.summaries):
            parts.append(summary(targets, *self.history(queries, rows, kind)))
        return self.head(torch.cat(parts, dim=1))[:, 0]

    def history(self, queries: Queries, rows: Array | slice, kind: int) -> tuple[Tensor, Histories]:
        """The events (T, D) of the clicked history (0) or the skipped one (1), and their layout."""
        lists = (queries.sequences, queries.skipped)[kind]
        assert lists is not None
        times = None
        if self.reads_times:
            timed = (queries.sequence_times, queries.skipped_times)[kind]
            assert timed is not None
            times = timed.select(rows).tail(self.length).flat, queries.times[rows]
        names = self.event_vectors.names if self.event_vectors is not None and kind == 0 else []
        columns = {name: queries.history_columns[name].select(rows).tail(self.length).flat for name in names}
        histories = Histories(lists.select(rows).tail(self.length), self.fields.items.weight.device, times, columns)
        events = self.fields(histories.events.items, 1 + kind)
        if self.event_vectors is not None and names:
            events = events + self.event_vectors(histories.events.columns.__getitem__)
        return embedded(self.encodings[kind], events, histories.ages, histories.events), histories

    def _values_of_rows(self, queries: Queries, rows: Array | slice, name: str) -> Array:
        if name in queries.row_columns:
            return queries.row_columns[name][rows]
        return self._user_columns[name][queries.users[rows]]
