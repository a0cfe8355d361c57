"""`Request`: all that was asked of one report. Its sections are made from this alone, and it is stored with them."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from operator import attrgetter
from typing import Any, NamedTuple

import pandas as pd

from receval_nb.common.errors import InputError, require_choice
from receval_nb.protocols.split import Split
from receval_nb.report.section import Kept
from receval_nb.results import Focus, Margin, Placebos, Results, Robustness, Shortcuts, Tuning
from receval_nb.results.controls import Controls, Convergence, OverTime
from receval_nb.results.run import WITHHELD, Failure

#: All that a stored report can ask to have called.
_METHODS = ["summary", "compare", "power", "by", "beyond_accuracy", "claim", "lead", "leads", "t_test"]
_METHODS += ["grid.effects", "grid.against_best", "grid.gains", "grid.power", "grid.power_of_mean"]


CHECKS = ("robustness", "placebos", "shortcuts", "convergence", "periods")


class Analysis(NamedTuple):
    """A call that gives a table of numbers. It is stored with its rows, so that `verify` can make it again."""

    subject: Results | Controls
    method: str
    #: The subject's models that take part, or None for all.
    only: list[str] | None
    arguments: Mapping[str, Any]

    def is_same(self, other: "Analysis") -> bool:
        is_plain = not any(isinstance(value, pd.Series) for each in (self, other) for value in each.arguments.values())
        return is_plain and self == other

    def compute(self) -> pd.DataFrame:
        require_choice("An analysis", self.method, _METHODS)
        subject: Any = self.subject
        return attrgetter(self.method)(subject if self.only is None else subject.only(self.only))(**self.arguments)


class Alternative(NamedTuple):
    """The same models' results under another protocol, the names of this protocol and that one, and a remark."""

    results: Results
    own_name: str
    name: str
    text: str


