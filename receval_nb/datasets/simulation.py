"""Simulated logs with planted effects of taste, order, friends and time."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

DAY = 86_400
START = 1_262_304_000  # 1 January 2010
GENRES = 8


@dataclass(frozen=True, repr=False)
class World:
    """Integer ids from 0. `events` is in time order, and its `cause` says which effect chose each item."""

    events: pd.DataFrame
    friends: pd.DataFrame
    n_users: int
    n_items: int

    def __repr__(self) -> str:
        return f"<World (simulated): {len(self.events):,} events, {len(self.friends):,} friend links>"


def simulate(
    *,
    seed: int = 0,
    users: int = 400,
    items: int = 480,
    length: int = 14,
    order: float = 0.45,
    copying: float = 0.3,
    forgetting: float = 1.0,
) -> World:
    """Draw a log with planted effects. Item `i` is of genre `i % GENRES`, and no user repeats an item.

    Events that no effect decides follow the user's genre, with popular items preferred.

    Parameters
    ----------
    seed, users, items, length
        The seed, the numbers of users and items, and about how many events each user has.
    order
        The chance that an item is followed by its fixed successor.
    forgetting
        The share of that chance which is lost after a long break. One gap in five is long.
    copying
        Otherwise, the chance of copying the newest item that a friend had chosen before the user's previous event. A
        friend's last two events are never copied, since leave-one-out holds them out.

    Returns
    -------
    object
        Its `events` and `friends` are frames for `rv.read_log`.
    """
    rng = np.random.default_rng(seed)
    successor = rng.permutation(items)
    taste = rng.integers(GENRES, size=users)
    weights = np.where(np.arange(items) % GENRES == np.arange(GENRES)[:, None], 12.0, 1.0) / np.sqrt(
        5 + np.arange(items)
    )
    pairs = np.column_stack([np.repeat(np.arange(users), 2), rng.integers(users, size=2 * users)])
    pairs = pairs[pairs[:, 0] != pairs[:, 1]]
    links = np.unique(np.concatenate([pairs, pairs[:, ::-1]]), axis=0)
    friends = [links[links[:, 0] == user, 1] for user in range(users)]

    owner = np.repeat(np.arange(users), np.minimum(6 + rng.poisson(max(length - 6, 0), users), items // 2))
    long_break = rng.random(len(owner)) < 0.2
    gaps = np.where(long_break, rng.integers(30 * DAY, 60 * DAY, len(owner)), rng.integers(DAY, 3 * DAY, len(owner)))
    times = START + pd.Series(gaps).groupby(owner).cumsum().to_numpy()

    chosen: list[list[int]] = [[] for _ in range(users)]
    sizes = np.bincount(owner)
    newest = np.zeros(users, dtype=np.int64)
    latest = np.zeros(users, dtype=np.int64)
    tempting = np.full(users, -1)
    rows = []
    for event in np.argsort(times, kind="stable"):
        user, own = owner[event], chosen[owner[event]]
        if own and rng.random() < order * (1 - forgetting * long_break[event]) and successor[own[-1]] not in own:
            item = int(successor[own[-1]])
            cause = "order"
        elif rng.random() < copying and tempting[user] >= 0 and tempting[user] not in own:
            item = int(tempting[user])
            cause = "friend"
        else:
            open_weights = weights[taste[user]].copy()
            open_weights[own] = 0
            item = rng.choice(items, p=open_weights / open_weights.sum())
            cause = "taste"
        own.append(int(item))
        if latest[friends[user]].any():
            tempting[user] = newest[friends[user][latest[friends[user]].argmax()]]
        if len(own) <= sizes[user] - 2:
            latest[user] = times[event]
            newest[user] = item
        rows.append((user, item, times[event], cause))
    events = pd.DataFrame(rows, columns=["user", "item", "timestamp", "cause"])
    events.attrs["simulated"] = True
    return World(events, pd.DataFrame(links, columns=["user", "friend"]), users, items)
