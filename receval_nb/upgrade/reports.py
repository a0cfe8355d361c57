"""Reports of earlier formats, brought up to date as they are read.

Formats 1 to 3 kept as text or as names what is now kept as data. So this is the one place where code reads the kit's
own prose.
"""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd

from receval_nb.common.cautions import AT_LIMIT, Caution
from receval_nb.common.references import reference
from receval_nb.datasets.catalog import DEMO, PUBLISHERS
from receval_nb.io.files import FAULTS, inside, read_json
from receval_nb.io.ids import TEXT
from receval_nb.protocols.interface import ModelInfo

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


#: The sections of earlier pages that are not kept as they were, since today's page draws them under another id.
REDRAWN_SECTIONS = ("alternative",)
#: The sections of earlier pages that the kit cannot draw from the outcomes, and that hold no ids.
SECTIONS_WITHOUT_IDS = ("shortcuts", "positions")
_FAMILIES_OF_FORMAT_1 = {"ranking": ("recall", "ndcg", "mrr"), "click": ("auc", "gauc", "logloss")}
_LATER_BUILT_IN = {"content_rules", "bsarec"}


def has_ids(stored: Mapping[str, Any]) -> bool:
    """Whether the folder of a `results.json` may hold ids. Before format 4, a report on one dataset always did."""
    return bool(stored) and stored.get("ids", "across" not in stored)


def own_warnings(stored: Mapping[str, Any]) -> Sequence[str]:
    """Return the warnings of a `results.json` that stand beside its checklist. Without a checklist, all do."""
    return stored.get("own_warnings", stored["warnings"])


def checklist(stored: Mapping[str, Any]) -> Sequence[Mapping[str, str]]:
    return stored.get("checklist", ())


def version_of_test(stored: Mapping[str, Any]) -> int:
    return stored.get("test", 1)


def current_study(study: Mapping[str, Any]) -> dict[str, Any]:
    """Return the stored description of a split, from a report, an export or a history, with all of today's keys."""
    families = _FAMILIES_OF_FORMAT_1[study["measures"]["task"]]
    return {"audit": (), "summary": (), "funnel": (), **study, "measures": {"families": families, **study["measures"]}}


