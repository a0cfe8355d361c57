"""The check that a query's ranking does not depend on its batch, whose other histories may lie in its future."""

from dataclasses import replace

import numpy as np

from receval_nb.common.arrays import Array, Ragged
from receval_nb.common.cautions import Caution
from receval_nb.common.errors import InputError
from receval_nb.protocols.inputs import Queries
from receval_nb.scoring.scorer import Scorer
from receval_nb.scoring.sealing import IF_ANSWERS_VARY

_WATCHED = 8
#: As shares of a query's range of scores. Batches of one shape round alike; others may not, as in half precision.
_SAME_SHAPE = 1e-4
_OTHER_SHAPE = 0.01


def check_company(scorer: Scorer, batch: Queries) -> list[Caution]:
    """Score a few of the batch's queries again: beside histories of other items and alone."""
    watched = np.arange(0, len(batch), max(len(batch) // _WATCHED, 2))
    histories = Ragged.from_lengths(batch.sequences.flat, batch.lengths)
    drawn = np.random.default_rng(0).choice(scorer.train.items, len(histories.values))
    swapped = np.where(np.isin(histories.owners, watched), histories.values, drawn).astype(histories.values.dtype)
    disguised = replace(batch, sequences=replace(histories, values=swapped))
    first, in_other_company = (scorer(each)[watched].astype(np.float64) for each in (batch, disguised))
    if _disorder(first, in_other_company) > _SAME_SHAPE:
        raise InputError(
            f"Model {scorer.name!r} ranks a query differently when the other queries in its batch hold other items. "
            "Those may lie in the query's future, so that is a leak. Score each query from its own history: look for "
            f"statistics that the batch shares, such as batch norm in training mode. {IF_ANSWERS_VARY}"
        )
    alone = np.vstack([scorer(batch.take(row)).astype(np.float64) for row in watched[:, None]])
    if _disorder(first, alone) > _OTHER_SHAPE:
        fact = "a query is ranked differently alone than in a batch, though not by the other queries' items."
        return [Caution(fact, "Look for padding that is not masked, and for random draws in score.", "leaks")]
    return []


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
