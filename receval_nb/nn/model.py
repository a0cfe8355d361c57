"""`NeuralModel`: a network and its options, behind the ordinary model interface."""

import math
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import nn

from receval_nb.common.errors import InputError, require_choice, require_flag, require_int
from receval_nb.nn.trainer import Epoch, Trainer, packed, unpacked
from receval_nb.protocols.inputs import Train
from receval_nb.protocols.interface import Checkpoint, Validate

_WEIGHTS = "weights.safetensors"


@dataclass(kw_only=True)
class NeuralModel:
    """The defaults are the `small` preset. docs/neural-models.md explains each option."""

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

    def build(self, train: Train) -> nn.Module:
        raise NotImplementedError

    def objective(self, train: Train, rng: np.random.Generator) -> Epoch:
        """A function that walks through one epoch, and yields each batch's loss."""
        raise NotImplementedError

    def scheduled_rate(self, step: int) -> float | None:
        """The learning rate of a step, counted from 0; or None to leave it as it is."""
        return None

    def history_length(self, train: Train) -> int:
        return min(self.length, train.context or self.length)

    def fit(self, train: Train, *, seed: int, validate: Validate) -> None:
        """Train, and keep the weights of the epoch that validates best."""
        if train.task != self.TASK:
            kind, protocol = ("next-item", "NextItem") if self.TASK == "ranking" else ("click", "Click")
            raise InputError(f"{type(self).__name__} is a {kind} model. Use it with rv.{protocol}.")
        checkpoint = vars(self).pop("_checkpoint", None)
        with self._repeatable(seed):
            self._prepare(train)
            rng = np.random.default_rng(seed)
            trainer = Trainer(self, self.network, self.objective(train, rng), rng)
            trainer.run(lambda: validate(self), checkpoint)
        self.warnings = []
        if self.epochs - trainer.best_epoch < self.patience:
            self.warnings.append(
                f"a run reached its limit of {self.epochs} epochs while still improving. Raise epochs."
            )

    def resume_with(self, checkpoint: Checkpoint) -> None:
        """Let the next `fit` go on from this checkpoint, and keep it up to date."""
        self._checkpoint = checkpoint

    def save(self, folder: Path) -> None:
        """Write the weights, as safetensors."""
        (folder / _WEIGHTS).write_bytes(packed(self.network.state_dict()))

    def load(self, folder: Path, train: Train) -> None:
        """Become the model that was saved, which trained on `train`."""
        with self._repeatable(0):
            self._prepare(train)
        self.network.load_state_dict(unpacked((folder / _WEIGHTS).read_bytes()))
        self.network.eval()

    def cache_key(self) -> object:
        """Sums round differently with the number of threads, whether that was set here or left to torch."""
        numerics = [str(torch.get_default_dtype()), torch.get_float32_matmul_precision()]
        return vars(self) | {"threads": self.threads or torch.get_num_threads(), "numerics": numerics}

    def _prepare(self, train: Train) -> None:
        self._length = self.history_length(train)
        self.network: Any = self.build(train).to(self.device)

    @contextmanager
    def _repeatable(self, seed: int) -> Iterator[None]:
        """Seeds torch and asks for repeatable kernels, and puts the user's own settings back afterwards."""
        threads = torch.get_num_threads()
        strict = torch.are_deterministic_algorithms_enabled()
        lenient = torch.is_deterministic_algorithms_warn_only_enabled()
        on_gpu = self.device != "cpu"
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
