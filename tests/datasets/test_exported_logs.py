"""Logs as shops and analytics tools export them. Each warning's advice is followed."""

import gzip

import numpy as np
import pandas as pd
import pytest

import receval_nb as rv

pytestmark = pytest.mark.filterwarnings("error::receval_nb.DataWarning")

ROWS = np.arange(240)
#: 20 users with 12 events each, a minute apart.
LOG = pd.DataFrame({"user": ROWS // 12, "item": [f"i{row % 23}" for row in ROWS], "time": 1_600_000_000 + 60 * ROWS})


def test_a_filter_on_a_column_with_blanks_says_so(tmp_path):
    """Each order has three rows, and its state on the first. Every fourth of the 80 orders was returned."""
    states = np.where(ROWS % 3 > 0, "", np.where(ROWS // 3 % 4 == 0, "returned", "sent"))
    LOG.assign(State=states).to_csv(file := tmp_path / "orders.csv", index=False)
    where = {"State": ["sent"]}
    with pytest.warns(rv.DataWarning, match="blank in 160 of 240"):
        data = rv.read_log(file, where=where)
    assert [warning.question for warning in data.origin.warnings] == ["data"]

    frame = pd.read_csv(file, dtype=str)
    frame["State"] = frame["State"].ffill()
    assert len(rv.read_log(frame, where=where).events) == 180
    assert len(rv.read_log(file, where=where, ignore=["State"]).events) == 60
    assert len(rv.read_log(file, where={"State": ["sent", ""]}).events) == 220


@pytest.mark.parametrize("name", ["ga_session_id", "webSessionUUID", "Shop Visit", "gasessionid", "session_id_hash"])
def test_a_session_is_recognised_by_the_words_of_its_name(name):
    frame = LOG.assign(**{name: ROWS // 4})
    with pytest.warns(rv.DataWarning, match="like a session"):
        rv.read_log(frame)
    assert len(rv.read_log(frame, session=name).session_ids) == 60
    assert rv.read_log(frame, ignore=[name]).sessions is None


@pytest.mark.parametrize("name", ["session_length", "position_in_session", "possession", "transaction_id"])
def test_a_name_that_only_resembles_a_session_draws_no_warning(name):
    assert not rv.read_log(LOG.assign(**{name: ROWS // 4})).origin.warnings


@pytest.mark.parametrize("name", ["ga_event_name", "userAction", "event_type_id"])
def test_a_kind_of_event_is_recognised_by_the_words_of_its_name(name):
    frame = LOG.assign(**{name: np.where(ROWS % 4, "view", "buy")})
    with pytest.warns(rv.DataWarning, match="every kind"):
        rv.read_log(frame)
    assert len(rv.read_log(frame, where={name: ["buy"]}).events) == 60


@pytest.mark.parametrize("placeholder", ["(not set)", "(none)", "<UNK>", "unknown_item", "NotAvailable", "--", "NaN"])
def test_a_placeholder_is_recognised_by_its_words(placeholder):
    frame = LOG.assign(item=LOG["item"].mask(ROWS % 4 == 0, placeholder))
    with pytest.warns(rv.DataWarning, match="60 of 240 events"):
        rv.read_log(frame)
    assert len(rv.read_log(frame[frame["item"] != placeholder]).events) == 180


def test_a_popular_item_with_such_a_word_in_its_name_is_no_placeholder():
    assert not rv.read_log(LOG.assign(item=LOG["item"].mask(ROWS % 4 == 0, "The Unknown Soldier"))).origin.warnings


@pytest.mark.parametrize("copies", [1, 10])
def test_stray_times_are_counted_on_both_sides(copies):
    strays = np.repeat([-2_000_000_000, 86_400, 2_100_000_000], copies)
    frame = LOG.assign(time=[*strays, *LOG["time"][len(strays) :]])
    with pytest.warns(rv.DataWarning, match=f"of {3 * copies} events.*1906.*1970.*2036"):
        rv.read_log(frame)
    assert not rv.read_log(frame[len(strays) :]).origin.warnings


def test_a_slow_start_is_no_stray_time():
    """Ten years of events, and one from three years before them."""
    times = 1_200_000_000 + ROWS * 15 * 86_400
    assert not rv.read_log(LOG.assign(time=[1_100_000_000, *times[1:]])).origin.warnings


LITERALS = [
    "{u'user': u'an\\xe9', u'item': 9007199254740993, u'date': u'2020-01-02', u'gift': False}",
    "{'user': \"o'neil\", 'item': '007', 'date': '2020-01-03', 'note': None, 'text': u'\\ud83d\\ude00'}",
]


@pytest.mark.parametrize("text", ["\n".join(LITERALS), f"[{', '.join(LITERALS)}]"], ids=["lines", "a list"])
def test_records_are_read_as_python_prints_them(tmp_path, text):
    (file := tmp_path / "reviews.json.gz").write_bytes(gzip.compress(text.encode()))
    rows = rv.read_log(file, ignore=["gift"]).events.to_numpy().tolist()
    assert rows == [["ané", "9007199254740993", 1_577_923_200], ["o'neil", "007", 1_578_009_600]]


@pytest.mark.parametrize(
    ("ending", "advice"), [("{'user': 'x', 'date': datetime.date(2020, 1, 4)}\n", "remove it"), ("{'user': 'x", "cut")]
)
def test_only_a_file_that_ends_within_a_record_is_said_to_be_cut_short(tmp_path, ending, advice):
    (file := tmp_path / "reviews.json").write_text("\n".join([*LITERALS, ending]))
    with pytest.raises(rv.InputError, match=f"line 3.*Python.*{advice}"):
        rv.read_log(file)
