"""Train one of RecBole's models on an export of receval's, and write its predictions for the test queries.

It runs in RecBole's environment, which has no receval: python train_and_predict.py SPLIT SEED OUT MODEL OPTIONS
"""

import json
import logging
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import dok_matrix

#: Each query's list holds at least this many items.
LISTED = 100
RECBOLE_METRICS = {"recall": "Recall", "ndcg": "NDCG", "mrr": "MRR", "hit": "Hit", "precision": "Precision"}


class Export:
    """The export's tables. RecBole parts tokens at spaces, so users and items are numbered for it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.study = json.loads((folder / "split.json").read_text(encoding="utf-8"))["study"]
        self.items = pd.Index(self.table("items")["item"])
        names = ("train", "refit", "validation_queries", "test_queries")
        self.users = pd.Index(pd.concat([self.table(name)["user"] for name in names if self.has(name)]).unique())

    def has(self, name: str) -> bool:
        return (self.folder / f"{name}.csv").exists()

    def table(self, name: str) -> pd.DataFrame:
        return pd.read_csv(self.folder / f"{name}.csv", dtype=str, na_filter=False)

    def rows(self, name: str, length: int | None) -> pd.DataFrame:
        """Return training events as RecBole's rows. With a `length`, each row has the events before it."""
        events = self.table(name)
        rows = self._numbered(events["user"], events["item"])
        if length:
            owns = [own.astype(str).tolist() for _, own in rows.groupby("user_id:token", sort=False)["item_id:token"]]
            rows["item_id_list:token_seq"] = [
                " ".join(own[max(i - length, 0) : i]) for own in owns for i in range(len(own))
            ]
            rows = rows[rows["item_id_list:token_seq"] != ""]
        return rows

    def queries(self, part: str, length: int | None) -> pd.DataFrame:
        """Return a row for each validation target, or for each test query with a dummy as its target."""
        queries = self.table(f"{part}_queries").assign(item=self.items[0])
        if part == "validation":
            queries = self.table("answers/validation").merge(queries[["query", "history"]])
        rows = self._numbered(queries["user"], queries["item"])
        if length:
            numbers = {item: str(number) for number, item in enumerate(self.items)}
            histories = (json.loads(history)[-length:] for history in queries["history"])
            rows["item_id_list:token_seq"] = [" ".join(map(numbers.__getitem__, history)) for history in histories]
        return rows

    def catalogue(self) -> pd.DataFrame:
        """Return all items, with their attributes in the field that RecBole's models read by default."""
        items = pd.DataFrame({"item_id:token": range(len(self.items))})
        if self.has("attributes"):
            pairs = self.table("attributes")
            codes = pd.Series(pd.factorize(pairs["attribute"])[0]).astype(str)
            items["class:token_seq"] = codes.groupby(self.items.get_indexer(pairs["item"])).agg(" ".join)
        return items

    def _numbered(self, users: pd.Series, items: pd.Series) -> pd.DataFrame:
        return pd.DataFrame(
            {"user_id:token": self.users.get_indexer(users), "item_id:token": self.items.get_indexer(items)}
        )


def configure(export: Export, model: str, seed: int, options: dict[str, Any]) -> Any:
    from recbole.config import Config

    family, _, k = export.study["measures"]["primary"].partition("@")
    metric, cutoff = RECBOLE_METRICS.get(family, "NDCG"), int(k or 10)
    metrics = list(dict.fromkeys(["Recall", "NDCG", metric]))
    usual = {"metrics": metrics, "topk": [cutoff], "valid_metric": f"{metric}@{cutoff}", "metric_decimal_place": 8}
    fixed = {
        "data_path": ".",
        "benchmark_filename": ["train", "valid", "test"],
        "load_col": {"inter": ["user_id", "item_id", "item_id_list"], "item": ["item_id", "class"]},
        "TIME_FIELD": None,
        "seed": seed,
        "show_progress": False,
    }
    if taken := [name for name in options if name in fixed or name == "eval_args"]:
        sys.exit(f"The experiment decides {taken[0]}. Leave it out of the options.")
    try:
        config = Config(model, "split", config_dict=usual | options | fixed)
    except ValueError as error:
        if "train_neg_sample_args" not in str(error):
            raise
        config = Config(model, "split", config_dict=usual | {"train_neg_sample_args": None} | options | fixed)
    if config["MODEL_TYPE"].name not in ("SEQUENTIAL", "GENERAL"):
        sys.exit(f"{model} is neither a sequential nor a general model of RecBole's.")
    known = {**config.internal_config_dict, **usual}
    if unknown := [name for name in options if name not in known]:
        sys.exit(f"RecBole's {model} has no option {unknown[0]!r}, and would ignore it.")
    if "class" in (config["selected_features"] or ()) and not export.has("attributes"):
        sys.exit(f"{model} needs the items' attributes. Give them to rv.read_log.")
    return config


