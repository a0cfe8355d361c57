"""A number for `test_from`, `test_until` or `gap` means what it does in the user's file."""

import numpy as np
import pandas as pd
import pytest
from helpers import unfiltered

import receval_nb as rv
from receval_nb.datasets.standins import write_standin
from receval_nb.protocols.time_periods import period_protocols

START = 1_600_041_600  # 2020-09-14, at midnight
HOUR = 3600
#: One event in each of 200 hours.
HOURS = np.arange(200)
SECONDS = START + HOUR * HOURS
#: Each form gives the file's number for an hour, the length of an hour, and the options that read it.
FORMS = {
    "whole seconds in milliseconds": (lambda hour: (START + HOUR * hour) * 10**3, HOUR * 10**3, {}),
    "whole seconds in microseconds": (lambda hour: (START + HOUR * hour) * 10**6, HOUR * 10**6, {}),
    "whole milliseconds in nanoseconds": (lambda hour: (START + HOUR * hour) * 10**9 + 10**6, HOUR * 10**9, {}),
    "seconds with a fraction": (lambda hour: START + HOUR * hour + 0.123, HOUR, {}),
    "a spreadsheet's days": (lambda hour: 44_088 + hour / 24, 1 / 24, {"time_unit": "excel"}),
}


def read(times, **options):
    return rv.read_log(pd.DataFrame({"user": HOURS % 5, "item": HOURS % 7, "time": times}), **options)


def part_sizes(data, **options):
    """Return the numbers of events that are kept, that the final model trains on, and that are tested."""
    split = unfiltered(hide_seen=False, **options).split(data)
    return len(split.data.times), len(split.train.times), len(split.test)


@pytest.mark.parametrize("form", FORMS)
def test_numbers_are_in_the_unit_of_the_file(form):
    """Hours 0 to 179 stay, 150 to 179 are tested, and 140 to 149 are the gap."""
    at, hour, options = FORMS[form]
    data = read(at(HOURS), **options)
    assert part_sizes(data, test_from=at(150), test_until=at(180), gap=10 * hour) == (180, 140, 30)


def test_a_gap_in_milliseconds_is_the_same_split_as_its_duration():
    data = read(SECONDS * 1000)
    assert unfiltered(gap=7_200_000).split(data).fingerprint == unfiltered(gap="2h").split(data).fingerprint


def test_the_unit_of_the_file_is_no_part_of_the_fingerprint():
    in_seconds, in_milliseconds = (unfiltered(holdout="time").split(read(SECONDS * each)) for each in (1, 1000))
    assert in_seconds.fingerprint == in_milliseconds.fingerprint


@pytest.mark.parametrize(("pattern", "options"), [("%Y%m%d%H", {}), ("%d%m%Y%H", {"time_format": "%d%m%Y%H"})])
def test_a_date_in_digits_is_read_as_the_file_writes_it(pattern, options):
    digits = pd.to_datetime(SECONDS, unit="s").strftime(pattern).astype("int64")
    data = read(digits, **options)
    cuts = {"test_from": digits[150], "test_until": digits[180]}
    assert part_sizes(data, **cuts) == (180, 150, 30)
    with pytest.raises(rv.InputError, match="no unit"):
        part_sizes(data, **cuts, gap=10)
    assert part_sizes(data, **cuts, gap="10h") == (180, 140, 30)
    with pytest.raises(rv.InputError, match="no date"):
        part_sizes(data, test_until=9_999_999_999)


def test_an_order_with_fractions_is_cut_at_its_own_values():
    data = read(HOURS / 4)
    assert part_sizes(data, test_from=37.5, test_until=45) == (180, 150, 30)
    assert [each.test_from for each in period_protocols(unfiltered(holdout="time"), data, 2)] == [40, 45]
    with pytest.raises(rv.InputError, match="whole numbers"):
        part_sizes(data, test_from=37.5, gap=2.5)
    assert part_sizes(read(HOURS), test_from=150, gap=10) == (200, 140, 50)


def test_friendships_are_dated_on_the_same_order_as_the_events():
    friends = pd.DataFrame({"user": [0, 1], "friend": [1, 2], "time": [10.25, 49.5]})
    split = unfiltered(test_from=37.5).split(read(HOURS / 4, friends=friends))
    assert split.data.friends["user"].tolist() == ["0"]


@pytest.mark.parametrize(("written", "given"), [(1, 1000), (1000, 1)])
def test_a_time_in_another_unit_is_refused(written, given):
    data = read(SECONDS * written)
    with pytest.raises(rv.InputError, match="when read in"):
        part_sizes(data, test_until=SECONDS[180] * given)
    assert part_sizes(data, test_until="2020-09-21 12:00")[0] == 180


def test_a_bare_gap_on_precise_dates_says_which_unit_it_took():
    data = read(pd.to_datetime(SECONDS * 1000 + 1, unit="ms"))
    with pytest.warns(rv.DataWarning, match="milliseconds"):
        part_sizes(data, gap=1800)


def test_the_unit_of_a_published_file_survives_the_cache(tmp_path):
    folder = write_standin("delicious", tmp_path / "delicious")
    written = pd.read_csv(folder / "user_taggedbookmarks-timestamps.dat", sep="\t")
    written = written.drop_duplicates(["userID", "tagID", "timestamp"])["timestamp"]
    until = int(written.median())
    for _ in ("read from the files", "read from the cache"):
        data = rv.load("delicious", folder, cache=tmp_path / "cache")
        assert part_sizes(data, test_until=until, filter_on="all")[0] == (written < until).sum()
