"""What an epoch of CAPE in notebooks/papers.yml costs on one thread, from a sample of each kind of data.

    python benchmarks/paper_cost.py data/beauty

Beauty stands in for Electronics, and generated files for KuaiVideo and Books.
"""

import argparse
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import big_files
import numpy as np
from tables import write_table

import receval_nb as rv
from receval_nb.models.lookup import resolve
from receval_nb.notebook.batch_plan import plan

BACKBONES = ["din", "dien", "bst", "dmin", "sasrec"]


def generated(name: str, share: float) -> rv.Dataset:
    with tempfile.TemporaryDirectory() as folder:
        getattr(big_files, name)(Path(folder), share, np.random.default_rng(0))
        return rv.load(name, folder)


def some_rows(data: rv.Dataset, rows: int) -> rv.Train:
    train = rv.Click().split(data).train
    chosen = (2 * np.random.default_rng(0).choice(len(train.labels) // 2, rows // 2)[:, None] + [0, 1]).ravel()
    return replace(train, rows=train.rows.take(chosen), labels=train.labels[chosen])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("beauty", type=Path)
    given, rows = parser.parse_args(), []
    beauty = rv.read_log(given.beauty / "Beauty.txt", categories=given.beauty / "Beauty_item2attributes.json")
    books = rv.NextItem(holdout="last", filtering="once", context=50).split(generated("amazon_books", 0.001)).train
    cells = [f"{backbone} + cape" for backbone in BACKBONES]
    # For each: the sample, the training rows or events of the real data, and the models to time.
    samples = {
        "amazon_electronics": (some_rows(beauty, 4096), 2_608_764, cells),
        "kuaivideo": (some_rows(generated("kuaivideo", 0.002), 256), 10_931_092, cells),
        "amazon_books": (books, 10_053_086, [f"blocks={blocks} + cape" for blocks in (2, 16)]),
    }
    warming = rv.Experiment(generated("kuaivideo", 0.0003), rv.Click(), [{"model": "din", "epochs": 1, "name": "din"}])
    warming.model("din")  # torch's first steps are slow
    for job in plan(str(Path(__file__).parents[1] / "notebooks/papers.yml"), {}, None).entries:
        if job.name not in samples:
            continue
        train, whole, names = samples[job.name]
        size = len(train.items if train.labels is None else train.labels)
        neural = job.parameters.get("neural", {}) | {"preset": "paper", "epochs": 1, "threads": 1, "device": "cpu"}
        models, hours = resolve(job.parameters["models"], train.task, neural), []
        for name in names:
            started = time.process_time()
            models[name].model.fit(train, seed=0, validate=lambda _: 0.0)
            hours.append(f"{name}: {(time.process_time() - started) * whole / size / 3600:.2g}")
        runs = 5 * sum(hasattr(entry.model, "preset") for entry in models.values())
        rows.append([job.name, str(runs), f"{size:,} of {whole:,}", "; ".join(hours)])
        print(rows[-1], flush=True)
    write_table("cost", ["Data", "Neural runs", "Rows or events timed", "Hours for one epoch"], rows)


if __name__ == "__main__":
    main()
