"""Time one training epoch of SASRec in receval and in RecBole, one after the other, each on one thread.

OMP_NUM_THREADS=1 python benchmarks/recbole_epoch.py data/beauty/Beauty.txt
"""

import argparse
import re
import tempfile
from pathlib import Path

from sasrec_epoch import our_epoch
from tables import write_table

import receval_nb as rv

#: RecBole's names for the settings of `sasrec_epoch.py`.
THEIRS = {
    "hidden_size": 64,
    "inner_size": 256,
    "n_layers": 2,
    "n_heads": 2,
    "MAX_ITEM_LIST_LENGTH": 50,
    "loss_type": "CE",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("log", type=Path)
    split = rv.NextItem(holdout="last", ties="file").split(rv.read_log(parser.parse_args().log))
    ours = our_epoch(split, loss="cross_entropy", windows="all", threads=1)
    with tempfile.TemporaryDirectory() as cache:
        rv.Experiment(
            None, split, [rv.RecBole("SASRec", epochs=1, train_batch_size=256, **THEIRS)], seeds=[0], cache=cache
        ).run(strict=True)
        (log,) = Path(cache).glob("logs/*-train.log")
        (theirs,) = map(float, re.findall(r"epoch 0 training.*?([\d.]+)s,", log.read_text(encoding="utf-8")))
    rows = [
        ["receval, the median of three", f"{ours:.1f}"],
        ["RecBole 1.2.1, one epoch", f"{theirs:.1f}"],
        ["Ratio", f"{theirs / ours:.1f}"],
    ]
    write_table("recbole", ["One epoch on Beauty", "Seconds"], rows)


if __name__ == "__main__":
    main()
