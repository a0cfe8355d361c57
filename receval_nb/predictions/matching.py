"""Predictions made elsewhere, turned into the same outcomes as a model's own scores."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from receval_nb.common.arrays import Array, changes, distinct, pair_keys
from receval_nb.common.errors import InputError, examples, raise_all
from receval_nb.common.words import count, share
from receval_nb.io.columns import Role
from receval_nb.io.delimited import TextFile
from receval_nb.io.formats import Tabular, open_tabular, tabulate
from receval_nb.io.ids import Coded, places
from receval_nb.io.table import InputTable
from receval_nb.predictions.lists import Lists, rank_lists
from receval_nb.predictions.truth import Truth, is_trec, query_keys, read_trec
from receval_nb.results.run import Clicks, Ranks

_RUN_LINE = r"\S+\s+(Q0|q0|0)\s+\S+\s+\d+\s+\S+\s+\S+"
_OUR_QUERY = r"[0-9a-f]{10}-(test|validation)-\d+"


class Predictions:
    """One file, read and matched to the truth. All of its faults are raised together."""

    def __init__(self, given: Tabular, truth: Truth, *, encoding: str | None = None) -> None:
        self._truth = truth
        self._faults = list[str]()
        self._click = truth.study.measures.task == "click"
        self.table = table = self._read(given, encoding)
        self.warnings = list(table.notes)

        ids = {role: self._attempt(table.coded, role) for role in ("user", "query", "item") if role in table}
        scores = self._attempt(table.numbers, "score" if "score" in table else "rank")
        rows = {role: coded or Coded.of(table.text(role)) for role, coded in ids.items()}
        remedy = "Give each item once; use one file per seed, and a query column if a user has several queries."
        self._attempt(table.refuse, _repeated(rows), list(rows)[-1], "the item comes twice for one query", remedy)
        if all(ids.values()):
            self._attempt(self._match, rows)
        raise_all(self._faults)
        self._scores: Array = scores if "score" in table else -scores

    def outcome(self, *, complete: bool) -> Ranks | Clicks:
        """`complete` says that the lists were not cut: the model recommends nothing beyond them."""
        if self._click:
            return Clicks(self._truth.answers["label"].to_numpy(bool), self._scores[self._row_of_answer])
        lists = Lists(self._query, self._item, self._scores)
        ranks, warnings = rank_lists(lists, self._truth, self._items, self._wanted, complete=complete)
        self.warnings += warnings
        return ranks

    def _read(self, given: Tabular, encoding: str | None) -> InputTable:
        opened = open_tabular(given, encoding)
        if isinstance(opened, TextFile) and is_trec(opened, _RUN_LINE):
            table = read_trec(opened, {"user": 0, "item": 2, "score": 4}, 6)
            first = table.frame["user"].iloc[0]
            if self._truth.has_query_ids and (
                re.fullmatch(_OUR_QUERY, first) or table.frame["user"].isin(self._truth.queries["query"]).any()
            ):
                table.frame = table.frame.rename(columns={"user": "query"})
            return table
        roles = {name: Role(required=False) for name in ("user", "query", "item", "score", "rank")}
        table = tabulate(opened, roles)
        one_row_each = self._click and "query" in table and len(self._truth.queries) == len(self._truth.answers)
        needs = [("user", "query"), ("score",) if self._click else ("score", "rank")] + (
            [] if one_row_each else [("item",)]
        )
        raise_all(
            [
                f"{table.name} has no {' or '.join(names)} column; its header is "
                f"{examples(table.header, 12)}. Add or rename one."
                for names in needs
                if not any(name in table for name in names)
            ]
        )
        return table

    def _attempt(self, step: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return step(*arguments)
        except InputError as error:
            self._faults.append(str(error))
            return None

    def _match(self, rows: dict[str, Coded]) -> None:
        truth = self._truth
        name = self.table.name
        role = "query" if "query" in rows else "user"
        self._query = self._match_queries(rows)
        asked = rows[role]
        known = self._query >= 0
        if not known.any():
            raise InputError(
                f"No user or query of {name} is in the truth. It has {examples(asked.ids[:3])}, and the truth "
                f"{examples(truth.queries[role].unique()[:3])}. Write the original ids, not a framework's own numbers."
            )
        skipped = {key.split("\x1f")[role == "query"] for key in truth.skipped}
        if unknown := set(asked.ids[distinct(asked.codes[~known])]) - skipped:
            self.warnings.append(f"predictions for {count(len(unknown), f'unknown {role}')} were ignored.")
        wanted = Coded.of(truth.answers["item"])
        items = rows.get("item") or wanted.take(np.argsort(truth.owners)[self._query])

        # Items keep the catalogue's numbers if there is one.
        self._items = Coded.of(items.ids.append(wanted.ids)).ids if truth.items is None else truth.items
        self._item = items.places(self._items)
        self._wanted = pair_keys(truth.owners, wanted.places(self._items), len(self._items))
        remedy = "Write the ids of items.csv, not a framework's own numbers or padding."
        self.table.refuse(
            known & (self._item < 0),
            "item" if "item" in self.table else "query",
            "the item is not in the split",
            remedy,
        )
        if truth.items is None and len(self._items) == len(items.ids) + len(wanted.ids):
            self._refuse_respelled(items.ids.to_series())
        if self._click:
            self._match_clicks(known)

    def _refuse_respelled(self, items: pd.Series) -> None:
        """No item in common may be a poor model on a tiny truth, but is far more often a mix-up of ids."""
        wanted = self._truth.answers["item"]
        message = (
            f"no item of {self.table.source.name} is in the truth. It has {examples(items.unique()[:3])}, and the "
            f"truth {examples(wanted.unique()[:3])}. Check that both write ids the same way."
        )
        bare, bare_wanted = (ids.str.lower().str.replace(r"^0+|\.0+$", "", regex=True) for ids in (items, wanted))
        if bare.isin(bare_wanted).any() or min(items.nunique(), wanted.nunique()) >= 50:
            raise InputError(message[0].upper() + message[1:])
        self.warnings.append(message)

    def _match_queries(self, rows: dict[str, Coded]) -> Array:
        """Each row's query in the truth, or -1."""
        truth, table = self._truth, self.table

        def text(*roles: str) -> pd.DataFrame:
            return pd.DataFrame({role: rows[role].text() for role in roles})

        if "query" in rows and truth.items is not None:
            foreign = ~rows["query"].ids.str.startswith(f"{truth.study.fingerprint[:10]}-test-")[rows["query"].codes]
            problem = f"the query is not a test query of the split with fingerprint {truth.study.fingerprint[:10]}"
            table.refuse(foreign, "query", problem, "Score against the export that these predictions were made for.")
        if "query" in rows and (truth.has_query_ids or "user" not in rows):
            if "user" in rows and not truth.queries["user"].equals(truth.queries["query"]):
                return places(query_keys(text("user", "query")), query_keys(truth.queries))
            by, missing = "query", "user"
        else:
            by, missing = "user", "query"
            if "query" in rows and text("user", "query").groupby("user")["query"].nunique().max() > 1:
                raise InputError(
                    f"{table.name} has several queries for a user, and the truth has no query column. Add one."
                )
        if not truth.has_query_ids or truth.queries[by].is_unique:
            return rows[by].places(truth.queries[by])
        pairs = truth.answers[[by, "item"]]
        if not self._click or "item" not in rows or pairs.duplicated().any():
            raise InputError(
                f"A {by} alone does not identify a query in the truth, so {table.name} needs a {missing} column."
            )
        answer = pd.MultiIndex.from_frame(pairs).get_indexer(pd.MultiIndex.from_frame(text(by, "item")))
        return np.where(answer < 0, -1, truth.owners[answer])

    def _match_clicks(self, known: Array) -> None:
        answers = self._truth.answers
        rows = np.flatnonzero(known)
        given = pd.Index(pair_keys(self._query[rows], self._item[rows], len(self._items)))
        if not given.is_unique:
            return  # already among the faults
        found = given.get_indexer(self._wanted)
        if (absent := answers[found < 0]).size:
            raise InputError(
                f"{self.table.name} has no score for {share(len(absent), len(answers), 'row')} of the truth, such as "
                f"{examples(absent['user'][:3] + ', ' + absent['item'][:3])}. Click metrics need a score for every row."
            )
        if len(rows) > len(answers):
            self.warnings.append(
                f"{count(len(rows) - len(answers), 'prediction')} for rows outside the truth were ignored."
            )
        self._row_of_answer = rows[found]


def _repeated(rows: dict[str, Coded]) -> Array:
    """Sorting one number for each row rules repeats out far sooner than pandas finds them."""
    keys, *others = (column.codes for column in rows.values())
    for codes in others:
        keys = pair_keys(keys, codes, int(codes.max()) + 1)  # an overflow can only raise a false alarm
    if changes(np.sort(keys)).all():
        return np.zeros(len(keys), dtype=bool)
    return pd.DataFrame({role: column.codes for role, column in rows.items()}).duplicated().to_numpy()
