"""The checks that a model scores each query by itself. Other queries can hold its answer."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from receval_nb.common.arrays import Array, Ragged, scramble
from receval_nb.common.cautions import Caution
from receval_nb.common.errors import InputError
from receval_nb.protocols.held_out import HeldOut
from receval_nb.protocols.inputs import Queries
from receval_nb.scoring.scorer import Scorer, agree, spare_queries

#: The most queries that are scored before and after all others; that are watched in a batch; and that are in it.
_SCORED_TWICE = 16
_WATCHED = 8
_BATCH_ROWS = 256
_BATCH_CELLS = 1 << 21
#: As shares of a query's range of scores. Batches of one shape round alike; others may not, as in half precision.
_SAME_SHAPE = 1e-4
_OTHER_SHAPE = 0.01
#: The end of each refusal that a model can meet merely because its answers vary.
IF_ANSWERS_VARY = (
    "If its answers vary between calls and you cannot fix them, as with a hosted language model, run it yourself on "
    "the queries from experiment.split.export(folder), and add its files to the models with rv.Predictions(files). "
    "The report then says that leaks were not checked."
)


@contextmanager
def refusing_memory(scorer: Scorer, part: HeldOut) -> Iterator[tuple[Array, Array]]:
    """Refuse a model that scores a few queries differently after the block. The block gets their rows and scores."""
    rows = watched_rows(part, min(_SCORED_TWICE, spare_queries(len(part)) * 3 // 20))
    before = _scores_alone(scorer, part.queries, rows)
    yield rows, before
    if not agree(before, _scores_alone(scorer, part.queries, rows)):
        raise InputError(
            f"Model {scorer.name!r} answers a query differently once it has scored the others. If it remembers them, "
            "that is a leak, since they can hold the query's future. Keep no state in score, draw "
            f"no random numbers there, and turn off dropout. {IF_ANSWERS_VARY}"
        )


def watched_rows(part: HeldOut, most: int) -> Array:
    """Return a few rows of different users, at most half of the part, whose answers the other rows could improve.

    So users with several queries come first. Each gives the earliest, whose history holds no other query's answer.
    """
    _, rows, counts = np.unique(part.queries.users, return_index=True, return_counts=True)
    rows = rows[np.lexsort((scramble(rows), counts == 1))]
    return np.sort(rows[: min(most, max(len(part) // 2, 1))])


def require_same_clicks(scorer: Scorer, scores: Array, rows: Array, alone: Array) -> None:
    """Refuse a model whose `scores` of all click rows differ from those that it gave some `rows` `alone`."""
    scores = scores.astype(np.float64)
    rounding = _OTHER_SHAPE * np.ptp(scores) + 1e-6 * np.abs(scores).max()
    if np.abs(alone[:, 0] - scores[rows]).max() > rounding:
        raise InputError(
            f"Model {scorer.name!r} gives a click row another score in a batch than alone, and other rows can give its "
            "label away. Look for padding that is not masked, and for statistics shared across the batch. "
            f"{IF_ANSWERS_VARY}"
        )


def batch_cautions(scorer: Scorer, queries: Queries) -> list[Caution]:
    """Score a few queries in a batch, beside histories of other items, and alone.

    A ranking that follows the other queries' items is refused, and any other dependence on the batch gets a caution.
    """
    batch = _newest_queries(queries)
    watched = np.arange(0, len(batch), max(len(batch) // _WATCHED, 2))
    in_batch = scorer(batch)[watched].astype(np.float64)
    among_others = scorer(_with_other_items(batch, watched, scorer.train.items))[watched].astype(np.float64)
    if _disorder(in_batch, among_others) > _SAME_SHAPE:
        raise InputError(
            f"Model {scorer.name!r} ranks a query differently when the other queries in its batch hold other items. "
            "Those may lie in the query's future, so that is a leak. Score each query from its own history: look for "
            f"statistics that the batch shares, such as batch norm in training mode. {IF_ANSWERS_VARY}"
        )
    alone = _scores_alone(scorer, batch, watched)
    if _disorder(in_batch, alone) > _OTHER_SHAPE:
        fact = "a query is ranked differently alone than in a batch, though not by the other queries' items."
        return [Caution(fact, "Look for padding that is not masked, and for random draws in score.", "leaks")]
    return []


def has_same_scores_in_any_batch(scorer: Scorer, batch: Queries) -> bool:
    """Whether each query has the same scores in the batch, in its reverse, and alone. `rv.check_model` requires it."""
    rows = np.arange(len(batch))
    in_batch, in_reverse = scorer(batch).copy(), scorer(batch.take(rows[::-1]))[::-1].copy()
    return agree(in_batch, in_reverse) and agree(in_batch, _scores_alone(scorer, batch, rows))


def _scores_alone(scorer: Scorer, queries: Queries, rows: Array) -> Array:
    return np.vstack([scorer(queries.take(row), row).astype(np.float64) for row in rows[:, None]])


def _newest_queries(queries: Queries) -> Queries:
    """Return the newest query of each of some users."""
    rows = len(queries) - 1 - np.unique(queries.users[::-1], return_index=True)[1]
    # They are scored twice, and half of them once more: that is half of the spare queries.
    most = min(_BATCH_ROWS, spare_queries(len(queries)) // 10 * 2)
    rows = rows[np.argsort(scramble(rows))][: np.clip(_BATCH_CELLS // queries.n_items, 4, most)]
    return queries.take(np.sort(rows))


def _with_other_items(batch: Queries, kept: Array, items: Array) -> Queries:
    """Return the batch with random `items` in all histories but those of the `kept` rows."""
    histories = Ragged.from_lengths(batch.sequences.flat, batch.lengths)
    drawn = np.random.default_rng(0).choice(items, len(histories.values))
    swapped = np.where(np.isin(histories.owners, kept), histories.values, drawn).astype(histories.values.dtype)
    return replace(batch, sequences=replace(histories, values=swapped))


def _disorder(first: Array, second: Array) -> float:
    """Return how far two tables of scores are from ranking each row alike, as a share of its range.

    >>> rising = np.array([[1.0, 2, 3]])
    >>> _disorder(rising, rising**2), _disorder(rising, np.array([[1.0, 5, 4]]))
    (0.0, 0.5)
    """
    if np.array_equal(first, second):
        return 0.0
    worst = 0.0
    for by, scores in ((first, second), (second, first)):
        in_order = np.take_along_axis(scores, np.lexsort((-scores, by)), axis=1)
        falls = (np.maximum.accumulate(in_order, axis=1) - in_order).max(axis=1)
        worst = max(worst, float((falls / np.maximum(np.ptp(scores, axis=1), 1e-300)).max()))
    return worst
