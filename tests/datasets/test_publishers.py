import io
import json
import shutil
import tarfile
import zipfile

import h5py
import numpy as np
import pandas as pd
import pytest

import receval_nb as rv

NAMES = ["ciao", "delicious", "yelp", "amazon_electronics", "kuaivideo", "amazon_books"]


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def write(folder, **files):
    for name, content in files.items():
        (folder / name.replace("__", ".")).write_text(content)
    return folder


@pytest.mark.parametrize("name", NAMES)
def test_a_stand_in_is_repeatable_and_stays_marked_when_packed(name, tmp_path):
    folder = rv.write_standin(name, tmp_path / "files")
    fresh, packed = (
        rv.load(name, simulated=True),
        rv.load(name, shutil.make_archive(tmp_path / "packed", "zip", folder)),
    )
    assert fresh.simulated and packed.simulated
    assert fresh.origin.sources == packed.origin.sources and fresh.events.equals(packed.events)


@pytest.mark.parametrize("name", NAMES)
def test_missing_data_says_how_to_get_it(name, tmp_path):
    for path in (tmp_path, tmp_path / "absent"):
        with pytest.raises(
            rv.InputError, match="yelp.com/dataset" if name == "yelp" else f"receval fetch {name}"
        ) as error:
            rv.load(name, path)
        assert str(path) in str(error.value)


def test_simulated_events_are_marked_however_they_are_read(tmp_path):
    file = rv.write_standin("amazon_books", tmp_path / "standin") / "ratings_Books.csv"
    assert rv.read_log(file, user=0, item=1, time=3).simulated and rv.read_log(rv.simulate().events).simulated
    assert not rv.load("amazon_books", shutil.copy(file, tmp_path)).simulated


def test_the_planted_order_fades_after_a_long_break():
    events = rv.simulate().events
    long_break = events.groupby("user")["timestamp"].diff() > 10 * 86_400
    assert (events["cause"][long_break] != "order").all()
    assert 0.3 < (events["cause"][~long_break] == "order").mean() < 0.5


def test_delicious_by_tags_and_by_bookmarks(tmp_path):
    (tmp_path / "user_taggedbookmarks-timestamps.dat").write_text(
        "userID\tbookmarkID\ttagID\ttimestamp\n8\t1\t5\t1289255362000\n8\t1\t6\t1289255362000\n9\t2\t5\t1289255400000\n"
    )
    (tmp_path / "user_contacts-timestamps.dat").write_text("userID\tcontactID\ttimestamp\n8\t9\t1286151259000\n")
    assert rv.load("delicious", tmp_path).events["item"].tolist() == ["5", "6", "5"]
    data = rv.load("delicious", tmp_path, items="bookmarks")
    assert data.events["item"].tolist() == ["1", "1", "2"]
    assert data.friends.values.tolist() == [["8", "9", 1286151259]]


