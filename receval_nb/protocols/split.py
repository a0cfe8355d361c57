"""`Split`: training data, held-out queries with their answers, and a fingerprint of them all."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from receval_nb.common.arrays import Array, Ragged, changes, distinct, scramble
from receval_nb.common.cautions import Caution
from receval_nb.datasets.dataset import PARTS, TRAIN, VALIDATION, Dataset, Origin
from receval_nb.datasets.graph import Edges
from receval_nb.io.files import PathLike, content_hash, located
from receval_nb.io.times import PER_SECOND
from receval_nb.protocols.account import Fate, funnel_in_words, periods_in_words
from receval_nb.protocols.audit import Audit, audit, catalogue_facts, caution_of
from receval_nb.protocols.export import (
    TEST_ANSWERS,
    Tables,
    attribute_table,
    event_tables,
    export_split,
    held_out_tables,
    side_tables,
)
from receval_nb.protocols.friends import FriendIndex
from receval_nb.protocols.held_out import HeldOut
from receval_nb.protocols.inputs import Queries, Train
from receval_nb.protocols.shared_options import Protocol
from receval_nb.protocols.split_info import SplitInfo
from receval_nb.protocols.time_split import duration_in_words
from receval_nb.protocols.timeline import Timeline

#: A study records these only if they are set, so that its protocol equals that of a study stored before they existed.
_UNRECORDED = {
    **dict.fromkeys(("gap", "test_until", "validation_from", "test_users", "rerank", "rerank_top")),
    **dict.fromkeys(("refit", "float32_times"), False),
    "average": "queries",
    "new_items": "drop",
}


@dataclass(frozen=True, eq=False, repr=False)
class Split:
    """A dataset under a protocol: what models train on, and the queries that they answer."""

    protocol: Protocol
    #: The data after filtering, in the split's order and numbering.
    data: Dataset
    train: Train
    validation: HeldOut
    test: HeldOut
    study: SplitInfo
    #: The part of each row of `data`.
    parts: Array | None = None
    #: Under `refit`, the split of the first fit. It has the validation part, which `train` has here taken in.
    first_fit: "Split | None" = None
    #: The protocol as it was given, before the data settled what it left open.
    stated: Protocol | None = None
    line: Timeline | None = None
    #: What `for_validation` gives, where the protocol alone cannot make it again.
    made_for_validation: "Split | None" = None
    #: The time of each event that is scored.
    scored_times: Array | None = None

    @property
    def for_choosing(self) -> "Split":
        """The split on whose validation part settings are chosen: the first fit's under `refit`, and else this one."""
        return self.first_fit or self

    @cached_property
    def for_validation(self) -> "Split":
        """That split, with its validation queries in the test's place. It holds no test query."""
        assert self.line
        if self.study.is_validation:
            return self
        return self.first_fit or self.made_for_validation or self.protocol._ask(replace(self.line), VALIDATION)

    def sampled(self, most: int) -> "Split":
        """Return the split with a fixed sample of its test part; or itself, if that has no more.

        Under a time split, the sample has this many queries, and otherwise all queries of this many users.
        """
        queries = self.test.queries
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
        return replace(self, test=self.test.select(rows), study=study)

    def with_origin(self, origin: Origin) -> "Split":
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

    def audit(self) -> pd.DataFrame:
        """Return the checks for leaks and artefacts: check, status, share, found, advice. See docs/checks.md."""
        return Audit(self.study.audit)

    def export(self, folder: PathLike, *, test_answers: bool = True) -> Path:
        """Write the split for another framework. docs/predictions.md describes the files.

        Parameters
        ----------
        folder
            A new or empty folder.
        test_answers
            Without them, a program cannot read them, and `rv.score` needs the split itself.

        Returns
        -------
        Path
            The folder.
        """
        tables = partial(self._tables, test_answers=test_answers)
        return export_split(located(folder), self.study, tables, attribute_table(self.data), test_answers=test_answers)

    def _tables(self, *, test_answers: bool) -> Tables:
        """Return an export's files. Under `refit`, "train" is for the first fit, and "refit" for the second."""
        first = self.for_choosing
        tables = event_tables("train", first.train) | side_tables(self.data, self.train)
        if self.first_fit:
            tables |= event_tables("refit", self.train)
        tables |= held_out_tables("validation", first.validation, first.train, self.fingerprint)
        tables |= held_out_tables("test", self.test, self.train, self.fingerprint)
        return {name: table for name, table in tables.items() if test_answers or name != TEST_ANSWERS}

    @cached_property
    def training_hash(self) -> str:
        """A hash of all that a model trains on. It covers the attributes, which the fingerprint leaves out."""
        attributes = [] if self.train.attributes is None else _arrays(self.train.attributes)
        return content_hash(*_training_content(self.train), *attributes)

    @cached_property
    def validation_hash(self) -> str:
        """A hash of all that decides what `validate` tells a model."""
        if self.first_fit:
            return content_hash(self.first_fit.training_hash, self.first_fit.validation_hash)
        measures = self.study.measures
        stopping = [measures.primary, measures.recipe, measures.gauc_weights, measures.average]
        return content_hash(stopping, *_query_content(self.validation.queries), *_answer_content(self.validation))

    def __repr__(self) -> str:
        return (
            f"<Split of {self.study.title}: {len(self.train.items):,} training events, "
            f"{len(self.for_choosing.validation):,} validation and {len(self.test):,} test queries, "
            f"fingerprint {self.fingerprint[:12]}>"
        )


