"""`Request`: the results and options of a report on one dataset, and the tables of numbers that follow from them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import pandas as pd

from receval_nb.checks import CHECKS, Convergence
from receval_nb.checks.periods import POOLED, Periods
from receval_nb.common.cautions import Caution, Question
from receval_nb.common.errors import require_choice
from receval_nb.metrics.definitions import direction
from receval_nb.report.anonymise import scrub
from receval_nb.report.section import Kept
from receval_nb.report.tables import decimals, number
from receval_nb.results import Margin, Results, cautions, claims, comparisons, leads, redaction
from receval_nb.results.labels import name_of

#: The tables of numbers that `results.json` stores and `verify` computes again, beside those of the checks.
#: Each is a property of `Request`.
ANALYSES = (
    "claim",
    "claim_on_known_users",
    "lead_over_rivals",
    "lead_over_variants",
    "grid_leads",
    "grid_mean_leads",
    "grid_means",
    "grid_by_length",
    "t_test",
    "slices",
    "beyond_accuracy",
    "power",
    "power_of_mean",
)
_NONE = pd.DataFrame()


@dataclass(frozen=True, eq=False)
class Request:
    """The input of every section. A table that does not apply to the study is an empty frame."""

    results: Results
    baseline: str = ""
    margin: Margin = None
    command: str = ""
    #: The address of the git repository that receval was installed from, if the study states it.
    source: str = ""
    #: The hash of the script that made the report, by its name.
    script: Mapping[str, str] = field(default_factory=dict)
    #: The model that is judged, if any is.
    focus: str = ""
    #: The column of a grid that is judged, and the one that the others are compared with. Both are "" without a grid.
    column: str = ""
    reference: str = ""
    power_baseline: str = ""
    #: The ways of grouping queries, beside the usual ones: each a feature's name, or a value for each user or item.
    groupings: Mapping[str, str | pd.Series] = field(default_factory=dict)
    #: For each metric, the published score of each model; and how far they compare with ours.
    published: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    published_text: str = ""
    departures: Sequence[str] = ()
    #: What the author says of the study and its limits.
    about: str = ""
    #: The address of its page, as seen from the index of its batch.
    link: str = ""
    #: For a report that was opened again: its folder, and its stored figures on the data.
    folder: Path | None = None
    data_figures: Sequence[Kept] = ()

    def with_focus(self, subject: str = "", reference: str = "") -> "Request":
        """Return a copy that judges this model or column, if the results have it.

        A grid always has a column that is judged. By default that is the last one, against "none".
        """
        results, columns = self.results, self.results.grid_columns
        focus, column = self.focus, self.column
        is_column = subject in columns and subject not in results.models
        if is_column:
            focus, column = "", subject
        elif subject in results.models:
            focus = subject
        if len(columns) < 2:
            return replace(self, focus=focus)
        if reference:
            require_choice("The grid's column", reference, columns)
        reference = reference or self.reference
        if (is_column and reference == column) or not reference:
            reference = results.grid.usual_reference(column)
        if column in ("", reference):
            column = [each for each in columns if each != reference][-1]
        return replace(self, focus=focus, column=column, reference=reference)

    def for_saving(self, *, ids: bool, compact: bool) -> "Request":
        """Return a copy as it is saved: without this machine's paths and, unless they are wanted, without ids."""
        results = redaction.rewritten(self.results.compact() if compact else self.results, scrub, scrub)
        results = redaction.with_columns(results, [key for key in self.groupings.values() if isinstance(key, str)])
        if ids:
            return replace(self, results=results)
        anonymous = redaction.without_ids(results)

        def by_position(column: pd.Series) -> pd.Series:
            of_items = column.index.name == "item"
            known, positions = (
                pd.Index(each.target_rows["item"]).unique() if of_items else each.user_ids
                for each in (results, anonymous)
            )
            return column.reindex(known).set_axis(positions).rename_axis("item" if of_items else "user")

        groupings = {name: key if isinstance(key, str) else by_position(key) for name, key in self.groupings.items()}
        return replace(self, results=anonymous, groupings=groupings)

    @property
    def own_content(self) -> dict[str, Any]:
        """The texts that the author supplied, by where they appear. They are searched for users' ids."""
        content: dict[str, Any] = {
            "the text about the study": self.about,
            "the departures": list(self.departures),
            "the published scores": [self.published_text, self.published],
        }
        for name, key in self.groupings.items():
            labels = pd.DataFrame({key.name: key.to_numpy()}) if isinstance(key, pd.Series) else key
            if isinstance(key, str) and (traits := self.results.traits) and key in traits.columns:
                labels = self.results.target_rows[[key]]
            content[f"the grouping {name!r}"] = [name, labels]
        return content

    @property
    def subject(self) -> str:
        """The model or column that the claim is about; or nothing, if it is about whichever model leads."""
        return self.focus or self.column

    @property
    def is_on_column(self) -> bool:
        """Whether the claim is about a column of a grid, and not about one model."""
        return bool(self.column and not self.focus)

    @property
    def is_column_named(self) -> bool:
        return self.column == self.results.focus != ""

    @property
    def is_focus_late(self) -> bool:
        """Whether the model that is judged was chosen after the run."""
        return self.focus not in ("", self.results.focus)

    @cached_property
    def deciding(self) -> pd.Series | None:
        """The comparison that decides the claim, if there is one."""
        return pd.Series(self.claim.to_dict("records")[0]) if len(self.claim) else None

    @property
    def has_verdict(self) -> bool:
        return self.deciding is not None and self.deciding["verdict"] != "undefined"

    @cached_property
    def lead(self) -> pd.Series:
        """The deciding comparison, with its interval at the `level` that its verdict used."""
        return self._at_level(self.results, self.claim)

    @property
    def lead_on_known_users(self) -> pd.Series | None:
        """As `lead`, for `claim_on_known_users`."""
        if self._known_users is None or self.claim_on_known_users.empty:
            return None
        return self._at_level(self._known_users, self.claim_on_known_users)

    @cached_property
    def lead_in_periods(self) -> pd.Series | None:
        """As `lead`, for the pooled test periods."""
        check = Periods.of(self.results)
        if check is None or self.periods.empty:
            return None
        pooled = self.periods[self.periods["condition"] == POOLED]
        return self._at_level(check.pooled, pooled) if len(pooled) else None

    def _at_level(self, results: Results, claim: pd.DataFrame) -> pd.Series:
        return leads.at_level_of_verdicts(results, claim, are_columns=self.is_on_column).iloc[0]

    @property
    def sides(self) -> tuple[list[str], list[str]]:
        """The models on each side of the deciding comparison."""
        if (row := self.deciding) is None:
            return [self.focus] if self.focus else self.results.models, []
        if self.is_on_column:
            return self.results.grid.models_in(self.column), self.results.grid.models_in(self.reference)
        return [row["model"]], [row["rival"]]

    @property
    def compared(self) -> list[str]:
        """The models on both sides."""
        return [model for side in self.sides for model in side]

    @property
    def winners_and_losers(self) -> tuple[list[str], list[str]]:
        judged, against = self.sides
        is_behind = self.deciding is not None and self.deciding["difference"] * direction(self.results.primary) < 0
        return (against, judged) if is_behind else (judged, against)

    @cached_property
    def cautions(self) -> list[Caution]:
        return cautions.warnings(self.results, partial(name_of, self.results))

    def cautions_on(self, question: Question) -> list[Caution]:
        return [caution for caution in self.cautions if caution.question == question]

    def formatted(self, value: float, *, signed: bool = False) -> str:
        """Write a value of the primary metric, with the decimals of the deciding comparison."""
        return number(value, decimals(self.claim) if len(self.claim) else 4, signed=signed)

    @cached_property
    def summary(self) -> pd.DataFrame:
        return self.results.summary()

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        return self.results.compare(self.baseline, margin=self.margin)

    def claim_on(self, metric: str) -> pd.DataFrame:
        if not claims.can_claim(self.results, self.subject):
            return _NONE
        return claims.claim(self.results, self.subject, metric, reference=self._reference, margin=self.margin)

    @cached_property
    def claim(self) -> pd.DataFrame:
        return self.claim_on(self.results.primary)

    @cached_property
    def _known_users(self) -> Results | None:
        """The results without the new users, if popularity ranked for them in place of a model that decides."""
        results = self.results
        has_new_users = results.traits is not None and "cold_user" in results.traits.queries
        uses_popularity = any(results.of(model)[0].needs_known_user for model in self.compared)
        if not has_new_users or not uses_popularity or results.trait("cold_user").all():
            return None
        return results.where(~results.trait("cold_user"))

    @cached_property
    def claim_on_known_users(self) -> pd.DataFrame:
        """The deciding comparison again, among the users who have training events."""
        claim, known = self.deciding, self._known_users
        if claim is None or known is None:
            return _NONE
        rivals = [claim["rival"]] if claim["model"] in known.models and not self._reference else None
        row = claims.claim(
            known, claim["model"], known.primary, rivals=rivals, reference=self._reference, margin=self.margin
        )
        return row.assign(users=len(known.user_ids))

    @cached_property
    def lead_over_rivals(self) -> pd.DataFrame:
        if not self.focus:
            return _NONE
        return claims.against_rivals(self.results, self.focus, self.results.primary, self.margin)

    @cached_property
    def lead_over_variants(self) -> pd.DataFrame:
        pairs = [(self.focus, variant) for variant in self.results.variants(self.focus)]
        tests = comparisons.contrast(self.results, pairs, self.results.primary, self.margin)
        return tests.rename(columns={"baseline": "rival"})

    @cached_property
    def grid_leads(self) -> pd.DataFrame:
        """The judged column minus each other, in each row. A grid of one row has the verdicts of its means."""
        if not self.column:
            return _NONE
        leads = self.results.grid.leads(self.column, margin=self.margin)
        if len(self.results.grid.rows) > 1:
            return leads
        return leads[["row", "column", "model", "baseline"]].merge(self.grid_mean_leads, on="column")

    @cached_property
    def grid_mean_leads(self) -> pd.DataFrame:
        return self.results.grid.mean_leads(self.column, self.reference, self.margin) if self.column else _NONE

    @cached_property
    def grid_means(self) -> pd.DataFrame:
        return self.results.grid.gains(self.reference, margin=self.margin) if self.column else _NONE

    @cached_property
    def grid_by_length(self) -> pd.DataFrame:
        if not self.column or self.results.traits is None:
            return _NONE
        return self.results.grid.gains(self.reference, by="history_length", margin=self.margin)

    @cached_property
    def t_test(self) -> pd.DataFrame:
        """The customary t-tests. With a focus, each difference is the focus minus a rival, as in the other tables."""
        table = self.results.t_test(self.focus or self.baseline, self.results.primary)
        if not self.focus:
            return table
        table = table.assign(t=-table["t"], difference=-table["difference"])
        return table.rename(columns={"model": "rival", "baseline": "model"})

    @cached_property
    def slices(self) -> pd.DataFrame:
        results = self.results
        features = [] if results.traits is None else list(results.traits.queries)
        if features and results.trait("cold_item").any():
            features.append("cold_item")
        keys = {name.replace("_", " "): name for name in features} | dict(self.groupings)
        tables = [results.by(key, self.baseline, margin=self.margin).assign(by=name) for name, key in keys.items()]
        return pd.concat(tables, ignore_index=True) if tables else _NONE

    @cached_property
    def beyond_accuracy(self) -> pd.DataFrame:
        k = min(self.results.longest_list, 10)
        return self.results.beyond_accuracy(k) if k and not self.results.study.sampled else _NONE

    @cached_property
    def power(self) -> pd.DataFrame:
        results = self.results
        if self.power_baseline or not self.subject:
            return results.power(self.power_baseline or self.baseline, margin=self.margin)
        if not self.focus:
            return comparisons.power(results, self.grid_leads)
        families = [
            (self.lead_over_rivals, claims.pairs_to_choose_from(results, self.focus) or 1),
            (self.lead_over_variants, 0),
        ]
        tables = [
            comparisons.power(results, tests.rename(columns={"rival": "baseline"}), size=size)
            for tests, size in families
            if len(tests)
        ]
        return pd.concat(tables, ignore_index=True) if tables else _NONE

    @cached_property
    def power_of_mean(self) -> pd.DataFrame:
        if not self.column or self.focus or self.power_baseline or len(self.results.grid.rows) < 2:
            return _NONE
        return self.results.grid.power_of_mean(self.column, self.reference, corrected=not self.is_column_named)

    @cached_property
    def check_tables(self) -> dict[str, pd.DataFrame]:
        """The tables of all checks that ran, by their names."""
        ran = filter(None, (check.of(self.results) for check in CHECKS))
        return {
            name: table
            for check in ran
            for name, table in check.tables(self.subject, self._reference, self.margin).items()
        }

    @property
    def robustness(self) -> pd.DataFrame:
        return self.check_tables.get("robustness", _NONE)

    @property
    def robustness_claims(self) -> pd.DataFrame:
        return self.check_tables.get("robustness_claims", _NONE)

    @property
    def placebos(self) -> pd.DataFrame:
        return self.check_tables.get("placebos", _NONE)

    @property
    def convergence(self) -> pd.DataFrame:
        return self.check_tables.get("convergence", Convergence(self.results, {}, {}).summary())

    @property
    def periods(self) -> pd.DataFrame:
        return self.check_tables.get("periods", _NONE)

    @property
    def _reference(self) -> str:
        return "" if self.focus else self.reference
