"""The one trainer, and its checkpoints."""

import copy
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Protocol

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from receval_nb.common.errors import InputError
from receval_nb.protocols.interface import Checkpoint

Epoch = Callable[[], Iterator[Tensor]]

_COUNTERS = ("epoch", "step", "best", "best_epoch")


class Options(Protocol):
    learning_rate: float
    rate_drop: float
    weight_decay: float
    clip: float
    epochs: int
    patience: int
    device: str

    def scheduled_rate(self, step: int) -> float | None: ...


class Trainer:
    """Adam trains until `patience` epochs in a row bring no gain on validation, and the best weights are restored.

    Each such epoch cuts the learning rate by the share `rate_drop`. `rng` is the generator that `losses` draws from.
    """

    def __init__(self, options: Options, network: nn.Module, losses: Epoch, rng: np.random.Generator) -> None:
        self._options, self._network, self._losses, self._rng = options, network, losses, rng
        self._optimiser = torch.optim.AdamW(
            network.parameters(), options.learning_rate, weight_decay=options.weight_decay, fused=True
        )
        self._best_weights: Mapping[str, Tensor] = {}
        self.epoch = self.step = self.best_epoch = 0
        self.best = -math.inf

    def run(self, validate: Callable[[], float], checkpoint: Checkpoint | None) -> None:
        options = self._options
        if checkpoint and (stored := checkpoint.read()):
            self._restore(stored[0], unpacked(stored[1]))
        while self.epoch < options.epochs and self.epoch - self.best_epoch < options.patience:
            self._train_epoch()
            self._network.eval()
            if (value := validate()) > self.best:
                self.best, self.best_epoch = value, self.epoch
                self._best_weights = copy.deepcopy(self._network.state_dict())
            else:
                self._optimiser.param_groups[0]["lr"] *= 1 - options.rate_drop
            if checkpoint:
                checkpoint.write(self._state(), packed(self._tensors()))
        self._network.load_state_dict(self._best_weights)
        self._network.eval()  # also drops whatever the network computed from the last epoch's weights

    def _train_epoch(self) -> None:
        options = self._options
        self.epoch += 1
        self._network.train()
        for loss in self._losses():
            if not loss.isfinite():
                raise InputError(
                    f"{type(options).__name__} diverged in epoch {self.epoch}: its loss is {loss.item()}. "
                    f"Lower learning_rate from {options.learning_rate:g}."
                )
            if (rate := options.scheduled_rate(self.step)) is not None:
                self._optimiser.param_groups[0]["lr"] = rate
            self._optimiser.zero_grad()
            loss.backward()
            if options.clip:
                nn.utils.clip_grad_norm_(self._network.parameters(), options.clip, foreach=True)
            self._optimiser.step()
            self.step += 1

    def _state(self) -> dict[str, Any]:
        counters = {name: getattr(self, name) for name in _COUNTERS}
        return counters | {"rate": self._optimiser.param_groups[0]["lr"], "rng": self._rng.bit_generator.state}

    def _tensors(self) -> dict[str, Tensor]:
        generators = {"cpu": torch.get_rng_state()}
        if self._options.device != "cpu":
            generators["cuda"] = torch.cuda.get_rng_state(self._options.device)
        groups = {"now": self._network.state_dict(), "best": self._best_weights, "rng": generators}
        groups |= {str(number): moments for number, moments in self._optimiser.state_dict()["state"].items()}
        return {f"{group}/{name}": tensor for group, tensors in groups.items() for name, tensor in tensors.items()}

    def _restore(self, state: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> None:
        groups: dict[str, dict[str, Tensor]] = {}
        for key, tensor in tensors.items():
            group, _, name = key.partition("/")
            groups.setdefault(group, {})[name] = tensor.clone()
        for name in _COUNTERS:
            setattr(self, name, state[name])
        self._network.load_state_dict(groups["now"])
        self._best_weights = groups["best"]
        moments = {int(group): each for group, each in groups.items() if group.isdecimal()}
        self._optimiser.load_state_dict(self._optimiser.state_dict() | {"state": moments})
        self._optimiser.param_groups[0]["lr"] = state["rate"]
        self._rng.bit_generator.state = state["rng"]
        torch.set_rng_state(groups["rng"]["cpu"])
        if self._options.device != "cpu":
            torch.cuda.set_rng_state(groups["rng"]["cuda"], self._options.device)


def packed(tensors: Mapping[str, Tensor]) -> bytes:
    """As safetensors, which refuses tensors that share memory."""
    copies = {name: tensor.detach().to("cpu", copy=True).contiguous() for name, tensor in tensors.items()}
    return safetensors.torch.save(copies)


unpacked = safetensors.torch.load
