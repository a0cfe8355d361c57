"""STEN (Li et al., CIKM 2021), from its equations 5 to 22. docs/neural-models.md lists what the paper leaves open."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from receval_nb.common.arrays import Array, Ragged, blocks, ranges
from receval_nb.common.option_types import Amount, Count, Positive
from receval_nb.common.references import reference
from receval_nb.common.words import listing
from receval_nb.datasets.graph import Edges
from receval_nb.models.neural.sten_graph import GraphAttention, grouped_softmax, related_items, with_itself
from receval_nb.nn.batches import Batch, Packing, as_tensor, query_times
from receval_nb.nn.layers import Dropout, Network, OwnLosses, UserVectors, trained_users, training_links, typical_gap
from receval_nb.nn.ranker import Ranker
from receval_nb.nn.sparse_pairs import Pairs
from receval_nb.nn.trainer import Epoch
from receval_nb.protocols.friends import FriendEvents
from receval_nb.protocols.inputs import Queries, Train
from receval_nb.protocols.interface import ModelInfo

_REPAIRS = {
    "null_slot": "the mutual network may attend to no friend",
    "residual": "the user's own items are added to its output",
    "log_time": "delays are on a logarithmic scale",
}
_PENALTY = "L2"
#: The kinds of weight that `explain` gives.
FRIEND, FRIEND_EVENT, SELF_NETWORK, GENERAL_INTEREST = "friend", "friend's event", "self network", "general interest"


@dataclass(kw_only=True)
class STEN(Ranker):
    """Friends' single events excite the user's own, which then excite each other.

    graph, mutual, self_attention, time
        The paper's four ablations. Off, they give plain lookups; the items' vectors in place of the mutual network's;
        mean pooling in place of the self network; and no delays or point-process loss.
    order, neighbours
        An item attends to items that are up to `order` users away, and to this many draws at each distance.
    friends, friend_events
        The mutual network reads this many friends, drawn at random, and this many of each one's newest earlier events.
    score_against
        The item vectors that a user's vector is multiplied with: "graph" for the graph layer's output, or "lookup" for
        the lookup table. The paper can be read either way. Without the graph, the two are the same.
    process_weight, l2
        The weights of the point-process loss and of the L2 norm of all parameters, as in the paper's equation 22.
    init_std
        The standard deviation of the initial weights.
    null_slot, residual, log_time
        Our three repairs. They are off, which gives the equations as they are written.
    """

    PUBLISHED = ModelInfo(
        "STEN",
        reference("li2021"),
        "Friends' recent events and the user's own excite the next choice.",
        ["It follows the paper's equations, since no code is published; what they leave open is our choice."],
        parts={
            "graph": "the graph layer, which refines users' and items' vectors over friends",
            "mutual": "the mutual network, which attends to friends' recent events",
            "self_attention": "self-attention over the user's own history",
            "time": "all that uses the times of events",
        },
    )
    PAPER: ClassVar[dict[str, Any]] = {"loss": "bpr", "width": 100, "batch_size": 256, "dropout": 0.2, "l2": 1e-4}
    #: The paper's grid, the choice that the paper leaves open, and lower weights on the point-process loss.
    SEARCH: ClassVar[dict[str, Any]] = {
        "width": [40, 60, 80, 100, 120, 140],
        "learning_rate": [0.001, 0.005, 0.01],
        "dropout": {"low": 0.1, "high": 0.9, "step": 0.1},
        "l2": [0.0001, 0.0005, 0.001, 0.005],
        "score_against": ["graph", "lookup"],
        "process_weight": [0.0, 0.1, 1.0],
    }

    graph: bool = True
    mutual: bool = True
    self_attention: bool = True
    time: bool = True
    order: Count = 2
    neighbours: Count = 10
    friends: Count = 10
    friend_events: Count = 20
    score_against: Literal["graph", "lookup"] = "graph"
    process_weight: Amount = 1.0
    l2: Amount = 0.0
    init_std: Positive = 0.1
    null_slot: bool = False
    residual: bool = False
    log_time: bool = False

    @property
    def reads_friends(self) -> bool:
        return self.graph or self.mutual

    @property
    def model_info(self) -> ModelInfo:
        info = super().model_info
        if self.time and self.process_weight != 1:
            weight = f"Its point-process loss has the weight {self.process_weight:g}, where the paper's has 1."
            info = replace(info, departures=[*info.departures, weight])
        if not (repairs := [what for switch, what in _REPAIRS.items() if getattr(self, switch)]):
            return info
        return replace(info, name="Repaired STEN", departures=[*info.departures, f"In it, {listing(repairs)}."])

    def build(self, train: Train) -> Network:
        return _Excitation(self, train)

    def objective(self, train: Train, rng: np.random.Generator) -> Epoch:
        epoch = super().objective(train, rng)
        return Epoch(epoch.steps, lambda: map(_with_one_penalty, epoch.walk()))

    def explain(self, queries: Queries) -> pd.DataFrame:
        """Return the weights behind each query's scores: kind, query, friend, item, time, weight.

        A part that is ablated has no rows. `friend` and `item` are -1 where they do not apply. A weight shows where
        the model looked, not a cause.
        """
        with self.scoring():
            return self.network.explain(self.batch(queries))


def _with_one_penalty(pieces: Iterable[Any]) -> Iterator[dict[str, Tensor]]:
    """Keep the L2 penalty in the first piece of a step only, so that `pieces` does not multiply it."""
    for number, losses in enumerate(pieces):
        yield {name: loss for name, loss in losses.items() if name != _PENALTY or number == 0}


class _Attention(nn.Module):
    """The projections of one attention layer, with the slope β and offset μ by which a delay changes its logits."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query, self.key, self.value = (nn.Linear(width, width, bias=False) for _ in range(3))
        self.slope, self.level = (nn.Parameter(torch.zeros(())) for _ in range(2))

    def asking(self, x: Tensor) -> Tensor:
        """Return vectors whose product with an input is (x W_Q) · (input W_K) / √d, so that no key need be mapped."""
        return x @ (self.query.weight.T @ self.key.weight / math.sqrt(x.shape[-1]))


