"""Whether a paper's row of ranking metrics can come from any list of ranks."""

import math
import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from receval_nb.common.errors import InputError, examples
from receval_nb.io.formats import Tabular, read_table
from receval_nb.io.table import InputTable
from receval_nb.io.table_spec import described

ASSUMPTION = (
    "With one target for each query, Recall, HR, NDCG and MRR are weighted sums of the shares of targets at each rank. "
    "A row is possible if some shares give all its values, to within their rounding."
)
_FAMILIES = {"recall": "r|rec|recall|h|hr|hits?|hit ?ra(te|tio)", "ndcg": "n|ndcg", "mrr": "m|mrr"}
_DEEPEST = 100_000
#: A number, after any markup and before any mark or spread. A sign makes it a change, and no score.
_CELL = re.compile(r"(?:[\s*_$({]|\\[a-z]+)*(?P<sign>[-+−]?)(?P<whole>\d*)(?:[.,](?P<digits>\d+))?(?P<rest>.*)", re.S)
_EMPTY = r"(?i)[\s\-–—/]*|n/?\.?a\.?|nan|none|oom"

#: A metric's family and its cut-off, which is infinite if it has none.
Metric = tuple[str, float]


class Value(NamedTuple):
    number: float
    digits: int
    is_percentage: bool


def check_table(table: Tabular) -> pd.DataFrame:
    """Check each row of a paper's table: can any ranks give all its values?

    It assumes one target for each query, as under leave-one-out. The check holds for means over seeds too. It says
    nothing of why a row fails.

    Parameters
    ----------
    table
        A file or a frame, with a row for each model and columns such as `Recall@10`, `HR@5`, `NDCG@10` and `MRR@20`.
        Values may be fractions or percentages, and their digits give their rounding. Other columns are ignored.

    Returns
    -------
    DataFrame
        The other columns; is_possible; and error, the least miss that any ranks leave in some metric, as a fraction.

    Examples
    --------
    >>> check_table(pd.DataFrame({"model": ["a", "b"], "HR@1": [0.25, 0.25], "NDCG@1": [0.25, 0.35]})).round(3)
      model  is_possible  error
    0     a         True   0.00
    1     b        False   0.05
    """
    read = read_table(described(table), {})
    metrics = {name: metric for name in read.header if (metric := _metric(name))}
    if len(metrics) < 2:
        raise InputError(
            f"{read.name} needs two or more columns like Recall@10, NDCG@10 or MRR@20, and has "
            f"{examples(read.header)}. Give it one line of headings, and a row for each model and dataset."
        )
    if len(set(metrics.values())) < sum(bool(_metric(re.sub(r"\.\d+$", "", name))) for name in read.header):
        raise InputError(f"{read.name} has one metric in several columns. Give each dataset rows of its own.")
    columns = {metric: _values(read, name) for name, metric in metrics.items()}
    has_large = any(each and each.number > 1 and not each.is_percentage for own in columns.values() for each in own)
    checked = _checked(columns, dict.fromkeys(columns, has_large))
    by_column = {metric: any(each and each.number > 1 for each in own) for metric, own in columns.items()}
    if has_large and _checked(columns, by_column)["is_possible"].sum() > checked["is_possible"].sum():
        raise InputError(
            f"{read.name} seems to mix fractions and percentages. Add % to the heading of each percentage."
        )
    return read.others.drop(columns=list(metrics)).reset_index(drop=True).assign(**checked)


def is_possible(scores: Mapping[str, float]) -> bool:
    """Whether one model's published scores pass the check. Metrics that it does not cover are ignored."""
    row = {metric: _value(repr(float(score)), "") for name, score in scores.items() if (metric := _metric(name))}
    digits = max((each.digits for each in row.values() if each), default=0)
    return _solved({metric: (each.number, 0.5 * 10.0**-digits) for metric, each in row.items() if each})[0]


