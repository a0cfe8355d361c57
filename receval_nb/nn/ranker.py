"""What next-item models add to the trainer: windows of events, a ranking loss, and vectors to score with."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

import numpy as np
from torch import Tensor, nn

from receval_nb.common.arrays import Array, Ragged, blocks
from receval_nb.common.errors import InputError, require_choice
from receval_nb.common.option_types import Count, imported
from receval_nb.nn.batches import Batch, as_tensor, cut_prefixes, cut_windows
from receval_nb.nn.causality import require_causal
from receval_nb.nn.columns import ColumnVectors, require_columns
from receval_nb.nn.content import add_content
from receval_nb.nn.devices import DeviceRanks
from receval_nb.nn.layers import OwnLosses
from receval_nb.nn.losses import LOSSES, Loss
from receval_nb.nn.neural_model import NeuralModel
from receval_nb.nn.trainer import Epoch
from receval_nb.protocols.inputs import Queries, Train
from receval_nb.protocols.interface import recommends

#: From vectors (T, D), all item vectors (N, D), targets (T,) and their users (T,) to the mean loss.
Criterion = Callable[[Tensor, Tensor, Array, Array], Tensor]
#: The fewest and the most targets in a step, if `batch_size` is unset. Training on prefixes has lower limits, because
#: each target then needs a window of its own.
_EVENTS = (256, 16_384)
_PREFIXES = (64, 512)
#: Data with up to this many training events per item counts as sparse, and gets the preset `standard` unchanged.
_SPARSE = 100
RANKED_ON_HOST = ("cpu",)


@dataclass(kw_only=True)
class Ranker(NeuralModel):
    """Trains a `Network` on windows of each user's events. A subclass gives `build`, and may give `criterion`."""

    TASK: ClassVar[str] = "ranking"
    LOSSES: ClassVar[tuple[str, ...]] = LOSSES
    STANDARD: ClassVar[dict[str, Any]] = {
        "width": 64,
        "loss": "shared_softmax",
        "negatives": 512,
        "dropout": 0.5,
        "anneal": True,
        "weight_decay": 0.1,
        "batch_size": None,
        "epochs": 24,
        "patience": 24,
        "validate_every": 3,
    }
    CHOICES: ClassVar[Sequence[Mapping[str, Any]]] = ({"weight_decay": 0.1}, {"weight_decay": 1.0})
    SEARCH: ClassVar[dict[str, Any]] = {
        "weight_decay": {"low": 0.03, "high": 3.0, "log": True},
        "learning_rate": {"low": 0.001, "high": 0.01, "log": True},
        "dropout": [0.1, 0.3, 0.5, 0.7],
    }
    # Klenitskiy and Vasilev's settings (RecSys 2023).
    PAPER: ClassVar[dict[str, Any]] = {
        "width": 64,
        "loss": "cross_entropy",
        "learning_rate": 1e-3,
        "dropout": 0.1,
        "epochs": 100,
        "patience": 10,
    }

    windows: Literal["all", "newest", "prefixes", "newest_prefixes"] = "all"
    loss: Any = "sampled_softmax"
    negatives: Count = 128
    steps: Count = 96
    content: bool = False
    learn_from: Literal["all", "targets"] = "all"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self._has_own_loss or self.LOSSES != LOSSES:
            require_choice("loss", self.loss, self.LOSSES)

    def choices(self, train: Train | None = None) -> Sequence[Mapping[str, Any]]:
        """On dense data, `standard` takes fewer epochs of more steps, and chooses among smaller dropouts."""
        density = len(train.items) / train.n_items if train else 0
        if density <= _SPARSE or self.preset != "standard" or not self.CHOICES:
            return super().choices(train)
        excess = density / _SPARSE
        schedule = {"epochs": max(round(self.epochs * excess**-0.9), 3), "steps": round(self.steps * excess**1.5)}
        settings = [
            {"dropout": rate, **schedule} for rate in dict.fromkeys(min(rate, self.dropout) for rate in (0.1, 0.3))
        ]
        given = self.stated
        open_ones = [{name: value for name, value in each.items() if name not in given} for each in settings]
        return [each for place, each in enumerate(open_ones) if each and each not in open_ones[:place]]

    def criterion(self, train: Train, rng: np.random.Generator) -> Criterion:
        """Return the loss for `train`, which draws from `rng`.

        It maps vectors (T, D), all item vectors (N, D), targets (T,) and their users (T,) to their mean loss.
        """
        if not self._has_own_loss:
            return Loss(self.loss, self.negatives, train, rng)
        own = imported(self.loss) if isinstance(self.loss, str) else self.loss
        return lambda vectors, items, targets, users: own(vectors, items, as_tensor(targets, items.device))

    def objective(self, train: Train, rng: np.random.Generator) -> Epoch:
        network = self.network
        criterion = self.criterion(train, rng)
        windows = self._training_windows(train)
        by_prefix = self.trains_on_prefixes
        if self.learn_from == "targets" and train.is_predicted is None:
            raise InputError("learn_from='targets' needs a protocol with predict, which says what the targets are.")
        is_learnt = train.is_predicted if self.learn_from == "targets" else None
        if by_prefix:
            size = self.batch_size or int(np.clip(len(windows) / self.steps, *_PREFIXES))
        else:
            events = np.clip(windows.lengths.sum() / self.steps, *_EVENTS)
            size = self.batch_size or max(round(events / windows.lengths.mean()), 1)

        def losses(step: Ragged) -> Iterator[dict[str, Tensor]]:
            for rows in blocks(len(step), -(-len(step) // self.pieces)):
                batch = Batch.of_windows(train, step.select(rows), self.runs_on, self._read_columns)
                assert batch.events is not None
                vectors, chosen, items, own = network.step(batch)
                if by_prefix and isinstance(chosen, slice):
                    vectors, chosen = vectors.index_select(0, batch.tensor(batch.last)), batch.last
                targets = batch.events[chosen] + network.shifted
                if is_learnt is not None:
                    kept = np.flatnonzero(is_learnt[targets])
                    vectors, targets = vectors.index_select(0, batch.tensor(kept)), targets[kept]
                ranking = (
                    criterion(vectors, items, train.items[targets], train.users[targets])
                    if len(targets)
                    else vectors.sum()
                )
                self._require_columns_used()
                weight = len(batch.users) / len(step) if by_prefix else float(len(batch.items) / step.lengths.sum())
                yield {name: loss * weight for name, loss in self._named_losses(ranking, own).items()}

        def walk() -> Iterator[Iterator[dict[str, Tensor]]]:
            shuffled = windows.select(rng.permutation(len(windows)))
            return (losses(shuffled.select(rows)) for rows in blocks(len(shuffled), size))

        return Epoch(-(-len(windows) // size), walk)

    def batch(self, queries: Queries) -> Batch:
        """Return the `queries` as the network takes them."""
        batch = Batch.of_queries(queries, self._length, self.runs_on, self._query_time)
        columns = {
            name: queries.history_columns[name].tail(self._length).flat
            if name in queries.history_columns
            else self._user_columns[name][np.repeat(batch.users, batch.lengths)]
            for name in self._read_columns
        }
        return replace(batch, columns=columns)

    def query_vectors(self, queries: Queries) -> Array:
        """Return a vector for each of the `queries`: (B, D)."""
        with self.scoring():
            return self.network.query_vectors(self.batch(queries)).cpu().numpy()

    def item_vectors(self) -> Array:
        """Return a vector for each item: (N, D)."""
        with self.scoring():
            return self.network.item_vectors().detach().cpu().numpy().copy()

    def score(self, queries: Queries) -> Array:
        """Return the scores of the `queries`, for a blend or a reranker. The kit itself ranks by the vectors."""
        if recommends(self):
            raise InputError(f"{type(self).__name__} gives lists, and no scores. Call its recommend.")
        return queries.pick(self.query_vectors(queries) @ self.item_vectors().T)

    score.is_product_of_vectors = True  # type: ignore[attr-defined]

    def device_ranks(self) -> Callable[[Queries, Ragged, Ragged, int], tuple[Array, Array, Array] | None] | None:
        """On a GPU, a function that ranks there; see `DeviceRanks`."""
        if self.runs_on.type in RANKED_ON_HOST:
            return None
        with self.scoring():
            ranks = DeviceRanks(self.network.item_vectors())

        def ranked(queries: Queries, targets: Ragged, hidden: Ragged, top: int) -> tuple[Array, Array, Array] | None:
            with self.scoring():
                return ranks(self.network.query_vectors(self.batch(queries)), targets, hidden, top)

        return ranked

    @property
    def trains_on_prefixes(self) -> bool:
        """Whether each prefix of a history is one example, of which only the last position is read."""
        return self.windows in ("prefixes", "newest_prefixes")

    @property
    def _has_own_loss(self) -> bool:
        return callable(self.loss) or (isinstance(self.loss, str) and ":" in self.loss)

    def _whole_network(self, train: Train) -> nn.Module:
        network: Any = self.build(train)
        if self.content:
            add_content(self.label, network, train)
        require_columns(self.label, self.columns, [*train.event_columns, *train.user_columns])
        if self.columns:
            network.column_vectors = ColumnVectors(self.columns, train, self.width, std=0.02)
        self._read_columns = list(dict.fromkeys([*self.columns, *getattr(network, "named_columns", ())]))
        return network

    def _require_columns_used(self) -> None:
        if self.columns and not self.network.column_vectors.is_used:
            raise InputError(
                f"{self.label} has no vectors of events to add columns to. Leave columns out for it. A network of "
                "your own passes its events' vectors through self.with_columns(x, batch)."
            )

    def _training_windows(self, train: Train) -> Ragged:
        is_shifted, by_prefix = self.network.shifted, self.trains_on_prefixes
        if by_prefix and not is_shifted:
            raise InputError(
                f"{self.label} does not predict the event after a window, so windows cannot be {self.windows!r}."
            )
        if by_prefix:
            windows = cut_prefixes(train, self._length, newest_only=self.windows == "newest_prefixes")
        else:
            windows = cut_windows(train, self._length, shifted=is_shifted, newest_only=self.windows == "newest")
        if not len(windows):
            raise InputError("No user has two training events, so there is no sequence to learn from.")
        if is_shifted:
            require_causal(
                self.label, self.network, train, windows, self.runs_on, self._read_columns, may_look_ahead=by_prefix
            )
        return windows

    def _named_losses(self, ranking: Tensor, own: OwnLosses) -> dict[str, Tensor]:
        extra: Mapping[str, Any] = own if isinstance(own, Mapping) else {}
        if isinstance(own, Tensor):
            extra = {"own": own}
        if "ranking" in extra:
            raise InputError(f"{self.label} calls a loss of its own 'ranking', as the kit's is called. Rename it.")
        named = {"ranking": ranking} | {str(name): loss for name, loss in extra.items()}
        for name, loss in named.items():
            if not isinstance(loss, Tensor) or loss.numel() != 1:
                raise InputError(f"The {name} loss of {self.label} must be a tensor with one number. Take its mean.")
        return {name: loss.reshape(()) for name, loss in named.items()}
