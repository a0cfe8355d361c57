"""The CPU time that SASRec needs on Beauty under the `standard` preset and under `paper`, one after the other.

python benchmarks/time_to_accuracy.py data/beauty/Beauty.txt
"""

import argparse
import time
from pathlib import Path

from tables import write_table

import receval_nb as rv


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("log", type=Path)
    split = rv.NextItem(ties="file", metric="ndcg@10").split(rv.read_log(parser.parse_args().log))
    rows = []
    seconds = {}
    for preset in ("standard", "paper"):
        started = time.process_time()
        results = rv.evaluate(split, ["sasrec"], seeds=[0], neural={"preset": preset, "threads": 1})
        whole = time.process_time() - started
        (run,) = results.runs
        assert run.seconds
        seconds[preset] = run.seconds
        scores = (max(run.curve), results.values("sasrec", "ndcg@10").mean())
        apart = f"{whole - run.seconds:.0f}" if run.choice else "none"
        rows.append(
            [f"`{preset}`", str(run.epochs[-1]), *(f"{each:.4f}" for each in scores), f"{run.seconds:.0f}", apart]
        )
        print(rows[-1], flush=True)
    rows.append(["Ratio", "", "", "", f"{seconds['standard'] / seconds['paper']:.2f}", ""])
    header = ["Preset", "Epochs", "Validation NDCG@10", "Test NDCG@10", "One seed, s", "Choosing settings, s"]
    write_table("accuracy", header, rows)


if __name__ == "__main__":
    main()
