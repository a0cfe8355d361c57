"""The one trainer: it puts any network behind the ordinary model interface."""

import copy
import math
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, Self

import numpy as np
import torch

from receval_nb.common.arrays import Array, Ragged, blocks
from receval_nb.common.errors import InputError, require_choice, require_flag, require_int
from receval_nb.models.neural.batches import Batch, cut_windows
from receval_nb.models.neural.layers import Network
from receval_nb.models.neural.losses import LOSSES, Loss
from receval_nb.protocols.inputs import Queries, Train
from receval_nb.runs.interface import Validate

# Klenitskiy and Vasilev's settings (RecSys 2023). A model's PAPER adds what its own sources give.
_PAPER = {"width": 64, "loss": "cross_entropy", "learning_rate": 1e-3, "dropout": 0.1, "epochs": 100, "patience": 10}


@dataclass(kw_only=True)
class Trainer:
    """The defaults are the `small` preset. docs/neural-models.md explains each option.

    Adam trains on windows of each user's events. The weights of the best validation epoch are restored.
    """

    PAPER: ClassVar[Mapping[str, Any]] = {}

    preset: str = field(default="small", init=False)
    width: int = 32
    length: int = 50
    windows: str = "all"
    dropout: float = 0.3
    loss: str = "sampled_softmax"
    negatives: int = 128
    learning_rate: float = 0.003
    weight_decay: float = 0.0
    batch_size: int = 128
    epochs: int = 60
    patience: int = 6
    device: str = "auto"
    threads: int | None = None

    @classmethod
    def create(cls, *, preset: str = "small", **options: Any) -> Self:
        """The preset's settings, changed by any options."""
        require_choice("preset", preset, ("small", "paper"))
        for name in options:
            require_choice(f"An option of {cls.__name__}", name, [each.name for each in fields(cls) if each.init])
        model = cls(**({**_PAPER, **cls.PAPER} if preset == "paper" else {}) | options)
        model.preset = preset
        return model

    def __post_init__(self) -> None:
        for each in fields(self):
            value = getattr(self, each.name)
            if isinstance(each.default, bool):
                require_flag(each.name, value)
            elif isinstance(each.default, int) or (each.default is None and value is not None):
                require_int(each.name, value, 1)
            elif isinstance(each.default, float):
                most = 1 if each.name in ("dropout", "mask_rate") else math.inf
                if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < most:
                    raise InputError(f"{each.name} must be a number from 0 to under {most}, not {value!r}.")
        require_choice("loss", self.loss, LOSSES)
        require_choice("windows", self.windows, ("all", "newest"))
        if self.device == "auto":
            self.device = "cuda" if torch.cuda.is_available() else "cpu"
        require_choice(
            "device",
            self.device,
            [
                "cpu",
                *(["cuda"] if torch.cuda.is_available() else []),
                *(f"cuda:{i}" for i in range(torch.cuda.device_count())),
            ],
        )
        # Sums round differently with the library's version and the number of threads, so the cache must see both.
        self._numerics = str(torch.__version__), self.threads or torch.get_num_threads()

    def build(self, train: Train) -> Network:
        raise NotImplementedError

    def fit(self, train: Train, *, seed: int, validate: Validate) -> None:
        if train.task != "ranking":
            raise InputError(f"{type(self).__name__} is a next-item model. Use it with rv.NextItem.")
        self._length = min(self.length, train.context or self.length)
        with self._repeatable(seed):
            self.network = self.build(train).to(self.device)
            windows = cut_windows(
                train, self._length, shifted=self.network.shifted, newest_only=self.windows == "newest"
            )
            if not len(windows):
                raise InputError("No user has two training events, so there is no sequence to learn from.")
            rng = np.random.default_rng(seed)
            loss = Loss(self.loss, self.negatives, train, rng)
            optimiser = torch.optim.AdamW(
                self.network.parameters(), self.learning_rate, weight_decay=self.weight_decay, fused=True
            )
            best, best_epoch, weights = -math.inf, 0, {}
            for epoch in range(1, self.epochs + 1):
                self._train_epoch(train, windows.select(rng.permutation(len(windows))), loss, optimiser, epoch)
                self.network.eval()
                if (value := validate(self)) > best:
                    best, best_epoch, weights = value, epoch, copy.deepcopy(self.network.state_dict())
                elif epoch - best_epoch >= self.patience:
                    break
        self.network.load_state_dict(weights)
        self.network.eval()  # also drops whatever the network computed from the last epoch's weights
        improving = self.epochs - best_epoch < self.patience
        self.warnings = [
            f"a run reached its limit of {self.epochs} epochs while still improving. Raise epochs."
        ] * improving

    def query_vectors(self, queries: Queries) -> Array:
        with torch.no_grad():
            return self.network.query_vectors(self._batch(queries)).cpu().numpy()

    def item_vectors(self) -> Array:
        with torch.no_grad():
            return self.network.item_vectors().detach().cpu().numpy().copy()

    def _batch(self, queries: Queries) -> Batch:
        return Batch.of_queries(queries, self._length, torch.device(self.device))

    def _train_epoch(
        self, train: Train, windows: Ragged, loss: Loss, optimiser: torch.optim.Optimizer, epoch: int
    ) -> None:
        self.network.train()
        for rows in blocks(len(windows), self.batch_size):
            batch = Batch.of_windows(train, windows.select(rows), torch.device(self.device))
            assert batch.events is not None
            vectors, chosen, items, own_loss = self.network.step(batch)
            targets = batch.events[chosen] + self.network.shifted
            total = loss(vectors, items, train.items[targets], train.users[targets]) + own_loss
            if not total.isfinite():
                raise InputError(
                    f"{type(self).__name__} diverged in epoch {epoch}: its loss is {total.item()}. "
                    f"Lower learning_rate from {self.learning_rate:g}."
                )
            optimiser.zero_grad()
            total.backward()
            optimiser.step()

    @contextmanager
    def _repeatable(self, seed: int) -> Iterator[None]:
        """Seeds torch and asks for repeatable kernels, and puts the user's own settings back afterwards."""
        threads, strict = torch.get_num_threads(), torch.are_deterministic_algorithms_enabled()
        lenient, on_gpu = torch.is_deterministic_algorithms_warn_only_enabled(), self.device != "cpu"
        with torch.random.fork_rng(devices=range(torch.cuda.device_count()) if on_gpu else []):
            torch.manual_seed(seed)
            torch.set_num_threads(self.threads or threads)
            if on_gpu:
                os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
                torch.use_deterministic_algorithms(True, warn_only=True)
            try:
                yield
            finally:
                torch.set_num_threads(threads)
                if on_gpu:
                    torch.use_deterministic_algorithms(strict, warn_only=lenient)