def _metric(heading: str) -> Metric | None:
    name = re.sub(r"[%↑*()\[\]]", "", heading).strip().lower()
    for family, spellings in _FAMILIES.items():
        if found := re.fullmatch(rf"(?:{spellings})[\s@_-]*(?:at[\s_]*)?(?P<k>[1-9]\d*)", name):
            if int(found["k"]) > _DEEPEST:
                raise InputError(f"The cut-off of {heading} is over {_DEEPEST:,}. Remove that column.")
            return family, int(found["k"])
    return ("mrr", math.inf) if name == "mrr" else None


def _values(table: InputTable, heading: str) -> list[Value | None]:
    column = table.other(heading, "score")
    cells = column.text("score").str.normalize("NFKC")
    values = [_value(cell, heading) for cell in cells]
    is_change = cells.str.match(r"[\s*_$({]*[-+−]\s*[\d.]")
    is_odd = np.array([each is None for each in values]) & ~cells.str.fullmatch(_EMPTY) & ~is_change
    column.refuse(is_odd, "score", f"{heading} is no score", "Write a number, or leave the cell empty.")
    return values


def _value(cell: str, heading: str) -> Value | None:
    if re.fullmatch(r"[\d.]+[eE]-\d+", cell):
        cell = np.format_float_positional(float(cell))
    found = _CELL.fullmatch(cell)
    if not found or found["sign"] or not (found["whole"] or found["digits"]) or re.match(r"[.,]\d", found["rest"]):
        return None
    digits = found["digits"] or ""
    return Value(float(f"0{found['whole']}.{digits}"), len(digits), "%" in cell + heading)


def _checked(columns: Mapping[Metric, list[Value | None]], in_percent: Mapping[Metric, bool]) -> pd.DataFrame:
    def scaled(metric: Metric, value: Value) -> tuple[float, int]:
        is_percentage = value.is_percentage or in_percent[metric]
        return value.number / 100**is_percentage, value.digits + 2 * is_percentage

    cells = {metric: [each and scaled(metric, each) for each in own] for metric, own in columns.items()}
    most = {metric: max((each[1] for each in own if each), default=0) for metric, own in cells.items()}
    rows = []
    for entries in zip(*cells.values(), strict=True):
        row = {metric: entry for metric, entry in zip(cells, entries, strict=True) if entry}
        # Spreadsheets and floats drop a last zero. A cell had as many digits as both its row and its column show.
        in_row = max((digits for _, digits in row.values()), default=0)
        rows.append(_solved({each: (row[each][0], 0.5 * 10.0 ** -min(in_row, most[each])) for each in row}))
    return pd.DataFrame(rows, columns=["is_possible", "error"])


def _solved(row: Mapping[Metric, tuple[float, float]]) -> tuple[bool, float]:
    """Given each metric's value and rounding, return whether some ranks fit, and the least error that any leave."""
    from scipy.optimize import linprog  # slow to import

    if not row:
        return True, 0.0
    # One rank past the deepest cut-off, mixed with ranks at infinity, stands for all later ones.
    ranks = np.arange(1, max((k for _, k in row if k < math.inf), default=0) + 2)
    gains = {"recall": np.ones(len(ranks)), "ndcg": 1 / np.log2(1 + ranks), "mrr": 1 / ranks}
    weights = np.array([gains[family] * (ranks <= k) for family, k in row])
    # The solver's tolerance is absolute, so the sums are taken in millionths.
    values, rounding = 1e6 * np.array(list(row.values())).T

    def least_miss(allowed: np.ndarray) -> float:
        misses = np.column_stack([np.vstack([weights, -weights]), -np.ones(2 * len(row))])
        limits = np.vstack([misses, np.append(np.ones(len(ranks)), 0)])
        bounds = np.concatenate([values + allowed, allowed - values, [1e6]])
        return linprog(np.append(np.zeros(len(ranks)), 1), limits, bounds).fun / 1e6

    return bool(least_miss(rounding) < 1e-11), least_miss(0 * rounding)
