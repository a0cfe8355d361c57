"""What is known of items beside their ids: several attributes for each, and a vector of features."""

import io
import os
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from receval_nb.common.arrays import Array, Ragged, distinct
from receval_nb.common.errors import InputError, examples
from receval_nb.common.words import count, share
from receval_nb.datasets.dataset import Dataset, encode
from receval_nb.io.columns import Role, is_usual
from receval_nb.io.files import FAULTS, PathLike, content_hash
from receval_nb.io.formats import read_table
from receval_nb.io.ids import TEXT, places
from receval_nb.io.json_lines import DECODER
from receval_nb.io.list_cells import entries
from receval_nb.io.sources import single_file
from receval_nb.io.table import InputTable
from receval_nb.io.table_spec import Described, described, is_described
from receval_nb.io.text import TextFile

#: A table is refused if it shares under this part of its items, or of the log's if those are fewer.
_LEAST_MATCH = 0.2
#: The flags that end each line of MovieLens 100K's u.item.
_GENRES = (
    "unknown Action Adventure Animation Children's Comedy Crime Documentary Drama Fantasy Film-Noir Horror Musical "
    "Mystery Romance Sci-Fi Thriller War Western"
)
_NO_ATTRIBUTE = ("", "(no genres listed)")


def add_attributes(data: Dataset, given: Any, encoding: str | None = None) -> Dataset:
    """`given` is a table with an item and one or more attributes in each row, or a mapping from item to attributes."""
    if isinstance(given, pd.Series) or (isinstance(given, Mapping) and not is_described(given)):
        given = pd.DataFrame(list(given.items()), columns=["item", "attribute"])
    given = described(given, encoding=encoding)
    table = read_table(given, {"item": Role(), "attribute": Role()}, read_own_layout)
    lists = entries(table, "attribute", spaces=given.lists)
    if lists is None:
        lists = table.text("attribute").str.split("|")
    by_item = pd.Series(lists.to_numpy(), index=table.ids("item").to_numpy()).explode()
    values = replace(table, frame=pd.DataFrame({"attribute": by_item.to_numpy()})).text("attribute")
    data = with_attributes(data, values.set_axis(by_item.index), table.name)
    origin = data.origin.adding(sources=table.sources, columns=filter(None, [table.columns_in_words()]))
    return replace(data, origin=origin)


def with_attributes(data: Dataset, by_item: pd.Series, name: str) -> Dataset:
    """Attach attributes, given as text with an entry for each, indexed by item id."""
    items = _matched_items(data, pd.Index(by_item.index, dtype=TEXT), name)
    kept = (items >= 0) & ~by_item.isin(_NO_ATTRIBUTE).to_numpy()
    if not kept.any():
        raise InputError(f"{name} gives no attribute to any item of the log. Check its column of attributes.")
    codes, ids = encode(by_item[kept])
    attributes = Ragged.from_pairs(items[kept], codes, len(data.item_ids))
    note = f"Items have {count(len(ids), 'different attribute')}."
    if missing := int((attributes.lengths == 0).sum()):
        note += f" {share(missing, len(attributes), 'item')} have none."
    return replace(data, origin=data.origin.adding(notes=[note]), attributes=attributes, attribute_ids=ids)


def read_own_layout(text: TextFile, roles: Mapping[str, Role], given: Described) -> InputTable | None:
    """Read a JSON object of lists, or one of MovieLens's tables without a header. Return None for any other table."""
    if given.chosen:
        return None
    lines = [line for line in text.content.split("\n") if line.strip()]
    rows: list[Any]
    if text.file.matches(r".*\.json") and not re.search(r"\}\s*,?\s*\{", text.content):
        try:
            rows = [(item, "", _as_list(values)) for item, values in DECODER.decode(text.content).items()]
        except (ValueError, AttributeError, RecursionError) as error:
            raise InputError(f"{text.file} must map each item to a list of its attributes ({error}).") from None
    elif all(re.fullmatch(r"\d+::.*::[^:]*", line) for line in lines):
        rows = [(cells[0], "::".join(cells[1:-1]), cells[-1]) for cells in (line.split("::") for line in lines)]
    elif all(re.fullmatch(r"\d+\|.*(\|[01]){19}\s*", line) for line in lines):
        rows = [(*cells[:2], _flagged(cells[-19:])) for cells in (line.strip().split("|") for line in lines)]
    else:
        return None
    frame = pd.DataFrame(rows, columns=["item", "title", "attribute"], index=range(1, len(rows) + 1))
    return InputTable(frame[list(roles)], str(text.file), text.file.source)


def _as_list(values: Any) -> list[Any]:
    if isinstance(values, Mapping):
        raise ValueError("it maps one to an object")
    return values if isinstance(values, list) else values.split("|") if isinstance(values, str) else [values]


def _flagged(flags: list[str]) -> list[str]:
    return [genre for genre, flag in zip(_GENRES.split(), flags, strict=True) if flag == "1"]


