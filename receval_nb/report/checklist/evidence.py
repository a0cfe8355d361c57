"""The questions on the evidence: its size, its leaks, and its data."""

from collections.abc import Iterator, Sequence

import pandas as pd

from receval_nb.common.cautions import COUNTED
from receval_nb.common.words import count
from receval_nb.datasets.copies import copy_of
from receval_nb.metrics.definitions import direction
from receval_nb.protocols.account import funnel_in_words
from receval_nb.protocols.audit import COLD_TARGETS, COLD_USERS, LATE_LINKS, MOST, REPEATS, TIED_TARGETS
from receval_nb.report.checklist_answers import CONCERN, HOLDS, NOT_CHECKED, Answer, concern
from receval_nb.report.request import Request
from receval_nb.report.sections.scores import verdict_in_words
from receval_nb.report.tables import decimals, interval_in_words
from receval_nb.results import Results, cautions
from receval_nb.results.labels import PROTOCOL_OPTIONS, metric_name, names_of, side_name


def on_size(request: Request) -> Answer:
    """Is the study large enough for its verdict? It is, unless the verdict is inconclusive."""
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
        limits = " and ".join(f"a {word} over {request.formatted(end)}" for word, end in ends if end > 0)
        who, metric = side_name(results, claim["model"]), metric_name(results, results.primary)
        return Answer(CONCERN, f"The verdict is inconclusive. For {who}, it rules out only {limits} in {metric}.")
    size = users
    if seeds := {len(runs) for model in request.compared if not (runs := results.of(model))[0].deterministic}:
        fewest = count(min(seeds), "seed")
        size += f" and at least {fewest}" if len(seeds) > 1 else f" and {fewest}"
    text = f"With {size}, the difference is known to within ±{request.formatted((high - low) / 2)}."
    if unsettled := int((request.power.get("verdict", pd.Series()) == "inconclusive").sum()):
        text += f" The study is too small to settle {count(unsettled, 'other comparison')}."
    return Answer(HOLDS, text)


def on_leaks(request: Request) -> Answer:
    """Does the verdict survive without leaks? Test periods answer that if they ran, and the protocol otherwise."""
    results = request.results
    leaks, unknowns = list(_open_leaks(results)), list(_unknowns(results, request.compared))
    pooled = request.lead_in_periods
    if request.has_verdict and pooled is not None and pooled["verdict"] != "undefined":
        return _on_periods(request, pooled, has_no_leak=not leaks and not unknowns)
    if leaks:
        advice = "Set periods=3, which repeats the study without it." if "periods" not in results.checks else ""
        return Answer(CONCERN, f"{' '.join(leaks[:2])} No test without leaks was made here.", advice)
    if unknowns:
        return Answer(NOT_CHECKED, " ".join(unknowns))
    return Answer(HOLDS, "Nothing that the kit gave a model happened at or after the moment that it predicted.")


def _on_periods(request: Request, pooled: pd.Series, *, has_no_leak: bool) -> Answer:
    """Compare the study's verdict with that of its pooled test periods."""
    results, claim = request.results, request.lead
    periods = list(results.checks["periods"].results.values())
    rival = side_name(results, pooled["rival"])
    if pooled["rival"] != claim["rival"]:
        rival = f"its deciding rival there, {rival}"
    text = (
        f"Over {count(len(periods), 'test period')} without later events, {side_name(results, claim['model'])} is "
        f"{verdict_in_words(pooled['verdict'])} {rival} ({interval_in_words(pooled, decimals(request.claim))})."
    )
    if pooled["verdict"] == claim["verdict"]:
        if absent := [model for model in request.compared if model not in periods[0].models]:
            return Answer(NOT_CHECKED, f"{text} A doubt remains: {names_of(results, absent)} did not run in them.")
        doubts = [doubt for each in periods for doubt in (*_open_leaks(each), *_unknowns(each, request.compared))]
        return Answer(CONCERN, f"{text} A doubt remains: {doubts[0]}") if doubts else Answer(HOLDS, text)
    if _contradicts(pooled, claim):
        difference = request.formatted(claim["difference"], signed=True)
        return Answer(CONCERN, f"{text} That rules out the {difference} here.")
    if has_no_leak:
        return Answer(HOLDS, f"The protocol has no leak. {text}")
    return Answer(NOT_CHECKED, f"{text} That neither confirms the verdict nor rules it out; more periods might.")


