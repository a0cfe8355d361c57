"""Do CoPE and CAPE find positions that must be counted by context? The log is simulated.

python benchmarks/planted_positions.py
"""

import receval_nb as rv
from receval_nb.datasets.simulation import simulate_counting

ENCODINGS = ["none", "naive", "rope", "cope", "cape"]


def main() -> None:
    data = rv.read_log(simulate_counting().events[["user", "item", "timestamp"]], simulated=True)
    protocol = rv.NextItem(hide_seen=False, cutoffs=[1])
    settings = {"blocks": 1, "heads": 1, "width": 32, "dropout": 0.0, "weight_decay": 0.1, "learning_rate": 0.01}
    grid = {"model": "sasrec", "grid": {"encoding": ENCODINGS}, **settings, "epochs": 6, "by_density": False}
    results = rv.Experiment(data, protocol, [grid], neural={"threads": 1}).run()
    print(results.summary("recall@1").round(3).to_string(index=False))
    print(results.grid.effects("naive")[["column", "difference", "low", "high", "verdict"]].round(3))


if __name__ == "__main__":
    main()
