"""`Grid`: the comparisons within a grid of models, such as backbones by position encodings."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from receval_nb import stats
from receval_nb.common.arrays import Array
from receval_nb.common.errors import InputError, require_choice
from receval_nb.results.cautions import ENOUGH_USERS
from receval_nb.results.comparisons import (
    Margin,
    Pair,
    compare_pairs,
    contrast,
    has_seeds,
    margin_for,
    metric_and_margin,
    power,
)
from receval_nb.results.outcomes import Outcomes
from receval_nb.results.run import GridCell
from receval_nb.results.slices import Key, in_groups

EVERYONE = "all"


@dataclass(frozen=True, eq=False, repr=False)
class Grid:
    """The comparisons within a grid. Those of one call are one family for Holm's correction."""

    results: Outcomes
    #: The model in each cell.
    models: Mapping[GridCell, str]

    @classmethod
    def of(cls, results: Outcomes) -> "Grid":
        if not results.grid_columns:
            raise InputError("These results hold no whole grid. List one among the models: see docs/click-models.md.")
        return cls(results, {cell: model for model, cell in results.cells.items()})

    def __repr__(self) -> str:
        return f"<Grid: {', '.join(self.rows)} by {', '.join(self.columns)}>"

    @property
    def rows(self) -> list[str]:
        """The rows' names, such as the backbones."""
        return list(dict.fromkeys(row for row, _ in self.models))

    @property
    def columns(self) -> list[str]:
        """The columns' names, such as the encodings."""
        return list(dict.fromkeys(column for _, column in self.models))

    def models_in(self, column: str) -> list[str]:
        return [self.models[row, column] for row in self.rows]

    def usual_reference(self, column: str = "") -> str:
        """Return the column that this one is compared with, unless another is chosen."""
        others = [each for each in self.columns if each != column]
        return "none" if "none" in others else others[0]

    def effects(self, reference: str = "none", metric: str = "", *, margin: Margin = None) -> pd.DataFrame:
        """Compare each cell with one column of its own row.

        Parameters
        ----------
        reference
            The column to compare with.
        metric, margin
            By default, the primary metric and its usual margin.

        Returns
        -------
        DataFrame
            row, column, and the columns of `Results.compare`.
        """
        cells = self._cells_outside(reference)
        names = [(self.models[cell], self.models[cell[0], reference]) for cell in cells]
        return self._compare_cells(cells, names, metric, margin)

    def leads(self, column: str, metric: str = "", margin: Margin = None) -> pd.DataFrame:
        """Compare one column with each other, in each row.

        Parameters
        ----------
        column
            The column that the others are subtracted from.
        metric, margin
            As for `effects`.

        Returns
        -------
        DataFrame
            row, the other column, and the columns of `Results.compare`.
        """
        cells = self._cells_outside(column)
        names = [(self.models[cell[0], column], self.models[cell]) for cell in cells]
        return self._compare_cells(cells, names, metric, margin)

    def mean_leads(self, column: str, reference: str, margin: Margin = None) -> pd.DataFrame:
        """Return one column minus each other, on the mean over the rows. Against `reference`, that is the claim."""
        metric, margin = metric_and_margin(self.results, "", margin)
        gains = self.gains(reference, margin=margin).drop(columns=["group", "users"])
        tables = [gains[gains["column"] == column].assign(column=reference)]
        if others := [each for each in self.columns if each not in (column, reference)]:
            pairs = [self.pair_of_columns(self.results, column, each, metric, margin) for each in others]
            tables.append(compare_pairs(pairs, metric).assign(column=others, metric=metric))
        return pd.concat(tables, ignore_index=True)

    def gains(
        self,
        reference: str = "none",
        metric: str = "",
        *,
        by: Key | None = None,
        groups: int = 4,
        margin: Margin = None,
    ) -> pd.DataFrame:
        """Compare each column with one other, on the mean over the rows.

        For all queries together, the column that the study named as its focus is one test, without a correction.

        Parameters
        ----------
        reference, metric, margin
            As for `effects`.
        by, groups
            Compare within groups of queries, as `Results.by` makes them.

        Returns
        -------
        DataFrame
            group, users, column, metric, and the test as `Results.compare` gives it.
        """
        columns = list(dict.fromkeys(column for _, column in self._cells_outside(reference)))
        metric, margin = metric_and_margin(self.results, metric, margin)
        labels = []
        pairs = []
        parts = {EVERYONE: self.results} if by is None else in_groups(self.results, by, groups)
        for group, part in parts.items():
            for column in columns:
                labels.append((group, len(part.user_ids), column, metric))
                pairs.append(self.pair_of_columns(part, column, reference, metric, margin))
        table = pd.DataFrame(labels, columns=["group", "users", "column", "metric"])
        is_named_claim = (table["column"] == self.results.focus) & (by is None)
        families = table.groupby(is_named_claim).indices.values()
        tests = [compare_pairs([pairs[row] for row in rows], metric).set_axis(rows) for rows in families]
        return table.join(pd.concat(tests))

    def power(self, reference: str = "none", metric: str = "", *, margin: Margin = None) -> pd.DataFrame:
        """Say what the comparisons of `effects` could have seen.

        Parameters
        ----------
        reference, metric, margin
            As for `effects`.

        Returns
        -------
        DataFrame
            As `Results.power`.
        """
        return power(self.results, self.effects(reference, metric, margin=margin))

    def power_of_mean(self, column: str, reference: str = "none", *, corrected: bool = True) -> pd.DataFrame:
        """Say how large a column's mean gain on the primary metric must be, to be found four times in five.

        Parameters
        ----------
        column, reference
            The two columns.
        corrected
            False for a column that was named beforehand.

        Returns
        -------
        DataFrame
            One row: column, detectable.
        """
        pair = self.pair_of_columns(self.results, column, reference, self.results.primary, 0.0)
        detectable = math.nan
        if pair.is_testable and not np.isnan(pair.values.sum() + pair.base.sum()):
            family = len(self.columns) - 1 if corrected else 1
            detectable = stats.power(pair.values, pair.base, family=family, paired=pair.paired).detectable
        return pd.DataFrame({"column": [column], "detectable": [detectable]})

    def pair_of_columns(self, part: Outcomes, column: str, reference: str, metric: str, margin: Margin) -> Pair:
        """Return two columns' means over the rows, ready to be tested. `part` is the results, or a group of them."""
        values, base = (self._mean_over_rows(part, each, metric) for each in (column, reference))
        own, others = self.models_in(column), self.models_in(reference)
        is_testable = len(part.user_ids) >= ENOUGH_USERS and has_seeds(part, [*own, *others])
        return Pair(
            values, base, margin_for(metric, base, margin), all(map(part.share_seeds, own, others)), is_testable
        )

    def _cells_outside(self, column: str) -> list[GridCell]:
        require_choice("The grid's column", column, self.columns)
        return [cell for cell in self.models if cell[1] != column]

    def _compare_cells(
        self, cells: list[GridCell], names: list[tuple[str, str]], metric: str, margin: Margin
    ) -> pd.DataFrame:
        table = contrast(self.results, names, *metric_and_margin(self.results, metric, margin))
        return pd.DataFrame(cells, columns=["row", "column"]).join(table)

    def _mean_over_rows(self, part: Outcomes, column: str, metric: str) -> Array:
        """Average a column's values over the rows, seed by seed.

        A deterministic row counts under every seed. A seed that some other row lacks is left out.
        """
        values = [part.values(model, metric) for model in self.models_in(column)]
        seeds = min((len(each) for each in values if len(each) > 1), default=1)
        return np.mean(np.broadcast_arrays(*(each[:seeds] for each in values)), axis=0)
