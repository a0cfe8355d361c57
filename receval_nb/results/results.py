"""`Results`: runs that share a split, and the tidy frames computed from them."""

import html
from collections.abc import Sequence
from dataclasses import astuple

import numpy as np
import pandas as pd

from receval_nb.common.errors import FailedRunsError, InputError, require_choice
from receval_nb.common.words import listing
from receval_nb.io.files import PathLike, located
from receval_nb.results import cautions, comparisons, outcome_files, slices, top_lists
from receval_nb.results.comparisons import Margin
from receval_nb.results.grid import Grid
from receval_nb.results.outcomes import Metrics, Outcomes
from receval_nb.results.run import Failure, Run


class Results(Outcomes):
    """The runs of some models on one split, and the tidy frames computed from them."""

    @classmethod
    def load(cls, folder: PathLike) -> "Results":
        """Reopen the results in a report's folder, without the data or the models. Verdicts use today's test."""
        path = located(folder)
        return cls(
            **outcome_files.read_results(
                path / outcome_files.OF_REPORT if (path / outcome_files.OF_REPORT).is_dir() else path
            )
        )

    @property
    def has_grid(self) -> bool:
        rows, columns = ({cell[axis] for cell in self.cells.values()} for axis in (0, 1))
        return len(rows) * len(columns) == len(self.cells) > 0

    @property
    def grid_columns(self) -> list[str]:
        """The columns of the grid, if the results hold a whole one."""
        return self.grid.columns if self.has_grid else []

    @property
    def grid(self) -> Grid:
        if not self.has_grid:
            raise InputError("These results hold no whole grid. List one among the models: see docs/click-models.md.")
        return Grid(self, {cell: model for model, cell in self.cells.items()})

    def compare(self, baseline: str, metrics: Metrics = None, *, margin: Margin = None) -> pd.DataFrame:
        """Every other model against the baseline, with Holm's correction within each metric.

        `margin` is the largest difference that does not matter, in the metric's own units: one number, or
        one per metric. The default is 0.001 for click metrics and 1% of the baseline's score for ranking.
        `caution` names too few seeds, and a verdict that falls when the spared, repeated targets are left out.
        """
        require_choice("baseline", baseline, self.models)
        names = [(model, baseline) for model in self.models if model != baseline]
        families = [comparisons.contrast(self, names, metric, margin) for metric in self._metrics_asked(metrics)]
        return pd.concat(families, ignore_index=True)

    def claim(
        self, focus: str, metric: str = "", *, rivals: Sequence[str] | None = None, margin: Margin = None
    ) -> pd.DataFrame:
        """Is `focus` better than every rival? One row: the rival that decides it, the focus's lead, p and the verdict.

        Name the focus before the run. If it leads all rivals, p is the largest of the single tests' and needs no
        correction; otherwise it is Holm's. By default, the rivals are all models but its variants.
        """
        require_choice("focus", focus, self.models)
        if rivals is None:
            rivals = comparisons.Focus.of(self, focus).rivals
        return comparisons.claim(self, focus, rivals, (metric or self.primary).lower(), margin)

    def lead(
        self,
        focus: str = "",
        *,
        rivals: Sequence[str] | None = None,
        reference: str = "",
        named: bool = True,
        margin: Margin = None,
    ) -> pd.DataFrame:
        """The comparison that decides a study, in one row: model, rival, metric, difference, low, high, p, verdict.

        For a model, it is its `claim`. For a grid's column, it is the mean gain over the `reference` column, which is
        corrected over all columns unless it was `named` before the run. Without a
        focus, it is the leader against the runner-up, corrected over all pairs since both were picked on test scores.
        """
        if reference:
            gains = self.grid.gains(reference, named=focus if named else "", margin=margin)
            row = gains[gains["column"] == focus].assign(model=focus, rival=reference, caution="")
            row = row.assign(p=row["p_adjusted"])
        else:
            row = self.claim(focus, rivals=rivals, margin=margin) if focus else comparisons.leader(self, margin)
        return row[comparisons.LEAD].reset_index(drop=True)

    def t_test(self, baseline: str = "", metrics: Metrics = None) -> pd.DataFrame:
        """The customary paired t-test over users, on each user's mean over seeds. It says what it `leaves_out`."""
        return comparisons.t_tests(self, baseline or self.usual_baseline, self._metrics_asked(metrics))

    def power(
        self, baseline: str = "", metric: str = "", *, margin: Margin = None, corrected: bool = True
    ) -> pd.DataFrame:
        """What each comparison could have seen: detectable, seed_share and seeds_needed, as in `rv.stats.Power`.

        `seeds_needed` is NaN where the verdict is settled; it and `seed_share` are NaN after a single seed.
        Unless `corrected`, it is for the single tests of a `claim`.
        """
        family = self.compare(baseline or self.usual_baseline, metric or self.primary, margin=margin)
        return comparisons.power(self, family, corrected=corrected)

    def by(
        self,
        key: slices.Key,
        baseline: str = "",
        metric: str = "",
        *,
        groups: int = 4,
        edges: Sequence[float] | None = None,
        margin: Margin = None,
    ) -> pd.DataFrame:
        """Scores and verdicts in groups of queries, with Holm's correction over all groups and models.

        `key` is "history_length", "item_popularity", "friend_count", "cold_user", "cold_item", or a Series indexed by
        user id. A Series whose index is named "item" groups by the target. Numbers are cut into at most `groups`
        ranges, or at the `edges`. In a group of under 30 users, the verdict is undefined.
        """
        cuts = groups if edges is None else edges
        return slices.by(self, key, baseline or self.usual_baseline, (metric or self.primary).lower(), cuts, margin)

    def beyond_accuracy(self, k: int = 10) -> pd.DataFrame:
        """What the top k hold: model, metric, value, low, high.

        The metrics are coverage, novelty, popularity_bias and gini; and, at k = 10 and with content, diversity.
        """
        return top_lists.beyond_accuracy(self, k)

    def top_items(self, k: int = 10) -> pd.DataFrame:
        """Each run's lists, under the original ids: model, seed, query, user, rank, item. Ties fall in any order."""
        return top_lists.top_items(self, k)

    def per_user(self, metrics: Metrics = None) -> pd.DataFrame:
        """`values` under the original ids: model, seed, user, and a column for each metric."""
        return pd.concat(
            [
                pd.DataFrame(
                    {"model": model, "seed": run.seed, "user": self.user_ids}
                    | {metric: self.values(model, metric)[i] for metric in self._metrics_asked(metrics)}
                )
                for model in self.models
                for i, run in enumerate(self.of(model))
            ],
            ignore_index=True,
        )

    @property
    def warnings(self) -> list[str]:
        """What a reader must know before trusting the numbers."""
        return [*cautions.failed(self.failures, self.models), *cautions.warnings(self)]

    def merge(self, other: "Results") -> "Results":
        """These runs together with more models, or more seeds of a model, from the same split."""
        if other.study.fingerprint == self.study.fingerprint and not self.user_ids[self.users].equals(
            other.user_ids[other.users]
        ):
            raise InputError("The two results cover different queries. Merge them first, and then choose the queries.")
        traits = self.traits or other.traits
        runs = _joined(self.runs, other.runs)
        failures = _unresolved([*self.failures, *other.failures], runs)
        return self._copy_with(runs=runs, cells=self.cells or other.cells, traits=traits, failures=failures)

    def require_complete(self) -> None:
        """Raise an error that names each run that failed, if any did. A notebook ends with it."""
        if self.failures:
            raise FailedRunsError(*map(str, self.failures))

    def __repr__(self) -> str:
        return "\n".join([f"Results on {self.study.title}", self._score_table().to_string(), *self._remarks()])

    def _repr_html_(self) -> str:
        lines = [f"Results on {self.study.title}", *self._remarks()]
        title, *warnings = (f"<p>{html.escape(line)}</p>" for line in lines)
        return f'<div class="mathjax_ignore">{title}{self._score_table().to_html()}{"".join(warnings)}</div>'

    def _remarks(self) -> list[str]:
        """Return which runs came from the store, and the warnings."""
        stored = []
        for model in self.models:
            seeds = [str(run.seed) for run in self.of(model) if run.cached]
            if seeds:
                stored.append(model if len(seeds) == len(self.of(model)) else f"{model} (seed {', '.join(seeds)})")
        return [*([f"From the store: {listing(stored)}."] if stored else []), *self.warnings]

    def _score_table(self) -> pd.DataFrame:
        scores = self.summary().pivot(index="model", columns="metric", values="value")
        return scores.loc[self.models, self.metrics].round(4).rename_axis(index=None, columns=None)


