"""`Outcomes`: the runs, and each user's value of a metric. The analyses build on it, and `Results` offers them."""

import math
from collections.abc import Iterable, Mapping, Sequence, Sized
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from receval_nb import stats
from receval_nb.common.arrays import Array
from receval_nb.common.errors import InputError, require_choice
from receval_nb.common.words import listing
from receval_nb.io.files import content_hash
from receval_nb.io.ids import TEXT
from receval_nb.metrics.definitions import canonical, record
from receval_nb.protocols.study import Study
from receval_nb.results.id_mask import IdMask, anonymous_run
from receval_nb.results.query_features import Traits
from receval_nb.results.run import TOP_ITEMS, Failure, GridCell, Ranks, Run, is_named_after, renumbered, shallowest
from receval_nb.stats import format_1, format_2
from receval_nb.stats.intervals import ENOUGH_SEEDS, VERSION, Comparison
from receval_nb.stats.noise import checked

Metrics = str | Iterable[str] | None


class Outcomes:
    """Runs that share a split.

    `users` gives each test query's (or click row's) user, as a position in `user_ids`.

    `spared` marks the queries whose target repeats a seen item while the other seen items were hidden.
    `cells` gives the row and column of each model that is part of a grid.
    `failures` are the runs that raised an error. Their models have no runs here.
    `test` is the version of the statistical test. Only `verify` asks for an earlier one.
    """

    def __init__(
        self,
        study: Study,
        users: Array,
        user_ids: pd.Index,
        runs: Sequence[Run],
        spared: Array | None = None,
        *,
        traits: Traits | None = None,
        cells: Mapping[str, GridCell] | None = None,
        failures: Sequence[Failure] = (),
        test: int = VERSION,
    ) -> None:
        if strangers := sorted({run.model for run in runs if run.fingerprint != study.fingerprint}):
            raise InputError(
                f"{listing(strangers)} ran on another split than {study.fingerprint[:12]}, so the scores cannot be "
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
        self.test = test
        self._values: dict[tuple[str, str], Array] = {}

    @property
    def models(self) -> list[str]:
        return list(dict.fromkeys(run.model for run in self.runs))

    @property
    def metrics(self) -> list[str]:
        return self.study.measures.names

    @property
    def primary(self) -> str:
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
        """The largest cut-off that all runs can answer, or None for any."""
        return shallowest(self.runs)

    @cached_property
    def outcome_hash(self) -> str:
        """Differs between two results if any run's ranks or scores do."""
        outcomes = [run.outcome.above if isinstance(run.outcome, Ranks) else run.outcome.scores for run in self.runs]
        return content_hash(self.models, *outcomes)

    def of(self, model: str) -> list[Run]:
        """A model's runs, one for each seed."""
        require_choice("The model", model, self.models)
        return [run for run in self.runs if run.model == model]

    def variants(self, model: str) -> list[str]:
        """A model's ablations: those declared with `variant_of`, named like "sten (no time)", or cells of its grid."""

        def is_variant(run: Run) -> bool:
            if run.variant_of:
                return run.variant_of == model
            return is_named_after(run.model, model) or (run.model in self.cells and run.key == model)

        return list(dict.fromkeys(run.model for run in self.runs if is_variant(run)))

    def share_seeds(self, first: str, second: str) -> bool:
        """Whether the design pairs two models' seeds: they are cells of a grid, or one network and its ablations."""
        if [run.seed for run in self.of(first)] != [run.seed for run in self.of(second)]:
            return False
        declared = self.of(first)[0].variant_of
        if declared and declared == self.of(second)[0].variant_of:
            return True
        networks = ([model, *self.variants(model)] for model in self.models)
        return any(first in group and second in group for group in (self.cells, *networks))

    def interval(self, values: ArrayLike) -> Comparison:
        """As `rv.stats.interval`."""
        own = checked("values", values)
        return self.rule.compare(own, np.zeros(own.shape[1]))

    @property
    def rule(self) -> Any:
        """The module whose `compare` and `power` make the tests."""
        return {1: format_1, 2: format_2}.get(self.test, stats)

    def values(self, model: str, metric: str) -> Array:
        """The seeds-by-users array whose mean is the score, as `rv.stats.compare` takes it."""
        metric = canonical(metric)
        measures = self.study.measures
        if (model, metric) not in self._values:
            k = measures.parse(metric)[1]
            for run in self.of(model):
                if isinstance(run.outcome, Ranks) and run.outcome.depth is not None and k > run.outcome.depth:
                    raise InputError(
                        f"The lists of {model!r} support only cut-offs up to {run.outcome.depth}, so {metric} is "
                        "unknown. Use a smaller cut-off or longer lists; or, if the model recommends nothing "
                        "beyond them, pass complete=True."
                    )
            values = np.array([run.outcome.by_user(metric, self.users, measures) for run in self.of(model)])
            values.flags.writeable = False
            self._values[model, metric] = values
        return self._values[model, metric]

    def summary(self, metrics: Metrics = None) -> pd.DataFrame:
        """Each model's score and 95% interval: model, metric, value, low, high, seeds. Any cut-off works.

        An undefined metric is NaN, and `warnings` says why.
        """
        rows = []
        for model in self.models:
            for metric in self._metrics_asked(metrics):
                values = self.values(model, metric)
                score = [math.nan] * 3
                if not np.isnan(values).any():
                    own = self.interval(values)
                    score = np.clip([own.difference, own.low, own.high], *record(metric).bounds).tolist()
                rows.append([model, metric, *score, len(values)])
        return pd.DataFrame(rows, columns=["model", "metric", "value", "low", "high", "seeds"])

    def trait(self, name: str) -> pd.Series:
        """A value for each query, such as its "history_length"."""
        if self.traits is None:
            raise InputError("These predictions came without their split. Group by a Series indexed by user id.")
        queries = self.traits.queries
        queries = queries.assign(cold_item=queries["item_popularity"] == 0)
        require_choice("A trait of these queries", name, list(queries))
        return queries[name]

    def caution(self, model: str) -> str:
        """Either "one seed", "few seeds", or nothing."""
        runs = self.of(model)
        if runs[0].deterministic or len(runs) >= ENOUGH_SEEDS:
            return ""
        return "one seed" if len(runs) == 1 else "few seeds"

    def only(self, models: Iterable[str]) -> Self:
        """The runs of some models. Holm's correction then covers these alone."""
        fewer = self._copy_with(runs=[run for model in models for run in self.of(model)])
        fewer._values = {key: values for key, values in self._values.items() if key[0] in fewer.models}
        return fewer

    def where(self, queries: Array) -> Self:
        """The same runs on the queries that are marked True."""
        if np.shape(queries) != self.users.shape or np.asarray(queries).dtype != bool or not np.any(queries):
            raise InputError(f"Give True or False for each of the {len(self.users):,} queries, with at least one True.")
        kept = np.asarray(queries)
        return self._copy_with(
            users=self.users[kept],
            runs=[replace(run, outcome=run.outcome.only(kept), diversity=None) for run in self.runs],
            spared=None if self.spared is None else self.spared[kept],
            traits=self.traits and self.traits.only(kept),
        )

    def compact(self) -> Self:
        """The same runs in far less room: without their top lists, and with click scores in 16 bits."""
        return self._copy_with(runs=[replace(run, outcome=run.outcome.compact()) for run in self.runs])

    def without_ids(self) -> Self:
        """The same runs, with users and items called by their positions, as "#0", and without titles or quoted ids."""
        traits = self.traits and replace(
            self.traits, popularity=self.traits.popularity.set_axis(_positions(self.traits.popularity)), titles=None
        )
        return self.without_quoted_ids()._copy_with(user_ids=_positions(self.user_ids), traits=traits)

    def without_quoted_ids(self) -> Self:
        """The same runs, without the ids that a model's errors, warnings or settings may quote."""
        runs = [anonymous_run(run, self.id_mask) for run in self.runs]
        failures = [failure.without_message() for failure in self.failures]
        return (
            self
            if [*runs, *failures] == [*self.runs, *self.failures]
            else self._copy_with(runs=runs, failures=failures)
        )

    @cached_property
    def id_mask(self) -> IdMask:
        """Hides these users' and items' ids in a user's own text."""
        return IdMask(self.user_ids, *([self.traits.popularity.index] if self.traits else []))

    def measured(self, **changes: object) -> Self:
        """The same runs under other `cutoffs`, `primary`, `families` of metrics, `recipe` or `gauc_weights`."""
        for name in changes:
            require_choice("A measure", name, ("cutoffs", "primary", "families", "recipe", "gauc_weights"))
        options: dict[str, Any] = ({"primary": ""} if "cutoffs" in changes else {}) | changes
        measures = replace(self.study.measures, **options)
        stated = {
            "cutoffs": measures.cutoffs,
            "metric": measures.primary,
            "recipe": measures.recipe,
            "gauc_weights": measures.gauc_weights,
        }
        protocol = {name: stated.get(name, value) for name, value in self.study.protocol.items()}
        return self._copy_with(study=replace(self.study, measures=measures, protocol=protocol))

    @cached_property
    def without_repeats(self) -> Self | None:
        """The same runs without the queries whose repeated target was spared; None if there are no such queries."""
        return None if self.spared is None or self.spared.all() or not self.spared.any() else self.where(~self.spared)

    def _copy_with(self, **changes: Any) -> Self:
        names = ("study", "users", "user_ids", "runs", "spared", "traits", "cells", "failures", "test")
        return type(self)(**{name: getattr(self, name) for name in names} | changes)

    def _metrics_asked(self, metrics: Metrics) -> list[str]:
        if metrics is None:
            return self.metrics
        return [canonical(metric) for metric in ([metrics] if isinstance(metrics, str) else metrics)]


def _positions(values: Sized) -> pd.Index:
    return "#" + pd.RangeIndex(len(values)).astype(TEXT)
