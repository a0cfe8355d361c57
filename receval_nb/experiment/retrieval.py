"""Reranking: a split whose candidates are a retriever's best items."""

import os
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from receval_nb.common.arrays import Ragged, contains, pair_keys
from receval_nb.common.errors import InputError
from receval_nb.common.words import share
from receval_nb.datasets.dataset import Dataset
from receval_nb.experiment.preset_choices import with_preset_choices
from receval_nb.experiment.search import RunnerFor
from receval_nb.io.files import content_hash, located
from receval_nb.io.table_spec import Described, is_described
from receval_nb.models.counting import RetrieverOrder
from receval_nb.models.lookup import ModelEntry, resolve
from receval_nb.models.outside.fixed_predictions import Predictions
from receval_nb.models.outside.outside_model import OutsideModel
from receval_nb.predictions.score import lists_in
from receval_nb.protocols.fold import Fold
from receval_nb.protocols.next_item import RERANKED, NextItem
from receval_nb.protocols.split import Split
from receval_nb.scoring.loop import best_items
from receval_nb.scoring.scorer import Scorer

AnyFold = TypeVar("AnyFold", bound=Fold)


def entry_for(split: Split) -> list[ModelEntry]:
    name = split.study.protocol.get("rerank")
    return [ModelEntry(RetrieverOrder(), name=f"{name} (retriever)")] if name else []


def split_with_lists(protocol: NextItem, data: Dataset, runner_for: RunnerFor) -> Split:
    """Split the data, and give each query the retriever's list as its candidates. The store keeps the retriever."""
    given, top, measures = protocol.rerank, protocol.rerank_top or RERANKED, protocol.measures()
    if measures.parse(measures.primary)[1] >= top and not measures.primary.startswith(("ndcg", "mrr", "map")):
        raise InputError(
            f"No order of {top} candidates changes {measures.primary}. Choose another metric or rerank_top."
        )
    if isinstance(given, Predictions) or _is_table(given):
        files = given if isinstance(given, Predictions) else Predictions(given, name="Given lists")
        plain = protocol.but(rerank=files.label)._split_without_lists(data)
        split = _reranked(plain, lists_in(plain, files.first_file, top))
    else:
        ((name, entry),) = resolve([given], "ranking").items()
        if isinstance(entry.model, OutsideModel):
            raise InputError(f"{name} runs outside the kit. To use it as a retriever, give its file of predictions.")
        plain = protocol.but(rerank=name)._split_without_lists(data)
        split = _with_lists_of_model(plain, name, entry, top, partial(runner_for, progress=False))
    return replace(split, protocol=plain.protocol.but(rerank=given), given_protocol=protocol)


def _with_lists_of_model(plain: Split, name: str, entry: ModelEntry, top: int, runner_for: RunnerFor) -> Split:
    entries, seed = with_preset_choices(plain, {name: entry}, runner_for), plain.protocol.seed

    def retriever(trained: Fold) -> Scorer:
        return Scorer(name, runner_for(trained, entries, [seed]).fit(name, seed), trained.train, top)

    of_test = retriever(plain)
    split = _reranked(plain, best_items(of_test, plain.scored))
    if not plain.has_validation:
        return split
    fold = plain.validation_fold
    fold = _reranked(fold, best_items(retriever(fold) if plain.first_fit else of_test, fold.scored))
    fold = replace(fold, validation=fold.scored)
    split = replace(split, first_fit=fold) if plain.first_fit else replace(split, validation=fold.scored)
    return replace(split, make_validation_fold=partial(replace, fold))


def _is_table(given: Any) -> bool:
    if isinstance(given, str):
        return located(given).exists() or (":" not in given and bool(located(given).suffix))
    is_frame = hasattr(given, "columns") and not hasattr(given, "fit")
    return (
        isinstance(given, os.PathLike | Described) or is_frame or (isinstance(given, Mapping) and is_described(given))
    )


def _reranked(fold: AnyFold, lists: Ragged) -> AnyFold:
    """Return the fold with these lists, best first, as the candidates of its scored queries."""
    test, n_items = fold.scored, fold.train.n_items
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
    recall = (recalls.groupby(test.queries.users).mean() if fold.study.measures.average == "users" else recalls).mean()
    study = replace(
        fold.study,
        fingerprint=content_hash(fold.fingerprint, candidates, ranks),
        facts={**fold.study.facts, "retriever_recall": float(recall)},
    )
    queries = replace(test.queries, candidates=candidates, retriever_ranks=ranks)
    return replace(fold, scored=replace(test, queries=queries, seen=None, unavailable=None), study=study)
