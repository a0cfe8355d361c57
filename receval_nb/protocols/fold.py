"""`Fold`: the events that a model trains on, and the queries that it is then scored on."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from receval_nb.common.arrays import Array, Ragged, changes, distinct, scramble
from receval_nb.datasets.dataset import GAP, TEST, Dataset, Origin
from receval_nb.io.files import content_hash
from receval_nb.io.times import PER_SECOND
from receval_nb.protocols.audit import Audit
from receval_nb.protocols.export import TEST_ANSWERS, Tables, event_tables, held_out_tables, side_tables
from receval_nb.protocols.held_out import HeldOut
from receval_nb.protocols.inputs import Queries, Train
from receval_nb.protocols.over_time import events_over_time, places_from_the_end
from receval_nb.protocols.shared_options import Protocol
from receval_nb.protocols.split_info import SplitInfo
from receval_nb.protocols.timeline import Timeline


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fold:
    """The events that a model trains on, and the queries that it is then scored on.

    A `Split` is the fold of the test queries. `experiment.scored_split` gives the fold of the validation queries after
    `validate`.
    """

    protocol: Protocol
    #: The data after filtering, in the split's order and numbering.
    data: Dataset
    train: Train
    #: The queries that `validate` scores during a fit on `train`. Under `refit` it is empty, and `first_fit` has them.
    validation: HeldOut
    #: The queries that the trained model is scored on, with their answers.
    scored: HeldOut
    study: SplitInfo
    #: The part of each row of `data`.
    parts: Array
    #: Under `refit`, the fold of the first fit. It has the validation part, which `train` has here taken in.
    first_fit: "Fold | None"
    line: Timeline
    #: The time of each event that is scored.
    scored_times: Array

    @property
    def test(self) -> HeldOut:
        """The queries that are scored. For a `Split`, these are the test queries."""
        return self.scored

    def sampled(self, most: int) -> "Fold":
        """Return the fold with a fixed sample of its scored queries; or itself, if it has no more than that.

        Under a time split, the sample has this many queries, and otherwise all queries of this many users.
        """
        queries = self.scored.queries
        if self.protocol.holdout != "time":
            units, everyone = queries.users, distinct(queries.users)
            drawn = everyone[np.argsort(scramble(everyone))]
        else:
            is_first = changes(queries.users, queries.times)  # a click and its negatives are one query
            units, users = np.cumsum(is_first) - 1, queries.users[is_first]
            drawn = np.argsort(scramble(np.arange(len(users))))
            if self.study.measures.average == "users":  # each user gets a query before any gets a second
                drawn = drawn[np.argsort(pd.Series(drawn).groupby(users[drawn]).cumcount().to_numpy(), kind="stable")]
        if len(drawn) <= most:
            return self
        rows = np.flatnonzero(np.isin(units, drawn[:most]))
        study = replace(self.study, fingerprint=content_hash(self.fingerprint, rows))
        return replace(self, scored=self.scored.select(rows), study=study)

    def with_origin(self, origin: Origin) -> Self:
        return replace(self, data=replace(self.data, origin=origin), study=replace(self.study, origin=origin))

    @property
    def events(self) -> pd.DataFrame:
        """The events that survive the filter, each user's oldest first: user, item, timestamp, any label, and part."""
        return replace(self.data, parts=self.parts).events

    @property
    def fingerprint(self) -> str:
        return self.study.fingerprint

    @property
    def facts(self) -> dict[str, float]:
        """Counts that bear on how far the scores can be trusted, such as repeated targets."""
        return dict(self.study.facts)

    def summary(self) -> pd.DataFrame:
        """Give the size of each part. The periods of a time split are counted before their filter.

        Returns
        -------
        DataFrame
            part, the times of its first and last event, events, their share, users, items.
        """
        table = pd.DataFrame(self.study.summary)
        if self.data.time_unit in PER_SECOND:
            table = table.assign(**{end: pd.to_datetime(table[end], format="ISO8601") for end in ("first", "last")})
        return table

    def funnel(self) -> pd.DataFrame:
        """Account for every test event: how many each step leaves out, and how many are scored.

        Returns
        -------
        DataFrame
            step, events, users. The first row has all events, and the other rows add up to it. A user counts at the
            step that takes their last event. The last row has those that are scored.
        """
        return pd.DataFrame(self.study.funnel)

    def timeline(self) -> pd.DataFrame:
        """Count each part's events over time, after the filter. Without times, places count from a history's end.

        Returns
        -------
        DataFrame
            part, start, end, events. The part "scored" has the held-out events that are scored, at their own times.
        """
        times, scored = self.data.times, self.scored_times
        if self.data.time_unit == "position":
            assert self.scored.events is not None
            times = places_from_the_end(self.data.users)
            scored = times[distinct(self.scored.events.flat)]
        is_shown = ~np.isin(self.parts, (GAP, TEST)) if self.study.is_validation else slice(None)
        cuts = list(self.cuts.values())
        return events_over_time(times[is_shown], self.parts[is_shown], scored, cuts, self.data.time_unit)

    @property
    def cuts(self) -> dict[str, int]:
        """Under a time split, the time at which each held-out period starts."""
        if (cuts := self.line.cuts) is None:
            return {}
        return {"validation": cuts.validation} | ({} if self.study.is_validation else {"test": cuts.test})

    def audit(self) -> pd.DataFrame:
        """Return the checks for leaks and artefacts: check, status, share, found, advice. See docs/checks.md."""
        return Audit(self.study.audit)

    def export_tables(self, *, test_answers: bool) -> Tables:
        """Return an export's files. Under `refit`, "train" is for the first fit, and "refit" for the second."""
        first = self.first_fit or self
        tables = event_tables("train", first.train) | side_tables(self.data, self.train)
        if self.first_fit:
            tables |= event_tables("refit", self.train)
        tables |= held_out_tables("validation", first.validation, first.train, self.fingerprint)
        tables |= held_out_tables("test", self.scored, self.train, self.fingerprint)
        return {name: table for name, table in tables.items() if test_answers or name != TEST_ANSWERS}

    @cached_property
    def training_hash(self) -> str:
        """A hash of all that a model trains on. Unlike the fingerprint, it covers attributes and columns."""
        attributes = [] if self.train.attributes is None else _arrays(self.train.attributes)
        return content_hash(*training_content(self.train), *attributes, *_training_columns(self.train))

    @cached_property
    def validation_hash(self) -> str:
        """A hash of all that decides what `validate` tells a model."""
        if self.first_fit:
            return content_hash(self.first_fit.training_hash, self.first_fit.validation_hash)
        measures, queries = self.study.measures, self.validation.queries
        stopping = [measures.primary, measures.recipe, measures.gauc_weights, measures.average]
        return content_hash(
            stopping, *query_content(queries), *answer_content(self.validation), *_history_columns(queries)
        )

    @cached_property
    def scored_hash(self) -> str:
        """A hash of the scored queries. It covers the columns of their histories, which the fingerprint leaves out."""
        return content_hash(self.fingerprint, *_history_columns(self.scored.queries))

    def __repr__(self) -> str:
        return (
            f"<Fold of {self.study.title}: {len(self.train.items):,} training events, {len(self.scored):,} "
            f"{self.study.stage} queries, fingerprint {self.fingerprint[:12]}>"
        )


