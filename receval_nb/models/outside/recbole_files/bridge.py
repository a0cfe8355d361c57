"""Train one of RecBole's models on an export of receval's, or answer a file of queries with it.

It runs in RecBole's environment, which has no receval:

    python bridge.py train CARD SPLIT SEED MODEL FIRST_FIT NAME OPTIONS
    python bridge.py predict CARD MODEL QUERIES OUT

RecBole's own loaders of held-out data sort it, join each user's queries and hide items by a rule of their own. So all
queries, those of validation too, are put into batches here, in the export's order and under the export's rules.
"""

import importlib.util
import json
import logging
import os
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd
import torch
from scipy.sparse import dok_matrix

#: Each query's list holds at least this many items, and at most this many more that tie with its last.
LISTED, MOST_TIED = 100, 1000
RECBOLE_METRICS = {"recall": "Recall", "ndcg": "NDCG", "mrr": "MRR", "hit": "Hit", "precision": "Precision"}
KINDS = ("SEQUENTIAL", "GENERAL", "TRADITIONAL")
SAVED, EPOCHS = "recommender.pt", "epochs.txt"
#: This file tells receval that the model reads no history, so that popularity must answer its new users.
NEEDS_KNOWN_USER = "needs_known_user"


class Export:
    """A folder of exported tables."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.study = json.loads((folder / "split.json").read_text(encoding="utf-8"))["study"]

    def has(self, name: str) -> bool:
        return (self.folder / f"{name}.csv").exists()

    def table(self, name: str) -> pd.DataFrame:
        return pd.read_csv(self.folder / f"{name}.csv", dtype=str, na_filter=False)

    def items_by_query(self, name: str, items: pd.Index) -> dict[str, np.ndarray]:
        """Return each query's items in a table, as places in the catalogue; or nothing, if there is no such table."""
        if not self.has(name):
            return {}
        pairs = self.table(name)
        places = items.get_indexer(pairs["item"])
        return {query: places[rows][places[rows] >= 0] for query, rows in pairs.groupby("query").indices.items()}


