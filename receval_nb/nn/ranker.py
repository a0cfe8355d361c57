"""What next-item models add to the trainer: windows of events, a ranking loss, and vectors to score with."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np
from torch import Tensor

from receval_nb.common.arrays import Array, Ragged, blocks
from receval_nb.common.errors import InputError, require_choice
from receval_nb.common.option_types import Count
from receval_nb.nn.batches import Batch, cut_windows
from receval_nb.nn.causality import require_causal
from receval_nb.nn.devices import DeviceRanks
from receval_nb.nn.losses import LOSSES, Loss
from receval_nb.nn.neural_model import NeuralModel
from receval_nb.nn.trainer import Epoch
from receval_nb.protocols.inputs import Queries, Train

#: From vectors (T, D), all item vectors (N, D), targets (T,) and their users (T,) to the mean loss.
Criterion = Callable[[Tensor, Tensor, Array, Array], Tensor]
#: Without a `batch_size`, an epoch has about this many steps, of this many events or more and fewer.
_STEPS = 96
_EVENTS = (256, 16_384)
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

    windows: Literal["all", "newest"] = "all"
    loss: str = "sampled_softmax"
    negatives: Count = 128

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("loss", self.loss, self.LOSSES)

    def criterion(self, train: Train, rng: np.random.Generator) -> Criterion:
        """The loss: from vectors (T, D), all item vectors (N, D), targets (T,) and their users (T,) to its mean."""
        return Loss(self.loss, self.negatives, train, rng)

    def objective(self, train: Train, rng: np.random.Generator) -> Epoch:
        network = self.network
        criterion = self.criterion(train, rng)
        windows = cut_windows(train, self._length, shifted=network.shifted, newest_only=self.windows == "newest")
        if not len(windows):
            raise InputError("No user has two training events, so there is no sequence to learn from.")

        if network.shifted:
            require_causal(self.label, network, train, windows, self.runs_on)
        events = np.clip(windows.lengths.sum() / _STEPS, *_EVENTS)
        size = self.batch_size or max(round(events / windows.lengths.mean()), 1)

        def losses(step: Ragged) -> Iterator[Tensor]:
            for rows in blocks(len(step), -(-len(step) // self.pieces)):
                batch = Batch.of_windows(train, step.select(rows), self.runs_on)
                assert batch.events is not None
                vectors, chosen, items, own_loss = network.step(batch)
                targets = batch.events[chosen] + network.shifted
                loss = criterion(vectors, items, train.items[targets], train.users[targets]) + own_loss
                yield loss * float(len(batch.items) / step.lengths.sum())

        def walk() -> Iterator[Iterator[Tensor]]:
            shuffled = windows.select(rng.permutation(len(windows)))
            return (losses(shuffled.select(rows)) for rows in blocks(len(shuffled), size))

        return Epoch(-(-len(windows) // size), walk)

    def batch(self, queries: Queries) -> Batch:
        """The queries as the network takes them."""
        return Batch.of_queries(queries, self._length, self.runs_on, self._query_time)

    def query_vectors(self, queries: Queries) -> Array:
        """(B, D)"""
        with self.scoring():
            return self.network.query_vectors(self.batch(queries)).cpu().numpy()

    def item_vectors(self) -> Array:
        """(N, D)"""
        with self.scoring():
            return self.network.item_vectors().detach().cpu().numpy().copy()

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
