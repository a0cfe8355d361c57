"""A reconstruction of STEN (Li et al., CIKM 2021). docs/neural-models.md says what is reported and what is ours."""

from dataclasses import dataclass, fields
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from receval_nb.common.arrays import Array, Ragged, blocks, ranges
from receval_nb.common.errors import InputError
from receval_nb.common.option_types import Amount, Count
from receval_nb.common.references import reference
from receval_nb.models.neural.social_graph import SocialGraph, grouped_softmax
from receval_nb.nn.batches import Batch, Packing, query_times
from receval_nb.nn.layers import Attention, Dropout, Network, OwnLosses, embedding, linear, training_links, typical_gap
from receval_nb.nn.ranker import Ranker
from receval_nb.nn.sparse_pairs import Pairs
from receval_nb.protocols.friends import FriendEvents
from receval_nb.protocols.inputs import Queries, Train
from receval_nb.protocols.interface import ModelInfo

# Adam moves a lone number by about one learning rate a step, too slowly for slopes that must reach 1 or more.
_PACE = 10


@dataclass(kw_only=True)
class STENReconstruction(Ranker):
    """Friends' single events excite the user's own, which then excite each other.

    graph, mutual, self_attention, time
        The paper's four ablations. Off, they give plain lookups; no friends' events; mean pooling of the
        history; and no time terms or point-process loss.
    null_slot, residual, log_time
        Our three repairs to the reported equations. Off, they give the literal forms.
    friends, friend_events
        Each event sees this many of the most recently active friends, and of each one's newest events.
    process_weight
        The weight of the point-process loss.
    """

    PUBLISHED = ModelInfo(
        "STEN",
        reference("li2021"),
        "Friends' recent events and the user's own excite the next choice.",
        ["It is rebuilt from the paper's abstract and a summary, with three repairs to the reported equations."],
        parts={
            "graph": "the graph layer, which refines users' and items' vectors over friends",
            "mutual": "the mutual network, which attends to friends' recent events",
            "self_attention": "self-attention over the user's own history",
            "time": "all that uses the times of events",
        },
    )
    PAPER: ClassVar[dict[str, Any]] = {"loss": "bpr", "dropout": 0.2, "friend_events": 20, "process_weight": 1.0}
    SEARCH: ClassVar[dict[str, Any]] = Ranker.SEARCH | {
        "friends": [5, 10, 20],
        "friend_events": [1, 3, 10, 20],
        "process_weight": [0.0, 0.03, 0.1, 0.3, 1.0],
    }
    reconstruction: ClassVar[bool] = True

    graph: bool = True
    mutual: bool = True
    self_attention: bool = True
    time: bool = True
    null_slot: bool = True
    residual: bool = True
    log_time: bool = True
    friends: Count = 10
    friend_events: Count = 3
    process_weight: Amount = 0.1

    def build(self, train: Train) -> Network:
        return _Excitation(self, train)

    def explain(self, queries: Queries) -> pd.DataFrame:
        """The weight of each friend's event on each query's last event: query, friend, item, time, weight.

        What a query's weights lack to 1 went to no friend. A weight shows where the model looked, not a cause.
        """
        network = self.network
        if not isinstance(network, _Excitation) or not self.mutual:
            raise InputError("Without the mutual network there are no friends' events to explain. Set mutual to True.")
        batch = Batch.of_queries(queries, 1, self.runs_on)
        with self.scoring():
            items = network.refined(None)[1]
            x = items.index_select(0, batch.tensor(batch.items)) * network.scale
            events = network.friend_input(batch)
            weights, _ = network.excitation(batch, x, items, events)
        return pd.DataFrame({each.name: getattr(events, each.name) for each in fields(events)}).assign(
            weight=weights.cpu().numpy()
        )


