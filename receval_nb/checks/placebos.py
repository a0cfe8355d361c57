"""The same models with one signal destroyed in their inputs."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from receval_nb.checks.check import Check, Plan, Study
from receval_nb.common.errors import InputError
from receval_nb.common.option_types import Names
from receval_nb.protocols.placebo import PLACEBOS, kinds_for, obstacle, placebo
from receval_nb.results import Margin
from receval_nb.results.comparisons import Pair, compare_pairs, has_seeds, margin_for, metric_and_margin


class Placebos(Check):
    """The same models with one signal destroyed in their inputs."""

    NAME = "placebos"

    @staticmethod
    def plan(study: Study, *, placebos: Names = (), placebo_kinds: Names | None = None) -> Plan | None:
        """By default, all kinds that the data allows. Content and columns are shuffled only if a model reads them."""
        if not (models := study.named(placebos)):
            if placebo_kinds is not None:
                raise InputError("placebo_kinds has no effect without placebos. Set placebos='all', or remove them.")
            return None
        skipped = {}
        if placebo_kinds is None:
            uses_content = any(_option(study.models[name].model, "content") is True for name in models)
            read = [column for name in models for column in _option(study.models[name].model, "columns") or ()]
            obstacles = {kind: obstacle(study.fold, kind) for kind in PLACEBOS if kind != "content" or uses_content}
            skipped = {PLACEBOS[kind]: reason for kind, reason in obstacles.items() if reason}
            placebo_kinds = [kind for kind, reason in obstacles.items() if not reason]
            placebo_kinds += [name for name in kinds_for(study.fold) if name in read and name not in PLACEBOS]
        kinds = [placebo_kinds] if isinstance(placebo_kinds, str) else list(placebo_kinds)
        if not kinds:
            raise InputError(f"placebo_kinds is empty. Leave it out, or choose from: {', '.join(PLACEBOS)}.")
        folds = {kind: placebo(study.fold, kind) for kind in kinds}
        named = {kinds_for(study.fold)[kind]: fold for kind, fold in folds.items()}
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
        metric, margin = metric_and_margin(own, "", margin)
        rows = []
        pairs = []
        for model in own.models:
            for name, results in self.results.items():
                if model in results.models:
                    real, fake = own.values(model, metric), results.values(model, metric)
                    rows.append([model, name, metric, real.mean(), fake.mean(), not np.array_equal(real, fake)])
                    least = margin_for(metric, real, margin)
                    pairs.append(Pair(fake - real, np.zeros(real.shape[1]), least, False, has_seeds(own, [model])))
        tests = compare_pairs(pairs, metric)
        tests = tests.assign(difference=0 - tests["difference"], low=0 - tests["high"], high=0 - tests["low"])
        table = pd.DataFrame(rows, columns=["model", "placebo", "metric", "value", "placebo_value", "changed"])
        changed = table.pop("changed")
        tests = tests.rename(columns={"difference": "drop"})
        return table.join(tests).assign(caution=table["model"].map(own.caution), changed=changed)


def _option(model: Any, name: str) -> Any:
    """Return one of a model's options, or None. A model whose search has yet to run is still a mapping of them."""
    if isinstance(model, Mapping):
        return model.get(name, _option(model["model"], name))
    value = getattr(model, name, None)
    return value if isinstance(value, bool | list | tuple) else None
