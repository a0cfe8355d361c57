"""What only STEN's evaluation needs: its published scores, and one recommendation explained."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from receval_nb.common.errors import InputError, require_choice
from receval_nb.io.times import PER_SECOND
from receval_nb.plot.style import GREY, name_rows, report_figure
from receval_nb.protocols.fold import Fold
from receval_nb.report.request import Request
from receval_nb.report.section import Block, Figure, Section
from receval_nb.report.sections.published import published_section
from receval_nb.results import Results

#: Differences from the paper that hold on all its datasets.
DEPARTURES = (
    "The paper does not say how it orders events that share a time, whether it hides seen items, or how many seeds it "
    "ran. The methods section gives our choices.",
    "Its test is a one-sided t-test against the best rival. Ours is two-sided, and covers variation between seeds.",
    "One of its rivals, DANSER, is not in the kit.",
)

_WEIGHTS_SHOWN = 8
#: What each kind of weight is on.
_KINDS = {
    "friend": "The graph layer's weights on the user and their friends.",
    "friend's event": "The mutual network's weights on friends' earlier events, at the user's last event.",
    "self network": "The self network's weights on the user's own events.",
    "general interest": "The general interest's weights on the user's own events.",
}
_METRICS = ("recall@10", "ndcg@10", "mrr@10", "recall@20", "ndcg@20", "mrr@20")
#: The paper's Table 2.
_PUBLISHED = {
    "delicious": {
        "BPR": (0.1935, 0.1343, 0.1161, 0.2454, 0.1475, 0.1197),
        "FPMC": (0.2784, 0.2317, 0.2170, 0.3188, 0.2419, 0.2197),
        "SR-GNN": (0.2370, 0.1640, 0.1411, 0.2703, 0.1724, 0.1434),
        "SASRec": (0.2857, 0.2145, 0.1918, 0.3133, 0.2215, 0.1937),
        "BERT4Rec": (0.3125, 0.2583, 0.2353, 0.3496, 0.2653, 0.2385),
        "THP": (0.2176, 0.1454, 0.1287, 0.2676, 0.1562, 0.1291),
        "TiSASRec": (0.3362, 0.2702, 0.2528, 0.3695, 0.2785, 0.2547),
        "SBPR": (0.2338, 0.1687, 0.1418, 0.2661, 0.1792, 0.1446),
        "DANSER": (0.2969, 0.1809, 0.1535, 0.3144, 0.1849, 0.1568),
        "DiffNet": (0.3016, 0.1963, 0.1563, 0.3238, 0.2031, 0.1646),
        "STEN": (0.3492, 0.2833, 0.2673, 0.3731, 0.2885, 0.2692),
    },
    "yelp": {
        "BPR": (0.0353, 0.0177, 0.0124, 0.0589, 0.0236, 0.0140),
        "FPMC": (0.0436, 0.0212, 0.0145, 0.0739, 0.0288, 0.0166),
        "SR-GNN": (0.0367, 0.0183, 0.0128, 0.0620, 0.0246, 0.0145),
        "SASRec": (0.0461, 0.0233, 0.0165, 0.0758, 0.0308, 0.0185),
        "BERT4Rec": (0.0452, 0.0226, 0.0158, 0.0756, 0.0302, 0.0178),
        "THP": (0.0395, 0.0191, 0.0131, 0.0649, 0.0255, 0.0148),
        "TiSASRec": (0.0493, 0.0247, 0.0172, 0.0815, 0.0327, 0.0194),
        "SBPR": (0.0375, 0.0185, 0.0128, 0.0624, 0.0247, 0.0145),
        "DANSER": (0.0451, 0.0227, 0.0160, 0.0746, 0.0301, 0.0180),
        "DiffNet": (0.0453, 0.0226, 0.0161, 0.0763, 0.0303, 0.0182),
        "STEN": (0.0512, 0.0262, 0.0185, 0.0846, 0.0344, 0.0207),
    },
    "ciao": {
        "BPR": (0.0591, 0.0304, 0.0217, 0.0829, 0.0365, 0.0234),
        "FPMC": (0.0593, 0.0309, 0.0223, 0.0912, 0.0388, 0.0244),
        "SR-GNN": (0.0552, 0.0301, 0.0225, 0.0871, 0.0381, 0.0247),
        "SASRec": (0.0624, 0.0325, 0.0235, 0.0972, 0.0413, 0.0259),
        "BERT4Rec": (0.0832, 0.0523, 0.0384, 0.1048, 0.0575, 0.0406),
        "THP": (0.0676, 0.0385, 0.0249, 0.0976, 0.0421, 0.0149),
        "TiSASRec": (0.0960, 0.0564, 0.0427, 0.1220, 0.0645, 0.0438),
        "SBPR": (0.0705, 0.0369, 0.0266, 0.0984, 0.0439, 0.0286),
        "DANSER": (0.0815, 0.0455, 0.0344, 0.1035, 0.0515, 0.0366),
        "DiffNet": (0.0897, 0.0508, 0.0389, 0.1232, 0.0597, 0.0418),
        "STEN": (0.1019, 0.0596, 0.0462, 0.1294, 0.0685, 0.0479),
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
    rows = _PUBLISHED[dataset]
    figures = {metric: {model: rows[model][place] for model in rows} for place, metric in enumerate(_METRICS)}
    text = (
        "The published scores are from Table 2 of STEN's paper. They are not directly comparable with ours: the data "
        "differs, and the paper does not give its chosen settings, or its handling of ties and seen items."
    )
    return published_section(Request(results, published=figures, published_text=text))


def explanation(model: Any, split: Fold, user: object) -> Section:
    """Show the weights behind one user's recommendation: on friends, on their events, and on the user's own.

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
    train, queries = split.train, split.scored.queries
    if not hasattr(model, "explain"):
        raise InputError(f"{type(model).__name__} gives no explanations. Pass experiment.model('sten').")
    rows = np.flatnonzero(train.user_ids[queries.users] == str(user))
    if not len(rows):
        raise InputError(
            f"User {str(user)!r} has no test query. Choose one that has, such as {train.user_ids[queries.users[0]]!r}."
        )
    query = queries.take(rows[:1])
    weights = model.explain(query).sort_values("weight", ascending=False, kind="stable")
    scores = (model.query_vectors(query) @ model.item_vectors().T)[0]
    if (hidden := split.scored.hidden(rows[:1])) is not None:
        scores[hidden.flat] = -np.inf
    per_second = PER_SECOND.get(train.time_unit)
    weights["delay"] = (query.times[0] - weights["time"]) / (per_second * 86_400 if per_second else 1)
    weights["is_user"] = weights["friend"] == query.users[0]

    def blocks(opening: str, friends: Iterable[str], items: Iterable[str]) -> list[Block]:
        named = weights.assign(friend=list(friends), item=list(items))
        unit = "days" if per_second else "steps"
        figures = [
            _bars(kind, named[named["kind"] == kind], unit, split) for kind in _KINDS if kind in set(named["kind"])
        ]
        return [f"{opening} A weight shows where the model looked, not a cause.", *figures]

    name = model.model_info.name
    named = blocks(
        f"For user {user}, {name} recommends item {train.item_ids[int(scores.argmax())]}.",
        train.user_ids[weights["friend"]],
        train.item_ids[weights["item"]],
    )
    anonymous = blocks(
        f"{name} makes a recommendation for one user.",
        [f"Friend {number + 1}" for number in weights["friend"].factorize()[0]],
        [f"item {number + 1}" for number in weights["item"].factorize()[0]],
    )
    return Section(
        "explanation", "One recommendation, explained", named, split.data.simulated, blocks_without_ids=anonymous
    )


def _bars(kind: str, weights: pd.DataFrame, unit: str, split: Fold) -> Figure:
    def name(row: Any) -> str:
        if kind == "friend":
            return "The user" if row.is_user else row.friend
        who = f"{row.friend} chose " if kind == "friend's event" else ""
        return f"{who}{row.item}, {row.delay:,.0f} {unit} earlier"

    shown = weights.head(_WEIGHTS_SHOWN)
    bars = list(zip(map(name, shown.itertuples()), shown["weight"], strict=True))
    rest = {"All others": weights["weight"].iloc[_WEIGHTS_SHOWN:].sum(), "No friend": 1 - weights["weight"].sum()}
    bars += [(label, weight) for label, weight in rest.items() if weight > 1e-4]
    with report_figure((5.6, 0.9 + 0.3 * len(bars)), simulated=split.data.simulated) as (figure, axes):
        colours = ["C0" if place < len(shown) else GREY for place in range(len(bars))]
        axes.barh(range(len(bars)), [weight for _, weight in bars], color=colours)
        name_rows(axes, [label for label, _ in bars])
        axes.set(xlabel="Weight")
    return Figure(f"explanation_{list(_KINDS).index(kind)}", figure, _KINDS[kind])
