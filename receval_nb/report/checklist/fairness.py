"""The questions on the models: were the rivals strong, tuned as much, and trained to the end?"""

from receval_nb.common.cautions import AT_LIMIT, Caution
from receval_nb.common.words import count, listing
from receval_nb.metrics.definitions import label
from receval_nb.report.checklist_answers import CONCERN, HOLDS, NOT_CHECKED, Answer, concern
from receval_nb.report.request import Request
from receval_nb.report.sections.published import beside_published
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
    results = request.results
    if request.deciding is None:
        return _NO_RIVAL
    judged = request.sides[0]
    # A grid is measured against all that stands beside it, and the judged model may itself be one of the baselines.
    field = [model for model in results.models if model not in results.variants(request.focus)]
    rivals = [model for model in field if model not in judged]
    needed = [key for key in STRONG_BASELINES[results.study.measures.task] if key not in results.unsuited]
    strong = [model for model in field if _is_tuned_baseline(results, model)]
    table = beside_published(request)
    said = [
        f"{name_of(results, row.model)} has {label(row.metric)} {row.value:.4f}, over a tenth under its published "
        f"{row.published_low:.4f}."
        for row in table[table["is_under"] & table["model"].isin(rivals)].drop_duplicates("model").itertuples()
    ]
    declared = [model for model in rivals if _is_declared_strong(results.of(model)[0])]
    lack = advice = ""
    if missing := [key for key in needed if key not in (results.of(model)[0].key for model in strong)]:
        tuned = "tuned " if results.study.measures.task == "ranking" else ""
        lack = f"The study lacks {tuned}{listing(_BASELINES[key] for key in missing)}, often hard to beat."
        advice = f"Add {listing(missing)} to the models, with the default trials."
    if not declared:
        said.append(lack)
    # Another rival could not undo a loss.
    needs_network = request.deciding["verdict"] != "worse" and any(_is_network(results, model) for model in judged)
    networks = [model for model in rivals if _is_network(results, model)]
    outside = [model for model in rivals if results.of(model)[0].is_outside]
    if needs_network and not networks and not outside:
        said.append(f"{names_of(results, judged)} is a network, and no rival is one.")
    if found := concern(said, advice):
        return found
    declaration = f"The author declares {names_of(results, declared)} a strong baseline." if declared else ""
    if missing:
        return Answer(NOT_CHECKED, f"{lack} {declaration} The kit cannot check that.", advice)
    text = f"The strong cheap baselines ran: {names_of(results, strong)}. {declaration}".strip()
    text += "".join(f" The data does not allow {_BASELINES[key]}." for key in results.unsuited)
    if needs_network and not networks:
        return Answer(NOT_CHECKED, f"{text} The kit cannot see whether {names_of(results, outside)} is a network.")
    if needs_network:
        text += f" So did {count(len(networks), 'rival network')}."
    if len(compared := table.loc[table["model"].isin(rivals), "model"].unique()):
        text += f" The published scores of {names_of(results, compared)} are reached, to within a tenth."
    return Answer(HOLDS, text)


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
    return results.tuning.drawn(model) if results.tuning else 0


def on_tuning(request: Request) -> Answer:
    if request.deciding is None:
        return _NO_RIVAL
    trials, looks = _on_trials(request), _on_looks(request)
    status = next(each for each in (CONCERN, NOT_CHECKED, HOLDS) if each in (trials.status, looks.status))
    return Answer(status, f"{trials.text} {looks.text}".strip(), f"{trials.advice} {looks.advice}".strip())


