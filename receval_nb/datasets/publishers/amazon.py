"""Amazon reviews of any category, in the 2014, 2018 and 2023 layouts. Every rating counts as an event."""

import ast
import json
import re
from dataclasses import replace
from typing import Any

import pandas as pd
import pyarrow as pa

from receval_nb.common.errors import InputError, require_choice
from receval_nb.datasets.attributes import with_attributes
from receval_nb.datasets.copies import is_prepared, read_prepared
from receval_nb.datasets.dataset import Dataset, Origin, build, with_categories
from receval_nb.datasets.model_columns import ratings_of
from receval_nb.datasets.publishers import reczoo
from receval_nb.io.big_csv import batches
from receval_nb.io.columns import Role
from receval_nb.io.files import PathLike
from receval_nb.io.formats import stream_json
from receval_nb.io.ids import TEXT
from receval_nb.io.sources import File, Folder
from receval_nb.io.table import InputTable
from receval_nb.io.table_spec import single_file
from receval_nb.io.times import read_times

_REVIEWS = r"(?!meta).*\.(csv|json|jsonl)"
_METADATA = r"meta.*\.(json|jsonl)"
_ITEM = re.compile(rb"""["'](?:parent_)?asin["']: ?["']([^"']+)""")


def read_electronics(folder: Folder, *, metadata: PathLike | None = None, release: str = "auto") -> Dataset:
    """Read Amazon Electronics from a prepared copy, reczoo's labelled files or raw reviews, in that order of choice."""
    if is_prepared(folder):
        if metadata or release != "auto":
            raise InputError(f"{folder.path} holds a prepared copy, so metadata and release cannot apply. Unset them.")
        return read_prepared(folder, "Amazon Electronics", layout="ordered")
    if folder.all(r"(train|test)\.csv"):
        return reczoo.read_electronics(folder)
    file = folder.need(_REVIEWS, "reczoo's train.csv and test.csv, or a file of Amazon reviews,")
    return _read(file, folder, metadata, release)


def read_books(folder: Folder, *, metadata: PathLike | None = None, release: str = "auto") -> Dataset:
    if folder.all(r"(user|item)_list\.txt"):
        raise InputError(
            f"{folder.path} holds reczoo's AmazonBooks_m1, which has no times and is not next-item data. "
            f"{folder.remedy}"
        )
    file = folder.find(r"ratings_Books\.csv") or folder.need(_REVIEWS, "ratings_Books.csv")
    return _read(file, folder, metadata, release)


def _read(file: File, folder: Folder, metadata: PathLike | None, release: str) -> Dataset:
    """Read a file of reviews or ratings, and any metadata that belongs to it.

    `release` is needed only for a ratings file whose ids do not show which column is the user: "2014" or "2018".
    """
    require_choice("release", str(release), ("auto", "2014", "2018", "2023"))
    if file.matches(r".*\.csv"):
        table = _ratings(file, str(release))
    else:
        table = stream_json(file, {"user": Role(), "item": Role(), "time": Role(), "rating": Role(required=False)})
    category = re.sub(r"^(reviews|ratings)_|_5$", "", file.stem)
    origin = Origin(f"Amazon {category.replace('_', ' ')}", sources=(file.source,))
    data = build(origin, table.ids("user"), table.ids("item"), read_times(table), event_columns=ratings_of(table))
    if metadata:
        return _add_metadata(data, single_file(metadata))
    # Without the option metadata, a file is used only if its name shows that it belongs to these reviews.
    found = folder.around().all(_METADATA)
    matching = [each for each in found if each.stem.lower() in (f"meta_{category.lower()}", "metadata")]
    if matching:
        return _add_metadata(data, matching[0])
    note = f"Items have no categories: meta_{category} was not found, and the option metadata was not given."
    return replace(data, origin=origin.adding(notes=[note]))


def _ratings(file: File, release: str) -> InputTable:
    with file.peek() as stream:
        start = [line.decode(errors="replace").strip("\ufeff\r\n").split(",") for line in stream.readlines(20_000)]
    if not start or len(start[0]) < 4:
        raise InputError(f"{file} does not start with user, item, rating and time. Download it again.")
    if "user_id" in start[0]:
        names, first_line = None, 2
        columns = {"user_id": "user", "parent_asin": "item", "timestamp": "time"}
        columns |= {"rating": "rating"} if "rating" in start[0] else {}
    else:
        # Reviewer ids start with A; product ids start with B or are ISBNs.
        users = [all(row[i].startswith("A") for row in start if len(row) > 1) for i in (0, 1)]
        if release in ("auto", "2023") and users[0] == users[1]:
            raise InputError(
                f"{file} has no header, and its ids do not show which column is the user. "
                "Set release to '2014' (user first) or '2018' (item first)."
            )
        user_first = {"2014": True, "2018": False}.get(release, users[0])
        if users == [not user_first, user_first]:
            raise InputError(f"The ids in {file} do not fit the column order of {release}. Leave release at 'auto'.")
        names = [*(["user", "item"] if user_first else ["item", "user"]), "rating", "time"]
        first_line = 1
        columns = {name: name for name in ("user", "item", "rating", "time")}
    numbers = {"time": pa.int64(), "rating": pa.float32()}
    types = {name: numbers.get(role, pa.large_string()) for name, role in columns.items()}
    frame = pa.Table.from_batches(batches(file, types, names=names)).to_pandas().rename(columns=columns)
    frame.index += first_line
    return InputTable(frame, str(file), file.source)


def _add_metadata(data: Dataset, file: File) -> Dataset:
    wanted = {item.encode() for item in data.item_ids}
    found = {}
    with file.open() as stream:
        for number, line in enumerate(stream, 1):
            if not wanted.isdisjoint(_ITEM.findall(line)):
                record = _record(line, f"{file}, line {number}")
                item = record.get("parent_asin") or record.get("asin")
                found[item] = _category(record), str(record.get("title") or ""), _attributes(record)
    table = pd.DataFrame(found.values(), index=list(found), columns=["category", "title", "attributes"])
    data = with_categories(data, table["category"].astype(TEXT), file.source)
    titles = table["title"].reindex(data.item_ids).fillna("")
    data = replace(data, titles=pd.Index(titles.to_numpy(), dtype=TEXT) if (titles != "").any() else None)
    return with_attributes(data, table["attributes"].explode().fillna("").astype(TEXT), str(file))


def _attributes(record: dict[str, Any]) -> list[str]:
    """Return every category on the item's paths, and its brand, as S3-Rec takes them."""
    paths = record.get("categories") or record.get("category") or []
    listed = [path if isinstance(path, list) else [path] for path in (paths if isinstance(paths, list) else [paths])]
    brand = record.get("brand") or record.get("store")
    return [
        _category(record),
        *(str(name) for path in listed for name in path),
        *([f"brand: {brand}"] if brand else []),
    ]


def _record(line: bytes, where: str) -> dict[str, Any]:
    """Parse one line of metadata: a Python literal in the 2014 release, and JSON in later ones."""
    try:
        return dict(ast.literal_eval(line.decode()) if line.startswith(b"{'") else json.loads(line))
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        raise InputError(f"{where} is not a complete record. Download the file again.") from None


def _category(record: dict[str, Any]) -> str:
    """The last entry of the last category path, as the DIN benchmark takes it."""
    value = record.get("categories") or record.get("category") or record.get("main_category")
    while isinstance(value, list):
        value = value[-1] if value else None
    return str(value or record.get("main_cat") or "")