@dataclass(eq=False)
class Request:
    results: Results
    split: Split | None = None
    baseline: str = ""
    margin: Margin = None
    title: str = ""
    command: str = ""
    #: The address of the git repository that receval was installed from, if the study states it.
    source: str = ""
    focus: Focus = field(default_factory=Focus)
    #: The column of a grid that is judged, and the one that the others are compared with. Both are "" without a grid.
    focus_column: str = ""
    reference_column: str = ""
    #: Whether the judged column was named by the study, and so needs no correction.
    is_column_named: bool = False
    power_baseline: str = ""
    #: The ways of grouping queries, beside the usual ones: each a trait's name, or a value for each user.
    groupings: Mapping[str, str | pd.Series] = field(default_factory=dict)
    robustness: Robustness | None = None
    placebos: Placebos | None = None
    shortcuts: Shortcuts | None = None
    convergence: Convergence | None = None
    periods: OverTime | None = None
    tuning: Tuning | None = None
    alternative: Alternative | None = None
    #: For each metric, the published score of each model; and how far they compare with ours.
    published: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    published_text: str = ""
    departures: Sequence[str] = ()
    #: Without the split: the figures on the data, as an earlier page had them.
    data_figures: Sequence[Kept] = ()
    #: Each analysis that a section has asked for, with its rows.
    analyses: dict[str, tuple[Analysis, pd.DataFrame]] = field(default_factory=dict)

    def asking(self, **changes: Any) -> "Request":
        """Return a copy with these fields changed. It keeps what has been computed."""
        changed = copy.copy(self)
        if "results" in changes:
            for computed in ("summary", "comparisons"):
                vars(changed).pop(computed, None)
        vars(changed).update({"analyses": dict(self.analyses)} | changes)
        return changed

    def without_quoted_ids(self) -> "Request":
        """Return a copy without the messages and words that may quote ids; or the request itself, if it has none."""
        request = self
        if self.failures or self.results.without_quoted_ids() is not self.results:
            request = self.with_results(Results.without_quoted_ids)
        if self.tuning and (errors := self.tuning.trials["error"]).ne("").any():
            trials = self.tuning.trials.assign(error=errors.where(errors == "", WITHHELD))
            request = request.asking(tuning=replace(self.tuning, trials=trials))
        return request

    def with_grid(self, reference: str = "", focus: str = "", *, is_named: bool = False) -> "Request":
        """Return a copy that judges a grid, if there is one: by default its last column, against "none"."""
        columns = self.results.grid_columns
        if len(columns) < 2:
            return self
        for column in filter(None, (reference, focus)):
            require_choice("The grid's column", column, columns)
        others = [column for column in columns if column != focus]
        reference = reference if reference in others else "none" if "none" in others else others[0]
        focus = focus or [column for column in columns if column != reference][-1]
        return self.asking(reference_column=reference, focus_column=focus, is_column_named=is_named, analyses={})

    def analyse(
        self, name: str, method: str, *, of: Any = None, only: Sequence[str] | None = None, **arguments: Any
    ) -> pd.DataFrame:
        """Call a method of the results, of `only` some of their models, or `of` something else; and note the call."""
        analysis = Analysis(self.results if of is None else of, method, None if only is None else list(only), arguments)
        if name not in self.analyses or not analysis.is_same(self.analyses[name][0]):
            self.analyses[name] = analysis, analysis.compute()
        return self.analyses[name][1]

    @property
    def subject(self) -> dict[str, Any]:
        """What is judged, as the arguments of `Results.lead`. It is empty if nothing was named."""
        if self.focus.rivals:
            return {"focus": self.focus.model, "rivals": list(self.focus.rivals)}
        return {"focus": self.focus_column, "reference": self.reference_column} if self.reference_column else {}

    @property
    def lead(self) -> pd.Series | None:
        """The comparison that decides the study, as `Results.lead` gives it; or None, if there is none."""
        if len(self.results.models) < 2:
            return None
        named: dict[str, Any] = {"named": self.is_column_named} if "reference" in self.subject else {}
        return self.analyse("lead", "lead", margin=self.margin, **self.subject, **named).iloc[0]

    @property
    def sides(self) -> tuple[list[str], list[str]]:
        """The models that are judged, and those that they are judged against. Ablations are neither."""
        results, lead = self.results, self.lead
        if lead is None:
            return results.models, []
        if self.focus.rivals:
            return [self.focus.model], list(self.focus.rivals)
        if not self.reference_column:
            return [lead["model"]], [model for model in results.models if model != lead["model"]]
        own, others = ([model for model, cell in results.cells.items() if cell[1] == column] for column in lead[:2])
        return own, others

    def with_results(self, change: Callable[[Results], Results]) -> "Request":
        """Return a copy with this change made to all the results that it holds."""
        changes: dict[str, Any] = {"results": change(self.results)}
        for name in CHECKS:
            if checked := getattr(self, name):
                changes[name] = replace(
                    checked, results={label: change(each) for label, each in checked.results.items()}
                )
        if self.alternative:
            changes["alternative"] = self.alternative._replace(results=change(self.alternative.results))
        return self.asking(**changes, analyses={})

    @cached_property
    def summary(self) -> pd.DataFrame:
        return self.results.summary()

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        return self.results.compare(self.baseline, margin=self.margin)

    @property
    def failures(self) -> list[Failure]:
        """The runs that failed, under the study's own protocol or any other."""
        checks = (self.robustness, self.placebos)
        others = [each for checked in checks if checked for each in checked.results.values()]
        others += [self.alternative.results] if self.alternative else []
        found = [failure for each in (self.results, *others) for failure in each.failures]
        for period, results in list(self.periods.results.items())[1:] if self.periods else ():
            found += [replace(failure, condition=period) for failure in results.failures]
        return list(dict.fromkeys(found))

    def require_same_split(self, fingerprint: str) -> None:
        if fingerprint != self.results.study.fingerprint:
            raise InputError("That was made on another split than this report's results. Use one split for both.")
