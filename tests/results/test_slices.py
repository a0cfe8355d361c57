"""Groups of users, lists, and exports."""

import numpy as np
import pandas as pd
import pytest
from helpers import Fixed, evaluate, log, unfiltered
from scipy import stats
from sklearn.metrics import roc_auc_score
from statsmodels.stats.multitest import multipletests

import receval_nb as rv


@pytest.fixture(scope="module")
def results(split):
    return evaluate(split, ["popularity", "markov", "item_knn"])


def test_groups_by_a_users_own_column_agree_with_scipy_and_statsmodels(results):
    column = pd.Series(["even", "odd"] * 50 + [None] * 10)  # whole-number ids, and forty users left out
    table, values = (
        results.by(column),
        results.per_user("recall@10").pivot(index="user", columns="model", values="recall@10"),
    )
    assert table.groupby("group", sort=False)["users"].first().to_dict() == {"even": 50, "odd": 50, "(no value)": 50}
    groups, p = values.index.astype(int).map(column).fillna("(no value)"), []
    for row in table[table["verdict"] != "baseline"].itertuples():
        test = stats.ttest_rel(*(values.loc[groups == row.group, model] for model in (row.model, "popularity")))
        assert row.value == pytest.approx(values.loc[groups == row.group, row.model].mean())
        assert [row.difference_low, row.difference_high] == pytest.approx(list(test.confidence_interval()))
        p.append(test.pvalue)
    assert list(table["p_adjusted"].dropna()) == pytest.approx(multipletests(p, method="holm")[1])


def test_built_in_traits_by_hand():
    friends = pd.DataFrame({"user": ["u", "u"], "friend": ["v", "w"]})
    results = evaluate(unfiltered().split(log("u: a b c d; v: a c b; w: b c e f a", friends=friends)), ["popularity"])
    expected = {"history_length": [3, 2, 4], "item_popularity": [0, 2, 2], "friend_count": [2, 0, 0]}
    assert {name: list(results.trait(name)) for name in expected} == expected
    assert results.by("item_popularity")[["group", "users"]].values.tolist() == [["0", 1], ["2", 2]]


def test_numbers_fall_into_ranges_that_lose_no_one_and_a_small_group_gets_no_verdict(results):
    table = results.by({user: float(user) for user in range(150)}, groups=3).query("model == 'markov'")
    assert list(table["group"]) == ["0 to 49", "50 to 99", "100 to 149"]
    table = results.by(pd.Series(np.arange(150) < 5)).query("model == 'markov'")
    assert table[["group", "users", "verdict"]].values.tolist() == [["False", 145, "better"], ["True", 5, "undefined"]]


def test_auc_within_a_group_equals_scikit_learns(click_split):
    results = evaluate(click_split, ["popularity"])
    short, outcome = (
        click_split.test.queries.lengths <= np.median(click_split.test.queries.lengths),
        results.runs[0].outcome,
    )
    assert results.by("history_length", groups=2)["value"][0] == pytest.approx(
        roc_auc_score(outcome.labels[short], outcome.scores[short])
    )


def test_lists_and_their_measures_by_hand():
    split = unfiltered().split(log("u: a b x y; 007: a c y x"))  # training counts: a 2, b 1, c 1, x 0, y 0
    results = evaluate(split, {"m": Fixed({"a": 5, "b": 4, "c": 3, "x": 2, "y": 1})})
    lists = results.top_items(3)
    assert lists[["user", "rank", "item"]].values.tolist() == [
        ["007", 1, "b"],
        ["007", 2, "x"],
        ["u", 1, "c"],
        ["u", 2, "y"],
    ]
    assert list(results.beyond_accuracy(1)["value"]) == pytest.approx(
        [2 / 5, -np.log2(2 / 9), 0, 3 / 5]
    )  # Gini: 2 of 5 items
    shown = evaluate(unfiltered(hide_seen=False).split(log("u: a b x y; 007: a c y x")), {"m": Fixed({"a": 5, "b": 4})})
    assert list(shown.beyond_accuracy(2)["value"]) == pytest.approx([2 / 5, -np.log2(3 / 9 * 2 / 9) / 2, 0.5, 3 / 5])


def test_bad_requests_get_a_clear_error(results, click_split):
    for cause, call in {
        "Did you mean 'history_length'": lambda: results.by("history"),
        "no test user": lambda: results.by({"nobody": 1}),
        "several values for '1'": lambda: results.by(pd.Series([1, 2], index=[1, "1"])),
        "too many for groups": lambda: results.by({user: f"name {user}" for user in range(150)}),
        "not a list": lambda: results.by([1, 2]),
        "top 20 items": lambda: results.top_items(50),
        "have none": lambda: evaluate(click_split, ["constant"]).top_items(),
    }.items():
        with pytest.raises(rv.InputError, match=cause):
            call()


def test_a_series_of_items_groups_by_the_target_and_one_that_could_be_either_is_refused(split, tmp_path):
    results = evaluate(split, ["popularity"])
    counts = pd.Series(np.bincount(split.train.items), index=split.train.item_ids)
    popular = counts >= counts.nlargest(10).min()
    table = results.by(popular.rename_axis("item_id")).set_index("group")
    assert (
        table.loc["True", "users"] == popular.iloc[split.test.targets.flat].sum() and table.loc["True", "value"] > 0.9
    )
    with pytest.raises(rv.InputError, match="fits the items' ids better"):
        results.by(pd.Series(1, index=range(160)))
    (report := rv.Report(results)).slices({"head": popular.rename_axis("item")})
    report.save(tmp_path, ids=False)
    assert "and comparisons" in rv.verify(tmp_path)


def test_edges_and_cold_items_by_hand():
    results = evaluate(unfiltered().split(log("u: a b c new; v: a c b; w: b c d e f a")), ["popularity"])
    assert results.by("history_length", edges=[3, 5])[["group", "users"]].values.tolist() == [
        ["under 3", 1],
        ["3 to under 5", 1],
        ["5 or more", 1],
    ]
    assert results.by("cold_item")[["group", "users"]].values.tolist() == [["False", 2], ["True", 1]]
    with pytest.raises(rv.InputError, match="rising numbers"):
        results.by("history_length", edges=[5, 3])
