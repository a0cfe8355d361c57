"""Predictions made elsewhere, turned into the same outcomes as a model's own scores."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from receval_nb.common.arrays import Array, changes, distinct, pair_keys
from receval_nb.common.cautions import Caution
from receval_nb.common.errors import InputError, examples, raise_all
from receval_nb.common.words import count, share
from receval_nb.io.ids import Coded, places
from receval_nb.io.table import InputTable
from receval_nb.predictions.generated_lists import WASTED
from receval_nb.predictions.repeats import REPEAT_REMEDY, entries_of, refuse_mixed_lists
from receval_nb.predictions.target_ranks import rank_lists, visible
from receval_nb.predictions.truth import Truth, query_keys
from receval_nb.results.ranked_lists import Lists
from receval_nb.results.run import Clicks, Ranks


class MatchedRows:
    """One run's rows, matched to the truth. All of its faults are raised together."""

    def __init__(self, table: InputTable, truth: Truth, *, ranks: str) -> None:
        self._truth = truth
        self._faults = list[str]()
        self._click = truth.study.measures.task == "click"
        self.table = table
        self.warnings = list[Caution]()
        ids = {role: self._attempt(table.coded, role) for role in ("user", "query", "item") if role in table}
        by_position = "rank" in table and ranks == "position" and not self._click
        wanted = ["score"] if "score" in table else []
        wanted += ["rank"] if by_position or not wanted else []
        numbers = {role: self._attempt(table.numbers, role) for role in wanted}
        rows = {role: coded or Coded.of(table.text(role)) for role, coded in ids.items()}
        self._attempt(self._refuse_repeats, rows, all(each is not None for each in numbers.values()))
        if all(ids.values()):
            self._attempt(self._match, rows)
        if by_position and numbers["rank"] is not None:
            remedy = "If it only gives an order, set ranks='order'; if higher is better, call the column 'score'."
            self._attempt(table.refuse, numbers["rank"] < 0, "rank", "the rank is no position", remedy)
        raise_all(self._faults)
        self._scores: Array = numbers["score"] if "score" in numbers else -numbers["rank"]
        self._positions = None
        if by_position:
            self._positions = numbers["rank"] if numbers["rank"].min() else numbers["rank"] + 1

    def outcome(self, *, complete: bool, graded: bool) -> Ranks | Clicks:
        """Return the run's ranks, or its click scores.

        `complete` says that the lists were not truncated: the model recommends nothing beyond them.
        """
        truth = self._truth
        if self._click:
            impressions = truth.owners if truth.has_impressions else None
            return Clicks(truth.answers["label"].to_numpy(bool), self._scores[self._row_of_answer], impressions)
        lists = Lists(self._query, self._item, self._scores, self._positions)
        if "score" in self.table and lists.positions is not None and lists.disagree():
            self._warn("its scores and ranks disagree, and the ranks were used.", "ranks='order' uses the scores.")
            lists = lists._replace(score=-lists.positions)
        ranks, warnings = rank_lists(lists, truth, self._items, self._wanted, complete=complete)
        self.warnings += warnings
        return replace(ranks, gains=truth.answers["grade"].to_numpy()) if graded else ranks

    def visible_lists(self) -> Lists:
        """Return the rows whose items the split allows as candidates, each query's best first."""
        lists = Lists(self._query, self._item, self._scores)
        return visible(lists.take(lists.query >= 0).best_first(), self._truth, self._items, self._wanted)[0]

    def _warn(self, fact: str, advice: str = "") -> None:
        self.warnings.append(Caution(fact, advice, "data"))

    def _attempt(self, step: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return step(*arguments)
        except InputError as error:
            self._faults.append(str(error))
            return None

    def _refuse_repeats(self, rows: dict[str, Coded], has_numbers: bool) -> None:
        if not (repeated := _repeated(rows)).any():
            return
        if has_numbers and not self._click:
            refuse_mixed_lists(self.table, entries_of(self.table))
        remedy = "Give each row once, or add a column that tells them apart." if self._click else REPEAT_REMEDY
        self.table.refuse(repeated, list(rows)[-1], "the item comes twice for one query", remedy)

    def _match(self, rows: dict[str, Coded]) -> None:
        truth = self._truth
        name = self.table.name
        role = "query" if "query" in rows else "user"
        self._query = self._match_queries(rows)
        query_ids = rows[role]
        known = self._query >= 0
        if not known.any():
            raise InputError(
                f"No user or query of {name} is in the truth. It has {examples(query_ids.ids[:3])}, and the truth "
                f"{examples(truth.queries[role].unique()[:3])}. Write the original ids, not a framework's own numbers."
            )
        skipped = {key.split("\x1f")[role == "query"] for key in truth.skipped}
        if unknown := set(query_ids.ids[distinct(query_ids.codes[~known])]) - skipped:
            self._warn(f"predictions for {count(len(unknown), f'unknown {role}')} were ignored.")
        wanted = Coded.of(truth.answers["item"])
        items = rows.get("item") or wanted.take(np.argsort(truth.owners)[self._query])

        # Items keep the catalogue's numbers if there is one.
        if truth.items is None:
            self._items = Coded.of(items.ids.append(wanted.ids)).ids
        else:
            self._items = truth.items.append(items.ids[items.ids.str.startswith(WASTED)])
        self._item = items.places(self._items)
        # Under new_items="miss", a target may lie outside the catalogue. It gets a number that no listed item has.
        self._items = self._items.append(wanted.ids[~wanted.ids.isin(self._items)])
        self._wanted = pair_keys(truth.owners, wanted.places(self._items), len(self._items))
        remedy = "Write the ids of items.csv, not a framework's own numbers or padding; or set invalid='miss'."
        self.table.refuse(
            known & (self._item < 0),
            "item" if "item" in self.table else "query",
            "the item is not in the split",
            remedy,
        )
        if truth.items is None:
            _refuse_unsplit_lists(wanted.ids, items.ids, "truth")
            _refuse_unsplit_lists(items.ids, wanted.ids, "predictions")
        if truth.items is None and len(self._items) == len(items.ids) + len(wanted.ids):
            self._check_no_common_items(items.ids.to_series())
        if self._click:
            self._match_clicks(known)

    def _check_no_common_items(self, items: pd.Series) -> None:
        """Raise or warn when the predictions and the truth have no item in common.

        That can be a poor model on a tiny truth, but far more often the two write their ids differently.
        """
        wanted = self._truth.answers["item"]
        fact = f"item of {self.table.source.name} is in the truth."
        advice = "Check that both write ids the same way."
        bare, bare_wanted = (ids.str.lower().str.replace(r"^0+|\.0+$", "", regex=True) for ids in (items, wanted))
        if bare.isin(bare_wanted).any() or min(items.nunique(), wanted.nunique()) >= 50:
            found = f"It has {examples(items.unique()[:3])}, and the truth {examples(wanted.unique()[:3])}."
            raise InputError(f"No {fact} {found} {advice}")
        self._warn(f"no {fact}", advice)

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
            self._warn(f"{count(len(rows) - len(answers), 'prediction')} for rows outside the truth were ignored.")
        self._row_of_answer = rows[found]


def _refuse_unsplit_lists(ids: pd.Index, others: pd.Index, whose: str) -> None:
    """Raise if `ids` seem to be unsplit lists: they are not among `others`, but the words inside them are."""
    spaced = ids[ids.str.contains(r"\S[ |;,]\S")]
    spaced = spaced[places(spaced, others) < 0][:100] if len(spaced) else spaced
    known = set(others) if len(spaced) else set()
    lists = [cell for cell in spaced if known.intersection(re.split("[ |;,]+", cell))]
    if len(lists) > len(spaced) / 2:
        raise InputError(
            f"In the {whose}, cells such as {examples(lists)} seem to be lists of items. If spaces separate them, give "
            "rv.columns(file, lists=True); otherwise write one item in each row."
        )


def _repeated(rows: dict[str, Coded]) -> Array:
    """Mark the rows that repeat an earlier row.

    Most tables have none, and sorting one integer per row shows that much faster than pandas' `duplicated`.
    """
    keys, *others = (column.codes for column in rows.values())
    lists = np.flatnonzero(changes(keys))
    if (
        len(others) == 1
        and len(lists) == len(next(iter(rows.values())).ids)
        and np.ptp(np.diff(lists, append=len(keys))) == 0
    ):
        table = np.sort(others[0].reshape(len(lists), -1), axis=1)  # top-k lists, one after another
        if (table[:, 1:] != table[:, :-1]).all():
            return np.zeros(len(keys), dtype=bool)
    for codes in others:
        keys = pair_keys(keys, codes, int(codes.max()) + 1)  # an overflow can only raise a false alarm
    if changes(np.sort(keys)).all():
        return np.zeros(len(keys), dtype=bool)
    return pd.DataFrame({role: column.codes for role, column in rows.items()}).duplicated().to_numpy()
