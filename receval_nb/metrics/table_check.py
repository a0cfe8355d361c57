"""Whether a paper's row of ranking metrics can come from any list of ranks."""

import math
import warnings
from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd

from receval_nb.common.errors import DataWarning, InputError, examples
from receval_nb.io.formats import Tabular
from receval_nb.io.pasted_tables import read_grids
from receval_nb.metrics.table_cells import (
    Metric,
    Value,
    is_change,
    is_missing_score,
    names_a_metric,
    read_score,
    split_heading,
)
from receval_nb.metrics.table_layout import Row, panels_in

ASSUMPTION = (
    "With one target for each query, Recall, HR, NDCG and MRR are weighted sums of the shares of targets at each rank. "
    "A row is possible if some shares give all its values, to within their rounding."
)

#: One row's scores.
Scores = dict[Metric, Value]


def check_table(table: Tabular) -> pd.DataFrame:
    """Check each row of a paper's table: can any ranks give all its values?

    It assumes one target for each query, as under leave-one-out. The check holds for means over seeds too. It says
    nothing of why a row fails. A warning names the metrics that it does not cover, and the rows and columns of gains.

    Parameters
    ----------
    table
        A file, a frame, or the table's text as you pasted it: LaTeX, Markdown, or cells between tabs or commas.
        Metrics such as `Recall@10`, `HR@5`, `NDCG@10` and `MRR@20` head its columns or its rows, and several datasets
        may lie side by side. Values may be fractions or percentages, and their digits give their rounding.

    Returns
    -------
    DataFrame
        A row for each model and dataset, with the table's other columns as text; is_possible; and error, the least
        miss that any ranks leave in some metric, as a fraction. Both are missing for a row with fewer than two scores,
        which cannot be checked.

    Examples
    --------
    >>> check_table(pd.DataFrame({"model": ["a", "b"], "HR@1": [0.25, 0.25], "NDCG@1": [0.25, 0.35]})).round(3)
      model  is_possible  error
    0     a         True   0.00
    1     b        False   0.05
    """
    name, grids = read_grids(table, lambda cell: names_a_metric(cell) or split_heading(cell) is not None)
    by_grid = [panels_in(grid, name) for grid in grids]
    panels = [panel for own in by_grid for panel in own]
    if not any(panel.rows for panel in panels):
        start = next((row for grid in grids for row in grid if any(row)), [])
        raise InputError(
            f"{name} needs two or more columns like Recall@10, NDCG@10 or MRR@20 for one dataset, and a row of scores "
            f"under them. It starts with {examples(start, 12) or 'nothing'}. Write each metric with its cut-off."
        )
    left_out = [f"table {number}" for number, own in enumerate(by_grid, 1) if not own]
    labels, verdicts = [], []
    for panel in panels:
        labels += [row.labels for row in panel.rows]
        verdicts += _verdicts([_scores(row, name) for row in panel.rows], name)
        left_out += panel.left_out
        left_out += [cell.text for row in panel.rows for cell in row.cells.values() if is_change(cell.text)]
    if left_out:
        message = f"Not checked, since they are gains or other metrics: {examples(dict.fromkeys(left_out), 20)}."
        warnings.warn(message, DataWarning, stacklevel=2)
    checked = pd.DataFrame(verdicts, columns=["is_possible", "error"]).astype({"is_possible": "boolean"})
    return pd.DataFrame(labels).fillna("").assign(**checked)


def is_possible(scores: Mapping[str, float]) -> bool:
    """Whether one model's published scores pass the check. Metrics that it does not cover are ignored."""
    row = {}
    for name, score in scores.items():
        found, value = split_heading(name), read_score(repr(float(score)))
        if found and value and found[0][0] != "precision":
            row[found[0]] = value
    digits = max((value.digits for value in row.values()), default=0)
    return _fit_ranks({metric: (value.number, 0.5 * 10.0**-digits) for metric, value in row.items()})[0]


def _scores(row: Row, name: str) -> Scores:
    scores = {}
    for metric, (heading, text) in row.cells.items():
        if (value := read_score(text)) and value.number <= 100:
            scores[metric] = value._replace(is_percentage=value.is_percentage or "%" in heading)
        elif not is_missing_score(text) and not is_change(text):
            raise InputError(
                f"{name}: {text!r:.60} under {heading} is no score (in the row {examples(row.labels.values())}). "
                "Write one fraction or percentage, or leave the cell empty."
            )
    return scores


def _verdicts(rows: list[Scores], name: str) -> list[tuple[bool | None, float]]:
    """Check the rows of one panel. If any number without a percent sign is over 1, all are percentages."""
    cells = [(metric, value) for row in rows for metric, value in row.items()]
    if not any(value.number > 1 and not value.is_percentage for _, value in cells):
        return _checked(rows, in_percent=())
    verdicts = _checked(rows, in_percent={metric for metric, _ in cells})
    by_column = _checked(rows, in_percent={metric for metric, value in cells if value.number > 1})
    if sum(bool(passed) for passed, _ in by_column) > sum(bool(passed) for passed, _ in verdicts):
        raise InputError(f"{name} seems to mix fractions and percentages. Add % to the heading of each percentage.")
    return verdicts


def _checked(rows: list[Scores], in_percent: Collection[Metric]) -> list[tuple[bool | None, float]]:
    def as_fraction(metric: Metric, value: Value) -> Value:
        if value.is_percentage or metric in in_percent:
            return Value(value.number / 100, value.digits + 2, False)
        return value

    rows = [{metric: as_fraction(metric, value) for metric, value in row.items()} for row in rows]
    verdicts: list[tuple[bool | None, float]] = []
    for row in rows:
        if len(row) < 2:
            verdicts.append((None, math.nan))
            continue
        # Spreadsheets and floats drop a last zero. A cell had as many digits as both its row and its column show.
        in_row = max(value.digits for value in row.values())
        rounded = {}
        for metric, value in row.items():
            in_column = max(other[metric].digits for other in rows if metric in other)
            rounded[metric] = value.number, 0.5 * 10.0 ** -min(in_row, in_column)
        verdicts.append(_fit_ranks(rounded))
    return verdicts


def _fit_ranks(row: Mapping[Metric, tuple[float, float]]) -> tuple[bool, float]:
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
