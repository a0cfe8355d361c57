"""The sections on how the study was made: the audit, what the study could have seen, and tuning."""

import json
import math
from functools import partial
from typing import Any

import pandas as pd

from receval_nb.common.words import count, listing
from receval_nb.protocols.study import Study
from receval_nb.report.basis import Basis
from receval_nb.report.blind import scrub
from receval_nb.report.names import metric_name, name_of, names_of, row_word
from receval_nb.report.section import Section, Text
from receval_nb.report.tables import Cell, Table, decimals, number
from receval_nb.results import Results, Tuning


def audit_section(basis: Basis) -> Section | None:
    study = basis.results.study
    if not study.audit:
        return None
    frame = pd.DataFrame(study.audit)
    rows = [
        [
            Cell(row.check[0].upper() + row.check[1:]),
            Cell(row.status, kind=row.status.replace(" ", "-")),
            Cell(row.found),
        ]
        for row in frame.itertuples()
    ]
    caption = "The audit of the split. A warning can change a verdict; a caution limits what the scores mean."
    table = Table("audit", caption, ["Check", "Status", "What was found"], rows, frame)
    found = [count(n, status) for status in ("warning", "caution") if (n := int((frame["status"] == status).sum()))]
    answer = f"The audit has {listing(found)}." if found else "The audit finds nothing."
    return Section("audit", "Is it a leak?", [table], answer=answer, cautions=_audit_cautions(study))


def _audit_cautions(study: Study) -> list[str]:
    """One line for the report's opening. The audit's warnings stand there in full already."""
    flagged = [f"{row['check']} ({row['share']:.1%})" for row in study.audit if row["status"] == "caution"]
    return [f"The audit cautions about {listing(flagged)}."] if flagged else []


def _power_table(basis: Basis, baseline: str) -> pd.DataFrame:
    compute = partial(basis.ledger.compute, margin=basis.margin)
    if basis.reference and not baseline:
        return compute("power", "grid.power", reference=basis.reference)
    if basis.focus and not baseline and len(basis.results.models) > 1:
        families = {"power": basis.rivals, "power of ablations": basis.variants}
        tables = [
            compute(name, "power", only=[basis.focus, *others], baseline=basis.focus, corrected=name != "power")
            for name, others in families.items()
            if others
        ]
        return pd.concat(tables, ignore_index=True)
    return compute("power", "power", baseline=baseline or basis.baseline)


def _scope(basis: Basis, baseline: str) -> str:
    """A grid's claim is a mean over its rows, and the power table is about its cells."""
    is_averaged = basis.reference and not baseline and len(basis.results.grid.rows) > 1
    return f" on a single {row_word(basis.results)}" if is_averaged else ""


def power_section(basis: Basis, baseline: str = "") -> Section | None:
    results = basis.results
    table = _power_table(basis, baseline)
    if not table["detectable"].notna().any():
        return None
    name = metric_name(results, results.primary)
    places = decimals(pd.DataFrame({"low": 0, "high": table["detectable"]}))
    base = pd.Series([results.values(model, results.primary).mean() for model in table["baseline"]]).mean()
    typical = table["detectable"].median()
    open_ones = table[table["seeds_needed"].notna()]
    scope = _scope(basis, baseline)
    said = f"This study would usually detect a difference in {name}{scope} of {number(typical, places)}"
    said += f" ({typical / base:.1%} of the score), and might well miss a smaller one." if base else "."
    limit = f"{typical / base:.{0 if typical > 0.1 * base else 1}%} of the score" if base else number(typical, places)
    if (most := table["detectable"].max()) > 2 * (least := table["detectable"].min()):
        said += f" Its tests differ: the limit runs from {number(least, places)} to {number(most, places)}."
    if len(open_ones):
        hopeless = int((open_ones["seeds_needed"] == math.inf).sum())
        said += (
            f" Of {count(len(open_ones), 'inconclusive verdict')}, more seeds could settle {len(open_ones) - hopeless}"
            + (f"; {hopeless} would need more users." if hopeless else ".")
        )
    rows = [
        [
            Cell(name_of(results, row.model)),
            Cell(name_of(results, row.baseline)),
            Cell(number(row.detectable, places), kind="number"),
            Cell("unknown" if math.isnan(row.seed_share) else f"{row.seed_share:.0%}", kind="number"),
            Cell(_seeds(row), kind="number"),
        ]
        for row in table.itertuples()
    ]
    caption = (
        "The smallest difference that each test detects four times in five, at the strictest step of Holm's "
        "correction where that applies. The variance that is not from seeds is from the sample of users. The seeds "
        "needed assume that the observed difference is the true one, so they are a rough guide."
    )
    header = ["Model", "Against", "Detectable", "Variance from seeds", "Seeds needed"]
    shown = Table("power", caption, header, rows, table)
    return Section(
        "power",
        "Could this study have seen it?",
        [said, shown],
        answer=f"It would usually detect {limit}{scope}.",
        caveat=f"the tests{scope} would usually miss a difference under {limit}",
        record={"power_baseline": baseline},
    )


