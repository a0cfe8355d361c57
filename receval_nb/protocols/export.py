"""A split as plain tables, for training and scoring in another framework."""

import json
import shutil
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from receval_nb.common.arrays import Array, Ragged
from receval_nb.common.errors import InputError, raise_all
from receval_nb.datasets.dataset import Dataset
from receval_nb.io.files import content_hash, file_hash, read_json, write_json
from receval_nb.io.ids import TEXT
from receval_nb.io.sources import MAX_LINE_BYTES
from receval_nb.metrics.measures import Measures
from receval_nb.protocols.held_out import HeldOut
from receval_nb.protocols.inputs import Queries, Train
from receval_nb.protocols.split_info import SplitInfo

FORMAT = 5
MANIFEST = "split.json"
TEST_ANSWERS = "answers/test.csv"
_MOST_UNAVAILABLE = 50_000_000

Tables = dict[str, pd.DataFrame]


def export_split(
    folder: Path, study: SplitInfo, make_tables: Callable[[], Tables], attributes: Tables, *, test_answers: bool
) -> Path:
    """Write into a new or empty folder, or over an unchanged export of the same split."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        is_same = (folder / MANIFEST).exists() and _identity(open_export(folder)) == _identity(study.to_dict())
        is_same = is_same and (folder / TEST_ANSWERS).exists() == test_answers
        # The fingerprint leaves the attributes out.
        if is_same and all(_is_absent_or_equal(folder / name, table) for name, table in attributes.items()):
            return folder
        raise InputError(f"{folder} is not empty. Export into a new folder.")
    tables = make_tables() | attributes
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder.parent) as aside:
        Path(aside, "answers").mkdir()
        for name, table in tables.items():
            table.to_csv(Path(aside, name), index=False, lineterminator="\n")
        manifest = {
            "format": FORMAT,
            "study": study.to_dict(),
            "files": {name: file_hash(Path(aside, name)) for name in tables},
        }
        shutil.copytree(aside, folder, dirs_exist_ok=True, copy_function=shutil.move)
    write_json(folder / MANIFEST, manifest | {"seal": content_hash(manifest)})
    return folder


def _is_absent_or_equal(file: Path, table: pd.DataFrame) -> bool:
    return not file.exists() or file.read_bytes() == table.to_csv(index=False, lineterminator="\n").encode()


def attribute_table(data: Dataset) -> Tables:
    if (lists := data.attributes) is None:
        return {}
    pairs = {"item": data.item_ids[lists.owners], "attribute": data.attribute_ids[lists.flat]}
    return {"attributes.csv": pd.DataFrame(pairs)}


def _identity(study: Mapping[str, Any]) -> tuple[object, ...]:
    origin, measures = study["origin"], Measures(**study["measures"])
    return study["fingerprint"], origin["name"], origin["simulated"], replace(measures, families=())


def open_export(folder: Path) -> dict[str, Any]:
    """Return an export's description as it is stored, once every file is known to be as it was written."""
    try:
        manifest = read_json(folder / MANIFEST)
        if manifest["format"] > FORMAT:
            raise InputError(f"{folder} was exported by a newer receval. Upgrade to read it.")
        is_unchanged = manifest.pop("seal") == content_hash(manifest)
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError):
        is_unchanged = False
    if not is_unchanged:
        raise InputError(
            f"{folder / MANIFEST} was changed or damaged, so its fingerprint is void. Export the split again."
        )
    raise_all(
        [
            f"{folder / name} is missing or changed, and no longer fits the split's fingerprint. Export "
            "the split again."
            for name, expected in manifest["files"].items()
            if not (folder / name).is_file() or file_hash(folder / name) != expected
        ]
    )
    return manifest["study"]


def read_test_tables(folder: Path) -> Tables:
    """The files that scoring needs, as text and without their histories."""
    names = ("items.csv", "test_queries.csv", "test_seen.csv", "test_candidates.csv", TEST_ANSWERS)
    types = dict.fromkeys(("query", "user", "item", "label", "spared"), pa.large_string())
    options = csv.ConvertOptions(column_types=types, include_columns=list(types), include_missing_columns=True)
    reading, parsing = csv.ReadOptions(block_size=MAX_LINE_BYTES), csv.ParseOptions(newlines_in_values=True)
    return {
        name: csv.read_csv(folder / name, reading, parsing, options).to_pandas().dropna(axis=1, how="all").astype(TEXT)
        for name in names
        if (folder / name).exists()
    }


