"""How long `rv.plot.overview` takes on two million events, as a ratio to reading them from a CSV file."""

import io
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import receval_nb as rv

EVENTS = 2_000_000


def main() -> None:
    rng, draw = np.random.default_rng(0), rv.plot.overview
    columns = {
        "user": rng.integers(0, 200_000, EVENTS),
        "item": (120_000 * rng.random(EVENTS) ** 3).astype(int),
        "timestamp": rng.integers(1_500_000_000, 1_600_000_000, EVENTS),
    }
    with tempfile.TemporaryDirectory() as folder:
        pd.DataFrame(columns).to_csv(path := Path(folder, "events.csv"), index=False)
        ratios = []
        for _ in range(3):
            started = time.process_time()
            data = rv.read_log(path)
            read = time.process_time()
            draw(data)[0].figure.savefig(io.BytesIO())
            ratios.append((time.process_time() - read) / (read - started))
    print(f"The overview, drawn and saved, against rv.read_log: {np.median(ratios):.2f}")


if __name__ == "__main__":
    main()
