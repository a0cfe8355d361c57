"""Third parties' copies of the papers' datasets."""

import pytest
from helpers import evaluate

import receval_nb as rv
from receval_nb.datasets.copies import COPIES, copy_of


@pytest.mark.parametrize(
    ("name", "folder", "events", "users"),
    [
        ("yelp", "yelp_friends", 35_571, 1000),
        ("delicious", "delicious_sessions", 266_190, 1313),
        ("amazon_electronics", "electronics_2018", 507_373, 56_727),
    ],
)
def test_a_known_copy_is_read_named_and_credited(real_data, name, folder, events, users):
    data = rv.load(name, real_data / folder)
    copy = next(each for each in COPIES if each.folder == folder)
    assert (len(data.users), len(set(data.users))) == (events, users)
    assert (data.name, data.origin.credit) == (copy.title, copy.credit)
    assert {source.name: source.md5 for source in data.origin.sources} == copy.files


def test_yelp_s_copy_has_the_reference_counts_and_its_report_names_its_source(real_data):
    split = rv.NextItem(holdout="last", min_item_events=10).split(rv.load("yelp", real_data / "yelp_friends"))
    assert (split.train.n_users, split.train.n_items) == (934, 946)
    said = repr(rv.Report(evaluate(split, ["popularity"])).provenance())
    assert "LBSNDatasets" in said
    assert "receval fetch" not in said


@pytest.mark.parametrize(("name", "option"), [("yelp", {"earliest": 0.1}), ("delicious", {"items": "bookmarks"})])
def test_an_unknown_copy_says_so_and_refuses_the_options_of_the_publisher_s_files(world, tmp_path, name, option):
    world.events[["user", "item", "timestamp"]].to_csv(tmp_path / "events.csv", index=False)
    world.friends.to_csv(tmp_path / "friends.csv", index=False)
    data = rv.load(name, tmp_path)
    assert data.name.endswith("a prepared copy")
    assert len(data.friends) == len(world.friends)
    assert copy_of(data.origin.sources) is None
    assert "receval fetch" not in repr(rv.Experiment(data, rv.NextItem(), ["popularity"]).report().provenance())
    with pytest.raises(rv.InputError, match="prepared copy"):
        rv.load(name, tmp_path, **option)
