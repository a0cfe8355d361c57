"""The questions on the evidence: its size, its leaks, and its data."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from receval_nb.common.cautions import COUNTED, SAME_SEEDS
from receval_nb.common.words import count, listing
from receval_nb.metrics.definitions import direction
from receval_nb.models.lookup import is_built_in
from receval_nb.protocols.audit import COLD_TARGETS, MANY, REPEATS
from receval_nb.report.checklist.wording import cautions_on, in_primary
from receval_nb.report.checklist_answers import CONCERN, HOLDS, NOT_CHECKED, Answer, concern
from receval_nb.report.labels import metric_name, names_of, side_name
from receval_nb.report.request import Request
from receval_nb.report.sections.leaks import LEAKS, leak_gains
from receval_nb.report.sections.other_protocols import leads_under_other_protocols
from receval_nb.report.sections.periods import leads_over_time
from receval_nb.results.cautions import ENOUGH_USERS
from receval_nb.results.comparisons import REPEATS_ONLY

_STANDINGS = {"better": "better", "worse": "worse", "equivalent": "equivalent", "inconclusive": "not clearly different"}


def on_size(request: Request) -> Answer:
    results, lead = request.results, request.lead
    if lead is None or lead["verdict"] == "undefined":
        return Answer(NOT_CHECKED, "There is no comparison to judge.")
    users = count(len(results.user_ids), "test user")
    compared = [model for side in request.sides for model in side]
    metric = metric_name(results, results.primary)
    low, high = sorted(lead[["low", "high"]] * direction(results.primary))
    said = []
    if len(results.user_ids) < ENOUGH_USERS:
        said.append(f"With only {users}, intervals and verdicts are unreliable.")
    elif lead["verdict"] == "inconclusive":
        who = side_name(results, lead["model"])
        limits = [
            f"a {word} over {in_primary(request, end)}" for word, end in (("gain", high), ("loss", -low)) if end > 0
        ]
        said.append(f"The verdict is inconclusive. For {who}, it rules out only {' and '.join(limits)} in {metric}.")
    if single := [model for model in compared if results.caution(model) == "one seed"]:
        said.append(f"{names_of(results, single)} ran with one seed, so the variation between trainings is unknown.")
    said += [caution.fact for caution in cautions_on(request, "size") if caution.kind == SAME_SEEDS]
    if found := concern(said):
        return found
    seeds = [len(results.of(model)) for model in compared if not results.of(model)[0].deterministic]
    each = f" and {'at least ' * (len(set(seeds)) > 1)}{count(min(seeds), 'seed')}" if seeds else ""
    return Answer(
        HOLDS, f"With {users}{each}, the difference is known to within ±{in_primary(request, (high - low) / 2)}."
    )


def on_leaks(request: Request) -> Answer:
    """Also name a large leak that no model can read, and a protocol that reverses the verdict."""
    answer, lead = _on_leaks(request), request.lead
    if lead is None:
        return answer
    proven = _proven_leaks(request)
    for row in proven[~proven["is_readable"] & (proven["gain"] >= abs(lead["difference"]))].head(1).itertuples():
        answer = answer._replace(text=f"{answer.text} {_worth(request, row)}, but no model of this study can read it.")
    others = [row for row, _ in leads_under_other_protocols(request) if _is_whole(request, row)]
    reversing = [row.condition for row in others if {row.verdict, lead["verdict"]} == {"better", "worse"}]
    if reversing and answer.status != CONCERN:
        return answer._replace(text=f"{answer.text} Another protocol reverses the verdict: {listing(reversing)}.")
    return answer


def _on_leaks(request: Request) -> Answer:
    results, lead = request.results, request.lead
    said = [caution.fact for caution in cautions_on(request, "leaks")]
    if lead is None or lead["verdict"] == "undefined":
        return concern(said) or Answer(NOT_CHECKED, "There is no verdict to check.")
    if REPEATS_ONLY in lead["caution"]:
        said.append("The verdict falls without the targets that repeat a seen item, which this protocol gives away.")
    closed = list(_with_leaks_closed(request))
    said += [sentence for sentence, survives, _ in closed if not survives]
    open_ones = _open_leaks(request, is_future_closed=any(is_by_time for *_, is_by_time in closed))
    # A leak could change the verdict if taking it away would bring the interval to zero.
    large = open_ones[open_ones["gain"] >= abs(lead["difference"]) - (lead["high"] - lead["low"]) / 2]
    difference = in_primary(request, abs(lead["difference"]))
    for row in large.head(1).itertuples():
        said.append(
            f"{_worth(request, row)}, against a difference of {difference} here. A model that uses it is favoured."
        )
    if found := concern(said):
        return found
    said = [sentence for sentence, *_ in closed]
    said += [
        f"{_worth(request, row)}, less than the difference of {difference}." for row in open_ones.head(1).itertuples()
    ]
    facts = results.study.facts
    if not results.study.audit:
        return Answer(NOT_CHECKED, "The split was made outside the kit, which cannot see what the models were given.")
    if "most_later_training_events" not in facts:
        return Answer(
            NOT_CHECKED,
            " ".join(["The data has no times, so the kit cannot tell whether models train on later events.", *said]),
        )
    if not facts["most_later_training_events"]:
        return Answer(HOLDS, " ".join(["No model trains on an event that is later than a test target.", *said]))
    later = f"On average, {facts['later_training_share']:.0%} of the training events are later than a test target"
    if not said and not (request.shortcuts and request.shortcuts.results):
        return Answer(NOT_CHECKED, f"{later}. What that is worth was not measured.")
    return Answer(HOLDS, " ".join(said) or f"{later}, but no counting model was shown to gain from that.")


def _worth(request: Request, row: Any) -> str:
    metric = metric_name(request.results, row.metric)
    return f"{LEAKS[row.shortcut].fact}: that is worth {in_primary(request, row.gain)} in {metric} to a simple model"


def _proven_leaks(request: Request) -> pd.DataFrame:
    """Return the leaks with a proven gain, from the largest; and whether some model of this study could read each."""
    table = leak_gains(request)
    table = table[(table["verdict"] == "better") & (table["metric"] == request.results.primary)]
    has_own_code = any(run.is_outside or not run.info.name or not is_built_in(run.key) for run in request.results.runs)
    is_readable = np.array([has_own_code or LEAKS[name].is_read_by_built_ins for name in table["shortcut"]], dtype=bool)
    return table.assign(is_readable=is_readable).sort_values("gain", ascending=False)


def _open_leaks(request: Request, *, is_future_closed: bool) -> pd.DataFrame:
    """Return the proven leaks that a model of this study could read, and that no check has closed."""
    table = _proven_leaks(request)
    closed = [name for name, leak in LEAKS.items() if is_future_closed and leak.is_closed_by_time]
    return table[table["is_readable"] & ~table["shortcut"].isin(closed)]


def _with_leaks_closed(request: Request) -> Iterator[tuple[str, bool, bool]]:
    """For each check that closes a leak, yield a sentence, whether the verdict survives, and if it cuts by time."""
    results, lead = request.results, request.lead
    assert lead is not None
    who = side_name(results, lead["model"])
    periods = leads_over_time(request).iloc[1:] if request.periods else pd.DataFrame(columns=["verdict"])
    if len(verdicts := periods.loc[periods["verdict"] != "undefined", "verdict"]):
        others = verdicts[verdicts != lead["verdict"]]
        tally = listing(f"{_STANDINGS[word]} in {n}" for word, n in verdicts.value_counts().items())
        ends = periods.loc[verdicts.index, "difference"].agg(["min", "max"])
        span = " to ".join(dict.fromkeys(in_primary(request, end, signed=True) for end in ends))
        said = (
            f"Of {count(len(verdicts), 'test period')} with no later event in training, {who} is {tally}. "
            f"Its difference from the deciding rival is {span} there, and "
            f"{in_primary(request, lead['difference'], signed=True)} here."
        )
        yield said, 2 * len(others) < len(verdicts) and not others.isin(["better", "worse"]).any(), True
    own = results.study.protocol
    for row, other in leads_under_other_protocols(request):
        is_by_time = other["holdout"] == "time" != own["holdout"]
        if (is_by_time or _closes_another_leak(own, other)) and row.verdict != "undefined" and _is_whole(request, row):
            said = f"Under another protocol ({row.condition}), {who} is {_STANDINGS[row.verdict]}"
            yield (
                f"{said} ({in_primary(request, row.difference, signed=True)}).",
                row.verdict == lead["verdict"],
                is_by_time,
            )


def _closes_another_leak(own: Mapping[str, Any], other: Mapping[str, Any]) -> bool:
    leaky = {"ties": "file", "query_time": "target", "repeats": "spare"}
    return any(own.get(option) == value != other.get(option) for option, value in leaky.items())


def _is_whole(request: Request, row: Any) -> bool:
    """Whether a comparison under another protocol can speak for the verdict, by having the deciding rival."""
    assert request.lead is not None
    tried = (
        request.robustness.own.models if request.robustness and row.condition in request.robustness.results else None
    )
    needed = [request.lead["rival"]] if request.lead["rival"] in request.results.models else request.sides[1]
    return tried is None or set(needed) <= set(tried)


def on_data(request: Request) -> Answer:
    study = request.results.study
    said = ["The data is simulated, so the scores say nothing about real users."] if study.origin.simulated else []
    said += [caution.fact for caution in cautions_on(request, "data") if caution.kind != COUNTED]
    checks = {row["check"]: row for row in study.audit}
    said += [
        checks[name]["found"] for name in (REPEATS, COLD_TARGETS) if name in checks and checks[name]["share"] >= MANY
    ]
    if found := concern(said):
        return found
    counted = [caution.fact for caution in cautions_on(request, "data")]
    if not checks:
        return Answer(
            NOT_CHECKED, " ".join(["The kit saw only the test answers, and not the data behind them.", *counted])
        )
    text = (
        f"The log was read without doubts. Of the held-out events, {checks[REPEATS]['share']:.1%} repeat an "
        "earlier item and "
        f"{checks[COLD_TARGETS]['share']:.1%} are on items that training lacks."
    )
    if "later_training_share" not in study.facts:
        text += " It has no times, so its own order was trusted."
    return Answer(HOLDS, text)
