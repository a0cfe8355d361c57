"""Curves: scores against the cut-off, ROC and calibration, and validation scores against the epoch."""

import numpy as np
import pandas as pd

from receval_nb.metrics.click_metrics import are_probabilities
from receval_nb.metrics.definitions import direction
from receval_nb.results.outcomes import Outcomes
from receval_nb.results.run import Clicks

_CUTOFFS = (1, 2, 3, 5, 10, 20, 30, 50)
_ROC_POINTS = 400
_CALIBRATION_BINS = 10


def by_cutoff(results: Outcomes, family: str) -> pd.DataFrame:
    ks = sorted(k for k in {*_CUTOFFS, *results.study.measures.cutoffs} if k <= (results.depth or k))
    return results.summary([f"{family}@{k}" for k in ks]).assign(k=ks * len(results.models))


def roc(results: Outcomes) -> pd.DataFrame:
    from sklearn.metrics import roc_curve  # slow to import

    tables = []
    for model, outcome in _first_seeds(results).items():
        false, true, _ = roc_curve(outcome.labels, outcome.scores)
        shown = np.unique(np.searchsorted(false + true, np.linspace(0, 2, _ROC_POINTS)).clip(max=len(false) - 1))
        tables.append(pd.DataFrame({"model": model, "false_positives": false[shown], "true_positives": true[shown]}))
    return pd.concat(tables, ignore_index=True)


def calibration(results: Outcomes) -> pd.DataFrame:
    """Return the mean score and label in tenths of the rows, for each model that gives probabilities."""
    tables = []
    for model, outcome in _first_seeds(results).items():
        if are_probabilities(scores := outcome.scores.astype(np.float64)):
            bins = np.searchsorted(np.quantile(scores, np.arange(1, _CALIBRATION_BINS) / _CALIBRATION_BINS), scores)
            means = pd.DataFrame({"score": scores, "label": outcome.labels}).groupby(bins).mean()
            tables.append(means.assign(model=model))
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=["score", "label", "model"])


def _first_seeds(results: Outcomes) -> dict[str, Clicks]:
    return {model: outcome for model in results.models if isinstance(outcome := results.of(model)[0].outcome, Clicks)}


def learning(results: Outcomes) -> pd.DataFrame:
    sign = direction(results.primary)
    rows = [
        [run.model, run.seed, epoch, sign * value, place == np.argmax(run.curve)]
        for run in results.runs
        for place, (epoch, value) in enumerate(zip(run.epochs or range(1, len(run.curve) + 1), run.curve, strict=False))
    ]
    return pd.DataFrame(rows, columns=["model", "seed", "epoch", "validation", "is_best"])
