"""What the sound default costs, as ratios of CPU time. Run it with OMP_NUM_THREADS=1.

python benchmarks/default_study.py study data/beauty_timestamps/events.csv
python benchmarks/default_study.py ease data/beauty_timestamps/events.csv
python benchmarks/default_study.py crawler data/beauty_timestamps/events.csv
python benchmarks/default_study.py rules
python benchmarks/default_study.py dense data/movielens_1m
"""

import argparse
import time
from typing import Any

import numpy as np
import pandas as pd

import receval_nb as rv

#: Leave-one-out without tuning, which is the usual study of a paper.
USUAL = rv.NextItem(holdout="last")
#: The default without its cap on a user's queries.
EVERY_QUERY = rv.NextItem(average="queries", min_user_events=5)
COUNTING = ["popularity", "sequential_rules", "ease"]


def seconds(data: rv.Dataset, protocol: rv.NextItem | rv.Split, models: list[str], **options: Any) -> float:
    started = time.process_time()
    results = rv.Experiment(data, protocol, models, progress=False, **options).run(strict=True)
    spent = time.process_time() - started
    print(f"{spent:.1f} s", results, results.tuning or "", sep="\n", flush=True)
    return spent


def random_log(times_the_usual: int) -> rv.Dataset:
    """The usual size is 200,000 events of 20,000 users on 12,000 items, whose popularity has a long tail."""
    rng = np.random.default_rng(0)
    events, users, items = (times_the_usual * each for each in (200_000, 20_000, 12_000))
    chances = 1 / (np.arange(items) + 0.01 * items)
    columns = {"user": rng.integers(users, size=events), "item": rng.choice(items, events, p=chances / chances.sum())}
    return rv.read_log(pd.DataFrame(columns | {"timestamp": 10**9 + rng.permutation(events)}), simulated=True)


def with_a_crawler(events: pd.DataFrame, size: int = 20_000) -> pd.DataFrame:
    """Add one user, whose events have the items of random rows and are spread over the times of others."""
    rng = np.random.default_rng(0)
    times = rng.choice(events["timestamp"], size) + rng.integers(86_400, size=size)
    crawler = pd.DataFrame({"user": "crawler", "item": rng.choice(events["item"], size), "timestamp": times})
    return pd.concat([events, crawler], ignore_index=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("case", choices=["study", "ease", "crawler", "rules", "dense"])
    parser.add_argument("log", nargs="?")
    given = parser.parse_args()
    seconds(rv.read_log(rv.simulate().events), rv.NextItem(), ["sequential_rules", "ease"])  # so that all is imported
    if given.case == "rules":
        splits = [rv.NextItem(holdout="last", min_item_events=1).split(random_log(size)) for size in (1, 10)]
        first, second = (seconds(each.data, each, ["sequential_rules"], trials=0) for each in splits)
    elif given.case == "crawler":
        events = rv.read_log(given.log).events
        test_from = rv.NextItem().split(rv.read_log(events)).summary()["first"].iloc[-1]
        logs = (rv.read_log(each) for each in (events, with_a_crawler(events)))
        first, second = (seconds(data, rv.NextItem(test_from=test_from), ["ease"]) for data in logs)
    elif given.case == "dense":
        data = rv.load("movielens", given.log)
        first, second = (seconds(data, protocol, COUNTING) for protocol in (EVERY_QUERY, rv.NextItem()))
    elif given.case == "ease":
        data = rv.read_log(given.log)
        first, second = (seconds(data, rv.NextItem(), ["ease"], trials=trials) for trials in (0, 12))
    else:
        data, models = rv.read_log(given.log), ["popularity", "sequential_rules", "ease", "sasrec"]
        first, second = seconds(data, USUAL, models, trials=0), seconds(data, rv.NextItem(), models)
    print(f"The ratio is {second / first:.2f}.")


if __name__ == "__main__":
    main()
