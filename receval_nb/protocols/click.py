"""The click protocol: give each (history, item) row the probability of a click."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from receval_nb.common.arrays import Array, Ragged, blocks
from receval_nb.common.cautions import Caution
from receval_nb.common.errors import InputError
from receval_nb.common.option_types import Count
from receval_nb.common.words import count, share
from receval_nb.datasets.dataset import TEST, TRAIN, VALIDATION, Dataset
from receval_nb.io.columns import is_usual
from receval_nb.metrics.measures import Measures
from receval_nb.protocols.audit import target_facts
from receval_nb.protocols.held_out import HeldOut
from receval_nb.protocols.inputs import Queries, Train
from receval_nb.protocols.negatives import negatives_in_use, sample_negatives
from receval_nb.protocols.shared_options import USUAL_MINIMUM, Protocol
from receval_nb.protocols.split import Split, assemble, training_data
from receval_nb.protocols.timeline import Timeline, run_starts


@dataclass(frozen=True, kw_only=True)
class Click(Protocol):
    """Every choice that moves a click score. Print it for the methods paragraph.

    negatives
        For a log without labels: how many negatives each event gets, 1 if unset. Labelled rows
        are used as they are; setting it then replaces their negatives with sampled ones.
    sampling
        Negatives are "uniform" over the catalogue; or by "time", the items of other events near the row's time.
    holdout, test_share, validation_share
        Each user's "last" events (the default for a log), the last "share" of each user's rows (the
        default for labelled rows), a global "time" split, or the split "given". Where a given split has
        no validation part, the last `validation_share` of each user's training rows becomes one.
    min_user_events, min_item_events, filtering, ties, test_from, test_until, gap, refit, filter_on, seed
        As for `NextItem`. Labelled rows are not filtered unless asked, and their ties are always grouped.
    context
        The most events of history that a model sees: the newest ones.
    metric, gauc_weights, recipe
        The primary metric; gAUC by "rows", "positives" or "equal"; and "paper" or "spec" definitions.
    """

    holdout: Literal["auto", "last", "share", "time", "given"] = "auto"
    context: Count | None = 100
    gauc_weights: str = "rows"
    sampling: Literal["uniform", "time"] = "uniform"

    def measures(self) -> Measures:
        """The metrics, and their definitions."""
        return Measures(task="click", primary=self.metric, recipe=self.recipe, gauc_weights=self.gauc_weights)

    def split(self, data: Dataset) -> Split:
        """Filter, order and split the data."""
        labelled = getattr(data, "labels", None) is not None and self.negatives is None
        if labelled:
            settled = self._with_defaults(data, holdout="share", minimum=1).but(ties="group")
        else:
            settled = self._with_defaults(data, holdout="last", minimum=USUAL_MINIMUM).but(
                negatives=self.negatives or 1
            )
        if data.history is not None and not labelled:
            raise InputError(f"{data.name} comes with its own negatives and histories. Leave negatives unset.")
        if self.sampling == "time" and labelled:
            raise InputError(
                "sampling='time' has no effect on labelled rows. To replace their negatives, set negatives."
            )
        if self.sampling == "time" and data.time_unit == "position":
            raise InputError("sampling='time' needs times, and this data has only each user's order. Leave it unset.")
        line = settled._arrange(data, labelled=labelled)
        parts, fitted = settled._parts(line, by_shares=settled.holdout != "last")
        train = training_data(line.data, fitted, task="click", context=self.context)
        rows, validation, test = (
            settled._labelled_rows(line, fitted, train, part) for part in (TRAIN, VALIDATION, TEST)
        )
        assert rows.labels is not None and test.labels is not None
        for name, labels in (("training", rows.labels), ("test", test.labels)):
            if labels.all() or not labels.any():
                raise InputError(
                    f"The {name} part has {count(len(labels), 'row')} and {count(int(labels.sum()), 'click')}, but "
                    f"needs both clicks and non-clicks. {line.lost_to_catalogue}Check the labels and times; "
                    "if every row is a click, set negatives=1."
                )
        users = test.queries.users
        shown, clicks = np.bincount(users), np.bincount(users, test.labels)
        one_class, tested = (int(((shown > 0) & ((clicks == 0) | (clicks == shown))).sum()), int((shown > 0).sum()))
        notes = [f"{share(int(clicks.sum()), len(test), 'test row')} are clicks."]
        if one_class:
            fate = "gAUC leaves them out" if self.recipe == "paper" else "their AUC is undefined"
            notes.append(f"{share(one_class, tested, 'test user')} have only one class; {fate}.")
        if tested < train.n_users:
            notes.append(f"{share(train.n_users - tested, train.n_users, 'user')} have no test row.")
        if not labelled:
            easy = "popularity alone scores well and " if self.sampling == "uniform" else ""
            notes.append(f"Negatives are sampled, so {easy}probabilities are not real click rates.")
        is_assumed = not labelled and self.negatives is None
        origin = line.data.origin.adding(notes=notes, warnings=_unused_ratings(data) if is_assumed else [])
        facts = _clicked_facts(train, test.queries, test.labels) | {
            **line.facts,
            "one_class_users": one_class,
            "training_rows": len(rows),
            "validation_rows": len(validation),
        }
        train = replace(train, rows=rows.queries, labels=rows.labels)
        first_fit = self.but(refit=False).split(data) if self.refit else None
        return assemble(settled, line, train, validation, test, first_fit, parts=parts, origin=origin, facts=facts)

    def _design(self, *, timeless: bool) -> str:
        pool = "uniformly from the items that the user never chooses"
        if self.sampling == "time":
            pool = (
                "from other users' events of the same part near its time, among the items that its user never chooses"
            )
        sampled = (
            f"{self._describe_order(timeless=timeless)} Each event that has an earlier one is a positive row. "
            f"It gets {count(self.negatives or 1, 'negative row')} with the same history, drawn "
            f"{pool}, once for all models (seed {self.seed})."
        )
        rows = (
            f"Labelled rows are used as they are. {self._describe_filter()} Rows that share a user and time "
            "stay in one part."
        )
        if self.negatives:
            rows = sampled
        elif self.holdout == "auto":
            rows = f"Labelled rows are used as they are. A log without labels is prepared as follows. {sampled}"
        validation = f"{self.validation_share * 100:g}%"
        carved = (
            f"the last {validation} of each user's training times, and at least the last one"
            if self.validation_share
            else "each user's last training time"
        )
        as_they_are = not self.negatives and max(self.min_user_events or 1, self.min_item_events or 1) == 1
        holdout = {
            "last": (
                "The rows of each user's last event are the test part, and those of the one before it the "
                "validation part."
            ),
            "share": f"The last {self.test_share * 100:g}% of each user's distinct times, and at least one, are the "
            f"test part. Validation takes {carved}.",
            "time": self._time_split.describe(keeps_new_items=as_they_are),
            "given": (
                f"The split was supplied with the data. If it has no validation part, that takes {carved}; the "
                "test part is never used for it."
            ),
        }.get(
            "time" if self._by_time else self.holdout,
            "Each user's latest rows are the test part, and those before them the validation part.",
        )
        context = [f"A model is offered the last {self.context} items of a history at most."] if self.context else []
        return " ".join([rows, holdout, *self._describe_refit(), *context])

    def _labelled_rows(self, line: Timeline, parts: Array, train: Train, part: int) -> HeldOut:
        data = line.data
        # A held-out row's history stops where its part starts, so it gives away no other row's label.
        known_until = run_starts(line.moment) if part == TRAIN else run_starts(data.users, parts)
        if self.negatives:
            events = np.flatnonzero((parts == part) & (known_until > line.user_start))
            events, items, labels = self._with_negatives(data, events, part)
        else:
            assert data.labels is not None
            events = np.flatnonzero(parts == part)
            items, labels = data.items[events], data.labels[events]

        def earlier(values: Array, wanted: Array) -> Ragged:
            before = np.concatenate([[0], np.cumsum(wanted)])
            return Ragged(values[wanted], before[line.user_start[events]], before[known_until[events]])

        if data.history is not None:
            lists = [data.history.select(events), None, None if data.skipped is None else data.skipped.select(events)]
        else:
            clicked = np.ones(len(parts), dtype=bool) if data.labels is None else data.labels
            skipped = None if self.negatives else earlier(data.items, ~clicked)
            lists = [earlier(data.items, clicked), earlier(data.times, clicked), skipped]
        history, history_times, skipped = (
            None if each is None else each.tail(self.context).trimmed() for each in lists
        )
        assert history is not None
        queries = Queries(
            n_items=train.n_items,
            users=data.users[events],
            times=data.times[events],
            sequences=history,
            sequence_times=history_times,
            skipped=skipped,
            candidates=items[:, None],
            friend_index=train.friend_index,
        )
        return HeldOut(queries, labels=labels)

    def _with_negatives(self, data: Dataset, events: Array, part: int) -> tuple[Array, Array, Array]:
        """For each row: the event that it stems from, its item and its label."""
        assert self.negatives
        own = Ragged.from_pairs(data.users, data.items, len(data.user_ids))
        users = data.users[events]
        rng = self._generator(part)
        if self.sampling == "time":
            drawn = negatives_in_use(own, users, data.items[events], data.times[events], self.negatives, rng)
        else:
            weights = np.ones(len(data.item_ids), dtype=np.int64)
            drawn = sample_negatives(own, users, self.negatives, weights, rng, lambda user: data.user_ids[user])
        # Sorted by item, so that a row's place does not give its label away.
        items = np.sort(np.column_stack([data.items[events], drawn]), axis=1).ravel()
        events = np.repeat(events, self.negatives + 1)
        return events, items, items == data.items[events]


def _unused_ratings(data: Dataset) -> list[Caution]:
    if data.columns is None:
        return []
    return [
        Caution(
            f"The column {name!r} gave no labels: every row counts as a click, however low its rating.",
            f"To make low ratings the negatives, read the log with label={name!r} and positive_from, and without "
            "min_rating. To sample negatives as here, set negatives=1.",
            "data",
        )
        for name, column in data.columns.items()
        if is_usual(name, "rating") and column.nunique() > 1
    ]


def _clicked_facts(train: Train, rows: Queries, clicked: Array) -> dict[str, float]:
    histories = rows.sequences.select(clicked)
    items = rows.items[clicked]
    times = rows.times[clicked]
    repeated = np.zeros(len(items), dtype=bool)
    for block in blocks(len(items), 5_000_000 // int(histories.lengths.max(initial=1))):
        lists = histories.select(block)
        repeated[block][lists.owners[lists.flat == items[block][lists.owners]]] = True
    tied = None
    if (earlier := rows.sequence_times) is not None:
        tied = (times == np.append(0, earlier.values)[earlier.stop[clicked]]) & (histories.lengths > 0)
    return target_facts(train, items, times, repeated, tied)
