"""Truth and predictions as other tools write them."""

import pandas as pd
import pytest
from helpers import log, unfiltered, value

import receval_nb as rv

pytestmark = pytest.mark.filterwarnings("ignore::receval_nb.DataWarning")

USERS = [f"u{n}" for n in range(12)]
TRUTH = pd.DataFrame({"user": USERS, "item": "a1"})
RUN = pd.DataFrame(
    [(user, item, rank) for user in USERS for rank, item in enumerate(["b1", "a1", "c1"], 1)],
    columns=["user", "item", "rank"],
)


@pytest.fixture
def saved(tmp_path):
    def saved(text, name="file.txt"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return saved


@pytest.mark.parametrize("first", [0, 1])
def test_a_rank_is_a_position(first):
    run = TRUTH.assign(rank=[first + place for place in (0, 2, 56, 1199)] * 3)
    results = rv.score(TRUTH, {"m": run})
    assert [value(results, f"recall@{k}") for k in (1, 10, 57)] == [0.25, 0.5, 0.75]
    assert value(results, "mrr@10") == pytest.approx((1 + 1 / 3) / 4) and "ranks='order'" in " ".join(results.warnings)
    earlier = rv.score(TRUTH, {"m": run}, ranks="order")
    assert value(earlier, "recall@1") == 1 and "lists nothing but the right answers" in " ".join(earlier.warnings)


@pytest.mark.parametrize("ranks", [(1, 2, 2, 4), (1, 2, 2, 3), (1, 2.5, 2.5, 4), (1, 3, 3, 4), (0, 1, 1, 3)])
def test_tied_ranks_in_any_convention_leave_no_gap(ranks):
    results = rv.score(TRUTH[:1], {"m": pd.DataFrame({"user": "u0", "item": ["x", "a1", "y", "z"], "rank": ranks})})
    assert value(results, "mrr@4") == pytest.approx((1 / 2 + 1 / 3) / 2) and not results.runs[0].warnings


def test_positions_close_up_where_the_split_hides_a_listed_item():
    split = unfiltered().split(log("u: a b c; v: d e f g h"))
    run = pd.DataFrame({"user": ["u", "u", "v"], "item": ["a", "c", "h"], "rank": [1, 5, 2]})
    assert rv.score(split, {"m": run}).runs[0].outcome.above.tolist() == [3, 1]


def test_where_score_and_rank_disagree_the_rank_counts_with_a_note():
    run = RUN.assign(score=[30, 10, 29] * 12)
    results = rv.score(TRUTH, {"m": run})
    assert value(results, "mrr@3") == 0.5 and "scores and ranks disagree" in " ".join(results.warnings)
    assert value(rv.score(TRUTH, {"m": run}, ranks="order"), "mrr@3") == pytest.approx(1 / 3)
    tied = rv.score(TRUTH, {"m": RUN.assign(score=[5, 5, 1] * 12)})
    assert value(tied, "mrr@3") == 0.75 and not tied.runs[0].warnings


def test_ranks_that_are_no_positions_are_refused_with_the_option():
    run = RUN.assign(rank=RUN["rank"] - 9)
    with pytest.raises(rv.InputError, match="set ranks='order'"):
        rv.score(TRUTH, {"m": run})
    assert value(rv.score(TRUTH, {"m": run}, ranks="order"), "mrr@3") == 0.5


def test_lines_of_items_as_truth_though_the_first_looks_like_trec(saved):
    truth = saved("0 0 1 2\n1 5\n2 \n3 1 2\n")
    results = rv.score(truth, {"m": saved("0 0 9\n1 8 7\n2 1 2\n3 2 1 4\n", "run.txt")})
    assert results.study.facts["test_queries"] == 3 and value(results, "recall@2") == pytest.approx((1 / 3 + 0 + 1) / 3)


@pytest.mark.parametrize(
    "run",
    [
        pd.DataFrame({"user": USERS, "prediction": "b1 a1 c1"}),
        pd.DataFrame({"user": USERS, "item": "b1 a1 c1"}),
        pd.DataFrame({"user": USERS, "items": '["b1", "a1", "c1"]'}),
        pd.DataFrame({"user": USERS, "item_id": "['b1' 'a1' 'c1']"}),
        pd.DataFrame({"user": USERS, "item": [["a1", "b1", "c1"]] * 12, "score": [[0.5, 0.9, 0.1]] * 12}),
        pd.DataFrame({"user": USERS, "recs": [[{"item": item, "rating": 4} for item in ("b1", "a1", "c1")]] * 12}),
    ],
)
def test_lists_in_a_cell(run, tmp_path):
    run.to_parquet(tmp_path / "run.parquet")
    run.to_json(tmp_path / "run.jsonl", orient="records", lines=True)
    for given in (run, tmp_path / "run.parquet", tmp_path / "run.jsonl"):
        assert value(rv.score(TRUTH, {"m": given}), "mrr@3") == 0.5


def test_a_truth_of_spaced_items_is_split_or_refused_with_the_option():
    assert value(rv.score(TRUTH.assign(item=["a1 z9", "a1"] * 6), {"m": RUN}), "recall@3") == 0.75
    with pytest.raises(rv.InputError, match=r"lists of items.*lists=True"):
        rv.score(even := TRUTH.assign(item="a1 z9"), {"m": RUN})
    assert value(rv.score(rv.columns(even, lists=True), {"m": RUN}), "recall@3") == 0.5


def test_spark_s_folder_of_parts(tmp_path):
    lists = [
        {"userId": user, "recommendations": [{"movieId": "b1", "rating": 4.5}, {"movieId": "a1", "rating": 4.0}]}
        for user in USERS
    ]
    for part in range(2):
        pd.DataFrame(lists[part::2]).to_parquet(tmp_path / f"part-0000{part}-abc.snappy.parquet")
    (tmp_path / "_SUCCESS").touch()
    assert value(rv.score(TRUTH, {"m": tmp_path}), "mrr@2") == 0.5


def test_grades_are_used_on_request_and_otherwise_warned_of(saved, tmp_path):
    truth = saved("q 0 a 3\nq 0 b 1\nq 0 c 0\n")
    runs = {
        name: saved(f"q Q0 {first} 1 2 x\nq Q0 {second} 2 1 x\n", name)
        for name, (first, second) in {"good": "ab", "bad": "ba"}.items()
    }
    assert "gains='graded'" in repr(rv.Report(rv.score(truth, runs)).finding())
    rv.Report(rv.score(truth, runs, gains="graded")).save(tmp_path / "report")
    graded = rv.Results.load(tmp_path / "report")
    assert [value(graded, "ndcg@2", name) for name in runs] == pytest.approx([1, 0.7967], abs=1e-4)


def test_a_truth_s_column_of_zeros_and_ones():
    rows = pd.concat([TRUTH.assign(flag=1), TRUTH.assign(item="z9", flag=0)])
    assert value(rv.score(rows.rename(columns={"flag": "relevant"}), {"m": RUN}), "recall@3") == 1
    assert "relevance='flag'" in " ".join(rv.score(rows, {"m": RUN}).warnings)
    assert value(rv.score(rv.columns(rows, relevance="flag"), {"m": RUN}), "recall@3") == 1


def test_unknown_or_missing_headers_are_refused_for_that_and_can_be_named(saved):
    for header, advice in (
        (["a", "b", "c"], {"user": "a", "item": "b", "rank": "c"}),
        (False, {"user": 0, "item": 1, "rank": 2}),
    ):
        path = saved(RUN.to_csv(index=False, header=header))
        with pytest.raises(rv.InputError, match=r"no user or query column.*rv.columns"):
            rv.score(TRUTH, {"m": path})
        assert value(rv.score(TRUTH, {"m": rv.columns(path, **advice)}), "mrr@3") == 0.5


def test_one_file_holds_several_models_and_seeds():
    better = RUN.assign(rank=[2, 1, 3] * 12)
    whole = pd.concat(
        [RUN.assign(model="old", seed=0), RUN.assign(model="new", seed=7), better.assign(model="new", seed=8)]
    )
    for given in (whole, {"file": whole}):
        results = rv.score(TRUTH, given)
        assert [(run.model, run.seed) for run in results.runs] == [("old", 0), ("new", 7), ("new", 8)]
        assert results.values("new", "mrr@3").mean(axis=1).tolist() == [0.5, 1]
    assert rv.score(TRUTH, {"old": whole}).models == ["old"]
    assert rv.score(TRUTH, {"blend": RUN.assign(model=["x", "y", "x"] * 12)}).models == ["blend"]


def test_gauc_by_impression_and_sampled_scores():
    truth = pd.DataFrame({"user": "u", "query": [1, 1, 2, 2], "item": list("abcd"), "label": [1, 0, 1, 0]})
    results = rv.score(truth, {"m": truth.drop(columns="label").assign(score=[0.9, 0.8, 0.2, 0.1])})
    assert (value(results, "gauc"), value(results, "impression_auc")) == (
        0.75,
        1,
    ) and "impression_auc" in results.metrics
    report = rv.Report(rv.score(TRUTH, {"m": RUN}, sampled=True))
    assert "sampled Recall@3" in repr(report.finding()) and "Metrics are sampled" in repr(report.methods())
