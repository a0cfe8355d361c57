"""`Results`: runs that share a split, and the tidy frames computed from them."""

import html
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from receval_nb import stats
from receval_nb.common.arrays import Array
from receval_nb.common.errors import InputError, require_choice
from receval_nb.common.words import count, listing
from receval_nb.metrics.click import are_probabilities
from receval_nb.metrics.measures import direction, label
from receval_nb.protocols.study import Study
from receval_nb.runs.run import Clicks, Ranks, Run, renumbered, shallowest
from receval_nb.stats.intervals import ENOUGH_SEEDS

CLICK_MARGIN = 0.001
RANKING_MARGIN = 0.01
REPEATS_ONLY = "rests on repeats"
_ENOUGH_USERS = 30
_SUMMARY = ["model", "metric", "value", "low", "high", "seeds"]
_COMPARISON = ["model", "baseline", "metric", "difference", "low", "high", "p", "p_adjusted", "verdict"]
_COMPARISON += ["negligible", "margin", "caution"]

Metrics = str | Iterable[str] | None


class Results:
    """`users` gives each test query's (or click row's) user, as a position in `user_ids`.

    `spared` marks the queries whose target repeats a seen item while the other seen items were hidden.
    """

    def __init__(
        self, study: Study, users: Array, user_ids: pd.Index, runs: Sequence[Run], spared: Array | None = None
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
        self._users, self._spared = renumbered(users), spared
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
            values = np.array([run.outcome.by_user(metric, self._users, measures) for run in self.of(model)])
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
        return pd.DataFrame(rows, columns=_SUMMARY)

    def compare(
        self, baseline: str, metrics: Metrics = None, *, margin: float | Mapping[str, float] | None = None
    ) -> pd.DataFrame:
        """Every other model against the baseline, with Holm's correction within each metric.

        `margin` is the largest difference that does not matter, in the metric's own units: one number, or
        one per metric. The default is 0.001 for click metrics and 1% of the baseline's score for ranking.
        `caution` names too few seeds, and a verdict that falls when the spared, repeated targets are left out.
        """
        require_choice("baseline", baseline, self.models)
        others, rows = [model for model in self.models if model != baseline], []
        for metric in self._chosen(metrics):
            base = self.values(baseline, metric)
            width = self._margin(margin, metric, float(base.mean()))
            defined = [model for model in others if not np.isnan(self.values(model, metric).sum() + base.sum())]
            family = [stats.compare(self.values(model, metric), base) for model in defined]
            verdicts = stats.judge(family, margin=width, higher_is_better=direction(metric) > 0)
            judged = dict(zip(defined, zip(family, verdicts, strict=True), strict=True))
            for model in others:
                numbers: list[object] = [*[math.nan] * 5, "undefined", False]
                if model in judged:
                    test, verdict = judged[model]
                    numbers = [
                        test.difference,
                        test.low,
                        test.high,
                        test.p,
                        verdict.p_adjusted,
                        verdict.verdict,
                        verdict.negligible,
                    ]
                caution = "; ".join(dict.fromkeys(filter(None, map(self._caution, (model, baseline)))))
                rows.append([model, baseline, metric, *numbers, width, caution])
        table = pd.DataFrame(rows, columns=_COMPARISON)
        if self.without_repeats is not None and len(table):
            rest = self.without_repeats.compare(baseline, self._chosen(metrics), margin=margin)["verdict"]
            fragile = table["verdict"].isin(["better", "worse"]) & (rest != table["verdict"])
            table.loc[fragile, "caution"] = (REPEATS_ONLY + "; " + table["caution"]).str.strip("; ")
        return table

    @property
    def warnings(self) -> list[str]:
        """What a reader must know before trusting the numbers."""
        found = list(self.study.origin.warnings)
        found += dict.fromkeys(f"{run.model}: {warning}" for run in self.runs for warning in run.warnings)
        cautions = {
            "one seed": "ran with one seed, so the variation between seeds is unknown and intervals may be too narrow.",
            "few seeds": (
                f"ran with fewer than {ENOUGH_SEEDS} seeds, so intervals are widened and real differences "
                "may be missed."
            ),
        }
        for caution, text in cautions.items():
            if models := [model for model in self.models if self._caution(model) == caution]:
                found.append(f"{listing(models)} {text}")
        raw = [
            run.model
            for run in self.runs
            if isinstance(run.outcome, Clicks) and not are_probabilities(run.outcome.scores)
        ]
        if raw:
            found.append(f"Logloss is undefined for {listing(dict.fromkeys(raw))}: the scores are not probabilities.")
        if self.study.measures.task == "click" and np.isnan(self.values(self.models[0], "gauc")).any():
            found.append(f"{label('gauc')} is undefined: no test user has both a click and a non-click.")
        if self.study.measures.recipe == "spec":
            found.append("Metrics follow the specs' literal recipes, which differ from the papers' definitions.")
        if len(self.user_ids) < _ENOUGH_USERS:
            found.append(f"With only {count(len(self.user_ids), 'test user')}, intervals and verdicts are unreliable.")
        return found

    def only(self, models: Iterable[str]) -> "Results":
        """The runs of some models. Holm's correction then covers these alone."""
        runs = [run for model in models for run in self.of(model)]
        return Results(self.study, self._users, self.user_ids, runs, self._spared)

    def merge(self, other: "Results") -> "Results":
        """These runs together with more models from the same split."""
        if shared := [model for model in other.models if model in self.models]:
            raise InputError(f"Both results have a model called {listing(shared)}. Give it another name in one.")
        return Results(self.study, self._users, self.user_ids, self.runs + other.runs, self._spared)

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
        return Results(
            replace(self.study, measures=measures, protocol=protocol),
            self._users,
            self.user_ids,
            self.runs,
            self._spared,
        )

    def __repr__(self) -> str:
        return "\n".join([f"Results on {self.study.title}", self._wide().to_string(), *self.warnings])

    def _repr_html_(self) -> str:
        lines = [f"Results on {self.study.title}", *self.warnings]
        title, *warnings = (f"<p>{html.escape(line)}</p>" for line in lines)
        return f'<div class="mathjax_ignore">{title}{self._wide().to_html()}{"".join(warnings)}</div>'

    @cached_property
    def without_repeats(self) -> "Results | None":
        """The same runs without the queries whose repeated target was spared; None if there are no such queries."""
        if self._spared is None or self._spared.all() or not self._spared.any():
            return None
        runs = [
            replace(run, outcome=run.outcome.only(~self._spared)) for run in self.runs if isinstance(run.outcome, Ranks)
        ]
        return Results(self.study, self._users[~self._spared], self.user_ids, runs)

    def _wide(self) -> pd.DataFrame:
        scores = self.summary().pivot(index="model", columns="metric", values="value")
        return scores.loc[self.models, self.metrics].round(4).rename_axis(index=None, columns=None)

    def _chosen(self, metrics: Metrics) -> list[str]:
        return (
            self.metrics
            if metrics is None
            else [m.lower() for m in ([metrics] if isinstance(metrics, str) else metrics)]
        )

    def _caution(self, model: str) -> str:
        runs = self.of(model)
        if runs[0].deterministic or len(runs) >= ENOUGH_SEEDS:
            return ""
        return "one seed" if len(runs) == 1 else "few seeds"

    def _margin(self, margin: float | Mapping[str, float] | None, metric: str, base: float) -> float:
        if isinstance(margin, Mapping):
            for name in margin:
                self.study.measures.parse(name)
        given = margin.get(metric) if isinstance(margin, Mapping) else margin
        if given is None:
            return CLICK_MARGIN if self.study.measures.task == "click" else RANKING_MARGIN * base
        if isinstance(given, bool) or not isinstance(given, int | float) or not 0 <= given < math.inf:
            raise InputError(f"margin must be a number of at least 0, not {given!r}.")
        return float(given)
