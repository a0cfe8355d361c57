"""Columns of events and of users that reach the models. Each holds numbers, or else categories."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from receval_nb.common.errors import InputError, examples, require_choice
from receval_nb.common.words import share
from receval_nb.datasets.attributes import without_placeholders
from receval_nb.datasets.dataset import Dataset
from receval_nb.io.columns import Role, without_type
from receval_nb.io.formats import read_table
from receval_nb.io.ids import TEXT, places
from receval_nb.io.list_cells import entries
from receval_nb.io.table import InputTable
from receval_nb.io.table_spec import Described
from receval_nb.io.text import TextFile

#: Names of columns; or a mapping from each name to "number", "category" or "auto".
ColumnChoice = Iterable[str] | Mapping[str, str] | str
_KINDS = ("auto", "number", "category")
#: A column of categories is refused if it has at least this many rows, and this share of them has a new category.
_ROWS_TO_TELL = 50
_NEARLY_ALL = 0.9
#: A column in which this share of the values are numbers was probably meant to hold nothing else.
_MOSTLY = 0.8
#: A code with a leading zero, such as a postcode, is no number.
_NUMBER = r"[-+]?((0|[1-9]\d*)([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?"
#: The columns of `Dataset.events` that every log may have.
_RESERVED = ("user", "item", "timestamp", "session", "label", "part")
#: A line of MovieLens's `users.dat`, and one of its `u.user`, with their columns. Neither file has a header.
_MOVIELENS = {
    r"(\d+)::([FM])::(\d+)::(\d+)::(\S*)": ("user", "gender", "age", "occupation:token", "zip_code:token"),
    r"(\d+)\|(\d+)\|([FM])\|(\w+)\|(\S*)": ("user", "age", "gender", "occupation", "zip_code:token"),
}


def kinds_by_header(table: InputTable, choice: ColumnChoice) -> dict[str, str]:
    """Return the kind of each chosen column, under the name that the table's header has for it."""
    chosen = [choice] if isinstance(choice, str) else choice
    kinds = chosen if isinstance(chosen, Mapping) else dict.fromkeys(chosen, "auto")
    for name, kind in kinds.items():
        require_choice(f"The kind of the column {name!r}", kind, _KINDS)
    return {table.column_named(name): kind for name, kind in kinds.items()}


def read_columns(table: InputTable, kinds: Mapping[str, str]) -> pd.DataFrame | None:
    """Return these columns as floats or pandas categories, with NaN for a missing value; or None, for no column."""
    columns = {}
    for header, kind in kinds.items():
        role = next((role for role, own in table.named.items() if own == header and role in table), "")
        if role not in ("", "rating") or without_type(header) in _RESERVED:
            raise InputError(
                f"The column {header!r} of {table.name} cannot be a model's input, since its role or its name is "
                "taken. Leave it out, or rename it."
            )
        cells = table.frame[role] if role else table.others[header]
        column = replace(table, frame=cells.to_frame("value"), named={"value": header})
        columns[without_type(header)] = _values(column, header, kind)
    return pd.DataFrame(columns) if columns else None


def ratings_of(table: InputTable) -> pd.DataFrame | None:
    """Return a publisher's ratings as the column "rating", if its table has any."""
    return read_columns(replace(table, named={"rating": "rating"}), {"rating": "number"} if "rating" in table else {})


def _values(column: InputTable, header: str, kind: str) -> np.ndarray | pd.Categorical:
    cells = column.frame["value"]
    if header.endswith("_seq") or entries(column, "value", spaces=False) is not None or _holds_lists(column):
        raise InputError(
            f"The column {header!r} of {column.name} holds lists, and a model takes one value from each row. Make a "
            "column for each entry, or leave it out. Lists that describe items can be attributes."
        )
    if kind == "auto" and (header.endswith(":token") or isinstance(cells.dtype, pd.CategoricalDtype)):
        kind = "category"
    if kind != "category" and cells.dtype.kind in "iuf" and not np.isinf(cells.dropna()).any():
        return cells.to_numpy(np.float64, na_value=np.nan)
    text = without_placeholders(column.text("value"))
    is_given = (text != "").to_numpy()
    if not is_given.any():
        raise InputError(f"The column {header!r} of {column.name} is empty. Leave it out.")
    if kind == "number" or (kind == "auto" and _holds_numbers(column, header, text[is_given])):
        numbers = np.full(len(text), np.nan)
        numbers[is_given] = replace(column, frame=column.frame[is_given]).numbers("value")
        return numbers
    categories = pd.Categorical(text.where(is_given))
    if is_given.sum() >= _ROWS_TO_TELL and len(categories.categories) > _NEARLY_ALL * is_given.sum():
        raise InputError(
            f"The column {header!r} of {column.name} has a new category in nearly every row, so a model can learn "
            "nothing from it. Group its values, or leave it out."
        )
    return categories


