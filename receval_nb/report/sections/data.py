"""The section on the data: its size after each step, what was noticed, and its shape."""

import math
from collections.abc import Sequence
from dataclasses import asdict

import numpy as np
import pandas as pd
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

from receval_nb.common.words import count
from receval_nb.io.times import PER_SECOND
from receval_nb.protocols.fold import Fold
from receval_nb.protocols.split_info import SplitInfo
from receval_nb.report.anonymise import scrub
from receval_nb.report.plotting import GREY, SMALL, canvas, on_log_scale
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
        blocks += [_long_tail(split)]
        blocks += [] if split.data.time_unit == "position" else [_time(split)]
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
    per_item = np.sort(np.bincount(split.data.items))[::-1]
    per_item = per_item[per_item > 0]
    ranks = np.unique(np.geomspace(1, len(per_item), 600).round().astype(np.int64))
    with canvas(SMALL, simulated=split.data.simulated) as (figure, axes):
        on_log_scale(axes, "x", "y")
        axes.plot(ranks, per_item[ranks - 1], color=GREY)
        axes.set(xlabel="Item, by rank in popularity", ylabel="Events")
    head = per_item[: math.ceil(len(per_item) / 10)].sum() / per_item.sum()
    per_user = np.bincount(split.data.users)
    caption = (
        f"The long tail. The most popular tenth of the items has {head:.0%} of the events. The median user has "
        f"{np.median(per_user[per_user > 0]):,.10g} events, and the most active {per_user.max():,}."
    )
    return Figure("long_tail", figure, caption, small=True)


def _time(split: Fold) -> Figure:
    data = split.data
    per_second = PER_SECOND.get(split.data.time_unit)
    dated = per_second is not None and np.abs(data.times).max() / per_second < 6e10
    scale = per_second * 86_400 if dated and per_second else 1
    scored, cuts = split.scored_times, split.line.cuts
    edges = np.histogram_bin_edges(np.append(data.times, scored) / scale, bins=60)
    starts = {"validation": cuts.validation / scale, "test": cuts.test / scale} if cuts else {}
    if split.study.is_validation:
        starts.pop("test", None)
    for start in starts.values():  # a bar that lay across a cut would show an overlap that is not there
        edges = np.sort(np.append(edges[np.abs(edges - start) > np.ptp(edges) / 120], start))
    with canvas((5.6, 2.6), simulated=data.simulated) as (figure, axes):
        trained, tested = (
            np.histogram(times / scale, edges)[0] / np.diff(edges) * np.ptp(edges) / 60
            for times in (split.train.times, scored)
        )
        axes.stairs(trained, edges, label="Training events", fill=True, color=GREY, alpha=0.35)
        axes.stairs(tested, edges, label=f"Scored {split.study.stage} events", color="C0", fill=True, alpha=0.8)
        for (part, start), dashes in zip(starts.items(), (":", "--"), strict=False):
            axes.axvline(start, color="black", linewidth=1, linestyle=dashes, label=f"Start of {part}")
        if dated:
            axes.xaxis.set_major_locator(locator := AutoDateLocator(maxticks=8))
            axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))
        axes.set(xlabel="Date (UTC)" if dated else "Order in time", ylabel="Events")
        axes.legend()
    caption = f"When the training events and the scored {split.study.stage} events happened, in 60 equal steps of time."
    if split.study.facts["most_later_training_events"]:
        caption += " Where the two overlap, models train on events that are later than some targets."
    elif split.first_fit:
        caption += " The models that are tested have trained on the validation period too."
    return Figure("time", figure, caption)
