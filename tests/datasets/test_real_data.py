"""Checks on public data. The expected values come from an independent script and from the publishers."""

import pandas as pd
import pytest
from helpers import evaluate

import receval_nb as rv

# users, items, events; then Recall, NDCG and MRR at 10 for popularity and for markov
REFERENCE = {
    "ciao": (5867, 10712, 142894, 0.061190, 0.031879, 0.023054, 0.048321, 0.025743, 0.018880),
    "ciao_small": (814, 974, 10236, 0.060811, 0.037608, 0.030495, 0.069287, 0.040737, 0.032226),
    "beauty/Beauty.txt": (22363, 12101, 198502, 0.011470, 0.005438, 0.003588, 0.066770, 0.043930, 0.036901),
    "beauty_timestamps": (22363, 12101, 198502, 0.015606, 0.007481, 0.005042, 0.053600, 0.032347, 0.025802),
    "yelp_2019": (30431, 20033, 316354, 0.010088, 0.005272, 0.003821, 0.027998, 0.016144, 0.012555),
}


@pytest.mark.parametrize("name", REFERENCE)
def test_reference_values_to_six_decimals(real_data, name):
    data = rv.load("ciao", real_data / name) if "ciao" in name else rv.read_log(real_data / name)
    split = rv.NextItem(holdout="last", ties="file", repeats="spare", cutoffs=[10]).split(data)
    size, scores = split.study.origin.steps[-1], evaluate(split, ["popularity", "markov"]).summary()["value"]
    assert (size.users, size.items, size.events, *scores) == pytest.approx(REFERENCE[name], abs=5.01e-7, rel=0)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("ciao", (5843, 0.061270, 0.031839, 0.022977, 0.048348, 0.025678, 0.018787)),
        ("yelp_2019", (28404, 0.010139, 0.005219, 0.003736, 0.021711, 0.011900, 0.008921)),
    ],
)
def test_reference_values_without_repeats(real_data, name, expected):
    data = rv.load("ciao", real_data / name) if name == "ciao" else rv.read_log(real_data / name)
    split = rv.NextItem(holdout="last", ties="file", cutoffs=[10]).split(data)
    scores = evaluate(split, ["popularity", "markov"]).summary()["value"]
    assert (len(split.test), *scores) == pytest.approx(expected, abs=5.01e-7, rel=0)


def test_ciao_gets_the_graph_of_its_own_release(real_data):
    for path, rows, links in (
        ("ciao", 284_086, 111_781),
        ("ciao/rating_with_timestamp.mat", 284_086, 111_781),
        ("ciao_small", 36_065, 57_544),
    ):
        data = rv.load("ciao", real_data / path)
        assert (len(data.events), len(data.friends), data.origin.warnings) == (rows, links, ())
    with pytest.warns(rv.DataWarning, match="no better than its shuffle"):
        rv.load("ciao", real_data / "ciao", graph="trust.mat")


def test_ciao_without_times_is_refused(real_data):
    with pytest.raises(rv.InputError, match="5 columns.*Without times"):
        rv.load("ciao", real_data / "ciao_no_timestamps")


def test_delicious(real_data):
    folder = real_data / "delicious_sessions"
    data = rv.read_log(folder / "events.csv", friends=folder / "friends.csv")
    assert (len(data.events), len(data.user_ids), len(data.friends), data.time_unit) == (266_190, 1313, 9130, "step")
    contacts = real_data / "delicious_contacts/user_contacts-timestamps.dat"
    everyone = pd.read_csv(contacts, sep="\t").rename(columns={"contactID": "item"})
    assert len(rv.read_log(everyone, friends=contacts).friends.dropna()) == 15_328
    with pytest.raises(rv.InputError, match="user_taggedbookmarks-timestamps.dat was not found"):
        rv.load("delicious", contacts.parent)


def test_beauty_as_clicks_has_the_rows_of_the_electronics_recipe(real_data):
    data = rv.read_log(real_data / "beauty/Beauty.txt", categories=real_data / "beauty/Beauty_item2attributes.json")
    split = rv.Click().split(data)
    assert len(split.test) == 2 * 22_363
    assert len(split.train.rows) + len(split.validation) == 2 * (198_502 - 2 * 22_363)
    assert "" not in data.category_ids


def test_amazon_samples(real_data):
    folder = real_data / "amazon_formats"
    old = rv.load("amazon_electronics", folder / "2014")
    assert old.events.iloc[0].tolist()[1:] == ["0132793040", 1365811200, 5.0] and old.categories is None
    with pytest.raises(rv.InputError, match="gives a category to none"):
        rv.load("amazon_electronics", folder / "2014", metadata=folder / "2014/meta_Amazon_Instant_Video.json.gz")
    cards = rv.load("amazon_electronics", folder / "2018")
    assert len(cards.events) == 2972 and "Gift Cards" in cards.category_ids
    new = rv.load("amazon_electronics", folder / "2023", metadata=folder / "2023/meta_Gift_Cards.jsonl.gz")
    assert new.events.iloc[2].tolist()[1:] == ["B005S28ZES", 1535939929239, 5.0] and new.categories is not None


def test_the_2014_metadata_is_read_as_python_literals(real_data, tmp_path):
    (tmp_path / "ratings_Video.csv").write_text("A1,B000GFDAUG,5.0,1365811200\n")
    data = rv.load(
        "amazon_books", tmp_path, metadata=real_data / "amazon_formats/2014/meta_Amazon_Instant_Video.json.gz"
    )
    assert list(data.category_ids) == ["Amazon Instant Video"]


def test_common_tags_do_not_hide_that_the_delicious_graph_is_real(real_data):
    folder = real_data / "delicious_sessions"
    audit = (
        rv.NextItem(holdout="last").split(rv.read_log(folder / "events.csv", friends=folder / "friends.csv")).audit()
    )
    assert audit.set_index("check").loc["a graph no better than its shuffle", "status"] == "clear"


def test_on_beauty_one_epoch_is_under_the_published_score(real_data):
    pytest.importorskip("torch")
    data = rv.read_log(real_data / "beauty/Beauty.txt")
    models = ["sequential_rules", "markov", {"model": "sasrec", "name": "brief", "epochs": 1, "weight_decay": 0.1}]
    experiment = rv.Experiment(data, rv.NextItem.like("s3rec"), models, seeds=[0], focus="sequential_rules")
    answers = experiment.report().checklist().set_index("question")
    assert answers.loc["Are the rivals strong?", "status"] == "concern"
    assert "published" in answers.loc["Are the rivals strong?", "answer"]
