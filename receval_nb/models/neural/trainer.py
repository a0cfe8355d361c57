"""The one trainer: it puts any network behind the ordinary model interface."""

import copy
import math
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn

from receval_nb.common.errors import InputError, require_choice, require_flag, require_int
from receval_nb.protocols.inputs import Train
from receval_nb.runs.interface import Validate

Epoch = Callable[[], Iterator[Tensor]]


@dataclass(kw_only=True)
class Trainer:
    """The defaults are the `small` preset. docs/neural-models.md explains each option.

    Adam trains until `patience` epochs in a row bring no gain on validation. Each such epoch cuts the
    learning rate by the share `rate_drop`. The weights of the best epoch are restored.
    """

    TASK: ClassVar[str]
    #: The published settings. A class's own are laid over those of its bases.
    PAPER: ClassVar[Mapping[str, Any]] = {}

    preset: str = field(default="small", init=False)
    width: int = 32
    length: int = 50
    dropout: float = 0.3
    learning_rate: float = 0.003
    rate_drop: float = 0.0
    weight_decay: float = 0.0
    clip: float = 0.0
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
        paper = {name: value for base in reversed(cls.__mro__) for name, value in vars(base).get("PAPER", {}).items()}
        model = cls(**(paper if preset == "paper" else {}) | options)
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
                most = 1 if each.name.endswith(("dropout", "mask_rate", "rate_drop")) else math.inf
                if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < most:
                    raise InputError(f"{each.name} must be a number from 0 to under {most}, not {value!r}.")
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

    def build(self, train: Train) -> nn.Module:
        raise NotImplementedError

    def objective(self, train: Train, rng: np.random.Generator) -> Epoch:
        """A function that walks through one epoch, and yields each batch's loss."""
        raise NotImplementedError

    def history_length(self, train: Train) -> int:
        return min(self.length, train.context or self.length)

    def fit(self, train: Train, *, seed: int, validate: Validate) -> None:
        if train.task != self.TASK:
            kind, protocol = ("next-item", "NextItem") if self.TASK == "ranking" else ("click", "Click")
            raise InputError(f"{type(self).__name__} is a {kind} model. Use it with rv.{protocol}.")
        self._length = self.history_length(train)
        with self._repeatable(seed):
            self.network: Any = self.build(train).to(self.device)
            losses = self.objective(train, np.random.default_rng(seed))
            optimiser = torch.optim.AdamW(
                self.network.parameters(), self.learning_rate, weight_decay=self.weight_decay, fused=True
            )
            best, best_epoch, weights = -math.inf, 0, {}
            for epoch in range(1, self.epochs + 1):
                self._train_epoch(losses, optimiser, epoch)
                self.network.eval()
                if (value := validate(self)) > best:
                    best, best_epoch, weights = value, epoch, copy.deepcopy(self.network.state_dict())
                elif epoch - best_epoch >= self.patience:
                    break
                elif self.rate_drop:
                    optimiser.param_groups[0]["lr"] *= 1 - self.rate_drop
        self.network.load_state_dict(weights)
        self.network.eval()  # also drops whatever the network computed from the last epoch's weights
        improving = self.epochs - best_epoch < self.patience
        self.warnings = [
            f"a run reached its limit of {self.epochs} epochs while still improving. Raise epochs."
        ] * improving

    def _train_epoch(self, losses: Epoch, optimiser: torch.optim.Optimizer, epoch: int) -> None:
        self.network.train()
        for loss in losses():
            if not loss.isfinite():
                raise InputError(
                    f"{type(self).__name__} diverged in epoch {epoch}: its loss is {loss.item()}. "
                    f"Lower learning_rate from {self.learning_rate:g}."
                )
            optimiser.zero_grad()
            loss.backward()
            if self.clip:
                nn.utils.clip_grad_norm_(self.network.parameters(), self.clip, foreach=True)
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
