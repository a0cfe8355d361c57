"""`Basis`: all that the sections of one report are made from."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from receval_nb.common.errors import InputError
from receval_nb.protocols.split import Split
from receval_nb.report.ledger import Ledger
from receval_nb.results import Margin, Results


@dataclass(frozen=True, eq=False)
class Basis:
    results: Results
    split: Split | None
    baseline: str
    margin: Margin
    command: str
    #: The model that the report is about, and its ablations.
    focus: str = ""
    variants: tuple[str, ...] = ()
    #: The columns of a grid that were asked for.
    reference_column: str = ""
    focus_column: str = ""

    @cached_property
    def ledger(self) -> Ledger:
        return Ledger(self.results)

    @cached_property
    def summary(self) -> pd.DataFrame:
        return self.results.summary()

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        return self.results.compare(self.baseline, margin=self.margin)

    @property
    def rivals(self) -> list[str]:
        return [model for model in self.results.models if model != self.focus and model not in self.variants]

    @property
    def rivals_of_focus(self) -> bool:
        """Whether the report judges one model against rivals."""
        return bool(self.focus and self.rivals)

    def is_judged_as_focus(self, model: str, baseline: str, metric: str) -> bool:
        """Whether the verdict on the focus has this comparison."""
        return self.focus in (model, baseline) and metric == self.results.primary

    @property
    def reference(self) -> str:
        """The column that a grid's others are compared with; nothing if there is no such grid."""
        columns = self.results.grid.columns if self.results.has_grid else []
        if len(columns) < 2:
            return ""
        return self.reference_column or ("none" if "none" in columns else columns[0])

    def needed_split(self) -> Split:
        if self.split is None:
            raise InputError("This section needs the split. Make the report with rv.Report(results, split).")
        return self.split

    def require_own(self, fingerprint: str) -> None:
        if fingerprint != self.results.study.fingerprint:
            raise InputError("That was made on another split than this report's results. Use one split for both.")
