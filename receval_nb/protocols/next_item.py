"""The next-item protocol: rank the catalogue for what each user chose next."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, Self

import numpy as np

from receval_nb.common.arrays import Array, Ragged, pair_keys
from receval_nb.common.cautions import Caution
from receval_nb.common.errors import InputError, require_choice
from receval_nb.common.option_types import Count, Takes
from receval_nb.common.words import count, listing, share
from receval_nb.datasets.dataset import PARTS, TEST, VALIDATION, Dataset, Origin
from receval_nb.io.columns import is_usual
from receval_nb.metrics.measures import Measures, clean_cutoffs
from receval_nb.protocols.account import Fate
from receval_nb.protocols.assembly import assemble, training_data
from receval_nb.protocols.audit import target_facts
from receval_nb.protocols.column_inputs import clean_predict, predict_in_words
from receval_nb.protocols.fold import Fold
from receval_nb.protocols.held_out import HeldOut
from receval_nb.protocols.inputs import Queries, Train
from receval_nb.protocols.negatives import can_draw, sample_negatives
from receval_nb.protocols.negatives_file import read_candidates
from receval_nb.protocols.options import InPeriods, audited, harmless, leaky
from receval_nb.protocols.shared_options import (
    HOLDOUT,
    MANY_REPEATS,
    REPEATS,
    SAMPLING,
    TARGETS,
    USUAL_MINIMUM,
    Protocol,
)
from receval_nb.protocols.split import Split
from receval_nb.protocols.targets import Targets
from receval_nb.protocols.timeline import Timeline

SAMPLING_MISLEADS = "They are far higher than full-ranking scores, and can put models in another order."
RERANKED = 20
_S3REC: dict[str, Any] = {
    "holdout": "last",
    "hide_seen": True,
    "ties": "file",
    "repeats": "spare",
    "context": 50,
    "cutoffs": (5, 10, 20),
    "metric": "ndcg@20",
}
#: Each was confirmed from its authors' code.
NAMED: dict[str, dict[str, Any]] = {
    "s3rec": _S3REC,
    "bsarec": _S3REC,
    "recbole": {
        "holdout": "last",
        "min_user_events": 1,
        "min_item_events": 1,
        "ties": "file",
        "float32_times": True,
        "hide_seen": False,
        "context": 50,
        "cutoffs": (10,),
    },
    "time_to_split": {
        "holdout": "time",
        "min_user_events": 5,
        "average": "queries",
        "refit": False,
        "targets": "last",
        "hide_seen": True,
        "filter_on": "all",
        "validation_share": 0.09,
        "ties": "file",
        "repeats": "spare",
        "metric": "ndcg@10",
    },
}
_TIME_TOLD = Caution(
    "Models were told the time of the event to predict. That helps those that use it, so these scores cannot be "
    "compared with ones made without it.",
    question="leaks",
)


@dataclass(frozen=True, kw_only=True)
class NextItem(Protocol):
    """The next-item protocol: every choice that moves a ranking score. Print it for the methods paragraph.

    By default, nothing that a model sees happened at or after the moment that it predicts.

    Parameters
    ----------
    holdout, test_share, validation_share
        A global "time" split by the two shares, each user's "last" events, or the split "given". The default is
        "time" for a log with times, and "last" for one without.
    min_user_events, min_item_events, filtering
        The filter, applied until "stable" or "once". Under a time split, items need 5 training events and users 1, and
        a user who is filtered out keeps their history. Otherwise both need 5, or 1 in a supplied split.
    average, queries_per_user
        A score is the mean over "users" of each one's mean, which a time split implies; or the mean over all "queries".
        Where users are averaged, each is asked at most this many queries, drawn at random. None takes all.
    predict
        Only events with these values in their columns are targets, as in `{"behaviour": ["buy"]}`. All events are
        input, and an item is seen only once the user has had an event of the predicted kind on it.
    new_items
        Under a time split, "drop" the events on items outside the training catalogue, or count each as a "miss". Or
        "rank" every item from after its first event on, which also keeps the rare ones.
    ties
        Events that share a time: "group" them, which a time split implies; "shuffle" them; or keep the "file" order.
    test_from, validation_from, filter_on
        A time split may start each period at a date. Its filter counts the "training" period alone, or "all".
    test_until, gap
        It may leave out the events from a later date on, and keep a time such as "30min" before the test untrained.
    refit
        After validation, train afresh on training and validation events together. A time split implies it.
    targets
        Which of a user's held-out events are queries: "all" in turn, which a time split implies; the "last"; the
        "first"; or all "together" as one, as in a supplied split.
    hide_seen, repeats
        Leave the user's earlier items out of the ranking. Then "drop" a target that repeats one, or "spare" it. They
        are hidden by default, except under a time split where 5% or more of the training events are repeats.
    query_time
        A query's time is that of the user's "last" known event, or that of the "target".
    negatives, sampling
        Rank among this many "uniform" or "popularity" negatives rather than among all items.
    candidates
        Or among those of a published file, with lines of `user item item ...`. It implies `holdout="last"`.
    rerank, rerank_top
        Or among the best items of a retriever, 20 if unset. It is a model, or a file of predictions for the export of
        the same protocol without `rerank`. A target that it missed is a miss for all, and its own order is a rival.
    test_users
        Validate and test a sample of this many users. All users train.
    context
        The most events of history that a model sees. Hiding uses the whole history.
    cutoffs, metric, recipe
        The cut-offs to report, the primary metric, and "paper" or "spec" definitions.
    float32_times
        Round the times as RecBole holds them.
    seed
        For shuffling ties, and drawing negatives and queries. It is not a model's seed.
    """

    holdout: Literal["auto", "last", "time", "given"] = audited("auto", HOLDOUT, leak_free="time")
    sampling: Literal["uniform", "popularity"] = harmless("uniform", SAMPLING)
    cutoffs: Sequence[int] = harmless((10, 20), "the cut-offs")
    repeats: Literal["drop", "spare"] = audited("drop", REPEATS, leak_free="drop")
    targets: Literal["auto", "last", "first", "all", "together"] = harmless(
        "auto", TARGETS, in_periods="auto", by_time="all"
    )
    query_time: Literal["last", "target"] = leaky(
        "last", "whether models know the target's time", leak_free="last", leak="Models are told the target's time."
    )
    candidates: Annotated[Any, Takes.PATH] = harmless(None, "the file of negatives", in_periods=None)
    rerank: Any = harmless(None, "the retriever", unrecorded=None)
    rerank_top: Count | None = harmless(None, "the length of the retriever's lists", unrecorded=None)
    test_users: Count | None = harmless(None, "the sample of users", unrecorded=None)
    average: Literal["auto", "users", "queries"] = harmless(
        "auto",
        "what a score is the mean over",
        in_periods=InPeriods.AS_GIVEN,
        by_time="users",
        otherwise="queries",
        unrecorded="queries",
    )
    queries_per_user: Count | None = harmless(50, "the cap on a user's queries")
    new_items: Literal["drop", "miss", "rank"] = harmless("drop", "what becomes of new items", unrecorded="drop")
    predict: Annotated[Mapping[str, Any] | None, Takes.TEXT] = harmless(
        None, "the predicted kind of event", unrecorded=None
    )

    def __post_init__(self) -> None:
        object.__setattr__(self, "cutoffs", clean_cutoffs(self.cutoffs))
        object.__setattr__(self, "predict", clean_predict(self.predict))
        super().__post_init__()
        for name in ("candidates", "rerank"):
            if isinstance(getattr(self, name), str) and not getattr(self, name):
                object.__setattr__(self, name, None)
        given = [name for name in ("candidates", "negatives", "rerank") if getattr(self, name) is not None]
        if len(given) > 1:
            raise InputError(f"{listing(given)} each say what a target is ranked among. Give one of them.")
        if self.rerank_top and self.rerank is None:
            raise InputError("rerank_top has no effect unless rerank names a retriever.")
        if self.sampling != "uniform" and not self.negatives:
            raise InputError(f"sampling={self.sampling!r} has no effect unless negatives is set, for example to 100.")
        if self.average == "queries" and self.queries_per_user not in (None, NextItem.queries_per_user):
            raise InputError("queries_per_user has no effect unless users are averaged. Set average='users'.")
        if self.new_items != "drop" and self.filter_on == "all":
            raise InputError(f"new_items={self.new_items!r} cannot apply with filter_on='all'. Leave filter_on unset.")
        if self.new_items == "rank" and (self.min_item_events or 1) > 1:
            raise InputError("new_items='rank' keeps rare items, so they cannot be filtered. Set min_item_events=1.")

    @classmethod
    def like(cls, name: str, **changes: Any) -> Self:
        """Give the protocol of a paper or a library. docs/method.md has each one's source, and what still differs.

        Parameters
        ----------
        name
            "s3rec", "bsarec", "recbole" or "time_to_split".
        **changes
            Options that replace its own.

        Returns
        -------
        NextItem
            The protocol.
        """
        require_choice("like", name, list(NAMED))
        return cls(**NAMED[name] | changes)

    def measures(self) -> Measures:
        """Return the metrics, and their definitions."""
        average = "users" if self.average == "users" else "queries"
        return Measures(
            task="ranking", cutoffs=tuple(self.cutoffs), primary=self.metric, recipe=self.recipe, average=average
        )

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
        if self.rerank is not None:
            raise InputError(
                "rerank needs the retriever's lists, which an experiment makes. Give this protocol to rv.Experiment, "
                "and use experiment.split."
            )
        return self._split_without_lists(data)

    def _split_without_lists(self, data: Dataset) -> Split:
        """Split the data. Under `rerank`, the queries still lack their candidates."""
        decided = self._with_defaults(data, holdout="last", minimum=USUAL_MINIMUM)
        if data.history is not None:
            raise InputError(f"{data.name} holds labelled rows with their own histories. Use rv.Click for it.")
        if self.query_time == "target" and data.time_unit == "position":
            raise InputError(
                "query_time='target' needs times, and this data has only each user's order. Leave it unset."
            )
        return Split.of(data, decided, self, labelled=False)

    def _recorded_options(self) -> dict[str, Any]:
        options = super()._recorded_options()
        return {name: value for name, value in options.items() if name != "queries_per_user" or self.average == "users"}

    def _suits_a_time_split(self, data: Dataset) -> bool:
        """A published file of negatives has a line for each user, which was made for their last event."""
        return super()._suits_a_time_split(data) and self.candidates is None

    @property
    def _new_items(self) -> str:
        return self.new_items

    @property
    def _cap(self) -> int | None:
        return self.queries_per_user if self.average == "users" else None

    def _fold(self, line: Timeline, part: int, first_fit: Fold | None = None) -> Fold:
        parts, fitted = self._parts(line, by_shares=False)
        train, columns = training_data(line, fitted, task="ranking", context=self.context)
        train = replace(train, query_time=self.query_time, predicted_by=tuple(self.predict or ()))
        decided, reason = self._with_rule_on_seen_items(first_fit.train if first_fit else train)
        sampled = {
            each: decided._targets(line, fitted, each).of_some_users(self.test_users, self.seed)
            for each in (VALIDATION, part)
        }
        if not len(sampled[part].spans):
            of_kind = f" {predict_in_words(self.predict)}" if self.predict else ""
            has_sessions = line.data.sessions is not None
            in_ties = " If a session's events share one time, set ties='file'." if has_sessions else ""
            raise InputError(
                f"No user has both a {PARTS[part]} event{of_kind} and an earlier one to predict it from. "
                f"Check the user column and the times, or choose another holdout or tie rule.{in_ties}"
                f"{line.advice_on_size}"
            )
        origin = line.data.origin
        given = None
        if self.candidates is not None:
            users = np.concatenate([each.users for each in sampled.values()])
            last = decided._targets(line, fitted, TEST)
            targets = last.users[last.spans.owners], last.spans.flat
            given, sources = read_candidates(self.candidates, line.data, users, targets)
            origin = origin.adding(sources=sources)
        asked = {each: decided._answerable(own, train) for each, own in sampled.items()}
        if not len(asked[part].spans):
            raise InputError(
                f"Every {PARTS[part]} target repeats an item that is hidden as seen, or is its item's first event. Set "
                f"hide_seen to False.{line.advice_on_size}"
            )
        held_out = {each: decided._held_out(own, train, columns, each, given) for each, own in asked.items()}
        facts = _facts(sampled[part], parts == part, train)
        facts["dropped_queries"] = int((~sampled[part].has_target).sum())
        is_joined = sampled[part].spans.lengths.max() > 1
        origin = decided._with_remarks(origin, facts, line, PARTS[part], is_joined=is_joined)
        return assemble(
            decided,
            line,
            train,
            held_out,
            first_fit,
            parts=parts,
            fates=asked[part].fates,
            origin=origin,
            facts=facts,
            why=reason,
        )

    def _methods_text(self, *, timeless: bool, periods: str = "") -> str:
        event = "group of events" if self.ties == "group" else "event"
        queries = {
            "last": f"Each user's last {event} in a held-out part is the target",
            "first": f"Each user's first {event} in a held-out part that has an earlier one is the target",
            "all": f"Each {event} in a held-out part is a target in its turn",
            "together": "All of a user's events in a held-out part are the targets of one query",
        }
        default = "together" if self.holdout == "given" else "last"
        chosen = default if self.targets == "auto" else self.targets
        asked = f"{queries[chosen]}, and all their earlier events are the input."
        if self.holdout == "time":
            holdout = f"{self._time_split.describe(periods)} {asked}"
            holdout += "" if self.refit else " Models train on the events before both periods."
        elif self.holdout == "given":
            new = f" A user with no earlier event predicts their last {event}." if self.targets == "auto" else ""
            holdout = (
                f"The split was supplied with the data. {asked}{new} If no validation part was supplied, "
                f"each user's last training {event} is held out for it."
            )
        else:
            holdout = (
                f"Each user's last {event} is the test target and the one before it the validation target. "
                f"The test input includes the validation target{'' if self.refit else ', which is not trained on'}."
            )
        if self.predict:
            holdout += (
                f" Only events {predict_in_words(self.predict)} are targets, and only those make an item seen. All "
                "events are input, and rows that differ in that respect do not repeat each other."
            )
        if self.query_time == "target":
            holdout += " Models are told the time of the target, and see friends' training events from before it."
        ranking = f"All items are ranked, {'except' if self.hide_seen else 'including'} those the user chose earlier."
        if self.hide_seen is None:
            ranking = (
                f"All items are ranked. Seen ones are hidden, unless {MANY_REPEATS:.0%} of the events are repeats."
            )
        if self.negatives:
            how = "uniformly" if self.sampling == "uniform" else "in proportion to training popularity"
            pool = "the user had not chosen" if self.hide_seen else "that are not targets"
            ranking = (
                f"Metrics are sampled: targets are ranked among {count(self.negatives, 'negative')}, drawn {how} "
                f"from the items {pool}, once for all models (seed {self.seed})."
            )
        if self.candidates is not None:
            ranking = "Metrics are sampled: targets are ranked among the negatives that a file gives for each user."
        if self.rerank is not None:
            pool = "items that the user had not chosen" if self.hide_seen else "items"
            ranking = (
                f"Each model reorders the {self.rerank_top or RERANKED} best {pool} by a retriever, "
                "which is not tuned. A target that it missed is a miss for all."
            )
        if self.test_users:
            holdout += (
                f" A sample of at most {count(self.test_users, 'user')} is asked in each part (seed {self.seed})."
            )
        if self._cap:
            holdout += f" Each user is asked at most {count(self._cap, 'query')}, drawn at random (seed {self.seed})."
        if self.hide_seen:
            ranking += (
                f" A target that repeats an earlier item {'stays in' if self.repeats == 'spare' else 'is left out'}."
            )
        context = [f"A model is offered the last {self.context} events at most."] if self.context else []
        return " ".join([self._describe_order(timeless=timeless), holdout, *self._describe_refit(), *context, ranking])

    def _targets(self, line: Timeline, parts: Array, part: int) -> Targets:
        usual = "given" if self.holdout == "given" else "last"
        rule = usual if self.targets == "auto" else self.targets
        return Targets.of(line, parts, part, rule=rule, drops_repeats=self._drops_repeats)

    def _answerable(self, targets: Targets, train: Train) -> Targets:
        """Return the queries that are asked: they have a target, lie within the cap, and leave enough negatives."""
        targets = targets.without_empty_queries().capped(self._cap, self.seed)
        if not self.negatives:
            return targets
        rows, weights = np.arange(len(targets.spans)), self._weights_of_negatives(train)
        has_enough = can_draw(self._barred(targets), rows, targets.users, self.negatives, weights)
        return targets.only(has_enough, Fate.TOO_FEW_NEGATIVES)

    def _held_out(
        self, asked: Targets, train: Train, columns: Mapping[str, Array], part: int, given: Ragged | None
    ) -> HeldOut:
        line, spans, data = asked.line, asked.spans, asked.line.data
        is_scored, is_miss = asked.is_scored, line.is_miss[asked.events]
        targets, misses = (
            Ragged.from_pairs(spans.owners[kept], spans.flat[kept], len(spans))
            for kept in (is_scored & ~is_miss, is_scored & is_miss)
        )
        history, times = (_histories(asked, each).trimmed() for each in (data.items, data.times))
        queries = Queries(
            n_items=train.n_items,
            users=asked.users,
            times=data.times[spans.start] if self.query_time == "target" else times.values[times.stop - 1],
            sequences=history.tail(self.context),
            sequence_times=times.tail(self.context),
            friend_index=train.friend_index,
            history_columns={
                name: _histories(asked, values).trimmed().tail(self.context) for name, values in columns.items()
            },
        )
        keys = pair_keys(spans.owners[is_scored], spans.flat[is_scored], int(data.items.max()) + 1)
        first_of_pair = np.unique(keys, return_index=True)[1]  # in the order of the targets
        sizes = targets.lengths + misses.lengths
        held_out = HeldOut(
            queries,
            targets,
            spared=np.bincount(spans.owners, asked.is_repeat & is_scored, len(spans)) > 0 if self.hide_seen else None,
            misses=None if line.miss_ids is None else misses,
            miss_ids=line.miss_ids,
            events=Ragged.from_lengths(asked.events[is_scored][first_of_pair], sizes),
        )
        if given is not None:
            negatives = given.select(queries.users).padded(train.n_items)
        elif self.negatives:
            weights, rng = self._weights_of_negatives(train), self._generator(part)
            negatives = sample_negatives(self._barred(asked), np.arange(len(spans)), self.negatives, weights, rng)
        else:
            seen = history if line.is_predicted is None else _seen(asked).trimmed()
            return replace(held_out, seen=seen if self.hide_seen else None, unavailable=_unavailable(asked))
        return replace(held_out, queries=_among(queries, targets, negatives))

    def _barred(self, targets: Targets) -> Ragged:
        """Return the items that each query's negatives may not be."""
        line, barred = targets.line, targets.spans
        if line.is_predicted is not None:
            barred = barred.of_marked(line.is_predicted)
        if self.hide_seen:
            barred = _seen(targets).followed_by(barred)
        if (unavailable := _unavailable(targets)) is not None:
            barred = barred.followed_by(unavailable)
        owners, items = barred.owners, barred.flat
        in_catalogue = items < len(line.data.item_ids)
        return Ragged.from_pairs(owners[in_catalogue], items[in_catalogue], len(barred))

    def _weights_of_negatives(self, train: Train) -> Array:
        popularity = np.bincount(train.items, minlength=train.n_items)
        return popularity if self.sampling == "popularity" else np.ones_like(popularity)

    def _with_remarks(
        self, origin: Origin, facts: dict[str, float], line: Timeline, stage: str, *, is_joined: bool
    ) -> Origin:
        notes: list[str] = []
        alarms: list[str] = []

        if facts["skipped_users"] and not self.test_users:
            skipped = share(int(facts["skipped_users"]), len(line.data.user_ids), "user")
            notes.append(f"{skipped} have no {stage} query: they have no {stage} event, or nothing before it.")
        if (dropped := int(facts["dropped_queries"])) and self.new_items != "rank":
            notes.append(f"Left out for having only repeated targets: {count(dropped, f'{stage} query')}.")
        if facts["unasked_test_events"] and self.holdout == "given" and not self.test_users:
            unscored = count(int(facts["unasked_test_events"]), f"supplied {stage} event")
            alarms.append(
                Caution(f"{unscored} could not be scored, because the user has no earlier event.", "", "data")
            )
        has_histories = line.data.columns is not None and any(is_usual(name, "history") for name in line.data.columns)
        if has_histories and self.holdout == "given" and self.targets == "auto" and is_joined:
            fact = "Each test row has a history of its own, but all of a user's test rows were joined into one query."
            alarms.append(Caution(fact, "To make each row a query, set targets='all'.", "data"))
        if self.query_time == "target":
            alarms.append(_TIME_TOLD)
        if self.negatives or self.candidates is not None:
            against = count(self.negatives, "negative") if self.negatives else "a file's negatives"
            alarms.append(Caution(f"These are sampled metrics, against {against}. {SAMPLING_MISLEADS}", "", "data"))
        return origin.adding(notes=notes, warnings=alarms)


