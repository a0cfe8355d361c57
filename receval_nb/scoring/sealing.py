"""The check that a model does not learn from the queries that it is asked."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from receval_nb.common.arrays import Array, scramble
from receval_nb.common.errors import InputError
from receval_nb.protocols.held_out import HeldOut
from receval_nb.scoring.scorer import Scorer, agree, spare_queries

_WATCHED = 16
#: The end of each refusal that a model can meet merely because its answers vary.
IF_ANSWERS_VARY = (
    "If its answers vary between calls and you cannot fix them, as with a hosted language model, run it yourself on "
    "the queries from experiment.split.export(folder), and add its files to the models with rv.Predictions(files). "
    "The report then says that leaks were not checked."
)


@contextmanager
def sealed(scorer: Scorer, part: HeldOut) -> Iterator[tuple[Array, Array]]:
    """Score a few queries, each alone, before the block and after it. It gets their rows and their scores."""
    rows = watched_rows(part, min(_WATCHED, spare_queries(len(part)) * 3 // 20))

    def scores_alone() -> Array:
        return np.vstack([scorer(part.queries.take(row), row).astype(np.float64) for row in rows[:, None]])

    before = scores_alone()
    yield rows, before
    if not agree(before, scores_alone()):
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
