"""A plain torch module as a next-item model."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from receval_nb.common.errors import InputError, require_choice
from receval_nb.nn.batches import Batch
from receval_nb.nn.layers import Dropout, Network, embedding
from receval_nb.nn.ranker import Ranker
from receval_nb.protocols.inputs import Train
from receval_nb.protocols.interface import ModelInfo


@dataclass(kw_only=True)
class NextItemModel(Ranker):
    """`NextItemModel(Mine, epochs=20)` trains the module class `Mine` as the built-in networks are trained.

    `Mine(width)` has `forward(x, mask)`. `x` is (B, L, width), oldest first and padded on the right, and `mask` (B, L)
    is True on events. It returns (B, L, width), where each position's vector scores the item that follows it.
    `Mine` gets any option of the model that its constructor names, such as `length`, and its own from this call.
    """

    module: Any
    module_options: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def sorted_options(cls, *arguments: Any, **given: Any) -> dict[str, Any]:
        module = arguments[0] if len(arguments) == 1 else None
        if not isinstance(module, type) or not issubclass(module, nn.Module):
            raise InputError("Give the class of your torch module, not an instance: rv.nn.NextItemModel(Mine).")
        shared = [each.name for each in fields(Ranker) if each.init]
        for name in given:
            require_choice(
                f"An option of {module.__name__}", name, list(dict.fromkeys([*shared, *_argument_names(module)]))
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

    def cache_key(self) -> object:
        """Its options, and what the module's own `cache_key()` returns, if it has one."""
        if inspect.isfunction(inspect.getattr_static(self.module, "cache_key", None)):
            raise InputError(f"{self.label}.cache_key is called before the module is made. Make it a @staticmethod.")
        return [super().cache_key(), getattr(self.module, "cache_key", list)()]

    def build(self, train: Train) -> Network:
        shared = {
            each.name: getattr(self, each.name) for each in fields(Ranker) if each.name in _argument_names(self.module)
        }
        options = {**shared, **self.module_options}
        try:
            inspect.signature(self.module).bind(**options)
        except TypeError as error:
            raise InputError(
                f"{self.label} cannot be made: {error}. Call its width `width`, and give the rest to NextItemModel."
            ) from None
        return _Padded(self.module(**options), self, train)


def _argument_names(module: type) -> list[str]:
    parameters = inspect.signature(module).parameters.values()
    return [each.name for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]


class _Padded(Network):
    def __init__(self, module: nn.Module, options: Ranker, train: Train) -> None:
        super().__init__()
        self.module = module
        self.items = embedding(train.n_items, options.width)
        self.dropout = Dropout(options.dropout)
        self.scale = options.width**0.5

    def forward(self, batch: Batch) -> Tensor:
        """Windows of like length go through the module together, so that little work goes to padding."""
        x = self.dropout(self.items(batch.tensor(batch.items)) * self.scale)
        sizes = np.log2(batch.lengths.clip(4) - 1) // 1.5
        events, outputs = [], []
        for size in np.unique(sizes):
            lengths = batch.lengths[sizes == size]
            mask = batch.tensor(np.arange(lengths.max()) < lengths[:, None])
            events.append(np.flatnonzero(sizes[batch.window] == size))
            padded = x.new_zeros(*mask.shape, x.shape[1])
            padded[mask] = x.index_select(0, batch.tensor(events[-1]))
            outputs.append(self._require_shape(self.module(padded, mask), padded)[mask])
        return torch.cat(outputs).index_select(0, batch.tensor(np.argsort(np.concatenate(events))))

    def _require_shape(self, output: Any, given: Tensor) -> Tensor:
        if not isinstance(output, Tensor) or output.shape != given.shape:
            found = f"the shape {tuple(output.shape)}" if isinstance(output, Tensor) else f"a {type(output).__name__}"
            name = type(self.module).__name__
            raise InputError(f"{name} returned {found}. Return a vector for each position: {tuple(given.shape)}.")
        return output