def _among(queries: Queries, targets: Ragged, negatives: Array) -> Queries:
    """Candidates are sorted by item, so that a column does not give the target away. `negatives` may be padded."""
    both = np.sort(np.hstack([negatives, targets.padded(queries.n_items)]), axis=1)
    both[:, 1:][both[:, 1:] == both[:, :-1]] = queries.n_items  # a file may list the target too
    both = np.sort(both, axis=1)[:, : (both < queries.n_items).sum(axis=1).max(initial=1)]
    candidates = np.maximum.accumulate(np.where(both == queries.n_items, 0, both), axis=1)
    return replace(queries, candidates=candidates.astype(np.int32))


def _histories(targets: Targets, values: Array) -> Ragged:
    """Return each query's history, given a value for each event of the timeline."""
    line, ends = targets.line, targets.spans.start
    return Ragged(values[~line.is_miss], line.inputs_before[line.history_start[ends]], line.inputs_before[ends])


def _seen(targets: Targets) -> Ragged:
    """Return the items that each query's user has chosen before: under `predict`, by an event of the predicted kind."""
    line = targets.line
    history = _histories(targets, line.data.items)
    return history if line.is_predicted is None else history.of_marked(line.is_predicted[~line.is_miss])


def _unavailable(targets: Targets) -> Ragged | None:
    """Return the items that have had no event before each query's target; or None, if all items are candidates."""
    if (arrivals := targets.line.arrivals) is None:
        return None
    by_arrival = np.argsort(arrivals, kind="stable").astype(np.int32)
    arrived = np.searchsorted(arrivals[by_arrival], targets.line.data.times[targets.spans.start])
    return Ragged(by_arrival, arrived, np.full(len(arrived), len(arrivals))).trimmed()


def _facts(targets: Targets, is_held_out: Array, train: Train) -> dict[str, float]:
    """Count over the targets, and the repeats that would have been targets."""
    data, events = targets.line.data, targets.events
    histories = _histories(targets, data.times)
    is_tied = data.times[events] == histories.values[histories.stop - 1][targets.spans.owners]
    counted = ~np.isin(targets.fates[events], (Fate.NEW_ITEM, Fate.OTHER_KIND))
    if targets.line.is_predicted is not None:
        is_held_out = is_held_out & targets.line.is_predicted
    has_query = np.bincount(targets.users, minlength=train.n_users) > 0
    own = (each[counted] for each in (data.items[events], data.times[events], targets.is_repeat, is_tied))
    return target_facts(train, *own) | {
        "skipped_users": int((~has_query).sum()),
        "unscored_test_events": int(is_held_out.sum() - is_held_out[events].sum()),
        "unasked_test_events": int((~has_query[data.users[is_held_out]]).sum()),
    }
