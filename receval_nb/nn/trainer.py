"""The training loop that all neural models share, and its checkpoints."""

import copy
import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from receval_nb.common.errors import InputError
from receval_nb.protocols.interface import Checkpoint, OnEpoch

_COUNTERS = ("epoch", "step", "best_epoch", "curve", "losses")


class Epoch(NamedTuple):
    """One epoch of training: its number of `steps`, and a function `walk` that yields each step's loss.

    A step's loss comes in pieces that add up to it, and that are computed one at a time to save memory. A piece is a
    tensor, or a mapping from the names of losses to tensors.
    """

    steps: int
    walk: Callable[[], Iterator[Iterable[Tensor | Mapping[str, Tensor]]]]


class Options(Protocol):
    learning_rate: float
    anneal: bool
    rate_drop: float
    weight_decay: float
    clip: float
    epochs: int
    patience: int
    validate_every: int
    runs_on: torch.device

    @property
    def label(self) -> str: ...


class Trainer:
    """AdamW trains until `patience` epochs in a row bring no gain on validation, and the best weights are restored.

    The learning rate falls in a line to zero with `anneal`, or by the share `rate_drop` after each validation without
    a gain. `rng` is the generator that `losses` draws from.
    """

    def __init__(self, options: Options, network: nn.Module, losses: Epoch, rng: np.random.Generator) -> None:
        self._options = options
        self._network = network
        self._objective = losses
        self._rng = rng
        self._optimiser = torch.optim.AdamW(
            network.parameters(), options.learning_rate, weight_decay=options.weight_decay, fused=True
        )
        self._best_weights: Mapping[str, Tensor] = {}
        self.epoch = self.step = self.best_epoch = 0
        #: Each validation's epoch and value.
        self.curve: list[tuple[int, float]] = []
        #: Each named loss's mean over the steps, epoch by epoch.
        self.losses: dict[str, list[float]] = {}

    def run(
        self, validate: Callable[[], float], checkpoint: Checkpoint | None, on_epoch: OnEpoch | None = None
    ) -> None:
        options = self._options
        if checkpoint and (stored := checkpoint.read()):
            self._restore(stored[0], unpacked(stored[1]))
        while self.epoch < options.epochs and not self._has_stalled:
            self._train_epoch()
            # Counted back from the last epoch, so that it is always validated.
            if (options.epochs - self.epoch) % options.validate_every == 0:
                self._network.eval()
                self._note(validate())
            if checkpoint:
                checkpoint.write(self._state(), packed(self._tensors()))
            if on_epoch:
                on_epoch(self.epoch, {name: means[-1] for name, means in self.losses.items()})
        self._network.load_state_dict(self._best_weights)
        self._network.eval()  # also drops whatever the network computed from the last epoch's weights

    def first_steps(self) -> bytes:
        """Take the first two steps of training, and return the weights and the losses that they give."""
        self._network.train()
        sums: dict[str, Tensor] = {}
        steps = (pieces for _ in range(2) for pieces in self._objective.walk())  # an epoch may be one step
        for pieces in itertools.islice(steps, 2):
            self._train_step(pieces, sums)
        return packed({**self._network.state_dict(), **{f"loss/{name}": loss for name, loss in sums.items()}})

    @property
    def was_cut_short(self) -> bool:
        """Whether training reached its limit of epochs before early stopping ended it.

        Always False with `anneal`, where the learning rate is meant to reach zero at that limit.
        """
        return not self._options.anneal and not self._has_stalled

    @property
    def _has_stalled(self) -> bool:
        return bool(self.curve) and self.curve[-1][0] - self.best_epoch >= self._options.patience

    def _note(self, value: float) -> None:
        if all(value > earlier for _, earlier in self.curve):
            self.best_epoch = self.epoch
            self._best_weights = copy.deepcopy(self._network.state_dict())
        else:
            self._optimiser.param_groups[0]["lr"] *= 1 - self._options.rate_drop
        self.curve.append((self.epoch, value))

    def _train_epoch(self) -> None:
        self.epoch += 1
        self._network.train()
        sums: dict[str, Tensor] = {}
        for pieces in self._objective.walk():
            self._train_step(pieces, sums)
        self._note_losses(sums)

    def _train_step(self, pieces: Iterable[Tensor | Mapping[str, Tensor]], sums: dict[str, Tensor]) -> None:
        """Take one step, and add its named losses to `sums`."""
        options = self._options
        self._optimiser.zero_grad()
        for piece in pieces:
            named = piece if isinstance(piece, Mapping) else {"loss": piece}
            functools.reduce(torch.add, named.values()).backward()
            sums |= {name: loss.detach() + sums.get(name, 0) for name, loss in named.items()}
        if options.anneal:
            left = 1 - self.step / (options.epochs * self._objective.steps)
            self._optimiser.param_groups[0]["lr"] = options.learning_rate * left
        if options.clip:
            nn.utils.clip_grad_norm_(self._network.parameters(), options.clip, foreach=True)
        self._optimiser.step()
        self.step += 1

    def _note_losses(self, sums: Mapping[str, Tensor]) -> None:
        """Record the epoch's mean losses, and raise if one is not finite.

        Losses are read only once per epoch, since reading one makes the CPU wait for the GPU.
        """
        for name, total in sums.items():
            if not math.isfinite(mean := total.item() / self._objective.steps):
                raise InputError(
                    f"{self._options.label} diverged in epoch {self.epoch}: its loss is {mean}. "
                    f"Lower learning_rate from {self._options.learning_rate:g}."
                )
            self.losses.setdefault(name, [0.0] * (self.epoch - 1)).append(mean)

    def _state(self) -> dict[str, Any]:
        counters = {name: getattr(self, name) for name in _COUNTERS}
        return counters | {"rate": self._optimiser.param_groups[0]["lr"], "rng": self._rng.bit_generator.state}

    def _tensors(self) -> dict[str, Tensor]:
        generators = {"cpu": torch.get_rng_state()}
        if self._options.runs_on.type == "cuda":
            generators["cuda"] = torch.cuda.get_rng_state(self._options.runs_on)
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
        self._best_weights = groups.get("best", {})
        moments = {int(group): each for group, each in groups.items() if group.isdecimal()}
        self._optimiser.load_state_dict(self._optimiser.state_dict() | {"state": moments})
        self._optimiser.param_groups[0]["lr"] = state["rate"]
        self._rng.bit_generator.state = state["rng"]
        torch.set_rng_state(groups["rng"]["cpu"])
        if self._options.runs_on.type == "cuda" and "cuda" in groups["rng"]:
            torch.cuda.set_rng_state(groups["rng"]["cuda"], self._options.runs_on)


def packed(tensors: Mapping[str, Tensor]) -> bytes:
    """Serialise tensors as safetensors. They are copied first, since that format refuses tensors that share memory."""
    copies = {name: tensor.detach().to("cpu", copy=True).contiguous() for name, tensor in tensors.items()}
    return safetensors.torch.save(copies)


unpacked = safetensors.torch.load