class _Pass(NamedTuple):
    """The result of a forward pass: each event's scoring vector and self-network state, and the attention weights."""

    vectors: Tensor
    states: Tensor
    on_friend_events: tuple[FriendEvents, Tensor] | None
    on_own_events: dict[str, Tensor]


class _Excitation(Network):
    def __init__(self, options: STEN, train: Train) -> None:
        super().__init__()
        width = options.width
        self.options, self.data = options, train
        self.unit = typical_gap(train, "sten") if options.time else 1.0
        self.links = training_links(train, "sten") if options.graph or options.mutual else None
        self.users = UserVectors(trained_users(train), torch.randn(train.n_users, width))
        self.items = nn.Embedding(train.n_items, width)
        self.user_graph, self.item_graph = GraphAttention(width), GraphAttention(width)
        self.order_weights = nn.Parameter(torch.ones(options.order))
        self.mutual, self.own, self.general = (_Attention(width) for _ in range(3))
        self.join, self.intensity = nn.Linear(2 * width, width, bias=False), nn.Linear(width, 1, bias=False)
        self.dropout = Dropout(options.dropout)
        for parameter in (each for each in self.parameters() if each.dim() == 2):
            nn.init.normal_(parameter, std=options.init_std)
        self.base_rate = nn.Parameter(self._initial_base_rate(train))
        # The weights suit only the friends and neighbours that were drawn for them, so the draw's seed is saved too.
        self.register_buffer("seed", torch.randint(2**31, ()))
        self.draws = _Draws(options, train, self.links, int(self.get_buffer("seed")))
        self.register_load_state_dict_post_hook(_Excitation._draw_again)
        self._items_for_scoring: Tensor | None = None

    def _initial_base_rate(self, train: Train) -> Tensor:
        """Return the bias whose softplus is the mean rate of events, which is the best constant intensity.

        From any other start, the point-process loss bends the item vectors just to get the overall rate right.
        """
        gaps = np.diff(train.times)[np.diff(train.sequence_of) == 0]
        if not self.options.time or not (gaps > 0).any():
            return torch.zeros(())
        rate = 1 / self._delays(as_tensor(gaps[gaps > 0])).mean()
        return rate.expm1().log()

    def _draw_again(self, _: object) -> None:
        if (seed := int(self.get_buffer("seed").cpu())) != self.draws.seed:
            self.draws = _Draws(self.options, self.data, self.links, seed)

    def train(self, mode: bool = True) -> "_Excitation":
        self._items_for_scoring = None
        return super().train(mode)

    def item_vectors(self) -> Tensor:
        return self.items.weight if self.options.score_against == "lookup" else self._event_vectors()

    def _event_vectors(self) -> Tensor:
        """Return the vector that stands for each item in a history. It is kept until training goes on."""
        if self._items_for_scoring is None:
            self._items_for_scoring = self._refined_items()
        return self._items_for_scoring

    def forward(self, batch: Batch) -> Tensor:
        return self._pass(batch, self._event_vectors()).vectors

    def step(self, batch: Batch) -> tuple[Tensor, slice, Tensor, OwnLosses]:
        """Return a training step's vectors, and its point-process and L2 losses.

        Equation 22 sums over the targets. The trainer's ranking loss is a mean, so these losses are divided likewise.
        """
        options, losses = self.options, {}
        found = self._pass(batch, items := self._refined_items())
        if options.time and options.process_weight:
            per_event = self._process_loss(batch, found.states) / len(batch.items)
            losses["point process"] = options.process_weight * per_event
        if options.l2:
            n_targets = len(batch.users) if options.trains_on_prefixes else len(batch.items)
            norm = torch.stack([each.square().sum() for each in self.parameters()]).sum().sqrt()
            losses[_PENALTY] = options.l2 * norm / n_targets
        scored = self.items.weight if options.score_against == "lookup" else items
        return found.vectors, slice(None), scored, losses

    def _refined_items(self) -> Tensor:
        table = self.items.weight
        if not self.options.graph:
            return table
        nodes, neighbours = self.draws.item_neighbours(table.device)
        by_order = self.item_graph(table, nodes, neighbours).view(self.options.order, -1)
        return (self.order_weights / self.options.order @ by_order).view_as(table)

    def _friends_of(self, batch: Batch) -> tuple[Tensor, Pairs]:
        friends = self.draws.all_friends.select(batch.users)
        return batch.tensor(batch.users), Pairs(
            friends.owners, friends.flat, (len(friends), self.data.n_users), batch.device
        )

    def _pass(self, batch: Batch, items: Tensor) -> _Pass:
        options, packing = self.options, Packing(batch, causal=True)
        x = excited = self.dropout(self.with_columns(items.index_select(0, batch.tensor(batch.items)), batch))
        on_friend_events = None
        if options.mutual:
            events = self.draws.friend_events(batch)
            weights, pooled = self._attend_to_friends(batch, x, items, events)
            excited = self.mutual.value(pooled) + x * options.residual
            on_friend_events = events, weights

        keys, on_own_events = packing.spread(excited), {}
        if options.self_attention:
            logits = packing.spread(self.own.asking(excited)) @ keys.transpose(-1, -2) + self.own.level
            if options.time:
                logits = logits + self.own.slope * self._delays(packing.gaps(batch.query_times).abs())
            on_own_events[SELF_NETWORK] = _softmax(logits, packing)
            states = self.own.value(packing.collect(on_own_events[SELF_NETWORK] @ keys))
        else:
            states = packing.collect((packing.visible / packing.visible.sum(-1, keepdim=True)) @ keys)

        table = self.users.table()
        users = self.user_graph(table, *self._friends_of(batch)) if options.graph else table[batch.tensor(batch.users)]
        asking = self.general.asking(users).index_select(0, batch.tensor(batch.window))
        logits = packing.spread((asking * x).sum(1, keepdim=True)).transpose(-1, -2)
        on_own_events[GENERAL_INTEREST] = _softmax(logits, packing)
        general = self.general.value(packing.collect(on_own_events[GENERAL_INTEREST] @ packing.spread(x)))
        return _Pass(
            self.join(self.dropout(torch.cat([states, general], dim=1))), states, on_friend_events, on_own_events
        )

    def _attend_to_friends(self, batch: Batch, x: Tensor, items: Tensor, events: FriendEvents) -> tuple[Tensor, Tensor]:
        """Return the weights (P,) of P friends' events, and for each of the user's events their weighted sum (T, D)."""
        assert batch.query_times is not None
        pairs = Pairs(events.query, events.item, (len(x), len(items)), batch.device)
        logits = pairs.dots(self.mutual.asking(x), items) + self.mutual.level
        if self.options.time:
            logits = logits + self.mutual.slope * self._delays(
                batch.tensor(batch.query_times[events.query] - events.time)
            )
        weights = grouped_softmax(logits, pairs.rows, len(x), null_slot=self.options.null_slot)
        return weights, pairs.sums(weights, items)

    def _process_loss(self, batch: Batch, states: Tensor) -> Tensor:
        """Return the sum of ½ Δt (λ_i + λ_i+1) − log λ_i+1, over the neighbouring events that have a gap between."""
        later = np.flatnonzero((batch.positions > 0) & (np.diff(batch.times, prepend=0) > 0))
        gaps = self._delays(batch.tensor(batch.times[later] - batch.times[later - 1]))
        rates = nn.functional.softplus(self.intensity(states)[:, 0] + self.base_rate) + 1e-8
        before, after = (rates.index_select(0, batch.tensor(each)) for each in (later - 1, later))
        return (gaps / 2 * (before + after) - after.log()).sum()

    def _delays(self, times: Tensor) -> Tensor:
        return (times / self.unit).log1p() if self.options.log_time else times / self.unit

    def explain(self, batch: Batch) -> pd.DataFrame:
        found, packing, tables = self._pass(batch, self._event_vectors()), Packing(batch, causal=True), {}
        if self.options.graph:
            friends = self.draws.all_friends.select(batch.users)
            weights = self.user_graph.weights(self.users.table(), *self._friends_of(batch))
            tables[FRIEND] = {"query": friends.owners, "friend": friends.flat, "weight": weights.cpu().numpy()}
        if found.on_friend_events:
            events, weights = found.on_friend_events
            columns = vars(events) | {"query": batch.window[events.query], "weight": weights.cpu().numpy()}
            tables[FRIEND_EVENT] = {name: each[np.isin(events.query, batch.last)] for name, each in columns.items()}
        for kind, weights in found.on_own_events.items():
            of_newest = packing.collect(weights).cpu().numpy()[batch.last[batch.window], packing.slots % packing.length]
            tables[kind] = {"query": batch.window, "item": batch.items, "time": batch.times, "weight": of_newest}
        absent = {"friend": -1, "item": -1, "time": 0}
        table = pd.concat(pd.DataFrame({"kind": kind, **absent, **columns}) for kind, columns in tables.items())
        return table[["kind", "query", *absent, "weight"]].reset_index(drop=True)


