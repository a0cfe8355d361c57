"""The same models under other protocols or with placebo inputs, and what the protocol's artefacts are worth."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from receval_nb.io.ids import TEXT
from receval_nb.metrics.definitions import direction
from receval_nb.results.cautions import ENOUGH_USERS
from receval_nb.results.comparisons import (
    LEAD,
    Focus,
    Margin,
    contrast,
    in_order_of_score,
    judged,
    pair_of,
    with_margin,
)
from receval_nb.results.results import Results
from receval_nb.stats.intervals import compare_one_more
from receval_nb.stats.verdicts import ALPHA


@dataclass(frozen=True, eq=False, repr=False)
class Controls:
    #: The results under each condition. The first is the experiment's own.
    results: Mapping[str, Results]
    #: Why each other condition could not be tried.
    skipped: Mapping[str, str]

    @property
    def own(self) -> Results:
        return next(iter(self.results.values()))

    def summary(self) -> pd.DataFrame:
        raise NotImplementedError

    def leads(
        self, focus: str = "", *, rivals: Sequence[str] | None = None, reference: str = "", margin: Margin = None
    ) -> pd.DataFrame:
        """The focus's lead under each condition, as `Results.lead` gives it. Without a focus, it is the leader's.

        A condition that lacks the focus, or all its rivals, has no row.
        """
        focus = focus or in_order_of_score(self.own)[0]
        rows = []
        for condition, results in self.results.items():
            present = [rival for rival in rivals or Focus.of(results, focus).rivals if rival in results.models]
            if {focus, reference} <= set(results.grid_columns) if reference else focus in results.models and present:
                row = results.lead(focus, rivals=present, reference=reference, margin=margin).iloc[0].to_dict()
                if len(results.user_ids) < ENOUGH_USERS:
                    row |= {"verdict": "undefined", "negligible": False, "caution": "too few users"}
                rows.append(row | {"condition": condition, "users": len(results.user_ids)})
        return pd.DataFrame(rows, columns=["condition", "users", *LEAD])

    def __repr__(self) -> str:
        return self.summary().to_string(index=False)

    def _repr_html_(self) -> str:
        return f'<div class="mathjax_ignore">{self.summary().to_html(index=False)}</div>'


class Robustness(Controls):
    """The same models under other protocols."""

    def summary(self, *, margin: Margin = None) -> pd.DataFrame:
        """Each model's primary score and place under each protocol, and its verdict against that one's leader.

        The leader is picked on test scores, so the correction covers every pair of models under a protocol.
        """
        tables = []
        for name, results in self.results.items():
            metric, models = results.primary, results.models
            table = results.summary(metric)
            places = (-direction(metric) * table["value"]).rank(method="min", na_option="bottom").astype(int)
            ordered = [models[i] for i in np.argsort(places, kind="stable")]
            pairs = [(behind, ahead) for i, ahead in enumerate(ordered) for behind in ordered[i + 1 :]]
            tests = contrast(results, pairs, metric, margin)
            tests = tests.loc[tests["baseline"] == ordered[0], ["model", "p_adjusted", "verdict", "caution"]]
            table = (
                table.assign(place=places)
                .merge(tests.astype({"model": TEXT}), how="left")
                .astype({"verdict": object, "caution": object})
            )
            tables.append(table.fillna({"verdict": "leader", "caution": ""}).assign(protocol=name))
        table = pd.concat(tables, ignore_index=True)
        return table[["protocol", *table.columns[:-1]]]


class Placebos(Controls):
    """The same models with one signal destroyed in their inputs."""

    def summary(self, *, margin: Margin = None) -> pd.DataFrame:
        """For each model and placebo, the primary score and its `drop`, with Holm's correction over all rows.

        The verdict is on the model under the placebo: worse means that it used the signal. Seeds are paired.
        """
        (_, own), *others = self.results.items()
        metric = own.primary
        rows = []
        pairs = []
        for model in own.models:
            real = own.values(model, metric)
            for name, results in others:
                fake = results.values(model, metric)
                rows.append([model, name, metric, real.mean(), fake.mean(), not np.array_equal(real, fake)])
                pair = with_margin(fake, real, own.study.measures, metric, margin)
                pairs.append(pair._replace(values=fake - real, base=np.zeros(real.shape[1])))
        tests = judged(own, pairs, metric)
        tests = tests.assign(difference=0 - tests["difference"], low=0 - tests["high"], high=0 - tests["low"])
        table = pd.DataFrame(rows, columns=["model", "placebo", "metric", "value", "placebo_value", "changed"])
        changed = table.pop("changed")
        tests = tests.rename(columns={"difference": "drop"})
        return table.join(tests).assign(caution=table["model"].map(own.caution), changed=changed)


class Shortcuts(Controls):
    """For each artefact, two counting models that differ only in whether they exploit it."""

    def summary(self, *, margin: Margin = None) -> pd.DataFrame:
        """shortcut, honest, exploiting, gain, low, high, and the test of the gain, with Holm's correction over all."""
        columns = [
            "shortcut",
            "honest",
            "exploiting",
            "gain",
            "low",
            "high",
            "p_adjusted",
            "verdict",
            "metric",
            "users",
        ]
        if not self.results:
            return pd.DataFrame(columns=columns)
        metric = self.own.primary
        pairs = [pair_of(each, "exploiting", "honest", metric, margin) for each in self.results.values()]
        table = judged(self.own, pairs, metric).rename(columns={"difference": "gain"})
        return table.assign(
            shortcut=list(self.results),
            honest=[pair.base.mean() for pair in pairs],
            exploiting=[pair.values.mean() for pair in pairs],
            metric=metric,
            users=[len(each.user_ids) for each in self.results.values()],
        )[columns]


class OverTime(Controls):
    """The same models under the study's own protocol, and in consecutive test periods with refit."""

    def summary(self, focus: str = "", **options: Any) -> pd.DataFrame:
        """The focus's lead in each period, as `leads` gives it. Periods share users, so each has its own verdict."""
        return self.leads(focus, **options).rename(columns={"condition": "period"})


class Convergence(Controls):
    """For each network, results on validation queries: its seeds, and then one run with twice the epochs."""

    def summary(self, *, margin: Margin = None) -> pd.DataFrame:
        """model, metric, value, longer, gain, p, and whether the longer run `gained`.

        It gained if it is better by more than the margin, and by more than the seeds differ (one-sided p < 0.05).
        """
        rows = []
        for model, results in self.results.items():
            metric = results.primary
            seeds, longer = (results.values(name, metric) for name in results.models)
            test = compare_one_more(longer, seeds)
            gain = test.difference * direction(metric)
            p = test.p / 2 if gain > 0 else 1 - test.p / 2
            least = with_margin(longer, seeds, results.study.measures, metric, margin).margin
            rows.append([model, metric, seeds.mean(), longer.mean(), gain, p, bool(p < ALPHA and gain > least)])
        return pd.DataFrame(rows, columns=["model", "metric", "value", "longer", "gain", "p", "gained"])
