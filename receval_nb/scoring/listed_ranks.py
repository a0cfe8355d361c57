"""Ranks in the lists of a model that recommends, under the same rules as lists in a file."""

from collections.abc import Callable

import numpy as np

from receval_nb.common.arrays import Array, Ragged, blocks, contains, pair_keys
from receval_nb.common.cautions import Caution
from receval_nb.common.errors import InputError
from receval_nb.metrics.ranking_metrics import UNRANKED
from receval_nb.protocols.held_out import HeldOut
from receval_nb.results.list_depth import list_depth, shorter_lists
from receval_nb.results.ranked_lists import Lists, place_targets
from receval_nb.results.run import Ranks
from receval_nb.scoring.dense_ranks import hidden
from receval_nb.scoring.scorer import Scorer

_ROWS = 256


class Recommended:
    """A model's lists for all queries of a part. `visible` has what is left of them under the part's rules."""

    def __init__(self, scorer: Scorer, part: HeldOut, rounds: list[Array], done: Callable[[Array], None]) -> None:
        assert part.targets is not None
        self._scorer, self._part, n_items = scorer, part, part.queries.n_items
        # k follows from the query alone, so that a beam's width does not depend on the batch.
        barred = part.hidden()
        seen = np.zeros(len(part)) if barred is None else barred.lengths
        self._wanted_lengths = np.minimum(
            scorer.depth + (seen > 0) * 2 ** np.ceil(np.log2(seen.clip(1))), n_items
        ).astype(int)
        owners, items = [], []
        for rows in (
            each[self._wanted_lengths[each] == k] for each in rounds for k in np.unique(self._wanted_lengths[each])
        ):
            for batch in (rows[block] for block in blocks(len(rows), _ROWS)):
                lists = scorer.lists(part.queries.take(batch), int(self._wanted_lengths[batch[0]]))
                owners.append(batch[lists.owners])
                items.append(lists.values)
                done(batch)
        order = np.argsort(owner := np.concatenate(owners), kind="stable")
        owner, item = owner[order], np.concatenate(items)[order]
        self._written = np.bincount(owner, minlength=len(part))
        if (candidates := part.queries.candidates) is None:
            rule = hidden(barred, part.targets)
        else:
            rule = Ragged.from_pairs(np.indices(candidates.shape)[0].ravel(), candidates.ravel(), len(part))
        is_named = contains(pair_keys(rule.owners, rule.flat, n_items), pair_keys(owner, item, n_items))
        kept = ~is_named if candidates is None else is_named
        self._candidates = n_items - rule.lengths if candidates is None else rule.lengths
        self.visible = Ragged.from_lengths(item[kept], np.bincount(owner[kept], minlength=len(part)))

    def ranks(self) -> Ranks:
        """Return the outcome, in which a target that is not listed is a miss."""
        lists, targets, n_items = self.visible, self._part.targets, self._part.queries.n_items
        assert targets is not None
        rows = Lists(lists.owners, lists.flat, score=-np.arange(len(lists.flat)))
        placed = place_targets(rows, pair_keys(targets.owners, targets.flat, n_items), len(lists), n_items)
        above, top = placed.above.astype(np.int32), placed.top_items
        unanswered = None if self._written.all() else self._written == 0
        query, sizes = targets.owners.astype(np.int32), self._candidates.astype(np.int32)
        return Ranks(query, above, np.zeros_like(above), sizes, top, self._scorer.depth, unanswered=unanswered)

    def cautions(self, ranks: Ranks) -> list[Caution]:
        """Refuse lists that are too short for the largest cut-off, and warn if only a few are."""
        scorer, lengths, longest = self._scorer, self.visible.lengths, int(self._written.max())
        is_partial = (self._written > 0) & (lengths < np.minimum(self._candidates, scorer.depth))
        if scorer.is_complete or not is_partial.any():
            return []
        # The longest lists are taken to be cut, and shorter ones to be all that the model had to offer.
        is_cut = is_partial & (self._written >= np.minimum(self._wanted_lengths, longest))
        missed = ranks.query[ranks.above == UNRANKED]
        hits = len(ranks.query) - len(missed)
        depth, found = list_depth(lengths[missed[is_cut[missed]]], min(longest, scorer.depth), len(lengths), hits)
        if depth < min(scorer.depth, self._candidates.max()):
            raise InputError(
                f"The lists of {scorer.name!r} support only cut-offs up to {depth}, and the study has {scorer.depth}. "
                "Return the k items that are asked for, with a wider beam; or lower the cutoffs; or, if the model "
                "recommends nothing beyond them, set complete = True on it."
            )
        if short := int((is_partial & ~is_cut).sum()):
            found.append(shorter_lists(short))
        return found
