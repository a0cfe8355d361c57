"""The generated inputs of speed.py."""

import numpy as np

Arrays = dict[str, np.ndarray]


def vectors(users: int = 20_000, items: int = 100_000) -> Arrays:
    """Each user chose 20 different items and then a target, towards which their vector leans."""
    rng = np.random.default_rng(0)
    events = np.resize(rng.permutation(items), (users, 21))
    table = rng.standard_normal((items, 64), dtype=np.float32)
    queries = rng.standard_normal((users, 64), dtype=np.float32) + np.float32(0.45) * table[events[:, -1]]
    return {"users": queries, "items": table, "seen": events[:, :-1], "targets": events[:, -1]}


def clicks(rows: int, users: int) -> Arrays:
    """Rows come in random order. Users with few rows have a click and a non-click, as in Electronics."""
    rng = np.random.default_rng(0)
    order = rng.permutation(rows)
    labels = (order // users % 2 if rows < 3 * users else rng.random(rows) < 0.2).astype(int)
    return {"labels": labels, "scores": 1 / (1 + np.exp(rng.normal(1 - labels))), "users": order % users}


def lists(*, text: bool, users: int = 200_000, items: int = 50_000) -> Arrays:
    """Twenty distinct items for each user, and a target that is among them four times in five."""
    rng = np.random.default_rng(0)
    chosen = (rng.integers(items, size=(users, 1)) + rng.integers(1, 1000, (users, 25)).cumsum(axis=1)) % items
    chosen, ids = (
        np.char.add(kind, each.astype("U6")) if text else each
        for kind, each in (("i", chosen), ("u", np.arange(users)))
    )
    return {"users": ids, "lists": chosen[:, :20], "targets": chosen[np.arange(users), rng.integers(25, size=users)]}


def log(rows: int = 2_000_000) -> Arrays:
    """Rows in order of time, from 100,000 users and 50,000 items."""
    rng = np.random.default_rng(0)
    times = 1_500_000_000 + np.sort(rng.integers(10**8, size=rows))
    return {"user": rng.integers(100_000, size=rows), "item": rng.integers(50_000, size=rows), "timestamp": times}


def scores(users: int = 200_000) -> Arrays:
    """Two models' hits under five seeds."""
    rng = np.random.default_rng(0)
    chance = rng.beta(1, 9, users)
    return {name: (rng.random((5, users)) < chance + gain) * 1.0 for name, gain in (("a", 0.001), ("b", 0))}
