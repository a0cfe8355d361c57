"""A plain torch module as a next-item model."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from receval_nb.common.arrays import Array
from receval_nb.common.errors import InputError, require_choice
from receval_nb.nn.batches import Batch, as_tensor, left_padded
from receval_nb.nn.columns import require_columns
from receval_nb.nn.encodings import argument_names, if_named
from receval_nb.nn.layers import Dropout, Network, OwnLosses, embedding
from receval_nb.nn.ranker import Ranker
from receval_nb.protocols.inputs import Train
from receval_nb.protocols.interface import ModelInfo


@dataclass(kw_only=True)
class NextItemModel(Ranker):
    """`NextItemModel(Mine, epochs=20)` trains the module class `Mine` as the built-in networks are trained.

    `Mine(width)` has `forward(x, mask)`. `x` is (B, L, width), oldest first and padded on the right, and `mask` (B, L)
    is True on events. It returns (B, L, width), where each position's vector scores the item that follows it.
    With `windows="prefixes"`, L is `length`, the padding is on the left, and only the last position is read.
    If `forward` names `times`, it also gets each event's time (B, L), as int64 and with 0 in the padding.
    If it names a column of the events or the users, it gets that too, as (B, L) numbers or numbers of categories.
    A constructor that names `categories` gets, for each column of categories, the size of a table for it.
    It may also return a pair: the vectors, and a dict of named losses that are added in training.
    `Mine` gets any option of the model that its constructor names, such as `length`, and its own from this call.
    """

    module: Any
    module_options: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def sorted_options(cls, *arguments: Any, **given: Any) -> dict[str, Any]:
        module = arguments[0] if len(arguments) == 1 else None
        if not isinstance(module, type) or not issubclass(module, nn.Module):
            raise InputError("Give the class of your torch module, not an instance: rv.nn.NextItemModel(Mine).")
        shared = [each.name for each in fields(Ranker) if each.init and each.name != "encoding_options"]
        for name in given:
            require_choice(
                f"An option of {module.__name__}", name, list(dict.fromkeys([*shared, *argument_names(module)]))
            )
        own = {name: value for name, value in given.items() if name not in shared}
        common = {name: value for name, value in given.items() if name in shared}
        return super().sorted_options(module=module, module_options=own, **common)

    @property
    def label(self) -> str:
        return self.module.__name__

    @property
    def model_info(self) -> ModelInfo:
        """What the module's class states as its `model_info`, if anything."""
        return getattr(self.module, "model_info", ModelInfo())

    @property
    def reads_times(self) -> bool:
        return "times" in argument_names(self.module.forward)

    @property
    def stated(self) -> dict[str, Any]:
        """The options that it was called with, and any that was assigned since: its own or the module's."""
        assigned = self._assigned()
        module_options = assigned.pop("module_options", {})
        return self._called_with[1] | dict(module_options) | assigned

    def cache_key(self) -> object:
        """Return the options, and the module's own `cache_key()` if it has one."""
        if inspect.isfunction(inspect.getattr_static(self.module, "cache_key", None)):
            raise InputError(f"{self.label}.cache_key is called before the module is made. Make it a @staticmethod.")
        return [super().cache_key(), getattr(self.module, "cache_key", list)()]

    def build(self, train: Train) -> Network:
        shared = {
            each.name: getattr(self, each.name) for each in fields(Ranker) if each.name in argument_names(self.module)
        }
        if "categories" in argument_names(self.module):
            shared["categories"] = {name: len(known) + 1 for name, known in train.column_categories.items()}
        options = {**shared, **self.module_options}
        try:
            inspect.signature(self.module).bind(**options)
        except TypeError as error:
            raise InputError(
                f"{self.label} cannot be made: {error}. Call its width `width`, and give the rest to NextItemModel."
            ) from None
        return _Padded(self.module(**options), self, train)


class _Padded(Network):
    def __init__(self, module: nn.Module, options: Ranker, train: Train) -> None:
        super().__init__()
        self.module = module
        self.items = embedding(train.n_items, options.width)
        self.dropout = Dropout(options.dropout)
        self.scale = options.width**0.5
        arguments = list(inspect.signature(module.forward).parameters.values())[2:]
        available = [*train.event_columns, *train.user_columns]
        needed = [
            each.name
            for each in arguments
            if each.default is each.empty and each.name in argument_names(module.forward)
        ]
        require_columns(type(module).__name__, [name for name in needed if name != "times"], available)
        #: The columns that the module's `forward` names.
        self.named_columns = [each.name for each in arguments if each.name in available]
        self.length = options.length if options.trains_on_prefixes else None

    def forward(self, batch: Batch) -> Tensor:
        return self._vectors_and_losses(batch)[0]

    def step(self, batch: Batch) -> tuple[Tensor, slice, Tensor, OwnLosses]:
        vectors, losses = self._vectors_and_losses(batch)
        return vectors, slice(None), self.item_vectors(), losses

    def _vectors_and_losses(self, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        x = self.dropout(self.with_columns(self.items(batch.tensor(batch.items)), batch) * self.scale)
        if not self.length:
            return self._by_length(x, batch)
        padded, mask = left_padded(x, batch, self.length)
        vectors, losses = self._through_module(padded, mask, batch, slice(None))
        return vectors[mask], losses

    def _by_length(self, x: Tensor, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        """Windows of like length go through the module together, so that little work goes to padding."""
        losses: dict[str, Tensor] = {}
        sizes = np.log2(batch.lengths.clip(4) - 1) // 1.5
        events, outputs = [], []
        for size in np.unique(sizes):
            lengths = batch.lengths[sizes == size]
            mask = batch.tensor(np.arange(lengths.max()) < lengths[:, None])
            events.append(np.flatnonzero(sizes[batch.window] == size))
            padded = x.new_zeros(*mask.shape, x.shape[1])
            padded[mask] = x.index_select(0, batch.tensor(events[-1]))
            vectors, own = self._through_module(padded, mask, batch, events[-1])
            outputs.append(vectors[mask])
            losses |= {name: losses.get(name, 0) + loss * len(lengths) / len(sizes) for name, loss in own.items()}
        return torch.cat(outputs).index_select(0, batch.tensor(np.argsort(np.concatenate(events)))), losses

    def _through_module(
        self, given: Tensor, mask: Tensor, batch: Batch, events: Array | slice
    ) -> tuple[Tensor, dict[str, Tensor]]:
        def padded(values: Array) -> Tensor:
            own = as_tensor(values[events], mask.device)
            return torch.zeros_like(mask, dtype=own.dtype).masked_scatter(mask, own)

        columns = {name: padded(batch.columns[name]) for name in self.named_columns}
        output = self.module(given, mask, **if_named(self.module.forward, times=lambda: padded(batch.times)), **columns)
        has_losses = isinstance(output, tuple) and len(output) == 2 and isinstance(output[1], Mapping)
        output, losses = output if has_losses else (output, {})
        if not isinstance(output, Tensor) or output.shape != given.shape:
            found = f"the shape {tuple(output.shape)}" if isinstance(output, Tensor) else f"a {type(output).__name__}"
            name = type(self.module).__name__
            raise InputError(f"{name} returned {found}. Return a vector for each position: {tuple(given.shape)}.")
        return output, dict(losses)