def _joined(first: Sequence[Run], second: Sequence[Run]) -> list[Run]:
    """Return the runs of both. Runs of one name must be of one model, and a run that both hold counts once."""
    runs = list(first)
    for run in second:
        siblings = [other for other in first if other.model == run.model]
        twins = [other for other in siblings if other.seed == run.seed or other.deterministic]
        if not all(_same_model(run, other) for other in siblings) or not all(
            _same_outcome(run, twin) for twin in twins
        ):
            raise InputError(
                f"Both results have a model called {run.model}, but its settings, code or scores differ. "
                "Give it another name in one."
            )
        if not twins:
            runs.append(run)
    return runs


def _unresolved(failures: Sequence[Failure], runs: Sequence[Run]) -> list[Failure]:
    """The failures that no run has made good."""
    done = {(run.model, seed) for run in runs for seed in (run.seed, None)}
    return [each for each in dict.fromkeys(failures) if each.condition or (each.model, each.seed) not in done]


def _same_model(first: Run, second: Run) -> bool:
    """Format 1 kept only a description."""
    if "settings" in first.provenance and "settings" in second.provenance:
        return all(first.provenance[part] == second.provenance[part] for part in ("code", "settings"))
    return first.description == second.description


def _same_outcome(first: Run, second: Run) -> bool:
    return all(map(np.array_equal, astuple(first.outcome), astuple(second.outcome)))
