"""Predictions made elsewhere, turned into the same outcomes as a model's own scores."""

import functools
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from receval_nb.common.arrays import Array, changes, contains, pair_keys
from receval_nb.common.errors import InputError, examples, raise_all
from receval_nb.common.words import count, share
from receval_nb.datasets.reading.columns import Role
from receval_nb.datasets.reading.delimited import Text
from receval_nb.datasets.reading.formats import Tabular, open_tabular, tabulate
from receval_nb.datasets.reading.table import Table
from receval_nb.metrics.ranking import UNRANKED
from receval_nb.runs.run import TOP_ITEMS, Clicks, Ranks
from receval_nb.runs.truth import Truth, is_trec, query_keys, read_trec

_RUN_LINE = r"\S+\s+(Q0|q0|0)\s+\S+\s+\d+\s+\S+\s+\S+"
_OUR_QUERY = r"[0-9a-f]{10}-(test|validation)-\d+"


class Predictions:
    """One file, read and matched to the truth. All of its faults are raised together."""

    def __init__(self, given: Tabular, truth: Truth, *, encoding: str | None = None) -> None:
        self._truth, self._faults = truth, list[str]()
        self._click = truth.study.measures.task == "click"
        self.table = table = self._read(given, encoding)
        self.warnings = list(table.notes)

        ids = {role: self._attempt(table.coded, role) for role in ("user", "query", "item") if role in table}
        scores = self._attempt(table.numbers, "score" if "score" in table else "rank")
        # Each id is looked up once, however many rows have it.
        rows = pd.DataFrame(
            {role: pd.Categorical.from_codes(*(coded or pd.factorize(table.text(role)))) for role, coded in ids.items()}
        )
        remedy = "Give each item once; use one file per seed, and a query column if a user has several queries."
        self._attempt(table.refuse, _repeated(rows), rows.columns[-1], "the item comes twice for one query", remedy)
        if all(ids.values()):
            self._attempt(self._match, rows)
        raise_all(self._faults)
        self._scores: Array = scores if "score" in table else -scores

    @functools.cached_property
    def _keys(self) -> pd.Index:
        return query_keys(self._truth.queries)

    def outcome(self, *, complete: bool) -> Ranks | Clicks:
        """`complete` says that the lists were not cut: the model recommends nothing beyond them."""
        if self._click:
            return Clicks(self._truth.answers["label"].to_numpy(bool), self._scores[self._row_of_answer])
        return self._ranks(complete)

    def _read(self, given: Tabular, encoding: str | None) -> Table:
        opened = open_tabular(given, encoding)
        if isinstance(opened, Text) and is_trec(opened, _RUN_LINE):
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

    def _match(self, rows: pd.DataFrame) -> None:
        truth, name = self._truth, self.table.name
        self._query = self._match_queries(rows)
        known = self._query >= 0
        asked = rows["query" if "query" in rows else "user"]
        if not known.any():
            raise InputError(
                f"No user or query of {name} is in the truth. It has {examples(asked.unique()[:3])}, and the truth "
                f"{examples(truth.queries[asked.name].unique()[:3])}. Write the original ids, not a "
                "framework's own numbers."
            )
        skipped = {key.split("\x1f")[asked.name == "query"] for key in truth.skipped}
        if unknown := set(asked[~known].unique()) - skipped:
            self.warnings.append(f"predictions for {count(len(unknown), f'unknown {asked.name}')} were ignored.")
        if "item" not in rows:
            rows = rows.assign(item=truth.answers["item"].astype("category").array[self._query])

        # Items keep the catalogue's numbers if there is one.
        listed = rows["item"].cat.categories
        self._items = listed.append(pd.Index(truth.answers["item"])).unique() if truth.items is None else truth.items
        self._item = _places(self._items, rows["item"])
        remedy = "Write the ids of items.csv, not a framework's own numbers or padding."
        self.table.refuse(
            known & (self._item < 0),
            "item" if "item" in self.table else "query",
            "the item is not in the split",
            remedy,
        )
        if truth.items is None and len(self._items) == len(listed) + truth.answers["item"].nunique():
            self._refuse_respelled(listed.to_series())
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

    def _match_queries(self, rows: pd.DataFrame) -> Array:
        """Each row's query in the truth, or -1."""
        truth, table = self._truth, self.table
        if "query" in rows and truth.items is not None:
            foreign = ~rows["query"].str.startswith(f"{truth.study.fingerprint[:10]}-test-")
            problem = f"the query is not a test query of the split with fingerprint {truth.study.fingerprint[:10]}"
            table.refuse(foreign, "query", problem, "Score against the export that these predictions were made for.")
        if "query" in rows and (truth.has_query_ids or "user" not in rows):
            if "user" in rows and not truth.queries["user"].equals(truth.queries["query"]):
                return self._keys.get_indexer(query_keys(rows))
            by, missing = "query", "user"
        else:
            by, missing = "user", "query"
            if "query" in rows and rows.groupby("user")["query"].nunique().max() > 1:
                raise InputError(
                    f"{table.name} has several queries for a user, and the truth has no query column. Add one."
                )
        if truth.queries[by].is_unique:
            return _places(pd.Index(truth.queries[by]), rows[by])
        pairs = truth.answers[[by, "item"]]
        if not self._click or "item" not in rows or pairs.duplicated().any():
            raise InputError(
                f"A {by} alone does not identify a query in the truth, so {table.name} needs a {missing} column."
            )
        answer = pd.MultiIndex.from_frame(pairs).get_indexer(pd.MultiIndex.from_frame(rows[[by, "item"]].astype("str")))
        return np.where(answer < 0, -1, self._keys.get_indexer(query_keys(truth.answers))[answer])

    def _pairs(self, rows: pd.DataFrame) -> Array:
        return pair_keys(_places(self._keys, query_keys(rows)), _places(self._items, rows["item"]), len(self._items))

    def _match_clicks(self, known: Array) -> None:
        answers, rows = self._truth.answers, np.flatnonzero(known)
        given = pd.Index(pair_keys(self._query[rows], self._item[rows], len(self._items)))
        if not given.is_unique:
            return  # already among the faults
        found = given.get_indexer(self._pairs(answers))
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

    def _ranks(self, complete: bool) -> Ranks:
        truth, n_queries, width = self._truth, len(self._truth.queries), len(self._items)
        known = self._query >= 0
        query, item, scores = self._query[known], self._item[known], self._scores[known]
        written, keys, wanted = (
            np.bincount(query, minlength=n_queries),
            pair_keys(query, item, width),
            self._pairs(truth.answers),
        )
        if missing := int((written == 0).sum()):
            self.warnings.append(f"{share(missing, n_queries, 'query')} have no prediction, and count as misses.")

        visible, candidates = (np.ones(len(keys), dtype=bool), np.full(n_queries, -1 if truth.items is None else width))
        if truth.candidates is not None:
            allowed = np.sort(self._pairs(truth.candidates))
            visible, candidates = contains(allowed, keys), np.bincount(allowed // width, minlength=n_queries)
        elif truth.seen is not None:
            hidden = np.setdiff1d(self._pairs(truth.seen), wanted)
            visible, candidates = (~contains(hidden, keys), width - np.bincount(hidden // width, minlength=n_queries))
        order = _best_first(query, scores, np.flatnonzero(visible))
        query, item, scores, keys = query[order], item[order], scores[order], keys[order]

        row, ties = _find(wanted, keys), np.append(np.flatnonzero(changes(query, scores)), len(query))
        first, tie = np.searchsorted(query, np.arange(n_queries)), np.searchsorted(ties, row, side="right") - 1
        above = np.where(row < 0, UNRANKED, ties[tie] - first[wanted // width])
        tied = np.where(row < 0, 0, ties[tie + 1] - ties[tie] - 1)
        top = np.full((n_queries, TOP_ITEMS), -1, dtype=np.int32)
        if truth.items is not None:
            place = np.arange(len(query)) - first[query]
            top[query[place < TOP_ITEMS], place[place < TOP_ITEMS]] = item[place < TOP_ITEMS]

        listed = np.bincount(query, minlength=n_queries)
        depth = None if complete else self._depth(written, listed, candidates, wanted[row < 0] // width)
        return Ranks(wanted // width, above, tied, candidates, top, depth)

    def _depth(self, written: Array, listed: Array, candidates: Array, unanswered: Array) -> int | None:
        """The longest lists are taken to be cut, and shorter ones to be all that the model had to offer."""
        partial = (written > 0) & (listed != candidates)
        if not partial.any():
            return None
        longest = int(written.max())
        # Hiding shortens a cut list, and an unlisted target could lie anywhere past what is left of it.
        cut = unanswered[written[unanswered] == longest]
        depth = int(listed[cut].min(initial=longest))
        if short := int((partial & (written < min(longest, TOP_ITEMS))).sum()):
            self.warnings.append(
                f"{count(short, 'list')} are shorter than the others; what they leave out counts as missed."
            )
        return depth


def _places(index: pd.Index, ids: pd.Series | pd.Index) -> Array:
    """Each id's place in the index, or -1. Arrow does this without making a Python string of each."""
    if isinstance(ids.dtype, pd.CategoricalDtype):
        return _places(index, ids.cat.categories)[ids.cat.codes.to_numpy()]
    values, known = (pa.chunked_array(pa.array(each, pa.large_string())) for each in (ids, index))
    return pc.index_in(values, known.combine_chunks()).fill_null(-1).to_numpy().astype(np.int64)


def _repeated(rows: pd.DataFrame) -> Array:
    """Sorting a hash of each row rules repeats out far sooner than pandas finds them."""
    hashes = functools.reduce(
        lambda a, b: a * 0x7FFFFFFF + b, (rows[role].cat.codes.to_numpy(np.int64) for role in rows)
    )
    return np.zeros(len(rows), dtype=bool) if changes(np.sort(hashes)).all() else rows.duplicated().to_numpy()


def _best_first(query: Array, scores: Array, rows: Array) -> Array:
    """The rows by query, then by falling score. Lists are mostly written in that order already."""
    rows = rows[np.argsort(query[rows], stable=True)]
    owners, values = query[rows], scores[rows]
    return rows if ((values[1:] <= values[:-1]) | changes(owners)[1:]).all() else rows[np.lexsort((-values, owners))]


def _find(wanted: Array, keys: Array) -> Array:
    """Where each wanted key is among the keys, or -1. Neither has repeats."""
    order, found = np.argsort(wanted), np.full(len(wanted), -1)
    nearest = order[np.searchsorted(wanted[order], keys).clip(max=len(wanted) - 1)]
    hits = np.flatnonzero(wanted[nearest] == keys)
    found[nearest[hits]] = hits
    return found
