"""The targets' ranks in recommendation lists that were made elsewhere."""

import numpy as np
import pandas as pd

from receval_nb.common.arrays import Array, contains, pair_keys
from receval_nb.common.cautions import Caution
from receval_nb.io.ids import places
from receval_nb.metrics.ranking_metrics import UNRANKED
from receval_nb.predictions.truth import Truth, query_keys
from receval_nb.results.list_depth import list_depth, shorter_lists
from receval_nb.results.ranked_lists import Lists, place_targets
from receval_nb.results.run import TOP_ITEMS, Ranks

_ENOUGH_TO_DOUBT = 10
_SKIPPED_POSITIONS = Caution(
    "its ranks skip positions, and what is not listed was taken to fill them.",
    "If the ranks give only an order, set ranks='order'.",
    "data",
)
_ONLY_ANSWERS = Caution(
    "it lists nothing but the right answers, so it cannot miss.",
    "If it holds the targets' ranks or scores alone, give their positions in the whole ranking as the column 'rank'.",
    "leaks",
)


def rank_lists(
    lists: Lists, truth: Truth, items: pd.Index, wanted: Array, *, complete: bool
) -> tuple[Ranks, list[Caution]]:
    """The ranks and any warnings. `wanted` has each answer's pair of query and item, as one key."""
    n_queries = len(truth.queries)
    lists = lists.take(lists.query >= 0)
    written = np.bincount(lists.query, minlength=n_queries)
    warnings = []
    lists = lists.best_first()
    gaps = lists.gaps()
    reach = written
    if gaps is not None:
        warnings.append(_SKIPPED_POSITIONS)
        skipped = np.zeros(n_queries, dtype=np.int64)
        np.maximum.at(skipped, lists.query, gaps)
        reach = written + skipped
    n_written = len(lists.query)
    lists, candidates = visible(lists._replace(positions=gaps), truth, items, wanted)
    above, tied, listed, top = place_targets(lists, wanted, n_queries, len(items))
    is_found = above != UNRANKED
    if lists.positions is None and is_found.sum() == n_written >= _ENOUGH_TO_DOUBT:
        warnings.append(_ONLY_ANSWERS)
    if truth.items is None or gaps is not None:
        top[:] = -1
    else:
        top[top >= len(truth.items)] = -1  # a wasted place
    # The longest lists are taken to be cut, and shorter ones to be all that the model had to offer.
    depth = None
    partial = (written > 0) & (listed != candidates)
    if not complete and partial.any():
        longest = int(reach.max())
        missed = truth.owners[~is_found]
        # Hiding shortens a cut list, and an unlisted target could lie anywhere past what is left of it.
        known_to = (listed + reach - written)[missed[reach[missed] == longest]]
        depth, undecided = list_depth(known_to, longest, n_queries, int(is_found.sum()))
        warnings += undecided
        if gaps is None and (short := int((partial & (written < min(longest, TOP_ITEMS))).sum())):
            warnings.append(shorter_lists(short))
    unanswered = None if written.all() else written == 0
    return Ranks(truth.owners, above, tied, candidates, top, depth, unanswered=unanswered), warnings


def visible(lists: Lists, truth: Truth, items: pd.Index, wanted: Array) -> tuple[Lists, Array]:
    """The rows that the split's rules let in, and each query's number of candidates, or -1."""
    n_queries, width = len(truth.queries), len(items)
    catalogue = width if truth.items is None else len(truth.items)  # any further items only hold a place
    if (rule := truth.seen if truth.candidates is None else truth.candidates) is None:
        return lists, np.full(n_queries, -1 if truth.items is None else catalogue)
    named = pair_keys(places(query_keys(rule), query_keys(truth.queries)), places(rule["item"], items), width)
    named = np.setdiff1d(named, wanted) if truth.candidates is None else np.sort(named)
    among = contains(named, pair_keys(lists.query, lists.item, width))
    sizes = np.bincount(named // width, minlength=n_queries)
    if truth.candidates is None:
        return lists.take(~among), catalogue - sizes
    return lists.take(among | (lists.item >= catalogue)), sizes
