"""What next-item models add to the trainer: windows of events, a ranking loss, and vectors to score with."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from receval_nb.common.arrays import Array, blocks
from receval_nb.common.errors import InputError, require_choice
from receval_nb.nn.batches import Batch, cut_windows
from receval_nb.nn.losses import LOSSES, Loss
from receval_nb.nn.model import NeuralModel
from receval_nb.nn.trainer import Epoch
from receval_nb.protocols.inputs import Queries, Train

#: From vectors (T, D), all item vectors (N, D), targets (T,) and their users (T,) to the mean loss.
Criterion = Callable[[Tensor, Tensor, Array, Array], Tensor]


@dataclass(kw_only=True)
class Ranker(NeuralModel):
    """Trains a `Network` on windows of each user's events."""

    TASK: ClassVar[str] = "ranking"
    LOSSES: ClassVar[tuple[str, ...]] = LOSSES
    # Klenitskiy and Vasilev's settings (RecSys 2023).
    PAPER: ClassVar[dict[str, Any]] = {
        "width": 64,
        "loss": "cross_entropy",
        "learning_rate": 1e-3,
        "dropout": 0.1,
        "epochs": 100,
        "patience": 10,
    }

    windows: str = "all"
    loss: str = "sampled_softmax"
    negatives: int = 128

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("loss", self.loss, self.LOSSES)
        require_choice("windows", self.windows, ("all", "newest"))

    def criterion(self, train: Train, rng: np.random.Generator) -> Criterion:
        return Loss(self.loss, self.negatives, train, rng)

    def objective(self, train: Train, rng: np.random.Generator) -> Epoch:
        network = self.network
        criterion = self.criterion(train, rng)
        windows = cut_windows(train, self._length, shifted=network.shifted, newest_only=self.windows == "newest")
        if not len(windows):
            raise InputError("No user has two training events, so there is no sequence to learn from.")

        def epoch() -> Iterator[Tensor]:
            shuffled = windows.select(rng.permutation(len(windows)))
            for rows in blocks(len(shuffled), self.batch_size):
                batch = Batch.of_windows(train, shuffled.select(rows), torch.device(self.device))
                assert batch.events is not None
                vectors, chosen, items, own_loss = network.step(batch)
                targets = batch.events[chosen] + network.shifted
                yield criterion(vectors, items, train.items[targets], train.users[targets]) + own_loss

        return epoch

    def query_vectors(self, queries: Queries) -> Array:
        batch = Batch.of_queries(queries, self._length, torch.device(self.device))
        with torch.no_grad():
            return self.network.query_vectors(batch).cpu().numpy()

    def item_vectors(self) -> Array:
        with torch.no_grad():
            return self.network.item_vectors().detach().cpu().numpy().copy()