def _holds_numbers(column: InputTable, header: str, text: pd.Series) -> bool:
    """Whether all values are numbers. A few stray ones among numbers are refused, since they would change the kind."""
    is_number = text.str.fullmatch(_NUMBER)
    strays = text[~is_number & ~text.str.fullmatch(r"0\d+")]
    if len(strays) and is_number.mean() >= _MOSTLY:
        raise InputError(
            f"The column {header!r} of {column.name} holds numbers, but also {examples(strays.unique())}. Mend or "
            f"empty those cells. If its values are codes, declare them, as in {{{header!r}: 'category'}}."
        )
    return bool(is_number.all())


def _holds_lists(column: InputTable) -> bool:
    """Whether some cells are printed lists or records, where others are plain."""
    first_rows = column.take(np.arange(min(len(column), 1000)))
    return bool(first_rows.text("value").str.fullmatch(r"(?s)\[.*,.*\]|\{.*:.*\}").any())


def add_users(data: Dataset, given: Described, choice: ColumnChoice) -> Dataset:
    """Attach the chosen columns of a table with a row for each user; or all of its columns, if none is chosen."""
    table = read_table(given, {"user": Role()}, _read_movielens_users)
    everything = [name for name in table.others if name not in table.leftovers()]
    if (columns := read_columns(table, kinds_by_header(table, choice or everything))) is None:
        raise InputError(f"{table.name} has no column beside the user. Add one, or leave users out.")
    if data.event_columns is not None and (twice := [name for name in columns if name in data.event_columns]):
        raise InputError(f"The events and the users both have a column {twice[0]!r}. Rename one of them.")
    ids = table.ids("user")
    is_copy = columns.assign(user=ids.to_numpy()).duplicated().to_numpy()
    table.refuse(ids.duplicated() & ~is_copy, "user", "the user already has another row", "Give each user one.")
    rows = places(data.user_ids, pd.Index(ids[~is_copy], dtype=TEXT))
    if (rows >= 0).sum() < 0.2 * min(len(rows), (~is_copy).sum()) or (rows < 0).all():
        raise InputError(
            f"{table.name} has a row for only {share(int((rows >= 0).sum()), len(rows), 'user')}. It names "
            f"{examples(ids)}, and the log {examples(data.user_ids)}. Check that both use the same ids."
        )
    notes = []
    if absent := int((rows < 0).sum()):
        notes.append(
            f"{share(absent, len(rows), 'user')} have no row in the table of users, so their values are missing."
        )
    origin = data.origin.adding(sources=table.sources, notes=notes, columns=[columns_in_words(columns, "users")])
    by_user = columns[~is_copy].reset_index(drop=True).reindex(rows).reset_index(drop=True)
    return replace(data, origin=origin, user_columns=by_user)


def columns_in_words(columns: pd.DataFrame, owners: str) -> str:
    """Say, for a report, which columns the models may read, and as what. It quotes none of their values."""
    kinds = (
        f"{name!r} as {'categories' if isinstance(column.dtype, pd.CategoricalDtype) else 'numbers'}"
        for name, column in columns.items()
    )
    return f"Models may read these columns of the {owners}: {', '.join(kinds)}."


def _read_movielens_users(text: TextFile, roles: Mapping[str, Role], given: Described) -> InputTable | None:
    lines = text.content.split()
    for pattern, names in _MOVIELENS.items():
        if all(re.fullmatch(pattern, line) for line in lines):
            frame = pd.Series(lines, index=range(1, len(lines) + 1)).str.extract(pattern).set_axis(names, axis=1)
            return InputTable(frame, str(text.file), text.file.source).with_roles({"user": 0})
    return None
