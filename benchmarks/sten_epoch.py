"""Time an epoch of STEN beside one of SASRec, on Ciao: OMP_NUM_THREADS=1 python benchmarks/sten_epoch.py data/ciao"""

import statistics
import sys
import time

import numpy as np

import receval_nb as rv
from receval_nb.models.lookup import make_model


def epoch_seconds(train: rv.Train, name: str) -> float:
    ends = []

    def lap(_: object) -> float:
        ends.append(time.process_time())
        return len(ends)

    make_model({"model": name, "epochs": 3, "validate_every": 1}, "ranking").fit(train, seed=0, validate=lap)
    return statistics.median(np.diff(ends))


if __name__ == "__main__":
    train = rv.NextItem(holdout="last").split(rv.load("ciao", sys.argv[1])).train
    sasrec, sten = (epoch_seconds(train, name) for name in ("sasrec", "sten"))
    print(f"SASRec takes {sasrec:.1f} s and STEN {sten:.1f} s. The ratio is {sten / sasrec:.2f}.")
