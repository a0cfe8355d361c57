"""A user's own log."""

import contextlib
import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd

from receval_nb.common.arrays import Array
from receval_nb.common.errors import DataWarning, InputError, checked, require_choice, require_flag
from receval_nb.common.option_types import Called, Names, Takes
from receval_nb.common.words import share
from receval_nb.datasets import log_warnings, side_tables
from receval_nb.datasets.attributes import add_attributes
from receval_nb.datasets.dataset import PARTS, Dataset, Friendships, Origin, build
from receval_nb.datasets.id_order import check_id_order
from receval_nb.datasets.item_features import add_features
from receval_nb.datasets.log_rows import selected, with_first_histories
from receval_nb.datasets.model_columns import ColumnChoice, add_users, columns_in_words, kinds_by_header, read_columns
from receval_nb.datasets.sessions import Session, session_column, with_sessions
from receval_nb.io.columns import Choice, Role, is_usual
from receval_nb.io.files import located
from receval_nb.io.formats import Tabular, read_table
from receval_nb.io.line_layouts import are_sequences, read_sequences
from receval_nb.io.list_cells import spread
from receval_nb.io.sources import MARKER, File
from receval_nb.io.table import InputTable, stacked
from receval_nb.io.table_spec import Described, described, is_described
from receval_nb.io.text import TextFile
from receval_nb.io.times import Times, is_counter, read_times

Column = Annotated[Choice, Called("{}_column")]
SideTable = Annotated[Tabular | None, Takes.PATH]
_PART_NAMES = {"train": 0, "training": 0, "validation": 1, "valid": 1, "val": 1, "dev": 1, "test": 2}


