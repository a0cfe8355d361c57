"""`per_user` and `t_test` use each user's own score."""

import numpy as np
import pandas as pd
import pytest
from helpers import Fixed, evaluate, log, unfiltered
from scipy.stats import ttest_rel
from sklearn.metrics import log_loss, roc_auc_score

import receval_nb as rv


def test_a_user_s_score_is_the_mean_over_their_own_queries():
    # From time 10 on, u chooses a, b, b and b, v chooses a, and w chooses a and b.
    data = log("u: c b a@10 b b b; v: a c a@10; w: b c a@10 b")
    split = unfiltered(test_from=10, hide_seen=False, cutoffs=[1], validation_share=0.4).split(data)
    results = evaluate(split, {"a": Fixed({"a": 1}), "b": Fixed({"b": 1})})

    table = results.per_user("recall@1").query("model == 'a'")
    assert table[["user", "queries", "recall@1"]].values.tolist() == [["u", 4, 0.25], ["v", 1, 1], ["w", 2, 0.5]]
    test = results.t_test("b", "recall@1").iloc[0]
    expected = ttest_rel([0.25, 1, 0.5], [0.75, 0, 0.5])
    assert [test["t"], test["p"], test["difference"]] == pytest.approx([*expected, 0.5 / 3])


def test_a_user_s_click_scores_are_those_of_their_own_rows():
    rng = np.random.default_rng(0)
    users = np.repeat(np.arange(12), np.arange(12) + 4)
    truth = pd.DataFrame({"user": users, "item": np.arange(len(users)), "label": np.arange(len(users)) % 2})
    truth.loc[truth["user"] == 0, "label"] = 1
    scores = {name: truth[["user", "item"]].assign(score=rng.random(len(users))) for name in "ab"}
    results = rv.score(truth, scores)

    def own(name, metric):
        rows = truth.assign(score=scores[name]["score"]).query("user > 0")
        return [metric(each["label"], each["score"]) for _, each in rows.groupby("user")]

    table = results.per_user().query("model == 'a'").astype({"user": int}).set_index("user").sort_index()
    assert list(table["queries"]) == list(np.arange(12) + 4)
    assert table.loc[0, ["auc", "gauc"]].isna().all()
    for column, metric in (("auc", roc_auc_score), ("gauc", roc_auc_score), ("logloss", log_loss)):
        assert list(table[column][1:]) == pytest.approx(own("a", metric))
    test = results.t_test("b", "gauc").iloc[0]
    assert test["users"] == 11
    assert test["p"] == pytest.approx(ttest_rel(own("a", roc_auc_score), own("b", roc_auc_score)).pvalue)
