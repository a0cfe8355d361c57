"""The verdict on the focus against every rival; and what its ablations say of its parts."""

from receval_nb.common.words import count
from receval_nb.report.request import Request
from receval_nb.report.section import Block, Section, Text
from receval_nb.report.sections.scores import HOLM, difference_table
from receval_nb.results.labels import metric_name, model_summary, name_of, names_of

UNTUNED_ABLATION = "An ablation takes the values tuned for the whole model, so tuning it might shrink its drop."


def focus_section(request: Request) -> Section | None:
    results, tests = request.results, request.lead_over_rivals
    if request.deciding is None or tests.empty:
        return None
    who = name_of(results, request.focus)
    caption = f"The {metric_name(results, results.primary)} of {who} minus that of each rival, with its 95% interval. "
    if request.is_focus_late:
        caption += "This model was made the focus after the run, so p is corrected for all pairs of models."
    elif request.deciding["verdict"] == "better":
        caption += "Beating every rival needs each single test to agree, so p needs no correction."
    else:
        caption += HOLM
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
    matter = list(tests.loc[tests["verdict"] == "better", "rival"])
    worse = names_of(results, matter) if matter else "none"
    answer = f"Of {count(len(tests), 'variant')}, {worse} scored clearly worse than the whole."
    if results.tuning and set(matter) & set(results.tuning.inherited):
        answer += f" {UNTUNED_ABLATION}"
    blocks: list[Block] = [
        difference_table(results, "lead_over_variants", caption, tests, f"Verdict on {who}"),
        Text("list", [f"{name_of(results, each)}: {model_summary(results, each)}" for each in tests["rival"]]),
    ]
    return Section("parts", f"Which parts of {who} matter?", blocks, answer=answer if len(judged) else "")