def read_log(
    events: Annotated[Tabular | Mapping[str, Tabular], Takes.PATH],
    *,
    user: Column = None,
    item: Column = None,
    time: Annotated[Choice | Sequence[Choice], Called("{}_column")] = None,
    session: Annotated[Session | None, Takes.TEXT] = None,
    label: Column = None,
    positive_from: float | None = None,
    part: Column = None,
    rating: Column = None,
    min_rating: float | None = None,
    where: Annotated[Mapping[str, Any] | None, Takes.TEXT] = None,
    ignore: Names = (),
    event_columns: Annotated[ColumnChoice, Takes.LIST, Takes.TEXT] = (),
    users: Annotated[SideTable, Called("{}_file")] = None,
    user_columns: Annotated[ColumnChoice, Takes.LIST, Takes.TEXT] = (),
    friends: SideTable = None,
    categories: SideTable = None,
    items: Annotated[SideTable, Called("{}_file")] = None,
    attributes: SideTable = None,
    item_features: Annotated[Any, Takes.PATH] = None,
    layout: str = "auto",
    allow_id_order: bool = False,
    sep: str | None = None,
    time_unit: str = "auto",
    time_format: str | None = None,
    date_order: str = "auto",
    encoding: str | None = None,
    name: str | None = None,
    simulated: bool = False,
) -> Dataset:
    """Read a log of users' events from files or a frame.

    docs/own-data.md lists the formats and limits.

    Parameters
    ----------
    events : path, table or dict
        The log, or a split of your own as `{"train": ..., "validation": ..., "test": ...}`.
    user, item, time, label, rating, part : str or int, optional
        A column's name, or its position from 0. All but `part`, which says train, validation or test, are found under
        their usual names. `time` may be two columns: the date, and the time of day.
    session : str, optional
        A column, or an idle time such as "30min" after which a new session starts. A history is then the session so
        far. The filter, the friends and the unit of the test stay the user.
    positive_from : float, optional
        Makes labels from numbers: a row is positive if its `label`, or else its rating, is at least this.
    min_rating : float, optional
        Keeps only the rows with at least this rating.
    where : dict, optional
        Keeps only the rows with these values, as in `{"event": ["buy"]}`. Rows with a blank cell there are left out,
        with a warning.
    ignore : list of str
        Columns that should draw no warning, since you know that they are of no use, or that their blanks are right.
    event_columns : list of str, or dict
        The columns that models may read, such as the kind of event or a rating. A column whose values are all numbers
        is read as numbers, and any other as categories. A dict says which, as in `{"shop": "category"}`.
    users, user_columns : path or table; list of str, or dict
        A table with a row for each user, and those of its columns that models may read: by default, all.
    friends, categories, items : path or table, optional
        Tables of `user, friend` (directed, with an optional time), of `item, category`, and of `item, title`.
    attributes : path, table or dict, optional
        Several attributes for each item. docs/side-information.md lists the forms.
    item_features : path, table, dict or pair, optional
        A vector for each item, such as a frame indexed by item id, or `(ids, matrix)`.
    layout : {"auto", "table", "ordered", "sequences"}
        "ordered" is a table without times whose rows are oldest first, and "sequences" are lines of
        `user item item ...`. "auto" tells a table from sequences.
    allow_id_order : bool
        Accepts a log without times whose histories are sorted by item id. The report then raises a concern.
    sep, time_unit, time_format, date_order, encoding : str, optional
        They settle what cannot be told from the file. An error names the one that is needed.
    name : str, optional
        What reports call the data. By default it is the file's name.
    simulated : bool
        Marks every report made from the data as simulated.

    Returns
    -------
    Dataset
        The events, with all that was given about their users and items.

    Examples
    --------
    >>> read_log(pd.DataFrame({"User ID": ["a", "a"], "ASIN": ["007", "7"], "date": ["1970-01-02"] * 2})).events
      user item  timestamp
    0    a  007      86400
    1    a    7      86400
    """
    require_choice("layout", layout, ("auto", "table", "ordered", "sequences"))
    require_flag("allow_id_order", allow_id_order)
    chosen: dict[str, Any] = {"user": user, "item": item, "time": time, "label": label, "part": part, "rating": rating}
    is_split = isinstance(events, Mapping) and not is_described(events)
    usual = {"sep": sep, "encoding": encoding, "layout": "table" if layout == "ordered" else layout}
    given = {key: described(each, **usual) for key, each in (events if is_split else {"": events}).items()}
    is_labelled = label is not None or any("label" in each.chosen for each in given.values())
    is_rated = min_rating is not None or (positive_from is not None and not is_labelled)
    roles = _roles(chosen, is_ordered=layout == "ordered", is_rated=is_rated)
    tables = [_read_events(each, roles) for each in given.values()]
    log = stacked(tables, "The split")
    parts = _parts(log) if "part" in log else None
    if is_split:
        for key in given:
            require_choice("A part of the split", key, PARTS)
        parts = np.repeat([PARTS.index(key) for key in given], [len(table) for table in tables])

    ignored = [log.column_named(each) for each in ([ignore] if isinstance(ignore, str) else ignore)]
    rows, steps, blanks = selected(log, min_rating, where, ignored)
    if steps:
        log = log.take(rows)
        parts = None if parts is None else parts[rows]
    history = next((each for each in log.others if is_usual(each, "history") and each not in ignored), "")
    if history and "time" not in log and "label" not in log and positive_from is None:
        frame = log.frame.assign(history=log.others[history].array)
        log = replace(log, frame=frame, others=log.others.drop(columns=history), named=log.named | {"history": history})
        log, parts = with_first_histories(log, parts)

    kinds = kinds_by_header(log, event_columns)
    for_models = read_columns(log, kinds)
    user_ids, item_ids = log.coded("user"), log.coded("item")
    if "time" in log:
        times = read_times(log, unit=time_unit, date_order=date_order, time_format=time_format)
        if time_unit == "auto" and is_counter(times, user_ids.codes):
            times = replace(times, unit="position")
            log.notes.append(
                "The times start again for each user, so they were taken to order each user's own events. If they are "
                "a clock that all users share, set time_unit='step'."
            )
    else:
        times = _positions(user_ids.codes, parts)
        log.notes.append("The log has no times: each user's events were taken to be listed oldest first.")
    labels = _labels(log, positive_from, "label" if is_labelled else "rating")
    in_sessions = "" if session is None else session_column(log, session)
    read = [log]
    friendships = None
    if friends is not None:
        read.append(links := side_tables.read_friends(described(friends, encoding=encoding), user_ids.ids))
        made = (
            read_times(links, unit=time_unit, date_order=date_order, time_format=time_format)
            if "time" in links
            else None
        )
        friendships = Friendships(links.ids("truster"), links.ids("friend"), made)
    origin = Origin(
        name or (File(Path(log.source.name)).stem if log.source.md5 else "Own log"),
        sources=tuple(source for table in read for source in table.sources),
        simulated=simulated or any(_is_marked(each.source) for each in given.values()),
        steps=tuple(steps),
        notes=tuple(note for table in read for note in table.notes),
        columns=tuple(filter(None, (table.columns_in_words(in_sessions, kinds) for table in read))),
        selection=tuple(step.step for step in steps[1:]),
    )
    if for_models is not None:
        origin = origin.adding(columns=[columns_in_words(for_models, "events")])
    data = build(
        origin, user_ids, item_ids, times, labels=labels, parts=parts, friendships=friendships, event_columns=for_models
    )
    if session is not None:
        data = with_sessions(data, log, session)
        ignored.append(in_sessions)

    named = {role for role, choice in chosen.items() if choice is not None}.union(
        *(each.chosen for each in given.values())
    )
    decided = {*named, *ignored, *kinds, *(log.column_named(each) for each in where or {})}
    doubts: list[str] = [*blanks, *check_id_order(data, is_allowed=allow_id_order)]
    doubts += log_warnings.about_ignored(log, data, decided)
    odd_values = list(log_warnings.about_values(data))
    for message in [*doubts, *(" ".join(filter(None, pair)) for pair in odd_values)]:
        warnings.warn(message, DataWarning, stacklevel=2)
    alarms = [*doubts, *(doubt for doubt, _ in odd_values)]
    data = replace(data, origin=data.origin.adding(warnings=alarms), columns=_kept_columns(log))
    if users is not None:
        data = add_users(data, described(users, encoding=encoding), user_columns)
    elif user_columns:
        raise InputError("user_columns names columns of the table of users. Give that table as users.")
    if categories is not None:
        data = side_tables.add_categories(data, described(categories, encoding=encoding))
    if attributes is not None:
        data = add_attributes(data, attributes, encoding)
    if item_features is not None:
        data = add_features(data, item_features, encoding)
    return data if items is None else side_tables.add_titles(data, described(items, encoding=encoding))


