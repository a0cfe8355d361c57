import json

import numpy as np
import pandas as pd
import pytest
from helpers import evaluate, value

import receval_nb as rv

pytestmark = pytest.mark.filterwarnings("ignore::receval_nb.DataWarning")


def table(text):
    header, *rows = (line.split() for line in text.split(";"))
    return pd.DataFrame(rows, columns=header)


def read(folder, name):
    return pd.read_csv(folder / name, dtype=str, keep_default_na=False)


def markov_outside(folder):
    """The Markov baseline, written again from the exported files alone."""
    training = "refit.csv" if (folder / "refit.csv").exists() else "train.csv"
    train, queries, items = (read(folder, name) for name in (training, "test_queries.csv", "items.csv"))
    steps = train.assign(last=train.groupby("user")["item"].shift()).groupby(["last", "item"]).size().rename("steps")
    queries["last"] = [json.loads(history)[-1] for history in queries["history"]]
    pairs = queries if "item" in queries else queries.merge(items[["item"]], how="cross")
    pairs = (
        pairs.join(steps, on=["last", "item"])
        .join(train["item"].value_counts(), on="item")
        .fillna({"steps": 0, "count": 0})
    )
    return pairs.assign(score=pairs["steps"] * 1000 + pairs["count"] + 2)[["query", "user", "item", "score"]]


