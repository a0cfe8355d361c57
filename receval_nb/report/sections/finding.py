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
    claims = [(section.claim, section.difference) for section in body if section.claim]
    headline = _headline(results, basis.summary, basis.comparisons, basis.baseline)
    lead, difference = claims[-1] if claims else headline
    also = [headline[0]] if claims else []
    failures = basis.ledger.failures
    failed = cautions.failed(failures, results.models)
    warnings = [*_shortcut_warnings(results, body, difference), *_warnings(results, basis.comparisons)]
    warnings += [caution for section in body for caution in section.cautions]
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


def _headline(
    results: Results, summary: pd.DataFrame, comparisons: pd.DataFrame, baseline: str
) -> tuple[str, float | None]:
    """A sentence and its difference: of the best model that beats the baseline, or else of the closest."""
    name = metric_name(results, results.primary)
    cells = score_cells(summary, results.primary)
    where = f"On {results.study.title},"
    base = cells[baseline]
    rows = _primary(results, comparisons).dropna(subset="difference")
    if rows.empty:
        interval = f" (95% interval {base.detail})" if base.detail else ""
        return f"{where} {baseline} has {name} {base.text}{interval}.", None
    sound = rows[~_flattered(rows)]
    winners = sound[sound["verdict"] == "better"]
    if winners.empty and len(sound) < len(rows):
        flattered = rows[_flattered(rows)]
        said = (
            f"{where} no model is shown to beat {baseline} ({name} {base.text}), except "
            f"{listing(flattered['model'])}, whose lead rests on {_repeats(results)}."
        )
        return said, flattered["difference"].iloc[0]
    best = (sound if winners.empty else winners).iloc[0]
    figures = f"{name} {cells[best['model']].text} against {base.text} ({difference_in_words(best, decimals(rows))})"
    rival = titled(results, best["model"])
    if winners.empty:
        how = {"worse": "worse", "equivalent": "equivalent to it"}.get(best["verdict"], "not clearly different")
        said = f"{where} no model is shown to beat {baseline}: its best rival, {rival}, is {how}, with {figures}."
    else:
        slight = ", though by a negligible amount" if best["negligible"] else ""
        said = f"{where} {rival} beats {baseline}{slight}, with {figures}."
    return said, best["difference"]


def _shortcut_warnings(results: Results, body: Sequence[Section], difference: float | None) -> list[str]:
    if difference is None:
        return []
    worth = {name: gain for section in body for name, gain in section.shortcuts.items() if gain >= abs(difference)}
    if not worth:
        return []
    gains = listing(f"{gain:.4f} from {name}" for name, gain in worth.items())
    return [
        f"A shortcut is worth as much as this difference: in {metric_name(results, results.primary)}, a model that "
        f"only counts gains {gains}."
    ]


def standing(verdict: str) -> str:
    words = {"better": "better than", "worse": "worse than", "equivalent": "equivalent to"}
    return words.get(verdict, "not clearly different from")


def difference_in_words(row: pd.Series, places: int, *, holm: bool = True) -> str:
    words = f"difference {number(row['difference'], places, signed=True)}"
    if interval := span(row["low"], row["high"], places, signed=True):
        p = p_value(row["p_adjusted" if holm else "p"])
        words += (
            f", 95% interval {interval}, {'Holm p' if holm else 'p'} {p.replace('<', '< ') if '<' in p else '= ' + p}"
        )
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
