"""The next-item protocol: rank the catalogue for what each user chose next."""

import importlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np

from receval_nb.common.arrays import Array, Ragged, changes, distinct, ranges, scramble
from receval_nb.common.cautions import Caution
from receval_nb.common.errors import InputError, require_choice
from receval_nb.common.option_types import Count
from receval_nb.common.words import count, listing, share
from receval_nb.datasets.dataset import PARTS, TEST, TRAIN, VALIDATION, Dataset, Origin
from receval_nb.io.columns import is_usual
from receval_nb.metrics.measures import Measures, clean_cutoffs
from receval_nb.protocols.audit import target_facts
from receval_nb.protocols.held_out import HeldOut
from receval_nb.protocols.inputs import Queries, Train
from receval_nb.protocols.negatives import can_draw, sample_negatives
from receval_nb.protocols.negatives_file import read_candidates
from receval_nb.protocols.shared_options import USUAL_MINIMUM, Protocol
from receval_nb.protocols.split import Split, assemble, training_data
from receval_nb.protocols.timeline import Timeline, id_hashes, run_starts

SAMPLING_MISLEADS = "They are far higher than full-ranking scores, and can put models in another order."
#: Under a time split, seen items are shown if this share of the training events repeat an item, or more.
_MANY_REPEATS = 0.05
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
        5 and 5 if unset (1 and 1 for a supplied split), applied until "stable" or "once".
    ties
        Events that share a time: "group" them, which a time split implies; "shuffle" them; or keep the "file" order.
    test_from, filter_on
        A time split may start its test period at a date. Its filter counts the "training" period alone, or "all".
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
        For shuffling ties and drawing negatives. It is not a model's seed.
    """

    holdout: Literal["auto", "last", "time", "given"] = "auto"
    hide_seen: bool | None = None
    sampling: Literal["uniform", "popularity"] = "uniform"
    cutoffs: Sequence[int] = (10, 20)
    repeats: Literal["drop", "spare"] = "drop"
    targets: Literal["auto", "last", "first", "all", "together"] = "auto"
    query_time: Literal["last", "target"] = "last"
    candidates: Any = None
    rerank: Any = None
    rerank_top: Count | None = None
    test_users: Count | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "cutoffs", clean_cutoffs(self.cutoffs))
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
        return Measures(task="ranking", cutoffs=tuple(self.cutoffs), primary=self.metric, recipe=self.recipe)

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
        settled = self._with_defaults(data, holdout="last", minimum=USUAL_MINIMUM)
        if data.history is not None:
            raise InputError(f"{data.name} holds labelled rows with their own histories. Use rv.Click for it.")
        if self.query_time == "target" and data.time_unit == "position":
            raise InputError(
                "query_time='target' needs times, and this data has only each user's order. Leave it unset."
            )
        if self.rerank is not None:  # a retriever is a model, and models lie above protocols
            return replace(importlib.import_module("receval_nb.experiment.retrieval").split(settled, data), stated=self)
        return replace(settled._split(data, labelled=False), stated=self)

    def _suits_a_time_split(self, data: Dataset) -> bool:
        """A published file of negatives has a line for each user, which was made for their last event."""
        return super()._suits_a_time_split(data) and self.candidates is None

    def _ask(self, line: Timeline, part: int, first_fit: Split | None = None) -> Split:
        parts, fitted = self._parts(line, by_shares=False)
        settled, reason = self._with_rule_on_seen_items(line, parts, first_fit)
        train = training_data(line.data, fitted, task="ranking", context=self.context)
        train = replace(train, query_time=self.query_time)
        spans = {each: settled._of_sample(line, self._target_spans(line, fitted, each)) for each in (VALIDATION, part)}
        if not len(spans[part]):
            in_ties = " If a session's events share one time, set ties='file'." * (line.data.sessions is not None)
            raise InputError(
                f"No user has both a {PARTS[part]} event and an earlier one to predict it from. Check the user column "
                f"and the times, or choose another holdout or tie rule.{in_ties}{line.advice_on_size}"
            )
        origin = line.data.origin
        given = None
        if self.candidates is not None:
            asked = line.data.users[np.concatenate([each.start for each in spans.values()])]
            last = self._target_spans(line, fitted, TEST)
            targets = line.data.users[last.start][last.owners], last.flat
            given, sources = read_candidates(self.candidates, line.data, asked, targets)
            origin = origin.adding(sources=sources)
        held_out = {each: settled._held_out(line, train, spans[each], each, given) for each in spans}
        if not len(held_out[part]):
            raise InputError(
                f"Every {PARTS[part]} target repeats an item that is hidden as seen. Set hide_seen to False."
                f"{line.advice_on_size}"
            )
        facts = _facts(line, parts == part, train, spans[part])
        facts["dropped_queries"] = len(spans[part]) - len(held_out[part])
        origin = settled._with_remarks(origin, facts, line, PARTS[part], is_joined=spans[part].lengths.max() > 1)
        return assemble(settled, line, train, held_out, first_fit, parts=parts, origin=origin, facts=facts, why=reason)

    def _with_rule_on_seen_items(self, line: Timeline, parts: Array, first_fit: Split | None) -> tuple[Self, str]:
        """Return the protocol with `hide_seen` decided by the training period's repeats, and a sentence on why."""
        if self.hide_seen is not None:
            return self, ""
        if first_fit:
            assert first_fit.line and first_fit.parts is not None
            line, parts = first_fit.line, first_fit.parts
        repeats = (line.first_choice < np.arange(len(parts)))[parts == TRAIN].mean()
        is_hidden = bool(repeats < _MANY_REPEATS)
        reason = f"Seen items are {'hidden' if is_hidden else 'shown'} since {repeats:.1%} of the training events"
        return self.but(hide_seen=is_hidden), f"{reason} repeat an item; they are shown from {_MANY_REPEATS:.0%} on."

    def _design(self, *, timeless: bool) -> str:
        event = "group of events" if self.ties == "group" else "event"
        queries = {
            "last": f"Each user's last {event} in a held-out part is the target",
            "first": f"Each user's first {event} in a held-out part that has an earlier one is the target",
            "all": f"Each {event} in a held-out part is a target in its turn",
            "together": "All of a user's events in a held-out part are the targets of one query",
        }
        chosen = ("together" if self.holdout == "given" else "last") if self.targets == "auto" else self.targets
        asked = f"{queries[chosen]}, and all their earlier events are the input."
        if self.holdout == "time":
            holdout = f"{self._time_split.describe()} {asked}"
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
        if self.query_time == "target":
            holdout += " Models are told the time of the target, and see friends' training events from before it."
        ranking = f"All items are ranked, {'except' if self.hide_seen else 'including'} those the user chose earlier."
        if self.hide_seen is None:
            ranking = (
                f"All items are ranked. Seen ones are hidden, unless {_MANY_REPEATS:.0%} of the events are repeats."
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
        if self.hide_seen:
            ranking += (
                f" A target that repeats an earlier item {'stays in' if self.repeats == 'spare' else 'is left out'}."
            )
        context = [f"A model is offered the last {self.context} events at most."] if self.context else []
        return " ".join([self._describe_order(timeless=timeless), holdout, *self._describe_refit(), *context, ranking])

    def _target_spans(self, line: Timeline, parts: Array, part: int) -> Ragged:
        """Each query's target events. Events with nothing before them make no query."""
        users = line.sequence
        last_of_part = np.roll(changes(users, parts), -1)
        starts = run_starts(line.moment)
        if self.targets == "together" or (self.targets == "auto" and self.holdout == "given"):
            whole = run_starts(users, parts)
            starts = np.where((whole > line.history_start) | (self.targets == "together"), whole, starts)
        ends = np.roll(changes(line.moment), -1) if self.targets in ("first", "all") else last_of_part
        last = np.flatnonzero(ends & (parts == part) & (starts > line.history_start))
        if self.targets == "first":
            last = last[changes(users[last])]
        return Ragged(line.data.items, starts[last], last + 1)

    def _of_sample(self, line: Timeline, spans: Ragged) -> Ragged:
        """Return the spans of `test_users` of the users who have a query. The draw goes by their ids."""
        users = line.data.users[spans.start]
        is_asked = (
            ~_repeats(line, spans) if self.hide_seen and self.repeats == "drop" else np.ones(len(spans.flat), bool)
        )
        if not self.test_users or len(asked := distinct(users[spans.owners[is_asked]])) <= self.test_users:
            return spans
        drawn = asked[np.argsort(scramble(self.seed, id_hashes(line.data.user_ids, asked)))[: self.test_users]]
        return spans.select(np.isin(users, drawn))

    def _held_out(self, line: Timeline, train: Train, spans: Ragged, part: int, given: Ragged | None) -> HeldOut:
        data = line.data
        drops = bool(self.hide_seen) and self.repeats == "drop"
        if drops:
            spans = spans.select(np.bincount(spans.owners, ~_repeats(line, spans), len(spans)) > 0)
        if self.negatives:
            users = data.users[spans.start]
            weights = self._weights_of_negatives(train)
            spans = spans.select(
                can_draw(self._barred(line, spans), np.arange(len(spans)), users, self.negatives, weights)
            )
        repeated = _repeats(line, spans)
        kept = ~(repeated & drops)
        targets = Ragged.from_pairs(spans.owners[kept], spans.flat[kept], len(spans))
        spared = np.bincount(spans.owners, repeated & kept, len(spans)) > 0 if self.hide_seen else None
        first = line.history_start[spans.start]
        history = Ragged(data.items, first, spans.start).trimmed()
        queries = Queries(
            n_items=train.n_items,
            users=data.users[spans.start],
            times=data.times[spans.start if self.query_time == "target" else spans.start - 1],
            sequences=history.tail(self.context),
            sequence_times=Ragged(data.times, first, spans.start).trimmed().tail(self.context),
            friend_index=train.friend_index,
        )
        if given is not None:
            return HeldOut(
                _among(queries, targets, given.select(queries.users).padded(train.n_items)), targets, spared=spared
            )
        if not self.negatives:
            return HeldOut(queries, targets, history if self.hide_seen else None, spared=spared)

        weights, rng = self._weights_of_negatives(train), self._generator(part)
        drawn = sample_negatives(self._barred(line, spans), np.arange(len(spans)), self.negatives, weights, rng)
        return HeldOut(_among(queries, targets, drawn), targets, spared=spared)

    def _barred(self, line: Timeline, spans: Ragged) -> Ragged:
        """Return the items that each query's negatives may not be."""
        barred = Ragged(line.data.items, line.history_start[spans.start], spans.stop) if self.hide_seen else spans
        return Ragged.from_pairs(barred.owners, barred.flat, len(spans))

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
        if dropped := int(facts["dropped_queries"]):
            why = "only repeated targets, or too few negatives" if self.negatives else "only repeated targets"
            notes.append(f"Left out for having {why}: {count(dropped, f'{stage} query')}.")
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


def _repeats(line: Timeline, spans: Ragged) -> Array:
    """For each target event, whether its item is in the query's history."""
    return line.first_choice[ranges(spans.start, spans.stop)] < spans.start[spans.owners]


def _facts(line: Timeline, held_out: Array, train: Train, spans: Ragged) -> dict[str, float]:
    data = line.data
    events = ranges(spans.start, spans.stop)
    tied = data.times[events] == data.times[spans.start[spans.owners] - 1]
    asked = np.bincount(data.users[events], minlength=train.n_users) > 0
    return target_facts(train, spans.flat, data.times[events], _repeats(line, spans), tied) | {
        **line.facts,
        "skipped_users": int((~asked).sum()),
        "unscored_test_events": int(held_out.sum()) - len(events),
        "unasked_test_events": int((~asked[data.users[held_out]]).sum()),
    }
