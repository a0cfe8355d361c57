"""Placebos: a split with the same answers, whose inputs have lost one kind of signal.

Order and gaps are shuffled in the test histories alone. Shuffled in training, they would also part each event
from the friends' events before it, and so take a second signal away.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from receval_nb.common.arrays import Array, Ragged, contains, distinct, pair_keys
from receval_nb.common.errors import InputError, require_choice
from receval_nb.datasets.graph import Edges
from receval_nb.io.files import content_hash
from receval_nb.protocols.fold import Fold
from receval_nb.protocols.inputs import Queries, Train

PLACEBOS = {
    "order": "history order shuffled",
    "gaps": "time gaps shuffled",
    "friends": "friends rewired",
    "content": "content swapped between items",
}
_SWAP_ROUNDS = 30


def kinds_for(fold: Fold) -> dict[str, str]:
    """Return each kind of placebo with its name in a report. Beside the usual kinds, each column's name is one."""
    return {name: f"{name} shuffled" for name in (*fold.train.event_columns, *fold.train.user_columns)} | PLACEBOS


def obstacle(fold: Fold, kind: str) -> str:
    """Why this placebo cannot apply, or nothing."""
    require_choice("A placebo", kind, list(kinds_for(fold)))
    if kind == "gaps" and (fold.train.time_unit == "position" or fold.scored.queries.sequence_times is None):
        return "the histories have no times"
    if kind == "content" and not fold.train.has_content:
        return "items have no attributes or features"
    return "there is no friend graph" if kind == "friends" and not len(fold.train.friend_index.edges.users) else ""


def placebo(fold: Fold, kind: str) -> Fold:
    if why := obstacle(fold, kind):
        raise InputError(f"The {kind} placebo cannot apply: {why}. Leave it out.")
    rng = np.random.default_rng(fold.protocol.seed)
    train = fold.train
    validation = fold.validation
    queries = fold.scored.queries
    if kind == "friends":
        index = replace(train.friend_index, edges=rewired(train.friend_index.edges, train.n_users, rng))
        train = replace(train, friend_index=index, rows=train.rows and replace(train.rows, friend_index=index))
        validation = replace(validation, queries=replace(validation.queries, friend_index=index))
        queries = replace(queries, friend_index=index)
        changed = [index.edges.friends]
    elif kind == "content":
        changed = [donors := rng.permutation(train.n_items)]
        attributes = None if train.attributes is None else train.attributes.take(donors)
        features = None if train.item_features is None else train.item_features[donors]
        train = replace(train, attributes=attributes, item_features=features)
    elif kind not in PLACEBOS:
        train = _with_column_shuffled(train, kind, rng)
        validation = replace(validation, queries=_queries_with_column_shuffled(validation.queries, kind, rng))
        queries, changed = _queries_with_column_shuffled(queries, kind, rng), []
    else:
        queries = (_without_order if kind == "order" else _without_gaps)(queries, rng)
        changed = [
            each.values for each in (queries.sequences, queries.sequence_times, queries.skipped) if each is not None
        ]
    study = replace(fold.study, fingerprint=content_hash(fold.fingerprint, kind, *changed))
    test = replace(fold.scored, queries=queries)
    first_fit = fold.first_fit
    if first_fit and train is not fold.train:
        first_fit = placebo(first_fit, kind)
    return replace(fold, train=train, validation=validation, scored=test, study=study, first_fit=first_fit)


def _with_column_shuffled(train: Train, name: str, rng: np.random.Generator) -> Train:
    """The users, or the training events, swap their values in one column."""
    rows = train.rows and _queries_with_column_shuffled(train.rows, name, rng)
    of_events, of_users = (_shuffled(columns, name, rng) for columns in (train.event_columns, train.user_columns))
    return replace(train, event_columns=of_events, user_columns=of_users, rows=rows)


