"""What matches a prediction to the truth: its position, its code, or its query."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import value
from sklearn.metrics import log_loss, roc_auc_score

import receval_nb as rv

pytestmark = pytest.mark.filterwarnings("ignore::receval_nb.DataWarning")

LABELS = np.arange(24) % 3 // 2
SCORES = (np.random.default_rng(0).random(24) + LABELS / 3).round(4) / 2
ROWS = pd.DataFrame({"label": LABELS, "I1": np.arange(24) % 5})


def test_without_ids_rows_match_by_position(tmp_path):
    ROWS.to_csv(tmp_path / "test.csv", index=False)
    pd.DataFrame({"pred": SCORES}).to_csv(tmp_path / "pred.csv")
    np.save(tmp_path / "pred.npy", SCORES[:, None])
    np.savetxt(tmp_path / "pred.txt", SCORES)
    for given in (*(tmp_path / f"pred.{kind}" for kind in ("csv", "npy", "txt")), SCORES, pd.Series(SCORES)):
        for truth in (tmp_path / "test.csv", LABELS):
            results = rv.score(truth, {"m": given})
            assert results.metrics == ["auc", "logloss"] and "position" in " ".join(results.warnings)
            expected = [roc_auc_score(LABELS, SCORES), log_loss(LABELS, SCORES)]
            assert [value(results, "auc"), value(results, "logloss")] == pytest.approx(expected)


def test_a_report_of_rows_without_ids_verifies(tmp_path):
    rv.Report(rv.score(ROWS, {"m": [SCORES, SCORES**2], "other": [1 - SCORES, 1 - SCORES**2]})).save(tmp_path / "r")
    assert value(rv.Results.load(tmp_path / "r"), "auc", "m") == pytest.approx(roc_auc_score(LABELS, SCORES))


def test_the_truth_s_users_give_scores_by_position_their_gauc():
    truth = ROWS.assign(user=np.tile(["b", "a"], 12), item=np.arange(24)[::-1])
    expected = np.mean([roc_auc_score(LABELS[start::2], SCORES[start::2]) for start in (0, 1)])
    for given in (truth, truth.drop(columns="item")):
        assert value(rv.score(given, {"m": SCORES}), "gauc") == pytest.approx(expected)


def test_rows_that_show_another_order_or_length_are_not_matched_by_position():
    truth = ROWS.assign(id=np.arange(24) + 100)
    shuffled = pd.DataFrame({"id": truth["id"], "pred": SCORES})[::-1]
    for given, cause in ((SCORES[1:], "23 rows"), (shuffled, "query="), (shuffled.rename(columns={"id": "n"}), "'n'")):
        with pytest.raises(rv.InputError, match=cause):
            rv.score(truth, {"m": given})
    results = rv.score(rv.columns(truth, query="id"), {"m": rv.columns(shuffled, query="id")})
    assert value(results, "auc") == pytest.approx(roc_auc_score(LABELS, SCORES)) and "gauc" not in results.metrics


TRUTH = pd.DataFrame({"user": ["u", "v"], "item": ["a", "c"]})
CODES = {"a": [1, 1, 2], "b": [1, 2, 1], "c": [11, 2, 1]}
BEAMS = pd.DataFrame({"user": ["u", "v"], "items": [[CODES[item] for item in "bac"]] * 2})
BY_RANK = BEAMS.explode("items").rename(columns={"items": "item"}).assign(rank=[1, 2, 3] * 2)


@pytest.mark.parametrize("run", [BEAMS, BY_RANK], ids=["in lists", "by rank"])
def test_codes_that_are_lists_of_numbers(run, tmp_path):
    (tmp_path / "codes.json").write_text(json.dumps(CODES))
    run.to_csv(tmp_path / "run.csv", index=False)
    run.to_parquet(tmp_path / "run.parquet")
    run.to_json(tmp_path / "run.jsonl", orient="records", lines=True)
    for given in (run, *tmp_path.glob("run.*")):
        results = rv.score(TRUTH, {"m": given}, codes=tmp_path / "codes.json")
        assert value(results, "mrr@3") == pytest.approx((1 / 2 + 1 / 3) / 2)


@pytest.mark.parametrize("depth", [3, 500, 100_000])
def test_deep_codes_are_refused(tmp_path, depth):
    (tmp_path / "codes.json").write_text('{"a": ' + "[" * depth + "]" * depth + "}")
    with pytest.raises(rv.InputError, match="nest"):
        rv.score(TRUTH, {"m": BEAMS}, codes=tmp_path / "codes.json")


def test_a_json_object_from_user_to_items_as_truth_and_as_predictions(tmp_path):
    (tmp_path / "truth.json").write_text('{"u": [7], "v": 8}')
    (tmp_path / "run.json").write_text('{"u": [7, 8], "v": [7, 8]}')
    assert value(rv.score(tmp_path / "truth.json", {"m": tmp_path / "run.json"}), "mrr@2") == 0.75


def two_lists(**columns):
    return pd.DataFrame({"user": "u", "item": list("abcbda"), **columns})


SYMPTOMS = {
    "pairs of item and score": (TRUTH.assign(item="[('a', 0.5), ('b', 0.5)]"), "is a list"),
    "records": (TRUTH.assign(item='[{"id": "a"}, {"id": "b"}]'), "is a list"),
    "codes that nothing names": (BY_RANK.astype(str), "set codes"),
    "an unread key": (two_lists(score=[6, 5, 4, 3, 2, 1], visit=list("xxxyyy")), "query='visit'"),
    "ranks that start again": (two_lists(rank=[1, 2, 3] * 2), "several different lists"),
    "two cells of lists": (pd.DataFrame({"user": "u", "items": [["a", "b"], ["c", "d"]]}), "several different lists"),
}


@pytest.mark.parametrize("duplicates", ["refuse", "first"])
@pytest.mark.parametrize("symptom", SYMPTOMS)
def test_repeats_that_are_only_a_symptom_are_refused_for_their_cause(symptom, duplicates):
    run, cause = SYMPTOMS[symptom]
    with pytest.raises(rv.InputError, match=cause) as refusal:
        rv.score(TRUTH, {"m": run}, duplicates=duplicates)
    assert "duplicates" not in str(refusal.value)


def test_naming_the_key_gives_each_list_its_own_query():
    run = rv.columns(SYMPTOMS["an unread key"][0], query="visit")
    with pytest.raises(rv.InputError, match="no query column"):
        rv.score(TRUTH, {"m": run})
    truth = pd.DataFrame({"user": "u", "query": ["x", "y"], "item": "a"})
    assert value(rv.score(truth, {"m": run}), "mrr@3") == pytest.approx((1 + 1 / 3) / 2)


def test_where_one_list_repeats_an_item_the_advice_keeps_its_first_place():
    run = pd.DataFrame({"user": "u", "item": list("bba"), "rank": [1, 2, 3]})
    with pytest.raises(rv.InputError, match="duplicates='first'"):
        rv.score(TRUTH[:1], {"m": run})
    assert value(rv.score(TRUTH[:1], {"m": run}, duplicates="first"), "mrr@3") == pytest.approx(1 / 3)


def test_a_caution_names_no_id():
    said = " ".join(rv.score(TRUTH, {"m": TRUTH.assign(item="secret", rank=1)}).warnings)
    assert "no item" in said and "secret" not in said
