"""The answers that outside predictions are scored against: a plain file, or a split of ours."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from receval_nb.common.arrays import Array, changes
from receval_nb.common.errors import InputError
from receval_nb.common.words import count, share
from receval_nb.datasets.dataset import Origin, Step
from receval_nb.io.columns import Role
from receval_nb.io.delimited import TextFile
from receval_nb.io.files import content_hash
from receval_nb.io.formats import Tabular, open_tabular, tabulate
from receval_nb.io.ids import hashable, places
from receval_nb.io.paths import located
from receval_nb.io.table import InputTable
from receval_nb.metrics.measures import Measures
from receval_nb.protocols.export import MANIFEST, held_out_tables, item_table, open_export
from receval_nb.protocols.split import Split
from receval_nb.protocols.study import Study

_QRELS_LINE = r"\S+\s+(0|Q0)\s+\S+\s+-?\d+"


@dataclass(frozen=True, eq=False)
class Truth:
    """Frames of text ids. `queries` has query and user; the others have query and item.

    Without a query column in the truth, a user's id is also the id of their one query.
    """

    study: Study
    queries: pd.DataFrame
    #: The relevant items; or for clicks every row, with its label.
    answers: pd.DataFrame
    #: Each answer's place in `queries`.
    owners: Array
    has_query_ids: bool
    seen: pd.DataFrame | None = None
    candidates: pd.DataFrame | None = None
    #: The catalogue, known only for a split of ours.
    items: pd.Index | None = None
    spared: Array | None = None
    #: Queries that were left out for having no relevant item.
    skipped: frozenset[str] = frozenset()


def read_truth(given: Split | Tabular, *, encoding: str | None = None) -> Truth:
    if isinstance(given, Split):
        tables = held_out_tables("test", given.test, given.train, given.fingerprint, inputs=False)
        return _of_split(given.study, tables | {"items.csv": item_table(given.data)})
    if isinstance(given, str | Path) and str(given):
        path = located(given)
        folder = path.parent if path.name == MANIFEST else path
        if (folder / MANIFEST).exists() or (folder / "test_queries.csv").exists():
            study = open_export(folder)
            files = [
                file for pattern in ("test_*.csv", "items.csv", "answers/test.csv") for file in folder.glob(pattern)
            ]
            ours = re.compile(r"test_(queries|seen|candidates)\.csv|items\.csv|test\.csv")
            tables = {
                file.relative_to(folder).as_posix(): pd.read_csv(file, dtype="str", na_filter=False)
                for file in files
                if ours.fullmatch(file.name)
            }
            return _of_split(study, tables)
        if path.parent.name == "answers" and (path.parent.parent / MANIFEST).exists():
            raise InputError(f"Give the export's folder, {path.parent.parent}, as the truth, so that its rules apply.")
    opened = open_tabular(given, encoding)
    if isinstance(opened, TextFile) and is_trec(opened, _QRELS_LINE):
        return _of_table(read_trec(opened, {"user": 0, "item": 2, "relevance": 3}, 4))
    optional = {name: Role(required=False) for name in ("user", "query", "label", "relevance")}
    return _of_table(tabulate(opened, {"item": Role(), **optional}))


def is_trec(text: TextFile, line_pattern: str) -> bool:
    first = next((line.strip() for line in text.head() if line.strip() and not line.startswith("#")), "")
    return bool(re.fullmatch(line_pattern, first))


def read_trec(text: TextFile, columns: Mapping[str, int], width: int) -> InputTable:
    lines = pd.Series(text.content.split("\n"), dtype="str").str.strip()
    lines.index += 1
    lines = lines[(lines != "") & ~lines.str.startswith("#")]
    cells = lines.str.split()
    table = InputTable(pd.DataFrame({"line": lines}), str(text.file), text.file.source, notes=list(text.notes))
    table.refuse(cells.str.len() != width, "line", f"a TREC line needs {width} fields", "Ids cannot hold spaces.")
    table.frame = pd.DataFrame({role: cells.str[i] for role, i in columns.items()}).astype("str")
    return table


def _of_split(study: Study, tables: Mapping[str, pd.DataFrame]) -> Truth:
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
    if "user" not in table and "query" not in table:
        raise InputError(f"{table.name} has no user column; its header is {', '.join(table.header)}. Call it 'user'.")
    user = table.coded("user" if "user" in table else "query").ordered()
    query = table.coded("query").ordered() if "query" in table else user
    task = "click" if "label" in table else "ranking"
    notes = list(table.notes)
    alarms = []
    skipped = frozenset[str]()
    if task == "ranking" and not (relevant := _relevant(table, notes)).all():
        keys = query_keys(pd.DataFrame({"user": user.text(), "query": query.text()}))
        skipped = frozenset(keys.tolist()) - frozenset(keys[relevant].tolist())
        alarms += [f"Skipped {count(len(skipped), 'query')} with no relevant item in the truth."] if skipped else []
        table.frame = table.frame[relevant]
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
    starts = changes(user.codes, query.codes)
    users = int(changes(user.codes).sum())
    queries = rows.loc[starts, ["query", "user"]].reset_index(drop=True)
    facts = {
        "test_queries": len(rows if task == "click" else queries),
        "test_users": users,
        "skipped_queries": len(skipped),
    }
    if task == "click" and (one_class := int((rows["label"].groupby(user.codes).nunique() == 1).sum())):
        facts["one_class_users"] = one_class
        notes.append(f"{share(one_class, users, 'test user')} have only one class, and so no AUC of their own.")
    step = Step("Test answers", users, len(item.ids), len(rows))
    study = Study(
        origin=Origin("Predictions", (table.source,), steps=(step,), notes=tuple(notes), warnings=tuple(alarms)),
        protocol={"name": "Predictions"},
        design="The split and the predictions were made outside receval, which could not check how. "
        + (
            "Each labelled row is scored once."
            if task == "click"
            else "Lists are scored as given, with no item hidden. A query without predictions counts as a miss."
        ),
        measures=Measures(task=task, cutoffs=(10, 20) if task == "ranking" else ()),
        fingerprint=content_hash(*(part for _, column in rows.items() for part in hashable(column))),
        facts=facts,
    )
    return Truth(study, queries, rows, np.cumsum(starts) - 1, has_query_ids="query" in table, skipped=skipped)


def _relevant(table: InputTable, notes: list[str]) -> Array:
    relevant = (table.text("item") != "").to_numpy()
    if "relevance" in table:
        grades = table.numbers("relevance")
        relevant = relevant & (grades > 0)
        notes += ["Every positive grade of relevance counts as 1."] if grades.max() > 1 else []
    if not relevant.any():
        raise InputError(f"{table.name} names no relevant item. Check the item and relevance columns.")
    return relevant


def query_keys(rows: pd.DataFrame) -> pd.Index:
    """One text key per row for its (user, query) pair, since query ids may start again for each user."""
    return pd.Index(rows["user"] + "\x1f" + rows["query"])
