"""The questions on the models: were the rivals strong, tuned as much, and trained to the end?"""

from receval_nb.common.cautions import AT_LIMIT, Caution
from receval_nb.common.words import count, listing
from receval_nb.metrics.definitions import label
from receval_nb.report.checklist_answers import CONCERN, HOLDS, NOT_CHECKED, Answer, concern
from receval_nb.report.request import Request
from receval_nb.report.sections.published import published_ranges
from receval_nb.results import Results
from receval_nb.results.labels import metric_name, name_of, names_of, side_name
from receval_nb.results.outcomes import STRONG_BASELINES
from receval_nb.results.run import Run
from receval_nb.stats.verdicts import ALPHA

#: With fewer trials than this, a model does not count as tuned.
ENOUGH_TRIALS = 8
_BASELINES = {"sequential_rules": "sequential rules", "ease": "EASE", "logistic": "a logistic regression on counts"}
_NO_RIVAL = Answer(NOT_CHECKED, "There is no rival to compare with.")


def on_rivals(request: Request) -> Answer:
    """Are the rivals strong? They need the tuned cheap baselines, a network against a network, and sound scores."""
    results = request.results
    if request.deciding is None:
        return _NO_RIVAL
    judged = request.sides[0]
    # The judged model may itself be one of the strong baselines.
    whole_models = [model for model in results.models if model not in results.variants(request.focus)]
    rivals = [model for model in whole_models if model not in judged]
    baselines = [model for model in whole_models if _is_tuned_baseline(results, model)]
    declared = [model for model in rivals if _is_declared_strong(results.of(model)[0])]
    networks = [model for model in rivals if _is_network(results, model)]
    outside = [model for model in rivals if results.of(model)[0].is_outside]
    # Another rival could not undo a loss.
    needs_network = request.deciding["verdict"] != "worse" and any(_is_network(results, model) for model in judged)
    published = published_ranges(request)
    published = published[published["model"].isin(rivals)]
    missing, advice = _missing_baselines(results, baselines)

    concerns = [
        f"{name_of(results, row.model)} has {label(row.metric)} {row.value:.4f}, over a tenth under its published "
        f"{row.published_low:.4f}."
        for row in published[published["is_under"]].drop_duplicates("model").itertuples()
    ]
    if not declared:
        concerns.append(missing)
    if needs_network and not networks and not outside:
        concerns.append(f"{names_of(results, judged)} is a network, and no rival is one.")
    if answer := concern(concerns, advice):
        return answer

    declaration = f"The author declares {names_of(results, declared)} a strong baseline." if declared else ""
    if missing:
        return Answer(NOT_CHECKED, f"{missing} {declaration} The kit cannot check that.", advice)
    text = f"The strong cheap baselines ran: {names_of(results, baselines)}. {declaration}".strip()
    text += "".join(f" The data does not allow {_BASELINES[key]}." for key in results.unsuited)
    if needs_network and not networks:
        return Answer(NOT_CHECKED, f"{text} The kit cannot see whether {names_of(results, outside)} is a network.")
    if needs_network:
        text += f" So did {count(len(networks), 'rival network')}."
    if len(reached := published["model"].unique()):
        text += f" The published scores of {names_of(results, reached)} are reached, to within a tenth."
    return Answer(HOLDS, text)


def _missing_baselines(results: Results, baselines: list[str]) -> tuple[str, str]:
    """Return a sentence that names the strong baselines which the study lacks, and the advice; or "" for both."""
    task = results.study.measures.task
    present = {results.of(model)[0].key for model in baselines}
    missing = [key for key in STRONG_BASELINES[task] if key not in present and key not in results.unsuited]
    if not missing:
        return "", ""
    names = listing(_BASELINES[key] for key in missing)
    if task == "ranking":
        names = f"tuned {names}"
    advice = f"Add {listing(missing)} to the models, with the default trials."
    return f"The study lacks {names}, often hard to beat.", advice


def _is_tuned_baseline(results: Results, model: str) -> bool:
    run = results.of(model)[0]
    is_tuned = not run.searchable or _trials(results, model) >= ENOUGH_TRIALS
    return run.is_built_in and run.info.is_strong_baseline and is_tuned


def _is_declared_strong(run: Run) -> bool:
    return run.info.is_strong_baseline and not run.is_built_in


def _is_network(results: Results, model: str) -> bool:
    run = results.of(model)[0]
    return bool(run.parameters or run.preset)


def _trials(results: Results, model: str) -> int:
    return results.tuning.n_trials(model) if results.tuning else 0


def on_tuning(request: Request) -> Answer:
    """Was the leader tuned no more than its rival? The worse of two answers counts: on trials, and on versions."""
    if request.deciding is None:
        return _NO_RIVAL
    trials, versions = _on_trials(request), _on_tested_versions(request)
    status = next(each for each in (CONCERN, NOT_CHECKED, HOLDS) if each in (trials.status, versions.status))
    return Answer(status, f"{trials.text} {versions.text}".strip(), f"{trials.advice} {versions.advice}".strip())


