"""The check that a program answers a few queries alone as it does among all others."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from receval_nb.io.table_spec import described
from receval_nb.predictions.prediction_files import read_predictions
from receval_nb.predictions.truth import Truth

#: As a share of the range of scores. Products round differently with the size of a batch.
_ROUNDING = 0.01


def answered(answers: pd.Series) -> set[str]:
    """Return the queries that have any answer."""
    return set(answers.index.unique(0))


def are_same_answers(first: pd.Series, second: pd.Series, task: str) -> bool:
    """Whether two results of `read_answers` agree, but for rounding."""
    if first.name != second.name or answered(first) != answered(second):
        return False
    both = pd.concat({"first": first, "second": second}, axis=1)
    if task == "click":
        lowest, highest = both.min(axis=None), both.max(axis=None)
    else:
        both = both.fillna(both.groupby(level=0).transform("min"))  # what a list lacks lies under its last item
        lowest, highest = (both.groupby(level=0).transform(end).agg(end, axis=1) for end in ("min", "max"))
    # Rounding can swap two neighbours in a list of ranks.
    allowed = 1 if first.name == "rank" else _ROUNDING * (highest - lowest) + 1e-6 * abs(highest)
    return bool(((both["first"] - both["second"]).abs() <= allowed).all())


def read_answers(file: Path, truth: Truth, asked: pd.DataFrame, reading: Mapping[str, Any]) -> pd.Series:
    """Return the scores, or the negated ranks, by query and item, for the `asked` queries."""
    given = described(file, encoding=reading.get("encoding"))
    table = read_predictions(given, truth, has_codes=reading.get("codes") is not None)
    key, kind = "query" if "query" in table else "user", "score" if "score" in table else "rank"
    rows = pd.DataFrame({key: table.text(key), "item": table.text("item") if "item" in table else ""})
    rows[kind] = table.numbers(kind) * (1.0 if kind == "score" else -1.0)
    return rows[rows[key].isin(asked[key])].groupby([key, "item"])[kind].max()
