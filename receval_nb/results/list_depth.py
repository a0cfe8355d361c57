"""How deep a cut-off can be answered by lists that were cut short."""

import numpy as np

from receval_nb.common.arrays import Array
from receval_nb.common.cautions import COUNTED, Caution
from receval_nb.common.words import count


def list_depth(known_to: Array, longest: int, n_queries: int, hits: int) -> tuple[int, list[Caution]]:
    """Return the largest cut-off, and any warning. `known_to` has the length of each cut list that lacks its target.

    A few unknown ranks may count as misses: at most 1% of the queries, and half a standard error.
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
