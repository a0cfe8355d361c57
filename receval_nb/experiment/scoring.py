"""The scoring loop: from a model's scores, block by block, to outcomes."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from receval_nb.common.arrays import Array, Ragged, blocks
from receval_nb.common.errors import InputError
from receval_nb.experiment.ranks.dense import Ranked, joined, rank_block
from receval_nb.experiment.ranks.parts import Parts
from receval_nb.experiment.scorer import Scorer
from receval_nb.metrics.records import direction
from receval_nb.protocols.held_out import HeldOut
from receval_nb.protocols.inputs import Queries
from receval_nb.protocols.interface import Checkpoint, fresh_copy
from receval_nb.protocols.split import Split
from receval_nb.results.run import Clicks, Ranks, renumbered

#: The most scores, and the most queries, in one block.
BLOCK_CELLS = 1 << 21
BLOCK_ROWS = 4096
#: From this many items on, the quick ways of ranking repay their start-up.
LARGE_CATALOGUE = 1 << 15

Tick = Callable[[float], None]


def fit(
    split: Split, name: str, model: Any, seed: int, tick: Tick | None = None, checkpoint: Checkpoint | None = None
) -> tuple[Any, list[float]]:
    """A fitted copy of the model, and the validation values that it asked for."""
    measures = split.study.measures
    curve = checkpoint.curve if checkpoint else []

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
    if checkpoint and hasattr(fitted, "resume_with"):
        fitted.resume_with(checkpoint)
    fitted.fit(split.train, seed=seed, validate=validate)
    return fitted, curve


def outcome(scorer: Scorer, part: HeldOut, tick: Tick | None = None, *, listed: bool = True) -> Ranks | Clicks:
    """Without `listed`, the top items may be left out."""
    whole = slice(0, len(part))
    if part.labels is not None:
        scores = [block[:, 0].copy() for _, block in _blocks(scorer, part.queries, whole, tick)]
        return Clicks(part.labels, np.concatenate(scores))
    assert part.targets is not None
    large = part.queries.candidates is None and part.queries.n_items >= LARGE_CATALOGUE
    pieces = _large(scorer, part, tick) if large else _dense(scorer, part, whole, tick, listed=listed)
    return Ranks(part.targets.owners.astype(np.int32), *joined(pieces))


def _large(scorer: Scorer, part: HeldOut, tick: Tick | None) -> Iterator[Ranked]:
    """Without a dense row for each query, if the model offers vectors or parts."""
    quick: Callable[[Queries, Ragged, Ragged | None], Ranked | None] = Parts(scorer).rank
    size = BLOCK_ROWS
    if scorer.items is not None:
        from receval_nb.experiment.ranks.tiled import Vectors  # numba is slow to import

        # Its threads wait for each other at the end of a batch, so it gets long ones.
        quick = Vectors(scorer, scorer.items, BLOCK_ROWS).rank
        size = 8 * BLOCK_ROWS
    for rows in blocks(len(part), size):
        ranked = quick(part.queries.take(rows), *_answers(part, rows))
        yield from [ranked] if ranked else _dense(scorer, part, rows, None, listed=True)
        if tick:
            tick(rows.stop / len(part))


def _dense(scorer: Scorer, part: HeldOut, span: slice, tick: Tick | None, *, listed: bool) -> Iterator[Ranked]:
    for rows, scores in _blocks(scorer, part.queries, span, tick):
        candidates = None if part.queries.candidates is None else part.queries.candidates[rows]
        yield rank_block(scores, *_answers(part, rows), candidates, listed=listed)


def _answers(part: HeldOut, rows: slice) -> tuple[Ragged, Ragged | None]:
    assert part.targets is not None
    return part.targets.select(rows), None if part.seen is None else part.seen.select(rows)


def _blocks(scorer: Scorer, queries: Queries, span: slice, tick: Tick | None) -> Iterator[tuple[slice, Array]]:
    start = span.start
    while start < span.stop:
        width = queries.n_items if scorer.wide or queries.candidates is None else queries.candidates.shape[1]
        rows = slice(start, min(start + min(max(BLOCK_CELLS // width, 1), BLOCK_ROWS), span.stop))
        yield rows, scorer(queries.take(rows), start)
        start = rows.stop
        if tick:
            tick(start / len(queries))
