"""Attributes and features, as people save them."""

import numpy as np
import pandas as pd
import pytest
from helpers import log, unfiltered

import receval_nb as rv

LOG = "u: 1 2 3; v: 2 3 1"


def flags(*places):
    return "|".join("1" if place in places else "0" for place in range(19))


FILES = {
    "a.json": '{"1": ["Action", "Comedy"], "2": ["Comedy"], "9": ["War"]}',
    "rows.csv": "item,attribute\n1,Action\n2,Comedy\n1,Comedy\n1,Comedy\n",
    "movies.csv": 'movieId,title,genres\n1,"A, The",Action|Comedy\n2,B,Comedy\n3,C,(no genres listed)\n',
    "lists.csv": "item;genres\n1;['Action', 'Comedy']\n2;['Comedy']\n3;[]\n",
    "movies.dat": "1::A: The End (1995)::Action|Comedy\n2::B::Comedy\n",
    "u.item": f"1|A (1995)|01-Jan-1995||http://a|{flags(1, 5)}\n2|B|||http://b|{flags(5)}\n",
    "x.item": "item_id:token\ttitle:token_seq\tclass:token_seq\n1\tA B\tAction Comedy\n2\tB\tComedy\n",
}


def listed(data):
    return [sorted(data.attribute_ids[data.attributes[item]]) for item in range(len(data.item_ids))]


@pytest.mark.parametrize("name", FILES)
def test_each_layout_gives_the_same_attributes(name, tmp_path):
    (tmp_path / name).write_text(FILES[name])
    data = log(LOG, attributes=tmp_path / name)
    assert listed(data) == [["Action", "Comedy"], ["Comedy"], []] and "1 of 3 items (33.3%) have none" in repr(
        data.origin
    )


def test_features_in_each_form(tmp_path):
    matrix = np.array([[3.0, 4.5], [1.0, 2.0]])
    frame = pd.DataFrame(matrix, index=[2, 1])
    frame.rename_axis("item").to_csv(tmp_path / "f.csv")
    np.savez(tmp_path / "f.npz", ids=np.array(["2", "1"]), features=matrix)
    pd.DataFrame({"item": [2, 1], "vector": list(matrix)}).to_parquet(tmp_path / "f.parquet")
    for given in (frame, ([2, 1], matrix), *(tmp_path / f"f.{kind}" for kind in ("csv", "npz", "parquet"))):
        assert log(LOG, item_features=given).item_features.tolist() == [[1, 2], [3, 4.5], [0, 0]]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"attributes": {"B01": ["x"]}}, "has a row for only 0 of 3 items"),
        ({"item_features": np.eye(3)}, "which row is which item"),
        ({"item_features": pd.DataFrame(np.eye(3))}, "only numbered"),
        ({"item_features": ([1, 1], np.eye(2))}, "already has features"),
        ({"item_features": ([1, 2], [[1], [np.nan]])}, "not a finite number"),
        ({"item_features": ([1, 2], np.eye(3))}, "2 ids and a matrix"),
    ],
)
def test_what_does_not_fit_the_log_is_refused(options, words):
    with pytest.raises(rv.InputError, match=words):
        log(LOG, **options)


def test_several_values_in_one_category_are_warned_of():
    with pytest.warns(rv.DataWarning, match="pass the table as attributes"):
        log(LOG, categories=pd.DataFrame({"item": [1, 2], "genres": ["Action|Comedy", "Comedy"]}))


def test_movielens_brings_its_genres_and_titles_and_keeps_its_fingerprint(tmp_path):
    (tmp_path / "ratings.dat").write_text("".join(f"{u}::{i}::5::{978300000 + i}\n" for u in (1, 2) for i in (1, 2, 3)))
    bare = unfiltered().split(rv.load("movielens", tmp_path))
    (tmp_path / "movies.dat").write_bytes("1::Léon::Action|Comedy\n2::B::Comedy\n".encode("latin-1"))
    for _ in range(2):
        data = rv.load("movielens", tmp_path, cache=tmp_path / "cache")
        assert listed(data) == [["Action", "Comedy"], ["Comedy"], []] and data.titles[0] == "Léon"
    split = unfiltered().split(data)
    assert split.fingerprint == bare.fingerprint and split.training_hash != bare.training_hash
    assert len(pd.read_csv(split.export(tmp_path / "cache/split") / "attributes.csv")) == 3


@pytest.mark.parametrize(
    "text",
    [
        ",item,f0,f1\n0,1,1,2\n1,2,3,4.5\n",
        ",item,0,1\n0,1,1,2\n1,2,3,4.5\n",
        "Unnamed: 0,item,f0,f1\n0,1,1,2\n1,2,3,4.5\n",
        "item,f0,f1,\n1,1,2,\n2,3,4.5,\n",
        "Our vectors,,\n,,\nitem,f0,f1\n1,1,2\n2,3,4.5\n",
    ],
)
def test_row_numbers_empty_columns_and_titles_are_no_features(text, tmp_path):
    (tmp_path / "f.csv").write_text(text)
    assert log(LOG, item_features=tmp_path / "f.csv").item_features.tolist() == [[1, 2], [3, 4.5], [0, 0]]