def _contradicts(pooled: pd.Series, claim: pd.Series) -> bool:
    """Whether the periods' interval excludes the study's difference, on the side that speaks against its verdict."""
    is_smaller, is_larger = pooled["high"] < claim["difference"], pooled["low"] > claim["difference"]
    if claim["verdict"] not in ("better", "worse"):
        return bool(is_smaller or is_larger)
    return bool(is_smaller if claim["difference"] > 0 else is_larger)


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
    """Yield each reason why the kit cannot tell whether these models saw a leak."""
    study = results.study
    if not study.audit:
        yield "The split was made outside the kit, which cannot see what the models were given."
        return
    if "most_later_training_events" not in study.facts:
        yield "The data has no times, so the kit cannot tell whether models train on later events."
    if study.facts.get("earlier_item_filter") or copy_of(study.origin.sources):
        yield "The log came filtered by counts that include its test period, which the kit cannot undo."
    if unchecked := dict.fromkeys(run.model for run in results.runs if not run.provenance.get("sealed")):
        yield f"No check shows that {names_of(results, unchecked)} learnt nothing from the test queries."
    readers = [run.model for run in results.runs if run.model in compared and run.provenance.get("reads_friends")]
    if readers and any(row["check"] == LATE_LINKS and row["status"] == "caution" for row in study.audit):
        yield f"{names_of(results, dict.fromkeys(readers))} read friendships that may be later than the query."


def on_data(request: Request) -> Answer:
    """Is the data what it seems? The answer comes from the reader's warnings and the split's audit."""
    study = request.results.study
    if answer := concern(_data_concerns(request)):
        return answer
    if not study.audit:
        facts = [caution.fact for caution in request.cautions_on("data")]
        return Answer(
            NOT_CHECKED, " ".join(["The kit saw only the test answers, and not the data behind them.", *facts])
        )
    if any(row["status"] == "warning" for row in study.audit):
        return Answer(CONCERN, "A check on the log gave a warning, which stands under the question on leaks.")
    if study.funnel:
        account = funnel_in_words(study.funnel, study.stage)
    else:
        shares = {row["check"]: row["share"] for row in study.audit}
        account = (
            f"Of the held-out events, {shares[REPEATS]:.1%} repeat an earlier item and {shares[COLD_TARGETS]:.1%} are "
            "on items that training lacks."
        )
        if study.facts.get("cold_item_events"):
            account += " The events on those items were not scored."
    text = f"No check on the log gave a warning. {account}"
    if study.protocol.get("holdout") == "time" and not study.funnel:
        return Answer(NOT_CHECKED, f"{text} The study did not record which other test events it left out.")
    if "later_training_share" not in study.facts:
        text += " It has no times, so its own order was trusted."
    return Answer(HOLDS, text)


def _data_concerns(request: Request) -> Iterator[str]:
    study = request.results.study
    if study.origin.simulated:
        yield "The data is simulated, so the scores say nothing about real users."
    if name := study.origin.stands_in_for:
        yield f'For the real data, run "receval fetch {name}" and then "receval run {name}".'
    # Most logs have some cold users, cold targets, repeats and ties.
    usual = (COUNTED, COLD_USERS, COLD_TARGETS, REPEATS, TIED_TARGETS)
    yield from (caution.fact for caution in request.cautions_on("data") if caution.kind not in usual)
    # Ties and cold targets are a concern if most targets have them. A funnel has its own check on cold targets.
    limited = (TIED_TARGETS,) if study.funnel else (TIED_TARGETS, COLD_TARGETS)
    yield from (row["found"] for row in study.audit if row["check"] in limited and (row["share"] or 0) > MOST)
    under_other_questions = {caution.kind for caution in request.cautions if caution.question != "data"}
    for row in study.audit:
        if row["status"] == "warning" and row["check"] not in under_other_questions:
            yield row["found"]
