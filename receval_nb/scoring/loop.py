"""The scoring loop: from a model's scores, block by block, to outcomes."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from receval_nb.common.arrays import Array, Ragged, blocks, run_starts, scramble
from receval_nb.common.cautions import Caution
from receval_nb.common.errors import InputError
from receval_nb.metrics.definitions import direction
from receval_nb.metrics.ranking_metrics import UNRANKED
from receval_nb.protocols.fold import Fold
from receval_nb.protocols.held_out import HeldOut
from receval_nb.protocols.inputs import Queries, Train
from receval_nb.protocols.interface import Checkpoint, fresh_copy
from receval_nb.results.run import TOP_ITEMS, Clicks, Ranks, renumbered
from receval_nb.scoring import new_users
from receval_nb.scoring.batch_check import batch_cautions, refusing_memory, require_same_clicks
from receval_nb.scoring.dense_ranks import Ranked, hidden, joined, rank_block
from receval_nb.scoring.listed_ranks import Recommended
from receval_nb.scoring.scorer import Scorer

#: The most scores, and the most queries, in one block.
BLOCK_CELLS = 1 << 21
BLOCK_ROWS = 4096
#: From this many items on, the quick ways of ranking repay their start-up.
LARGE_CATALOGUE = 1 << 15
#: A user with more click rows than this has several in a batch; otherwise one such user would cost a call for each.
_MOST_ROUNDS = 1024
#: A sparse row may have thousands of entries, and a batch of them should stay in the processor's cache.
_SPARSE_ROWS = 512

Tick = Callable[[float], None]
Count = Callable[[Array], None]
Scored = tuple[Ranks | Clicks, list[Caution]]


class EpochEnd(NamedTuple):
    """`validation` is None unless this epoch was validated. `most` is the limit of epochs, or 0 if that is unknown."""

    model: str
    seed: int
    epoch: int
    losses: Mapping[str, float]
    validation: float | None
    most: int
    seconds: float


def fit(
    fold: Fold,
    name: str,
    model: Any,
    seed: int,
    on_epoch: Callable[[EpochEnd], object] = lambda _: None,
    checkpoint: Checkpoint | None = None,
    first_curve: Sequence[float] = (),
) -> tuple[Any, list[float]]:
    """Return a fitted copy of the model, and the validation values that it asked for.

    A refit has trained on the validation part. It is told the `first_curve` again, so that it stops where that fit did.
    """
    measures = fold.study.measures
    curve = checkpoint.curve if checkpoint else []

    fitted = fresh_copy(name, model)
    is_network = hasattr(fitted, "follow_with")
    started, unreported_score = time.monotonic(), None

    def end_epoch(epoch: int, losses: Mapping[str, float]) -> None:
        nonlocal started, unreported_score
        on_epoch(
            EpochEnd(
                name, seed, epoch, losses, unreported_score, is_network and fitted.epochs, time.monotonic() - started
            )
        )
        started, unreported_score = time.monotonic(), None

    def recorded(value: float) -> float:
        """For any other model, each validation ends an epoch."""
        curve.append(value)
        if not is_network:
            end_epoch(len(curve), {})
        return value

    def validate(candidate: Any) -> float:
        nonlocal unreported_score
        if not len(fold.validation):
            raise InputError(f"Model {name!r} asked to validate, but no user has enough events for a validation part.")
        scored = outcome(
            Scorer(name, candidate, fold.train, max(measures.cutoffs, default=1)), fold.validation, listed=False
        )
        value = scored.by_user(measures.primary, renumbered(fold.validation.queries.users), measures).mean()
        if np.isnan(value):
            raise InputError(
                f"{measures.primary} is undefined for model {name!r} on the validation part, which has one class, "
                "or scores that are not probabilities. Choose another metric, or a larger validation_share."
            )
        unreported_score = float(value)
        return recorded(direction(measures.primary) * unreported_score)

    def replay(candidate: Any) -> float:
        if not first_curve:
            raise InputError(
                f"Model {name!r} asked to validate in its second fit, and never in its first. Let both fits validate."
            )
        return recorded(first_curve[len(curve)] if len(curve) < len(first_curve) else min(first_curve))

    if is_network:
        fitted.follow_with(checkpoint, end_epoch)
    fitted.fit(fold.train, seed=seed, validate=replay if fold.first_fit else validate)
    return fitted, curve


def outcome(scorer: Scorer, part: HeldOut, tick: Tick | None = None, *, listed: bool = True) -> Ranks | Clicks:
    """Score a part of a split. Without `listed`, the top items are left out."""
    return _completed(scorer, part, lambda own: (_outcome(scorer, own, tick, listed=listed), []), listed=listed)[0]


def checked_outcome(scorer: Scorer, part: HeldOut, tick: Tick | None, *, listed: bool) -> Scored:
    """Return the outcome, and any warning. A few queries are scored again, and must not depend on the others."""
    return _completed(scorer, part, partial(_checked_outcome, scorer, tick=tick, listed=listed), listed=listed)


def with_new_users_by_popularity(of_known: Ranks | None, train: Train, part: HeldOut, *, listed: bool) -> Ranks:
    """Return the outcome on all queries, given that on those of the users who have a training event, if any has."""
    is_new = new_users.is_of_new_user(train, part)
    of_new = outcome(new_users.popularity(train, TOP_ITEMS), part.select(np.flatnonzero(is_new)), listed=listed)
    assert isinstance(of_new, Ranks)
    return of_new if of_known is None else new_users.interleaved(is_new, of_known, of_new)


def _completed(scorer: Scorer, part: HeldOut, score: Callable[[HeldOut], Scored], *, listed: bool) -> Scored:
    """Add what the model does not answer: new users, if it needs known ones, and targets outside the catalogue."""
    if not scorer.needs_known_user or not (is_new := new_users.is_of_new_user(scorer.train, part)).any():
        scored, cautions = score(part)
        return _with_misses(scored, part) if isinstance(scored, Ranks) else scored, cautions
    of_known, cautions = None, []
    if not is_new.all():
        of_known, cautions = _completed(scorer, part.select(np.flatnonzero(~is_new)), score, listed=listed)
    assert not isinstance(of_known, Clicks)
    return with_new_users_by_popularity(of_known, scorer.train, part, listed=listed or scorer.recommends), cautions


def _with_misses(ranks: Ranks, part: HeldOut) -> Ranks:
    if part.misses is None:
        return ranks
    targets = part.all_targets
    is_ranked = targets.flat < part.queries.n_items
    above, tied = np.full(len(is_ranked), UNRANKED, dtype=np.int32), np.zeros(len(is_ranked), dtype=np.int32)
    above[is_ranked], tied[is_ranked] = ranks.above, ranks.tied
    return replace(ranks, query=targets.owners.astype(np.int32), above=above, tied=tied)


def _outcome(scorer: Scorer, part: HeldOut, tick: Tick | None, *, listed: bool) -> Ranks | Clicks:
    if scorer.recommends:
        return _recommended(scorer, part, tick).ranks()
    rounds, count = _rounds(part), _counter(part, tick)
    order = np.concatenate(rounds)
    back = np.argsort(order)
    if part.labels is not None:
        scores = [block[:, 0].copy() for rows in rounds for _, block in _blocks(scorer, part.queries, rows, count)]
        return Clicks(part.labels, np.concatenate(scores)[back])
    assert part.targets is not None
    is_large = part.queries.n_items >= LARGE_CATALOGUE
    has_shortcut = scorer.items is not None or scorer.has_parts or scorer.has_direct_ranks
    is_quick = scorer.on_device or (is_large and has_shortcut)
    if part.queries.candidates is None and is_quick:
        pieces = _rank_without_dense_rows(scorer, part, rounds, count, listed=listed)
    else:
        pieces = (piece for rows in rounds for piece in _rank_dense_rows(scorer, part, rows, count, listed=listed))
    above, tied, candidates, top = joined(pieces)
    by_query = np.argsort(np.repeat(order, part.targets.lengths[order]), kind="stable")
    return Ranks(part.targets.owners.astype(np.int32), above[by_query], tied[by_query], candidates[back], top[back])


def _checked_outcome(scorer: Scorer, part: HeldOut, tick: Tick | None, *, listed: bool) -> Scored:
    if scorer.recommends:
        with refusing_memory(scorer, part):
            lists = _recommended(scorer, part, tick)
        ranks = lists.ranks()
        return ranks, [*lists.cautions(ranks), *(batch_cautions(scorer, part.queries) if listed else [])]
    with refusing_memory(scorer, part) as (rows, alone):
        scored = _outcome(scorer, part, tick, listed=listed)
    if isinstance(scored, Ranks):
        return scored, batch_cautions(scorer, part.queries) if listed else []
    require_same_clicks(scorer, scored.scores, rows, alone)
    return scored, []


def best_items(scorer: Scorer, part: HeldOut) -> Ragged:
    """Return each query's `scorer.depth` best items, less the hidden ones. Of tied items, the first come first."""
    if scorer.needs_known_user and (is_new := new_users.is_of_new_user(scorer.train, part)).any():
        return _best_items_of_both(scorer, part, is_new)
    return best_items_and_scores(scorer, part)[0]