def current_outcomes(manifest: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Return the `outcomes.json` of this folder in the current format. It keeps its format number."""
    if manifest["format"] < 4:
        manifest = _outcomes_of_format_4(manifest, folder)
    tuning = manifest["tuning"] and {"cheap": (), "sampled_users": 0, "sampled_queries": 0, **manifest["tuning"]}
    return manifest | {"study": current_study(manifest["study"]), "tuning": tuning}


def _outcomes_of_format_4(manifest: dict[str, Any], folder: Path) -> dict[str, Any]:
    try:
        report = current_report(read_json(folder.parents[1] / "results.json"))
    except (*FAULTS, IndexError):  # outcomes that were copied out of their report
        report = {"focus": {"model": "", "variants": []}, "grid": {}, "analyses": {}, "provenance": {}}
    if manifest["format"] < 3:
        _add_labels(manifest)
    manifest.setdefault("failures", [])
    _declare_variants(manifest, **report["focus"])
    for labels in manifest["runs"].values():
        is_ours = labels["key"] in {*_SUMMARIES, *_LATER_BUILT_IN} and not labels["is_outside"]
        labels["is_built_in"] = is_ours and bool(labels["info"]["name"])
        if manifest["format"] == 1 and report["provenance"]:
            labels["provenance"] = {
                key: report["provenance"][key] for key in ("versions", "scoring_code", "model_code")
            }
    is_main = folder.name == "main"
    return manifest | {
        "focus": report["focus"]["model"] or (report["grid"]["focus"] if report["grid"].get("named") else ""),
        "tuning": _tuning(report, folder.parents[1]) if is_main and "tuning" in report else None,
        "checks": _checks(report) if is_main else {},
        "unsuited": {},
    }


def _declare_variants(manifest: dict[str, Any], model: str, variants: Sequence[str]) -> None:
    """A name made an ablation, as did a place in the model's grid. The focus's own are as its report listed them."""
    names = [labels["model"] for labels in manifest["runs"].values()]
    for labels in [*manifest["runs"].values(), *manifest["failures"]]:
        name = labels["model"]
        bases = [base for base in names if re.match(rf"{re.escape(base)}[ (\[{{]", name)]
        bases += [base for base in names if name in manifest["cells"] and labels.get("key") == base]
        if name in variants:
            labels["variant_of"] = model
        else:
            declared = [labels["variant_of"]] if labels.get("variant_of") else bases
            labels["variant_of"] = next((base for base in declared if base != model or name not in names), "")


def _checks(report: Mapping[str, Any]) -> dict[str, Any]:
    """Each check's outcomes were named by a stored call, beside the study's own."""
    checks: dict[str, Any] = {}
    for name in ("robustness", "placebos", "convergence", "periods"):
        if name in report["analyses"] or f"untried_{name}" in report:
            (places,) = report["analyses"][name]["of"].values() if name in report["analyses"] else [{}]
            others = list(places.items())[name != "convergence" :]
            checks[name] = {
                "results": {label: Path(place).name for label, place in others},
                "skipped": report.get(f"untried_{name}", {}),
                "shares_user_ids": report.get("ids", True),
            }
    if "alternative" in report:
        place = Path(report["analyses"]["alternative_summary"]["of"]["outcomes"]).name
        checks.setdefault("robustness", {"results": {}, "skipped": {}})["results"][report["alternative"]["name"]] = (
            place
        )
    return checks


def _add_labels(manifest: dict[str, Any]) -> None:
    origin = manifest["study"]["origin"]
    publisher = next((name for name, each in PUBLISHERS.items() if each.credit == origin["credit"]), "")
    is_demo = publisher == "movielens" and not any(source.get("md5") for source in origin["sources"])
    origin["publisher"] = DEMO if is_demo else publisher
    origin["warnings"] = [_caution(warning).record for warning in origin["warnings"]]
    for labels in manifest["runs"].values():
        labels |= _model_labels(labels["description"])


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


def run_warnings(warnings: tuple[str, ...], labels: Mapping[str, Any], stored_format: int) -> tuple[str, ...]:
    """Return a run's warnings as cautions. Under a falling rate, "still improving" was a guess from the curve."""
    if stored_format > 2:
        return warnings
    kind = "" if labels["settings"].get("anneal") == "True" else AT_LIMIT
    return tuple(
        Caution(str(each), question="training", kind=kind) if "while still improving" in each else Caution(str(each))
        for each in warnings
    )


def user_ids(stored: pd.Index, catalogue: pd.Index, stored_format: int) -> pd.Index:
    """Return the users' ids in `ids.parquet`. Up to format 4, it listed the items' ids too."""
    return stored if stored_format > 4 else stored[stored.duplicated() | ~stored.isin(catalogue)]


def changed_analyses(stored: Mapping[str, Any]) -> set[str] | None:
    """Return the analyses of a `results.json` that are now computed in another way; or None, if all of them are.

    Test 4 gave the t-test influence values, and followed a leader through other conditions without a correction.
    """
    if version_of_test(stored) < 4:
        return None
    if stored["test"] > 4:
        return set()
    has_focus = "across" in stored or stored["focus"]["model"] or stored["grid"]["focus"]
    return {"t_test"} if has_focus else {"t_test", "robustness_claims", "periods"}


def current_report(stored: dict[str, Any]) -> dict[str, Any]:
    """Return a `results.json` with all that was asked of the report, which was not always stored as such."""
    if stored["format"] > 3:
        return stored
    analyses = stored["analyses"]

    def argument(analysis: str, name: str) -> Any:
        return analyses[analysis]["arguments"][name] if analysis in analyses else ""

    keys = {name.removeprefix("by "): argument(name, "key") for name in analyses if name.startswith("by ")}
    remark = stored.get("alternative", {}).get("text")
    asked: dict[str, Any] = {
        "groupings": {name: key for name, key in keys.items() if name in stored.get("groupings", keys)},
        "departures": [*stored.get("departures", ()), *([remark] if remark else [])],
        "margin": _usable_margin(stored),
    }
    if stored["format"] < 3:
        asked["focus"] = {
            "model": argument("rivals", "baseline") or argument("ablations", "baseline"),
            "variants": analyses["ablations"]["only"][1:] if "ablations" in analyses else [],
        }
        asked["grid"] = {"reference": argument("grid_effects", "reference"), "focus": argument("grid_best", "column")}
    return {"power_baseline": "", "published": {}, "published_text": ""} | stored | asked


def _usable_margin(stored: Mapping[str, Any]) -> Any:
    """A margin counted only under the exact name of a reported metric."""
    margin, reported = stored["margin"], {row["metric"] for row in stored["summary"]}
    return {name: margin[name] for name in margin if name in reported} if isinstance(margin, dict) else margin


def _tuning(report: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    rows = {} if "rows" in report["tuning"] else {"rows": _trials(report, folder)}
    return {"heirs": {}, "defaults": {}} | rows | report["tuning"]


def _trials(stored: Mapping[str, Any], folder: Path) -> list[dict[str, Any]]:
    file = next((name for name in stored["files"] if re.fullmatch(r"tables/tuning(\.receval\d*)?\.csv", name)), "")
    table = pd.read_csv(
        inside(folder, file), dtype={"model": TEXT}, keep_default_na=False, na_values={"validation": ""}
    )
    # A name that a spreadsheet would run as a formula was written with an apostrophe in front.
    models = [name if name in stored["tuning"]["chosen"] else name[1:] for name in table["model"]]
    return table.assign(model=models, options=table["options"].map(json.loads)).to_dict("records")
