"""The report's opening: the claim in a sentence, one figure, and the checklist."""

from collections.abc import Sequence
from functools import partial

import pandas as pd

from receval_nb.common.cautions import Caution
from receval_nb.common.words import count
from receval_nb.metrics import definitions
from receval_nb.report.checklist_answers import Checklist
from receval_nb.report.labels import metric_name, name_of, names_of, reconstructions, titled
from receval_nb.report.plotting import emphasis, interval_plot
from receval_nb.report.request import Request
from receval_nb.report.section import Block, Figure, Section, Text
from receval_nb.report.sections.leaks import scores_without_repeats
from receval_nb.report.sections.scores import difference_in_words, score_cells, standing
from receval_nb.report.sections.training import untuned_models
from receval_nb.report.tables import decimals
from receval_nb.results import cautions
from receval_nb.results.comparisons import REPEATS_ONLY, in_order_of_score

_LONGEST = 44


def finding_section(request: Request, body: Sequence[Section], checklist: Checklist) -> Section:
    """Open with the last claim in the page's order, so that the one on the focus goes before that on a grid."""
    results = request.results
    claiming = [section for section in body if section.claim]
    lead = claiming[-1].claim if claiming else _on_the_leader(request)
    lead += "".join(f" But {section.caveat}." for section in body if section.caveat)
    figure = claiming[-1].opening if claiming else None
    failed = cautions.failed(request.failures, results.models)
    found = cautions.warnings(results, partial(name_of, results))
    found += [Caution.of(caution) for section in body for caution in section.cautions]
    blocks: list[Block] = [Text("failures", failed)] if failed else []
    blocks += [Text("lead", [lead]), figure or overview(request), checklist]
    blocks.append(Text("warnings", [caution for caution in found if not caution.question]))
    record = {
        "finding": lead,
        "checklist": checklist.rows,
        "caveats": list(checklist.concerns.values()),
        "warnings": list(
            dict.fromkeys([*failed, *found, *_on_tuning(request), *filter(None, [scores_without_repeats(results)])])
        ),
        "own_warnings": [*failed, *(caution for caution in found if not caution.question)],
        "failures": [failure.record for failure in request.failures],
    }
    return Section("finding", "Finding", blocks, shown=len(blocks), record=record)


def overview(request: Request) -> Figure:
    """Draw all scores. The models that are judged have the colour."""
    results = request.results
    models = in_order_of_score(results)
    judged = request.sides[0]
    rows = request.summary[request.summary["metric"] == results.primary].set_index("model").loc[models]
    name = metric_name(results, results.primary)
    figure, axes = interval_plot(
        rows.assign(
            name=[_shortened(name_of(results, model)) for model in models],
            look=[emphasis(model in judged) for model in models],
        ),
        name,
        simulated=results.study.origin.simulated,
        of_differences=False,
        step=0.22 if len(models) <= 30 else 0.16,
        name_width=_LONGEST,
    )
    for tick, model in zip(axes.get_yticklabels(), models, strict=True):
        tick.set_fontweight("bold" if model in judged else "normal")
    meaning = definitions.meaning(results.primary)
    has_seeds = not all(run.deterministic for run in results.runs)
    caption = (
        f"{name}{f' is {meaning}' if meaning else ''}. Lines are 95% intervals over "
        f"{count(len(results.user_ids), 'test user')}{' and over seeds, which are repeated trainings' * has_seeds}."
    )
    return Figure("overview", figure, caption + reconstructions(results, results.models))


def _shortened(name: str) -> str:
    """Return the name without its middle, if it is too long for one line."""
    return name if len(name) <= _LONGEST else f"{name[: _LONGEST - 13]}…{name[-12:]}"


def _on_the_leader(request: Request) -> str:
    """Without a focus, the claim is on the best model against the second."""
    results, lead = request.results, request.lead
    name = metric_name(results, results.primary)
    cells = score_cells(request.summary, results.primary)
    where = f"On {results.study.title},"
    if lead is None or lead["verdict"] == "undefined":
        first = in_order_of_score(results)[0]
        interval = f" (95% interval {cells[first].detail})" if cells[first].detail else ""
        return f"{where} {name_of(results, first)} has {name} {cells[first].text}{interval}."
    is_picked = len(results.models) > 2
    figures = f"{name} {cells[lead['model']].text} against {cells[lead['rival']].text}"
    gap = difference_in_words(lead, decimals(pd.DataFrame([lead])), holm=False)
    gap += ", corrected for picking these two by their test scores" * is_picked
    who, rival = titled(results, lead["model"]), "the runner-up, " * is_picked + titled(results, lead["rival"])
    if lead["verdict"] == "better":
        slight = ", though by a negligible amount" if lead["negligible"] else ""
        said = f"{where} {who} beats {rival}{slight}, with {figures} ({gap})."
    else:
        said = f"{where} {who} scores best, but is {standing(lead['verdict'])} {rival}, with {figures} ({gap})."
    return said + (" That verdict rests on repeated targets." if REPEATS_ONLY in lead["caution"] else "")


def _on_tuning(request: Request) -> list[str]:
    results = request.results
    networks = [model for model in results.models if results.of(model)[0].preset]
    untuned = untuned_models(request, networks)
    return [f"{names_of(results, untuned)} ran untuned, or all but untuned, from a preset."] if untuned else []
