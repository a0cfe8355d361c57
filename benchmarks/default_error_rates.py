"""False claims under the default protocol, on simulated logs. Both studies go through the kit's own split and scoring.

OMP_NUM_THREADS=1 python benchmarks/default_error_rates.py
"""

from typing import Any

import numpy as np
import pandas as pd
from tables import write_table

import receval_nb as rv
from receval_nb.common.arrays import Array

ITEMS = 60
GENRES = 6
TRIALS = 2000


def log_with_one_heavy_user(users: int = 150, events_each: int = 40) -> rv.Dataset:
    """User 0 has half of the events. Each user keeps to one genre, which is their number modulo `GENRES`."""
    rng = np.random.default_rng(0)
    others = np.repeat(np.arange(1, users), events_each)
    owners = np.concatenate([np.zeros_like(others), others])
    items = owners % GENRES + GENRES * rng.integers(ITEMS // GENRES, size=len(owners))
    events = pd.DataFrame({"user": owners, "item": items, "timestamp": 10**9 + rng.permutation(len(owners))})
    return rv.read_log(events, simulated=True)


class Guesser:
    """Knows each user's genre more or less well, as its seed decides. So any two seeds are equally good models."""

    def fit(self, train: rv.Train, *, seed: int, validate: Any) -> None:
        rng = np.random.default_rng(seed)
        genres = [ids.to_numpy().astype(int) % GENRES for ids in (train.user_ids, train.item_ids)]
        skill = rng.normal(1, 1, (train.n_users, 1))
        self.table = skill * np.equal.outer(*genres) + rng.normal(size=(train.n_users, train.n_items))

    def score(self, queries: rv.Queries) -> Array:
        return self.table[queries.users]


def false_claims_with_a_heavy_user(trials: int, **options: Any) -> float:
    protocol = rv.NextItem(refit=False, **options)
    results = rv.Experiment(
        log_with_one_heavy_user(), protocol, [Guesser()], seeds=range(2 * trials), progress=False
    ).run()
    pairs = results.values("Guesser", "recall@10").reshape(trials, 2, -1)
    return float(np.mean([rv.stats.compare(*pair).p < 0.05 for pair in pairs]))


def false_claims_of_a_network_against_itself(trials: int, seeds: int = 60) -> float:
    """Train one network under many seeds, and compare random pairs of five seeds that share none."""
    data = rv.read_log(rv.simulate().events, simulated=True)
    network = {"model": "gru4rec", "preset": "small", "name": "network"}
    results = rv.Experiment(data, rv.NextItem(), [network], seeds=range(seeds), progress=False).run(strict=True)
    assert len({len(run.curve) for run in results.runs}) > 1, "The seeds must stop at different epochs."
    values, rng = results.values("network", "recall@10"), np.random.default_rng(0)
    return float(
        np.mean([rv.stats.compare(*values[rng.permutation(seeds)[:10].reshape(2, 5)]).p < 0.05 for _ in range(trials)])
    )


if __name__ == "__main__":
    rates = {
        "One user has half of the events": false_claims_with_a_heavy_user(TRIALS),
        'The same with `average="queries"`': false_claims_with_a_heavy_user(TRIALS, average="queries"),
        "A GRU4Rec that stops early, against itself under other seeds": false_claims_of_a_network_against_itself(
            TRIALS
        ),
    }
    rows = [[study, f"{rate:.1%}"] for study, rate in rates.items()]
    write_table("default", ["Study", "False claims"], rows, page="../benchmarks/error_rates.md", timed=False)
