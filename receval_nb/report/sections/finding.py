"""The report's opening: the claim in a sentence, all scores in a figure, and what could be wrong."""

from collections.abc import Sequence
from functools import partial

import pandas as pd

from receval_nb.common.cautions import Caution
from receval_nb.common.words import count, listing
from receval_nb.io.ids import TEXT
from receval_nb.metrics import definitions
from receval_nb.metrics.definitions import direction
from receval_nb.report.labels import metric_name, name_of, names_of, reconstructions, titled
from receval_nb.report.plotting import interval_plot, look
from receval_nb.report.request import Request
from receval_nb.report.section import Block, Claim, Figure, Section, Text
from receval_nb.report.sections.scores import score_cells
from receval_nb.report.tables import decimals, number, p_value, span
from receval_nb.results import REPEATS_ONLY, Results, cautions
from receval_nb.results.comparisons import in_order_of_score

_MOST_WARNINGS = 5
_LONGEST = 44
#: Sections whose cautions and caveats can overturn a claim, from the gravest.
_GRAVE = ("alternative", "robustness", "placebos")


def finding_section(request: Request, body: Sequence[Section]) -> Section:
    """Open with the last claim in the page's order, so that the one on the focus goes before that on a grid."""
    results = request.results
    claims = [section.claim for section in body if section.claim]
    claim = claims[-1] if claims else _headline(request)
    caveats, warnings = _caveats_and_warnings(request, {section.id: section for section in body}, claim)
    lead = claim.sentence + (f" But {caveats[0]}." if caveats else "")
    failed = cautions.failed(request.failures, results.models)
    shown: list[Block] = [Text("failures", failed)] if failed else []
    shown += [Text("lead", [lead]), _overview(request), Text("warnings", warnings[:_MOST_WARNINGS])]
    rest = warnings[_MOST_WARNINGS:]
    return Section(
        "finding",
        "Finding",
        [*shown, *([Text("warnings", rest)] if rest else [])],
        shown=len(shown),
        more=count(len(rest), "further caution"),
        record={
            "finding": lead,
            "caveats": caveats,
            "warnings": [*failed, *warnings],
            "failures": [failure.record for failure in request.failures],
        },
    )


def _caveats_and_warnings(request: Request, body: dict[str, Section], claim: Claim) -> tuple[list[str], list[str]]:
    """Clauses that weaken the claim, and all warnings. Each list starts with the gravest."""
    results = request.results
    grave = [body[name] for name in _GRAVE if name in body]
    caveats = [section.caveat for section in grave if section.caveat]
    warnings: list[str] = [Caution(fact, question="leaks") for fact in _verdicts_resting_on_repeats(request)]
    if shortcut := _shortcut_warning(results, list(body.values()), claim.difference):
        caveats.append("a shortcut in the protocol is worth as much as this difference")
        warnings.append(Caution(shortcut, question="leaks"))
    if claim.verdict == "inconclusive" and "power" in body:
        caveats.insert(0, body["power"].caveat)
    warnings += results.study.origin.warnings
    warnings += [caution for section in grave for caution in section.cautions]
    if "tuning" not in body and (untuned := _untuned(results)):
        caveats.append("the neural models were not tuned")
        warnings.append(Caution(untuned, question="tuning"))
    warnings += cautions.warnings(results, partial(name_of, results))
    warnings += [caution for section in body.values() for caution in section.cautions]
    warnings.append(Caution(_scores_without_repeats(results), question="leaks"))
    return caveats, list(dict.fromkeys(filter(None, warnings)))


def _overview(request: Request) -> Figure:
    results = request.results
    models = in_order_of_score(results)
    rows = request.summary[request.summary["metric"] == results.primary].set_index("model").loc[models]
    name = metric_name(results, results.primary)
    step = min(0.26, 3 / len(models)) if len(models) <= 30 else 0.1
    rows = rows.assign(name=[_shortened(name_of(results, model)) for model in models])
    figure, axes = interval_plot(
        rows.assign(look=[look(results, model) for model in models]),
        name,
        simulated=results.study.origin.simulated,
        of_differences=False,
        step=step,
        name_width=_LONGEST,
    )
    axes.tick_params(axis="y", labelsize=min(9.5, 62 * step))
    for label, model in zip(axes.get_yticklabels(), models, strict=True):
        label.set_fontweight("bold" if model == request.focus.model else "normal")
    meaning = definitions.meaning(results.primary)
    caption = (
        f"{name}{f' is {meaning}' if meaning else ''}. Lines are 95% intervals over "
        f"{count(len(results.user_ids), 'test user')} and over seeds, which are repeated trainings."
    )
    return Figure("overview", figure, caption + reconstructions(results, results.models))


def _shortened(name: str) -> str:
    """Return the name without its middle, if it is too long for one line."""
    return name if len(name) <= _LONGEST else f"{name[: _LONGEST - 13]}…{name[-12:]}"


