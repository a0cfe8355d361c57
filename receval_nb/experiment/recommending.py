"""Lists to take away: what a model recommends to each user after their last event."""

import warnings
from typing import Any

import pandas as pd

from receval_nb.common.arrays import distinct
from receval_nb.common.errors import DataWarning, InputError
from receval_nb.common.words import share
from receval_nb.datasets.dataset import Dataset
from receval_nb.protocols.fold import Fold
from receval_nb.protocols.split import Split
from receval_nb.protocols.whole_log import fold_of_whole_log
from receval_nb.scoring.loop import best_items_and_scores
from receval_nb.scoring.scorer import Scorer


def fold_to_recommend_from(split: Split, data: Dataset | None) -> Fold:
    if split.train.task != "ranking":
        raise InputError("recommend ranks all items, and a click model scores given rows. Use rv.NextItem for lists.")
    if data is None:
        raise InputError("recommend trains on all events, so it needs the data. Give it to rv.Experiment.")
    if split.study.protocol.get("rerank") or split.study.knows_target_time:
        raise InputError(
            "recommend has neither a retriever's list nor the time of a user's next event. Use an experiment without "
            "rerank and query_time."
        )
    fold = fold_of_whole_log(split, data)
    everyone = len(distinct(data.users))
    if unanswered := everyone - len(fold.scored):
        fact = f"{share(unanswered, everyone, 'user')} get no list, since the protocol's filter leaves them no event."
        warnings.warn(f"{fact} Lower min_user_events or min_item_events to keep them.", DataWarning, stacklevel=3)
    return fold


def lists_of(name: str, model: Any, fold: Fold, k: int) -> pd.DataFrame:
    items, scores = best_items_and_scores(Scorer(name, model, fold.train, k), fold.scored)
    ranks = items.lengths[items.owners] - items.ages
    users = fold.train.user_ids[fold.scored.queries.users[items.owners]]
    table = pd.DataFrame({"user": users, "rank": ranks, "item": fold.train.item_ids[items.flat], "score": scores.flat})
    return table if fold.data.titles is None else table.assign(title=fold.data.titles[items.flat])
