"""From files of predictions to one table for each model and seed."""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from receval_nb.common.errors import InputError, examples, raise_all
from receval_nb.io.columns import Role
from receval_nb.io.formats import read_table
from receval_nb.io.json_tables import KEYS
from receval_nb.io.line_layouts import are_sequences, is_trec, read_sequences, read_trec
from receval_nb.io.list_cells import PLACE, lists_beside
from receval_nb.io.table import InputTable
from receval_nb.io.table_spec import Described
from receval_nb.io.text import TextFile
from receval_nb.predictions.by_position import (
    named_if_alone,
    read_bare_numbers,
    require_a_list_for_each_row,
    with_row_numbers,
)
from receval_nb.predictions.truth import Truth, with_items

_RUN_LINE = r"\S+\s+(Q0|q0|0)\s+\S+\s+\d+\s+\S+\s+\S+"
_OUR_QUERY = r"[0-9a-f]{10}-(test|validation)-\d+"
_ROLES = {name: Role(required=False) for name in ("user", "item", "query", "listed", "score", "rank")}
_ROLES |= {name: Role(required=False, idle=True) for name in ("model", "seed")}


def read_predictions(given: Described, truth: Truth, *, has_codes: bool) -> InputTable:
    is_click = truth.study.measures.task == "click"

    def special(text: TextFile, roles: Mapping[str, Role], given: Described) -> InputTable | None:
        if is_click and (scores := read_bare_numbers(text, "score")) is not None:
            return scores
        if is_trec(text, _RUN_LINE, given):
            return _by_query(read_trec(text, {"user": 0, "item": 2, "score": 4}, 6), truth)
        if not are_sequences(text, roles, given):
            return None
        table = read_sequences(text, is_asked_for=given.layout == "sequences")
        return _by_query(table.take((table.frame["item"] != "").to_numpy()), truth)

    table = named_if_alone(read_table(given, _ROLES, special), "score")
    as_read = table
    if truth.rows_without_ids is not None:
        table = with_row_numbers(table)
    if table.named.get("user") == KEYS:
        table = _by_query(table, truth)
    if "query" in table:  # a program may predict the validation queries too
        table = _without_queries(table, f"{truth.study.fingerprint[:10]}-validation-")
    if not is_click and "score" in table and "item" not in table and "listed" not in table:  # as Kaggle's `prediction`
        frame = table.frame.rename(columns={"score": "listed"})
        if table.text("score").head(1000).str.contains(r"\S[\s,]+\S|\[").any():
            table = replace(table, frame=frame, named=table.named | {"listed": table.named["score"]})
    order = [role for role in ("score", "rank") if role in table]
    # Beside a single score or rank, a list is one item's code.
    if not (has_codes and "item" in table and order and lists_beside(table, order[0]) is None):
        spaces = given.lists
        if spaces is None and not order and "item" in table:
            spaces = _is_spaced(table)
        table = with_items(table, spaces)
    if truth.rows_without_ids is not None and "item" in table:
        require_a_list_for_each_row(as_read, truth.rows_without_ids, has_lists=PLACE in table)
    if PLACE in table and not order:
        table.frame = table.frame.assign(rank=table.frame[PLACE])
    one_row_each = is_click and "query" in table and len(truth.queries) == len(truth.answers)
    # The table needs one column from each of these groups.
    needs: list[tuple[str, ...]] = [("user", "query"), ("score",) if is_click else ("score", "rank")]
    if not one_row_each:
        needs.append(("item",))
    if truth.labelled_rows is not None:
        needs = [("score",)]
    raise_all(
        [
            f"{table.name} has no {' or '.join(names)} column; its header is {examples(table.header, 12)}. Name it "
            f"with rv.columns(file, {names[0]}=...), or give its position from 0 if there is no header."
            for names in needs
            if not any(name in table for name in names)
        ]
    )
    return table


def _without_queries(table: InputTable, prefix: str) -> InputTable:
    """Drop the queries whose ids start with `prefix`, unless that would drop them all."""
    if table.frame["query"].dtype.kind != "O":
        return table
    others = ~table.text("query").str.startswith(prefix).to_numpy()
    return table.take(others) if others.any() and not others.all() else table


def runs_in(table: InputTable, name: str) -> dict[str, dict[int | None, InputTable]]:
    """Each model's rows under each seed. `name` is the model's, if the user gave one; an unstated seed is None."""
    if not name and "model" not in table:
        raise InputError(
            f"{table.name} has no model column. Give predictions by model, like {{'mine': ['seed0.csv', 'seed1.csv']}}."
        )
    by_model = {name: table}
    if "model" in table and (not name or _separates_runs(table, "model")):
        by_model = _groups(table, "model")
        by_model = {name: by_model[name]} if name in by_model else by_model
    runs: dict[str, dict[int | None, InputTable]] = {}
    for model, own in by_model.items():
        if "seed" in own and _separates_runs(own, "seed"):
            own.refuse(
                ~own.text("seed").str.fullmatch(r"\d+(\.0)?"),
                "seed",
                "the seed is not a whole number",
                "Number the seeds.",
            )
            runs[model] = {int(float(seed)): rows for seed, rows in _groups(own, "seed").items()}
        else:
            runs[model] = {None: own}
    return runs


def _groups(table: InputTable, role: str) -> dict[str, InputTable]:
    codes, names = table.coded(role)
    return {name: table.take(np.flatnonzero(codes == code)) for code, name in enumerate(names)}


def _separates_runs(table: InputTable, role: str) -> bool:
    """Whether a model or seed column separates several runs.

    It may instead say which component of a single model chose each item. Then no item or rank repeats for a query.
    """
    if table.frame[role].nunique() < 2:
        return False
    query_columns = [each for each in ("user", "query") if each in table]
    keys = ([*query_columns, each] for each in ("item", "rank") if each in table)
    return "item" not in table or any(table.frame.duplicated(key).any() for key in keys)


def _is_spaced(table: InputTable) -> bool | None:
    """Return True if the item cells contain spaces, and None otherwise.

    This is for tables without a score or a rank, in which only a list can give an order, so spaces are delimiters.
    """
    return True if table.text("item").head(1000).str.contains(" ", regex=False).any() else None


def _by_query(table: InputTable, truth: Truth) -> InputTable:
    """Rename the user column to query if it holds query ids, since a line may start with either."""
    ids = table.frame["user"]
    if truth.has_query_ids and (re.fullmatch(_OUR_QUERY, str(ids.iloc[0])) or ids.isin(truth.queries["query"]).any()):
        return replace(table, frame=table.frame.rename(columns={"user": "query"}))
    return table
