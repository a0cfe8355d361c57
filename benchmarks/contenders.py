"""Each side of speed.py, run in its own environment: python contenders.py NAME...

A contender prepares its input, untimed, and returns the work to time, which gives its answers by name.
"""

import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

Arrays = dict[str, np.ndarray]
Timed = Callable[[], dict[str, float]]
CUTOFFS = (10, 20)


class GivenVectors:
    deterministic = True

    def __init__(self, given: Arrays) -> None:
        self.given = given

    def fit(self, train: Any, **_: object) -> None:
        pass

    def query_vectors(self, queries: Any) -> np.ndarray:
        return self.given["users"][queries.users]

    def item_vectors(self) -> np.ndarray:
        return self.given["items"]


def _split(given: Arrays) -> Any:
    import receval_nb as rv

    events = np.column_stack([given["seen"], given["targets"]])
    user, step = np.indices(events.shape)
    ids = {name: np.char.zfill(codes.ravel().astype(str), 6) for name, codes in (("user", user), ("item", events))}
    log = rv.read_log(pd.DataFrame(ids | {"timestamp": step.ravel()}))
    return rv.NextItem(holdout="last", min_user_events=1, min_item_events=1).split(log)


def ranks(given: Arrays) -> Timed:
    from receval_nb.scoring.loop import outcome
    from receval_nb.scoring.scorer import Scorer

    split = _split(given)
    return lambda: {"recall@10": (outcome(Scorer("", GivenVectors(given), split.train), split.test).above < 10).mean()}


def evaluate(given: Arrays) -> Timed:
    import receval_nb as rv

    split = _split(given)
    return lambda: _values(rv.Experiment(None, split, [GivenVectors(given)], progress=False).run(strict=True))


def _values(results: Any) -> dict[str, float]:
    return results.summary().set_index("metric")["value"].to_dict()


def bare_product(given: Arrays) -> Timed:
    """A thread on each core, in tiles of 512 by 512: as fast as any shape that we tried."""
    from threadpoolctl import threadpool_limits

    def multiply(users: np.ndarray) -> None:
        tile = np.empty((len(users), 512), dtype=np.float32)
        for items in _cut(given["items"], 512):
            np.matmul(users, items.T, out=tile[:, : len(items)])

    def work() -> dict[str, float]:
        with threadpool_limits(1), ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(multiply, _cut(given["users"], 512)))
        return {}

    return work


def _cut(array: np.ndarray, size: int) -> list[np.ndarray]:
    return np.split(array, range(size, len(array), size))


def _recall(top: np.ndarray, given: Arrays) -> dict[str, float]:
    return {"recall@10": (top == given["targets"][:, None]).any(axis=1).mean()}


def torch_top_k(given: Arrays) -> Timed:
    import torch

    users, items, seen = (torch.from_numpy(given[name]) for name in ("users", "items", "seen"))

    def work() -> dict[str, float]:
        batches = zip(users.split(64), seen.split(64), strict=True)
        tops = [(some @ items.T).scatter_(1, hidden, -np.inf).topk(10).indices for some, hidden in batches]
        return _recall(torch.cat(tops).numpy(), given)

    return work


def rectools_ranker(given: Arrays) -> Timed:
    from rectools.models.rank import Distance, ImplicitRanker
    from scipy import sparse

    users, pairs = np.arange(len(given["users"])), (np.indices(given["seen"].shape)[0].ravel(), given["seen"].ravel())
    seen = sparse.csr_matrix((np.ones(given["seen"].size, dtype=np.float32), pairs))
    ranker = ImplicitRanker(Distance.DOT, given["users"], given["items"], num_threads=os.cpu_count())
    return lambda: _recall(np.reshape(ranker.rank(users, k=10, filter_pairs_csr=seen)[1], (-1, 10)), given)


def click_metrics(given: Arrays) -> Timed:
    from receval_nb.metrics import auc, gauc, logloss

    rows = given["labels"], given["scores"]
    return lambda: {"AUC": auc(*rows), "gAUC": gauc(*rows, given["users"]), "logloss": logloss(*rows)}


def sklearn(given: Arrays) -> Timed:
    from sklearn.metrics import log_loss, roc_auc_score

    rows = given["labels"], given["scores"]
    return lambda: {"AUC": roc_auc_score(*rows), "logloss": log_loss(*rows)}


def fuxictr(given: Arrays) -> Timed:
    from fuxictr.metrics import evaluate_metrics

    return lambda: evaluate_metrics(given["labels"], given["scores"], ["AUC", "gAUC", "logloss"], given["users"])


