"""Scoring predictions that were made elsewhere."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from receval_nb.common.errors import DataWarning, InputError, raise_all, require_choice, require_flag
from receval_nb.io.formats import Tabular
from receval_nb.io.sources import Source
from receval_nb.predictions.matching import Predictions
from receval_nb.predictions.truth import Truth, read_truth
from receval_nb.protocols.split import Split
from receval_nb.results import Results, Traits
from receval_nb.results.run import Run, shallowest, versions


def score(
    truth: Split | Tabular,
    predictions: Mapping[str, Tabular | Sequence[Tabular]],
    *,
    cutoffs: Iterable[int] | None = None,
    metric: str = "",
    recipe: str = "",
    gauc_weights: str = "",
    deterministic: Iterable[str] = (),
    complete: bool = False,
    encoding: str | None = None,
    simulated: bool = False,
) -> Results:
    """Score predictions that were made elsewhere. docs/predictions.md describes the files.

    truth
        An exported split's folder, a `Split`, or a table of `user, item`, with `label` for clicks.
    predictions
        For each model, a table of `user, item, score` (or `rank`), or a list of them, one per seed.
    cutoffs, metric, recipe, gauc_weights
        As for the protocols. Unset, they are the split's, with cut-offs limited to what the lists support.
    deterministic
        The models that have no seed, so that their single file draws no caution.
    complete
        The lists were not cut at some k: the models recommend nothing beyond them.
    """
    if not isinstance(predictions, Mapping) or not predictions:
        raise InputError("Give predictions by model, like {'mine': ['seed0.csv', 'seed1.csv'], 'theirs': 'run.csv'}.")
    require_flag("complete", complete)
    fixed = [deterministic] if isinstance(deterministic, str) else list(deterministic)
    for name in fixed:
        require_choice("A deterministic model", name, list(map(str, predictions)))
    answers = read_truth(truth, encoding=encoding)
    runs, sources = _read_runs(answers, predictions, fixed, complete, encoding)

    origin = replace(answers.study.origin, simulated=simulated or answers.study.origin.simulated).adding(
        sources=sources
    )
    click = answers.study.measures.task == "click"
    if click and cutoffs is not None:
        raise InputError("The truth has labels, so it is scored with click metrics, which take no cutoffs.")
    users, user_ids = pd.factorize((answers.answers if click else answers.queries)["user"])
    usual = answers.study.measures.cutoffs
    depth = shallowest(runs)
    if cutoffs is None and depth is not None and depth < usual[-1]:
        cutoffs = [k for k in usual if k <= depth] or [max(depth, 1)]
        said = f"The prediction lists support only cut-offs up to {depth}, so larger ones are not reported."
        origin = origin.adding(warnings=[said])
    study = replace(answers.study, origin=origin)
    traits = Traits.of(truth) if isinstance(truth, Split) else None
    results = Results(study, users, pd.Index(user_ids), runs, answers.spared, traits=traits)
    changes = {"cutoffs": cutoffs, "primary": metric, "recipe": recipe, "gauc_weights": gauc_weights}
    results = results.measured(**{name: value for name, value in changes.items() if value is not None and value != ""})
    for model in results.models:
        results.values(model, results.metrics[-1])  # an unsupported cut-off is refused now, not at first use
    for run in runs:
        for warning in run.warnings:
            warnings.warn(f"{run.model}: {warning}", DataWarning, stacklevel=2)
    return results


def _read_runs(
    truth: Truth, predictions: Mapping[str, Any], deterministic: list[str], complete: bool, encoding: str | None
) -> tuple[list[Run], list[Source]]:
    runs, sources, faults = [], [], []
    for name, given in predictions.items():
        files = list(given) if isinstance(given, list | tuple) else [given]
        hashes = []
        if not files or (name in deterministic and len(files) > 1):
            faults.append(
                f"Model {name!r} has {len(files)} files. Give one per seed, and just one if it is deterministic."
            )
        for seed, file in enumerate(files):
            try:
                read = Predictions(file, truth, encoding=encoding)
            except InputError as error:
                faults += error.faults
                continue
            outcome = read.outcome(complete=complete)
            source = read.table.source
            if source.sha256 in hashes:
                read.warnings.append("two of its files are the same, and are not two seeds.")
            hashes.append(source.sha256)
            sources.append(source)
            runs.append(
                Run(
                    model=str(name),
                    seed=seed,
                    deterministic=name in deterministic,
                    fingerprint=truth.study.fingerprint,
                    outcome=outcome,
                    description=source.name,
                    warnings=tuple(read.warnings),
                    provenance={"versions": versions()},
                )
            )
    raise_all(faults)
    return runs, sources
