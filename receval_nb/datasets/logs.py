"""A user's own log, with its friend list and item categories."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from receval_nb.common.arrays import Array
from receval_nb.common.errors import InputError, require_choice
from receval_nb.datasets.dataset import PARTS, Dataset, Friendships, Origin, build, with_categories
from receval_nb.io.columns import Choice, Role, candidates
from receval_nb.io.delimited import TextFile, find_header
from receval_nb.io.formats import Tabular, is_json, open_tabular, read_table, tabulate
from receval_nb.io.json_lines import DECODER
from receval_nb.io.paths import located
from receval_nb.io.sources import MARKER, File
from receval_nb.io.table import InputTable
from receval_nb.io.times import Times, read_times

_PART_NAMES = {"train": 0, "training": 0, "validation": 1, "valid": 1, "val": 1, "dev": 1, "test": 2}


def read_log(
    events: Tabular | Mapping[str, Tabular],
    *,
    user: Choice = None,
    item: Choice = None,
    time: Choice = None,
    label: Choice = None,
    part: Choice = None,
    friends: Tabular | None = None,
    categories: Tabular | None = None,
    layout: str = "auto",
    time_unit: str = "auto",
    date_order: str = "auto",
    encoding: str | None = None,
    name: str | None = None,
    simulated: bool = False,
) -> Dataset:
    """Read a log from a file or a DataFrame. docs/own-data.md lists the formats and limits.

    events
        The log, or a split of your own as `{"train": ..., "validation": ..., "test": ...}`.
    user, item, time, label, part
        A column's name, or its position from 0. The first four are found under their usual names.
        `part` is a column that says train, validation or test.
    friends, categories
        Tables of `user, friend` (directed, with an optional time) and of `item, category`.
    layout
        "table"; "ordered", for a table without times whose rows are oldest first; or "sequences",
        for lines of `user item item ...`. "auto" tells the first and the last apart.
    time_unit, date_order, encoding
        Settle what cannot be told from the file; an error names the one that is needed.
    simulated
        Marks every report made from the data as simulated.

    >>> read_log(pd.DataFrame({"User ID": ["a", "a"], "ASIN": ["007", "7"], "date": ["1970-01-02"] * 2})).events
      user item  timestamp
    0    a  007      86400
    1    a    7      86400
    """
    require_choice("layout", layout, ("auto", "table", "ordered", "sequences"))
    roles = {"user": Role(user, option="user"), "item": Role(item, option="item")}
    roles |= {"label": Role(label, required=False, option="label")}
    roles |= {} if part is None else {"part": Role(part, option="part")}
    roles |= {} if layout == "ordered" else {"time": Role(time, option="time (or set layout='ordered')")}
    given = dict(events) if isinstance(events, Mapping) else {"": events}
    tables = [_read_events(source, roles, layout, encoding) for source in given.values()]
    log = tables[0] if len(tables) == 1 else _stacked(tables)

    parts = _parts(log) if part is not None else None
    if isinstance(events, Mapping):
        for key in given:
            require_choice("A part of the split", key, PARTS)
        parts = np.repeat([PARTS.index(key) for key in given], [len(table) for table in tables])
    users, items = log.ids("user"), log.ids("item")
    if "time" in log:
        times = read_times(log, unit=time_unit, date_order=date_order)
    else:
        # Later parts come later, in whatever order they were given.
        ordered = users.reset_index(drop=True).iloc[
            np.argsort(np.zeros(len(log)) if parts is None else parts, stable=True)
        ]
        times = Times(ordered.groupby(ordered).cumcount().sort_index().to_numpy(), "position")
        log.notes.append("The log has no times: each user's events were taken to be listed oldest first.")

    friendships = None
    links = []
    if friends is not None:
        links = [read_table(friends, _FRIEND_ROLES, encoding=encoding)]
        friendships = read_friendships(links[0], unit=time_unit, date_order=date_order)
    origin = Origin(
        name or (File(Path(log.source.name)).stem if log.source.md5 else "Own log"),
        sources=tuple(table.source for table in tables + links),
        simulated=simulated or any(map(_is_marked, given.values())),
        notes=tuple(note for table in [log, *links] for note in table.notes),
    )
    labels = log.labels() if "label" in log else None
    data = build(origin, users, items, times, labels=labels, parts=parts, friendships=friendships)
    return data if categories is None else _add_categories(data, categories, encoding)


_FRIEND_ROLES = {"truster": Role(), "friend": Role(), "time": Role(required=False)}


def read_friendships(table: InputTable, *, unit: str = "auto", date_order: str = "auto") -> Friendships:
    times = read_times(table, unit=unit, date_order=date_order) if "time" in table else None
    return Friendships(table.ids("truster"), table.ids("friend"), times)


def _is_marked(source: Tabular) -> bool:
    """Whether the events come from `rv.simulate`, or from a stand-in's folder."""
    if isinstance(source, pd.DataFrame):
        return bool(source.attrs.get("simulated"))
    return not isinstance(source, File) and (located(source).parent / MARKER).exists()


