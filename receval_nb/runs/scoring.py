"""The scoring loop: from a model's scores, block by block, to outcomes."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy.stats import rankdata

from receval_nb.common.arrays import Array, Ragged
from receval_nb.common.errors import InputError
from receval_nb.metrics.measures import direction
from receval_nb.protocols.inputs import Queries
from receval_nb.protocols.split import HeldOut, Split
from receval_nb.runs.interface import Scorer, fresh_copy, is_deterministic
from receval_nb.runs.run import TOP_ITEMS, Clicks, Ranks, Run, renumbered

#: The most scores, and the most queries, in one block.
BLOCK_CELLS = 1 << 21
BLOCK_ROWS = 4096

Tick = Callable[[float], None]


def run_model(split: Split, name: str, model: Any, seed: int, tick: Tick | None = None) -> Run:
    """Fit a fresh copy of the model and score the test queries."""
    fitted, curve = fit(split, name, model, seed, tick)
    return Run(
        model=name,
        seed=seed,
        deterministic=is_deterministic(model),
        fingerprint=split.fingerprint,
        outcome=outcome(Scorer(name, fitted, split.train), split.test, tick),
        curve=tuple(curve),
        warnings=tuple(map(str, getattr(fitted, "warnings", ()))),
    )


def fit(split: Split, name: str, model: Any, seed: int, tick: Tick | None = None) -> tuple[Any, list[float]]:
    """A fitted copy of the model, and the validation values that it asked for."""
    measures, curve = split.study.measures, []

    def validate(candidate: Any) -> float:
        if not len(split.validation):
            raise InputError(f"Model {name!r} asked to validate, but no user has enough events for a validation part.")
        scored = outcome(Scorer(name, candidate, split.train), split.validation, listed=False)
        value = scored.by_user(measures.primary, renumbered(split.validation.queries.users), measures).mean()
        if np.isnan(value):
            raise InputError(
                f"{measures.primary} is undefined for model {name!r} on the validation part, which has one class, "
                "or scores that are not probabilities. Choose another metric, or a larger validation_share."
            )
        curve.append(direction(measures.primary) * float(value))
        if tick:
            tick(len(curve) / (len(curve) + 20))  # the number of epochs is unknown, so the bar only creeps on
        return curve[-1]

    fitted = fresh_copy(name, model)
    fitted.fit(split.train, seed=seed, validate=validate)
    return fitted, curve


def outcome(scorer: Scorer, part: HeldOut, tick: Tick | None = None, *, listed: bool = True) -> Ranks | Clicks:
    """Without `listed`, the top items are not looked for."""
    scored = _blocks(scorer, part.queries, tick)
    if part.labels is not None:
        return Clicks(part.labels, np.concatenate([scores[:, 0].copy() for _, scores in scored]))
    assert part.targets is not None
    pieces = []
    for rows, scores in scored:
        seen = None if part.seen is None else part.seen.select(rows)
        candidates = None if part.queries.candidates is None else part.queries.candidates[rows]
        pieces.append(rank_block(scores, part.targets.select(rows), seen, candidates, listed=listed))
    above, tied, counts, top = (np.concatenate(column).astype(np.int32) for column in zip(*pieces, strict=True))
    return Ranks(part.targets.owners.astype(np.int32), above, tied, counts, top)


def rank_block(
    scores: Array, targets: Ragged, seen: Ragged | None, candidates: Array | None, *, listed: bool = True
) -> tuple[Array, Array, Array, Array]:
    """Per target: the candidates above and tied with it. Per query: its candidate count and top items.

    >>> history, target = (Ragged.from_lengths(np.array([item]), np.array([1])) for item in (0, 2))
    >>> [part.tolist() for part in rank_block(np.array([[9, 5, 1, 1]]), target, history, None)[:3]]
    [[1], [1], [3]]
    """
    table, owners, columns = _comparable(scores), targets.owners, targets.flat
    if candidates is not None:
        columns = (candidates[owners] == columns[:, None]).argmax(axis=1)
        table[:, 1:][candidates[:, 1:] == candidates[:, :-1]] = -np.inf
    target_scores = table[owners, columns]
    if seen is not None:
        table[seen.owners, seen.flat] = -np.inf
        table[owners, columns] = target_scores

    above, tied = np.empty((2, len(owners)), dtype=np.int64)
    for i, (row, score) in enumerate(zip(owners, target_scores, strict=True)):
        above[i], tied[i] = np.count_nonzero(table[row] > score), np.count_nonzero(table[row] == score) - 1
    if candidates is not None:
        counts = np.isfinite(table).sum(axis=1)
    else:
        counts = np.full(len(table), table.shape[1])
        if seen is not None:
            once = Ragged.from_pairs(seen.owners, seen.flat, len(table))
            counts -= np.bincount(once.owners[np.isinf(table[once.owners, once.flat])], minlength=len(table))

    best = _top_columns(table) if listed else np.zeros((len(table), 0), dtype=np.int64)
    items = best if candidates is None else np.take_along_axis(candidates, best, axis=1)
    top = np.full((len(table), TOP_ITEMS), -1)
    top[:, : best.shape[1]] = np.where(np.isinf(np.take_along_axis(table, best, axis=1)), -1, items)
    return above, tied, counts, top


def _blocks(scorer: Scorer, queries: Queries, tick: Tick | None) -> Iterator[tuple[slice, Array]]:
    start = 0
    while start < len(queries):
        width = queries.n_items if scorer.wide or queries.candidates is None else queries.candidates.shape[1]
        rows = slice(start, min(start + min(max(BLOCK_CELLS // width, 1), BLOCK_ROWS), len(queries)))
        yield rows, scorer(queries.take(rows), start)
        start = rows.stop
        if tick:
            tick(start / len(queries))


def _comparable(scores: Array) -> Array:
    """A float copy in the same order, with the same ties. Integers too large for a float become ranks."""
    if scores.dtype.kind in "iu" and max(abs(int(scores.min())), int(scores.max())) > 2**53:
        return rankdata(scores, axis=1).astype(np.float64)
    return np.array(scores, dtype=np.promote_types(scores.dtype, np.float32), order="C")


def _top_columns(table: Array, groups: int = 16) -> Array:
    """Each row's best columns, best first. Which of several tied columns is listed is arbitrary."""
    rows, width = table.shape
    columns = np.broadcast_to(np.arange(width), table.shape)
    if (stride := width // groups) > TOP_ITEMS:
        # The k best scores lie in the k groups with the best maxima, which are far cheaper to find.
        maxima = table[:, : groups * stride].reshape(rows, groups, stride).max(axis=1)
        chosen = np.argpartition(maxima, -TOP_ITEMS, axis=1)[:, -TOP_ITEMS:, None] + stride * np.arange(groups)
        columns = np.hstack([chosen.reshape(rows, -1), columns[:, groups * stride :]])
    order = np.argsort(-np.take_along_axis(table, columns, axis=1), axis=1)[:, :TOP_ITEMS]
    return np.take_along_axis(columns, order, axis=1)
