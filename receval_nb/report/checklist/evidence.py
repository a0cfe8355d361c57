"""The questions on the evidence: its size, its leaks, and its data."""

from collections.abc import Iterator, Sequence

import pandas as pd

from receval_nb.common.cautions import COUNTED, Caution
from receval_nb.common.words import count
from receval_nb.datasets.copies import copy_of
from receval_nb.metrics.definitions import direction
from receval_nb.protocols.account import funnel_in_words
from receval_nb.protocols.audit import COLD_TARGETS, COLD_USERS, LATE_LINKS, MOST, REPEATS, TIED_TARGETS
from receval_nb.report.checklist_answers import CONCERN, HOLDS, NOT_CHECKED, Answer, concern
from receval_nb.report.request import Request
from receval_nb.report.sections.scores import standing
from receval_nb.report.tables import decimals, span
from receval_nb.results import Results, cautions
from receval_nb.results.labels import PROTOCOL_OPTIONS, metric_name, names_of, side_name


def on_size(request: Request) -> Answer:
    results, claim = request.results, request.deciding
    users = count(len(results.user_ids), f"{results.study.stage} user")
    if len(results.user_ids) < cautions.ENOUGH_USERS:
        return Answer(CONCERN, f"With only {users}, intervals and verdicts are unreliable.")
    if results.study.is_validation:
        return Answer(NOT_CHECKED, "Validation scores make no claim, so there is no verdict to judge.")
    if claim is None or claim["verdict"] == "undefined":
        return Answer(
            NOT_CHECKED, "There is no verdict to judge. It needs rivals that all ran, with two seeds or more."
        )
    low, high = sorted(request.lead[["low", "high"]] * direction(results.primary))
    if claim["verdict"] == "inconclusive":
        ends = (("gain", high), ("loss", -low))
        limits = " and ".join(f"a {word} over {request.written(end)}" for word, end in ends if end > 0)
        who, metric = side_name(results, claim["model"]), metric_name(results, results.primary)
        return Answer(CONCERN, f"The verdict is inconclusive. For {who}, it rules out only {limits} in {metric}.")
    seeds = [len(runs) for model in request.compared if not (runs := results.of(model))[0].deterministic]
    each = f" and {'at least ' * (len(set(seeds)) > 1)}{count(min(seeds), 'seed')}" if seeds else ""
    said = f"With {users}{each}, the difference is known to within ±{request.written((high - low) / 2)}."
    if others := int((request.power.get("verdict", pd.Series()) == "inconclusive").sum()):
        said += f" It is too small to settle {count(others, 'other comparison')}."
    return Answer(HOLDS, said)


def on_leaks(request: Request) -> Answer:
    results, claim = request.results, request.deciding
    leaks, unknowns = list(_open_leaks(results)), list(_unknowns(results, request.compared))
    pooled = request.pooled_periods
    if claim is not None and len(pooled) and "undefined" not in (claim["verdict"], pooled["verdict"].item()):
        return _by_periods(request, claim, pooled, is_sound=not leaks and not unknowns)
    if leaks:
        advice = "Set periods=3, which repeats the study without it." if "periods" not in results.checks else ""
        return Answer(CONCERN, f"{' '.join(leaks[:2])} No test without leaks was made here.", advice)
    if unknowns:
        return Answer(NOT_CHECKED, " ".join(unknowns))
    return Answer(HOLDS, "Nothing that the kit gave a model happened at or after the moment that it predicted.")


def _by_periods(request: Request, claim: pd.Series, pooled: pd.DataFrame, *, is_sound: bool) -> Answer:
    results, row = request.results, pooled.iloc[0]
    periods = list(results.checks["periods"].results.values())
    interval = span(row["low"], row["high"], decimals(request.claim), signed=True)
    said = (
        f"Over {count(len(periods), 'test period')} without later events, {side_name(results, claim['model'])} is "
        f"{standing(row['verdict'])} {'its deciding rival there, ' * (row['rival'] != claim['rival'])}"
        f"{side_name(results, row['rival'])} (95% interval {interval})."
    )
    doubts = [doubt for each in periods for doubt in (*_open_leaks(each), *_unknowns(each, request.compared))]
    if absent := [model for model in request.compared if model not in periods[0].models]:
        doubts.insert(0, f"{names_of(results, absent)} did not run in them.")
    if row["verdict"] == claim["verdict"]:
        status = NOT_CHECKED if absent else CONCERN
        return Answer(status, f"{said} A doubt remains: {doubts[0]}") if doubts else Answer(HOLDS, said)
    # A larger lead than the reported one does not speak against a claim to be better, nor a larger loss against a loss.
    is_under, is_over = row["high"] < claim["difference"], row["low"] > claim["difference"]
    is_directed = claim["verdict"] in ("better", "worse")
    if (is_under if claim["difference"] > 0 else is_over) if is_directed else is_under or is_over:
        return Answer(CONCERN, f"{said} That rules out the {request.written(claim['difference'], signed=True)} here.")
    if is_sound:
        return Answer(HOLDS, f"The protocol has no leak. {said}")
    return Answer(NOT_CHECKED, f"{said} That neither confirms the verdict nor rules it out; more periods might.")