def _frames(given: Arrays) -> tuple[pd.DataFrame, pd.DataFrame]:
    user, place = np.broadcast_arrays(given["users"][:, None], np.arange(given["lists"].shape[1]))
    listed = pd.DataFrame({"user_id": user.ravel(), "item_id": given["lists"].ravel(), "rank": place.ravel() + 1})
    return pd.DataFrame({"user_id": user[:, 0], "item_id": given["targets"]}), listed


def list_metrics(given: Arrays) -> Timed:
    import receval_nb as rv

    truth, listed = _frames(given)
    return lambda: _values(rv.score(truth, {"model": listed}, cutoffs=CUTOFFS, deterministic="model"))


def rectools_metrics(given: Arrays) -> Timed:
    from rectools.metrics import MRR, NDCG, Recall, calc_metrics

    (truth, listed), wanted = _frames(given), {}
    for k in CUTOFFS:
        wanted |= {f"recall@{k}": Recall(k), f"ndcg@{k}": NDCG(k, divide_by_achievable=True), f"mrr@{k}": MRR(k)}
    return lambda: calc_metrics(wanted, listed, truth)


def ranx_metrics(given: Arrays) -> Timed:
    import ranx

    def text_ids(frame: pd.DataFrame, score: Any) -> pd.DataFrame:
        ids = {"q_id": frame["user_id"].map(str).astype(object), "doc_id": frame["item_id"].map(str).astype(object)}
        return pd.DataFrame(ids).assign(score=score)

    def work(truth: pd.DataFrame, listed: pd.DataFrame) -> dict[str, float]:
        wanted = [f"{name}@{k}" for name in ("recall", "ndcg", "mrr") for k in CUTOFFS]
        return ranx.evaluate(ranx.Qrels.from_df(truth), ranx.Run.from_df(listed), wanted)

    truth, listed = _frames(given)
    truth, listed = text_ids(truth, 1), text_ids(listed, 1 / listed["rank"])
    work(truth[:2], listed[:40])  # compiles it
    return lambda: work(truth, listed)


def _csv(given: Arrays) -> Path:
    frame = pd.DataFrame(given)
    frame.assign(user="u" + frame["user"].astype(str), item="i" + frame["item"].astype(str)).to_csv(
        "log.csv", index=False
    )
    return Path("log.csv")


def read_log(given: Arrays) -> Timed:
    import receval_nb as rv

    path = _csv(given)
    return lambda: {"users": len(rv.read_log(path).user_ids)}


def pyarrow_csv(given: Arrays) -> Timed:
    import pyarrow.csv

    path = _csv(given)
    as_text = pyarrow.csv.ConvertOptions(column_types={"user": "string", "item": "string"})

    def work() -> dict[str, float]:
        table = pyarrow.csv.read_csv(path, convert_options=as_text)
        users, _ = (table[name].combine_chunks().dictionary_encode() for name in ("user", "item"))
        return {"users": len(users.dictionary)}

    return work


def difference(given: Arrays) -> Timed:
    from receval_nb import stats

    first_seed = stats.compare(given["a"][0], given["b"][0]).p
    return lambda: {"p": stats.compare(given["a"], given["b"]).p, "p of one seed": first_seed}


def ranx_test(given: Arrays) -> Timed:
    from ranx.statistical_tests import fisher_randomization_test

    fisher_randomization_test(given["a"][0, :10], given["b"][0, :10])  # compiles it
    return lambda: {"p of one seed": fisher_randomization_test(given["a"][0], given["b"][0])[0]}


def main() -> None:
    """Contenders take turns, so that a change in the machine's load meets them all.

    Each runs up to seven times, until it has used 20 s. Of several runs, the first is a warm-up and is dropped.
    """
    with np.load("input.npz") as stored:
        works = {name: globals()[name](dict(stored)) for name in sys.argv[1:]}
    laps: dict[str, list[float]] = {name: [] for name in works}
    answers = {}
    for name in list(works) * 7:
        if sum(laps[name]) < 20:
            started = time.perf_counter()
            answers[name] = {metric: float(value) for metric, value in works[name]().items()}
            laps[name].append(time.perf_counter() - started)
    found = {
        name: {"seconds": statistics.median(own[1:] or own), "answers": answers[name]} for name, own in laps.items()
    }
    Path("result.json").write_text(json.dumps(found))


if __name__ == "__main__":
    main()
