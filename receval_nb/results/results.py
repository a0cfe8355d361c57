"""`Results`: runs that share a split, and the tidy frames computed from them."""

import html
from collections.abc import Sequence
from dataclasses import astuple

import numpy as np
import pandas as pd

from receval_nb.common.errors import FailedRunsError, InputError, require_choice
from receval_nb.common.words import listing
from receval_nb.io.files import PathLike, located
from receval_nb.results import (
    cautions,
    claims,
    comparisons,
    curves,
    leads,
    outcome_files,
    redaction,
    slices,
    targets,
    top_lists,
)
from receval_nb.results.comparisons import Margin, checked_margin, metric_and_margin
from receval_nb.results.grid import Grid
from receval_nb.results.outcomes import Metrics, Outcomes
from receval_nb.results.run import Failure, Run


class Results(Outcomes):
    """The scores of some models on one split, with their tuning and checks. No method changes them."""

    @classmethod
    def load(cls, folder: PathLike) -> "Results":
        """Open the results of a saved report, without the data or the models.

        Parameters
        ----------
        folder
            The report's folder, of any release.

        Returns
        -------
        Results
            Its runs, tuning and checks. Verdicts use today's test.
        """
        path = located(folder)
        own = path / outcome_files.OF_REPORT
        return outcome_files.read_results(cls, own if own.is_dir() else path)

    @property
    def has_grid(self) -> bool:
        """Whether the results hold a whole grid."""
        return bool(self.grid_columns)

    @property
    def grid(self) -> Grid:
        """The comparisons within the grid."""
        return Grid.of(self)

    def compare(self, baseline: str, metrics: Metrics = None, *, margin: Margin = None) -> pd.DataFrame:
        """Compare every other model with one, with Holm's correction within each metric.

        Parameters
        ----------
        baseline
            The model to compare with.
        metrics
            One or several. By default, the protocol's.
        margin
            The largest difference that does not matter, in the metric's units: one number, or a mapping by metric.
            The default is 0.001 for click metrics, and 1% of the baseline's score for ranking.

        Returns
        -------
        DataFrame
            model, baseline, metric, difference, low, high, p, p_adjusted, verdict, negligible, margin, caution.
            A random model with one seed has the verdict "undefined".
        """
        require_choice("baseline", baseline, self.models)
        requested = self._requested_metrics(metrics)
        margin = checked_margin(margin, [*self.metrics, *requested])
        names = [(model, baseline) for model in self.models if model != baseline]
        tables = [comparisons.contrast(self, names, metric, margin) for metric in requested]
        return self.marked(pd.concat(tables, ignore_index=True))

    def claim(
        self,
        focus: str = "",
        metric: str = "",
        *,
        rivals: Sequence[str] | None = None,
        reference: str = "",
        margin: Margin = None,
    ) -> pd.DataFrame:
        """Test the study's claim: is the focus better than every rival?

        Parameters
        ----------
        focus
            A model, or a column of a grid. By default, the one that the experiment named. Any other was chosen after
            the run, so its p is corrected: a model's for all pairs of models, and a column's for all columns. Without
            any focus, the best model is tested against the second, with the correction for all pairs.
        metric, margin
            By default, the primary metric and its usual margin.
        rivals
            By default, all other models but the focus's ablations.
        reference
            For a column, the column that it is compared with on the mean over the rows. The default is "none".

        Returns
        -------
        DataFrame
            One row: model, the rival that decides, metric, difference, low, high, p, verdict, negligible, margin,
            caution, the number of rivals, and whether that rival is_best. The verdict is "undefined" if a rival
            failed, or if a random model in the deciding comparison has one seed.
        """
        metric, margin = metric_and_margin(self, metric, margin)
        if reference and (focus or self._named_focus) not in self.grid_columns:
            raise InputError("reference has no effect unless the focus is a column of a grid. Leave it out.")
        return self.marked(
            claims.claim(self, focus or self._named_focus, metric, rivals=rivals, reference=reference, margin=margin)
        )

    def leads(self, focus: str = "", *, reference: str = "", margin: Margin = None) -> pd.DataFrame:
        """Give the focus minus each rival on the primary metric, as `rv.plot.differences` draws it.

        Parameters
        ----------
        focus, reference, margin
            As for `claim`. Without any focus, it is the best model.

        Returns
        -------
        DataFrame
            model, rival, metric, difference, low, high, level, p, verdict. p is corrected for multiple tests, and the
            interval's level is raised from 95% to match. So an interval excludes zero just where p is significant.
        """
        return self.marked(
            leads.leads(self, focus or self._named_focus, reference, metric_and_margin(self, "", margin)[1])
        )

    def t_test(self, baseline: str = "", metrics: Metrics = None) -> pd.DataFrame:
        """Make the customary paired t-test on the scores of `per_user`, averaged over seeds. No verdict rests on it.

        Each user counts once. So the difference is that of the summary only for a metric that is a mean over users.

        Parameters
        ----------
        baseline, metrics
            As for `compare`. The default baseline is popularity, or else the first model.

        Returns
        -------
        DataFrame
            model, baseline, metric, difference, t, p, the number of users with a score, and what the test leaves_out.
        """
        return self.marked(comparisons.t_tests(self, baseline or self.usual_baseline, self._requested_metrics(metrics)))

    def power(
        self, baseline: str = "", metric: str = "", *, margin: Margin = None, corrected: bool = True
    ) -> pd.DataFrame:
        """Say what each comparison with the baseline could have seen.

        Parameters
        ----------
        baseline, metric, margin
            As for `compare`. By default, popularity and the primary metric.
        corrected
            False for the single tests of a `claim`.

        Returns
        -------
        DataFrame
            For each comparison that has a verdict: detectable, seed_share and seeds_needed, as in `rv.stats.Power`.
            `seeds_needed` is NaN where the verdict is settled.
        """
        family = self.compare(baseline or self.usual_baseline, metric or self.primary, margin=margin)
        return self.marked(comparisons.power(self, family, size=0 if corrected else 1))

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
        """Score and compare in groups of queries, with Holm's correction over all groups and models.

        Parameters
        ----------
        key
            A name that `trait` takes, a column of the events or the users, or a Series indexed by user id. A Series
            whose index is named "item" groups by the target. Tied targets each go to their own group.
        baseline, metric, margin
            As for `compare`. By default, popularity and the primary metric.
        groups, edges
            Numbers are cut into at most this many ranges, or at these values.

        Returns
        -------
        DataFrame
            A row for each group and model, with its score and its test. A group of under 30 users gets no verdict.
        """
        metric, margin = metric_and_margin(self, metric, margin)
        cuts = groups if edges is None else edges
        return self.marked(slices.by(self, key, baseline or self.usual_baseline, metric, cuts, margin))

    def beyond_accuracy(self, k: int = 10) -> pd.DataFrame:
        """Describe the lists by coverage, novelty, popularity bias, Gini and, with content and k = 10, diversity.

        Parameters
        ----------
        k
            The length of the lists, up to 20.

        Returns
        -------
        DataFrame
            model, metric, value, low, high.
        """
        return self.marked(top_lists.beyond_accuracy(self, k))

    def top_items(self, k: int = 10) -> pd.DataFrame:
        """Give each run's lists, under the original ids. Ties fall in any order.

        Parameters
        ----------
        k
            The length of the lists, up to 20.

        Returns
        -------
        DataFrame
            model, seed, query, user, rank, item.
        """
        return self.marked(top_lists.top_items(self, k))

    def per_user(self, metrics: Metrics = None) -> pd.DataFrame:
        """Give each user's own score in each run, under the original ids.

        Parameters
        ----------
        metrics
            One or several. By default, the protocol's.

        Returns
        -------
        DataFrame
            model, seed, user, the user's number of queries or click rows, and a column for each metric. AUC and gAUC
            are both the AUC of the user's own rows, which is NaN for a user with one class.
        """
        tables = []
        for model in self.models:
            scores = {metric: self.own_scores(model, metric) for metric in self._requested_metrics(metrics)}
            for row, run in enumerate(self.of(model)):
                keys = {"model": model, "seed": run.seed, "user": self.user_ids, "queries": np.bincount(self.users)}
                tables.append(pd.DataFrame(keys | {metric: own[row] for metric, own in scores.items()}))
        return self.marked(pd.concat(tables, ignore_index=True))

    def per_target(self) -> pd.DataFrame:
        """Give what each run made of each target, or of each click row, under the original ids.

        Returns
        -------
        DataFrame
            model, seed, query, user, item, time, the query's traits, and the columns of the event and its user.
            Ranking adds rank, which is the best one if `tied` others share the target's score, and is missing for a
            target that was not ranked; and hit, its chance to be within the primary cut-off. Clicks add label and
            score. A saved report has no columns, and without ids no times.
        """
        return self.marked(targets.per_target(self))

    def over_time(self, metric: str = "", *, steps: int = 6) -> pd.DataFrame:
        """Give the scores through the test period.

        Parameters
        ----------
        metric
            By default, the primary one.
        steps
            The targets are cut by time into this many steps of about equal size. Equal times stay together.

        Returns
        -------
        DataFrame
            The columns of `summary`, with each step's first, median and last time, and its targets and users.
        """
        return targets.over_time(self, metric or self.primary, steps)

    def agreement(self) -> pd.DataFrame:
        """Count the hits that each pair of models shares, and those that only one of them has.

        A hit is a target within the primary cut-off, or a click that scores above the median of its user's non-clicks.
        Counts are means over all pairs of seeds and all orders of a tie, so they need not be whole.
        Each target counts once, so an active user weighs more here than in a score that is a mean over users.

        Returns
        -------
        DataFrame
            model, other, both, only_model, only_other.
        """
        return self.marked(targets.agreement(self))

    def cutoffs(self, metric: str = "") -> pd.DataFrame:
        """Give the scores at several cut-offs; or, for clicks, the ROC curve of each model's first seed.

        Parameters
        ----------
        metric
            A ranking metric without its cut-off, such as "ndcg". By default, the primary one.

        Returns
        -------
        DataFrame
            The columns of `summary`, and k. For clicks: model, and the rates of false_positives and true_positives.
        """
        if self.study.measures.task == "ranking":
            return curves.by_cutoff(self, (metric or self.primary).partition("@")[0])
        if metric:
            raise InputError("metric has no effect on clicks, whose curve is the ROC. Leave it out.")
        return self.marked(curves.roc(self))

    def learning_curves(self) -> pd.DataFrame:
        """Return each validation score of the primary metric: model, seed, epoch, validation, is_best."""
        return curves.learning(self)

    def without_ids(self) -> "Results":
        """Return the results with users and items called "#0" and so on, without titles, times, columns or errors."""
        return redaction.without_ids(redaction.with_columns(self, ()))

    @property
    def all_failures(self) -> list[Failure]:
        """The runs that raised an error, under the study's own protocol or in any check."""
        others = [each for check in self.checks.values() for each in check.results.values()]
        return list(dict.fromkeys(failure for each in (self, *others) for failure in each.failures))

    @property
    def warnings(self) -> list[str]:
        """What a reader must know before trusting the numbers."""
        return [*cautions.failed(self.all_failures, self.models), *cautions.warnings(self)]

    def merge(self, other: "Results") -> "Results":
        """Add more models, or more seeds of a model.

        Parameters
        ----------
        other
            Results on the same split.

        Returns
        -------
        Results
            The runs of both, with the focus, tuning and checks of these, or else of the other.
        """
        if other.study.fingerprint == self.study.fingerprint and not _same_queries(self, other):
            raise InputError("The two results cover different queries. Merge them first, and then choose the queries.")
        runs = _merged_runs(self.runs, other.runs)
        failures = _unresolved([*self.failures, *other.failures], runs)
        either = {name: getattr(self, name) or getattr(other, name) for name in ("traits", "cells", "focus", "tuning")}
        return self.copy_with(runs=runs, failures=failures, checks=other.checks | self.checks, **either)

    def require_complete(self) -> None:
        """Raise an error that names each run that failed, if any did. A notebook ends with it."""
        if failures := self.all_failures:
            raise FailedRunsError(*map(str, failures))

    def __repr__(self) -> str:
        return "\n".join([f"Results on {self.study.title}", self._score_table().to_string(), *self._remarks()])

    def _repr_html_(self) -> str:
        lines = [f"Results on {self.study.title}", *self._remarks()]
        title, *warnings = (f"<p>{html.escape(line)}</p>" for line in lines)
        return f'<div class="mathjax_ignore">{title}{self._score_table().to_html()}{"".join(warnings)}</div>'

    @property
    def _named_focus(self) -> str:
        """The focus that the experiment named, if it has results here."""
        return self.focus if self.focus in (*self.models, *self.grid_columns) else ""

    def _remarks(self) -> list[str]:
        """Return which runs came from the store, and the warnings."""
        stored = []
        for model in self.models:
            seeds = [str(run.seed) for run in self.of(model) if run.cached]
            if len(seeds) == len(self.of(model)):
                stored.append(model)
            elif seeds:
                stored.append(f"{model} (seed {', '.join(seeds)})")
        if not stored:
            return self.warnings
        return [f"From the store: {listing(stored)}.", *self.warnings]

    def _score_table(self) -> pd.DataFrame:
        scores = self.summary().pivot(index="model", columns="metric", values="value")
        return scores.loc[self.models, self.metrics].round(4).rename_axis(index=None, columns=None)


