"""The same models with one signal destroyed in their inputs."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from receval_nb.checks.check import Check, Plan, Study
from receval_nb.common.errors import InputError
from receval_nb.common.option_types import Names
from receval_nb.protocols.placebo import PLACEBOS, obstacle, placebo
from receval_nb.results import Margin
from receval_nb.results.comparisons import Pair, has_seeds, judged, margin_for, settled


class Placebos(Check):
    """The same models with one signal destroyed in their inputs."""

    NAME = "placebos"

    @staticmethod
    def plan(study: Study, *, placebos: Names = (), placebo_kinds: Names | None = None) -> Plan | None:
        """By default, all kinds that the data allows. The content is swapped only if a model says that it uses it."""
        if not (models := study.named(placebos)):
            if placebo_kinds is not None:
                raise InputError("placebo_kinds has no effect without placebos. Set placebos='all', or remove them.")
            return None
        skipped = {}
        if placebo_kinds is None:
            uses_content = any(_uses_content(study.models[name].model) for name in models)
            obstacles = {kind: obstacle(study.fold, kind) for kind in PLACEBOS if kind != "content" or uses_content}
            skipped = {PLACEBOS[kind]: reason for kind, reason in obstacles.items() if reason}
            placebo_kinds = [kind for kind, reason in obstacles.items() if not reason]
        kinds = [placebo_kinds] if isinstance(placebo_kinds, str) else list(placebo_kinds)
        if not kinds:
            raise InputError(f"placebo_kinds is empty. Leave it out, or choose from: {', '.join(PLACEBOS)}.")
        folds = {kind: placebo(study.fold, kind) for kind in kinds}
        named = {PLACEBOS[kind]: fold for kind, fold in folds.items()}
        return Plan(models, named, skipped=skipped, excluded=study.fixed_among(models))

    def tables(self, focus: str, reference: str, margin: Margin) -> dict[str, pd.DataFrame]:
        return {self.NAME: self.summary(margin=margin)}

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


def _uses_content(model: Any) -> bool:
    """A model whose search has yet to run is still a mapping of its options."""
    if isinstance(model, Mapping):
        return model.get("content") is True or _uses_content(model["model"])
    return getattr(model, "content", False) is True