def _queries_with_column_shuffled(queries: Queries, name: str, rng: np.random.Generator) -> Queries:
    histories = {
        column: replace(rows, values=rng.permutation(rows.values.copy())) if column == name else rows
        for column, rows in queries.history_columns.items()
    }
    return replace(queries, history_columns=histories, row_columns=_shuffled(queries.row_columns, name, rng))


def _shuffled(columns: Mapping[str, Array], name: str, rng: np.random.Generator) -> dict[str, Array]:
    return {column: rng.permutation(values.copy()) if column == name else values for column, values in columns.items()}


def _without_order(queries: Queries, rng: np.random.Generator) -> Queries:
    """Items change places, each with its values in the columns. The times stay where they were."""

    def shuffled(*aligned: Ragged) -> list[Ragged]:
        copies = [_unshared(lists) for lists in aligned]
        order = np.lexsort((rng.random(len(copies[0][0].values)), copies[0][0].owners))
        return [replace(own, values=own.values[order]).select(rows) for own, rows in copies]

    skipped = None if queries.skipped is None else shuffled(queries.skipped)[0]
    sequences, *columns = shuffled(queries.sequences, *queries.history_columns.values())
    history_columns = dict(zip(queries.history_columns, columns, strict=True))
    return replace(queries, sequences=sequences, skipped=skipped, history_columns=history_columns)


def _without_gaps(queries: Queries, rng: np.random.Generator) -> Queries:
    """The gaps change places. Items, and each history's first and last time, stay."""
    assert queries.sequence_times is not None
    own, rows = _unshared(queries.sequence_times)
    start = own.start[own.owners]
    first = np.arange(len(start)) == start
    gaps = np.where(first, 0, np.diff(own.values, prepend=0))
    # The running sum may wrap around, but its differences are exact.
    elapsed = np.cumsum(gaps[np.lexsort((rng.random(len(gaps)), ~first, own.owners))])
    return replace(
        queries, sequence_times=replace(own, values=own.values[start] + (elapsed - elapsed[start])).select(rows)
    )


def _unshared(lists: Ragged) -> tuple[Ragged, Array]:
    """A copy of each distinct row, and each row's place among the copies."""
    _, first, rows = np.unique(
        pair_keys(lists.start, lists.stop, len(lists.values) + 1), return_index=True, return_inverse=True
    )
    return lists.take(first), rows


def rewired(edges: Edges, n_users: int, rng: np.random.Generator) -> Edges:
    """Links swap ends at random. Each user keeps their numbers of links out, in and both ways."""
    keys = pair_keys(edges.users, edges.friends, n_users)
    mutual = contains(keys, pair_keys(edges.friends, edges.users, n_users))
    once = ~mutual | (edges.users < edges.friends)
    ends, both = np.column_stack([edges.users, edges.friends])[once], mutual[once]

    def unordered(pairs: Array) -> Array:
        return pair_keys(pairs.min(axis=-1), pairs.max(axis=-1), n_users)

    for chosen in [np.flatnonzero(both), np.flatnonzero(~both)] * _SWAP_ROUNDS:
        turned = chosen[both[chosen] & (rng.random(len(chosen)) < 0.5)]
        ends[turned] = ends[turned, ::-1]
        twos = rng.permutation(chosen)[: len(chosen) // 2 * 2].reshape(-1, 2)
        proposed = np.stack([ends[twos, 0], ends[twos[:, ::-1], 1]], axis=-1)
        new = unordered(proposed)
        ordered = np.sort(new, axis=None)
        taken = distinct(np.concatenate([unordered(ends), ordered[1:][ordered[1:] == ordered[:-1]]]))
        free = (~contains(taken, new) & (proposed[..., 0] != proposed[..., 1])).all(axis=1)
        ends[twos[free]] = proposed[free]
    links = np.concatenate([ends, ends[both, ::-1]])
    users, friends = links[np.lexsort((links[:, 1], links[:, 0]))].T
    # Each user keeps their own links' dates, in a new order.
    times = None if edges.times is None else edges.times[np.lexsort((rng.random(len(users)), edges.users))]
    return Edges(np.ascontiguousarray(users), np.ascontiguousarray(friends), times)