def best_items_and_scores(scorer: Scorer, part: HeldOut) -> tuple[Ragged, Ragged]:
    """Return the model's own `best_items`, and their scores. Those are NaN for a model that gives only lists."""
    with refusing_memory(scorer, part):
        if scorer.recommends:
            lists = _recommended(scorer, part, None).visible
            lists = replace(lists, stop=np.minimum(lists.stop, lists.start + scorer.depth))
            return lists, replace(lists, values=np.full(len(lists.values), np.nan))
        best = np.empty((len(part), min(scorer.depth, part.queries.n_items)), dtype=np.int64)
        best_scores, lengths = np.empty(best.shape), np.empty(len(part), dtype=np.int64)
        for rows, scores in (
            each for own in _rounds(part) for each in _blocks(scorer, part.queries, own, _counter(part))
        ):
            scores, barred = scores.astype(np.float64), hidden(*_answers(part, rows)[::-1])
            scores[barred.owners, barred.flat] = -np.inf
            best[rows] = _highest(scores, best.shape[1])
            best_scores[rows] = np.take_along_axis(scores, best[rows], axis=1)
            lengths[rows] = np.minimum(part.queries.n_items - barred.lengths, best.shape[1])
    starts = np.arange(len(part)) * best.shape[1]
    return Ragged(best.ravel(), starts, starts + lengths), Ragged(best_scores.ravel(), starts, starts + lengths)