def _roles(chosen: Mapping[str, Any], *, is_ordered: bool, is_rated: bool) -> dict[str, Role]:
    roles = {role: Role(chosen[role], option=role) for role in ("user", "item")}
    roles["label"] = Role(chosen["label"], required=False, option="label")
    roles["rating"] = Role(chosen["rating"], required=is_rated, option="rating", idle=not is_rated)
    if chosen["part"] is not None:
        roles["part"] = Role(chosen["part"], option="part")
    if not is_ordered:
        date, *clock = chosen["time"] if isinstance(chosen["time"], list | tuple) else [chosen["time"]]
        if len(clock) > 1:
            raise InputError("time takes one column, or two: the date and the time of day.")
        roles["time"] = Role(date, option="time (or set layout='ordered')")
        if clock:
            roles["clock"] = Role(clock[0], option="time")
    return roles


def _read_events(given: Described, roles: Mapping[str, Role]) -> InputTable:
    def as_sequences(text: TextFile, roles: Mapping[str, Role], given: Described) -> InputTable | None:
        if not are_sequences(text, roles, given):
            return None
        table = read_sequences(text, is_asked_for=given.layout == "sequences")
        table.refuse(
            table.frame["item"] == "", "user", "the user has no items", "Write `user item item ...`, or remove it."
        )
        return replace(table, frame=table.frame[["user", "item"]])

    table = spread(read_table(given, roles, as_sequences), spaces=given.lists)
    if roles["rating"].required and "rating" not in table:
        raise InputError(f"{table.name} has no ratings. Leave min_rating and positive_from unset.")
    # A rating that no filter uses may be missing from some parts of a split.
    if "rating" in table and not roles["rating"].required:
        others = table.others.assign(**{table.named["rating"]: table.frame["rating"].array})
        table = replace(table, frame=table.frame.drop(columns="rating"), others=others)
    return replace(table, frame=table.frame.drop(columns="place", errors="ignore"))


def _labels(log: InputTable, positive_from: float | None, role: str) -> Array | None:
    """`role` has the numbers that `positive_from` is compared with."""
    if positive_from is None:
        remedy = "Use 1 for a click and 0 for none; or, to make labels from ratings, set positive_from."
        return log.labels(remedy=remedy) if "label" in log else None
    checked("positive_from", positive_from, float)
    if role not in log or (role == "rating" and "label" in log):
        raise InputError("positive_from needs the column that it applies to. Name it, as in label='rating'.")
    values = log.numbers(role)
    labels = values >= positive_from
    if labels.all() or not labels.any():
        raise InputError(
            f"positive_from={positive_from:g} gives every row the same label, since {log.named[role]!r} runs from "
            f"{values.min():g} to {values.max():g}. Choose a value between them."
        )
    positive = share(int(labels.sum()), len(labels), "row")
    log.notes.append(f"A row is positive if its {log.named[role]!r} is {positive_from:g} or more: {positive}.")
    return labels


def _positions(users: Array, parts: Array | None) -> Times:
    """Later parts come later, in whatever order they were given."""
    order = np.arange(len(users)) if parts is None else np.argsort(parts, kind="stable")
    positions = np.empty(len(users), dtype=np.int64)
    positions[order] = pd.Series(users[order]).groupby(users[order]).cumcount()
    return Times(positions, "position")


def _kept_columns(log: InputTable) -> pd.DataFrame | None:
    """Text stays text, but for ratings."""
    kept = {name: column.array for name, column in log.others.items()}
    if "rating" in log:
        kept[log.named["rating"]] = log.frame["rating"].array
    for name in [name for name in kept if is_usual(name, "rating") or name == log.named.get("rating")]:
        with contextlib.suppress(InputError):
            kept[name] = replace(log, frame=pd.DataFrame({"rating": kept[name]})).numbers("rating")
    return pd.DataFrame(kept, copy=False) if kept else None


def _is_marked(source: Any) -> bool:
    """Whether the events come from `rv.simulate`, or from a stand-in's folder."""
    if isinstance(source, list | tuple):
        return any(map(_is_marked, source))
    if isinstance(source, str | os.PathLike):
        return any((each / MARKER).exists() for each in (located(source), located(source).parent))
    return isinstance(source, pd.DataFrame) and bool(source.attrs.get("simulated"))


def _parts(log: InputTable) -> Array:
    parts = log.text("part").str.lower().map(_PART_NAMES)
    log.refuse(parts.isna(), "part", "the part is unknown", "Use train, validation or test.")
    return parts.to_numpy(np.int8)
