"""`Outcomes`: the runs, and each user's value of a metric. The analyses build on it, and `Results` offers them."""

import inspect
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, Self, cast

import numpy as np
import pandas as pd

from receval_nb import stats
from receval_nb.common.arrays import Array
from receval_nb.common.cautions import SAME_SEEDS, Caution
from receval_nb.common.errors import InputError, require_choice
from receval_nb.common.words import listing
from receval_nb.metrics.definitions import canonical, record
from receval_nb.protocols.fold import Fold
from receval_nb.protocols.split_info import SplitInfo
from receval_nb.results.query_features import QueryFeatures
from receval_nb.results.quoted_ids import UserIds
from receval_nb.results.run import TOP_ITEMS, Failure, GridCell, Ranks, Run, common_depth, renumbered
from receval_nb.results.tuning import Tuning
from receval_nb.stats.intervals import ENOUGH_SEEDS

ONE_SEED = "one seed"
#: For each task, the built-in models that a study needs among its rivals, since they are cheap and hard to beat.
STRONG_BASELINES = {"ranking": ("sequential_rules", "ease"), "click": ("logistic",)}
Metrics = str | Iterable[str] | None


class Conditions(NamedTuple):
    """What one check ran: the same models under other protocols, with placebo inputs, in periods or for longer."""

    #: The `Results` under each condition.
    results: Mapping[str, Any]
    #: Why each other condition could not be tried.
    skipped: Mapping[str, str]
    #: Whether a user has one id under all conditions.
    shares_user_ids: bool = True


