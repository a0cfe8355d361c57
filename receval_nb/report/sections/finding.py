"""The report's opening: the answer in a sentence, computed from the verdicts."""

from collections.abc import Sequence
from dataclasses import asdict

import pandas as pd

from receval_nb.common.words import count, listing, several
from receval_nb.metrics.records import direction
from receval_nb.report.basis import Basis
from receval_nb.report.section import Block, Section, Text
from receval_nb.report.sections.scores import metric_name, reconstructions, score_cells, titled
from receval_nb.report.tables import decimals, number, p_value, span
from receval_nb.results import REPEATS_ONLY, Results, cautions


def finding_section(basis: Basis, body: Sequence[Section]) -> Section:
    """It opens with the last claim in the page's order, so that of the focus goes before that of a grid."""
    results = basis.results
    claims = [section.claim for section in body if section.claim]
    lead, *also = [*claims[-1:], _headline(results, basis.summary, basis.comparisons, basis.baseline)]
    failures = basis.ledger.failures
    failed = cautions.failed(failures, results.models)
    warnings = [*_warnings(results, basis.comparisons), *(caution for section in body for caution in section.cautions)]
    paragraphs = filter(None, [*also, _tally(results, basis.comparisons, basis.baseline), _about_models(results)])
    blocks: list[Block] = [Text("lead", [lead]), *paragraphs, Text("warnings", warnings)]
    if failed:
        blocks.insert(0, Text("failures", failed))
    record = {
        "finding": lead,
        "warnings": [*failed, *warnings],
        "failures": [asdict(failure) for failure in failures],
    }
    return Section("finding", "Finding", blocks, record=record)


def _headline(results: Results, summary: pd.DataFrame, comparisons: pd.DataFrame, baseline: str) -> str:
    """About the best model that beats the baseline; or, if none does, about the one that comes closest."""
    name = metric_name(results, results.primary)
    cells = score_cells(summary, results.primary)
    where = f"On {results.study.title},"
    base = cells[baseline]
    rows = _primary(results, comparisons).dropna(subset="difference")
    if rows.empty:
        return f"{where} {baseline} has {name} {base.text}" + (
            f" (95% interval {base.detail})." if base.detail else "."
        )

    places = decimals(rows)
    sound = rows[~_flattered(rows)]
    winners = sound[sound["verdict"] == "better"]
    if winners.empty and len(sound) < len(rows):
        return (
            f"{where} no model is shown to beat {baseline} ({name} {base.text}), except "
            f"{listing(rows.loc[_flattered(rows), 'model'])}, whose lead rests on {_repeats(results)}."
        )
    best = (sound if winners.empty else winners).iloc[0]
    figures = f"{name} {cells[best['model']].text} against {base.text}"
    gap = difference_in_words(best, places)
    rival = titled(results, best["model"])
    if winners.empty:
        how = {"worse": "worse", "equivalent": "equivalent to it"}.get(best["verdict"], "not clearly different")
        return (
            f"{where} no model is shown to beat {baseline}: its best rival, {rival}, is {how}, with {figures} ({gap})."
        )
    slight = ", though by a negligible amount" if best["negligible"] else ""
    return f"{where} {rival} beats {baseline}{slight}, with {figures} ({gap})."


def standing(verdict: str) -> str:
    words = {"better": "better than", "worse": "worse than", "equivalent": "equivalent to"}
    return words.get(verdict, "not clearly different from")


def difference_in_words(row: pd.Series, places: int) -> str:
    words = f"difference {number(row['difference'], places, signed=True)}"
    if interval := span(row["low"], row["high"], places, signed=True):
        p = p_value(row["p_adjusted"])
        words += f", 95% interval {interval}, Holm p {p.replace('<', '< ') if '<' in p else '= ' + p}"
    return words


def _about_models(results: Results) -> str:
    """Which preset the models had, and which of them are reconstructions."""
    presets = {model: results.of(model)[0].preset for model in results.models}
    said = [
        f"{several((model for model in presets if presets[model] == preset), 'model')} started from the {preset} "
        "preset."
        for preset in dict.fromkeys(filter(None, presets.values()))
    ]
    return (" ".join(said) + reconstructions(results, results.models)).strip()


def _scores_without_repeats(results: Results) -> str:
    """The primary metric without the spared repeats, if they are 1% of the targets or more."""
    rest, facts = results.without_repeats, results.study.facts
    if rest is None or facts["repeated_targets"] < 0.01 * facts["targets"]:
        return ""
    scores = (f"{model} {cell.text}" for model, cell in score_cells(rest.summary(rest.primary), rest.primary).items())
    return f"Without the {_repeats(results)}, {metric_name(rest, rest.primary)} is: {', '.join(scores)}."


def _tally(results: Results, comparisons: pd.DataFrame, baseline: str) -> str:
    rows = _primary(results, comparisons)
    if len(rows) < 2:
        return ""
    groups = [
        f"{verdict.capitalize()}: {several(rows.loc[rows['verdict'] == verdict, 'model'], 'model')}."
        for verdict in ("better", "equivalent", "inconclusive", "worse", "undefined")
        if (rows["verdict"] == verdict).any()
    ]
    return f"All verdicts on {metric_name(results, results.primary)} against {baseline}. " + " ".join(groups)


def _warnings(results: Results, comparisons: pd.DataFrame) -> list[str]:
    rows = _primary(results, comparisons)
    found = [*cautions.warnings(results), *filter(None, [_scores_without_repeats(results)])]
    if not (fragile := list(rows.loc[rows["caution"].str.contains(REPEATS_ONLY), "model"])):
        return found
    said = (
        f"The verdict on {listing(fragile)} falls when {_repeats(results)} are left out. The protocol hides a user's "
        "seen items but spares the target, so a model that favours seen items gets those hits for free."
    )
    return [said, *found]


def _primary(results: Results, comparisons: pd.DataFrame) -> pd.DataFrame:
    """The comparisons on the primary metric, best model first."""
    rows = comparisons[comparisons["metric"] == results.primary].astype({"caution": "str"})
    return rows.sort_values("difference", ascending=direction(results.primary) < 0, kind="stable")


def _flattered(rows: pd.DataFrame) -> pd.Series:
    return (rows["verdict"] == "better") & rows["caution"].str.contains(REPEATS_ONLY)


def _repeats(results: Results) -> str:
    return count(int(results.study.facts["repeated_targets"]), "repeated target")
