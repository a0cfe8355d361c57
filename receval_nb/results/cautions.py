"""What a reader must know before trusting a set of results."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from receval_nb.common.cautions import COUNTED, Caution
from receval_nb.common.words import count, listing, several, share
from receval_nb.metrics.click_metrics import are_probabilities
from receval_nb.metrics.definitions import label
from receval_nb.results.outcomes import ONE_SEED, Outcomes
from receval_nb.results.run import Clicks, Failure, Ranks, Run
from receval_nb.stats.intervals import ENOUGH_SEEDS

ENOUGH_USERS = 30
_SEEDS = {
    ONE_SEED: (
        "ran with one seed, which cannot show how trainings vary, and so gets no verdict.",
        "Run more seeds, or declare a model without randomness as deterministic.",
    ),
    "few seeds": (
        f"ran with under {ENOUGH_SEEDS} seeds, so intervals are wide and real differences may be missed.",
        "",
    ),
}


def failed(failures: Sequence[Failure], shown: Sequence[str]) -> list[str]:
    """Return a warning for each model that failed, which quotes its first failure. `shown` models have scores."""
    by_model: dict[tuple[str, bool], list[Failure]] = {}
    for failure in failures:
        by_model.setdefault((failure.model, bool(failure.condition)), []).append(failure)
    messages = []
    for first, *others in by_model.values():
        message = str(first).rstrip(".") + "."
        if others:
            message += f" So did {count(len(others), 'other run')} of it."
        if first.condition:
            message += " It is left out of that check."
        elif first.model in shown:
            message += " Its scores come from its other seeds alone, and may flatter it."
        else:
            message += " It is left out of every score and verdict."
        messages.append(message)
    return messages


def of_run(run: Run, *, is_selection: bool = False) -> list[Caution]:
    """Return the cautions that a run was stored with, and the count of its missing predictions."""
    found = list(map(Caution.of, run.warnings))
    if is_selection:  # these were counted when the run was made
        found = [each.about("before the queries were selected") if each.question == "data" else each for each in found]
    if isinstance(run.outcome, Ranks) and (missing := run.outcome.unanswered) is not None and missing.any():
        fact = f"{share(int(missing.sum()), len(missing), 'query')} have no prediction, and count as misses."
        found.insert(0, Caution(fact, question="data"))
    return found


def warnings(results: Outcomes, named: Callable[[str], str] = str) -> list[Caution]:
    """Return the cautions on the data, on each model's runs, and on the size of the study."""
    study = results.study
    found = list(map(Caution.of, study.origin.warnings))
    if n_queries := study.facts.get("selected_from"):
        found.append(Caution(f"These are the scores of {share(len(results.users), int(n_queries), 'query')} alone."))
    models_by_caution: dict[Caution, dict[str, None]] = {}
    for run in results.runs:
        for caution in of_run(run, is_selection=bool(n_queries)):
            models_by_caution.setdefault(caution, {})[named(run.model)] = None
    found += [caution.about(several(models, "model")) for caution, models in models_by_caution.items()]
    for kind, (fact, advice) in _SEEDS.items():
        if models := [named(model) for model in results.models if results.caution(model) == kind]:
            found.append(Caution(f"{several(models, 'model')} {fact}", advice, "size"))
    if study.measures.task == "click":
        found += _on_clicks(results, named)
    if study.sampled:
        found += _on_chance(results)
    if study.measures.recipe == "spec":
        found.append(Caution("Metrics follow recipe='spec', which differs from the papers' definitions.", "", "data"))
    if len(results.user_ids) < ENOUGH_USERS:
        fact = (
            f"With only {count(len(results.user_ids), f'{study.stage} user')}, intervals and verdicts are unreliable."
        )
        found.append(Caution(fact, question="size"))
    return found


def _on_chance(results: Outcomes) -> Iterator[Caution]:
    """Warn if a random order scores over half of the best model's score, as it can among a few hard candidates."""
    if not results.runs or not isinstance(ranks := results.runs[0].outcome, Ranks) or (ranks.candidates < 1).any():
        return
    all_tied = replace(ranks, above=np.zeros_like(ranks.above), tied=ranks.candidates[ranks.query] - 1)
    chance = all_tied.by_user(results.primary, results.users, results.study.measures).mean()
    best = max(results.values(model, results.primary).mean() for model in results.models)
    if chance > best / 2:
        metric = label(results.primary)
        fact = f"Among these candidates a random order has {metric} {chance:.3f}, and the best model {best:.3f}."
        yield Caution(fact, "Rank among more candidates; for a retriever's lists, use rerank.", "data")


def _on_clicks(results: Outcomes, named: Callable[[str], str]) -> Iterator[Caution]:
    """Yield the cautions on undefined click metrics, and on models that do not beat chance."""
    clicks = [(named(run.model), run.outcome) for run in results.runs if isinstance(run.outcome, Clicks)]
    if not clicks:
        return
    if raw := dict.fromkeys(model for model, outcome in clicks if not are_probabilities(outcome.scores)):
        yield Caution(
            f"Logloss is undefined for {listing(raw)}: the scores are not probabilities.", question="data", kind=COUNTED
        )
    auc = results.summary("auc")
    if under_chance := [named(model) for model in auc.loc[auc["high"] < 0.5, "model"]]:
        yield Caution(
            f"The AUC of {several(under_chance, 'model')} is clearly under one half, so the reverse order would score "
            "better.",
            "Look for a flipped sign or label, or for a split whose test rows differ in kind from training's.",
            "data",
        )
    if auc["value"].notna().all() and not (auc["low"] > 0.5).any():
        yield Caution(
            "No model is clearly better than chance, whose AUC is one half.",
            "Check the labels, and whether the histories can say anything about them.",
        )
    if np.isnan(results.values(results.models[0], "gauc")).any():
        yield Caution(
            "gAUC is undefined: no test user has both a click and a non-click.", question="data", kind=COUNTED
        )
