"""`Grid`: the comparisons within a grid of models, such as backbones by position encodings."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from receval_nb.common.arrays import Array
from receval_nb.common.errors import require_choice
from receval_nb.metrics.definitions import direction
from receval_nb.results.comparisons import Margin, contrast, judged, power, with_margin
from receval_nb.results.outcomes import Outcomes
from receval_nb.results.run import GridCell
from receval_nb.results.slices import Key, split_up, testable

EVERYONE = "all"


@dataclass(frozen=True, eq=False, repr=False)
class Grid:
    """Each method's comparisons are one family for Holm's correction. The metric is the primary one unless set."""

    results: Outcomes
    #: The model in each cell.
    models: Mapping[GridCell, str]

    def __repr__(self) -> str:
        return f"<Grid: {', '.join(self.rows)} by {', '.join(self.columns)}>"

    @property
    def rows(self) -> list[str]:
        return list(dict.fromkeys(row for row, _ in self.models))

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(column for _, column in self.models))

    def effects(self, reference: str = "none", metric: str = "", *, margin: Margin = None) -> pd.DataFrame:
        """Each cell against the `reference` column of its own row: row, column, and the columns of `compare`."""
        cells = self._cells_outside(reference)
        names = [(self.models[cell], self.models[cell[0], reference]) for cell in cells]
        return self._compare_cells(cells, names, metric, margin)

    def against_best(self, column: str = "cape", metric: str = "", *, margin: Margin = None) -> pd.DataFrame:
        """In each row, `column` against the best other one, which the result names as its column.

        The best is picked on test scores, so the correction covers every rival in every row.
        """
        cells = self._cells_outside(column)
        names = [(self.models[cell[0], column], self.models[cell]) for cell in cells]
        table = self._compare_cells(cells, names, metric, margin)
        lead = table["difference"] * direction((metric or self.results.primary).lower())
        return table.loc[lead.sort_values(kind="stable").index].drop_duplicates("row").sort_index(ignore_index=True)

    def gains(
        self,
        reference: str = "none",
        metric: str = "",
        *,
        by: Key | None = None,
        groups: int = 4,
        named: str = "",
        margin: Margin = None,
    ) -> pd.DataFrame:
        """Each column against `reference`, averaged over the rows: for all queries, or in groups as for `by`.

        The column that was `named` before the run is a single test, without a correction.
        """
        columns = list(dict.fromkeys(column for _, column in self._cells_outside(reference)))
        metric = (metric or self.results.primary).lower()
        labels = []
        pairs = []
        for group, part in ({EVERYONE: self.results} if by is None else split_up(self.results, by, groups)).items():
            base = self._mean_over_rows(part, reference, metric)
            for column in columns:
                labels.append((group, len(part.user_ids), column, metric))
                values = testable(part, self._mean_over_rows(part, column, metric))
                pair = with_margin(values, base, part.study.measures, metric, margin)
                pairs.append(pair._replace(paired=self._share_seeds(column, reference)))
        table = pd.DataFrame(labels, columns=["group", "users", "column", "metric"])
        families = table.groupby(table["column"] == named).indices.values()
        tests = [judged(self.results, [pairs[row] for row in rows], metric).set_axis(rows) for rows in families]
        return table.join(pd.concat(tests))

    def power(self, reference: str = "none", metric: str = "", *, margin: Margin = None) -> pd.DataFrame:
        """As `Results.power`, for the comparisons of `effects`."""
        return power(self.results, self.effects(reference, metric, margin=margin))

    def power_of_mean(self, column: str, reference: str = "none", *, corrected: bool = True) -> pd.DataFrame:
        """The `detectable` mean gain of a column on the primary metric. Unless `corrected`, it was named beforehand."""
        results = self.results
        values, base = (self._mean_over_rows(results, each, results.primary) for each in (column, reference))
        family = len(self.columns) - 1 if corrected else 1
        paired = self._share_seeds(column, reference)
        found = results.rule.power(testable(results, values), base, margin=0.0, family=family, paired=paired)
        return pd.DataFrame({"column": [column], "detectable": [found.detectable]})

    def _share_seeds(self, first: str, second: str) -> bool:
        return all(self.results.share_seeds(self.models[row, first], self.models[row, second]) for row in self.rows)

    def _cells_outside(self, column: str) -> list[GridCell]:
        require_choice("The grid's column", column, self.columns)
        return [cell for cell in self.models if cell[1] != column]

    def _compare_cells(
        self, cells: list[GridCell], names: list[tuple[str, str]], metric: str, margin: Margin
    ) -> pd.DataFrame:
        table = contrast(self.results, names, (metric or self.results.primary).lower(), margin)
        return pd.DataFrame(cells, columns=["row", "column"]).join(table)

    def _mean_over_rows(self, part: Outcomes, column: str, metric: str) -> Array:
        """Seed by seed. A row without seeds counts for each, and seeds that another row lacks are left out."""
        values = [part.values(self.models[row, column], metric) for row in self.rows]
        seeds = min((len(each) for each in values if len(each) > 1), default=1)
        return np.mean(np.broadcast_arrays(*(each[:seeds] for each in values)), axis=0)
