"""Lists of generated codes, runs in parts, and lists that hiding has shortened."""

import numpy as np
import pandas as pd
import pytest
from helpers import evaluate, log, unfiltered, value

import receval_nb as rv

TRUTH = pd.DataFrame({"user": ["u", "v"], "item": ["a", "c"]})
CODES = {"a": ["<x_0>", "<y_0>"], "b": ["<x_0>", "<y_0>"], "c": ["<x_1>", "<y_0>"]}


def lists(**by_user):
    return pd.DataFrame({"user": list(by_user), "items": list(by_user.values())})


def test_shared_repeated_and_invalid_codes_by_hand():
    beams = lists(u=["<x_0><y_0>", "<x_1><y_0>"], v=["<x_0><y_0>", "<x_0><y_0>", "<x_9><y_9>", "<x_1> <y_0>"])
    options = {"codes": CODES, "complete": True, "cutoffs": [1, 10]}
    results = rv.score(TRUTH, {"m": beams}, duplicates="first", invalid="miss", **options)
    # u's target ties for the first two places. v's follows two tied items, a repeat and an invalid code.
    assert [value(results, "recall@1"), value(results, "mrr")] == pytest.approx([0.25, (0.75 + 1 / 5) / 2])
    assert all(
        words in " ".join(results.warnings)
        for words in ("1 of 6 entries (16.7%) repeat", "name no item", "2 of 3 items")
    )
    for given, words in (({"invalid": "miss"}, "duplicates='first'"), ({"duplicates": "first"}, "invalid='miss'")):
        with pytest.raises(rv.InputError, match=words):
            rv.score(TRUTH, {"m": beams}, **options, **given)


def test_an_unknown_item_holds_its_place_against_a_split():
    split = unfiltered().split(log("u: a b c; v: a d e"))
    results = rv.score(split, {"m": lists(u=["nonsense", "a", "c"], v=["e"])}, invalid="miss", complete=True)
    assert value(results, "mrr@10") == 0.75 and list(results.top_items()["item"]) == ["c", "e"]


def test_files_that_are_parts_of_one_run_are_named_and_their_pattern_joins_them(tmp_path):
    for name, users in (("0", "uv"), ("1", "wu")):
        rows = [(user, item, score) for user in users for item, score in (("x", 2), ("a", 1))]
        pd.DataFrame(rows, columns=["user", "item", "score"]).to_csv(tmp_path / f"{name}.csv", index=False)
    truth = pd.DataFrame({"user": list("uvw"), "item": "a"})
    with pytest.warns(rv.DataWarning, match="parts of one run"):
        rv.score(truth, {"m": [tmp_path / "0.csv", tmp_path / "1.csv"]})
    assert value(rv.score(truth, {"m": tmp_path / "*.csv"}, duplicates="first"), "mrr@2") == 0.5


@pytest.mark.parametrize(("shortened", "depth"), [(1, 2), (9, 1)])
def test_a_few_unknown_ranks_count_as_misses_and_many_remove_the_cut_off(shortened, depth):
    split = unfiltered(cutoffs=[1, 2]).split(log("; ".join(f"u{user}: a b c" for user in range(200)) + "; z: d e"))
    written = {f"u{user}": ["d", "a"] if user < shortened else ["d", "c"] for user in range(200)} | {"z": ["a", "e"]}
    results = rv.score(split, {"m": lists(**written)})
    assert results.depth == depth and ("costs a metric 0.005 at most" in " ".join(results.warnings)) == (depth == 2)


def test_the_capped_metrics_and_a_primary_metric_s_own_cut_off():
    truth = pd.DataFrame({"user": ["u"] * 6 + ["v"] * 3, "item": list("abcdefabc")})
    results = rv.score(truth, {"m": lists(u=list("abc"), v=list("abc"))}, metric="map@3")
    assert [value(results, f"{name}@3") for name in ("map", "capped_map", "capped_recall")] == pytest.approx(
        [0.75, 1, 1]
    )
    assert rv.NextItem(metric="map@12").measures().cutoffs == (10, 12, 20)


def test_uncut_mrr_is_a_report_s_primary_metric(data):
    results = rv.Experiment(
        data, rv.NextItem(holdout="last", metric="mrr"), ["svd", "markov"], seeds=[0], trials=0
    ).run()
    assert value(results, "mrr") == pytest.approx(np.mean(1 / (results.runs[0].outcome.above + 1)))
    assert "MRR" in repr(rv.Report(results).finding()) and "mrr" in set(rv.across([results]).table()["metric"])


def test_results_scored_against_an_export_keep_their_groups_when_merged(split, tmp_path):
    own = evaluate(split, ["markov"])
    theirs = rv.score(split.export(tmp_path), {"m": own.top_items(20)[["user", "item", "rank"]]})
    assert (
        set(own.merge(theirs).by("history_length")["model"])
        == set(theirs.merge(own).by("history_length")["model"])
        == {"m", "markov"}
    )