def _headline(request: Request) -> Claim:
    """Return a claim on the best model that beats the baseline, or else on the closest."""
    results = request.results
    baseline = name_of(results, request.baseline)
    name = metric_name(results, results.primary)
    cells = score_cells(request.summary, results.primary)
    where = f"On {results.study.title},"
    base = cells[request.baseline]
    rows = _primary_comparisons(request).dropna(subset="difference")
    if rows.empty:
        interval = f" (95% interval {base.detail})" if base.detail else ""
        return Claim(f"{where} {baseline} has {name} {base.text}{interval}.")
    sound = rows[~_wins_by_repeats(rows)]
    winners = sound[sound["verdict"] == "better"]
    if winners.empty and len(sound) < len(rows):
        flattered = rows[_wins_by_repeats(rows)]
        said = (
            f"{where} no model is shown to beat {baseline} ({name} {base.text}), except "
            f"{names_of(results, flattered['model'])}, whose lead rests on {_repeats(results)}."
        )
        return Claim(said, flattered["difference"].iloc[0])
    best = (sound if winners.empty else winners).iloc[0]
    figures = f"{name} {cells[best['model']].text} against {base.text} ({difference_in_words(best, decimals(rows))})"
    rival = titled(results, best["model"])
    if winners.empty:
        how = {"worse": "worse", "equivalent": "equivalent to it"}.get(best["verdict"], "not clearly different")
        said = f"{where} no model is shown to beat {baseline}: its best rival, {rival}, is {how}, with {figures}."
    else:
        slight = ", though by a negligible amount" if best["negligible"] else ""
        said = f"{where} {rival} beats {baseline}{slight}, with {figures}."
    return Claim(said, best["difference"], best["verdict"])


def _shortcut_warning(results: Results, body: Sequence[Section], difference: float | None) -> str:
    gains = {name: gain for section in body for name, gain in section.shortcuts.items()}
    worth = [
        f"{gain:.4f} from {name}" for name, gain in gains.items() if difference is not None and gain >= abs(difference)
    ]
    if not worth:
        return ""
    return (
        f"A shortcut is worth as much as this difference: in {metric_name(results, results.primary)}, a model that "
        f"only counts gains {listing(worth)}."
    )


def standing(verdict: str) -> str:
    words = {"better": "better than", "worse": "worse than", "equivalent": "equivalent to"}
    return words.get(verdict, "not clearly different from")


def difference_in_words(row: pd.Series, places: int, *, holm: bool = True) -> str:
    words = f"difference {number(row['difference'], places, signed=True)}"
    if interval := span(row["low"], row["high"], places, signed=True):
        p = p_value(row.get("p_adjusted", row["p"]))  # a claim has one p, which may be corrected
        p = p.replace("<", "< ") if "<" in p else f"= {p}"
        words += f", 95% interval {interval}, p {p}{' after correcting for multiple tests' if holm else ''}"
    return words


def _untuned(results: Results) -> str:
    presets: dict[str, list[str]] = {}
    for model in results.models:
        if preset := results.of(model)[0].preset:
            presets.setdefault(preset, []).append(model)
    used = [f"{names_of(results, models)} started from the {preset} preset" for preset, models in presets.items()]
    return f"The report records no tuning: {'; '.join(used)}." if used else ""


def _scores_without_repeats(results: Results) -> str:
    """The primary metric without the spared repeats, if they are 1% of the targets or more."""
    rest, facts = results.without_repeats, results.study.facts
    if rest is None or facts["repeated_targets"] < 0.01 * facts["targets"]:
        return ""
    cells = score_cells(rest.summary(rest.primary), rest.primary)
    scores = (f"{name_of(rest, model)} {cell.text}" for model, cell in cells.items())
    return f"Without the {_repeats(results)}, {metric_name(rest, rest.primary)} is: {', '.join(scores)}."


def _verdicts_resting_on_repeats(request: Request) -> list[str]:
    rows = _primary_comparisons(request)
    if not (models := list(rows.loc[rows["caution"].str.contains(REPEATS_ONLY), "model"])):
        return []
    return [
        f"The verdict on {names_of(request.results, models)} falls when {_repeats(request.results)} are left out. The "
        "protocol hides a user's seen items but spares the target, so a model that favours seen items gets those "
        "hits for free."
    ]


def _primary_comparisons(request: Request) -> pd.DataFrame:
    """The comparisons on the primary metric, best model first."""
    metric = request.results.primary
    rows = request.comparisons[request.comparisons["metric"] == metric].astype({"caution": TEXT})
    return rows.sort_values("difference", ascending=direction(metric) < 0, kind="stable")


def _wins_by_repeats(rows: pd.DataFrame) -> pd.Series:
    return (rows["verdict"] == "better") & rows["caution"].str.contains(REPEATS_ONLY)


def _repeats(results: Results) -> str:
    return count(int(results.study.facts["repeated_targets"]), "repeated target")
