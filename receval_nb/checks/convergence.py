"""Whether a network's training was long enough: one seed trains twice as long, and validation compares them."""

import math

import pandas as pd

from receval_nb.checks.check import Check, Plan, Study, Trainer
from receval_nb.common.option_types import Names
from receval_nb.metrics.definitions import direction
from receval_nb.models.lookup import ModelEntry, is_network
from receval_nb.results import Margin
from receval_nb.results.comparisons import has_seeds, margin_for, metric_and_margin
from receval_nb.results.outcomes import Conditions
from receval_nb.stats.intervals import compare_one_more
from receval_nb.stats.verdicts import ALPHA


class Convergence(Check):
    """For each network, results on validation queries: its seeds, and then one run with twice the epochs."""

    NAME = "convergence"

    @staticmethod
    def plan(study: Study, *, convergence: Names = ()) -> Plan | None:
        if not (models := study.named(convergence)):
            return None
        if not study.split.has_validation:
            return Plan(models, excluded=dict.fromkeys(models, "there is no validation part"))
        others = [name for name in models if not is_network(study.models[name], study.split.train.task)]
        excluded = dict.fromkeys(others, "it is not built on rv.nn, so the kit cannot lengthen its training")
        return Plan(models, {"validation": study.split.validation_fold}, excluded=excluded)

    @classmethod
    def run(cls, plan: Plan, trainer: Trainer) -> Conditions:
        usual = super().run(plan, trainer)
        if not usual.results:
            return usual
        seeds = usual.results["validation"]
        labels = {name: f"{name}, twice as long" for name in seeds.models}
        entries = {label: doubled(trainer.models[name], seeds.of(name)[0].seed) for name, label in labels.items()}
        longer = trainer.trained(plan.folds["validation"], entries)
        results = {
            name: seeds.only([name]).copy_with(runs=[*seeds.of(name), *longer.of(label)], failures=[], focus="")
            for name, label in labels.items()
            if label in longer.models
        }
        failed = [name for name in plan.able_models if name not in results]
        return Conditions(results, {**usual.skipped, **dict.fromkeys(failed, "a run failed")})

    def tables(self, focus: str, reference: str, margin: Margin) -> dict[str, pd.DataFrame]:
        return {self.NAME: self.summary(margin=margin)}

    def summary(self, *, margin: Margin = None) -> pd.DataFrame:
        """Test whether the longer run is better than another seed would be.

        Parameters
        ----------
        margin
            As for `Results.compare`.

        Returns
        -------
        DataFrame
            model, metric, value, longer, gain, the one-sided p, and whether it gained: by more than the margin, with
            p under 0.05. With one seed there is no p.
        """
        metric, margin = metric_and_margin(self.own, "", margin)
        rows = []
        for model, results in self.results.items():
            seeds, longer = (results.values(name, metric) for name in results.models)
            test = compare_one_more(longer, seeds)
            gain = test.difference * direction(metric)
            one_sided = test.p / 2 if gain > 0 else 1 - test.p / 2
            p = one_sided if has_seeds(results, [model]) else math.nan
            gained = bool(p < ALPHA and gain > margin_for(metric, seeds, margin))
            rows.append([model, metric, seeds.mean(), longer.mean(), gain, p, gained])
        columns = ["model", "metric", "value", "longer", "gain", "p", "gained"]
        return pd.DataFrame(rows, columns=columns).astype({"gained": bool})


def doubled(entry: ModelEntry, seed: int) -> ModelEntry:
    """Return the model with twice its epochs and patience, under one seed."""
    model = entry.model.configured({}, {"epochs": 2 * entry.model.epochs, "patience": 2 * entry.model.patience})
    return entry._replace(model=model, seeds=[seed], cell=None, variant_of="")