class Outcomes:
    """Runs that share a split.

    `users` gives each test query's (or click row's) user, as a position in `user_ids`.

    `spared` marks the queries whose target is a seen item that stayed in the ranking, under `repeats="spare"`.
    `cells` gives the row and column of each model that is part of a grid.
    `failures` are the runs that raised an error. Their models have no runs here.
    `focus` is the model, or the column of a grid, that was named before the run.
    `unsuited` gives the reason for each strong baseline that cannot run on this data.
    `fold` has the data that the runs were scored on. Results that were loaded from a folder have none.
    """

    def __init__(
        self,
        study: SplitInfo,
        users: Array,
        user_ids: pd.Index,
        runs: Sequence[Run],
        spared: Array | None = None,
        *,
        traits: QueryFeatures | None = None,
        cells: Mapping[str, GridCell] | None = None,
        failures: Sequence[Failure] = (),
        focus: str = "",
        tuning: Tuning | None = None,
        checks: Mapping[str, Conditions] | None = None,
        unsuited: Mapping[str, str] | None = None,
        fold: Fold | None = None,
    ) -> None:
        if mismatched := sorted({run.model for run in runs if run.fingerprint != study.fingerprint}):
            raise InputError(
                f"{listing(mismatched)} ran on another split than {study.fingerprint[:12]}, so the scores cannot be "
                "compared. Evaluate all models on one split."
            )
        if len({(run.model, run.seed) for run in runs}) < len(runs):
            raise InputError("A model comes twice with the same seed. Give different models different names.")
        self.study = study
        self.runs = tuple(runs)
        #: The test users, in the order of the columns of `values`.
        self.user_ids = user_ids[np.flatnonzero(np.bincount(users))]
        self.users = renumbered(users)
        self.spared = spared
        self.traits = traits
        self.cells = {model: cell for model, cell in (cells or {}).items() if model in self.models}
        self.failures = tuple(failures)
        self.focus = focus
        self.tuning = tuning
        self.checks = dict(checks or {})
        self.unsuited = dict(unsuited or {})
        self.fold = fold
        self._values: dict[tuple[str, str], Array] = {}

    @property
    def models(self) -> list[str]:
        """The names of the models that have scores."""
        return list(dict.fromkeys(run.model for run in self.runs))

    @property
    def metrics(self) -> list[str]:
        """The metrics that are reported unless others are asked for."""
        return self.study.measures.names

    @property
    def primary(self) -> str:
        """The metric that decides the claim."""
        return self.study.measures.primary

    @property
    def usual_baseline(self) -> str:
        return "popularity" if "popularity" in self.models else self.models[0]

    @property
    def longest_list(self) -> int:
        """How many of each query's top items are known."""
        widths = [run.outcome.top_items.shape[1] for run in self.runs if isinstance(run.outcome, Ranks)]
        return min(self.depth or TOP_ITEMS, *widths) if widths and self.traits else 0

    @property
    def depth(self) -> int | None:
        """The largest cut-off that all runs support, or None if there is no limit."""
        return common_depth(self.runs)

    @property
    def grid_columns(self) -> list[str]:
        """The columns of the grid, if the results hold a whole one."""
        rows, columns = (list(dict.fromkeys(cell[axis] for cell in self.cells.values())) for axis in (0, 1))
        return columns if len(rows) * len(columns) == len(self.cells) else []

    def of(self, model: str) -> list[Run]:
        """Give a model's runs.

        Parameters
        ----------
        model
            Its name.

        Returns
        -------
        list of Run
            One for each seed.
        """
        if not (runs := [run for run in self.runs if run.model == model]):
            require_choice("The model", model, self.models)
        return runs

    def variants(self, model: str) -> list[str]:
        """Return a model's ablations: those that were declared with `variant_of`."""
        return list(dict.fromkeys(run.model for run in self.runs if run.variant_of == model != ""))

    def rivals(self, model: str) -> list[str]:
        """Return a model's rivals: all other models, except its own ablations."""
        own = [model, *self.variants(model)]
        return [other for other in self.models if other not in own]

    def share_seeds(self, first: str, second: str) -> bool:
        """Whether the design pairs two models' seeds: they are cells of a grid, or one network and its ablations."""
        one, other = self.of(first), self.of(second)
        if [run.seed for run in one] != [run.seed for run in other]:
            return False
        is_one_network = bool({first, one[0].variant_of} & {second, other[0].variant_of} - {""})
        return is_one_network or (first in self.cells and second in self.cells)

    def values(self, model: str, metric: str) -> Array:
        """Give the values behind a score, as `rv.stats.compare` takes them.

        Parameters
        ----------
        model, metric
            Their names. Any cut-off works.

        Returns
        -------
        array
            A row for each seed and a column for each user. Its mean is the score. For a metric that is no mean over
            users, a value is the score plus the user's influence on it. `per_user` has each user's own score.
        """
        metric = canonical(metric)
        measures = self.study.measures
        if (model, metric) not in self._values:
            self._require_depth(model, metric)
            values = np.array([run.outcome.by_user(metric, self.users, measures) for run in self.of(model)])
            values.flags.writeable = False
            self._values[model, metric] = values
        return self._values[model, metric]

    def own_scores(self, model: str, metric: str) -> Array:
        """Return each user's own score, with a row for each seed. It is NaN for a user whose rows do not define it."""
        self._require_depth(model, metric := canonical(metric))
        return np.array([self.study.measures.own_scores(metric, run.outcome, self.users) for run in self.of(model)])

    def _require_depth(self, model: str, metric: str) -> None:
        k, depth = self.study.measures.parse(metric)[1], common_depth(self.of(model))
        if depth is not None and k > depth:
            raise InputError(
                f"The lists of {model!r} support only cut-offs up to {depth}, so {metric} is unknown. Use a smaller "
                "cut-off or longer lists; or, if the model recommends nothing beyond them, pass complete=True."
            )

    def summary(self, metrics: Metrics = None) -> pd.DataFrame:
        """Give each model's score, with its 95% interval over users and seeds.

        Parameters
        ----------
        metrics
            One or several, at any cut-off. By default, the protocol's.

        Returns
        -------
        DataFrame
            model, metric, value, low, high, seeds. An undefined metric is NaN, and `warnings` says why.
        """
        rows = []
        for model in self.models:
            for metric in self._requested_metrics(metrics):
                values = self.values(model, metric)
                score = [math.nan] * 3
                if not np.isnan(values).any():
                    own = stats.interval(values)
                    score = np.clip([own.difference, own.low, own.high], *record(metric).bounds).tolist()
                rows.append([model, metric, *score, len(values)])
        return self.marked(pd.DataFrame(rows, columns=["model", "metric", "value", "low", "high", "seeds"]))

    def marked(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return a table of these results, with a column that says so if they are on validation data."""
        return table.assign(stage="validation") if self.study.is_validation else table

    def trait(self, name: str) -> pd.Series:
        """Give one feature of the test queries.

        Parameters
        ----------
        name
            "history_length", "item_popularity", "cold_item" or, where they apply, "friend_count" or "cold_user".

        Returns
        -------
        Series
            A value for each query.
        """
        if self.traits is None:
            raise InputError("These predictions came without their split. Group by a Series indexed by user id.")
        queries = self.traits.queries
        queries = queries.assign(cold_item=queries["item_popularity"] == 0)
        require_choice("A trait of these queries", name, list(queries))
        return queries[name]

    def caution(self, model: str) -> str:
        """Return the caution on a model's seeds: "one seed", "few seeds" or "". Identical runs count as one seed."""
        runs = self.of(model)
        if runs[0].deterministic:
            return ""
        are_copies = all(any(Caution.of(each).kind == SAME_SEEDS for each in run.warnings) for run in runs)
        if len(runs) == 1 or are_copies:
            return ONE_SEED
        return "few seeds" if len(runs) < ENOUGH_SEEDS else ""

    def only(self, models: Iterable[str]) -> Self:
        """Keep some of the models. Holm's correction then covers these alone.

        Parameters
        ----------
        models
            Their names.

        Returns
        -------
        Results
            Their runs, without the checks.
        """
        fewer = self.copy_with(runs=[run for model in models for run in self.of(model)], checks={})
        fewer._values = {key: values for key, values in self._values.items() if key[0] in fewer.models}
        return fewer

    def where(self, queries: Array) -> Self:
        """Keep some of the test queries.

        Parameters
        ----------
        queries
            True or False for each query, such as `results.trait("history_length") > 5`.

        Returns
        -------
        Results
            The same runs on the queries that are marked True, without the checks.
        """
        if np.shape(queries) != self.users.shape or np.asarray(queries).dtype != bool or not np.any(queries):
            raise InputError(f"Give True or False for each of the {len(self.users):,} queries, with at least one True.")
        kept = np.asarray(queries)
        facts = {"selected_from": len(kept), **self.study.facts}
        facts |= {"test_queries": int(kept.sum()), "test_users": len(np.unique(self.users[kept]))}
        return self.copy_with(
            study=self.study if kept.all() else replace(self.study, facts=facts),
            users=self.users[kept],
            runs=[replace(run, outcome=run.outcome.only(kept), diversity=None) for run in self.runs],
            spared=None if self.spared is None else self.spared[kept],
            traits=self.traits and self.traits.only(kept),
            fold=self.fold if kept.all() else None,
            checks={},
        )

    @property
    def target_rows(self) -> pd.DataFrame:
        """A row for each target or click row: its query, and what is known of its event."""
        if self.traits and (rows := self.traits.target_rows) is not None:
            return rows
        outcome = self.runs[0].outcome
        return pd.DataFrame({"query": outcome.query if isinstance(outcome, Ranks) else np.arange(len(self.users))})

    def where_targets(self, targets: Array) -> Self:
        """Return the runs on the `target_rows` that are marked True. A query keeps those of its targets."""
        rows = self.target_rows
        if len(rows) == len(self.users):
            return self.where(targets)
        assert self.traits
        runs = [replace(run, outcome=cast(Ranks, run.outcome).of_targets(targets)) for run in self.runs]
        fewer = self.copy_with(runs=runs, traits=replace(self.traits, events=rows[targets].reset_index(drop=True)))
        return fewer.where(np.bincount(rows["query"][targets], minlength=len(self.users)) > 0)

    def compact(self) -> Self:
        """Return the same runs in far less room: without their top lists, and with click scores in 16 bits."""
        return self.with_each(
            lambda own: own.copy_with(runs=[replace(run, outcome=run.outcome.compact()) for run in own.runs])
        )

    @cached_property
    def private_ids(self) -> UserIds:
        """The ids of all users that were read, which a report without ids may not quote."""
        if self.traits and self.traits.all_user_ids is not None:
            return UserIds([*self.user_ids, *self.traits.all_user_ids])
        are_positions = "#0" in self.user_ids and self.user_ids.str.fullmatch(r"#\d+").all()
        return UserIds(() if are_positions else self.user_ids)

    def measured(self, **changes: object) -> Self:
        """Measure the same runs in another way.

        Parameters
        ----------
        **changes
            Other `cutoffs`, `primary`, `families` of metrics, `recipe`, `gauc_weights` or `average`.

        Returns
        -------
        Results
            The runs and their checks, with those measures.
        """
        return self.with_each(lambda own: own._measured(changes))

    def _measured(self, changes: Mapping[str, Any]) -> Self:
        for name in changes:
            require_choice("A measure", name, ("cutoffs", "primary", "families", "recipe", "gauc_weights", "average"))
        options: dict[str, Any] = ({"primary": ""} if "cutoffs" in changes else {}) | dict(changes)
        measures = replace(self.study.measures, **options)
        stated = {
            "cutoffs": measures.cutoffs,
            "metric": measures.primary,
            "recipe": measures.recipe,
            "gauc_weights": measures.gauc_weights,
            "average": measures.average,
        }
        protocol = {name: stated.get(name, value) for name, value in self.study.protocol.items()}
        return self.copy_with(study=replace(self.study, measures=measures, protocol=protocol))

    @cached_property
    def without_repeats(self) -> Self | None:
        """The same runs without the `spared` queries; or None, if that would leave all queries or none."""
        return None if self.spared is None or self.spared.all() or not self.spared.any() else self.where(~self.spared)

    def copy_with(self, **changes: Any) -> Self:
        """Return a copy with other arguments."""
        other = type(self)(**{name: getattr(self, name) for name in _ARGUMENTS} | changes)
        old, new = ([(run.model, id(run.outcome)) for run in each.runs] for each in (self, other))
        if old == new and other.study.measures == self.study.measures and "users" not in changes:
            other._values = self._values  # the computed values still hold
        return other

    def with_each(self, change: Callable[[Any], Any]) -> Self:
        """Return a copy with one change made to these results, and to those of every check."""
        checks = {
            name: check._replace(results={label: change(each) for label, each in check.results.items()})
            for name, check in self.checks.items()
        }
        return change(self).copy_with(checks=checks)

    def _requested_metrics(self, metrics: Metrics) -> list[str]:
        if metrics is None:
            return self.metrics
        return [canonical(metric) for metric in ([metrics] if isinstance(metrics, str) else metrics)]


_ARGUMENTS = list(inspect.signature(Outcomes).parameters)