def held_out_tables(name: str, part: HeldOut, train: Train, fingerprint: str, *, inputs: bool = True) -> Tables:
    """One part's files. Query ids start with the fingerprint, so those of another split never match."""
    queries = part.queries
    ids = f"{fingerprint[:10]}-{name}-" + pd.RangeIndex(len(part)).astype(TEXT)
    asked = _query_table(queries, train, inputs=inputs)
    asked.insert(0, "query", ids)

    def pairs(rows: Ragged) -> pd.DataFrame:
        users = train.user_ids[queries.users[rows.owners]]
        return pd.DataFrame({"query": ids[rows.owners], "user": users, "item": train.item_ids[rows.flat]})

    tables = {f"{name}_queries.csv": asked}
    if part.labels is not None:
        return tables | {f"answers/{name}.csv": asked[["query", "user", "item"]].assign(label=part.labels.astype(int))}
    spared = np.zeros(len(part), dtype=int) if part.spared is None else part.spared.astype(int)
    owners = part.all_targets.owners
    answers = {
        "query": ids[owners],
        "user": train.user_ids[queries.users[owners]],
        "item": part.target_ids(train.item_ids),
    }
    tables[f"answers/{name}.csv"] = pd.DataFrame(answers).assign(spared=spared[owners])
    if part.unavailable is not None and (size := int(part.unavailable.lengths.sum())) > _MOST_UNAVAILABLE:
        raise InputError(
            "Under new_items='rank', an export lists the items that each query cannot yet rank. Here that takes "
            f"{size:,} rows, and the limit is {_MOST_UNAVAILABLE:,}. Lower test_users or queries_per_user."
        )
    if (hidden := part.hidden()) is not None:
        tables[f"{name}_seen.csv"] = pairs(Ragged.from_pairs(hidden.owners, hidden.flat, len(part)))
    if queries.candidates is not None:
        owners, items = np.indices(queries.candidates.shape)[0].ravel(), queries.candidates.ravel()
        tables[f"{name}_candidates.csv"] = pairs(Ragged.from_pairs(owners, items, len(part)))
    return tables


def event_tables(name: str, train: Train) -> Tables:
    position = np.arange(len(train.users)) - train.sequences.start[train.sequence_of]
    events = {"user": train.user_ids[train.users], "item": train.item_ids[train.items]}
    tables = {f"{name}.csv": pd.DataFrame(events | {"timestamp": train.times, "position": position})}
    if train.sessions is not None:
        tables[f"{name}.csv"]["session"] = train.sessions
    for column, values in train.event_columns.items():
        tables[f"{name}.csv"][f"event_{column}"] = _as_written(train, column, values)
    if train.is_predicted is not None:
        tables[f"{name}.csv"]["is_predicted"] = train.is_predicted.astype(int)
    if train.rows is not None and train.labels is not None:
        rows = _query_table(train.rows, train, inputs=True)
        tables[f"{name}_rows.csv"] = rows.assign(label=train.labels.astype(int))
    return tables


def side_tables(data: Dataset, train: Train) -> Tables:
    tables = {"items.csv": item_table(data)}
    if data.edges is not None:
        tables["friends.csv"] = data.edges.frame(train.user_ids)
    if data.user_columns is not None:
        tables["users.csv"] = data.user_columns.set_axis(train.user_ids).reset_index(names="user")
    if train.item_features is not None:
        tables["item_features.csv"] = pd.DataFrame(train.item_features, index=train.item_ids).reset_index(names="item")
    return tables


def item_table(data: Dataset) -> pd.DataFrame:
    categories = {} if data.categories is None else {"category": data.category_ids[data.categories]}
    return pd.DataFrame({"item": data.item_ids, **categories})


def _query_table(queries: Queries, train: Train, *, inputs: bool) -> pd.DataFrame:
    table = pd.DataFrame({"user": train.user_ids[queries.users], "timestamp": queries.times})
    if train.task == "click":
        table.insert(1, "item", train.item_ids[queries.items])
    ids = train.item_ids.to_numpy(object)
    if not inputs:
        return table
    lists = {"history": (queries.sequences, ids[queries.sequences.values])}
    if queries.sequence_times is not None:
        lists["history_times"] = queries.sequence_times, queries.sequence_times.values
    if queries.skipped is not None:
        lists["skipped"] = queries.skipped, ids[queries.skipped.values]
    for name, rows in queries.history_columns.items():
        lists[f"history_event_{name}"] = rows, _as_written(train, name, rows.values)
    for column, (rows, values) in lists.items():
        spans = zip(rows.start, rows.stop, strict=True)
        table[column] = [json.dumps(values[a:b].tolist(), separators=(",", ":"), ensure_ascii=False) for a, b in spans]
    for name, values in queries.row_columns.items():
        table[f"event_{name}"] = _as_written(train, name, values)
    return table


def _as_written(train: Train, column: str, values: Array) -> Array:
    """Return a column's numbers, or its categories by name. A value that is missing or new to training is None."""
    if column in train.column_categories:
        return np.append(train.column_categories[column].to_numpy(object), [None])[values]
    return np.where(np.isnan(values), None, values)  # type: ignore[call-overload]