def _on_looks(request: Request) -> Answer:
    """Trying many versions on the test and reporting the best is tuning too."""
    results, claim, judged = request.results, request.deciding, request.sides[0]
    assert claim is not None
    who, looks = side_name(results, claim["model"]), [results.of(model)[0].looks for model in judged]
    if results.study.is_validation:
        return Answer(HOLDS, "")
    if None in looks:
        said = f"Without a history, the kit cannot know how many versions of {who} were scored on this test set."
        return Answer(NOT_CHECKED, said, "An experiment with a cache keeps one.")
    most = max(filter(None, looks))
    said = f"The history has one version of {who} on this test set."
    if most > 1:
        said = f"The history has {most} versions on this test set: those of {who}, and of any earlier focus."
    if most > 1 and claim["verdict"] == "better":
        if claim["p"] * most >= ALPHA:
            said += f" The claim does not survive multiplying its p by {most}."
            return Answer(CONCERN, said, "Develop with validate().")
        said += f" The claim survives multiplying its p by {most}."
    if damaged := results.of(judged[0])[0].unreadable_records:
        return Answer(NOT_CHECKED, f"{said} There may be more, since {count(damaged, 'record')} cannot be read.")
    return Answer(HOLDS, said)


def _on_trials(request: Request) -> Answer:
    results = request.results
    winners, losers = request.winners_and_losers
    ahead, behind = (
        side_name(results, results.cells[side[0]][1] if len(side) > 1 else side[0]) for side in (winners, losers)
    )
    tunable = [model for model in losers if (run := results.of(model)[0]).searchable or not run.is_built_in]
    if not tunable:
        return Answer(HOLDS, f"There is nothing to tune in {behind}, which is behind.")
    most, least = max(_trials(results, model) for model in winners), min(_trials(results, model) for model in tunable)
    said = f"In tuning, {ahead} had {count(most, 'trial')}, and {behind} had {least}."
    advice = f"Give both a search of {max(most, ENOUGH_TRIALS)} trials or more."
    if outside := [
        model for model in (*winners, *losers) if results.of(model)[0].is_outside and not _trials(results, model)
    ]:
        return Answer(NOT_CHECKED, f"The kit cannot know how {names_of(results, outside)} was tuned outside it.")
    if most > least:
        return Answer(CONCERN, f"{said} That may favour {ahead}.", advice)
    if least < ENOUGH_TRIALS:
        return Answer(NOT_CHECKED, f"{said} A search of {ENOUGH_TRIALS} trials for each would check it.", advice)
    return Answer(HOLDS, said)


def on_training(request: Request) -> Answer:
    results = request.results
    compared = request.compared
    table = request.convergence
    table = table[table["model"].isin(compared) & table["p"].notna()]
    metric = metric_name(results, results.primary)
    said = [
        f"{name_of(results, row.model)} gains {request.written(row.gain)} in validation {metric} when it trains "
        "twice as long, so its score here may be too low."
        for row in table[table["gained"]].itertuples()
    ]
    untested = [model for model in compared if model not in set(table["model"])]
    stopped = [
        model
        for model in untested
        if any(Caution.of(each).kind == AT_LIMIT for run in results.of(model) for each in run.warnings)
    ]
    if stopped:
        said.append(
            f"The limit of epochs stopped {names_of(results, stopped)} before validation had stalled, so a "
            "score may be too low."
        )
    if found := concern(said):
        return found
    if len(table):
        said.append(
            f"Training twice as long did not clearly help {names_of(results, table['model'])}: validation {metric} "
            f"changed by {request.written(table['gain'].max(), signed=True)}{' at best' * (len(table) > 1)}."
        )
    networks = [model for model in untested if results.of(model)[0].preset]
    unknown = [model for model in untested if model not in networks and not results.of(model)[0].is_built_in]
    if networks:
        said.append(f"A run of {names_of(results, networks)} with twice the epochs would check it.")
    if unknown:
        said.append(f"The kit does not train {names_of(results, unknown)} itself, so cannot lengthen its training.")
    if networks or unknown:
        return Answer(NOT_CHECKED, " ".join(said), f"Set convergence={networks}." if networks else "")
    return Answer(HOLDS, " ".join(said) or f"No epochs are needed for {names_of(results, compared)}.")
