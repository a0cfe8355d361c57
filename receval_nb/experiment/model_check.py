"""A quick test that a model keeps its side of the interface."""

from typing import Any

import pandas as pd

from receval_nb.common.errors import InputError, raise_all, require_choice
from receval_nb.datasets.logs import read_log
from receval_nb.datasets.simulation import GENRES, simulate
from receval_nb.models.lookup import make_model
from receval_nb.protocols.click import Click
from receval_nb.protocols.interface import is_deterministic, require_model
from receval_nb.protocols.next_item import NextItem
from receval_nb.protocols.split import Split
from receval_nb.scoring.batch_check import IF_ANSWERS_VARY, batch_cautions, has_same_scores_in_any_batch
from receval_nb.scoring.loop import fit
from receval_nb.scoring.scorer import Scorer, agree, sample_rows


def check_model(model: Any, split: Split | None = None, *, task: str = "ranking") -> list[str]:
    """Check a model's shape, finite scores, repeatability and independence from the batch.

    The model is fitted on `split`, or else on a small simulated log for `task` ("ranking" or "click").
    Only validation queries are scored. Returns the checks that passed; raises `InputError` otherwise.
    """
    require_choice("task", task, ("ranking", "click"))
    split = split or _small_split(task)
    fold = split.first_fit or split
    model = make_model(model, split.train.task)
    name = type(model).__name__
    require_model(name, model)
    if not split.has_validation:
        raise InputError("This split has no validation queries to check on. Leave it out to use a simulated one.")
    queries = fold.validation.queries
    rows = sample_rows(queries)

    def scorer(seed: int) -> Scorer:
        return Scorer(name, fit(fold, name, model, seed)[0], fold.train)

    score = scorer(0)
    first = score(queries.take(rows)).copy()
    faults = []
    if not agree(first, score(queries.take(rows))):
        faults.append(
            f"gives other scores when asked twice. Turn off dropout, and keep no state in score. {IF_ANSWERS_VARY}"
        )
    elif not has_same_scores_in_any_batch(score, queries.take(rows)):
        faults.append(
            "gives a query other scores in another batch or order. Look for padding that is not masked, "
            "and for statistics or random draws shared across the batch."
        )
    elif split.train.task == "ranking":
        batch_cautions(score, queries)
    if not agree(first, scorer(0)(queries.take(rows))):
        faults.append("gives other scores when fitted again with the same seed. Draw all randomness from `seed`.")
    elif is_deterministic(model) and not agree(first, scorer(1)(queries.take(rows))):
        faults.append("declares deterministic = True, but its scores depend on the seed. Remove the declaration.")
    raise_all([f"Model {name!r} {fault}" for fault in faults])
    return ["shape", "finite scores", "repeatability", "independence from the batch"]


def _small_split(task: str) -> Split:
    world = simulate(users=120, items=96)
    categories = pd.DataFrame({"item": range(world.n_items)}).assign(category=lambda frame: frame["item"] % GENRES)
    data = read_log(world.events, friends=world.friends, categories=categories, simulated=True)
    # Under a time split, other queries' histories hold events from after the training period.
    return (Click if task == "click" else NextItem)(validation_share=0.3, min_user_events=1).split(data)
