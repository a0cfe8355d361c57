"""Logs, friends and negatives as papers' repositories lay them out."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import Fixed, evaluate, log, names, unfiltered, value

import receval_nb as rv
from receval_nb.results.published_scores import SCORES

HISTORIES = {"u": ["5", "007", "9"], "v": ["9", "5"]}


@pytest.mark.parametrize("indent", [None, 1])
def test_a_json_object_from_user_to_items(tmp_path, indent):
    (path := tmp_path / "inter.json").write_text(json.dumps({"u": [5, "007", 9], "v": [9, 5]}, indent=indent))
    data = rv.read_log(path)
    assert data.events.groupby("user")["item"].agg(list).to_dict() == HISTORIES
    assert data.times.tolist() == [0, 1, 2, 0, 1] and data.time_unit == "position"


def test_a_json_object_of_columns_is_not_taken_for_users(tmp_path):
    frame = pd.DataFrame({"user": ["u", "v"], "item": ["5", "9"], "timestamp": [2, 1]})
    for text in (frame.to_json(), json.dumps(frame.to_dict("list"))):
        (tmp_path / "log.json").write_text(text)
        assert rv.read_log(tmp_path / "log.json").events.values.tolist() == frame.values.tolist()


@pytest.mark.parametrize(
    ("text", "cause"),
    [('{"u": [1], "u": [2]}', "twice"), ('{"u": ' + "[" * 100_000, "too deeply")],
    ids=["key", "deep"],
)
def test_json_that_cannot_be_read_whole_is_refused(tmp_path, text, cause):
    (tmp_path / "log.json").write_text(text)
    with pytest.raises(rv.InputError, match=cause):
        rv.read_log(tmp_path / "log.json")


def choices(arrange):
    rng = np.random.default_rng(0)
    lists = [arrange(list(rng.choice(30, 8, replace=False))) for _ in range(20)]
    return pd.DataFrame({"user": range(20), "item": lists}).explode("item")


@pytest.mark.parametrize(
    "arrange",
    [
        sorted,
        lambda items: sorted(items)[::-1],
        lambda items: sorted(map(str, items)),
        lambda items: [f"i{n}" for n in sorted(items)],
    ],
    ids=["rising", "falling", "as text", "with a prefix"],
)
def test_histories_in_id_order_are_refused(arrange):
    with pytest.raises(rv.InputError, match="sorted by item id.*allow_id_order"):
        rv.read_log(choices(arrange), layout="ordered")


def test_id_order_is_found_within_each_part_and_is_a_concern_where_it_is_allowed():
    parts = {"train": choices(sorted), "test": choices(lambda items: sorted(items[:2]))}
    with pytest.raises(rv.InputError, match="sorted by item id"):
        rv.read_log(parts, layout="ordered")
    assert not rv.read_log(choices(list), layout="ordered").origin.warnings
    with pytest.warns(rv.DataWarning, match="sorted by item id"):
        data = rv.read_log(choices(sorted), layout="ordered", allow_id_order=True)
    (caution,) = data.origin.warnings
    checklist = rv.Report(evaluate(unfiltered().split(data), ["markov", "popularity"])).checklist()
    assert checklist.loc[checklist["answer"].str.contains(caution.fact, regex=False), "status"].tolist() == ["concern"]


RATINGS = pd.DataFrame(
    {"user": list("uuuuvvvv"), "item": list("abcdabcd"), "timestamp": range(8), "rating": [5, 3.5, 4, 1, 2, 4.5, 1, 5]}
)


def test_labels_from_a_threshold():
    for options in ({"label": "rating"}, {}):
        assert rv.read_log(RATINGS, positive_from=4, **options).labels.tolist() == [1, 0, 1, 0, 0, 1, 0, 1]
    for options, cause in (({}, "set positive_from"), ({"positive_from": 6}, "same label")):
        with pytest.raises(rv.InputError, match=cause):
            rv.read_log(RATINGS, label="rating", **options)


def test_ratings_that_a_click_study_leaves_unused_are_a_doubt(world):
    data = rv.read_log(world.events.assign(rating=world.events["item"] % 5 + 1))
    for protocol, doubts in ((rv.Click(), ["data"]), (rv.Click(negatives=1), [])):
        found = protocol.split(data).study.origin.warnings
        assert [each.question for each in found if "positive_from" in each] == doubts


@pytest.mark.parametrize(
    "cells",
    [["[2, 3]", "[1]", "[]"], ["2,3", "1", ""], ["2, 3", "1", "None"], ["2 3", "1", ""], [[2, 3], [1], []]],
    ids=str,
)
def test_a_list_of_friends_in_one_cell(cells):
    data = log("1: a; 2: a; 3: b", friends=pd.DataFrame({"user_id": [1, 2, 3], "friend_list": cells}))
    assert data.friends.values.tolist() == [["1", "2"], ["1", "3"], ["2", "1"]]


def test_a_json_object_of_friends_and_names_with_spaces(tmp_path):
    (tmp_path / "friends.json").write_text('{"Al B": ["Cy", "Di E"]}')
    links = [["Al B", "Cy"], ["Al B", "Di E"]]
    for given in (tmp_path / "friends.json", pd.DataFrame(links, columns=["user", "friend"])):
        assert log("Al B: a; Cy: a; Di E: b", friends=given).friends.values.tolist() == links


OWN_NEGATIVES = pd.DataFrame({"user_id": ["u", "v"], "item_id": ["c", "f"], "neg_items": ["['d', 'e']", "['a', 'b']"]})


def test_each_held_out_row_lists_its_own_negatives():
    split = unfiltered(cutoffs=[1], candidates=OWN_NEGATIVES).split(log("u: a b c; v: d e f"))
    assert [names(split, row) for row in split.test.queries.candidates] == [["c", "d", "e"], ["a", "b", "f"]]
    assert names(split, split.validation.queries.candidates[0]) == ["b", "d", "e"]
    assert value(evaluate(split, [Fixed({"c": 3, "d": 2, "a": 2, "f": 1})]), "recall@1") == 0.5


def test_candidates_without_a_negative_are_refused_until_their_column_is_named():
    data, frame = log("u: a b c; v: d e f"), OWN_NEGATIVES.rename(columns={"neg_items": "drawn"})
    with pytest.raises(rv.InputError, match="no negative.*'drawn'"):
        unfiltered(candidates=frame).split(data)
    split = unfiltered(candidates=rv.columns(frame, negatives="drawn")).split(data)
    assert names(split, split.test.queries.candidates[0]) == ["c", "d", "e"]
    with pytest.raises(rv.InputError, match="already has a list"):
        unfiltered(candidates=pd.concat([OWN_NEGATIVES] * 2)).split(data)


@pytest.mark.filterwarnings("ignore::receval_nb.DataWarning")
def test_what_a_split_hands_to_a_report_holds_no_path_and_no_id(tmp_path):
    users = [f"secret{n}" for n in range(30)]
    rows = [(user, f"secret{(n + step) % 9}", step) for n, user in enumerate(users) for step in range(4)]
    rows += [("secret0", f"2020-01-31 0:secret{step % 7}", 9 + step) for step in range(200)]
    pd.DataFrame(rows, columns=["user", "item", "time"]).to_csv(tmp_path / "log.csv", index=False)
    (negatives := tmp_path / "negatives.txt").write_text("".join(f"{user} secret1 secret2\n" for user in users[1:]))
    data = rv.read_log(tmp_path / "log.csv", where={"user": users})
    with pytest.raises(rv.InputError, match="secret0") as refusal:
        unfiltered(candidates=negatives).split(data)
    negatives.write_text(negatives.read_text() + "secret0 secret1 secret2\n")
    split = unfiltered(candidates=negatives, hide_seen=False).split(data)
    said = str([split.study.to_dict(), refusal.value.faults[0].fact])
    assert len(data.origin.warnings) == 2 and "negatives.txt" in said
    assert "secret" not in said and tmp_path.name not in said


@pytest.mark.parametrize("name", ["s3rec", "bsarec"])
def test_these_authors_stop_on_ndcg_at_20(name):
    assert rv.NextItem.like(name).measures().primary == "ndcg@20"


def test_bsarec_s_published_scores_on_beauty():
    scores = SCORES["Amazon Beauty", 22_363, 12_101, 198_502]
    assert [(each.recall_at_10, each.ndcg_at_10) for each in scores if each.model == "bsarec"] == [(0.1008, 0.0611)]
    assert all("repository" in each.source for each in scores if "Zhou" in each.source)
