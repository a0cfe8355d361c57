"""The section on the study's comparison in consecutive test periods, where no model trains on a later event."""

import pandas as pd

from receval_nb.common.words import count, listing
from receval_nb.report.labels import metric_name, side_name
from receval_nb.report.plotting import emphasis, interval_plot
from receval_nb.report.request import Request
from receval_nb.report.section import Block, Figure, Section
from receval_nb.report.sections.other_protocols import lead_table, untried


def leads_over_time(request: Request) -> pd.DataFrame:
    """Return the deciding comparison under the study's own protocol, and then in each period."""
    return request.analyse("periods", "summary", of=request.periods, margin=request.margin, **request.subject)


def periods_section(request: Request) -> Section | None:
    results = request.results
    if not request.periods or (len(results.models) < 2):
        return None
    request.require_same_split(request.periods.own.study.fingerprint)
    table = leads_over_time(request)
    who = side_name(results, table["model"].iloc[0])
    metric = metric_name(results, results.primary)
    figure, _ = interval_plot(
        table.assign(
            name=table["period"], value=table["difference"], look=[emphasis(place > 0) for place in range(len(table))]
        ),
        f"Lead in {metric}",
        simulated=results.study.origin.simulated,
        of_differences=True,
        step=0.35,
        name_width=30,
    )
    caption = (
        f"The {metric} of {who} minus that of the rival that decides its verdict, with 95% intervals. In a period, "
        "models are tuned and refitted on earlier events alone. Periods share users, so each is tested by itself."
    )
    tally = table["verdict"].iloc[1:].replace("undefined", "not judged").value_counts()
    said = (
        f"Of {count(len(table) - 1, 'period')}, the verdict on {who} is "
        f"{listing(f'{word} in {n}' for word, n in tally.items())}."
    )
    blocks: list[Block] = [
        lead_table(results, "periods", caption, table, "period"),
        Figure("periods", figure, f"The lead of {who} in each test. Filled marks are significant."),
        untried(request.periods.skipped),
    ]
    return Section("periods", "The same comparison without later events", blocks, answer=said if len(tally) else "")
