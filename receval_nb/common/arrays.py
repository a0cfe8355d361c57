"""Rows of unequal length, and other array tools."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Array = NDArray[Any]


@dataclass(frozen=True, eq=False, repr=False)
class Ragged:
    """Rows of unequal length: row `i` is `values[start[i]:stop[i]]`. Rows may share values.

    >>> rows = Ragged.from_lengths(np.array([4, 5, 6, 7]), np.array([3, 0, 1]))
    >>> rows[0].tolist(), rows.owners.tolist()
    ([4, 5, 6], [0, 0, 0, 2])
    >>> rows.tail(2).padded(9).tolist()
    [[5, 6], [9, 9], [9, 7]]
    """

    values: Array
    start: Array
    stop: Array

    def __post_init__(self) -> None:
        freeze(self)

    @classmethod
    def from_lengths(cls, values: Array, lengths: Array) -> "Ragged":
        """The values, cut into rows of these lengths."""
        stop = np.cumsum(lengths, dtype=np.int64)
        return cls(values, stop - lengths, stop)

    @classmethod
    def from_pairs(cls, owners: Array, values: Array, n_rows: int) -> "Ragged":
        """Group `values` by their row in `owners`, sorted and without repeats. Values must not be negative."""
        width = int(values.max(initial=0)) + 1
        keys = distinct(pair_keys(owners, values, width))
        return cls.from_lengths((keys % width).astype(np.int32), np.bincount(keys // width, minlength=n_rows))

    def __len__(self) -> int:
        return len(self.start)

    def __repr__(self) -> str:
        return f"<Ragged: {len(self):,} rows, {self.lengths.sum():,} values>"

    def __getitem__(self, row: int) -> Array:
        return self.values[self.start[row] : self.stop[row]]

    @property
    def lengths(self) -> Array:
        return self.stop - self.start

    @property
    def flat(self) -> Array:
        """All rows, one after another."""
        return self.values[ranges(self.start, self.stop)]

    @property
    def owners(self) -> Array:
        """The row of each entry of `flat`."""
        return np.repeat(np.arange(len(self)), self.lengths)

    @property
    def ages(self) -> Array:
        """For each entry of `flat`, how many come after it in its row."""
        return np.repeat(self.stop, self.lengths) - 1 - ranges(self.start, self.stop)

    def select(self, rows: Array | slice) -> "Ragged":
        """The chosen rows, still sharing all values."""
        return Ragged(self.values, self.start[rows], self.stop[rows])

    def take(self, rows: Array | slice) -> "Ragged":
        """A copy that holds the chosen rows and nothing else."""
        chosen = self.select(rows)
        return Ragged.from_lengths(chosen.flat, chosen.lengths)

    def of_marked(self, is_marked: Array) -> "Ragged":
        """Return the rows with only those of their shared `values` that are marked."""
        before = np.concatenate([[0], np.cumsum(is_marked)])
        return Ragged(self.values[is_marked], before[self.start], before[self.stop])

    def followed_by(self, other: "Ragged") -> "Ragged":
        """Return a copy in which each row is extended by the same row of `other`."""
        lengths = self.lengths + other.lengths
        values = np.empty(lengths.sum(), dtype=np.promote_types(self.values.dtype, other.values.dtype))
        stop = np.cumsum(lengths, dtype=np.int64)
        values[ranges(stop - lengths, stop - other.lengths)] = self.flat
        values[ranges(stop - other.lengths, stop)] = other.flat
        return Ragged(values, stop - lengths, stop)

    def tail(self, length: int | None) -> "Ragged":
        """The last `length` values of each row; all of them for None."""
        if length is None:
            return self
        return Ragged(self.values, np.maximum(self.start, self.stop - length), self.stop)

    def trimmed(self) -> "Ragged":
        """The same rows, without the values that no row uses. Shared values stay shared."""
        size = len(self.values) + 1
        depth = np.cumsum(np.bincount(self.start, minlength=size) - np.bincount(self.stop, minlength=size))
        used = depth[:-1] > 0
        before = np.concatenate([[0], np.cumsum(used)])
        return Ragged(self.values[used], before[self.start], before[self.stop])

    def padded(self, fill: int) -> Array:
        """A matrix at least one column wide, with `fill` on the left of short rows."""
        width = int(self.lengths.max(initial=1))
        matrix = np.full((len(self), width), fill, dtype=np.int64)
        matrix[np.arange(width) >= (width - self.lengths)[:, None]] = self.flat
        return matrix


def freeze(record: Any) -> None:
    """Make a dataclass's arrays read-only, so that one model cannot change what the next one sees."""
    for field in fields(record):
        value = getattr(record, field.name)
        arrays = value.values() if isinstance(value, dict) else [value]
        for array in (value.data, value.indices, value.indptr) if sparse.issparse(value) else arrays:
            if isinstance(array, np.ndarray):
                array.flags.writeable = False


def ranges(start: Array, stop: Array) -> Array:
    """`arange(start[i], stop[i])` for each `i`, joined."""
    lengths = stop - start
    return np.arange(lengths.sum()) + np.repeat(stop - np.cumsum(lengths), lengths)


def pair_keys(first: Array, second: Array, width: int) -> Array:
    """Encode each pair as one integer that sorts as the pairs do. `second` must be less than `width`."""
    return first.astype(np.int64) * width + second


def changes(*columns: Array) -> Array:
    """True for the first row, and for each row that differs from the one before it."""
    changed = np.zeros(len(columns[0]), dtype=bool)
    changed[:1] = True
    for column in columns:
        changed[1:] |= column[1:] != column[:-1]
    return changed


def run_starts(*columns: Array) -> Array:
    """For each row, the index at which its run of equal rows starts."""
    return np.maximum.accumulate(np.where(changes(*columns), np.arange(len(columns[0])), 0))


def distinct(values: Array) -> Array:
    """The distinct values in ascending order. On millions of integers, sorting beats `np.unique`'s hashing."""
    ordered = np.sort(values, axis=None)
    return ordered[changes(ordered)]


def contains(ordered: Array, values: Array) -> Array:
    """Whether each value is in a sorted array."""
    if not len(ordered):
        return np.zeros(values.shape, dtype=bool)
    return ordered[np.searchsorted(ordered, values).clip(max=len(ordered) - 1)] == values


def count_matrix(rows: Array, columns: Array, shape: tuple[int, int], weights: Array | None = None) -> sparse.csr_array:
    """How often each (row, column) pair occurs; or the sum of its weights."""
    # With two types of index, each product would first convert the whole of the other matrix.
    places = np.asarray(rows, np.int32), np.asarray(columns, np.int32)
    return sparse.csr_array((np.ones(len(rows)) if weights is None else weights, places), shape=shape)


def blocks(length: int, size: int) -> Iterator[slice]:
    for start in range(0, length, max(size, 1)):
        yield slice(start, min(start + max(size, 1), length))


def scramble(*columns: Array | int) -> Array:
    """Hash the inputs element by element into pseudo-random 64-bit integers, with SplitMix64's mixer."""
    state = np.zeros(1, dtype=np.uint64)
    for column in columns:
        state = state + np.asarray(column).astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
            state ^= state >> np.uint64(shift)
            state *= np.uint64(factor)
        state ^= state >> np.uint64(31)
    return state