def _seeds(row: Any) -> str:
    if math.isnan(row.seeds_needed):
        return "unknown" if row.verdict == "inconclusive" else "settled"
    return "no number" if math.isinf(row.seeds_needed) else f"{row.seeds_needed:,.0f}"


def tuning_section(basis: Basis, tuning: Tuning) -> Section:
    basis.require_own(tuning.fingerprint)
    name = metric_name(basis.results, tuning.metric)
    rows = []
    for model, trials in tuning.trials.groupby("model", sort=False):
        best = next(row for row in trials.itertuples() if row.options == tuning.chosen[model])
        failed = int((trials["error"] != "").sum())
        rows.append(
            [
                Cell(name_of(basis.results, str(model))),
                Cell(scrub("; ".join(f"{option}: {_range(given)}" for option, given in tuning.spaces[model].items()))),
                Cell(
                    scrub(", ".join(f"{option}={_short(value)}" for option, value in best.options.items()))
                    or "its defaults"
                ),
                Cell(str(len(trials)), f"{failed} failed" if failed else "", "number"),
                Cell(number(best.validation, 4), f"trial {best.trial}", "number"),
            ]
        )
    said = (
        f"Each tuned model had {count(tuning.budget, 'trial')} of Optuna's TPE sampler, scored on validation data "
        "alone."
    )
    if tuning.heirs:
        said += f" An ablation takes the values chosen for its model: {names_of(basis.results, list(tuning.heirs))}."
    header = ["Model", "Searched", "Chosen", "Trials", f"Validation {name}"]
    caption = "The search, and what it chose."
    frame = tuning.trials.assign(
        options=[scrub(json.dumps(each, default=str)) for each in tuning.trials["options"]],
        error=tuning.trials["error"].map(scrub),
    )
    table = Table("tuning", caption, header, rows, frame)
    cautions = _tuning_cautions(basis.results, tuning)
    searched = json.loads(scrub(json.dumps({"searched": tuning.spaces, "chosen": tuning.chosen}, default=str)))
    return Section(
        "tuning",
        "Was tuning fair?",
        [said, table, Text("warnings", cautions)],
        answer=cautions[0] if cautions else f"Each model had {count(tuning.budget, 'trial')}.",
        cautions=cautions,
        methods=[f"Each tuned model had {tuning.budget} trials with Optuna, on validation data alone."],
        record={"tuning": {"trials": tuning.budget, "metric": tuning.metric, "heirs": dict(tuning.heirs), **searched}},
    )


def _tuning_cautions(results: Results, tuning: Tuning) -> list[str]:
    """About models that have settings but had no search."""
    untuned = [
        model
        for model in results.models
        if model not in [*tuning.chosen, *tuning.heirs]
        and ("=" in results.of(model)[0].description or results.of(model)[0].curve)
    ]
    return [f"{names_of(results, untuned)} ran untuned, against models that were tuned."] if untuned else []


def _range(given: Any) -> str:
    if isinstance(given, list | tuple):
        return ", ".join(map(_short, given))
    ends = f"{_short(given['low'])} to {_short(given['high'])}"
    return f"{ends} (log)" if given.get("log") else ends


def _short(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)
