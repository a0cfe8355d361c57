"""The click protocol: give each (history, item) row the probability of a click."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from receval_nb.common.arrays import Array, Ragged, blocks, run_starts
from receval_nb.common.cautions import Caution
from receval_nb.common.errors import InputError
from receval_nb.common.option_types import Count, Names
from receval_nb.common.words import count, listing, share
from receval_nb.datasets.dataset import PARTS, TRAIN, VALIDATION, Dataset
from receval_nb.io.columns import is_usual
from receval_nb.metrics.measures import Measures
from receval_nb.protocols.account import Fate
from receval_nb.protocols.assembly import assemble, training_data
from receval_nb.protocols.audit import target_facts
from receval_nb.protocols.column_inputs import require_event_columns, require_no_giveaway
from receval_nb.protocols.fold import Fold
from receval_nb.protocols.held_out import HeldOut
from receval_nb.protocols.inputs import Queries, Train
from receval_nb.protocols.negatives import can_draw, negatives_in_use, sample_negatives
from receval_nb.protocols.options import InPeriods, audited, harmless
from receval_nb.protocols.shared_options import (
    CONTEXT,
    HIDE_SEEN,
    HOLDOUT,
    MANY_REPEATS,
    REPEATS,
    SAMPLING,
    TARGETS,
    USUAL_MINIMUM,
    Protocol,
)
from receval_nb.protocols.split import Split
from receval_nb.protocols.timeline import Timeline


@dataclass(frozen=True, kw_only=True)
class Click(Protocol):
    """The click protocol: every choice that moves a click score. Print it for the methods paragraph.

    By default, nothing that a model sees happened at or after the moment that it predicts.

    Parameters
    ----------
    holdout, test_share, validation_share
        A global "time" split, which is the default for a log with times; each user's "last" events; the last "share"
        of each user's rows, which is the default for labelled rows without times; or the split "given". Where a given
        split has no validation part, the last `validation_share` of each user's training rows becomes one.
    negatives
        For a log without labels: how many negatives each event gets, 1 if unset. Labelled rows
        are used as they are; setting it then replaces their negatives with sampled ones.
    sampling
        Negatives are by "time", the items of other events near the row's time, which a time split implies; or
        "uniform" over the catalogue.
    targets
        A held-out row's history has "all" earlier events, which a time split implies. Or a part's rows are asked
        "together", and their histories stop where it starts.
    hide_seen, repeats
        For sampled negatives, the rule is ranking's. If seen items are hidden, none is a negative, and a time split
        will "drop" the clicks that repeat one, where other splits "spare" them. If they are shown, one may be either.
    min_user_events, min_item_events, filtering, filter_on, ties, refit, float32_times, seed
        As for `NextItem`. Labelled rows are not filtered unless asked, and their ties are always grouped.
    test_from, validation_from, test_until, gap
        As for `NextItem`.
    row_columns
        The events' columns whose value is known before the click, such as the device. Only these reach a model from
        the row that it scores. A sampled negative has the values of its click.
    context
        The most events of history that a model sees: the newest ones.
    metric, gauc_weights, recipe
        The primary metric; gAUC by "rows", "positives" or "equal"; and "paper" or "spec" definitions.
    """

    holdout: Literal["auto", "last", "share", "time", "given"] = audited("auto", HOLDOUT, leak_free="time")
    targets: Literal["auto", "all", "together"] = harmless("auto", TARGETS, in_periods="auto", by_time="all")
    hide_seen: bool | None = harmless(None, HIDE_SEEN, in_periods=InPeriods.AS_GIVEN, otherwise=True)
    repeats: Literal["auto", "drop", "spare"] = audited(
        "auto", REPEATS, leak_free="auto", by_time="drop", otherwise="spare"
    )
    context: Count | None = harmless(100, CONTEXT)
    row_columns: Names = harmless((), "the columns known before a click", unrecorded=())
    gauc_weights: str = harmless("rows", "the weights in gAUC")
    sampling: Literal["auto", "uniform", "time"] = audited(
        "auto", SAMPLING, leak_free="auto", by_time="time", otherwise="uniform"
    )

    def __post_init__(self) -> None:
        names = [self.row_columns] if isinstance(self.row_columns, str) else self.row_columns
        object.__setattr__(self, "row_columns", tuple(names))
        super().__post_init__()

    def measures(self) -> Measures:
        """Return the metrics, and their definitions."""
        return Measures(task="click", primary=self.metric, recipe=self.recipe, gauc_weights=self.gauc_weights)

    def split(self, data: Dataset) -> Split:
        """Filter, order and split the data.

        Parameters
        ----------
        data
            What `rv.read_log` or `rv.load` gave.

        Returns
        -------
        Split
            The training events, and the queries for validation and for the test.
        """
        labelled = getattr(data, "labels", None) is not None and self.negatives is None
        if labelled:
            decided = self._with_defaults(data, holdout="share", minimum=1)
            decided = decided.but(ties="group", sampling="uniform", hide_seen=False, repeats="spare")
        else:
            decided = self._with_defaults(data, holdout="last", minimum=USUAL_MINIMUM).but(
                negatives=self.negatives or 1
            )
        if data.history is not None and not labelled:
            raise InputError(f"{data.name} comes with its own negatives and histories. Leave negatives unset.")
        if self.ties in ("file", "shuffle") and labelled:
            fact = f"ties={self.ties!r} cannot apply to labelled rows, whose ties are always grouped."
            raise InputError(Caution(fact, "Leave it unset."))
        if labelled and (self.hide_seen or self.repeats == "drop"):
            raise InputError(
                "Labelled rows are used as they are, so hide_seen and repeats cannot apply. Leave them unset."
            )
        if self.sampling == "time" and labelled:
            raise InputError(
                "sampling='time' has no effect on labelled rows. To replace their negatives, set negatives."
            )
        if self.sampling == "time" and data.time_unit == "position":
            raise InputError("sampling='time' needs times, and this data has only each user's order. Leave it unset.")
        require_event_columns(data, self.row_columns, "row_columns")
        for name in self.row_columns:
            require_no_giveaway(data, name, has_sampled_negatives=not labelled)
        split = Split.of(data, decided, self, labelled=labelled)
        if not labelled and self.negatives is None:
            split = split.with_origin(split.study.origin.adding(warnings=_unused_ratings(data)))
        return split

    def _recorded_options(self) -> dict[str, Any]:
        options = super()._recorded_options()
        return {name: value for name, value in options.items() if name != "targets" or value == "all"}

    def _fold(self, line: Timeline, part: int, first_fit: Fold | None = None) -> Fold:
        parts, fitted = self._parts(line, by_shares=self.holdout != "last")
        train, columns = training_data(line, fitted, task="click", context=self.context)
        decided, reason = self._with_rule_on_seen_items(first_fit.train if first_fit else train)
        fates = np.full(len(parts), Fate.SCORED, dtype=np.int8)
        held_out = {
            each: decided._labelled_rows(line, fitted, train, columns, each, fates)
            for each in dict.fromkeys((TRAIN, VALIDATION, part))
        }
        rows, asked, stage = held_out.pop(TRAIN), held_out[part], PARTS[part]
        assert rows.labels is not None and asked.labels is not None
        for name, labels in (("training", rows.labels), (stage, asked.labels)):
            if labels.all() or not labels.any():
                raise InputError(
                    f"The {name} part has {count(len(labels), 'row')} and {count(int(labels.sum()), 'click')}, but "
                    "needs both clicks and non-clicks. Check the labels and times; if every row is a click, set "
                    f"negatives=1.{line.advice_on_size}"
                )
        users = asked.queries.users
        shown, clicks = np.bincount(users), np.bincount(users, asked.labels)
        one_class, tested = (int(((shown > 0) & ((clicks == 0) | (clicks == shown))).sum()), int((shown > 0).sum()))
        notes = [f"{share(int(clicks.sum()), len(asked), f'{stage} row')} are clicks."]
        if one_class:
            fate = "gAUC leaves them out" if self.recipe == "paper" else "their AUC is undefined"
            notes.append(f"{share(one_class, tested, f'{stage} user')} have only one class; {fate}.")
        if tested < train.n_users:
            notes.append(f"{share(train.n_users - tested, train.n_users, 'user')} have no {stage} row.")
        lost = int((fates == Fate.TOO_FEW_NEGATIVES).sum())
        if lost:
            notes.append(
                f"Left out, since their user has seen every item that could be a negative: {count(lost, 'event')}."
            )
        if self.negatives:
            easy = "popularity alone scores well and " if self.sampling == "uniform" else ""
            notes.append(f"Negatives are sampled, so {easy}probabilities are not real click rates.")
        facts = _clicked_facts(train, asked.queries, asked.labels)
        dropped = int((fates[parts == part] == Fate.HIDDEN_REPEAT).sum())
        facts |= {
            "targets": facts["targets"] + dropped,
            "repeated_targets": facts["repeated_targets"] + dropped,
            "one_class_users": one_class,
            "events_without_negatives": lost,
            "training_rows": len(rows),
            "validation_rows": len(held_out[VALIDATION]),
        }
        train = replace(train, rows=rows.queries, labels=rows.labels)
        origin = line.data.origin.adding(notes=notes)
        return assemble(
            decided, line, train, held_out, first_fit, parts=parts, fates=fates, origin=origin, facts=facts, why=reason
        )

    def _methods_text(self, *, timeless: bool, periods: str = "") -> str:
        never = "has not chosen by the end of its part" if self.holdout == "time" else "never chooses"
        never = "does not choose at that moment" if self.hide_seen is False else never
        pool = f"uniformly from the items that its user {never}"
        if self.sampling == "time":
            pool = f"from other users' events of the same part near its time, among the items that its user {never}"
        sampled = (
            f"{self._describe_order(timeless=timeless)} Each event that has an earlier one is a positive row. "
            f"It gets {count(self.negatives or 1, 'negative row')} with the same history, drawn "
            f"{pool}, once for all models (seed {self.seed})."
        )
        if self.hide_seen is None:
            sampled += f" If {MANY_REPEATS:.0%} of the events are repeats, a seen item may be a negative too."
        elif self._drops_repeats:
            sampled += " An event that repeats an item is left out, since a seen item would always be a click."
        rows = (
            f"Labelled rows are used as they are. {self._describe_filter()} Rows that share a user and time "
            "stay in one part."
        )
        if self.negatives:
            rows = sampled
        elif self.min_user_events is None:  # no data has settled the protocol yet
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
            "time": self._time_split.describe(periods, keeps_new_items=as_they_are),
            "given": (
                f"The split was supplied with the data. If it has no validation part, that takes {carved}; the "
                "test part is never used for it."
            ),
        }[self.holdout]
        if self.targets == "all":
            holdout += " A row's history has the user's strictly earlier events."
        if self.row_columns:
            holdout += f" A model also gets the row's own {listing(self.row_columns)}, taken to be known beforehand."
        context = [f"A model is offered the last {self.context} items of a history at most."] if self.context else []
        return " ".join([rows, holdout, *self._describe_refit(), *context])

    def _labelled_rows(
        self, line: Timeline, parts: Array, train: Train, columns: Mapping[str, Array], part: int, fates: Array
    ) -> HeldOut:
        """Return the rows of one part, and note in `fates` why any of its events has none."""
        data = line.data
        is_in_turn = part == TRAIN or self.targets == "all"
        known_until = run_starts(line.moment) if is_in_turn else run_starts(line.sequence, parts)
        if self.negatives:
            is_own = parts == part
            if self._drops_repeats:
                fates[is_own & (line.first_choice < known_until)] = Fate.HIDDEN_REPEAT
            fates[is_own & (known_until == line.history_start)] = Fate.NO_EARLIER_EVENT
            events = np.flatnonzero(is_own & (fates == Fate.SCORED))
            has_negatives, negatives = self._negatives(line, events, parts, part)
            fates[events[~has_negatives]] = Fate.TOO_FEW_NEGATIVES
            # Sorted by item, so that a row's place does not give its label away.
            items = np.sort(np.column_stack([data.items[events[has_negatives]], negatives]), axis=1).ravel()
            events = np.repeat(events[has_negatives], self.negatives + 1)
            labels = items == data.items[events]
        else:
            assert data.labels is not None
            events = np.flatnonzero(parts == part)
            items, labels = data.items[events], data.labels[events]

        def earlier(values: Array, wanted: Array) -> Ragged:
            before = np.concatenate([[0], np.cumsum(wanted)])
            return Ragged(values[wanted], before[line.history_start[events]], before[known_until[events]])

        lists: list[Ragged | None]
        history_columns = {}  # histories that come with the data have none
        if data.history is not None:
            lists = [
                data.history.select(events),
                None,
                None if data.skipped is None else data.skipped.select(events),
                None,
            ]
        else:
            clicked = np.ones(len(parts), dtype=bool) if data.labels is None else data.labels
            lists = [earlier(each, clicked) for each in (data.items, data.times)]
            history_columns = {
                name: earlier(each, clicked).tail(self.context).trimmed() for name, each in columns.items()
            }
            lists += [None if self.negatives else earlier(each, ~clicked) for each in (data.items, data.times)]
        history, history_times, skipped, skipped_times = (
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
            skipped_times=skipped_times,
            candidates=items[:, None],
            friend_index=train.friend_index,
            history_columns=history_columns,
            row_columns={name: columns[name][events] for name in self.row_columns},
        )
        return HeldOut(queries, labels=labels, events=Ragged.from_lengths(events, np.ones_like(events)))

    def _negatives(self, line: Timeline, events: Array, parts: Array, part: int) -> tuple[Array, Array]:
        """Return which of the events leave enough items to draw from, and the negatives of those."""
        assert self.negatives
        data, rng = line.data, self._generator(part)
        users, items, times = data.users[events], data.items[events], data.times[events]
        if self.hide_seen:
            # Under a time split, an item that is never a user's negative in training would give a later choice away.
            end = data.times[parts == part].max(initial=data.times.min())
            known = data.times <= end if self.holdout == "time" else ...
            barred, owners = Ragged.from_pairs(data.users[known], data.items[known], len(data.user_ids)), users
        else:
            barred, owners = Ragged.from_pairs(line.moment, data.items, int(line.moment[-1]) + 1), line.moment[events]
        n_items = len(data.item_ids)
        weights = np.bincount(items, minlength=n_items) if self.sampling == "time" else np.ones(n_items, np.int64)
        has_enough = can_draw(barred, owners, users, self.negatives, weights)
        if self.sampling == "time":
            return has_enough, negatives_in_use(barred, owners, users, items, times, has_enough, self.negatives, rng)
        return has_enough, sample_negatives(barred, owners[has_enough], self.negatives, weights, rng)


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