def add_features(data: Dataset, given: Any, encoding: str | None = None) -> Dataset:
    """`given` is a frame indexed by item id, a pair of ids and a matrix, or a table with a column of items."""
    table = read_table(described(_as_table(given), encoding=encoding), {"item": Role()})
    ids = table.ids("item")
    table.refuse(ids.duplicated(), "item", "the item already has features", "Give each item one row.")
    items = _matched_items(data, pd.Index(ids), table.name)
    matrix = _matrix(table)
    table.refuse(~np.isfinite(matrix).all(axis=1), "item", "a feature is not finite", "Correct it, or remove the row.")
    features = np.zeros((len(data.item_ids), matrix.shape[1]), dtype=np.float32)
    features[items[items >= 0]] = matrix[items >= 0]
    note = f"Items have {count(matrix.shape[1], 'feature')}."
    if missing := len(features) - int((items >= 0).sum()):
        note += f" {share(missing, len(features), 'item')} have no row, and get zeros."
    source = table.source if table.source.md5 else replace(table.source, sha256=content_hash(list(ids), matrix))
    return replace(data, item_features=features, origin=data.origin.adding(sources=[source], notes=[note]))


def _as_table(given: Any) -> Any:
    is_bare = isinstance(given, np.ndarray) or (isinstance(given, str | os.PathLike) and str(given).endswith(".npy"))
    if is_bare:
        raise InputError("A matrix alone does not say which row is which item. Give item_features=(ids, matrix).")
    if isinstance(given, str | os.PathLike) and str(given).endswith(".npz"):
        given = _read_npz(given)
    if isinstance(given, tuple | list) and len(given) == 2 and not isinstance(given[0], str | os.PathLike):
        ids, matrix = list(given[0]), np.asarray(given[1])
        if matrix.ndim != 2 or len(matrix) != len(ids):
            raise InputError(
                f"There are {count(len(ids), 'id')} and a matrix of shape {matrix.shape}. Give a row for each."
            )
        return pd.DataFrame(matrix, index=pd.Index(ids, name="item"))
    if isinstance(given, pd.DataFrame) and not any(is_usual(name, "item") for name in given.columns):
        if isinstance(given.index, pd.RangeIndex) and given.index.name is None:
            raise InputError(
                "The features' rows are only numbered. Index them by item id; or, if those numbers are the ids, pass "
                "frame.rename_axis('item')."
            )
        return given.rename_axis("item")
    return given


def _read_npz(path: PathLike) -> list[Array]:
    try:
        with np.load(io.BytesIO(single_file(path).read(text=False))) as archive:
            return sorted(archive.values(), key=np.ndim) if len(archive) == 2 else [archive["ids"], archive["features"]]
    except FAULTS as error:
        remedy = "Save it with np.savez(file, ids=np.array(ids, dtype=str), features=matrix)."
        raise InputError(f"{path} does not hold ids and their features ({error}). {remedy}") from None


def _matrix(table: InputTable) -> Array:
    """Return the features: all other columns, or the lists in the only other one."""
    others = table.others.drop(columns=_leftover_columns(table))
    if not len(others.columns):
        raise InputError(f"{table.name} has only the items. Add a column for each feature.")
    first = table.other(others.columns[0], "feature")
    if len(others.columns) == 1 and (lists := entries(first, "feature", spaces=None)) is not None:
        widths = lists.map(len)
        table.refuse(
            widths != widths.iloc[0], "item", "the vector has another width than the first", "Make them equal."
        )
        flat = replace(first, frame=lists.explode().infer_objects().to_frame("feature"))
        return flat.numbers("feature").reshape(len(lists), -1).astype(np.float32)
    return np.column_stack([_feature(table, name) for name in others.columns])


def _feature(table: InputTable, name: str) -> Array:
    try:
        return table.other(name, "feature").numbers("feature").astype(np.float32)
    except InputError as error:
        raise InputError(f"{error} If the column {name!r} is no feature, remove it.") from None


def _leftover_columns(table: InputTable) -> list[str]:
    """Return the columns without a name that hold nothing, or only the rows' numbers, as pandas writes them."""
    unnamed = [name for name in table.others.columns if name not in table.header or name.startswith("Unnamed: ")]
    numbered = [[str(start + row) for row in range(len(table))] for start in (0, 1)] if unnamed else []
    cells = {name: table.other(name, "feature").text("feature").tolist() for name in unnamed}
    return [name for name in unnamed if not any(cells[name]) or cells[name] in numbered]


def _matched_items(data: Dataset, ids: pd.Index, name: str) -> Array:
    """Return each id's place among the log's items, or -1."""
    items = places(ids, data.item_ids)
    shared = len(distinct(items[items >= 0]))
    if shared < _LEAST_MATCH * min(ids.nunique(), len(data.item_ids)) or not shared:
        raise InputError(
            f"{name} has a row for only {share(shared, len(data.item_ids), 'item')}. It names "
            f"{examples(ids.unique())}, and the log {examples(data.item_ids)}. Check that both use the same ids."
        )
    return items
