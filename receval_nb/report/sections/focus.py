"""The verdict on the focus against every rival; and what its ablations and placebos say of its parts."""

from typing import Any

from receval_nb.common.words import count
from receval_nb.report.labels import metric_name, name_of, names_of
from receval_nb.report.request import Request
from receval_nb.report.section import Block, Section, Text
from receval_nb.report.sections.placebos import placebo_findings
from receval_nb.report.sections.scores import HOLM, difference_table
from receval_nb.report.tables import decimals, number
from receval_nb.results.results import Results


def focus_section(request: Request) -> Section | None:
    results, tests = request.results, request.lead_over_rivals
    if request.deciding is None or tests.empty:
        return None
    who = name_of(results, request.focus)
    is_single = request.deciding["verdict"] == "better"
    caption = f"The {metric_name(results, results.primary)} of {who} minus that of each rival, with its 95% interval. "
    caption += "Beating every rival needs each single test to agree, so p needs no correction." if is_single else HOLM
    table = difference_table(results, "lead_over_rivals", caption, tests, f"Verdict on {who}")
    return Section("focus", f"The verdict on {who}", [table], shown=1)


def parts_section(request: Request) -> Section | None:
    results, tests = request.results, request.lead_over_variants
    if tests.empty:
        return None
    who, metric = name_of(results, request.focus), metric_name(results, results.primary)
    caption = f"The {metric} of {who} minus that of each variant. If a part helps, {who} is better. {HOLM}"
    if all(results.share_seeds(request.focus, variant) for variant in tests["rival"]):
        caption += " Seeds are paired."
    judged = tests[tests["verdict"] != "undefined"]
    sentences = [_effect_in_words(results, row, decimals(tests)) for row in judged.itertuples()]
    matter = list(tests.loc[tests["verdict"] == "better", "rival"])
    worse = names_of(results, matter) if matter else "none"
    answer = f"Of {count(len(tests), 'variant')}, {worse} scored clearly worse than the whole."
    blocks: list[Block] = [
        Text("list", [*sentences, *placebo_findings(request, request.focus)]),
        difference_table(results, "lead_over_variants", caption, tests, f"Verdict on {who}"),
    ]
    return Section("parts", f"Which parts of {who} matter?", blocks, answer=answer if len(judged) else "")


def _effect_in_words(results: Results, row: Any, places: int) -> str:
    whole, variant = results.of(row.model)[0], results.of(row.rival)[0]
    changed = [option for option, value in variant.settings.items() if whole.settings.get(option) != value]
    parts = {"content": "the items' attributes and features", **whole.info.parts}
    change = f"The variant {name_of(results, row.rival)}"
    if len(changed) == 1 and changed[0] in parts and variant.settings[changed[0]] is False:
        part = parts[changed[0]]
        change = f"Removing {part}{',' * (',' in part)}"
    metric = metric_name(results, results.primary)
    if row.verdict in ("better", "worse"):
        return (
            f"{change} {'lowers' if row.difference > 0 else 'raises'} {metric} by "
            f"{number(abs(row.difference), places)}."
        )
    if row.verdict == "equivalent":
        return f"{change} changes {metric} by less than {row.margin:.2g}."
    reach = number(max(abs(row.low), abs(row.high)), places)
    return f"{change} has no clear effect on {metric}; one of up to {reach} is not ruled out."