@dataclass
class Recommender:
    """A model of RecBole's, with all that it needs to answer queries."""

    model: Any
    #: The export's ids in RecBole's numbering, in which 0 is the padding. It also stands for users who are unknown.
    users: pd.Series
    items: pd.Series
    item_features: Any
    #: The length of a sequential model's histories.
    length: int | None

    def scores(self, queries: pd.DataFrame) -> Iterator[np.ndarray]:
        """Yield each query's scores, with a column for each of the export's items."""
        self.model.eval()
        self._give_new_users_the_mean_vector()
        size = min(max(2**21 // len(self.items), 1), 256)
        for start in range(0, len(queries), size):
            with torch.no_grad():
                scores = self._all_scores(self._batch(queries.iloc[start : start + size]))
            block = scores.reshape(-1, len(self.item_features)).cpu().numpy()[:, self.items.to_numpy()]
            if not np.isfinite(block).all():
                sys.exit("The model gives scores that are not finite. Its training has diverged.")
            yield from block.astype(np.float64)

    def _give_new_users_the_mean_vector(self) -> None:
        """A sequential model looks new users up in the padding's row of its tables of users, which is never trained."""
        n_users = getattr(self.model, "n_users", None)
        for name, table in self.model.named_modules() if self.length else ():
            is_of_users = isinstance(table, torch.nn.Embedding) and table.num_embeddings == n_users
            if is_of_users and (n_users != self.model.n_items or name.lower().startswith("u")):
                table.weight.data[0] = table.weight.data[1:].mean(0)

    def _batch(self, queries: pd.DataFrame) -> Any:
        from recbole.data.interaction import Interaction

        fields = {"user_id": self.users.reindex(queries["user"], fill_value=0).to_numpy(copy=True)}
        fields["item_id"] = np.zeros(len(queries), dtype=np.int64)  # some models also work out a loss for a target
        if self.length:
            histories = [json.loads(history)[-self.length :] for history in queries["history"]]
            fields["item_length"] = lengths = np.array([len(history) for history in histories])
            fields["item_id_list"] = padded = np.zeros((len(queries), self.length), dtype=np.int64)
            padded[np.arange(self.length) < lengths[:, None]] = self.items[[i for own in histories for i in own]]
        return Interaction({name: torch.as_tensor(values) for name, values in fields.items()}).to(self.model.device)

    def _all_scores(self, batch: Any) -> torch.Tensor:
        try:
            return self.model.full_sort_predict(batch)
        except NotImplementedError:  # the model scores pairs of a query and an item
            rows = []
            for place in range(len(batch)):
                pairs = batch[place : place + 1].repeat(len(self.item_features))
                pairs.update(self.item_features.to(self.model.device))
                rows += [self.model.predict(pairs[at : at + 4096]).reshape(-1) for at in range(0, len(pairs), 4096)]
            return torch.cat(rows)


def configure(export: Export, model: str, seed: int, options: dict[str, Any]) -> Any:
    """Return RecBole's configuration, or end with the reason why the model cannot be trained."""
    from recbole.config import Config

    family, _, k = export.study["measures"]["primary"].partition("@")
    metric, cutoff = RECBOLE_METRICS.get(family, "NDCG"), int(k or 10)
    metrics = list(dict.fromkeys(["Recall", "NDCG", metric]))
    usual = {"metrics": metrics, "topk": [cutoff], "valid_metric": f"{metric}@{cutoff}", "metric_decimal_place": 8}
    usual["gpu_id"] = os.environ["CUDA_VISIBLE_DEVICES"]  # RecBole overwrites that with this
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
    if str(options.get("use_gpu", True)).lower() in ("false", "0"):
        fixed["gpu_id"] = ""  # RecBole chooses its device by gpu_id alone, and takes the CPU only if that is empty
    try:
        config = Config(model, "split", config_dict=usual | options | fixed)
    except ValueError as error:
        if "train_neg_sample_args" not in str(error):
            raise
        config = Config(model, "split", config_dict=usual | {"train_neg_sample_args": None} | options | fixed)
    if config["MODEL_TYPE"].name not in KINDS:
        sys.exit(f"{model} is neither a sequential nor a general model of RecBole's.")
    known = {**config.internal_config_dict, **usual}
    if unknown := [name for name in options if name not in known]:
        sys.exit(f"RecBole's {model} has no option {unknown[0]!r}, and would ignore it.")
    if "class" in (config["selected_features"] or ()) and not export.has("attributes"):
        sys.exit(f"{model} needs the items' attributes. Give them to rv.read_log.")
    if model.upper() == "NCL" and not importlib.util.find_spec("faiss"):
        sys.exit("NCL needs faiss. Install it into RecBole's environment.")
    if config["MODEL_TYPE"].name == "SEQUENTIAL":
        context = export.study["protocol"].get("context")
        config["MAX_ITEM_LIST_LENGTH"] = min(config["MAX_ITEM_LIST_LENGTH"], context or sys.maxsize)
        config["alias_of_item_id"] = ["item_id_list"]
    return config


def write_dataset(export: Export, events: pd.DataFrame, users: pd.Index, items: pd.Index, length: int | None) -> None:
    """Write RecBole's files. It parts tokens at spaces, so users and items are numbered for it."""
    Path("split").mkdir(exist_ok=True)
    catalogue = pd.DataFrame({"item_id:token": range(len(items))})
    if export.has("attributes"):
        pairs = export.table("attributes")
        codes = pd.Series(pd.factorize(pairs["attribute"])[0]).astype(str)
        catalogue["class:token_seq"] = codes.groupby(items.get_indexer(pairs["item"])).agg(" ".join)
    catalogue.to_csv("split/split.item", sep="\t", index=False)

    rows = pd.DataFrame({"user_id:token": users.get_indexer(events["user"])})
    rows["item_id:token"] = items.get_indexer(events["item"])
    # RecBole wants held-out files too. They get one stand-in row, whose history sets the width of all.
    stand_in = rows[:1]
    if length:
        sequences = events["session" if "session" in events else "user"].to_numpy()
        owns = [own.astype(str).tolist() for _, own in rows["item_id:token"].groupby(sequences, sort=False)]
        histories = [" ".join(own[max(i - length, 0) : i]) for own in owns for i in range(len(own))]
        rows = rows.assign(**{"item_id_list:token_seq": histories})
        rows = rows[rows["item_id_list:token_seq"] != ""]
        stand_in = rows[:1].assign(**{"item_id_list:token_seq": " ".join(["0"] * length)})
    for name, table in {"train": rows, "valid": stand_in, "test": stand_in}.items():
        table.to_csv(f"split/split.{name}.inter", sep="\t", index=False)


def validate(trainer: Any, recommender: Recommender, export: Export, *_: Any, **__: Any) -> tuple[float, Any]:
    """Return the validation score and all metrics, as RecBole's own code computes them."""
    queries, items = export.table("validation_queries"), recommender.items.index
    targets, seen, candidates = (
        export.items_by_query(name, items)
        for name in ("answers/validation", "validation_seen", "validation_candidates")
    )
    # Training changes nothing for a target outside the catalogue, nor for a user whom popularity will answer.
    queries = queries[[len(targets[query]) > 0 for query in queries["query"]]]
    if not recommender.length and (is_known := queries["user"].isin(recommender.users.index)).any():
        queries = queries[is_known]
    queries = queries.sort_values("user", kind="stable")
    # RecBole averages over the queries that it has collected. Where users are averaged, it gets each user's in turn.
    groups = queries["user"] if export.study["measures"].get("average") == "users" else pd.Series(0, queries.index)
    ends_group, means = groups.ne(groups.shift(-1)), []
    for query, scores, is_last in zip(queries["query"], recommender.scores(queries), ends_group, strict=True):
        is_shown = np.full(len(items), not candidates)
        is_shown[candidates.get(query, [])] = True
        is_shown[seen.get(query, [])] = False
        is_shown[targets[query]] |= not candidates  # a retriever may have missed it
        row, own = torch.as_tensor(np.where(is_shown, scores, -np.inf))[None], torch.as_tensor(targets[query])
        trainer.eval_collector.eval_batch_collect(row, None, torch.zeros_like(own), own)
        if is_last:
            trainer.eval_collector.model_collect(recommender.model)
            means.append(trainer.evaluator.evaluate(trainer.eval_collector.get_data_struct()))
    results = pd.DataFrame(means).mean().to_dict()
    return results[trainer.valid_metric], results


def train(split: Path, seed: str, folder: Path, first_fit: Path, name: str, options: str) -> None:
    """A refit does not validate. It trains for as many epochs as were best in the first fit."""
    from recbole.data import create_dataset, data_preparation
    from recbole.utils import get_model, get_trainer, init_seed

    export = Export(split)
    config = configure(export, name, int(seed), json.loads(options))
    if is_refit := export.has("refit"):
        config["epochs"] = int((first_fit / EPOCHS).read_text())
    events = export.table("refit" if is_refit else "train")
    users, items = pd.Index(events["user"].unique()), pd.Index(export.table("items")["item"])
    length = config["MAX_ITEM_LIST_LENGTH"] if config["MODEL_TYPE"].name == "SEQUENTIAL" else None
    write_dataset(export, events, users, items, length)
    init_seed(config["seed"], config["reproducibility"])
    training = data_preparation(config, create_dataset(config))[0]
    init_seed(config["seed"], config["reproducibility"])
    dataset = training._dataset
    model = get_model(config["model"])(config, dataset).to(config["device"])

    def numbered(field: str, ids: pd.Index) -> pd.Series:
        return pd.Series([dataset.field2token_id[field].get(str(place), 0) for place in range(len(ids))], ids)

    recommender = Recommender(
        model, numbered("user_id", users), numbered("item_id", items), dataset.get_item_feature(), length
    )
    trainer = get_trainer(config["MODEL_TYPE"], config["model"])(config, model)
    trainer._valid_epoch = partial(validate, trainer, recommender, export)
    _, scores = trainer.fit(training, not is_refit and len(export.table("validation_queries")) > 0)
    # RecBole's own loading fails since torch 2.6. The file is the one that it has just written.
    best = torch.load(trainer.saved_model_file, weights_only=False)
    model.load_state_dict(best["state_dict"])
    model.load_other_parameter(best.get("other_parameter"))
    print(f"RecBole's best validation scores: {json.dumps(scores, default=float)}", flush=True)
    if not length:
        (folder / NEEDS_KNOWN_USER).touch()
    (folder / EPOCHS).write_text(str(best["epoch"] + 1))
    torch.save(vars(recommender), folder / SAVED, pickle_module=cloudpickle, pickle_protocol=4)


def load_recommender(folder: Path) -> Recommender:
    """Load a fit. One from a GPU moves to the CPU if this machine has no card."""
    if torch.cuda.is_available():
        return Recommender(**torch.load(folder / SAVED, weights_only=False))
    recommender = Recommender(**torch.load(folder / SAVED, map_location="cpu", weights_only=False))
    for module in recommender.model.modules():  # RecBole's models and layers remember where to put new tensors
        if "device" in vars(module):
            module.device = torch.device("cpu")
    return recommender


def predict(folder: Path, queries: Path, out: Path) -> None:
    """Write each query's candidates, or its best items. Seen items stay in, since a spared target is one."""
    recommender = load_recommender(folder)
    export, items = Export(queries.parent), recommender.items.index
    seen, candidates = (export.items_by_query(name, items) for name in ("test_seen", "test_candidates"))
    listed = max([LISTED, *export.study["measures"]["cutoffs"]])
    shuffled = np.random.default_rng(0).permutation(len(items))  # so that a tie is cut by chance, and not by id
    asked = export.table(queries.stem)
    lists = []
    for query, scores in zip(asked["query"], recommender.scores(asked), strict=True):
        if (own := candidates.get(query)) is None:
            reach = min(listed + len(seen.get(query, ())), len(items))
            last = np.partition(scores, -reach)[-reach]
            own = np.append(np.flatnonzero(scores > last), shuffled[scores[shuffled] == last])[: reach + MOST_TIED]
        lists.append(pd.DataFrame({"query": query, "item": items[own], "score": scores[own]}))
    pd.concat(lists).to_csv(out, index=False)


def take_card(turn: int) -> None:
    """Leave only one of the visible cards visible, so that the workers of a machine each have their own."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(torch.cuda.device_count()))))
    cards = visible.split(",")
    os.environ["CUDA_VISIBLE_DEVICES"] = cards[turn % len(cards)]


def main() -> None:
    step, card, *given = sys.argv[1:]
    del sys.argv[1:]  # RecBole would read them as its own
    take_card(int(card))
    # RecBole still uses these names, which NumPy 2 has dropped.
    vars(np).update(float_=np.float64, complex_=np.complex128, unicode_=np.str_)
    # Its graph models fill their matrices by a private method that SciPy 1.13 has dropped.
    if not hasattr(dok_matrix, "_update"):
        dok_matrix._update = lambda matrix, entries: matrix._dict.update(entries)
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    if step == "predict":
        predict(*map(Path, given))
        return
    split, seed, folder, first_fit, name, options = given
    with tempfile.TemporaryDirectory(dir=Path(folder).parent, ignore_cleanup_errors=True) as aside:
        os.chdir(aside)  # RecBole writes its logs and checkpoints where it stands
        train(Path(split), seed, Path(folder), Path(first_fit), name, options)


if __name__ == "__main__":
    main()