def training_data(data: Dataset, parts: Array, *, task: str, context: int | None) -> Train:
    chosen = parts == TRAIN if data.labels is None else (parts == TRAIN) & data.labels
    users, items, times = data.users[chosen], data.items[chosen], data.times[chosen]
    by_time = slice(None) if data.sessions is None else np.lexsort((times, users))
    return Train(
        task=task,
        user_ids=data.user_ids,
        item_ids=data.item_ids,
        users=users,
        items=items,
        times=times,
        time_unit=data.time_unit,
        context=context,
        categories=data.categories,
        item_features=data.item_features,
        attributes=data.attributes,
        friend_index=FriendIndex(
            data.edges or Edges.none(), users[by_time], items[by_time], times[by_time], data.time_unit
        ),
        sessions=None if data.sessions is None else np.cumsum(changes(data.sessions[chosen])) - 1,
    )


def assemble(
    protocol: Protocol,
    line: Timeline,
    train: Train,
    held_out: Mapping[int, HeldOut],
    first_fit: Split | None,
    *,
    parts: Array,
    fates: Array,
    origin: Origin,
    facts: dict[str, float],
    why: str = "",
) -> Split:
    """`held_out` has the validation part, and the test part unless the validation queries are the ones to ask.

    `fates` says what became of each event of the part that is asked.
    """
    stage = max(held_out)
    summary, funnel = line.summary(parts, stage), line.funnel(parts, stage, fates)
    scored_times = line.data.times[(parts == stage) & (fates == Fate.SCORED)]
    data, parts = line.on_catalogue(parts)
    validation, test = held_out[VALIDATION], held_out[stage]
    content = [*_training_content(train), *_query_content(validation.queries), *_query_content(test.queries)]
    content += [*_answer_content(validation), *_answer_content(test)]
    content += [first_fit.fingerprint] if first_fit else []
    tested = np.flatnonzero(np.bincount(test.queries.users))
    facts = {"test_queries": len(test), "test_users": len(tested), **facts}
    facts["cold_users"] = int((~np.isin(tested, train.users)).sum())
    facts |= catalogue_facts(protocol, line, data, train, scored_times)
    checks = tuple(check._asdict() for check in audit(protocol, data, train, test.queries, facts, funnel))
    known = {Caution.of(warning).kind for warning in origin.warnings}  # the reader checks the graph too
    alarms = [caution_of(check) for check in checks if check["status"] == "warning" and check["check"] not in known]
    origin = origin.adding(warnings=alarms)
    has_ties = ((np.diff(data.times) == 0) & (np.diff(data.users) == 0)).any()
    options = _recorded_options(protocol)
    periods = periods_in_words(summary) if line.cuts else ""
    design = protocol._design(timeless=data.time_unit == "position" and not has_ties, periods=periods)
    design = " ".join(filter(None, [design, why, funnel_in_words(funnel, PARTS[stage])]))
    if data.sessions is not None:
        design += " A history is the session so far, and training pairs stay within a session."
        design += " What is held out is a whole session." if protocol.holdout in ("last", "share") else ""
        design += " The filter, the friends and the unit of the test are the user."
    if line.cuts and not protocol.refit and test is not validation:
        age = duration_in_words(line.cuts.test - int(train.times.max()), data.time_unit)
        design += f" Models are not refitted, so their newest training event is {age} old when the test period starts."
    if options.get("candidates") is not None:  # its path is no business of a report's
        options["candidates"] = origin.sources[-1].name
    study = SplitInfo(
        audit=checks,
        origin=origin,
        protocol={"name": type(protocol).__name__, **options},
        design=design,
        measures=protocol.measures(),
        fingerprint=content_hash(*content),
        facts=facts,
        stage=PARTS[stage],
        summary=summary,
        funnel=funnel,
    )
    data = replace(data, origin=origin)
    return Split(
        protocol,
        data,
        train,
        validation,
        test,
        study,
        parts,
        first_fit,
        protocol,
        replace(line),
        scored_times=scored_times,
    )


def _recorded_options(protocol: Protocol) -> dict[str, Any]:
    options = {field.name: getattr(protocol, field.name) for field in fields(protocol)}
    idle = [name for name, value in _UNRECORDED.items() if options.get(name) == value]
    if protocol.measures().average != "users":
        idle.append("queries_per_user")
    if protocol.measures().task == "click" and protocol.targets != "all":
        idle.append("targets")
    return {name: value for name, value in options.items() if name not in idle}


def _training_content(train: Train) -> list[Any]:
    edges = train.friend_index.edges
    content: list[Any] = [train.task, train.time_unit, train.context, list(train.user_ids), list(train.item_ids)]
    content += [train.users, train.items, train.times, train.categories, train.item_features, train.labels]
    content += [edges.users, edges.friends, edges.times]
    if train.query_time != "last":
        content.append(train.query_time)
    if train.sessions is not None:
        content.append(train.sessions)
    return content if train.rows is None else content + _query_content(train.rows)


def _query_content(queries: Queries) -> list[Array | None]:
    lists = _arrays(queries.sequences, queries.sequence_times, queries.skipped)
    return [queries.users, queries.times, queries.candidates, *lists]


def _answer_content(part: HeldOut) -> list[Array | None]:
    on_new_items = [each for each in (part.unavailable, part.misses) if each is not None]
    return [part.labels, *_arrays(part.targets, part.seen, *on_new_items)]


def _arrays(*rows: Ragged | None) -> list[Array | None]:
    return [array for each in rows for array in ([None] if each is None else [each.values, each.start, each.stop])]