def _open_leaks(results: Results) -> Iterator[str]:
    """Yield each way in which the protocol is known to show a model something from its target's time or later."""
    protocol, facts = results.study.protocol, results.study.facts
    yield from (caution.fact for caution in cautions.warnings(results) if caution.question == "leaks")
    if facts.get("most_later_training_events"):
        yield f"On average, {facts['later_training_share']:.0%} of the training events are later than a target."
    if facts.get("tied_targets"):
        yield f"{facts['tied_targets'] / facts['targets']:.1%} of the targets share their time with their input."
    for name, option in PROTOCOL_OPTIONS.items():
        if option.leak and protocol.get(name, option.in_periods) != option.in_periods:
            yield option.leak
    if results.spared is not None and results.spared.any():
        yield "A seen item is only ever offered when it is the right answer."
    is_filtered = max(protocol.get("min_user_events") or 0, protocol.get("min_item_events") or 0) > 1
    if protocol.get("holdout") == "time" and protocol.get("filter_on", "all") == "all":
        if is_filtered:
            yield "The filter counted the test events."
        elif not results.study.funnel and facts.get("cold_targets") and results.study.measures.task == "ranking":
            yield "The catalogue holds items before their first event."  # an audit without a funnel lacks this check


def _unknowns(results: Results, compared: Sequence[str]) -> Iterator[str]:
    """Yield each reason why the kit cannot vouch for what these models were given."""
    study = results.study
    if not study.audit:
        yield "The split was made outside the kit, which cannot see what the models were given."
        return
    if "most_later_training_events" not in study.facts:
        yield "The data has no times, so the kit cannot tell whether models train on later events."
    if study.facts.get("earlier_item_filter") or ((copy := copy_of(study.origin.sources)) and copy.is_filtered):
        yield "The log came filtered by counts that include its test period, which the kit cannot undo."
    if unsealed := dict.fromkeys(run.model for run in results.runs if not run.provenance.get("sealed")):
        yield f"No check shows that {names_of(results, unsealed)} learnt nothing from the test queries."
    readers = [run.model for run in results.runs if run.model in compared and run.provenance.get("reads_friends")]
    if readers and any(row["check"] == LATE_LINKS and row["status"] == "caution" for row in study.audit):
        yield f"{names_of(results, dict.fromkeys(readers))} read friendships that may be later than the query."


def on_data(request: Request) -> Answer:
    study = request.results.study
    shares = {row["check"]: row for row in study.audit if row["share"] is not None}
    # Cold users, cold targets, ties and repeats are usual in a log. Two of them count where they are the rule.
    usual = (COUNTED, COLD_USERS, COLD_TARGETS, REPEATS, TIED_TARGETS)
    found: list[Caution] = request.cautions_on("data")
    said = ["The data is simulated, so the scores say nothing about real users."] if study.origin.simulated else []
    if name := study.origin.stands_in_for:
        said.append(f'For the real data, run "receval fetch {name}" and then "receval run {name}".')
    said += [caution.fact for caution in found if caution.kind not in usual]
    common = (TIED_TARGETS,) if study.funnel else (TIED_TARGETS, COLD_TARGETS)  # a funnel has a check of its own
    said += [row["found"] for name, row in shares.items() if name in common and row["share"] > MOST]
    told = {caution.kind for caution in request.cautions if caution.question != "data"}  # under their own questions
    said += [row["found"] for row in study.audit if row["status"] == "warning" and row["check"] not in told]
    if answer := concern(said):
        return answer
    if not study.audit:
        counted = [caution.fact for caution in found]
        return Answer(
            NOT_CHECKED, " ".join(["The kit saw only the test answers, and not the data behind them.", *counted])
        )
    text = (
        f"No check on the log gave a warning. Of the held-out events, {shares[REPEATS]['share']:.1%} repeat an earlier "
        f"item and {shares[COLD_TARGETS]['share']:.1%} are on items that training lacks."
    )
    if study.funnel:
        text = f"No check on the log gave a warning. {funnel_in_words(study.funnel, study.stage)}"
    if any(row["status"] == "warning" for row in study.audit):
        return Answer(CONCERN, "A check on the log gave a warning, which stands under the question on leaks.")
    if study.protocol.get("holdout") == "time" and not study.funnel:
        return Answer(NOT_CHECKED, f"{text} The study did not record which other test events it left out.")
    if "later_training_share" not in study.facts:
        text += " It has no times, so its own order was trusted."
    return Answer(HOLDS, text)
