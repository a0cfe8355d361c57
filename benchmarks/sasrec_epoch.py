"""Time one training epoch of the same SASRec in receval and in RecTools, one after the other.

    python benchmarks/sasrec_epoch.py data/beauty/Beauty.txt --rectools /path/to/rectools-env/bin/python

RecTools is no dependency of ours: give it an environment of its own, with `pip install "rectools[torch]"`
and the same version of torch. Both sides train on the same events, and neither validates.
"""

import argparse
import itertools
import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import receval_nb as rv
from receval_nb.models.names import make_model

SETTINGS = {
    "width": 64,
    "blocks": 2,
    "heads": 2,
    "dropout": 0.5,
    "length": 50,
    "batch_size": 128,
    "learning_rate": 1e-3,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("log", type=Path)
    parser.add_argument("--rectools", required=True, help="the Python of an environment that has RecTools")
    arguments = parser.parse_args()

    split = rv.NextItem(ties="file").split(rv.read_log(arguments.log))
    model = make_model(
        {"model": "sasrec", "loss": "cross_entropy", "windows": "newest", "epochs": 3, **SETTINGS}, "ranking"
    )
    ends = [time.perf_counter()]

    def lap(_: object) -> float:
        ends.append(time.perf_counter())
        return len(ends)

    model.fit(split.train, seed=0, validate=lap)
    epochs = [end - start for start, end in itertools.pairwise(ends)]
    print(
        (f"receval: {statistics.median(epochs):.1f} s an epoch, the median of {', '.join(f'{s:.1f}' for s in epochs)}"),
        flush=True,
    )

    with tempfile.TemporaryDirectory() as folder:
        peer = [arguments.rectools, str(Path(__file__).with_name("rectools_epoch.py").absolute())]
        train = split.export(Path(folder, "split")) / "train.csv"
        subprocess.run([*peer, train, json.dumps(SETTINGS), "result.json"], cwd=folder, check=True)
        theirs = json.loads(Path(folder, "result.json").read_text())
    print(f"RecTools {theirs['version']}: {theirs['seconds']:.1f} s for one epoch")
    print(f"Ratio: {theirs['seconds'] / statistics.median(epochs):.1f}")


if __name__ == "__main__":
    main()