def train(export: Export, config: Any, events: str, epochs: int | None) -> tuple[Any, Any, int]:
    """Return the trainer with the best model, test data and the best epoch. Given `epochs`, it does not validate."""
    import torch
    from recbole.data import create_dataset, data_preparation
    from recbole.utils import get_model, get_trainer, init_seed

    length = config["MAX_ITEM_LIST_LENGTH"] if config["MODEL_TYPE"].name == "SEQUENTIAL" else None
    parts = {"train": export.rows(events, length), "valid": export.queries("validation", length)}
    parts["test"] = export.queries("test", length)
    Path("split").mkdir(exist_ok=True)
    for name, rows in parts.items():
        rows.to_csv(f"split/split.{name}.inter", sep="\t", index=False)
    export.catalogue().to_csv("split/split.item", sep="\t", index=False)
    if length:  # RecBole pads to the longest history, and its models must know that length
        longest = max(rows["item_id_list:token_seq"].str.count(" ").max() + 1 for rows in parts.values() if len(rows))
        config["MAX_ITEM_LIST_LENGTH"] = int(longest)
        config["alias_of_item_id"] = ["item_id_list"]
    init_seed(config["seed"], config["reproducibility"])
    training, validation, test = data_preparation(config, create_dataset(config))
    init_seed(config["seed"], config["reproducibility"])
    model = get_model(config["model"])(config, training.dataset).to(config["device"])
    config["epochs"] = epochs or config["epochs"]
    trainer = get_trainer(config["MODEL_TYPE"], config["model"])(config, model)
    _, scores = trainer.fit(training, None if epochs else validation)
    # RecBole's own loading fails since torch 2.6. The file is the one that it has just written.
    best = torch.load(trainer.saved_model_file, weights_only=False)
    model.load_state_dict(best["state_dict"])
    model.load_other_parameter(best.get("other_parameter"))
    print(f"RecBole's best validation scores: {json.dumps(scores, default=float)}", flush=True)
    return trainer, test.dataset, best["epoch"] + 1


def all_scores(trainer: Any, data: Any, n_items: int) -> Iterator[np.ndarray]:
    """Yield blocks of test queries' scores, with a column for each of the export's items."""
    import torch

    trainer.model.eval()
    trainer.tot_item_num = data.item_num
    trainer.item_tensor = data.get_item_feature().to(trainer.device)
    columns = data.token2id(data.iid_field, [str(number) for number in range(n_items)])
    size = min(max(2**21 // n_items, 1), 256)
    with torch.no_grad():
        for start in range(0, len(data), size):
            batch = data[start : start + size]
            yield trainer._full_sort_batch_eval((batch, None, None, None))[1].cpu().numpy()[:, columns]


def write_predictions(export: Export, blocks: Iterator[np.ndarray], out: Path) -> None:
    """Write each query's best items among those that the split lets in, with all that tie with the last."""
    has_candidates = export.has("test_candidates")
    rule = "test_candidates" if has_candidates else "test_seen"
    pairs = export.table(rule) if export.has(rule) else pd.DataFrame(columns=["query", "item"])
    named = pd.Series(export.items.get_indexer(pairs["item"])).groupby(pairs["query"].to_numpy()).agg(list)
    listed = min(max([LISTED, *export.study["measures"]["cutoffs"]]), len(export.items))
    lists = []
    for query, scores in zip(
        export.table("test_queries")["query"], (row for block in blocks for row in block), strict=True
    ):
        own = np.array(named.get(query, []), dtype=np.int64)
        if not np.isfinite(scores).all():
            sys.exit("The model gives scores that are not finite. Its training has diverged.")
        if not has_candidates:  # seen items stay in, since a spared target is one; the kit hides the others
            reach = min(listed + len(own), len(scores))
            own = np.flatnonzero(scores >= np.partition(scores, -reach)[-reach])
        lists.append(pd.DataFrame({"query": query, "item": export.items[own], "score": scores[own].astype(float)}))
    pd.concat(lists).to_csv(out, index=False)


def main() -> None:
    split, seed, out, model, options = sys.argv[1:]
    del sys.argv[1:]  # RecBole would read them as its own
    # RecBole still uses these names, which NumPy 2 has dropped.
    vars(np).update(float_=np.float64, complex_=np.complex128, unicode_=np.str_)
    # Its graph models fill their matrices by a private method that SciPy 1.13 has dropped.
    if not hasattr(dok_matrix, "_update"):
        dok_matrix._update = lambda matrix, entries: matrix._dict.update(entries)
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    export = Export(Path(split).absolute())
    target = Path(out).absolute()
    with tempfile.TemporaryDirectory(dir=target.parent, ignore_cleanup_errors=True) as aside:
        os.chdir(aside)  # RecBole writes its logs and checkpoints where it stands
        trainer, test, epochs = train(export, configure(export, model, int(seed), json.loads(options)), "train", None)
        if export.has("refit"):
            trainer, test, _ = train(export, configure(export, model, int(seed), json.loads(options)), "refit", epochs)
        write_predictions(export, all_scores(trainer, test, len(export.items)), target)


if __name__ == "__main__":
    main()
