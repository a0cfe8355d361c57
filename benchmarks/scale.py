"""Time and peak memory on generated files of the real size and format, and on a tenth of it: `make scale`.

It needs about 25 GB of free disk under --folder, and Linux for the memory.
"""

import argparse
import multiprocessing
import re
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import big_files
import numpy as np
from contenders import GivenVectors
from tables import write_table

import receval_nb as rv
from receval_nb.io.sources import MARKER
from receval_nb.scoring.loop import outcome
from receval_nb.scoring.scorer import Scorer

RANKED_USERS = 20_480
SHARES = (0.1, 1.0)
Steps = dict[str, str]


def step(steps: Steps, name: str, work: Callable[[], Any]) -> Any:
    """Memory is the process's peak so far."""
    started = time.perf_counter()
    result = work()
    peak = int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 2**20
    steps[name] = f"{time.perf_counter() - started:.1f} s, {peak:.1f} GiB"
    print(name, steps[name], repr(result)[:200], sep=" | ", flush=True)
    return result


def generate(name: str, folder: Path, share: float) -> Steps:
    folder.mkdir()
    (folder / MARKER).write_text("Random files for a benchmark.\n")
    getattr(big_files, name)(folder, share, np.random.default_rng(0))
    return {"Files": f"{sum(file.stat().st_size for file in folder.iterdir()) / 2**30:.2f} GiB"}


def study(name: str, folder: Path, cache: Path) -> Steps:
    steps: Steps = {}
    data = step(steps, "Read, and fill the cache", lambda: rv.load(name, folder, cache=cache))
    if name == "yelp":
        return steps
    protocol = rv.Click() if name == "kuaivideo" else rv.NextItem(holdout="last", filtering="once", context=50)
    split = step(steps, "Split", lambda: protocol.split(data))
    for model in ["popularity"] if name == "kuaivideo" else ["popularity", "markov"]:
        step(
            steps,
            f"Evaluate `{model}`",
            lambda model=model: rv.Experiment(None, split, [model], progress=False).run(strict=True).summary(),
        )
    if name == "amazon_books":
        steps[f"Rank a dot product of width 64, for {RANKED_USERS:,} users"] = rate(split)
    return steps


def rate(split: rv.Split) -> str:
    rng, train, test = np.random.default_rng(0), split.train, split.test
    sizes = {"users": train.n_users, "items": train.n_items}
    model = GivenVectors({name: rng.standard_normal((n, 64), dtype=np.float32) for name, n in sizes.items()})
    for rows in (slice(1), slice(RANKED_USERS)):  # the first compiles the kernel
        part = replace(
            test, queries=test.queries.take(rows), targets=test.targets.take(rows), seen=test.seen.take(rows)
        )
        started = time.perf_counter()
        outcome(Scorer("", model, train), part)
    return f"{len(part) * train.n_items / (time.perf_counter() - started) / 1e9:.2f} billion scores a second"


def reload(name: str, folder: Path, cache: Path) -> Steps:
    step(steps := {}, "Load from the cache, in a new process", lambda: rv.load(name, folder, cache=cache))
    return steps


def measure(name: str, share: float, place: Path | None) -> Steps:
    steps: Steps = {}
    with tempfile.TemporaryDirectory(dir=place) as top:
        for work, last in ((generate, share), (study, Path(top, "cache")), (reload, Path(top, "cache"))):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
                steps |= fresh.submit(work, name, Path(top, "files"), last).result()
    print(name, share, steps, flush=True)
    return steps


def main() -> None:
    names = {"amazon_books": "Books", "kuaivideo": "KuaiVideo", "yelp": "Yelp"}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, help="where the files go while they are needed")
    parser.add_argument("--only", nargs=2, metavar=("NAME", "SHARE"), help="print one case, and leave the docs alone")
    arguments, rows = parser.parse_args(), []
    if arguments.only:
        measure(arguments.only[0], float(arguments.only[1]), arguments.folder)
        return
    for name, title in names.items():
        tenth, whole = (measure(name, share, arguments.folder) for share in SHARES)
        rows += [["" if i else title, each, tenth[each], whole[each]] for i, each in enumerate(whole)]
    write_table("scale", ["Data", "Step", "A tenth", "The whole"], rows)


if __name__ == "__main__":
    main()
