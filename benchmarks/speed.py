"""Time receval beside its peers on the same generated input, check that the answers agree, and write the table.

`make bench` runs this, and first gives each peer an environment of its own under data/peers.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import inputs
import numpy as np
from tables import write_table

HERE = Path(__file__).absolute().parent


@dataclass(frozen=True)
class Work:
    """`ours` and `peers` name functions of contenders.py."""

    title: str
    make: Callable[[], inputs.Arrays]
    ours: str
    peers: list[str]
    #: How far answers may differ.
    tolerance: float = 1e-9


# Products of other shapes round differently, which can move a target or two across a cut-off.
_RANKS = 2.5 / 20_000
WORKS = {
    "ranks": Work(
        "Exact target ranks and top 20: 20,000 users, 100,000 items, width 64, seen items hidden",
        inputs.vectors,
        "ranks",
        ["bare_product", "rectools_ranker", "torch_top_k"],
        _RANKS,
    ),
    "evaluate": Work("The same, as a whole experiment and its summary", inputs.vectors, "evaluate", ["bare_product"]),
    "long_users": Work(
        "AUC, gAUC and logloss: 3.2 million rows, 10,000 users",
        lambda: inputs.clicks(3_200_000, 10_000),
        "click_metrics",
        ["fuxictr", "sklearn"],
    ),
    "short_users": Work(
        "The same: 385,000 rows, 192,000 users",
        lambda: inputs.clicks(385_000, 192_000),
        "click_metrics",
        ["sklearn", "fuxictr"],
    ),
    "lists": Work(
        "Recall, NDCG and MRR at 10 and 20 from a frame of top-20 lists: 200,000 users, text ids",
        lambda: inputs.lists(text=True),
        "list_metrics",
        ["rectools_metrics", "ranx_metrics"],
    ),
    "numbered_lists": Work(
        "The same with integer ids, which ranx does not take",
        lambda: inputs.lists(text=False),
        "list_metrics",
        ["rectools_metrics"],
    ),
    "read": Work("`rv.read_log` on a CSV of 2 million rows", inputs.log, "read_log", ["pyarrow_csv"]),
    # ranx draws 1,000 permutations, so its p has a standard error of up to 0.016.
    "test": Work("Interval and test: 200,000 users, five seeds", inputs.scores, "difference", ["ranx_test"], 0.05),
}
NAMES = {
    "bare_product": "Bare tiled product",
    "rectools_ranker": "RecTools, top 10",
    "torch_top_k": "torch, product and top 10",
    "pyarrow_csv": "pyarrow, reading the ids as text and coding them",
    "fuxictr": "FuxiCTR",
    "sklearn": "scikit-learn, without gAUC",
    "rectools_metrics": "RecTools",
    "ranx_metrics": "ranx",
    "ranx_test": "ranx's randomisation test, one seed",
}


def timed(python: str | Path, folder: str, names: list[str]) -> dict[str, dict]:
    subprocess.run([python, HERE / "contenders.py", *names], cwd=folder, check=True)
    return json.loads(Path(folder, "result.json").read_text())


def measure(work: Work, peers: Path) -> list[list[str]]:
    homes = {
        name: peers / name.split("_")[0] for name in work.peers if name.startswith(("rectools", "ranx", "fuxictr"))
    }
    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder, "input.npz"), **work.make())
        found = timed(sys.executable, folder, [work.ours, *(name for name in work.peers if name not in homes)])
        for name, home in homes.items():
            found |= timed(home / "bin/python", folder, [name])
    ours, rows = found[work.ours], []
    for name in work.peers:
        for metric, answer in found[name]["answers"].items():
            if not abs(answer - ours["answers"][metric]) <= work.tolerance:
                sys.exit(f"{work.title}: {metric} is {ours['answers'][metric]} here and {answer} in {name}.")
        ratio = found[name]["seconds"] / ours["seconds"]
        said = f"{1 / ratio:.2f} times its time" if ratio < 1 else f"{ratio:,.1f} times as fast"
        own = ["", ""] if rows else [work.title, f"{ours['seconds']:.3g}"]
        rows.append([*own, NAMES[name], f"{found[name]['seconds']:.3g}", said])
        print(*rows[-1], found[name]["answers"], sep=" | ", flush=True)
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", type=Path, default=HERE.parent / "data/peers")
    parser.add_argument("--only", nargs="+", choices=list(WORKS), help="print these rows, and leave the docs alone")
    arguments = parser.parse_args()
    rows = [row for name in arguments.only or WORKS for row in measure(WORKS[name], arguments.peers.absolute())]
    if not arguments.only:
        write_table("speed", ["Work", "receval, s", "Peer", "Peer, s", "receval's ratio"], rows)


if __name__ == "__main__":
    main()