def _same_queries(first: Results, second: Results) -> bool:
    """Whether both cover the same queries. Ids are compared only after `where`, since a report may lack them."""
    if not any("selected_from" in each.study.facts for each in (first, second)):
        return np.array_equal(first.users, second.users)
    return first.user_ids[first.users].equals(second.user_ids[second.users])


def _merged_runs(first: Sequence[Run], second: Sequence[Run]) -> list[Run]:
    """Return the runs of both, with each shared run once. Raise an error if one name stands for two models."""
    runs = list(first)
    for run in second:
        same_name = [other for other in first if other.model == run.model]
        same_seed = [other for other in same_name if other.seed == run.seed or other.deterministic]
        is_one_model = all(_same_model(run, other) for other in same_name)
        if not is_one_model or not all(_same_outcome(run, other) for other in same_seed):
            raise InputError(
                f"Both results have a model called {run.model}, but its settings, code or scores differ. "
                "Give it another name in one."
            )
        if not same_seed:
            runs.append(run)
    return runs


def _unresolved(failures: Sequence[Failure], runs: Sequence[Run]) -> list[Failure]:
    """Return the failures, except those whose model and seed now have a successful run."""
    done = {(run.model, seed) for run in runs for seed in (run.seed, None)}
    return [each for each in dict.fromkeys(failures) if each.condition or (each.model, each.seed) not in done]


def _same_model(first: Run, second: Run) -> bool:
    """Compare two runs' hashes of code and settings; or, for runs from a file, their descriptions."""
    if "settings" in first.provenance and "settings" in second.provenance:
        return all(first.provenance[part] == second.provenance[part] for part in ("code", "settings"))
    return first.description == second.description


def _same_outcome(first: Run, second: Run) -> bool:
    return all(map(np.array_equal, astuple(first.outcome), astuple(second.outcome)))
