"""Attributes and features, as people save them."""

import numpy as np
import pandas as pd
import pytest
from helpers import log, unfiltered
from scipy import sparse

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


CELLS = [
    "Comedy, Drama",
    "Comedy;Drama",
    "Comedy; Drama; \\N",
    "{'Comedy', 'Drama'}",
    "{Comedy,Drama}",
    "('Comedy', 'Drama')",
    "[['Comedy'], ['Drama', 'Comedy']]",
    '[{"id": 1, "name": "Comedy"}, {"id": 2, "name": "Drama"}]',
    "[{'id': 1, 'name': 'Comedy'}, {'id': 2, 'name': 'Drama'}]",
    "[np.str_('Comedy'), np.str_('Drama')]",
    {"Comedy", "Drama"},
    [["Comedy"], ("Drama", None)],
    [{"id": 1, "name": "Comedy"}, {"id": 2, "name": "Drama"}],
]


@pytest.mark.parametrize("cell", CELLS)
def test_several_attributes_in_one_cell(cell, tmp_path):
    frame = pd.DataFrame({"item": [1, 2, 3], "genres": [cell, "Comedy", "Drama"]})
    frame.to_csv(tmp_path / "a.csv", index=False)
    for given in (frame, tmp_path / "a.csv", dict(frame.values)):
        assert listed(log(LOG, attributes=given)) == [["Comedy", "Drama"], ["Comedy"], ["Drama"]]


@pytest.mark.parametrize("nothing", ["\\N", "NULL", "nan", "N/A"])
def test_a_placeholder_is_no_attribute_and_no_category(nothing):
    frame = pd.DataFrame({"item": [1, 2, 3], "category": ["Comedy", nothing, None]})
    data = log(LOG, attributes=frame, categories=frame)
    assert listed(data) == [["Comedy"], [], []] and list(data.category_ids[data.categories]) == ["Comedy", "", ""]


def test_a_comma_that_may_belong_to_a_name_is_refused_until_it_is_settled():
    frame = pd.DataFrame({"item": [1, 2], "category": ["Shoes, Bags", "Toys"]})
    with pytest.raises(rv.InputError, match="lists=True.*lists=False"):
        log(LOG, attributes=frame)
    assert listed(log(LOG, attributes=rv.columns(frame, lists=True)))[0] == ["Bags", "Shoes"]
    assert listed(log(LOG, attributes=rv.columns(frame, lists=False)))[0] == ["Shoes, Bags"]
    with pytest.raises(rv.InputError, match="without a name"):
        log(LOG, attributes={1: [{"id": 7}]})


def test_every_column_of_attributes_counts():
    frame = pd.DataFrame({"item": [1, 2], "category": ["Tea", "Jam"], "brand": ["Tea, Inc.", None], "size": ["S", "L"]})
    assert listed(log(LOG, attributes=frame)) == [["Tea", "brand: Tea, Inc."], ["Jam"], []]
    assert listed(log(LOG, attributes=rv.columns(frame, attribute=["category", "size"])))[1] == ["Jam", "size: L"]
    assert listed(log(LOG, attributes=rv.columns(frame, attribute="category")))[0] == ["Tea"]


MATRIX = np.array([[3.0, 4.5], [1.0, 2.0]])
BY_ITEM = {2: MATRIX[0], 1: MATRIX[1]}


@pytest.mark.parametrize(
    "given",
    [
        BY_ITEM,
        pd.Series(BY_ITEM),
        ([2, 1], sparse.csr_matrix(MATRIX)),
        pd.DataFrame(MATRIX, index=[40, 7]).assign(item=[2, 1]).reset_index(),
    ],
    ids=["dict", "series", "sparse", "index column"],
)
def test_features_as_python_holds_them(given):
    assert log(LOG, item_features=given).item_features.tolist() == [[1, 2], [3, 4.5], [0, 0]]


def test_features_in_a_tensor_that_needs_gradients():
    torch = pytest.importorskip("torch")
    weights = torch.nn.Parameter(torch.tensor(MATRIX, dtype=torch.bfloat16))
    for given in ((torch.tensor([2, 1]), weights), {2: weights[0], 1: weights[1]}):
        assert log(LOG, item_features=given).item_features.tolist() == [[1, 2], [3, 4.5], [0, 0]]


def test_ids_in_a_column_called_index_are_not_taken_for_row_numbers():
    frame = pd.DataFrame(MATRIX, index=[2, 1]).reset_index()
    with pytest.raises(rv.InputError, match="item='index'"):
        log(LOG, item_features=frame)
    assert log(LOG, item_features=rv.columns(frame, item="index")).item_features.tolist() == [[1, 2], [3, 4.5], [0, 0]]


def test_files_that_another_library_unpacks_keep_the_limit_on_expansion(tmp_path, monkeypatch):
    monkeypatch.setattr("receval_nb.io.sources.EXPANSION_ALLOWED_BYTES", 1 << 20)
    np.savez_compressed(tmp_path / "f.npz", ids=np.array(["1"]), features=np.zeros((1, 1 << 21)))
    pd.DataFrame({"item": np.ones(3 << 20, np.int8)}).to_parquet(
        tmp_path / "f.parquet", compression="zstd", row_group_size=1 << 22, use_dictionary=False
    )
    for name in ("f.npz", "f.parquet"):
        with pytest.raises(rv.InputError, match="expands"):
            log(LOG, item_features=tmp_path / name)
