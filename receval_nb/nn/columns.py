"""The vectors that `columns=[...]` adds to a network's events."""

from collections.abc import Callable, Collection, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from receval_nb.common.arrays import Array
from receval_nb.common.errors import InputError, suggest
from receval_nb.nn.batches import as_tensor
from receval_nb.protocols.inputs import Train

#: A column of numbers is cut into at most this many bins, which hold about as many training values each.
_BINS = 16


class ColumnVectors(nn.Module):
    """A table of vectors for each column. A value that is missing, or a category that training lacks, has zeros."""

    def __init__(self, names: Sequence[str], train: Train, width: int, std: float) -> None:
        super().__init__()
        self.names = list(names)
        #: Whether the network has asked for these vectors.
        self.is_used = False
        #: For each column of numbers, the lowest training value of each bin.
        self._bins = {
            name: _bins(_training_values(train, name)) for name in names if name not in train.column_categories
        }
        sizes = [len(self._bins[name] if name in self._bins else train.column_categories[name]) for name in names]
        self.tables = nn.ModuleList(_table(size, width, std) for size in sizes)

    def forward(self, values_of: Callable[[str], Array]) -> Tensor:
        """Return the sum of the columns' vectors (T, D), given a function from a column's name to its values (T,)."""
        self.is_used = True
        device = next(self.parameters()).device
        rows = (as_tensor(self._rows(name, values_of(name)), device) for name in self.names)
        return torch.stack([table(own) for table, own in zip(self.tables, rows, strict=True)]).sum(0)

    def _rows(self, name: str, values: Array) -> Array:
        if (bins := self._bins.get(name)) is None:
            return values
        return np.where(np.isnan(values), len(bins), (np.searchsorted(bins, values, side="right") - 1).clip(0))


def require_columns(model: str, names: Sequence[str], available: Collection[str]) -> None:
    for name in names:
        if name not in available:
            hint = suggest(name, available) if available else ""
            raise InputError(
                f"{model} reads the column {name!r}, which this split does not give to models. Name it in "
                f"event_columns or user_columns of rv.read_log; or, for a click row's own value, in row_columns. "
                f"{hint}".strip()
            )


def _training_values(train: Train, name: str) -> Array:
    if name in train.user_columns:
        return train.user_columns[name][np.unique(train.users)]
    is_of_rows = train.rows is not None and name in train.rows.row_columns
    return train.rows.row_columns[name] if train.rows and is_of_rows else train.event_columns[name]


def _bins(values: Array) -> Array:
    given = values[~np.isnan(values)]
    if len(distinct := np.unique(given)) <= _BINS:
        return distinct
    return np.unique(np.quantile(given, np.arange(_BINS) / _BINS, method="inverted_cdf"))


def _table(size: int, width: int, std: float) -> nn.Embedding:
    weight = torch.cat([std * torch.randn(size, width), torch.zeros(1, width)])
    return nn.Embedding(size + 1, width, padding_idx=size, _weight=weight)
