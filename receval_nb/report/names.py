"""What a page calls things. Models have their published names there, and their keys in files."""

import re
from collections.abc import Iterable

from receval_nb.common.words import listing, several
from receval_nb.metrics.records import label
from receval_nb.results import Results

_MODELS = {
    "random": "Random",
    "constant": "Constant",
    "popularity": "Popularity",
    "recent_popularity": "Recent popularity",
    "own_history": "Own history",
    "friends": "Friends",
    "logistic": "Logistic",
    "markov": "Markov",
    "sequential_rules": "Sequential rules",
    "item_knn": "ItemKNN",
    "session_knn": "SessionKNN",
    "cosine_sasrec": "Cosine SASRec",
}
_MODELS |= {name.lower(): name for name in ("SVD", "EASE", "BPR", "FPMC", "GRU4Rec", "SASRec", "BERT4Rec", "HSTU")}
_MODELS |= {name.lower(): name for name in ("TiSASRec", "DiffNet", "STEN", "DIN", "DIEN", "BST", "DMIN")}
ENCODINGS = {"none": "no encoding", "naive": "learned position", "rope": "RoPE", "cope": "CoPE", "cape": "CAPE"}


def published_name(key: str) -> str:
    """
    >>> [published_name(key) for key in ("gru4rec", "sten without graph", "svd(factors=8)", "svd2", "my sten")]
    ['GRU4Rec', 'STEN without graph', 'SVD(factors=8)', 'svd2', 'my sten']
    """
    first = re.split(r"[ (\[{]", key)[0]
    return _MODELS.get(first, first) + key[len(first) :]


def name_of(results: Results, model: str) -> str:
    """Two models never share a name: where they would, each keeps its key."""
    name = _name(results, model)
    return model if any(other != model and _name(results, other) == name for other in results.models) else name


def names_of(results: Results, models: Iterable[str]) -> str:
    return several((name_of(results, model) for model in models), "model")


def _name(results: Results, model: str) -> str:
    if model not in results.cells:
        return published_name(model)
    row, column = results.cells[model]
    return f"{row_name(results, row)} + {column_name(column)}"


def is_of_encodings(results: Results) -> bool:
    """Whether a grid's columns are position encodings."""
    return any(column in ENCODINGS for _, column in results.cells.values())


def row_word(results: Results) -> str:
    return "backbone" if is_of_encodings(results) else "row"


def column_name(column: str) -> str:
    return ENCODINGS.get(column) or published_name(column)


def row_name(results: Results, row: str) -> str:
    """A row that is one option's value, such as `blocks=2`, is named after its network too."""
    if not re.fullmatch(r"\w+=\S+", row):
        return published_name(row)
    model = next(model for model, cell in results.cells.items() if cell[0] == row)
    network = results.of(model)[0].description.partition("(")[0]
    return f"{network.replace('CosineSASRec', _MODELS['cosine_sasrec'])} ({row})".lstrip()


def metric_name(results: Results, metric: str) -> str:
    name = ("sampled " if results.study.sampled else "") + label(metric)
    return f"{name} (time known)" if results.study.knows_target_time else name


def titled(results: Results, model: str) -> str:
    return name_of(results, model) + (" (a reconstruction)" if results.of(model)[0].reconstruction else "")


def reconstructions(results: Results, models: Iterable[str]) -> str:
    """The end of a caption, so that a table says so wherever it is pasted."""
    rebuilt = [model for model in dict.fromkeys(models) if results.of(model)[0].reconstruction]
    names = [
        row_name(results, results.cells[model][0]) if model in results.cells else name_of(results, model)
        for model in rebuilt
    ]
    names = list(dict.fromkeys(names))
    if len(names) > 2 and all(name.startswith(names[0]) for name in names):
        names = [names[0], "its variants"]
    said = "is a reconstruction" if len(names) == 1 else "are reconstructions"
    return f" {listing(names)} {said}, not the authors' own code." if names else ""
