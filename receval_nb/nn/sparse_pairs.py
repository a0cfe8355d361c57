"""Attention over a sparse list of (row, column) pairs, without a vector for each pair."""

from functools import cached_property
from typing import Any

import numba
import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import embedding_bag

from receval_nb.common.arrays import Array, blocks
from receval_nb.nn.batches import as_tensor

#: Off the CPU, the pairs' vectors are gathered in blocks of at most this many numbers: 64 MB in float32.
_CELLS = 1 << 24


class Pairs:
    """P (row, column) pairs, sorted by row. The operations `dots` and `sums` each compute the other's gradient."""

    def __init__(self, rows: Array, columns: Array, shape: tuple[int, int], device: torch.device) -> None:
        starts = np.searchsorted(rows, np.arange(shape[0] + 1))
        self._places = sparse.csr_array((np.arange(len(rows)), columns, starts), shape)
        self._device = device
        self._starts = as_tensor(starts[:-1], device)
        self.rows = as_tensor(rows, device)
        self.columns = as_tensor(columns, device)

    def dots(self, by_row: Tensor, by_column: Tensor) -> Tensor:
        """(P,) The product of each pair's two vectors."""
        return _Dots.apply(by_row, by_column, self)

    def sums(self, weights: Tensor, by_column: Tensor) -> Tensor:
        """(rows, D) For each row, the sum of its pairs' column vectors, times their weights (P,)."""
        return _Sums.apply(weights, by_column, self)

    def _dots(self, by_row: Tensor, by_column: Tensor) -> Tensor:
        if by_row.device.type != "cpu":
            return _dots_in_blocks(self.rows, self.columns, by_row, by_column)
        arrays = (each.detach().contiguous().numpy() for each in (self.rows, self.columns, by_row, by_column))
        return torch.from_numpy(_dots_on_host(*arrays))

    def _sums(self, weights: Tensor, by_column: Tensor) -> Tensor:
        return _bags(self.columns, self._starts, weights, by_column)

    def _column_sums(self, weights: Tensor, by_row: Tensor) -> Tensor:
        rows, starts, order = self._turned
        return _bags(rows, starts, weights.index_select(0, order), by_row)

    @cached_property
    def _turned(self) -> list[Tensor]:
        turned = self._places.tocsc()
        return [as_tensor(each, self._device) for each in (turned.indices, turned.indptr[:-1], turned.data)]


def _dots_in_blocks(rows: Tensor, columns: Tensor, by_row: Tensor, by_column: Tensor) -> Tensor:
    """Compute the pairs' dot products in blocks. All at once, a batch of a dense friend graph would take gigabytes."""
    dots = by_row.new_empty(len(rows))
    for block in blocks(len(rows), _CELLS // by_row.shape[1]):
        dots[block] = (by_row.index_select(0, rows[block]) * by_column.index_select(0, columns[block])).sum(1)
    return dots


@numba.njit(fastmath={"reassoc", "contract"})
def _dots_on_host(rows: Array, columns: Array, by_row: Array, by_column: Array) -> Array:
    dots = np.empty(len(rows), by_row.dtype)
    for pair in range(len(rows)):
        left, right, total = by_row[rows[pair]], by_column[columns[pair]], by_row.dtype.type(0)
        for place in range(len(left)):
            total += left[place] * right[place]
        dots[pair] = total
    return dots


def _bags(members: Tensor, starts: Tensor, weights: Tensor, vectors: Tensor) -> Tensor:
    return embedding_bag(members, vectors.detach().contiguous(), starts, mode="sum", per_sample_weights=weights)


class _Dots(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, by_row: Tensor, by_column: Tensor, pairs: Pairs) -> Tensor:
        ctx.pairs = pairs
        ctx.save_for_backward(by_row, by_column)
        return pairs._dots(by_row, by_column)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        by_row, by_column = ctx.saved_tensors
        gradient = gradient.contiguous()
        return ctx.pairs._sums(gradient, by_column), ctx.pairs._column_sums(gradient, by_row), None


class _Sums(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, weights: Tensor, by_column: Tensor, pairs: Pairs) -> Tensor:
        ctx.pairs = pairs
        ctx.save_for_backward(weights, by_column)
        return pairs._sums(weights.detach(), by_column)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        weights, by_column = ctx.saved_tensors
        return (
            ctx.pairs._dots(gradient.contiguous(), by_column),
            ctx.pairs._column_sums(weights.detach(), gradient),
            None,
        )
