"""Do CoPE and CAPE find positions that must be counted by context? It writes a table of docs/neural-models.md.

python benchmarks/planted_positions.py
"""

import numpy as np
import pandas as pd
from tables import write_table

import receval_nb as rv

ENCODINGS = ["none", "naive", "rope", "cope", "cape"]
ITEMS, FILLERS, LENGTH = 30, 10, 12
NETWORK = {"blocks": 1, "heads": 1, "width": 32, "dropout": 0.0, "weight_decay": 0.1, "learning_rate": 0.01}


def counting_log(users: int = 2000) -> rv.Dataset:
    """Simulate users whose next item follows from their second-last one, not counting the fillers between.

    Three in four items are the fixed successor of the item two before, and the two held-out ones always are.
    Before each item but the last comes a geometric number of fillers, 1.5 on average.
    """
    rng = np.random.default_rng(0)
    successor = rng.permutation(ITEMS)
    rows = []
    for user in range(users):
        counted: list[int] = []
        for place in range(LENGTH):
            fillers = rng.integers(ITEMS, ITEMS + FILLERS, 0 if place == LENGTH - 1 else rng.geometric(0.4) - 1)
            follows = place >= 2 and (place >= LENGTH - 2 or rng.random() < 0.75)
            counted.append(int(successor[counted[-2]] if follows else rng.integers(ITEMS)))
            rows += [(user, int(item)) for item in [*fillers, counted[-1]]]
    return rv.read_log(pd.DataFrame(rows, columns=["user", "item"]), layout="ordered", simulated=True)


def main() -> None:
    grid = {"model": "sasrec", "grid": {"encoding": ENCODINGS}, **NETWORK, "epochs": 9, "steps": 96}
    protocol = rv.NextItem(holdout="last", hide_seen=False, cutoffs=[1])
    results = rv.Experiment(counting_log(), protocol, [grid], neural={"threads": 1}).run()
    scores = results.summary("recall@1").set_index("model")["value"]
    effects = {
        row.column: f"{row.difference:+.3f} ({row.low:+.3f} to {row.high:+.3f}), {row.verdict}"
        for row in results.grid.effects("naive").itertuples()
    }
    rows = [[f"`{name}`", f"{scores[f'sasrec + {name}']:.3f}", effects.get(name, "")] for name in ENCODINGS]
    header = ["Encoding", "Recall@1, simulated", "Against `naive`, with the 95% interval"]
    write_table("positions", header, rows, page="neural-models.md", timed=False)


if __name__ == "__main__":
    main()
