"""Formats 1 and 2, brought up to date as they are read.

They kept as text what later formats keep as data, so this is the one place where code reads the kit's own prose.
"""

import json
import re
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import pandas as pd

from receval_nb.common.cautions import AT_LIMIT, Caution
from receval_nb.common.references import reference
from receval_nb.datasets.catalog import DEMO, PUBLISHERS
from receval_nb.io.files import FAULTS, inside, read_json
from receval_nb.io.ids import TEXT
from receval_nb.protocols.interface import ModelInfo
from receval_nb.results.run import Run

_ADVICE = r" (?<=\. )(?=(?:Add|Check|Compare|Keep|Set|If it does|If that is right|If they are not|To use them)\b)"
#: Each built-in class of those formats: its key, its published name, and its references.
_BUILT_IN = {
    "Random": ("random", "Random"),
    "Constant": ("constant", "Constant"),
    "Popularity": ("popularity", "Popularity"),
    "ClickPopularity": ("popularity", "Popularity"),
    "RecentPopularity": ("recent_popularity", "Recent popularity"),
    "OwnHistory": ("own_history", "Own history"),
    "Friends": ("friends", "Friends"),
    "Logistic": ("logistic", "Logistic"),
    "Markov": ("markov", "Markov"),
    "SequentialRules": ("sequential_rules", "Sequential rules (variant)", "ludewig2018"),
    "ItemKNN": ("item_knn", "ItemKNN"),
    "SessionKNN": ("session_knn", "SessionKNN", "ludewig2018"),
    "SVD": ("svd", "SVD"),
    "EASE": ("ease", "EASE", "steck2019"),
    "BPR": ("bpr", "BPR", "rendle2009"),
    "FPMC": ("fpmc", "FPMC", "rendle2010"),
    "GRU4Rec": ("gru4rec", "GRU4Rec", "hidasi2016"),
    "SASRec": ("sasrec", "SASRec", "kang2018"),
    "ClickSASRec": ("sasrec", "SASRec", "kang2018"),
    "CosineSASRec": ("cosine_sasrec", "Cosine SASRec", "kang2018", "chen2024"),
    "BERT4Rec": ("bert4rec", "BERT4Rec", "sun2019"),
    "HSTU": ("hstu", "HSTU", "zhai2024"),
    "TiSASRec": ("tisasrec", "TiSASRec", "li2020"),
    "DiffNet": ("diffnet", "DiffNet", "wu2019"),
    "STENReconstruction": ("sten", "STEN", "li2021"),
    "DIN": ("din", "DIN", "zhou2018"),
    "DIEN": ("dien", "DIEN", "zhou2019"),
    "BST": ("bst", "BST", "chen2019"),
    "DMIN": ("dmin", "DMIN", "xiao2020"),
}
#: Those formats stored no sentence on a model. Here each follows "It is".
_SUMMARIES = {
    "random": "a random order",
    "constant": "the training click rate, for every row",
    "popularity": "a score from how often an item was chosen in training",
    "recent_popularity": "a count of an item's earlier events, in which the newer ones weigh more",
    "own_history": "a count of the user's own earlier choices",
    "friends": "a count of the friends' earlier choices",
    "logistic": "a logistic regression on counts from the user's history",
    "markov": "a count of what directly followed the user's last item",
    "sequential_rules": "a count of what came soon after the user's last items",
    "item_knn": "a sum of an item's similarity to the user's items",
    "session_knn": "a vote of the users with the most similar histories",
    "svd": "a projection of the history on the leading singular vectors",
    "ease": "a ridge regression of each item on the others",
    "bpr": "a vector for each user and each item",
    "fpmc": "a user's taste plus a transition from the last item",
    "gru4rec": "a recurrent network over the history",
    "sasrec": "causal self-attention over the history",
    "cosine_sasrec": "SASRec with cosine scores",
    "bert4rec": "attention in both directions, trained to fill in masked items",
    "hstu": "gated attention over the history",
    "tisasrec": "SASRec with the time intervals between events",
    "diffnet": "a spread of users' tastes over the friend graph",
    "sten": "attention over friends' recent events and the user's own",
    "din": "attention from the target to the history",
    "dien": "two recurrent networks, the second steered by attention to the target",
    "bst": "one Transformer block over the history and the target",
    "dmin": "self-attention in which each head stands for one interest",
}
#: A user's class may have a built-in's name. Of those that are cited, each of ours has one of these options.
_OUR_OPTIONS = {"most_items", "fading", "sample", "rate_drop"}
_STRONG = {"sequential_rules", "session_knn", "ease", "logistic"}
_SEARCHABLE = {"sequential_rules", "session_knn", "ease", "item_knn", "svd", "recent_popularity"}
_ENCODINGS = {"rope": "su2021", "cope": "golovneva2024", "cape": "yuan2025"}