def _read_events(source: Tabular, roles: Mapping[str, Role], layout: str, encoding: str | None) -> InputTable:
    opened = open_tabular(source, encoding)
    if layout == "sequences":
        if not isinstance(opened, TextFile):
            raise InputError("layout='sequences' needs a text file with lines of `user item item ...`.")
        return _read_sequences(opened)
    if layout == "auto" and isinstance(opened, TextFile) and _looks_like_sequences(opened, roles):
        return _read_sequences(opened)
    return tabulate(opened, roles)


def _looks_like_sequences(text: TextFile, roles: Mapping[str, Role]) -> bool:
    """No header, and either one line for each user or bare `user item` pairs."""
    header = find_header(text, roles)
    named = any(role.chosen is not None for role in roles.values())
    usual = any(candidates(header.cells, name, role) for name, role in roles.items())
    if named or usual or is_json(text) or header.separator not in " \t":
        return False
    lines = [line.split(None, 2) for line in text.content.split("\n") if line.strip()]
    if all(len(line) == 2 for line in lines):
        return all(cell.isdigit() for line in lines for cell in line)
    return len({line[0] for line in lines}) == len(lines)


def _read_sequences(text: TextFile) -> InputTable:
    separator = r"[,\s]+" if "," in text.content else r"\s+"
    lines = pd.Series(text.content.split("\n"), dtype="str").str.strip()
    lines.index += 1
    cells = lines[lines != ""].str.split(separator, regex=True)
    table = InputTable(pd.DataFrame({"user": cells.str[0]}), str(text.file), text.file.source, notes=list(text.notes))
    table.refuse(cells.str.len() < 2, "user", "the user has no items", "Write `user item item ...`, or remove it.")
    return replace(table, frame=table.frame.assign(item=cells.str[1:]).explode("item").astype("str"))


def _stacked(tables: list[InputTable]) -> InputTable:
    """Several files as one, so that all their times are read by one rule."""
    if len({frozenset(table.frame.columns) for table in tables}) != 1:
        found = "; ".join(f"{table.source.name} has {', '.join(table.frame.columns)}" for table in tables)
        raise InputError(f"The parts of a split need the same columns: {found or 'no part was given'}.")
    frames = [table.frame.set_axis([f"{n} of {table.source.name}" for n in table.frame.index]) for table in tables]
    notes = [note for table in tables for note in table.notes]
    return replace(tables[0], frame=pd.concat(frames), name="The split", notes=notes)


def _parts(log: InputTable) -> Array:
    parts = log.text("part").str.lower().map(_PART_NAMES)
    log.refuse(parts.isna(), "part", "the part is unknown", "Use train, validation or test.")
    return parts.to_numpy(np.int8)


def _add_categories(data: Dataset, given: Tabular, encoding: str | None) -> Dataset:
    opened = open_tabular(given, encoding)
    if (
        isinstance(opened, TextFile)
        and opened.file.matches(r".*\.json")
        and not re.search(r"\}\s*,?\s*\{", opened.content)
    ):
        try:
            listed = DECODER.decode(opened.content).items()
            last = {item: value[-1] if isinstance(value, list) else value for item, value in listed if value}
        except (ValueError, AttributeError, RecursionError) as error:
            raise InputError(f"{opened.file} must map each item to a category or a list of them ({error}).") from None
        return with_categories(data, pd.Series(last, dtype=object).astype("str"), opened.file.source)
    table = tabulate(opened, {"item": Role(), "category": Role()})
    pairs = pd.DataFrame({"item": table.ids("item"), "category": table.text("category")})
    differs = pairs["category"] != pairs.groupby("item")["category"].transform("first")
    table.refuse(differs, "item", "the item already has another category", "Give each item one.")
    return with_categories(data, pairs.groupby("item")["category"].first(), table.source)