def _highest(scores: Array, k: int) -> Array:
    """Return the columns of each row's k highest scores, as a stable sort would, without sorting the rest.

    >>> _highest(np.array([[1.0, 3, 1, 2, 1]]), 3).tolist()
    [[1, 3, 0]]
    """
    least = np.partition(scores, -k, axis=1)[:, [-k]]
    is_above, is_at = scores > least, scores == least
    room = k - is_above.sum(axis=1, keepdims=True)
    columns = np.nonzero(is_above | (is_at & (is_at.cumsum(axis=1, dtype=np.int32) <= room)))[1].reshape(-1, k)
    order = np.argsort(-np.take_along_axis(scores, columns, axis=1), axis=1, kind="stable")
    return np.take_along_axis(columns, order, axis=1)


def _best_items_of_both(scorer: Scorer, part: HeldOut, is_new: Array) -> Ragged:
    """Return the model's lists for known users, and popularity's for new ones."""
    groups = {scorer: np.flatnonzero(~is_new), new_users.popularity(scorer.train, scorer.depth): np.flatnonzero(is_new)}
    lists = [best_items(own, part.select(rows)) for own, rows in groups.items() if len(rows)]
    items, lengths = np.concatenate([each.flat for each in lists]), np.concatenate([each.lengths for each in lists])
    return Ragged.from_lengths(items, lengths).take(np.argsort(np.concatenate(list(groups.values()))))