class _Excitation(Network):
    def __init__(self, options: STENReconstruction, train: Train) -> None:
        super().__init__()
        width = options.width
        spread = options.width**-0.5
        self.options = options
        self.train_data = train
        self.scale = width**0.5
        self.tau = typical_gap(train, "sten") if options.time else 1.0
        self.longest = typical_gap(train, "sten", 0.95) / self.tau if options.time else 1.0
        self.users, self.items = embedding(train.n_users, width), embedding(train.n_items, width)
        self.graph = SocialGraph(train, width, options.friends) if options.graph else None
        # Each of these two stands for a product of query and key maps.
        self.match, self.interest = (linear(width, width, bias=False) for _ in range(2))
        self.borrow, self.out = linear(width, width, bias=False, std=spread), linear(2 * width, width, std=spread / 2)
        self.attention = Attention(width, 1, 0.0)
        self.attention.out = nn.Identity()
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(2))
        self.dropout = Dropout(options.dropout)
        # How the mutual network, the self network and the intensity depend on delay.
        self.slopes, self.threshold = nn.Parameter(torch.full((3,), -0.1 / _PACE)), nn.Parameter(torch.zeros(()))
        self.intensity = linear(width, 1)
        self._for_scoring: tuple[Tensor, Tensor] | None = None
        if options.mutual:
            training_links(train, "sten")  # refuses data without friends
            self._stored, self._stored_rows = self._all_friend_events(train)

    def train(self, mode: bool = True) -> "_Excitation":
        self._for_scoring = None
        return super().train(mode)

    def refined(self, batch: Batch | None) -> tuple[Tensor, Tensor]:
        """User and item vectors. `batch` is a training batch, or None for scoring."""
        if self.graph is None:
            return self.users.weight, self.items.weight
        if batch is not None:
            return self.graph(self.users.weight, self.items.weight, batch.users)
        self._for_scoring = self._for_scoring or self.graph(self.users.weight, self.items.weight, None)
        return self._for_scoring

    def item_vectors(self) -> Tensor:
        return self.refined(None)[1]

    def forward(self, batch: Batch) -> Tensor:
        return self._encode(batch, *self.refined(None))[0]

    def step(self, batch: Batch) -> tuple[Tensor, slice, Tensor, OwnLosses]:
        users, items = self.refined(batch)
        vectors, states = self._encode(batch, users, items)
        # A model that is told the next event's time has no gap left to predict.
        weight = self.options.process_weight * (self.options.time and self.train_data.query_time == "last")
        return (
            vectors,
            slice(None),
            items,
            {"point process": weight * self._process_loss(batch, states)} if weight else {},
        )

    def friend_input(self, batch: Batch) -> FriendEvents:
        """For each event, friends' training events from strictly before its query's time."""
        if batch.events is None:
            return batch.friend_events(per_friend=self.options.friend_events, max_friends=self.options.friends)
        rows = self._stored_rows.select(batch.events)
        chosen = ranges(rows.start, rows.stop)
        return FriendEvents(rows.owners, *(column[chosen] for column in self._stored))

    def excitation(self, batch: Batch, x: Tensor, items: Tensor, events: FriendEvents) -> tuple[Tensor, Tensor]:
        """The weights (P,) of P friends' events, and for each of the user's events their weighted sum (T, D)."""
        assert batch.query_times is not None
        pairs = Pairs(events.query, events.item, (len(x), len(items)), batch.device)
        logits = pairs.dots(self.match(x), items) + self.threshold
        if self.options.time:
            logits = logits + _PACE * self.slopes[0] * self._scaled(
                batch.tensor(batch.query_times[events.query] - events.time)
            )
        weights = grouped_softmax(logits, pairs.rows, len(x), null_slot=self.options.null_slot)
        return weights, pairs.sums(weights, items) * self.scale

    def _encode(self, batch: Batch, users: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
        """Each event's vector for scoring, and its dynamic interest."""
        options = self.options
        packing = Packing(batch, causal=True)
        x = y = self.dropout(items.index_select(0, batch.tensor(batch.items)) * self.scale)
        if options.mutual:
            _, pooled = self.excitation(batch, x, items, self.friend_input(batch))
            y = self.dropout(self.borrow(pooled)) + x * options.residual
        y = self.norms[0](y)
        if options.self_attention:
            bias = _PACE * self.slopes[1] * self._scaled(packing.gaps(batch.query_times).abs()) if options.time else 0.0
            states = self.norms[1](y + self.dropout(self.attention(y, y, packing, bias)))
        else:
            states = self.norms[1](
                packing.collect((packing.visible / packing.visible.sum(-1, keepdim=True)) @ packing.spread(y))
            )
        asking = self.interest(users.index_select(0, batch.tensor(batch.users[batch.window])))
        logits = packing.spread((asking * x).sum(1, keepdim=True)).transpose(-1, -2)
        general = packing.collect(self.attention.weights(logits, packing) @ packing.spread(x))
        return self.out(torch.cat([states, general], dim=1)), states

    def _process_loss(self, batch: Batch, states: Tensor) -> Tensor:
        """The negative log-likelihood of each positive gap to the next event, by the trapezoid rule."""
        assert batch.events is not None
        gaps = batch.tensor(
            np.minimum((self.train_data.times[batch.events + 1] - batch.times) / self.tau, self.longest)
        )
        level = self.intensity(states)[:, 0]
        start, end = (
            nn.functional.softplus(each) + 1e-8 for each in (level, level + _PACE * self.slopes[2] * gaps.log1p())
        )
        return ((gaps / 2 * (start + end) - end.log()) * (gaps > 0)).sum() / (gaps > 0).sum().clamp(min=1)

    def _scaled(self, delays: Tensor) -> Tensor:
        return (delays / self.tau).log1p() if self.options.log_time else delays / self.tau

    def _friend_events(self, users: Array, times: Array) -> FriendEvents:
        return self.train_data.friend_index.events(users, times, self.options.friend_events, self.options.friends)

    def _all_friend_events(self, train: Train) -> tuple[list[Array], Ragged]:
        found = [
            (rows, self._friend_events(train.users[rows], query_times(train, np.arange(rows.start, rows.stop))))
            for rows in blocks(len(train.users), 20_000)
        ]
        lengths = np.concatenate([np.bincount(each.query, minlength=rows.stop - rows.start) for rows, each in found])
        columns = [np.concatenate([getattr(each, name) for _, each in found]) for name in ("friend", "item", "time")]
        return columns, Ragged.from_lengths(columns[1], lengths)
