"""The questions on the models: were the rivals strong, tuned as much, and trained to the end?"""

from receval_nb.common.cautions import AT_LIMIT, Caution
from receval_nb.common.words import count
from receval_nb.metrics.definitions import direction, label
from receval_nb.report.checklist.wording import in_primary
from receval_nb.report.checklist_answers import CONCERN, HOLDS, NOT_CHECKED, Answer, concern
from receval_nb.report.labels import metric_name, name_of, names_of, side_name
from receval_nb.report.request import Request
from receval_nb.report.sections.published import beside_published
from receval_nb.report.sections.training import FEWEST_TRIALS, longer_runs, untuned_models
from receval_nb.results.comparisons import in_order_of_score


def on_rivals(request: Request) -> Answer:
    results = request.results
    against = request.sides[1]
    if not against:
        return Answer(NOT_CHECKED, "There is only one model.")
    assert request.lead is not None
    who = side_name(results, request.lead["model"])
    # A leader that nobody named may itself be the baseline, and a grid is measured against all that stands beside it.
    field = against if request.focus.rivals else results.models
    strong = [
        model for model in in_order_of_score(results) if model in field and results.of(model)[0].info.is_strong_baseline
    ]
    table = beside_published(request)
    weak = table[table["is_under"] & table["model"].isin(against)].drop_duplicates("model")
    said = [
        f"{name_of(results, row.model)} has {label(row.metric)} {row.value:.4f}, over a tenth under its published "
        f"{row.published_low:.4f}, which may favour {who}."
        for row in weak.itertuples()
    ]
    if not strong:
        example = (
            "sequential rules or EASE"
            if results.study.measures.task == "ranking"
            else "a logistic regression on counts"
        )
        said.append(f"No rival is a baseline that is known to be strong, such as {example}. That may favour {who}.")
    if found := concern(said):
        return found
    score = results.values(strong[0], results.primary).mean()
    best = f"{name_of(results, strong[0])}, with {metric_name(results, results.primary)} {in_primary(request, score)}"
    text = (
        "The study has "
        f"{count(len(strong), 'strong cheap baseline')}{'; the best is' if len(strong) > 1 else ':'} {best}."
    )
    if len(compared := table.loc[table["model"].isin(against), "model"].unique()):
        text += f" The published scores of {names_of(results, compared)} are reached, to within a tenth."
    return Answer(HOLDS, text)


def on_tuning(request: Request) -> Answer:
    results, lead, tuning = request.results, request.lead, request.tuning
    if lead is None:
        return Answer(NOT_CHECKED, "There is only one model.")

    def trials(model: str) -> int:
        return tuning.budget if tuning and tuning.heirs.get(model, model) in tuning.chosen else 0

    judged, against = request.sides
    winners, losers = judged, against
    if lead["difference"] * direction(results.primary) < 0:
        winners, losers = [lead["rival"]] if lead["rival"] in results.models else against, judged
    most = max(map(trials, winners))
    if short := [model for model in losers if trials(model) < most and results.of(model)[0].searchable]:
        who = names_of(results, winners)
        return Answer(
            CONCERN,
            f"{who} had {count(most, 'trial')} of tuning and {names_of(results, short)} had none, which may "
            f"favour {who}.",
        )
    compared = [*judged, *against]
    tuned = [model for model in compared if trials(model)]
    said = "No model was tuned in this study: all ran with their given settings."
    if tuning and tuned:
        said = (
            f"{names_of(results, tuned)} had {'the same budget of ' * (len(tuned) > 1)}{count(tuning.budget, 'trial')}."
        )
        if untuned := untuned_models(request, compared):
            said += (
                f" {'Each' if untuned == tuned else names_of(results, untuned)} tried under {FEWEST_TRIALS} "
                "settings beside the defaults, so ran "
                "all but untuned."
            )
    if chose := [model for model in compared if not trials(model) and results.of(model)[0].choice]:
        # Earlier releases did not store the settings themselves.
        said += (
            f" For {names_of(results, chose)}, validation chose among "
            f"{len(results.of(chose[0])[0].tried) or 'the'} preset settings."
        )
    if unknown := [model for model in compared if results.of(model)[0].is_outside and not trials(model)]:
        said = f"The kit cannot know how {names_of(results, unknown)} was tuned outside it." + f" {said}" * bool(tuned)
    return Answer(NOT_CHECKED if unknown else HOLDS, said)


def on_training(request: Request) -> Answer:
    results = request.results
    judged, against = request.sides
    compared = [*judged, *against]
    table = longer_runs(request)
    table = table[table["model"].isin(compared)]
    metric = metric_name(results, results.primary)
    said = [
        f"{name_of(results, row.model)} gains {in_primary(request, row.gain)} in validation {metric} when it trains "
        "twice as long, so its score here may be too low."
        for row in table[table["gained"]].itertuples()
    ]
    stopped = [
        model
        for model in compared
        if any(Caution.of(each).kind == AT_LIMIT for run in results.of(model) for each in run.warnings)
    ]
    if stopped := [model for model in stopped if model not in set(table["model"])]:
        said.append(
            f"The limit of epochs stopped {names_of(results, stopped)} before validation had stalled, so a "
            "score may be too low."
        )
    if found := concern(said):
        return found
    runs = {model: results.of(model)[0] for model in compared}
    unchecked = [model for model, run in runs.items() if run.curve and model not in set(table["model"])]
    unknown = [model for model, run in runs.items() if not run.curve and (run.is_outside or not run.info.name)]
    if len(table):
        said.append(
            f"Training twice as long did not clearly help {names_of(results, table['model'])}: validation {metric} "
            f"changed by {in_primary(request, table['gain'].max(), signed=True)}{' at best' * (len(table) > 1)}."
        )
    if unchecked:
        said.append(f"Whether more epochs would help {names_of(results, unchecked)} was not tested.")
    if unknown:
        said.append(f"The kit did not see {names_of(results, unknown)} validate epoch by epoch.")
    text = " ".join(said) or "No model trains in epochs, so none could stop too early."
    return Answer(NOT_CHECKED if unchecked or unknown else HOLDS, text)
