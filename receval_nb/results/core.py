"""`Results`: runs that share a split, and the tidy frames computed from them."""

import html
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from receval_nb import stats
from receval_nb.common.arrays import Array
from receval_nb.common.errors import InputError, require_choice
from receval_nb.common.words import listing
from receval_nb.datasets.reading.sources import PathLike
from receval_nb.models.grids import Cell
from receval_nb.protocols.study import Study
from receval_nb.results import cautions, comparisons, lists, slices, storage
from receval_nb.results.comparisons import Margin
from receval_nb.results.grid import Grid
from receval_nb.results.traits import Traits
from receval_nb.runs.run import TOP_ITEMS, Clicks, Ranks, Run, renumbered, shallowest
from receval_nb.stats.intervals import ENOUGH_SEEDS

Metrics = str | Iterable[str] | None


class Results:
    """`users` gives each test query's (or click row's) user, as a position in `user_ids`.

    `spared` marks the queries whose target repeats a seen item while the other seen items were hidden.
    `cells` gives the row and column of each model that is part of a grid.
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
        cells: Mapping[str, Cell] | None = None,
    ) -> None:
        if strangers := sorted({run.model for run in runs if run.fingerprint != study.fingerprint}):
            raise InputError(
                f"{listing(strangers)} ran on another split than {study.fingerprint[:12]}, so the scores cannot be "
                "compared. Evaluate all models on one split."
            )
        if len({(run.model, run.seed) for run in runs}) < len(runs):
            raise InputError("A model comes twice with the same seed. Give different models different names.")
        self.study, self.runs = study, tuple(runs)
        #: The test users, in the order of the columns of `values`.
        self.user_ids = user_ids[np.flatnonzero(np.bincount(users))]
        self.users, self.spared, self.traits = renumbered(users), spared, traits
        self.cells = {model: cell for model, cell in (cells or {}).items() if model in self.models}
        self._values: dict[tuple[str, str], Array] = {}

    @classmethod
    def load(cls, folder: PathLike) -> "Results":
        """Reopen the results in a report's folder. It needs neither the data nor the models."""
        path = Path(folder).expanduser()
        return cls(**storage.read_results(path / storage.OF_REPORT if (path / storage.OF_REPORT).is_dir() else path))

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
        return min(self.depth or TOP_ITEMS, TOP_ITEMS) if self.study.measures.task == "ranking" and self.traits else 0

    @property
    def has_grid(self) -> bool:
        rows, columns = ({cell[axis] for cell in self.cells.values()} for axis in (0, 1))
        return len(rows) * len(columns) == len(self.cells) > 0

    @property
    def grid(self) -> Grid:
        if not self.has_grid:
            raise InputError("These results hold no whole grid. List one among the models: see docs/click-models.md.")
        return Grid(self, {cell: model for model, cell in self.cells.items()})

    @property
    def depth(self) -> int | None:
        """The largest cut-off that all runs can answer, or None for any."""
        return shallowest(self.runs)

    def of(self, model: str) -> list[Run]:
        require_choice("The model", model, self.models)
        return [run for run in self.runs if run.model == model]

    def values(self, model: str, metric: str) -> Array:
        """The seeds-by-users array whose mean is the score, as `rv.stats.compare` takes it."""
        metric, measures = metric.lower(), self.study.measures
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
            for metric in self._chosen(metrics):
                values, score = self.values(model, metric), [math.nan] * 3
                if not np.isnan(values).any():
                    own = stats.interval(values)
                    score = np.clip(
                        [own.difference, own.low, own.high], 0, np.inf if metric == "logloss" else 1
                    ).tolist()
                rows.append([model, metric, *score, len(values)])
        return pd.DataFrame(rows, columns=["model", "metric", "value", "low", "high", "seeds"])

    def compare(self, baseline: str, metrics: Metrics = None, *, margin: Margin = None) -> pd.DataFrame:
        """Every other model against the baseline, with Holm's correction within each metric.

        `margin` is the largest difference that does not matter, in the metric's own units: one number, or
        one per metric. The default is 0.001 for click metrics and 1% of the baseline's score for ranking.
        `caution` names too few seeds, and a verdict that falls when the spared, repeated targets are left out.
        """
        require_choice("baseline", baseline, self.models)
        names = [(model, baseline) for model in self.models if model != baseline]
        families = [comparisons.contrast(self, names, metric, margin) for metric in self._chosen(metrics)]
        return pd.concat(families, ignore_index=True)

    def power(self, baseline: str = "", metric: str = "", *, margin: Margin = None) -> pd.DataFrame:
        """What each comparison could have seen: detectable, seed_share and seeds_needed, as in `rv.stats.Power`.

        `seeds_needed` is NaN where the verdict is settled; it and `seed_share` are NaN after a single seed.
        """
        return comparisons.power(
            self, self.compare(baseline or self.usual_baseline, metric or self.primary, margin=margin)
        )

    def by(
        self, key: slices.Key, baseline: str = "", metric: str = "", *, groups: int = 4, margin: Margin = None
    ) -> pd.DataFrame:
        """Scores and verdicts in groups of queries, with Holm's correction over all groups and models.

        `key` is "history_length", "item_popularity", "friend_count", or a Series indexed by user id. Numbers
        are cut into at most `groups` ranges. In a group of under 30 users, the verdict is undefined.
        """
        return slices.by(self, key, baseline or self.usual_baseline, (metric or self.primary).lower(), groups, margin)

    def beyond_accuracy(self, k: int = 10) -> pd.DataFrame:
        """Catalogue coverage, novelty and popularity bias of the top k: model, metric, value, low, high."""
        return lists.beyond_accuracy(self, k)

    def top_items(self, k: int = 10) -> pd.DataFrame:
        """Each run's lists, under the original ids: model, seed, query, user, rank, item. Ties fall in any order."""
        return lists.top_items(self, k)

    def per_user(self, metrics: Metrics = None) -> pd.DataFrame:
        """`values` under the original ids: model, seed, user, and a column for each metric."""
        return pd.concat(
            [
                pd.DataFrame(
                    {"model": model, "seed": run.seed, "user": self.user_ids}
                    | {metric: self.values(model, metric)[i] for metric in self._chosen(metrics)}
                )
                for model in self.models
                for i, run in enumerate(self.of(model))
            ],
            ignore_index=True,
        )

    def trait(self, name: str) -> pd.Series:
        """A value for each query, such as its "history_length"."""
        if self.traits is None:
            raise InputError("These predictions came without their split. Group by a Series indexed by user id.")
        require_choice("A trait of these queries", name, list(self.traits.queries))
        return self.traits.queries[name]

    @property
    def warnings(self) -> list[str]:
        """What a reader must know before trusting the numbers."""
        return cautions.warnings(self)

    def caution(self, model: str) -> str:
        runs = self.of(model)
        if runs[0].deterministic or len(runs) >= ENOUGH_SEEDS:
            return ""
        return "one seed" if len(runs) == 1 else "few seeds"

    def only(self, models: Iterable[str]) -> "Results":
        """The runs of some models. Holm's correction then covers these alone."""
        fewer = self._but(runs=[run for model in models for run in self.of(model)])
        fewer._values = {key: values for key, values in self._values.items() if key[0] in fewer.models}
        return fewer

    def where(self, queries: Array) -> "Results":
        """The same runs on the queries that are marked True."""
        if np.shape(queries) != self.users.shape or np.asarray(queries).dtype != bool or not np.any(queries):
            raise InputError(f"Give True or False for each of the {len(self.users):,} queries, with at least one True.")
        kept = np.asarray(queries)
        return self._but(
            users=self.users[kept],
            runs=[replace(run, outcome=_only(run.outcome, kept)) for run in self.runs],
            spared=None if self.spared is None else self.spared[kept],
            traits=self.traits and self.traits.only(kept),
        )

    def merge(self, other: "Results") -> "Results":
        """These runs together with more models from the same split."""
        if shared := [model for model in other.models if model in self.models]:
            raise InputError(f"Both results have a model called {listing(shared)}. Give it another name in one.")
        if other.study.fingerprint == self.study.fingerprint and not self.user_ids[self.users].equals(
            other.user_ids[other.users]
        ):
            raise InputError("The two results cover different queries. Merge them first, and then choose the queries.")
        traits = self.traits if other.traits else None
        return self._but(runs=self.runs + other.runs, cells=self.cells or other.cells, traits=traits)

    def measured(self, **changes: object) -> "Results":
        """The same runs under other `cutoffs`, `primary`, `recipe` or `gauc_weights`. Nothing is retrained."""
        for name in changes:
            require_choice("A measure", name, ("cutoffs", "primary", "recipe", "gauc_weights"))
        options: dict[str, Any] = ({"primary": ""} if "cutoffs" in changes else {}) | changes
        measures = replace(self.study.measures, **options)
        stated = {
            "cutoffs": measures.cutoffs,
            "metric": measures.primary,
            "recipe": measures.recipe,
            "gauc_weights": measures.gauc_weights,
        }
        protocol = {name: stated.get(name, value) for name, value in self.study.protocol.items()}
        return self._but(study=replace(self.study, measures=measures, protocol=protocol))

    def __repr__(self) -> str:
        return "\n".join([f"Results on {self.study.title}", self._wide().to_string(), *self.warnings])

    def _repr_html_(self) -> str:
        lines = [f"Results on {self.study.title}", *self.warnings]
        title, *warnings = (f"<p>{html.escape(line)}</p>" for line in lines)
        return f'<div class="mathjax_ignore">{title}{self._wide().to_html()}{"".join(warnings)}</div>'

    @cached_property
    def without_repeats(self) -> "Results | None":
        """The same runs without the queries whose repeated target was spared; None if there are no such queries."""
        return None if self.spared is None or self.spared.all() or not self.spared.any() else self.where(~self.spared)

    def _but(self, **changes: Any) -> "Results":
        names = ("study", "users", "user_ids", "runs", "spared", "traits", "cells")
        return Results(**{name: getattr(self, name) for name in names} | changes)

    def _wide(self) -> pd.DataFrame:
        scores = self.summary().pivot(index="model", columns="metric", values="value")
        return scores.loc[self.models, self.metrics].round(4).rename_axis(index=None, columns=None)

    def _chosen(self, metrics: Metrics) -> list[str]:
        return (
            self.metrics
            if metrics is None
            else [m.lower() for m in ([metrics] if isinstance(metrics, str) else metrics)]
        )


def _only(outcome: Ranks | Clicks, queries: Array) -> Ranks | Clicks:
    return (
        outcome.only(queries)
        if isinstance(outcome, Ranks)
        else Clicks(outcome.labels[queries], outcome.scores[queries])
    )
