"""The time that one seed of SASRec needs with its defaults, and with the settings that those replace.

python benchmarks/time_to_accuracy.py beauty data/beauty/Beauty.txt
python benchmarks/time_to_accuracy.py movielens data/movielens_1m
"""

import argparse
from pathlib import Path
from typing import Any

from tables import write_table

import receval_nb as rv

#: For each dataset, the rows of its table.
SETTINGS: dict[str, dict[str, dict[str, Any]]] = {
    "beauty": {"`standard`": {}, "`paper`": {"preset": "paper"}},
    "movielens": {"`standard`": {}, "As on sparse data": {"dropout": 0.5, "epochs": 24, "steps": 96}},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dataset", choices=SETTINGS)
    parser.add_argument("path", type=Path)
    arguments = parser.parse_args()
    data = rv.read_log(arguments.path) if arguments.dataset == "beauty" else rv.load("movielens", arguments.path)
    split = rv.NextItem(holdout="last", ties="file", metric="ndcg@10").split(data)
    rows = []
    seconds = []
    for name, options in SETTINGS[arguments.dataset].items():
        results = rv.Experiment(None, split, ["sasrec"], seeds=[0], neural={"threads": 1} | options).run(strict=True)
        (run,) = results.runs
        assert run.seconds
        seconds.append(run.seconds)
        rows.append(
            [name, str(run.epochs[-1]), f"{results.values('sasrec', 'ndcg@10').mean():.4f}", f"{run.seconds:.0f}"]
        )
    rows.append(["Ratio", "", "", f"{seconds[0] / seconds[1]:.2f}"])
    write_table(f"accuracy on {arguments.dataset}", ["Settings", "Epochs", "Test NDCG@10", "One seed, s"], rows)


if __name__ == "__main__":
    main()
