"""What only STEN's evaluation needs: its published scores, and one recommendation explained."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from receval_nb.common.errors import InputError, require_choice
from receval_nb.common.words import count
from receval_nb.io.times import PER_SECOND
from receval_nb.protocols.split import Split
from receval_nb.report.plotting import GREY, canvas, name_rows
from receval_nb.report.request import Request
from receval_nb.report.section import Block, Figure, Section
from receval_nb.report.sections.published import published_section
from receval_nb.results import Results

#: Differences from the paper that hold on all its datasets.
DEPARTURES = (
    "We know the paper through its abstract and that summary. They do not say how it orders events that share a "
    "time, or whether it hides seen items. The methods section gives our choices.",
    "By that summary, its tests are one-sided and ignore variation between seeds. Ours are two-sided and cover it.",
)

_EVENTS_SHOWN = 10
_MODELS = ("bpr", "fpmc", "sasrec", "bert4rec", "tisasrec", "diffnet", "sten")
_PUBLISHED = {
    "ciao": {
        "recall@10": (0.0591, 0.0593, 0.0624, 0.0832, 0.0960, 0.0897, 0.1019),
        "ndcg@10": (0.0304, 0.0309, 0.0325, 0.0523, 0.0564, 0.0508, 0.0596),
    },
    "delicious": {
        "recall@10": (0.1935, 0.2784, 0.2857, 0.3125, 0.3362, 0.3016, 0.3492),
        "ndcg@10": (0.1343, 0.2317, 0.2145, 0.2583, 0.2702, 0.1963, 0.2833),
    },
    "yelp": {
        "recall@10": (0.0353, 0.0436, 0.0461, 0.0452, 0.0493, 0.0453, 0.0512),
        "ndcg@10": (0.0177, 0.0212, 0.0233, 0.0226, 0.0247, 0.0226, 0.0262),
    },
}


def published(results: Results, dataset: str) -> Section | None:
    """Set the scores of STEN's paper beside those of its models that ran.

    Parameters
    ----------
    results
        The study's.
    dataset
        "ciao", "delicious" or "yelp".

    Returns
    -------
    Section
        For `Report.add`.
    """
    require_choice("The dataset", dataset, list(_PUBLISHED))
    figures = {metric: dict(zip(_MODELS, scores, strict=True)) for metric, scores in _PUBLISHED[dataset].items()}
    text = (
        "The published scores are STEN's, as one third-party summary gives them. They are not directly comparable "
        "with ours: the data differs, and the paper's losses, tuning and handling of ties and seen items are unknown."
    )
    return published_section(Request(results, published=figures, published_text=text))


def explanation(model: Any, split: Split, user: object) -> Section:
    """Show which friends' events weighed on one user's recommendation.

    Parameters
    ----------
    model, split
        A trained `sten`, from `experiment.model`, and the experiment's split.
    user
        The id of a test user.

    Returns
    -------
    Section
        For `Report.add`.
    """
    train, queries = split.train, split.test.queries
    if not hasattr(model, "explain"):
        raise InputError(f"{type(model).__name__} gives no explanations. Pass experiment.model('sten').")
    rows = np.flatnonzero(train.user_ids[queries.users] == str(user))
    if not len(rows):
        raise InputError(
            f"User {str(user)!r} has no test query. Choose one that has, such as {train.user_ids[queries.users[0]]!r}."
        )
    query = queries.take(rows[:1])
    events = model.explain(query).sort_values("weight", ascending=False)
    scores = (model.query_vectors(query) @ model.item_vectors().T)[0]
    if split.test.seen is not None:
        scores[split.test.seen[rows[0]]] = -np.inf

    shown = events.head(_EVENTS_SHOWN)
    per_second = PER_SECOND.get(train.time_unit)
    delays = (query.times[0] - shown["time"]) / (per_second * 86_400 if per_second else 1)
    weights = [*shown["weight"], events["weight"].iloc[_EVENTS_SHOWN:].sum(), max(1 - events["weight"].sum(), 0)]
    ages = [f"{delay:,.1f} {'days' if per_second else 'steps'} earlier" for delay in delays]
    reach = f"It could draw on {count(len(events), 'earlier event')} of the user's friends."
    caption = "Which friends' events weighed on the recommendation. A weight shows where the model looked, not a cause."

    def blocks(opening: str, friends: Iterable[str], items: Iterable[str]) -> list[Block]:
        names = [f"{friend} chose {item}" for friend, item in zip(friends, items, strict=True)]
        with canvas((5.6, 1 + 0.36 * len(weights)), simulated=split.data.simulated) as (figure, axes):
            bars = axes.barh(range(len(weights)), weights, color=["C0"] * len(names) + [GREY] * 2)
            axes.bar_label(bars, [*ages, "", ""], padding=4, fontsize=8.5)
            name_rows(axes, [*names, "Other events", "No friend"])
            axes.set(xlabel="Weight on the user's last event", xlim=(0, 1.45 * max(weights)))
        return [f"{opening} {reach}", Figure("explanation", figure, caption)]

    named = blocks(
        f"For user {user}, the reconstruction of STEN recommends item {train.item_ids[int(scores.argmax())]}.",
        train.user_ids[shown["friend"]],
        train.item_ids[shown["item"]],
    )
    anonymous = blocks(
        "The reconstruction of STEN makes a recommendation for one user.",
        [f"Friend {number + 1}" for number in shown["friend"].factorize()[0]],
        [f"item {number + 1}" for number in shown["item"].factorize()[0]],
    )
    return Section(
        "explanation", "One recommendation, explained", named, split.data.simulated, blocks_without_ids=anonymous
    )
