"""Sections that check a paper's claims: its model against the best rival, its ablations, its figures."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from receval_nb.common.errors import InputError
from receval_nb.common.words import count
from receval_nb.datasets.reading.times import PER_SECOND
from receval_nb.metrics.measures import direction
from receval_nb.protocols.split import Split
from receval_nb.report.finding import difference_in_words, standing
from receval_nb.report.ledger import Ledger
from receval_nb.report.plotting import GREY, canvas, name_rows
from receval_nb.report.scores import difference_table, metric_name, reconstructions, score_cells, titled
from receval_nb.report.section import Block, Figure, Section
from receval_nb.report.tables import Cell, Table, decimals
from receval_nb.results import REPEATS_ONLY, Results

_EVENTS_SHOWN = 10


def focus_section(ledger: Ledger, model: str, variants: Sequence[str], margin: Any) -> tuple[Section, str]:
    """The section and its verdict. The best rival is picked on test scores, so p is corrected over all rivals."""
    results = ledger.results
    name, blocks, verdict = metric_name(results, results.primary), list[Block](), ""
    asked: dict[str, Any] = {"baseline": model, "metrics": results.primary, "margin": margin}
    if rivals := [other for other in results.models if other != model and other not in variants]:
        rows = ledger.compute("rivals", "compare", only=[model, *rivals], **asked)
        best = rows.sort_values("difference", ascending=direction(results.primary) < 0).iloc[0].copy()
        best[["difference", "low", "high"]] = -best["difference"], -best["high"], -best["low"]
        best["verdict"] = {"better": "worse", "worse": "better"}.get(best["verdict"], best["verdict"])
        cells = score_cells(results.summary(results.primary), results.primary)
        verdict = (
            f"{titled(results, model)} is {standing(best['verdict'])} its best "
            f"rival, {best['model']}, with {name} {cells[model].text} against {cells[best['model']].text} "
            f"({difference_in_words(best, decimals(rows))})."
        ) + " That verdict rests on repeated targets." * (REPEATS_ONLY in best["caution"])
        caption = (
            f"Each rival's {name} minus that of {model}. Holm's correction over all rivals allows for picking the best."
        )
        blocks += [verdict, difference_table(results, "rivals", caption, rows)]
    if variants:
        rows = ledger.compute("ablations", "compare", only=[model, *variants], **asked)
        caption = f"Each variant's {name} minus that of {model}. If a part helps, the variant without it is worse."
        blocks.append(difference_table(results, "ablations", caption, rows))
    return Section("focus", f"The verdict on {model}", blocks, results.study.origin.simulated), verdict


def published_section(results: Results, figures: Mapping[str, Mapping[str, float]], text: str) -> Section | None:
    """`figures` has, for each metric, the published score of each model."""
    pairs = [
        (model, metric, scores[model])
        for metric, scores in figures.items()
        for model in results.models
        if model in scores
    ]
    if not pairs:
        return None
    published = pd.DataFrame(pairs, columns=["model", "metric", "published"])
    frame = published.merge(results.summary(published["metric"].unique()))
    header, columns = ["Model"], []
    for metric, rows in frame.groupby("metric", sort=False):
        header += [f"{metric_name(results, metric)} here", "Published"]
        columns += [
            score_cells(frame, metric),
            {row.model: Cell(f"{row.published:.4f}", kind="number") for row in rows.itertuples()},
        ]
    cells = [
        [Cell(model), *(column.get(model, Cell("–", kind="number")) for column in columns)]
        for model in frame["model"].unique()
    ]
    simulated = results.study.origin.simulated
    caption = "Our scores, with 95% intervals, beside published ones." + reconstructions(results, frame["model"])
    return Section(
        "published",
        "Beside published scores",
        [text, Table("published", caption, header, cells, frame, simulated)],
        simulated,
    )


def explanation_section(model: Any, split: Split, user: object) -> Section:
    train, queries = split.train, split.test.queries
    if not hasattr(model, "explain"):
        raise InputError(f"{type(model).__name__} gives no explanations. Pass rv.fit(split, 'sten').")
    rows = np.flatnonzero(train.user_ids[queries.users] == str(user))
    if not len(rows):
        raise InputError(
            f"User {user!r} has no test query. Choose one that has, such as {train.user_ids[queries.users[0]]!r}."
        )
    query = queries.take(rows[:1])
    events = model.explain(query).sort_values("weight", ascending=False)
    scores = (model.query_vectors(query) @ model.item_vectors().T)[0]
    if split.test.seen is not None:
        scores[split.test.seen[rows[0]]] = -np.inf

    shown, per_second = events.head(_EVENTS_SHOWN), PER_SECOND.get(train.time_unit)
    delays = (query.times[0] - shown["time"]) / (per_second * 86_400 if per_second else 1)
    names = [
        (f"{train.user_ids[friend]} chose {train.item_ids[item]}")
        for friend, item in zip(shown["friend"], shown["item"], strict=True)
    ]
    weights = [*shown["weight"], events["weight"].iloc[_EVENTS_SHOWN:].sum(), max(1 - events["weight"].sum(), 0)]
    with canvas((5.6, 1 + 0.36 * len(weights)), simulated=split.data.simulated) as (figure, axes):
        bars = axes.barh(range(len(weights)), weights, color=["C0"] * len(names) + [GREY] * 2)
        ages = [f"{delay:,.1f} {'days' if per_second else 'steps'} earlier" for delay in delays]
        axes.bar_label(bars, [*ages, "", ""], padding=4, fontsize=8.5)
        name_rows(axes, [*names, "Other events", "No friend"])
        axes.set(xlabel="Weight on the user's last event", xlim=(0, 1.45 * max(weights)))
    said = (
        f"For user {user}, the reconstruction of STEN recommends item {train.item_ids[int(scores.argmax())]}. "
        f"It could draw on {count(len(events), 'earlier event')} of the user's friends."
    )
    caption = "Which friends' events weighed on the recommendation. A weight shows where the model looked, not a cause."
    return Section(
        "explanation",
        "One recommendation, explained",
        [said, Figure("explanation", figure, caption)],
        split.data.simulated,
    )
