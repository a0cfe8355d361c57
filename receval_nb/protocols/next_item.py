"""The next-item protocol: rank the catalogue for what each user chose next."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from receval_nb.common.arrays import Array, Ragged, changes, contains, distinct, pair_keys, ranges
from receval_nb.common.errors import InputError, require_choice, require_flag
from receval_nb.common.words import count, share
from receval_nb.datasets.dataset import TEST, VALIDATION, Dataset, Origin
from receval_nb.metrics.measures import Measures, clean_cutoffs
from receval_nb.protocols.audit import target_facts
from receval_nb.protocols.held_out import HeldOut
from receval_nb.protocols.holdout import assign_parts
from receval_nb.protocols.inputs import Queries, Train
from receval_nb.protocols.negatives import sample_negatives
from receval_nb.protocols.options import USUAL_MINIMUM, Protocol
from receval_nb.protocols.split import Split, assemble, training_data
from receval_nb.protocols.timeline import Timeline, run_starts


@dataclass(frozen=True, kw_only=True)
class NextItem(Protocol):
    """Every choice that moves a next-item score. Print it for the methods paragraph.

    min_user_events, min_item_events, filtering
        5 and 5 if unset (1 and 1 for a supplied split), applied until "stable" or "once".
    ties
        Events that share a time: "shuffle" them, keep their "file" order, or "group" them.
    holdout, test_share, validation_share
        Each user's "last" events, a global "time" split by the two shares, or the split "given".
    hide_seen
        Leave the user's earlier items out of the ranking, except a repeated target.
    negatives, sampling
        Rank among this many "uniform" or "popularity" negatives rather than among all items.
    context
        The most events of history that a model sees. Hiding uses the whole history.
    cutoffs, metric, recipe
        The cut-offs to report, the primary metric, and "paper" or "spec" definitions.
    seed
        For shuffling ties and drawing negatives. It is not a model's seed.
    """

    hide_seen: bool = True
    sampling: str = "uniform"
    cutoffs: Sequence[int] = (10, 20)

    def __post_init__(self) -> None:
        object.__setattr__(self, "cutoffs", clean_cutoffs(self.cutoffs))
        super().__post_init__()
        require_choice("holdout", self.holdout, ("auto", "last", "time", "given"))
        require_choice("sampling", self.sampling, ("uniform", "popularity"))
        require_flag("hide_seen", self.hide_seen)
        if self.sampling != "uniform" and not self.negatives:
            raise InputError(f"sampling={self.sampling!r} has no effect unless negatives is set, for example to 100.")

    def measures(self) -> Measures:
        """The metrics, and their definitions."""
        return Measures(task="ranking", cutoffs=tuple(self.cutoffs), primary=self.metric, recipe=self.recipe)

    def split(self, data: Dataset) -> Split:
        """Filter, order and split the data."""
        settled = self._settled(data, holdout="last", minimum=USUAL_MINIMUM)
        if data.history is not None:
            raise InputError(f"{data.name} holds labelled rows with their own histories. Use rv.Click for it.")
        line = settled._arrange(data, labelled=False)
        by_time = settled.holdout == "time"
        parts = assign_parts(
            line,
            settled.holdout,
            test_share=self.test_share if by_time else 0,
            validation_share=self.validation_share if by_time else 0,
        )
        train = training_data(line.data, parts, task="ranking", context=self.context)
        spans = {part: settled._target_spans(line, parts, part) for part in (VALIDATION, TEST)}
        if not len(spans[TEST]):
            raise InputError(
                "No user has both a test event and an earlier one to predict it from. "
                "Check the user column and the times, or choose another holdout or tie rule."
            )
        validation, test = (settled._held_out(line, train, spans[part], part) for part in (VALIDATION, TEST))
        facts = _facts(line, parts, train, spans[TEST])
        origin = settled._annotated(line.data.origin, facts, line)
        return assemble(settled, line.data, train, validation, test, parts=parts, origin=origin, facts=facts)

    def describe(self) -> str:
        """The methods paragraph."""
        event = "group of events" if self.ties == "group" else "event"
        holdout = {
            "time": f"{self._describe_time_split()} Each user's last {event} in a period is the target, and all "
            "their earlier events are the input. Models train on the events before both periods.",
            "given": "The split was supplied with the data. All of a user's test events are the targets of one "
            "query, and their training and validation events are its input. If no validation part was supplied, "
            f"each user's last training {event} is held out for it.",
        }.get(
            self.holdout,
            f"Each user's last {event} is the test target and the one before it the validation target. "
            "The test input includes the validation target, which is not trained on.",
        )
        ranking = "All items are ranked, " + (
            "except those the user chose earlier; a target that repeats one of them stays in."
            if self.hide_seen
            else "including those the user chose earlier."
        )
        if self.negatives:
            how = "uniformly" if self.sampling == "uniform" else "in proportion to training popularity"
            pool = "the user had not chosen" if self.hide_seen else "that are not targets"
            ranking = (
                f"Metrics are sampled: targets are ranked among {count(self.negatives, 'negative')}, drawn {how} "
                f"from the items {pool}, once for all models (seed {self.seed})."
            )
        context = [f"Models see the last {self.context} events at most."] if self.context else []
        return " ".join([self._describe_order(), holdout, *context, ranking, self.measures().describe()])

    def _target_spans(self, line: Timeline, parts: Array, part: int) -> Ragged:
        """Each query's target events. A user with nothing before them has no query."""
        users = line.data.users
        starts = run_starts(users, parts) if self.holdout == "given" else run_starts(line.moment)
        last = np.flatnonzero(np.roll(changes(users, parts), -1) & (parts == part))
        last = last[starts[last] > line.user_start[last]]
        return Ragged(line.data.items, starts[last], last + 1)

    def _held_out(self, line: Timeline, train: Train, spans: Ragged, part: int) -> HeldOut:
        data = line.data
        first = line.user_start[spans.start]
        history = Ragged(data.items, first, spans.start).trimmed()
        queries = Queries(
            n_items=train.n_items,
            users=data.users[spans.start],
            times=data.times[spans.start - 1],
            sequences=history.tail(self.context),
            sequence_times=Ragged(data.times, first, spans.start).trimmed().tail(self.context),
            friend_index=train.friend_index,
        )
        targets = Ragged.from_pairs(spans.owners, spans.flat, len(spans))
        spared = np.bincount(spans.owners, _repeats(line, spans), len(spans)) > 0 if self.hide_seen else None
        if not self.negatives:
            return HeldOut(queries, targets, history if self.hide_seen else None, spared=spared)

        barred = Ragged(data.items, first, spans.stop) if self.hide_seen else spans
        popularity = np.bincount(train.items, minlength=train.n_items)
        drawn = sample_negatives(
            Ragged.from_pairs(barred.owners, barred.flat, len(spans)),
            np.arange(len(spans)),
            self.negatives,
            popularity if self.sampling == "popularity" else np.ones_like(popularity),
            self._generator(part),
            lambda query: data.user_ids[queries.users[query]],
        )
        # Sorted by item, so that a candidate's column does not give the target away.
        candidates = np.sort(np.hstack([drawn, targets.padded(train.n_items)]), axis=1)
        candidates = np.maximum.accumulate(np.where(candidates == train.n_items, 0, candidates), axis=1)
        return HeldOut(replace(queries, candidates=candidates.astype(np.int32)), targets, spared=spared)

    def _annotated(self, origin: Origin, facts: dict[str, float], line: Timeline) -> Origin:
        notes: list[str] = []
        alarms: list[str] = []

        if facts["skipped_users"]:
            skipped = share(int(facts["skipped_users"]), len(line.data.user_ids), "user")
            notes.append(f"{skipped} have no test query: they have no test event, or nothing before it.")
        if facts["unscored_test_events"] and self.holdout == "given":
            unscored = count(int(facts["unscored_test_events"]), "supplied test event")
            alarms.append(f"{unscored} could not be scored, because the user has no earlier event.")
        if self.negatives:
            alarms.append(
                f"These are sampled metrics, against {count(self.negatives, 'negative')}. They are far higher "
                "than full-ranking scores, and can put models in another order."
            )
        return origin.adding(notes=notes, warnings=alarms)


def _repeats(line: Timeline, spans: Ragged) -> Array:
    """For each target event, whether its item is in the query's history."""
    history = Ragged(line.data.items, line.user_start[spans.start], spans.start)
    width = len(line.data.item_ids)
    return contains(
        distinct(pair_keys(history.owners, history.flat, width)), pair_keys(spans.owners, spans.flat, width)
    )


def _facts(line: Timeline, parts: Array, train: Train, spans: Ragged) -> dict[str, float]:
    data = line.data
    events = ranges(spans.start, spans.stop)
    starts = spans.start[spans.owners]
    histories = Ragged(data.items, line.user_start[starts], starts)
    return target_facts(train, histories, spans.flat, data.times[events], data.times[starts - 1]) | {
        "skipped_users": train.n_users - len(spans),
        "unscored_test_events": int((parts == TEST).sum()) - len(events),
    }
