"""The section on the data: its size after each step, what was noticed, and its shape."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial

import numpy as np
import pandas as pd

from receval_nb import plot
from receval_nb.common.words import count
from receval_nb.datasets import profile
from receval_nb.plot.data import long_tail
from receval_nb.plot.style import WIDE, report_figure
from receval_nb.protocols.fold import Fold
from receval_nb.protocols.split_info import SplitInfo
from receval_nb.report.anonymise import scrub
from receval_nb.report.request import Request
from receval_nb.report.section import Block, Figure, Section, Text
from receval_nb.report.tables import Column, count_column, numeric, tabulate


def section_of_request(request: Request) -> Section:
    return data_section(request.results.fold or request.results.study, request.data_figures)


def data_section(split: Fold | SplitInfo, figures: Sequence[Block] = ()) -> Section:
    """Describe the data before anything trains: its size after each step, and its shape.

    Parameters
    ----------
    split
        The split. A saved report has only its description, and passes its stored `figures`.

    Returns
    -------
    Section
    """
    study = split.study if isinstance(split, Fold) else split
    origin, facts = study.origin, study.facts
    columns: list[Column] = [("Step", lambda row: row.step), *map(count_column, ("users", "items", "events"))]
    tested = count(int(facts["test_queries"]), "row" if study.measures.task == "click" else "query")
    caption = (
        f"The data after each step. The {study.stage} part has {tested} from {count(int(facts['test_users']), 'user')}."
    )
    caption += f" Data: {origin.credit}." if origin.credit else ""
    blocks: list[Block] = [
        tabulate("data", caption, columns, pd.DataFrame(map(asdict, origin.steps))),
        *_account(study),
        Text("list", [*map(scrub, origin.columns), *origin.notes]),
        *figures,
    ]
    if isinstance(split, Fold):
        if split.data.time_unit != "position":
            blocks.append(_time(split))
        blocks.append(_long_tail(split))
    size = origin.steps[-1]
    answer = f"{count(size.users, 'user')}, {count(size.items, 'item')}, {count(size.events, 'event')}."
    return Section("data", "Data", blocks, origin.simulated, answer=answer)


def _account(study: SplitInfo) -> list[Block]:
    if not study.funnel:
        return []
    sizes = [count_column(name) for name in ("events", "users", "items")]
    columns: list[Column] = [("Part", lambda row: row.part), *sizes, ("Share", lambda row: numeric(f"{row.share:.1%}"))]
    if study.summary[0]["first"] is not None:
        columns += [("First event", lambda row: str(row.first)), ("Last event", lambda row: str(row.last))]
    is_before_filter = study.protocol["holdout"] == "time" and study.protocol["filter_on"] == "training"
    parts = f"The parts of the split, {'before' if is_before_filter else 'after'} any filter."
    funnel = (
        f"What became of the {study.stage} events. The rows under the first add up to it. A user counts at the step "
        "that takes their last event."
    )
    return [
        tabulate("parts", parts, columns, pd.DataFrame(study.summary)),
        tabulate("funnel", funnel, [("Step", lambda row: row.step), *sizes[:2]], pd.DataFrame(study.funnel)),
    ]


def _long_tail(split: Fold) -> Figure:
    table = profile.long_tail(split.data.items)
    with report_figure((WIDE, 2.4), simulated=split.data.simulated) as (figure, axes):
        long_tail(axes, table)
    per_item = table["events"].to_numpy()
    head = per_item[: math.ceil(len(per_item) / 10)].sum() / per_item.sum()
    per_user = np.bincount(split.data.users)
    caption = (
        f"The long tail. The most popular tenth of the items has {head:.0%} of the events. The median user has "
        f"{np.median(per_user[per_user > 0]):,.10g} events, and the most active {per_user.max():,}."
    )
    return Figure("long_tail", figure, caption)


def _time(split: Fold) -> Figure:
    caption = f"When each part's events and the scored {split.study.stage} events happened, after the filter."
    if split.cuts:
        caption += " Dashed lines are the cuts."
    if split.study.facts["most_later_training_events"]:
        caption += " Where the parts overlap, models train on events that are later than some targets."
    elif split.first_fit:
        caption += " The models that are tested have trained on the validation period too."
    return Figure.drawn("time", partial(plot.timeline, split), caption)
