"""The same models under other protocols."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import pandas as pd

from receval_nb.checks.check import OWN, Check, Plan, Study, Trainer, cause_of, claims_under
from receval_nb.common.errors import InputError, require_choice
from receval_nb.common.option_types import Names
from receval_nb.metrics.definitions import direction
from receval_nb.protocols.next_item import NextItem
from receval_nb.protocols.split import Split
from receval_nb.protocols.time_split import TIME_OPTIONS
from receval_nb.results import Margin, Results
from receval_nb.results.outcomes import Conditions

Protocols = Mapping[str, Mapping[str, Any]] | None

_SAMPLED = 100
_WEIGHTS = {"rows": "gAUC by rows", "positives": "gAUC by clicks", "equal": "unweighted gAUC"}


class Robustness(Check):
    """The same models under other protocols."""

    NAME = "robustness"

    @staticmethod
    def plan(study: Study, *, robustness: Names = (), protocols: Protocols = None) -> Plan | None:
        """Split the data under each of the `protocols`, or else under the usual ones that it allows."""
        if not (models := study.named(robustness)):
            if protocols is not None:
                raise InputError("protocols has no effect without robustness. Set robustness='all', or remove them.")
            return None
        if study.fold.study.is_validation:  # other protocols would read the test's events
            return None
        if study.data is None:
            raise InputError("Another protocol needs the data. Give the experiment the Dataset that was split.")
        folds, skipped = _usual_splits(study) if protocols is None else (_given_splits(study, protocols), {})
        is_reweighted = protocols is None and study.split.train.task == "click"
        return Plan(models, folds, skipped=skipped, excluded=study.fixed_among(models), details=is_reweighted)

    @classmethod
    def run(cls, plan: Plan, trainer: Trainer) -> Conditions:
        ran = super().run(plan, trainer)
        models = [name for name in plan.able_models if name in trainer.results.models]
        if plan.details and models:
            return ran._replace(results={**ran.results, **reweighted(trainer.results.only(models))})
        return ran

    def tables(self, focus: str, reference: str, margin: Margin) -> dict[str, pd.DataFrame]:
        scores = {self.NAME: self.summary()} if self.results else {}
        return scores | {"robustness_claims": self.claims(focus, reference=reference, margin=margin)}

    def summary(self) -> pd.DataFrame:
        """Give each model's primary score and place under each protocol.

        Returns
        -------
        DataFrame
            protocol, model, metric, value, low, high, seeds, place.
        """
        tried = [model for model in self.own.models if any(model in each.models for each in self.results.values())]
        tables = []
        for name, results in {OWN: self.own.only(tried or self.own.models), **self.results}.items():
            table = results.summary(results.primary)
            places = (-direction(results.primary) * table["value"]).rank(method="min", na_option="bottom")
            tables.append(table.assign(place=places.astype(int), protocol=name))
        table = pd.concat(tables, ignore_index=True)
        return table[["protocol", *table.columns[:-1]]]

    def claims(self, focus: str = "", *, reference: str = "", margin: Margin = None) -> pd.DataFrame:
        """Test the study's claim under each protocol, among the models that ran under it.

        Parameters
        ----------
        focus, reference, margin
            As for `Results.claim`. Without any focus, the study's best model is judged.

        Returns
        -------
        DataFrame
            condition, users, and the columns of `Results.claim`. The first row is the study's own.
        """
        return claims_under(self.own, self.results, focus, reference, margin)


def _given_splits(study: Study, protocols: Mapping[str, Mapping[str, Any]]) -> dict[str, Split]:
    if OWN in protocols or not all(isinstance(changes, Mapping) for changes in protocols.values()):
        raise InputError(
            f"Give each protocol a name other than {OWN!r} and its changes: {{'late': {{'holdout': 'time'}}}}."
        )
    return {name: _changed(study, changes) for name, changes in protocols.items()}


def _usual_splits(study: Study) -> tuple[dict[str, Split], dict[str, str]]:
    """Return the splits under the usual other protocols, and the reason for each that cannot be tried."""
    splits, skipped = {}, {}
    for name, changes in _usual_protocols(study.split).items():
        try:
            other = _changed(study, changes)
        except InputError as error:
            skipped[name] = cause_of(error)
            continue
        if other.fingerprint == study.split.fingerprint:
            skipped[name] = "it gives the same split"
        else:
            splits[name] = other
    return splits, skipped


def reweighted(results: Results) -> dict[str, Results]:
    """Return click results under each weighting of gAUC that gives other scores. That needs no other split."""
    by_scores: dict[tuple[float, ...], tuple[str, Results]] = {}
    for weights, name in _WEIGHTS.items():
        other = results.measured(primary="gauc", gauc_weights=weights)
        scores = tuple(round(other.values(model, "gauc").mean(), 12) for model in other.models)
        by_scores.setdefault(scores, (name, other))
    return dict(by_scores.values())


def _changed(study: Study, changes: Mapping[str, Any]) -> Split:
    split = study.split
    for option in changes:
        require_choice("A protocol's option", option, [field.name for field in fields(split.protocol)])
    # Another holdout brings its own defaults, but the rule on seen items stays.
    kept = {"hide_seen": split.protocol.hide_seen} if isinstance(split.protocol, NextItem) else {}
    return study.make_split(split.given_protocol.but(**kept | dict(changes)))


def _usual_protocols(split: Split) -> dict[str, dict[str, Any]]:
    protocol = split.protocol
    others = dict[str, dict[str, Any]]()
    if isinstance(protocol, NextItem):
        if split.study.sampled:
            unsampled = {"negatives": None, "candidates": None, "sampling": "uniform"}
            others["full ranking"] = unsampled | {"holdout": protocol.holdout}
        elif protocol.rerank is None:
            others[f"{_SAMPLED} sampled negatives"] = {"negatives": _SAMPLED}
        others["seen items shown" if protocol.hide_seen else "seen items hidden"] = {
            "hide_seen": not protocol.hide_seen
        }
    if protocol.holdout == "time":
        unset = dict.fromkeys(TIME_OPTIONS) | ({"new_items": "drop"} if isinstance(protocol, NextItem) else {})
        others["leave one out"] = {"holdout": "last", "test_share": 0, "validation_share": 0, **unset}
    else:
        shares = {name: getattr(protocol, name) or 0.1 for name in ("test_share", "validation_share")}
        others["global time"] = {"holdout": "time", **shares}
    names = {"shuffle": "ties shuffled", "file": "ties in file order", "group": "ties grouped"}
    return others | {name: {"ties": ties} for ties, name in names.items() if ties != protocol.ties}
