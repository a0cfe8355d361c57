"""The same models with one signal destroyed in their inputs."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from receval_nb.checks.check import Check, Plan
from receval_nb.common.errors import InputError
from receval_nb.protocols.placebo import PLACEBOS, obstacle, placebo
from receval_nb.protocols.split import Split
from receval_nb.results import Margin
from receval_nb.results.comparisons import Pair, has_seeds, judged, margin_for, settled


class Placebos(Check):
    """The same models with one signal destroyed in their inputs."""

    NAME = "placebos"

    def summary(self, *, margin: Margin = None) -> pd.DataFrame:
        """Test what each model loses under each placebo, with paired seeds and Holm's correction over all rows.

        Parameters
        ----------
        margin
            As for `Results.compare`.

        Returns
        -------
        DataFrame
            model, placebo, metric, value, placebo_value, the drop with its test, and whether any outcome changed.
            The verdict is on the model under the placebo, so "worse" means that it used the signal.
        """
        own = self.own
        metric, margin = settled(own, "", margin)
        rows = []
        pairs = []
        for model in own.models:
            for name, results in self.results.items():
                if model in results.models:
                    real, fake = own.values(model, metric), results.values(model, metric)
                    rows.append([model, name, metric, real.mean(), fake.mean(), not np.array_equal(real, fake)])
                    least = margin_for(metric, real, margin)
                    pairs.append(Pair(fake - real, np.zeros(real.shape[1]), least, False, has_seeds(own, [model])))
        tests = judged(pairs, metric)
        tests = tests.assign(difference=0 - tests["difference"], low=0 - tests["high"], high=0 - tests["low"])
        table = pd.DataFrame(rows, columns=["model", "placebo", "metric", "value", "placebo_value", "changed"])
        changed = table.pop("changed")
        tests = tests.rename(columns={"difference": "drop"})
        return table.join(tests).assign(caution=table["model"].map(own.caution), changed=changed)


def plan(split: Split, kinds: Iterable[str] | str | None, *, uses_content: bool) -> Plan:
    """By default, all kinds that the data allows; the content is swapped only if a model says that it uses it."""
    skipped = {}
    if kinds is None:
        usual = [kind for kind in PLACEBOS if kind != "content" or uses_content]
        skipped = {PLACEBOS[kind]: why for kind in usual if (why := obstacle(split, kind))}
        kinds = [kind for kind in usual if not obstacle(split, kind)]
    splits = {kind: placebo(split, kind) for kind in ([kinds] if isinstance(kinds, str) else kinds)}
    if not splits:
        raise InputError(f"placebo_kinds is empty. Leave it out, or choose from: {', '.join(PLACEBOS)}.")
    return Plan({PLACEBOS[kind]: other for kind, other in splits.items()}, skipped)
