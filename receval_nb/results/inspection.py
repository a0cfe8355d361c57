"""`Inspection`: one user's test queries, as each model saw them."""

import html
from dataclasses import dataclass

import numpy as np
import pandas as pd

from receval_nb.common.arrays import Array
from receval_nb.common.errors import InputError, examples, require_int
from receval_nb.common.words import count
from receval_nb.io.times import as_dates
from receval_nb.protocols.fold import Fold
from receval_nb.results.results import Results
from receval_nb.results.run import TOP_ITEMS, Clicks, Ranks, Run

_SHOWN = 10
#: Between the items of a list. Titles hold commas.
_NEXT_ITEM = " • "


@dataclass(frozen=True, eq=False, repr=False)
class Inspection:
    """One user's history and target, and what each model made of them."""

    user: str
    #: What the models were given, oldest first: item, and any time, category and title.
    history: pd.DataFrame
    #: What was held out: item, and for clicks label.
    targets: pd.DataFrame
    #: Ranking: model, seed, target, rank (the best, if `tied` others share its score), candidates, top, any titles.
    #: Clicks: model, seed, item, label, score.
    models: pd.DataFrame
    simulated: bool

    def __repr__(self) -> str:
        return "\n".join(f"{title}\n{frame.to_string(index=False)}" for title, frame in self.shown_frames().items())

    def _repr_html_(self) -> str:
        parts = (
            f"<p>{html.escape(title)}</p>{frame.to_html(index=False)}".replace(_NEXT_ITEM, "<br>")
            for title, frame in self.shown_frames().items()
        )
        return f'<div class="mathjax_ignore">{"".join(parts)}</div>'

    def shown_frames(self) -> dict[str, pd.DataFrame]:
        """The tables that it displays, by their captions."""
        history = f"User {self.user}{' (simulated)' if self.simulated else ''} has {count(len(self.history), 'event')}"
        if len(self.history) > _SHOWN:
            history += f"; these are the last {_SHOWN}"
        if "score" in self.models:
            scores = self.models.groupby("model", sort=False)["score"].apply(list)
            rows = pd.concat([self.targets, pd.DataFrame(dict(scores)).round(4)], axis="columns")
            return {
                history: self.history.tail(_SHOWN),
                f"Each model's score, for {count(len(rows), 'row')}": rows.head(2 * _SHOWN),
            }
        lists = self.models.assign(top=self.models.get("titles", self.models["top"]).map(_NEXT_ITEM.join))
        lists = lists.drop(columns="titles", errors="ignore")
        return {
            history: self.history.tail(_SHOWN),
            "Held out": self.targets,
            "Each model's rank of it, and its list": lists,
        }


def inspect_user(fold: Fold, results: Results, user: object, seed: int | None, k: int) -> Inspection:
    if require_int("k", k, 1) > TOP_ITEMS:
        raise InputError(f"Runs keep each query's top {TOP_ITEMS} items, so k cannot be {k}. Choose a smaller one.")
    name = results.user_ids[0] if user is None else str(user)
    if name not in results.user_ids:
        raise InputError(f"User {name!r} has no test query. Choose one that has, such as {examples(results.user_ids)}.")
    queries, ids = fold.scored.queries, fold.train.item_ids
    rows = np.flatnonzero(results.users == results.user_ids.get_loc(name))
    runs = [_run(results, model, seed) for model in results.models]
    if fold.scored.labels is not None:
        targets = pd.DataFrame({"item": ids[queries.items[rows]], "label": fold.scored.labels[rows].astype(int)})
        tables = [targets.assign(score=run.outcome.scores[rows]) for run in runs if isinstance(run.outcome, Clicks)]
    else:
        rows = rows[-1:]
        targets = pd.DataFrame({"item": fold.scored.select(rows).target_ids(ids)})
        tables = [_ranks(run.outcome, rows[0], targets, ids, k) for run in runs if isinstance(run.outcome, Ranks)]
    models = pd.concat(tables, keys=[(run.model, run.seed) for run in runs], names=["model", "seed"])
    models = models.reset_index(["model", "seed"]).reset_index(drop=True)
    history = _history(fold, rows[0])
    if fold.data.titles is not None:
        titles = pd.Series(fold.data.titles, index=ids)
        history, targets = (each.assign(title=each["item"].map(titles)) for each in (history, targets))
        if "top" in models:
            models["titles"] = [[titles[item] or item for item in top] for top in models["top"]]
    return Inspection(name, history, targets, models, fold.data.simulated)


def _run(results: Results, model: str, seed: int | None) -> Run:
    runs = results.of(model)
    if found := [run for run in runs if seed in (None, run.seed) or run.deterministic]:
        return found[0]
    raise InputError(f"{model} did not run under seed {seed}. Choose one of {[run.seed for run in runs]}.")


def _ranks(ranks: Ranks, row: int, targets: pd.DataFrame, ids: pd.Index, k: int) -> pd.DataFrame:
    own = ranks.query == row
    top: Array = ranks.top_items[row, :k]
    columns = {
        "target": targets["item"],
        "rank": pd.Series(ranks.above[own] + 1, dtype="Int64").where(ranks.above[own] >= 0),
        "tied": ranks.tied[own],
    }
    return pd.DataFrame(columns | {"candidates": ranks.candidates[row], "top": [list(ids[top[top >= 0]])] * own.sum()})


def _history(fold: Fold, row: int) -> pd.DataFrame:
    data, queries = fold.data, fold.scored.queries
    items = queries.sequences[row]
    history = pd.DataFrame({"item": data.item_ids[items]})
    if queries.sequence_times is not None and data.time_unit != "position":
        times = queries.sequence_times[row]
        history["time"] = as_dates(times, data.time_unit)
    if data.categories is not None:
        history["category"] = data.category_ids[data.categories[items]]
    return history
