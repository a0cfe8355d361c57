"""Ranked lists that are matched to their targets by position."""

import json
import math

import pandas as pd
import pytest
from helpers import value

import receval_nb as rv

pytestmark = pytest.mark.filterwarnings("ignore::receval_nb.DataWarning")

#: The targets are first, third, absent, and without a list. Two records have the same prompt and target.
RECORDS = [
    {"prompt": "After tea?", "answer": "<x_1>\n", "beams": ["<x_1>", "<x_2>", "<x_3>"]},
    {"prompt": "After tea?", "answer": "<x_1>\n", "beams": ["<x_3>", "<x_2>", "<x_1>"]},
    {"prompt": "After jam?", "answer": "<x_4>\n", "beams": ["<x_1>", "<x_2>", "<x_3>"]},
    {"prompt": "After rye?", "answer": "<x_2>\n", "beams": []},
]
FRAME = pd.DataFrame(RECORDS)


def scored(truth, lists, **named):
    return rv.score(rv.columns(truth, item="answer", **named), {"m": rv.columns(lists, item="beams", **named)})


def require_scores_by_hand(results):
    assert len(results.users) == 4
    assert value(results, "recall@3") == 2 / 4
    assert value(results, "ndcg@3") == pytest.approx((1 + 1 / math.log2(4)) / 4)


def test_each_record_may_hold_its_target_and_its_list(tmp_path):
    (file := tmp_path / "result.json").write_text(json.dumps(RECORDS, indent=2))
    results = scored(file, file)
    require_scores_by_hand(results)
    assert any("position" in warning for warning in results.warnings)


def test_targets_and_lists_may_be_two_tables():
    require_scores_by_hand(scored(FRAME[["answer"]], FRAME[["beams"]]))


@pytest.mark.parametrize(
    ("lists", "cause"),
    [
        (FRAME[::-1], "same row of the truth"),
        (FRAME[["answer", "beams"]][::-1], "same row of the truth"),
        (FRAME[:3], "4 rows"),
        (FRAME.assign(user=list("abcd")), "no user column"),
        (FRAME.assign(beams="<x_1>", score=1), "one list for each"),
    ],
)
def test_rows_that_may_not_be_the_truth_s_are_refused(lists, cause):
    with pytest.raises(rv.InputError, match=cause):
        scored(FRAME, lists)


def test_rows_in_another_order_are_matched_once_their_ids_are_named():
    frame = FRAME.assign(case=list("abcd"))
    with pytest.raises(rv.InputError, match="query="):
        scored(frame, frame[::-1])
    require_scores_by_hand(scored(frame, frame[::-1], query="case"))
