"""The ground truth that outside predictions are scored against: a plain file, or a split that the kit made."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from receval_nb.common.arrays import Array, changes
from receval_nb.common.cautions import Caution
from receval_nb.common.errors import InputError, examples
from receval_nb.common.words import count, share
from receval_nb.datasets.dataset import Origin, Step
from receval_nb.io.columns import Role
from receval_nb.io.files import content_hash, located
from receval_nb.io.formats import Tabular, read_table
from receval_nb.io.ids import hashable, places
from receval_nb.io.line_layouts import are_sequences, is_trec, read_sequences, read_trec
from receval_nb.io.list_cells import PLACE, spread
from receval_nb.io.table import LABELS, InputTable
from receval_nb.io.table_spec import Described, described
from receval_nb.io.text import TextFile
from receval_nb.metrics.measures import Measures
from receval_nb.predictions.by_position import named_if_alone, read_bare_numbers, with_row_numbers
from receval_nb.protocols.export import (
    MANIFEST,
    TEST_ANSWERS,
    held_out_tables,
    item_table,
    open_export,
    read_test_tables,
)
from receval_nb.protocols.fold import Fold
from receval_nb.protocols.split_info import SplitInfo
from receval_nb.upgrade.reports import current_study

_QRELS_LINE = r"\S+\s+(0|Q0)\s+\S+\s+-?\d+"


@dataclass(frozen=True, eq=False)
class Truth:
    """The ground truth, as frames of text ids. `queries` has query and user; the other frames have query and item.

    Without a query column in the truth, a user's id is also the id of their one query.
    """

    study: SplitInfo
    queries: pd.DataFrame
    #: The relevant items, with any grade; or for clicks every row, with its label.
    answers: pd.DataFrame
    #: Each answer's place in `queries`.
    owners: Array
    has_query_ids: bool
    seen: pd.DataFrame | None = None
    candidates: pd.DataFrame | None = None
    #: The catalogue, known only for a split that the kit made.
    items: pd.Index | None = None
    spared: Array | None = None
    #: Queries that were left out for having no relevant item.
    skipped: frozenset[str] = frozenset()
    #: A file of labels in its own order, for predictions without ids.
    labelled_rows: InputTable | None = None
    #: A file of targets that names no user or query, as it was read. Each row is one query, known by its number.
    rows_without_ids: InputTable | None = None

    @property
    def has_impressions(self) -> bool:
        """Whether click rows come in groups that were shown together."""
        return "label" in self.answers and self.has_query_ids and len(self.queries) < len(self.answers)


def read_truth(given: Fold | Tabular, *, encoding: str | None = None) -> Truth:
    if isinstance(given, Fold):
        tables = held_out_tables("test", given.scored, given.train, given.fingerprint, inputs=False)
        return _of_split(given.study, tables | {"items.csv": item_table(given.data)})
    if isinstance(given, str | Path) and str(given):
        path = located(given)
        folder = path.parent if path.name == MANIFEST else path
        if (folder / MANIFEST).exists() or (folder / "test_queries.csv").exists():
            study = SplitInfo.from_dict(current_study(open_export(folder)))
            if not (folder / TEST_ANSWERS).exists():
                raise InputError(f"{folder} was exported without its test answers. Give the split itself as the truth.")
            return _of_split(study, read_test_tables(folder))
        if path.parent.name == "answers" and (path.parent.parent / MANIFEST).exists():
            raise InputError(f"Give the export's folder, {path.parent.parent}, as the truth, so that its rules apply.")
    own = described(given, encoding=encoding)
    roles = {name: Role(required=False) for name in ("user", "item", "query", "listed", "label", "relevance")}
    as_read = named_if_alone(read_table(own, roles, _read_special_layout), "label")
    has_targets = "item" in as_read or "listed" in as_read
    if has_targets and not any(role in as_read for role in ("user", "query", "label")):
        note = "The truth names no users. So each row is one query, and intervals take the rows as independent."
        numbered = with_row_numbers(replace(as_read, notes=[*as_read.notes, note]))
        return replace(_of_table(with_items(numbered, own.lists)), rows_without_ids=as_read)
    table = with_items(as_read, own.lists)
    if "label" in table:
        table = _with_row_ids(table)
    for names in (("user", "query"), ("item",)):
        if not any(name in table for name in names):
            raise InputError(
                f"{table.name} has no {names[0]} column; its header is {examples(table.header, 12)}. Name it with "
                f"rv.columns(file, {names[0]}=...), or give its position from 0 if there is no header."
            )
    return _of_table(table)


def _with_row_ids(table: InputTable) -> InputTable:
    """Fill in any missing item or user column with the row numbers, since labelled rows need no ids."""
    missing = [] if "item" in table else ["item"]
    missing += [] if "user" in table or "query" in table else ["user"]
    return replace(table, frame=table.frame.assign(**dict.fromkeys(missing, np.arange(len(table)))))


def _read_special_layout(text: TextFile, roles: Mapping[str, Role], given: Described) -> InputTable | None:
    if (labels := read_bare_numbers(text, "label")) is not None:
        return labels
    if is_trec(text, _QRELS_LINE, given):
        return read_trec(text, {"user": 0, "item": 2, "relevance": 3}, 4)
    if are_sequences(text, roles, given):
        return read_sequences(text, is_asked_for=given.layout == "sequences")
    return None


def with_items(table: InputTable, lists: bool | None) -> InputTable:
    """Return the table with one row per item, expanding any cells that hold lists."""
    if "item" not in table and "listed" in table:
        frame = table.frame.rename(columns={"listed": "item"})
        table = replace(table, frame=frame, named=table.named | {"item": table.named["listed"]})
        lists = lists is not False
    return spread(table, spaces=lists) if "item" in table and PLACE not in table else table


def _of_split(study: SplitInfo, tables: Mapping[str, pd.DataFrame]) -> Truth:
    answers = tables["answers/test.csv"]
    return Truth(
        study,
        tables["test_queries.csv"][["query", "user"]],
        answers.assign(label=answers["label"].astype(int) == 1) if "label" in answers else answers,
        places(answers["query"], tables["test_queries.csv"]["query"]).astype(np.int64),
        has_query_ids=True,
        seen=tables.get("test_seen.csv"),
        candidates=tables.get("test_candidates.csv"),
        items=pd.Index(tables["items.csv"]["item"]),
        spared=answers.drop_duplicates("query")["spared"].to_numpy(int) == 1 if "spared" in answers else None,
    )


def _of_table(table: InputTable) -> Truth:
    user = table.coded("user" if "user" in table else "query").ordered()
    query = table.coded("query").ordered() if "query" in table else user
    task = "click" if "label" in table else "ranking"
    notes = list(table.notes)
    cautions = list(_unused_labels(table))
    skipped = frozenset[str]()
    if task == "ranking" and not (relevant := _relevant(table)).all():
        keys = query_keys(pd.DataFrame({"user": user.text(), "query": query.text()}))
        skipped = frozenset(keys.tolist()) - frozenset(keys[relevant].tolist())
        if skipped:
            fact = f"Skipped {count(len(skipped), 'query')} with no relevant item in the truth."
            cautions.append(Caution(fact, question="data"))
        table = table.take(relevant)
        user = user.take(relevant)
        query = query.take(relevant)

    columns = {"user": user, "query": query, "item": table.coded("item").ordered()}
    order = np.lexsort([column.codes for column in reversed(columns.values())])
    first = changes(*(column.codes[order] for column in columns.values()))
    if task == "click":
        labels = table.labels()[order]
        remedy = "Add a query column that tells the rows apart, here and in the predictions."
        table.refuse(~first[np.argsort(order)], "item", "the user and item come twice", remedy)
        if labels.all() or not labels.any():
            raise InputError(f"{table.name} has labels of one class. For ranking, remove the label column.")
    elif not first.all():
        notes.append(f"{count(int((~first).sum()), 'repeated row')} of the truth counted once.")
    user, query, item = (column.take(order[first]) for column in columns.values())
    rows = pd.DataFrame({"user": user.text(), "query": query.text(), "item": item.text()})
    rows = rows.assign(label=labels) if task == "click" else rows
    if task == "ranking" and "relevance" in table:
        rows["grade"] = np.maximum.reduceat(_grades(table)[order], np.flatnonzero(first))
    starts = changes(user.codes, query.codes)
    users = int(changes(user.codes).sum())
    queries = rows.loc[starts, ["query", "user"]].reset_index(drop=True)
    facts = {
        "test_queries": len(rows if task == "click" else queries),
        "test_users": users,
        "skipped_queries": len(skipped),
    }
    measures = Measures(task=task, cutoffs=(10, 20) if task == "ranking" else ())
    if task == "click" and users == len(rows) and "user" not in table.named:
        measures = replace(measures, families=("auc", "logloss"))
        notes.append("The truth names no users. So there is no gAUC, and intervals take each row as independent.")
    elif task == "click" and (one_class := int((rows["label"].groupby(user.codes).nunique() == 1).sum())):
        facts["one_class_users"] = one_class
        notes.append(f"{share(one_class, users, 'test user')} have only one class, and so no AUC of their own.")
    read = tuple(filter(None, [table.columns_in_words()]))
    step = Step("Test answers", users, len(item.ids), len(rows))
    study = SplitInfo(
        origin=Origin(
            "Predictions", table.sources, steps=(step,), notes=tuple(notes), warnings=tuple(cautions), columns=read
        ),
        protocol={"name": "Predictions"},
        design="The split and the predictions were made outside receval, which could not check how. "
        + (
            "Each labelled row is scored once."
            if task == "click"
            else "Lists are scored as given, with no item hidden. A query without predictions counts as a miss."
        ),
        measures=measures,
        fingerprint=content_hash(
            *(part for name, column in rows.items() if name != "grade" for part in hashable(column))
        ),
        facts=facts,
    )
    return Truth(
        study,
        queries,
        rows,
        np.cumsum(starts) - 1,
        has_query_ids="query" in table,
        skipped=skipped,
        labelled_rows=table if task == "click" else None,
    )


def _grades(table: InputTable) -> Array:
    is_words = table.text("relevance").head(100).str.fullmatch("[A-Za-z]+").all()
    return (table.labels("relevance") if is_words else table.numbers("relevance")).astype(np.float64)


def _relevant(table: InputTable) -> Array:
    column = table.frame["item"]
    relevant = np.array(column.notna() if column.dtype.kind in "iu" else table.text("item") != "")
    if "relevance" in table:
        relevant &= _grades(table) > 0
    if not relevant.any():
        raise InputError(f"{table.name} names no relevant item. Check the item and relevance columns.")
    return relevant


def _unused_labels(table: InputTable) -> Iterator[str]:
    """Yield a warning for each unused column of zeros and ones, which may be meant as the label or the relevance."""
    if "label" in table or "relevance" in table:
        return
    for name in table.others:
        values = set(table.other(name, "other").text("other").str.lower().unique())
        if len(values) == 2 and {LABELS.get(value) for value in values} == {0, 1}:
            yield Caution(
                f"The truth's column {name!r} was not used, so its rows of 0 count as relevant too.",
                f"If they are not, give rv.columns(file, relevance={name!r}); or label={name!r}, for click metrics.",
                "data",
            )


def query_keys(rows: pd.DataFrame) -> pd.Index:
    """One text key per row for its (user, query) pair, since query ids may start again for each user."""
    return pd.Index(rows["user"] + "\x1f" + rows["query"])
