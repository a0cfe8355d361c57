"""A vector of features for each item, such as the embedding of its text."""

import io
import os
import zipfile
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from receval_nb.common.arrays import Array
from receval_nb.common.errors import InputError, examples
from receval_nb.common.words import count, share
from receval_nb.datasets.dataset import Dataset, matched_items
from receval_nb.io.columns import Role, is_usual
from receval_nb.io.files import FAULTS, PathLike, content_hash
from receval_nb.io.formats import read_table
from receval_nb.io.list_cells import entries
from receval_nb.io.sources import check_zip
from receval_nb.io.table import InputTable
from receval_nb.io.table_spec import described, is_described, single_file

#: Features are held as a dense matrix, so a sparse one may have this many cells at most.
_MOST_CELLS = 500_000_000


def add_features(data: Dataset, given: Any, encoding: str | None = None) -> Dataset:
    """Return the dataset with a feature vector for each item. Items that `given` lacks get zeros.

    `given` is a frame, Series or dict by item id, a pair of ids and a matrix, or a table with a column of items.
    """
    table = read_table(described(_as_table(given), encoding=encoding), {"item": Role()})
    ids = table.ids("item")
    table.refuse(ids.duplicated(), "item", "the item already has features", "Give each item one row.")
    items = matched_items(data, pd.Index(ids), table.name)
    matrix = _matrix(table)
    table.refuse(
        ~np.isfinite(matrix).all(axis=1), "item", "a feature is not a finite number", "Correct it, or remove the row."
    )
    features = np.zeros((len(data.item_ids), matrix.shape[1]), dtype=np.float32)
    features[items[items >= 0]] = matrix[items >= 0]
    note = f"Items have {count(matrix.shape[1], 'feature')}."
    if leftovers := [name for name in table.leftovers() if name in table.header]:
        note += f" The row numbers in {examples(leftovers)} are no feature."
    if missing := len(features) - int((items >= 0).sum()):
        note += f" {share(missing, len(features), 'item')} have no row, and get zeros."
    source = table.source if table.source.md5 else replace(table.source, sha256=content_hash(list(ids), matrix))
    return replace(data, item_features=features, origin=data.origin.adding(sources=[source], notes=[note]))


def _as_table(given: Any) -> Any:
    is_matrix = isinstance(given, np.ndarray) or sparse.issparse(given) or hasattr(given, "detach")
    if is_matrix or (isinstance(given, str | os.PathLike) and str(given).lower().endswith(".npy")):
        raise InputError("A matrix alone does not say which row is which item. Give item_features=(ids, matrix).")
    if isinstance(given, str | os.PathLike) and str(given).lower().endswith(".npz"):
        given = _read_npz(given)
    if isinstance(given, Mapping) and not is_described(given):
        given = pd.Series(list(given.values()), index=pd.Index(list(given), name="item"), dtype=object)
    if isinstance(given, pd.Series):
        given = given.map(lambda vector: _as_array(vector).ravel()).to_frame("vector")
        given = given if given.index.equals(pd.RangeIndex(len(given))) else given.rename_axis("item")
    if isinstance(given, tuple | list) and len(given) == 2 and not isinstance(given[0], str | os.PathLike):
        ids, matrix = list(_as_array(given[0]) if hasattr(given[0], "detach") else given[0]), _as_array(given[1])
        if matrix.ndim != 2 or len(matrix) != len(ids):
            raise InputError(
                f"There are {count(len(ids), 'id')} and a matrix of shape {matrix.shape}. Give a row for each."
            )
        return pd.DataFrame(matrix, index=pd.Index(ids, name="item"))
    if isinstance(given, pd.DataFrame) and not any(is_usual(name, "item") for name in given.columns):
        if isinstance(given.index, pd.RangeIndex) and given.index.name is None:
            if "index" in given.columns:
                raise InputError(
                    "If the features' column 'index' holds the item ids, pass rv.columns(frame, item='index')."
                )
            raise InputError(
                "The features' rows are only numbered. Index them by item id; or, if those numbers are the ids, pass "
                "frame.rename_axis('item')."
            )
        return given.rename_axis("item")
    return given


def _as_array(given: Any) -> Array:
    if hasattr(given, "detach"):  # a tensor, on any device
        tensor = given.detach().cpu().to_dense()
        return (tensor.float() if tensor.is_floating_point() else tensor).numpy()
    if not sparse.issparse(given):
        try:
            return np.asarray(given)
        except ValueError:
            raise InputError("The features' vectors have different widths. Make them equal.") from None
    if np.prod(given.shape) > _MOST_CELLS:
        raise InputError(
            f"A sparse matrix of shape {given.shape} is too large to hold densely. Reduce its width, as with "
            "scikit-learn's TruncatedSVD, or pass its entries as attributes."
        )
    return given.astype(np.float32).toarray()


def _read_npz(path: PathLike) -> list[Array]:
    file = single_file(path)
    raw = file.read(text=False)
    try:
        check_zip(file, raw)
        with np.load(io.BytesIO(raw)) as archive:
            return sorted(archive.values(), key=np.ndim) if len(archive) == 2 else [archive["ids"], archive["features"]]
    except InputError:
        raise
    except (*FAULTS, zipfile.BadZipFile, EOFError, MemoryError) as error:
        remedy = "Save it with np.savez(file, ids=np.array(ids, dtype=str), features=matrix)."
        raise InputError(f"{path} does not hold ids and their features ({error}). {remedy}") from None


def _matrix(table: InputTable) -> Array:
    """Return the feature matrix: the columns beside the item's or, if there is just one, the lists in its cells."""
    others = table.others.drop(columns=table.leftovers())
    if not len(others.columns):
        raise InputError(f"{table.name} has only the items. Add a column for each feature.")
    first = table.other(others.columns[0], "feature")
    if len(others.columns) == 1 and (lists := entries(first, "feature", spaces=None)) is not None:
        widths = lists.map(len)
        table.refuse(
            widths != widths.iloc[0], "item", "the vector's width differs from the first one's", "Make them equal."
        )
        flat = replace(first, frame=lists.explode().infer_objects().to_frame("feature"))
        return flat.numbers("feature").reshape(len(lists), -1).astype(np.float32)
    if all(each.kind in "iufb" for each in others.dtypes):
        return others.to_numpy(np.float32, na_value=np.nan)
    return np.column_stack([_feature(table, name) for name in others.columns])


def _feature(table: InputTable, name: str) -> Array:
    try:
        return table.other(name, "feature").numbers("feature").astype(np.float32)
    except InputError as error:
        raise InputError(f"{error} If the column {name!r} is not a feature, remove it.") from None
