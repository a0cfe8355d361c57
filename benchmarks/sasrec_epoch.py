"""Time one training epoch of the same SASRec in receval and in RecTools, one after the other.

    python benchmarks/sasrec_epoch.py data/beauty/Beauty.txt --rectools data/peers/rectools/bin/python

RecTools is no dependency of ours: it gets an environment of its own, with `pip install "rectools[torch]"`.
Both sides train on the same events with their own sampled softmax, and neither validates.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from tables import write_table

import receval_nb as rv
from receval_nb.models.lookup import make_model

SETTINGS = {
    "width": 64,
    "blocks": 2,
    "heads": 2,
    "dropout": 0.5,
    "length": 50,
    "batch_size": 128,
    "learning_rate": 1e-3,
    "negatives": 128,
}


def our_epoch(split: rv.Split, **options: object) -> float:
    model = make_model(
        {"model": "sasrec", "preset": "small", "windows": "newest", "epochs": 4, **SETTINGS, **options}, "ranking"
    )
    ends = []

    def lap(_: object) -> float:
        ends.append(time.perf_counter())
        return len(ends)

    model.fit(split.train, seed=0, validate=lap)
    return statistics.median(np.diff(ends))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("log", type=Path)
    parser.add_argument("--rectools", type=Path, required=True, help="the Python of an environment that has RecTools")
    arguments = parser.parse_args()
    split = rv.NextItem(holdout="last", ties="file").split(rv.read_log(arguments.log))
    ours = our_epoch(split)
    with tempfile.TemporaryDirectory() as folder:
        peer = [arguments.rectools.absolute(), Path(__file__).with_name("rectools_epoch.py").absolute()]
        train = split.export(Path(folder, "split")) / "train.csv"
        subprocess.run([*peer, train, json.dumps(SETTINGS), "result.json"], cwd=folder, check=True)
        theirs = json.loads(Path(folder, "result.json").read_text())
    rows = [
        ["receval, the median of three", f"{ours:.1f}"],
        [f"RecTools {theirs['version']}, one epoch", f"{theirs['seconds']:.1f}"],
        ["Ratio", f"{theirs['seconds'] / ours:.1f}"],
    ]
    write_table("epoch", ["One epoch on Beauty", "Seconds"], rows)


if __name__ == "__main__":
    main()