def training_content(train: Train) -> list[Any]:
    edges = train.friend_index.edges
    content: list[Any] = [train.task, train.time_unit, train.context, list(train.user_ids), list(train.item_ids)]
    content += [train.users, train.items, train.times, train.categories, train.item_features, train.labels]
    content += [edges.users, edges.friends, edges.times]
    if train.query_time != "last":
        content.append(train.query_time)
    if train.sessions is not None:
        content.append(train.sessions)
    if train.is_predicted is not None:
        content += [train.is_predicted, list(train.predicted_by)]
    return content if train.rows is None else content + query_content(train.rows)


def _training_columns(train: Train) -> list[Any]:
    content: list[Any] = [each for pair in {**train.event_columns, **train.user_columns}.items() for each in pair]
    content += [{name: list(categories) for name, categories in train.column_categories.items()}] if content else []
    return content if train.rows is None else content + _history_columns(train.rows)


def _history_columns(queries: Queries) -> list[Any]:
    return [each for name, rows in queries.history_columns.items() for each in (name, rows.values)]


def query_content(queries: Queries) -> list[Any]:
    lists = _arrays(queries.sequences, queries.sequence_times, queries.skipped)
    own_values = [each for pair in queries.row_columns.items() for each in pair]
    return [queries.users, queries.times, queries.candidates, *lists, *own_values]


def answer_content(part: HeldOut) -> list[Array | None]:
    on_new_items = [each for each in (part.unavailable, part.misses) if each is not None]
    return [part.labels, *_arrays(part.targets, part.seen, *on_new_items)]


def _arrays(*rows: Ragged | None) -> list[Array | None]:
    return [array for each in rows for array in ([None] if each is None else [each.values, each.start, each.stop])]
