"""Reading the columns of events and of users."""

import numpy as np
import pandas as pd
import pytest

import receval_nb as rv

LOG = pd.DataFrame(
    {"user": ["1", "1", "2", "3"], "item": list("abab"), "timestamp": [10**9 + each for each in range(4)]}
)


def written(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    return tmp_path / name


def test_a_file_gives_numbers_categories_and_missing_values(tmp_path):
    text = "user;item;ts;Kind;price;zip;shop\na;x;1;view;1,5;007;1\na;y;2;NULL;;7;2\nb;x;3; buy ;-2;7;1\n"
    chosen = {"kind": "auto", "price": "auto", "zip": "auto", "shop": "category"}
    columns = rv.read_log(written(tmp_path, "log.csv", text), event_columns=chosen).event_columns
    assert columns["price"].to_numpy() == pytest.approx([1.5, np.nan, -2], nan_ok=True)
    assert list(columns["Kind"].astype(object).fillna("?")) == ["view", "?", "buy"]
    assert [list(columns[name].cat.categories) for name in ("zip", "shop")] == [["007", "7"], ["1", "2"]]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("users.dat", "2::M::56::16::70072\n1::F::1::10::48067\n"),
        ("u.user", "2|56|M|16|70072\n1|1|F|10|48067\n"),
        ("ml.user", "user_id:token\tage:float\tgender:token\tzip_code:token\n2\t56\tM\t70072\n1\t1\tF\t48067\n"),
    ],
)
def test_the_usual_files_of_users(name, text, tmp_path):
    users = rv.read_log(LOG, users=written(tmp_path, name, text)).user_columns
    assert users["age"].to_numpy() == pytest.approx([1, 56, np.nan], nan_ok=True)
    assert list(users["gender"][:2]) == ["F", "M"] and list(users["zip_code"][:2]) == ["48067", "70072"]


MANY = pd.DataFrame({"user": np.arange(60) % 5, "item": np.arange(60) % 7, "timestamp": 10**9 + np.arange(60)})


@pytest.mark.parametrize(
    ("log", "options", "words"),
    [
        (LOG.assign(kind="a"), {"event_columns": ["knid"]}, "'kind'"),
        (LOG.assign(tags=[["a"], ["b", "c"], [], ["a"]]), {"event_columns": ["tags"]}, "holds lists"),
        (LOG.assign(tags=["a", "['b', 'c']", "", "a"]), {"event_columns": ["tags"]}, "holds lists"),
        (MANY.assign(note=[f"n{each}" for each in range(60)]), {"event_columns": ["note"]}, "nearly every row"),
        (LOG.assign(price=["1", "2", "dear", "3"]), {"event_columns": {"price": "number"}}, "'dear'"),
        (LOG.assign(label=[0, 1, 0, 1]), {"event_columns": ["label"]}, "cannot be a model's input"),
        (LOG, {"user_columns": ["age"]}, "table of users"),
        (LOG, {"users": pd.DataFrame({"user": ["1", "1"], "age": [3, 4]})}, "another row"),
        (LOG, {"users": pd.DataFrame({"user": ["x", "y"], "age": [3, 4]})}, "same ids"),
    ],
)
def test_a_column_that_no_model_can_take_is_refused(log, options, words):
    with pytest.raises(rv.InputError, match=words):
        rv.read_log(log, **options)


def test_the_warning_on_kinds_of_event_offers_predict():
    log = MANY.assign(event=np.where(np.arange(60) % 4, "view", "buy"))
    with pytest.warns(rv.DataWarning, match="predict="):
        rv.read_log(log)
    assert not rv.read_log(log, event_columns="event").origin.warnings


@pytest.mark.parametrize(
    ("name", "columns"),
    [("ciao", ["rating"]), ("yelp", ["rating"]), ("amazon_books", ["rating"]), ("kuaivideo", ["is_like", "is_follow"])],
)
def test_a_published_dataset_keeps_its_columns_through_the_cache(name, columns, tmp_path):
    folder = rv.write_standin(name, tmp_path / name)
    first, again = (rv.load(name, folder, cache=tmp_path / "cache") for _ in range(2))
    assert list(first.event_columns) == columns and first.event_columns.notna().all(axis=None)
    pd.testing.assert_frame_equal(first.events, again.events)


def test_movielens_keeps_its_ratings_and_its_users_through_the_cache(tmp_path):
    (folder := tmp_path / "ml").mkdir()
    written(folder, "ratings.dat", "1::10::5::978300760\n1::11::3::978302109\n2::10::4::978301968\n")
    written(folder, "users.dat", "1::F::1::10::48067\n2::M::56::16::70072\n")
    for _ in range(2):
        data = rv.load("movielens", folder, cache=tmp_path / "cache")
        assert list(data.events["rating"]) == [5, 3, 4] and list(data.user_columns["occupation"].cat.categories) == [
            "10",
            "16",
        ]


@pytest.mark.parametrize("stray", ["#DIV/0!", "12 kg", "inf", "7?"])
def test_a_stray_value_does_not_turn_a_column_of_numbers_into_categories(stray):
    log = pd.DataFrame({"user": "u", "item": list("abcdefghij"), "time": range(10), "price": [stray, *"123123123"]})
    with pytest.raises(rv.InputError, match="holds numbers, but also"):
        rv.read_log(log, event_columns=["price"])
    assert rv.read_log(log, event_columns={"price": "category"}).events["price"].nunique() == 4