def _softmax(logits: Tensor, packing: Packing) -> Tensor:
    return torch.where(packing.visible, logits, -math.inf).softmax(-1)


class _Draws:
    """The random samples that stay fixed for a network: each item's neighbours, and the friends that a user reads."""

    def __init__(self, options: STEN, train: Train, links: Array | None, seed: int) -> None:
        self.seed, self._options, self._train = seed, options, train
        self._pairs: dict[torch.device, tuple[Tensor, Pairs]] = {}
        if links is None:
            return
        rng = np.random.default_rng(seed)
        self.all_friends = with_itself(links[:, 0], links[:, 1], train.n_users)
        edges = train.friend_index.edges
        shuffled = np.lexsort((rng.random(len(edges.users)), edges.users))
        drawn = np.sort(Ragged.from_lengths(shuffled, np.bincount(edges.users)).tail(options.friends).flat)
        dates = None if edges.times is None else edges.times[drawn]
        self.index = replace(train.friend_index, edges=Edges(edges.users[drawn], edges.friends[drawn], dates))
        orders = range(1, options.order + 1) if options.graph else ()
        self.related = [related_items(train, links, order, options.neighbours, rng) for order in orders]

    def item_neighbours(self, device: torch.device) -> tuple[Tensor, Pairs]:
        """Return a row for each order and item: its item, and its neighbours."""
        if device not in self._pairs:
            size = self._train.n_items
            rows = np.concatenate([each.owners + order * size for order, each in enumerate(self.related)])
            columns = np.concatenate([each.flat for each in self.related])
            nodes = np.tile(np.arange(size), len(self.related))
            self._pairs[device] = as_tensor(nodes, device), Pairs(rows, columns, (len(nodes), size), device)
        return self._pairs[device]

    def friend_events(self, batch: Batch) -> FriendEvents:
        """Return, for each event, the drawn friends' training events from strictly before its query's time."""
        if batch.events is None:
            return replace(batch, friend_index=self.index).friend_events(per_friend=self._options.friend_events)
        rows = self._of_training_events.select(batch.events)
        chosen = rows.values[ranges(rows.start, rows.stop)]
        return FriendEvents(rows.owners, self.index.users[chosen], self.index.items[chosen], self.index.times[chosen])

    @cached_property
    def _of_training_events(self) -> Ragged:
        """For each training event, the places of the friends' events that it reads. Every epoch needs them."""
        train, places, lengths = self._train, [], []
        for rows in blocks(len(train.users), 20_000):
            times = query_times(train, np.arange(rows.start, rows.stop))
            query, events = self.index.places(train.users[rows], times, self._options.friend_events, None)
            places.append(events.astype(np.int32))
            lengths.append(np.bincount(query, minlength=len(times)))
        return Ragged.from_lengths(np.concatenate(places), np.concatenate(lengths))
