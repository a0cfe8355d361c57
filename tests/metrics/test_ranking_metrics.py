import itertools
import math

import numpy as np
import pandas as pd
import pytest
import pytrec_eval
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import ndcg_score

import receval_nb as rv
from receval_nb.common.arrays import Ragged
from receval_nb.metrics import average_precision, hit, mrr, ndcg, precision, recall
from receval_nb.scoring.dense_ranks import rank_block


def ranked(scores, targets):
    above, tied, _, _ = rank_block(
        np.array([scores]), Ragged.from_lengths(np.array(targets), np.array([len(targets)])), None, None
    )
    return {"above": above, "tied": tied, "query": np.zeros(len(targets), dtype=int)}


@st.composite
def rankings(draw):
    scores = draw(st.lists(st.integers(0, 2), min_size=2, max_size=6))
    return scores, sorted(draw(st.sets(st.integers(0, len(scores) - 1), min_size=1))), draw(st.integers(1, 8))


@given(rankings())
def test_metrics_equal_the_mean_over_every_order_of_the_ties(case):
    scores, targets, k = case
    values = []
    for order in itertools.permutations(range(len(scores))):
        if all(scores[a] >= scores[b] for a, b in itertools.pairwise(order)):
            hits = [rank for rank, item in enumerate(order[:k], 1) if item in targets]
            ideal = sum(1 / math.log2(rank + 1) for rank in range(1, min(k, len(targets)) + 1))
            values.append(
                [len(hits) / len(targets), sum(1 / math.log2(r + 1) for r in hits) / ideal, 1 / hits[0] if hits else 0]
            )
    ours = [metric(**ranked(scores, targets), k=k)[0] for metric in (recall, ndcg, mrr)]
    assert ours == pytest.approx(np.mean(values, axis=0))


@given(rankings())
def test_hit_precision_map_and_graded_ndcg_equal_the_mean_over_every_order_of_the_ties(case):
    scores, targets, k = case
    grades = {item: 1 + item % 3 for item in targets}
    ideal = sum(grade / math.log2(rank + 1) for rank, grade in enumerate(sorted(grades.values())[::-1][:k], 1))
    values = []
    for order in itertools.permutations(range(len(scores))):
        if all(scores[a] >= scores[b] for a, b in itertools.pairwise(order)):
            hits = [rank for rank, item in enumerate(order[:k], 1) if item in targets]
            precisions = sum(number / rank for number, rank in enumerate(hits, 1))
            gained = sum(grades[order[rank - 1]] / math.log2(rank + 1) for rank in hits)
            values.append([bool(hits), len(hits) / k, precisions / len(targets), gained / ideal])
    ranks = ranked(scores, targets)
    ours = [metric(**ranks, k=k)[0] for metric in (hit, precision, average_precision)]
    assert [*ours, ndcg(**ranks, k=k, gains=list(grades.values()))[0]] == pytest.approx(np.mean(values, axis=0))


def test_all_ranking_metrics_equal_trec_eval_on_lists_without_ties():
    rng = np.random.default_rng(0)
    qrels = {f"q{q}": {f"d{d}": int(rng.integers(1, 4)) for d in rng.choice(30, rng.integers(1, 9))} for q in range(50)}
    run = {
        query: {f"d{d}": float(-n) for n, d in enumerate(rng.permutation(30)[: rng.integers(3, 21)])} for query in qrels
    }
    names = {
        "success_5": "hr@5",
        "P_5": "precision@5",
        "map_cut_5": "map@5",
        "ndcg_cut_5": "ndcg@5",
        "recall_5": "recall@5",
    }
    theirs = pd.DataFrame(pytrec_eval.RelevanceEvaluator(qrels, set(names)).evaluate(run)).mean(axis="columns")
    truth, listed = (
        pd.DataFrame([(q, d, x) for q, own in rows.items() for d, x in own.items()], columns=["user", "item", last])
        for rows, last in ((qrels, "relevance"), (run, "score"))
    )
    with pytest.warns(rv.DataWarning, match="shorter than the others"):
        results = rv.score(truth, {"m": listed}, gains="graded", metric="map@10")
    assert results.summary(names.values())["value"].tolist() == pytest.approx(theirs[list(names)].tolist())
    assert results.metrics[:4] == ["recall@10", "ndcg@10", "mrr@10", "map@10"]


@given(rankings())
def test_ndcg_equals_scikit_learn(case):
    scores, targets, k = case
    relevant = np.isin(range(len(scores)), targets)
    assert ndcg(**ranked(scores, targets), k=k)[0] == pytest.approx(ndcg_score([relevant], [scores], k=k))


@given(st.lists(rankings(), min_size=2, max_size=4))
def test_queries_do_not_affect_each_other(cases):
    each = [ranked(scores, targets) for scores, targets, _ in cases]
    above, tied = (np.concatenate([one[name] for one in each]) for name in ("above", "tied"))
    query = np.repeat(range(len(each)), [len(one["above"]) for one in each])
    for metric in (recall, ndcg, mrr, hit, precision, average_precision):
        assert metric(above, tied, k=3, query=query) == pytest.approx([metric(**one, k=3)[0] for one in each])


def test_a_constant_model_scores_chance():
    ranks = ranked([0] * 5, [2])
    assert [metric(**ranks, k=2)[0] for metric in (recall, mrr, ndcg)] == pytest.approx([0.4, 0.3, 0.326186], abs=1e-6)


def test_both_the_gain_and_its_ideal_are_cut_at_k():
    assert ndcg([0, 1, 2], [0, 0, 0], k=2, query=[0, 0, 0])[0] == pytest.approx(1)
    assert ndcg([0, 1, -1], [0, 0, 0], k=2, query=[0, 0, 0])[0] == pytest.approx(1)
    assert ndcg([10], [0], k=10)[0] == 0


def test_the_spec_recipe_differs_only_past_k():
    assert ndcg([10], [0], k=10, recipe="spec")[0] == pytest.approx(0.278943, abs=1e-6)
    within, none = np.arange(10), np.zeros(10, dtype=int)
    assert ndcg(within, none, k=10, recipe="spec") == pytest.approx(ndcg(within, none, k=10))


def test_a_huge_cutoff_costs_no_memory():
    assert recall([5], [0], k=10**12)[0] == 1


@pytest.mark.parametrize("arguments", [([0.5], [0], 1), ([0], [-1], 1), ([0, 1], [0], 1), ([0], [0], 0)])
def test_bad_arguments_are_refused(arguments):
    above, tied, k = arguments
    with pytest.raises(rv.InputError, match="whole number|^k "):
        recall(above, tied, k=k)


@pytest.mark.parametrize("width", [5, 337, 1003])
def test_top_items_are_the_best_visible_ones(width):
    scores = np.random.default_rng(0).permuted(np.tile(np.arange(width), (4, 1)), axis=1)
    ones = np.ones(4, dtype=int)
    targets, seen = Ragged.from_lengths(scores.argmin(1), ones), Ragged.from_lengths(scores.argmax(1), ones)
    _, _, counts, top = rank_block(scores, targets, seen, None)
    shown = min(width - 1, 20)
    assert (top[:, :shown] == np.argsort(-scores)[:, 1 : shown + 1]).all()
    assert (top[:, shown:] == -1).all() and (counts == width - 1).all()