def _on_tested_versions(request: Request) -> Answer:
    """Count the focus's versions on this test set. Testing many and reporting the best is tuning too."""
    results, claim, judged = request.results, request.deciding, request.sides[0]
    assert claim is not None
    if results.study.is_validation:
        return Answer(HOLDS, "")
    who, counts = side_name(results, claim["model"]), [results.of(model)[0].looks for model in judged]
    if None in counts:
        text = f"The study kept no run history, so more versions of {who} may have been scored on this test set."
        return Answer(NOT_CHECKED, text, "An experiment with a cache keeps one.")
    n_versions = max(filter(None, counts))
    text = f"The run history shows that one version of {who} was scored on this test set."
    if n_versions > 1:
        text = (
            f"The run history shows that {n_versions} versions of {who}, or of a model that the study was about "
            "before, were scored on this test set."
        )
    if n_versions > 1 and claim["verdict"] == "better":
        if claim["p"] * n_versions >= ALPHA:
            text += f" The claim does not survive multiplying its p by {n_versions}."
            return Answer(CONCERN, text, "Develop with validate().")
        text += f" The claim survives multiplying its p by {n_versions}."
    if damaged := results.of(judged[0])[0].unreadable_records:
        return Answer(NOT_CHECKED, f"{text} There may be more, since {count(damaged, 'record')} cannot be read.")
    return Answer(HOLDS, text)


def _on_trials(request: Request) -> Answer:
    """Compare the numbers of trials on the two sides of the deciding comparison."""
    results = request.results
    winners, losers = request.winners_and_losers
    ahead, behind = _name_of_side(results, winners), _name_of_side(results, losers)
    tunable = [model for model in losers if _is_tunable(results, model)]
    if not tunable:
        return Answer(HOLDS, f"There is nothing to tune in {behind}, which is behind.")
    untuned = [model for model in (*winners, *losers) if not _trials(results, model)]
    if outside := [model for model in untuned if results.of(model)[0].is_outside]:
        return Answer(NOT_CHECKED, f"The kit cannot know how {names_of(results, outside)} was tuned outside it.")
    most, least = max(_trials(results, model) for model in winners), min(_trials(results, model) for model in tunable)
    text = f"In tuning, {ahead} had {count(most, 'trial')}, and {behind} had {least}."
    advice = f"Give both a search of {max(most, ENOUGH_TRIALS)} trials or more."
    if most > least:
        return Answer(CONCERN, f"{text} That may favour {ahead}.", advice)
    if least < ENOUGH_TRIALS:
        return Answer(NOT_CHECKED, f"{text} A search of {ENOUGH_TRIALS} trials for each would check it.", advice)
    if not most and any(_is_tunable(results, model) for model in winners):
        text += f" That does not count the work that chose the defaults of {ahead}."
    return Answer(HOLDS, text)


def _name_of_side(results: Results, models: list[str]) -> str:
    """Return the name of one model, or of the grid's column that several models make up."""
    return side_name(results, results.cells[models[0]][1] if len(models) > 1 else models[0])


def _is_tunable(results: Results, model: str) -> bool:
    run = results.of(model)[0]
    return run.searchable or not run.is_built_in


def on_training(request: Request) -> Answer:
    """Did training finish? For the models in the deciding comparison, a run of twice the length shows that."""
    results, metric = request.results, metric_name(request.results, request.results.primary)
    longer_runs = request.convergence
    longer_runs = longer_runs[longer_runs["model"].isin(request.compared) & longer_runs["p"].notna()]
    untested = [model for model in request.compared if model not in set(longer_runs["model"])]

    concerns = [
        f"{name_of(results, row.model)} gains {request.formatted(row.gain)} in validation {metric} when it trains "
        "twice as long, so its score here may be too low."
        for row in longer_runs[longer_runs["gained"]].itertuples()
    ]
    if stopped := [model for model in untested if any(map(_reached_epoch_limit, results.of(model)))]:
        concerns.append(
            f"The limit of epochs stopped {names_of(results, stopped)} before validation had stalled, so a "
            "score may be too low."
        )
    if answer := concern(concerns):
        return answer

    sentences = []
    if len(longer_runs):
        change = request.formatted(longer_runs["gain"].max(), signed=True)
        if len(longer_runs) > 1:
            change += " at best"
        sentences.append(
            f"Training twice as long did not clearly help {names_of(results, longer_runs['model'])}: validation "
            f"{metric} changed by {change}."
        )
    networks = [model for model in untested if results.of(model)[0].preset]
    unknown = [model for model in untested if model not in networks and not results.of(model)[0].is_built_in]
    if networks:
        sentences.append(f"A run of {names_of(results, networks)} with twice the epochs would check it.")
    if unknown:
        names = names_of(results, unknown)
        sentences.append(f"The kit does not train {names} itself, so cannot lengthen its training.")
    if networks or unknown:
        return Answer(NOT_CHECKED, " ".join(sentences), f"Set convergence={networks}." if networks else "")
    return Answer(HOLDS, " ".join(sentences) or f"No epochs are needed for {names_of(results, request.compared)}.")


def _reached_epoch_limit(run: Run) -> bool:
    return any(Caution.of(warning).kind == AT_LIMIT for warning in run.warnings)
