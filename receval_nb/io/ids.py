"""Columns of text ids in which each distinct id is held, checked and looked up once."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from receval_nb.common.arrays import Array

#: What pandas 3 calls "str": text held by Arrow, with NaN for a missing value. In pandas 2, "str" would write "nan".
TEXT = pd.StringDtype("pyarrow_numpy") if pd.__version__.startswith("2.2.") else pd.StringDtype("pyarrow", np.nan)
_SAMPLE = 1000


class Coded(NamedTuple):
    """Row `i` has the id `ids[codes[i]]`.

    >>> coded = Coded.of(pd.Series(["b", "a", "b"])).ordered()
    >>> coded.codes.tolist(), coded.ids.tolist(), coded.places(pd.Index(["b"])).tolist()
    ([1, 0, 1], ['a', 'b'], [0, -1, 0])
    """

    codes: Array
    ids: pd.Index

    @classmethod
    def of(cls, column: pd.Series | pd.Index) -> "Coded":
        """Encode a column. A missing value gets a code like any other id, and the ids keep the column's type."""
        if isinstance(column.dtype, np.dtype) and column.dtype.kind == "i" and len(column) > _SAMPLE:
            values = column.to_numpy()
            if values.min() >= 0 and values.max() < 4 * len(values):  # a table lookup beats hashing
                present = np.zeros(values.max() + 1, dtype=bool)
                present[values] = True
                return cls((np.cumsum(present, dtype=np.int32) - 1)[values], pd.Index(np.flatnonzero(present)))
        if not isinstance(column.dtype, pd.StringDtype):
            return cls(*pd.factorize(column, use_na_sentinel=False))
        text = arrow(column)
        lengths = None
        if len(text) > _SAMPLE and _starts(text[:_SAMPLE]).mean() < 0.25:  # as in rows sorted by user
            starts = np.flatnonzero(_starts(text))
            text, lengths = text.take(starts), np.diff(starts, append=len(text))
        encoded = text.dictionary_encode("encode")
        codes = encoded.indices.to_numpy()
        return cls(
            codes if lengths is None else codes.repeat(lengths), pd.Index(pd.array(encoded.dictionary, dtype=TEXT))
        )

    def ordered(self) -> "Coded":
        order = pc.sort_indices(arrow(self.ids)).to_numpy().astype(np.int64)
        return Coded(np.argsort(order)[self.codes], self.ids[order])

    def take(self, rows: Array) -> "Coded":
        return Coded(self.codes[rows], self.ids)

    def text(self) -> pd.Series:
        return pd.Series(pd.array(arrow(self.ids).take(self.codes), dtype=TEXT))

    def places(self, among: pd.Series | pd.Index) -> Array:
        return places(self.ids, among)[self.codes]


def _starts(text: pa.Array) -> Array:
    return np.append(True, pc.not_equal(text[1:], text[:-1]).fill_null(True).to_numpy(zero_copy_only=False))


def places(ids: pd.Series | pd.Index, among: pd.Series | pd.Index) -> Array:
    """Return the first position of each id in `among`, or -1. Arrow does this without making Python strings."""
    return pc.index_in(arrow(ids), arrow(among)).fill_null(-1).to_numpy()


def arrow(text: pd.Series | pd.Index) -> pa.Array:
    array = pa.array(text, pa.large_string())
    if isinstance(array, pa.ChunkedArray):
        return array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    return array


def hashable(column: pd.Series | pd.Index) -> list[Array | memoryview]:
    """Return a column as `content_hash` takes it: its numbers, or the lengths and the bytes of its text."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iufb":
        return [column.to_numpy()]
    text = arrow(column.astype(TEXT)).fill_null("")
    ends = np.frombuffer(text.buffers()[1], np.int64)[text.offset : text.offset + len(text) + 1]
    return [np.diff(ends).astype(np.int32).data, memoryview(text.buffers()[2])[ends[0] : ends[-1]]]
