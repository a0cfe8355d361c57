"""Whether a network's training was long enough: one seed trains twice as long, and validation compares them."""

import math

import pandas as pd

from receval_nb.checks.check import Check
from receval_nb.metrics.definitions import direction
from receval_nb.models.lookup import ModelEntry
from receval_nb.protocols.interface import Configurable
from receval_nb.protocols.split import Split
from receval_nb.results import Margin
from receval_nb.results.comparisons import has_seeds, margin_for, settled
from receval_nb.stats.intervals import compare_one_more
from receval_nb.stats.verdicts import ALPHA


class Convergence(Check):
    """For each network, results on validation queries: its seeds, and then one run with twice the epochs."""

    NAME = "convergence"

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
        metric, margin = settled(self.own, "", margin)
        rows = []
        for model, results in self.results.items():
            seeds, longer = (results.values(name, metric) for name in results.models)
            test = compare_one_more(longer, seeds)
            gain = test.difference * direction(metric)
            p = (test.p / 2 if gain > 0 else 1 - test.p / 2) if has_seeds(results, [model]) else math.nan
            gained = bool(p < ALPHA and gain > margin_for(metric, seeds, margin))
            rows.append([model, metric, seeds.mean(), longer.mean(), gain, p, gained])
        columns = ["model", "metric", "value", "longer", "gain", "p", "gained"]
        return pd.DataFrame(rows, columns=columns).astype({"gained": bool})


def obstacle(split: Split, model: object) -> str:
    """Return why a model's training cannot be checked, or nothing."""
    if not len(split.for_choosing.validation):
        return "there is no validation part"
    return (
        "" if isinstance(model, Configurable) else "it is not built on rv.nn, so the kit cannot lengthen its training"
    )


def doubled(entry: ModelEntry, seed: int) -> ModelEntry:
    """Return the model with twice its epochs and patience, under one seed."""
    model = entry.model.configured({}, {"epochs": 2 * entry.model.epochs, "patience": 2 * entry.model.patience})
    return entry._replace(model=model, seeds=[seed], cell=None, variant_of="")
