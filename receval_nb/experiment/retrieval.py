"""Reranking: a split whose candidates are a retriever's best items."""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from receval_nb.common.arrays import Ragged, contains, pair_keys
from receval_nb.common.errors import InputError
from receval_nb.common.words import share
from receval_nb.datasets.dataset import Dataset
from receval_nb.experiment.choosing import with_preset_choices
from receval_nb.experiment.runner import Runner
from receval_nb.io.files import content_hash, located
from receval_nb.io.table_spec import Described, is_described
from receval_nb.models.counting import RetrieverOrder
from receval_nb.models.lookup import ModelEntry, resolve
from receval_nb.models.outside.fixed_predictions import Predictions
from receval_nb.models.outside.outside_model import OutsideModel
from receval_nb.predictions.score import lists_in
from receval_nb.protocols.held_out import HeldOut
from receval_nb.protocols.next_item import RERANKED, NextItem
from receval_nb.protocols.split import Split
from receval_nb.scoring.loop import best_items
from receval_nb.scoring.scorer import Scorer
from receval_nb.store.store import Store


def entry_for(split: Split) -> list[ModelEntry]:
    name = split.study.protocol.get("rerank")
    return [ModelEntry(RetrieverOrder(), name=f"{name} (retriever)")] if name else []


def split(protocol: NextItem, data: Dataset) -> Split:
    """Split the data under a settled protocol, and give each query the retriever's list."""
    given, top, measures = protocol.rerank, protocol.rerank_top or RERANKED, protocol.measures()
    if measures.parse(measures.primary)[1] >= top and not measures.primary.startswith(("ndcg", "mrr", "map")):
        raise InputError(
            f"No order of {top} candidates changes {measures.primary}. Choose another metric or rerank_top."
        )
    if isinstance(given, Predictions) or _is_table(given):
        given = given if isinstance(given, Predictions) else Predictions(given, name="Given lists")
        plain = protocol.but(rerank=given.label)._split(data, labelled=False)
        lists = lists_in(plain, given.first_file, top)
        return replace(_reranked(plain, lists), protocol=plain.protocol.but(rerank=protocol.rerank))
    ((name, entry),) = resolve([given], "ranking").items()
    if isinstance(entry.model, OutsideModel):
        raise InputError(f"{name} runs outside the kit. To use it as a retriever, give its file of predictions.")
    plain = protocol.but(rerank=name)._split(data, labelled=False)
    runner_for = partial(Runner, store=Store(None), progress=False)
    entries = with_preset_choices(plain, {name: entry}, runner_for)

    def retriever(trained: Split) -> Callable[[HeldOut], Ragged]:
        fitted = runner_for(trained, entries, [protocol.seed]).fit(name, protocol.seed)
        return lambda part: best_items(Scorer(name, fitted, trained.train, top), part)

    retrieve = retriever(plain)
    whole = _reranked(plain, retrieve(plain.test))
    if len(plain.for_choosing.validation):
        first = plain.for_validation
        first = _reranked(first, (retriever(first) if plain.first_fit else retrieve)(first.test))
        first = replace(first, validation=first.test)
        either: dict[str, Any] = {"validation": first.test, "made_for_validation": first}
        whole = replace(whole, **({"first_fit": first} if plain.first_fit else either))
    return replace(whole, protocol=plain.protocol.but(rerank=given))


def _is_table(given: Any) -> bool:
    if isinstance(given, str):
        return located(given).exists() or (":" not in given and bool(located(given).suffix))
    is_frame = hasattr(given, "columns") and not hasattr(given, "fit")
    return (
        isinstance(given, os.PathLike | Described) or is_frame or (isinstance(given, Mapping) and is_described(given))
    )


def _reranked(split: Split, lists: Ragged) -> Split:
    """Return the split with these lists, best first, as its test queries' candidates."""
    test, n_items = split.test, split.train.n_items
    if empty := int((lists.lengths == 0).sum()):
        raise InputError(f"The retriever has no item for {share(empty, len(lists), 'query')}. Give each query a list.")
    # A short list repeats its last item. Candidates are in the order of the items, as all candidates are.
    places = np.minimum(np.arange(lists.lengths.max()), lists.lengths[:, None] - 1)
    listed = lists.values[lists.start[:, None] + places]
    order = np.argsort(listed, axis=1, kind="stable")
    candidates, ranks = (np.take_along_axis(each, order, axis=1).astype(np.int32) for each in (listed, places + 1))
    assert test.targets is not None
    keys = (pair_keys(each.owners, each.flat, n_items) for each in (lists, test.targets))
    is_found = contains(np.sort(next(keys)), next(keys))
    recalls = pd.Series(np.bincount(test.targets.owners, is_found, len(test)) / test.all_targets.lengths)
    recall = (recalls.groupby(test.queries.users).mean() if split.study.measures.average == "users" else recalls).mean()
    study = replace(
        split.study,
        fingerprint=content_hash(split.fingerprint, candidates, ranks),
        facts={**split.study.facts, "retriever_recall": float(recall)},
    )
    queries = replace(test.queries, candidates=candidates, retriever_ranks=ranks)
    return replace(split, test=replace(test, queries=queries, seen=None, unavailable=None), study=study)
