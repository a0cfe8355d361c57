"""Time ranking in large catalogues, in CPU seconds: OMP_NUM_THREADS=1 python benchmarks/large_catalogues.py"""

import statistics
import time
from collections.abc import Callable
from dataclasses import replace
from unittest.mock import patch

import contenders
import inputs
import numpy as np
import pandas as pd

import receval_nb as rv
from receval_nb.common.arrays import blocks
from receval_nb.models.counting import RecentPopularity
from receval_nb.scoring import loop, tiled_ranks
from receval_nb.scoring.scorer import Scorer


def seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def tiles_beside_the_bare_product() -> None:
    given = inputs.vectors(users=10_240)
    ranks = contenders.ranks(given)
    guess = tiled_ranks._Tiles._guess

    def bare() -> None:
        """On one thread, like the ranking: two threads that share a core would count more CPU time."""
        tile = np.empty((512, 512), dtype=np.float32)
        for users in blocks(len(given["users"]), 512):
            for items in blocks(len(given["items"]), 512):
                np.matmul(given["users"][users], given["items"][items].T, out=tile[:, : items.stop - items.start])

    def with_wrong_guesses() -> None:
        with patch.object(tiled_ranks._Tiles, "_guess", lambda self: np.nextafter(guess(self), np.float32(np.inf))):
            ranks()

    ranks()  # compiles the kernel
    for name, work in {"as this CPU rounds": ranks, "with every first score one bit off": with_wrong_guesses}.items():
        ratio = statistics.median(seconds(work) / seconds(bare) for _ in range(5))
        print(f"Exact ranking, {name}: {ratio:.2f} times the bare product.")


def recent_popularity_beside_its_scores(events: int = 3_000_000, users: int = 100_000, items: int = 1_000_000) -> None:
    rng = np.random.default_rng(0)
    chosen = np.append(np.arange(items), (items * rng.random(events - items) ** 4).astype(int))
    log = {"user": rng.integers(users, size=events), "item": chosen, "timestamp": rng.integers(10**8, size=events)}
    data = rv.read_log(pd.DataFrame(log), time_unit="s")
    split = rv.NextItem(holdout="last", min_user_events=1, min_item_events=1).split(data)
    model, test = RecentPopularity(), split.test
    model.fit(split.train, seed=0, validate=lambda _: 0.0)
    scorer = Scorer("", model, split.train)
    whole = seconds(lambda: loop.outcome(scorer, test))

    rows = np.arange(100)
    few = replace(test, queries=test.queries.take(rows), targets=test.targets.take(rows), seen=test.seen.take(rows))
    with patch.object(loop, "LARGE_CATALOGUE", np.inf):
        from_scores = seconds(lambda: loop.outcome(scorer, few)) * len(test) / len(few)
    print(f"recent_popularity, {len(test):,} queries and {split.train.n_items:,} items: {whole:.1f} s.")
    print(f"From all scores it would take {from_scores:,.0f} s, going by {len(few)} queries.")


if __name__ == "__main__":
    tiles_beside_the_bare_product()
    recent_popularity_beside_its_scores()