def current_outcomes(manifest: dict[str, Any]) -> dict[str, Any]:
    """Return an `outcomes.json` in the current format. It keeps its format number."""
    if manifest["format"] > 2:
        return manifest
    origin = manifest["study"]["origin"]
    publisher = next((name for name, each in PUBLISHERS.items() if each.credit == origin["credit"]), "")
    is_demo = publisher == "movielens" and not any(source.get("md5") for source in origin["sources"])
    origin["publisher"] = DEMO if is_demo else publisher
    origin["warnings"] = [_caution(warning).record for warning in origin["warnings"]]
    for labels in manifest["runs"].values():
        labels |= _model_labels(labels["description"])
    return manifest


def _caution(warning: str) -> Caution:
    fact, *advice = re.split(_ADVICE, warning, maxsplit=1)
    return Caution(fact, "".join(advice), "data")


def _model_labels(description: str) -> dict[str, Any]:
    settings = dict(re.findall(r"[( ](\w+)='?([^,()']*)", description))
    key, name, *cited = _BUILT_IN.get(description.partition("(")[0], ("", ""))
    if cited and not _OUR_OPTIONS & set(settings):
        key, name, cited = "", "", []
    if key == "ease" and float(settings["recency"]) < 1:
        name = "EASE (variant)"
    cited += [source for encoding, source in _ENCODINGS.items() if key and settings.get("encoding") == encoding]
    info = ModelInfo(name, reference(*cited), key and f"It is {_SUMMARIES[key]}.", is_strong_baseline=key in _STRONG)
    searchable = key in _SEARCHABLE or "rate_drop" in settings
    labels = {"key": key, "settings": settings, "info": asdict(info), "tried": [], "searchable": searchable}
    return labels | {"is_outside": not description.endswith(")")}  # then it is a file's name


def current_runs(runs: list[Run], folder: Path, stored_format: int) -> list[Run]:
    """Return the runs with the trainer's warning as a caution, and with the provenance that format 1 kept apart."""
    if stored_format > 2:
        return runs
    runs = [replace(run, warnings=tuple(_training_caution(each, run) for each in run.warnings)) for run in runs]
    if stored_format == 2:
        return runs
    try:
        stored = read_json(folder.parents[1] / "results.json")["provenance"]
        known = {key: stored[key] for key in ("versions", "scoring_code", "model_code")}
    except (*FAULTS, IndexError):
        return runs
    return [replace(run, provenance=known) for run in runs]


def _training_caution(warning: str, run: Run) -> Caution:
    """Under a falling rate, "still improving" was a guess from the curve's shape."""
    if "while still improving" not in warning:
        return Caution(str(warning))
    return Caution(str(warning), question="training", kind="" if run.settings.get("anneal") == "True" else AT_LIMIT)


def current_request(stored: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Return a `results.json` with what was asked of the report, which was not all stored as such."""
    if stored["format"] > 2:
        return stored
    analyses = stored["analyses"]

    def argument(analysis: str, name: str) -> str:
        return analyses[analysis]["arguments"][name] if analysis in analyses else ""

    asked = {
        "focus": {
            "model": argument("rivals", "baseline") or argument("ablations", "baseline"),
            "variants": analyses["ablations"]["only"][1:] if "ablations" in analyses else [],
        },
        "grid": {"reference": argument("grid_effects", "reference"), "focus": argument("grid_best", "column")},
        "groupings": [name.removeprefix("by ") for name in analyses if name.startswith("by ")],
    }
    if "alternative" in stored:
        asked["alternative"] = {"own_name": "this protocol", "text": ""} | stored["alternative"]
    if "tuning" in stored:
        asked["tuning"] = {"heirs": {}, "rows": _trials(stored, folder)} | stored["tuning"]
    return stored | asked


def _trials(stored: dict[str, Any], folder: Path) -> list[dict[str, Any]]:
    file = next((name for name in stored["files"] if re.fullmatch(r"tables/tuning(\.receval\d*)?\.csv", name)), "")
    table = pd.read_csv(
        inside(folder, file), dtype={"model": TEXT}, keep_default_na=False, na_values={"validation": ""}
    )
    # A name that a spreadsheet would run as a formula was written with an apostrophe in front.
    models = [name if name in stored["tuning"]["chosen"] else name[1:] for name in table["model"]]
    return table.assign(model=models, options=table["options"].map(json.loads)).to_dict("records")
