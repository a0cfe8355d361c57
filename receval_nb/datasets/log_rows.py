"""Filtering a log's rows by their values, and expanding a history column into events."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from receval_nb.common.arrays import Array
from receval_nb.common.cautions import Caution
from receval_nb.common.errors import InputError, checked, examples
from receval_nb.common.words import count, listing, share
from receval_nb.datasets.dataset import Step
from receval_nb.io.columns import is_usual
from receval_nb.io.ids import Coded
from receval_nb.io.list_cells import entries
from receval_nb.io.table import InputTable


def selected(
    log: InputTable, min_rating: float | None, where: Mapping[str, Any] | None, ignored: Collection[str]
) -> tuple[Array, list[Step], list[Caution]]:
    """Apply the filters `where` and `min_rating`.

    Return the positions of the kept rows, the size of the data after each filter, and a warning for each column of
    `where` whose blank cells caused rows to be dropped.
    """
    if where is not None and not isinstance(where, Mapping):
        raise InputError(f"where must name columns and the values to keep, like {{'event': ['buy']}}, not {where!r}.")
    rows = np.arange(len(log))
    if not where and min_rating is None:
        return rows, [], []
    users, items = (Coded.of(log.text(role)).codes for role in ("user", "item"))
    steps = [Step.of("As read", users, items)]
    cautions = []
    for name, wanted in (where or {}).items():
        values = list(wanted) if isinstance(wanted, Iterable) and not isinstance(wanted, str) else [wanted]
        column = log.column_named(name)
        cells = _cells(log, column)
        is_kept = _rows_with_values(cells, column, values)[rows]
        blanks = int((np.asarray(cells.ids == "")[cells.codes[rows]] & ~is_kept).sum())
        if blanks and column not in ignored:
            cautions.append(_blanks_left_out(column, blanks, len(rows)))
        rows = rows[is_kept]
        kept = f"among {count(len(values), 'given id')}" if _holds_ids(log, name) else " or ".join(map(str, values))
        steps.append(Step.of(f"Rows whose {name} is {kept}", users[rows], items[rows]))
    if min_rating is not None:
        checked("min_rating", min_rating, float)
        rows = rows[log.take(rows).numbers("rating") >= min_rating]
        steps.append(Step.of(f"Rows rated {min_rating:g} or more", users[rows], items[rows]))
    if not len(rows):
        raise InputError(
            f"No row of {log.name} is among the {listing(step.step.lower() for step in steps[1:])}. Relax a filter."
        )
    return rows, steps, cautions


def _blanks_left_out(column: str, blanks: int, rows: int) -> Caution:
    return Caution(
        f"The column {column!r} is blank in {share(blanks, rows, 'row')}, and the filter on it left them out.",
        "Some exports write a value only on the first row of each order. If so, read the file with "
        f"frame = pd.read_csv(file, dtype=str), fill the blanks with frame[{column!r}] = frame[{column!r}].ffill(), "
        f"and give that frame. If these rows should be left out, set ignore=[{column!r}].",
        "data",
    )


def _holds_ids(log: InputTable, name: str) -> bool:
    """Whether a column holds user or item ids. Reports list the filters, and must not reveal such ids."""
    return any(is_usual(name, role) or log.named.get(role) == log.column_named(name) for role in ("user", "item"))


def _cells(log: InputTable, name: str) -> Coded:
    role = next((role for role, own in log.named.items() if own == name and role in log), "")
    return Coded.of(log.text(role) if role else log.other(name, "other").text("other"))


def _rows_with_values(cells: Coded, name: str, values: list[Any]) -> Array:
    codes, present = cells
    texts = [normalised(each) for each in present]
    absent = [value for value in values if normalised(value) not in texts] if values else ["nothing"]
    if absent:
        raise InputError(f"No row has {examples(absent)} as its {name}. Choose among {examples(present, 12)}.")
    return np.isin(texts, [normalised(value) for value in values])[codes]


def normalised(value: object) -> str:
    """Return a value as text for comparison, so that 4 matches 4.0 and True matches true."""
    text = str(value).strip()
    return text.lower() if text.lower() in ("true", "false") else text.removesuffix(".0")


def with_first_histories(log: InputTable, parts: Array | None) -> tuple[InputTable, Array | None]:
    """Insert the history in each user's first row as events before that row, in the same part of the split.

    The histories of later rows add no events. Each is only checked to end with the item of the user's previous row.
    """
    order = np.arange(len(log)) if parts is None else np.argsort(parts, kind="stable")
    log = log.take(order)
    histories = entries(log, "history", spaces=True)
    assert histories is not None
    users = log.ids("user").to_numpy(object)
    previous = pd.Series(log.ids("item").to_numpy(object)).groupby(users).shift().to_numpy(object)
    is_first = pd.isna(previous)
    newest = np.array([str(history[-1]) if len(history) else "" for history in histories], dtype=object)
    log.refuse(
        ~is_first & (newest != previous),
        "history",
        "the history does not end with the item of the user's previous row",
        f"List each user's rows oldest first, with none missing; or set ignore=[{log.named['history']!r}].",
    )
    own = [
        [*history, item] if first else [item]
        for history, item, first in zip(histories, log.frame["item"], is_first, strict=True)
    ]
    rows = np.repeat(np.arange(len(log)), list(map(len, own)))
    longer = log.take(rows)
    items = np.array([str(item) for each in own for item in each], dtype=object)
    return replace(longer, frame=longer.frame.assign(item=items)), None if parts is None else parts[order][rows]
