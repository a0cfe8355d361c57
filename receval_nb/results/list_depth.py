"""The largest cut-off at which truncated lists can still be scored."""

import numpy as np

from receval_nb.common.arrays import Array
from receval_nb.common.cautions import COUNTED, Caution
from receval_nb.common.words import count


def list_depth(known_to: Array, longest: int, n_queries: int, hits: int) -> tuple[int, list[Caution]]:
    """Return the largest cut-off that the lists support, and any warning.

    `known_to` has the length of each truncated list that lacks its target, whose rank is therefore unknown. A few such
    targets may count as misses: at most 1% of the queries, and few enough to move a score by half a standard error.
    """
    harmless = min(n_queries // 100, 1 + int(hits**0.5 / 2))
    depth = int(np.sort(known_to)[harmless:].min(initial=longest))
    if not (undecided := int((known_to < depth).sum())):
        return depth, []
    fact = (
        f"for {count(undecided, 'target')}, hiding seen items left a list of under {depth}, so the rank is "
        f"unknown. Such a target counts as missed, which costs a metric {undecided / n_queries:.2g} at most."
    )
    return depth, [Caution(fact, "Write longer lists, or leave seen items out of them.", "data", COUNTED)]


def shorter_lists(n: int) -> Caution:
    fact = f"{count(n, 'list')} are shorter than the others; what they leave out counts as missed."
    return Caution(fact, question="data")