@pytest.mark.parametrize("packing", ["plain", "tar", "tar in zip"])
@pytest.mark.parametrize(("clock", "friends", "none"), [("", ["b", "z"], []), (" 00:00:00", "b, z", "None")])
def test_yelp_takes_the_earliest_tenth_in_every_form(tmp_path, packing, clock, friends, none):
    reviews = [
        {"user_id": "ab"[day % 2] if day < 3 else "z", "business_id": f"00{day}", "date": f"1980-01-{day:02}{clock}"}
        for day in range(20, 0, -1)
    ]
    people = [
        {"user_id": "a", "friends": friends},
        {"user_id": "b", "friends": none},
        {"user_id": "z", "friends": ["a"]},
    ]
    (path := tmp_path / "files").mkdir()
    write(path, yelp_academic_dataset_review__json=lines(*reviews), yelp_academic_dataset_user__json=lines(*people))
    if packing != "plain":
        with tarfile.open(tmp_path / "yelp_dataset.tar", "w:gz") as archive:
            archive.add(path, ".")
        path = tmp_path / "yelp_dataset.tar"
    if packing == "tar in zip":
        with zipfile.ZipFile(tmp_path / "Yelp-JSON.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            archive.write(path, "Yelp JSON/yelp_dataset.tar")
        path = tmp_path / "Yelp-JSON.zip"
    data = rv.load("yelp", path)
    assert data.events.values.tolist() == [["a", "002", 3653 * 86400], ["b", "001", 3652 * 86400]]
    assert data.friends.values.tolist() == [["a", "b"]]
    assert [step.events for step in data.origin.steps] == [20, 2]


AMAZON = {
    "2014 csv": {
        "ratings_X__csv": "A1,0012,5.0,1365811200\n",
        "meta_X__json": "{'asin': '0012', 'title': \"It's\", 'categories': [['a'], ['b', 'leaf']]}\n",
    },
    "2018 csv": {
        "X__csv": "0012,A1,5.0,1365811200\n",
        "meta_X__json": lines({"category": ["b", "leaf"], "asin": "0012"}),
    },
    "2018 json": {
        "X_5__json": lines(
            {"reviewerID": "A1", "asin": "0012", "reviewTime": "04 13, 2013", "unixReviewTime": 1365811200}
        ),
        "meta_X__json": lines({"category": [], "main_cat": "leaf", "asin": "0012"}),
    },
    "2023 csv": {
        "X__csv": "user_id,parent_asin,rating,timestamp\nA1,0012,5.0,1365811200000\n",
        "meta_X__jsonl": lines({"categories": ["leaf"], "parent_asin": "0012"}),
    },
    "2023 json": {
        "X__jsonl": lines({"user_id": "A1", "asin": "B9", "parent_asin": "0012", "sortTimestamp": 1365811200000}),
        "meta_X__jsonl": lines({"categories": [], "main_category": "leaf", "parent_asin": "0012"}),
    },
}


@pytest.mark.parametrize("layout", AMAZON)
def test_amazon_layouts(tmp_path, layout):
    data = rv.load("amazon_electronics", write(tmp_path, **AMAZON[layout]))
    rating = [5.0] if layout.endswith("csv") else []  # the other files here have none
    assert data.events.values.tolist() == [["A1", "0012", 1365811200, *rating]]
    assert (data.name, list(data.category_ids)) == ("Amazon X", ["leaf"])


def test_amazon_ratings_whose_columns_cannot_be_told_apart(tmp_path):
    write(tmp_path, ratings_Books__csv="1,2,5.0,1365811200\n")
    with pytest.raises(rv.InputError, match="Set release"):
        rv.load("amazon_books", tmp_path)
    assert rv.load("amazon_books", tmp_path, release="2018").events["user"].tolist() == ["2"]
    with pytest.raises(rv.InputError, match="not next-item data"):
        rv.load("amazon_books", write(tmp_path, user_list__txt=""))


@pytest.mark.filterwarnings("ignore:.*not the published file")
def test_electronics_keeps_item_0_and_checks_its_categories(tmp_path):
    header = "label,user_id,item_id,cate_id,item_history,cate_history\n"
    write(tmp_path, train__csv=header + "1,0,5,1,0,7\n0,0,9,7,0,7\n", test__csv=header + "1,0,3,1,0^5,7^1\n")
    data = rv.load("amazon_electronics", tmp_path)
    assert [list(data.item_ids[data.history[i]]) for i in range(3)] == [["0"], ["0"], ["0", "5"]]
    assert len(data.history.values) == 3
    assert dict(zip(data.item_ids, data.category_ids[data.categories], strict=True)) == {
        "0": "7",
        "3": "1",
        "5": "1",
        "9": "7",
    }
    assert "not the published file" in data.origin.warnings[0]
    for row, cause in (
        ("1,0,3,1,0^5,7^2", "item 5 has two"),
        ("1,0,3,1,0^x,7^1", "joined by"),
        ("1,0,3", "as its publisher"),
    ):
        with pytest.raises(rv.InputError, match=cause):
            rv.load("amazon_electronics", write(tmp_path, test__csv=f"{header}{row}\n"))


@pytest.mark.filterwarnings("ignore:.*not the published file")
def test_kuaivideo_has_both_histories_and_the_vectors(tmp_path):
    header = "timestamp,user_id,item_id,is_click,is_like,is_follow,pos_items,neg_items\n"
    write(
        tmp_path, train__csv=header + "1,4,10,1,1,0,,\n2,4,30,0,0,0,10,\n", test__csv=header + "3,4,20,1,0,0,10,30^40\n"
    )
    with h5py.File(buffer := io.BytesIO(), "w") as stored:
        stored["key"], stored["value"] = [30, 10, 20, 99], np.array([[3.0], [1], [2], [9]])
    (tmp_path / "item_visual_emb_dim64.h5").write_bytes(buffer.getvalue())
    data = rv.load("kuaivideo", tmp_path)
    assert data.history.lengths.tolist() == [0, 1, 1] and list(data.item_ids[data.skipped[2]]) == ["30", "40"]
    assert data.item_features.ravel().tolist() == [1, 2, 3, 0]
    assert data.events["part"].tolist() == ["train", "train", "test"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("u.data", "1\t7\t5\t881250949\n"),
        ("ratings.dat", "1::7::5::881250949\n"),
        ("ratings.csv", "userId,movieId,rating,timestamp\n1,7,5.0,881250949\n"),
    ],
)
def test_movielens_layouts(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    assert rv.load("movielens", tmp_path).events.values.tolist() == [["1", "7", 881250949, 5.0]]


def test_the_demo_ratings_are_the_real_ones():
    data = rv.load("movielens_demo")
    assert (len(data.events), len(data.user_ids), data.simulated) == (100_004, 671, False)


def test_ciao_refuses_damage_and_look_alikes(tmp_path):
    for name, content, cause in (("mat", "junk", "one matrix"), ("txt", "1 2 3 4 5 11\n", "periods")):
        (tmp_path / f"rating_with_timestamp.{name}").write_text(content)
        with pytest.raises(rv.InputError, match=cause):
            rv.load("ciao", tmp_path / f"rating_with_timestamp.{name}")


def test_unknown_names_and_options_get_a_suggestion():
    with pytest.raises(rv.InputError, match="Did you mean 'ciao'"):
        rv.load("caio")
    with pytest.raises(rv.InputError, match="Did you mean 'items'"):
        rv.load("delicious", item="tags")
    with pytest.raises(rv.InputError, match="Use rv.read_log"):
        rv.NextItem().split(pd.DataFrame())


def test_the_stand_ins_of_books_and_ciao_hold_different_events():
    books, ciao = (rv.load(name, simulated=True).events for name in ("amazon_books", "ciao"))
    assert sorted(books["item"].value_counts()) != sorted(ciao["item"].value_counts())