@pytest.mark.parametrize(
    "options", [{}, {"hide_seen": False}, {"negatives": 30}, {"ties": "group"}, {"holdout": "time"}, None], ids=str
)
def test_export_score_outside_and_import_gives_the_same_numbers(world, tmp_path, options):
    data = rv.read_log(world.events.assign(timestamp=world.events["timestamp"] // 300_000), simulated=True)
    split = (rv.Click(holdout="last") if options is None else rv.NextItem(**{"holdout": "last"} | options)).split(data)
    folder = split.export(tmp_path / "split")
    outside, inside = markov_outside(folder).sample(frac=1, random_state=0), evaluate(split, ["markov"])
    outside.drop(columns="user").to_csv(tmp_path / "run.csv", index=False)
    outside.drop(columns="query").to_parquet(tmp_path / "run.parquet")
    by_user = [(folder, tmp_path / "run.parquet")] if split.protocol.holdout == "last" else []
    for truth, run in ((folder, tmp_path / "run.csv"), *by_user, (split, outside)):
        results = rv.score(truth, {"markov": run})
        pd.testing.assert_frame_equal(results.summary(), inside.summary())
        assert results.study.origin.simulated


def test_exported_queries_hold_no_answers(split, tmp_path):
    folder = split.export(tmp_path)
    answers, train = read(folder, "answers/test.csv"), read(folder, "train.csv")
    asked = read(folder, "test_queries.csv").merge(answers)
    assert not any(row.item in json.loads(row.history) for row in asked.itertuples())
    assert answers.merge(train).empty and len(answers) == len(split.test)


def test_the_fingerprint_is_checked_on_return(data, split, tmp_path):
    folder, other = split.export(tmp_path / "a"), rv.NextItem(holdout="last", hide_seen=False).split(data)
    run = markov_outside(folder)
    with pytest.raises(rv.InputError, match="not a test query of the split with fingerprint"):
        rv.score(other, {"m": run})
    with pytest.raises(rv.InputError, match="not empty"):
        other.export(folder)
    assert split.export(folder) == folder
    for name in ("answers/test.csv", "split.json"):
        (folder / name).write_text((folder / name).read_text().replace("0", "2"))
        with pytest.raises(rv.InputError, match=f"{name}.*changed"):
            rv.score(folder, {"m": run})


def test_hiding_shortens_a_top_k_list_and_so_the_cutoffs(split, tmp_path):
    run = markov_outside(split.export(tmp_path))
    run["score"] += np.random.default_rng(0).random(len(run)) / 2
    top = rv.score(split, {"m": run.sort_values("score").groupby("user").tail(20)})
    assert 10 <= top.depth < 20 and top.metrics == ["recall@10", "ndcg@10", "mrr@10"]
    assert value(top, f"ndcg@{top.depth}") == value(rv.score(split, {"m": run}), f"ndcg@{top.depth}")


def test_top_k_lists_support_cutoffs_up_to_k_and_say_so():
    truth, run = table("user item; u b"), table("user item rank; u a 1; u b 2; u c 3")
    results = rv.score(truth, {"m": run})
    assert value(results, "mrr@3") == 0.5 and "only cut-offs up to 3" in results.warnings[0]
    with pytest.raises(rv.InputError, match="only cut-offs up to 3"):
        rv.score(truth, {"m": run}, cutoffs=[10])


def test_a_short_list_is_not_filled_with_item_0():
    results = rv.score(table("user item; u 0"), {"m": table("user item score; u 7 1")}, cutoffs=[3], complete=True)
    assert value(results, "recall@3") == 0


def test_missing_users_are_misses_and_unknown_ones_are_reported():
    with pytest.warns(rv.DataWarning, match="1 of 2 queries"):
        results = rv.score(table("user item; u1 a; u2 b"), {"m": table("user item score; u1 a 1; u3 b 1")})
    assert value(results, "recall@1") == 0.5 and "1 unknown user" in " ".join(results.warnings)


def test_a_user_with_no_relevant_item_is_skipped_and_reported():
    results = rv.score(table("user item relevance; u1 a 1; u2 b 0"), {"m": table("user item score; u1 a 1; u2 b 1")})
    assert value(results, "recall@1") == 1 and results.study.facts["skipped_queries"] == 1


def test_ids_match_as_text():
    truth = pd.DataFrame({"user": [1], "item": [7]})
    assert value(rv.score(truth, {"m": table("user item score; 1 7 1")}), "recall@1") == 1
    for run, cause in (("1 007 1", "write ids the same way"), ("u1 7 1", "original ids")):
        with pytest.raises(rv.InputError, match=cause):
            rv.score(truth, {"m": table(f"user item score; {run}")})


def test_queries_are_averaged_and_grouped_by_user():
    truth = table("user query item; u 1 a; u 2 a; v 1 a")
    results = rv.score(truth, {"m": table("user query item rank; u 1 a 1; u 2 a 1; v 1 b 1")})
    assert value(results, "recall@1") == pytest.approx(2 / 3) and list(results.user_ids) == ["u", "v"]
    with pytest.raises(rv.InputError, match="needs a query column"):
        rv.score(truth, {"m": table("user item rank; u a 1")})


def test_trec_files_go_by_score_with_several_relevant_items(tmp_path):
    (tmp_path / "qrels").write_text("# judged\nq1 0 a 1\nq1 0 b 2\nq1 0 c 0\n")
    (tmp_path / "run").write_text("q1 Q0 c 3 9.5 mine\nq1 Q0 a 1 2e0 mine\nq1 Q0 z 2 1 mine\n")
    results = rv.score(tmp_path / "qrels", {"m": tmp_path / "run"})
    assert [value(results, m) for m in ("recall@3", "mrr@3", "ndcg@3")] == pytest.approx(
        [0.5, 0.5, 0.630930 / 1.630930]
    )


def test_clicks_with_several_seeds_and_decimal_commas(tmp_path):
    truth = table("user item label; u a 1; u b 0; v a 1; v b 0")
    (tmp_path / "0.csv").write_text("User;Item;Prediction\nv;b;0,1\nu;a;0,9\nu;b;0,8\nv;a;0,2\n")
    results = rv.score(truth, {"m": [tmp_path / "0.csv", truth.rename(columns={"label": "score"})]})
    assert results.values("m", "auc").mean(axis=1).tolist() == [0.75, 1]
    with pytest.raises(rv.InputError, match="no score for 3 of 4 rows"):
        rv.score(truth, {"m": table("user item score; u a 0.5")})


def test_all_faults_come_in_one_message(tmp_path):
    (tmp_path / "a.csv").write_text("user,item,score\nu,a,1\nu,a,2\nu,b,NaN\n,c,1\n")
    (tmp_path / "b.csv").write_text("user,item\nu,a\n")
    with pytest.raises(rv.InputError) as error:
        rv.score(table("user item; u a"), {"a": tmp_path / "a.csv", "b": [tmp_path / "b.csv", tmp_path / "c.csv"]})
    for cause in (
        "line 5: the user is empty",
        "line 4: the score",
        "line 3: the item comes twice",
        "no score or rank",
        "c.csv does not exist",
    ):
        assert cause in str(error.value)