def _recommended(scorer: Scorer, part: HeldOut, tick: Tick | None) -> Recommended:
    if part.labels is not None:
        raise InputError(
            f"Model {scorer.name!r} only recommends, and a click row needs a score. Give it score(queries)."
        )
    return Recommended(scorer, part, _rounds(part), _counter(part, tick))


def _counter(part: HeldOut, tick: Tick | None = None) -> Count:
    done = 0

    def count(rows: Array) -> None:
        nonlocal done
        done += len(rows)
        if tick:
            tick(done / len(part))

    return count


def _rounds(part: HeldOut) -> list[Array]:
    """The queries in groups that hold at most one of each user, since one can give another's answer away.

    A user's next-item queries come oldest first. Click rows come in an order that says nothing of their labels.
    """
    users = part.queries.users
    rows = np.arange(len(users))
    order = np.lexsort((rows if part.labels is None else scramble(rows), users))
    turn = np.empty_like(rows)
    turn[order] = rows - run_starts(users[order])
    if part.labels is not None:
        turn %= _MOST_ROUNDS
    return np.split(np.argsort(turn, kind="stable"), np.cumsum(np.bincount(turn))[:-1])


def _rank_without_dense_rows(
    scorer: Scorer, part: HeldOut, rounds: list[Array], count: Count, *, listed: bool
) -> Iterator[Ranked]:
    """Rank by the model's vectors or parts, and by blocks of scores where those are not finite."""
    quick: Callable[[Queries, Ragged, Ragged | None], Ranked | None]
    size = BLOCK_ROWS
    if scorer.on_device:
        quick = partial(_on_device, scorer.on_device)
    elif scorer.has_direct_ranks:
        quick = partial(_on_device, scorer.direct_ranks())
    elif scorer.items is not None:
        from receval_nb.scoring.tiled_ranks import Vectors  # numba is slow to import

        # Its threads wait for each other at the end of a batch, so it gets long ones.
        quick = Vectors(scorer, scorer.items, BLOCK_ROWS).rank
        size = 8 * BLOCK_ROWS
    else:
        from receval_nb.scoring.sparse_ranks import Parts

        quick = Parts(scorer).rank
        size = _SPARSE_ROWS
    if part.unavailable is not None:  # each query of a batch gets its own list of them
        size = min(size, max(BLOCK_CELLS // int(part.unavailable.lengths.max(initial=1)), 1))
    for rows in (each[block] for each in rounds for block in blocks(len(each), size)):
        targets, barred = _answers(part, rows)  # under new_items="miss", a batch may have no target to rank
        if targets.lengths.any() and (ranked := quick(part.queries.take(rows), targets, barred)):
            yield ranked if listed else (*ranked[:3], ranked[3][:, :0])
            count(rows)
        else:
            yield from _rank_dense_rows(scorer, part, rows, count, listed=listed)


def _on_device(rank: Callable[..., Any], batch: Queries, targets: Ragged, seen: Ragged | None) -> Ranked | None:
    barred = hidden(seen, targets)
    if (ranked := rank(batch, targets, barred, TOP_ITEMS)) is None:
        return None
    above, tied, top = ranked
    return above, tied, batch.n_items - barred.lengths, top


def _rank_dense_rows(scorer: Scorer, part: HeldOut, chosen: Array, count: Count, *, listed: bool) -> Iterator[Ranked]:
    for rows, scores in _blocks(scorer, part.queries, chosen, count):
        candidates = None if part.queries.candidates is None else part.queries.candidates[rows]
        yield rank_block(scores, *_answers(part, rows), candidates, listed=listed)


def _answers(part: HeldOut, rows: Array) -> tuple[Ragged, Ragged | None]:
    assert part.targets is not None
    return part.targets.select(rows), part.hidden(rows)


def _blocks(scorer: Scorer, queries: Queries, chosen: Array, count: Count) -> Iterator[tuple[Array, Array]]:
    while len(chosen):
        width = queries.n_items if scorer.wide or queries.candidates is None else queries.candidates.shape[1]
        rows, chosen = np.split(chosen, [min(max(BLOCK_CELLS // width, 1), BLOCK_ROWS)])
        yield rows, scorer(queries.take(rows), rows)
        count(rows)
