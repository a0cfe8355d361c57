import bz2
import gzip
import json
import lzma
import unicodedata
import zipfile

import numpy as np
import pandas as pd
import pytest

import receval_nb as rv
from receval_nb.io import sources

CLEAN = "user,item,timestamp\nzoë,007,1548892800\nzoë,7,1549065600\nb,NA,1550102400\n"
EXPECTED = [["zoë", "007", 1548892800], ["zoë", "7", 1549065600], ["b", "NA", 1550102400]]
RECORDS = [dict(zip(("user", "item", "timestamp"), row, strict=True)) for row in EXPECTED]


def dated(*times):
    return "user;item;time\n" + "".join(
        f"{user};{item};{time}\n" for (user, item, _), time in zip(EXPECTED, times, strict=True)
    )


@pytest.fixture
def read(tmp_path):
    def read(content, name="log.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return rv.read_log(tmp_path / name, **options)

    return read


SAME = {
    "clean": CLEAN,
    **{f"separator {s!r}": CLEAN.replace(",", s) for s in (";", "\t", "|", " ", ", ", "::")},
    **{f"line end {s!r}": CLEAN.replace("\n", s) for s in ("\r\n", "\r", "\n\n", ",\n", "\n,,\n  \n")},
    **{name: CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")},
    **{codec.__name__: codec.compress(CLEAN.encode()) for codec in (gzip, bz2, lzma)},
    "header": CLEAN.replace("user,item,timestamp", " User ID ,Product_Id,DATE"),
    "title": "Export of user and item data\n\nsep=,\n" + CLEAN,
    "joined files": CLEAN.replace("b,NA", "user,item,timestamp\nb,NA"),
    "recbole": CLEAN.replace("user,item,timestamp", "user_id:token,item_id:token,timestamp:float").replace(",", "\t"),
    "quoted text": CLEAN.replace("stamp", "stamp,review").replace("00\n", '00,"a, b,\n""c"", d, e"\n'),
    "bare quote": CLEAN.replace("stamp", "stamp,title").replace("00\n", '00,"Weird\n').replace(",", "\t"),
    "json lines": "\n".join(map(json.dumps, RECORDS)),
    "json list": json.dumps(RECORDS, indent=1),
    "parquet": pd.DataFrame(RECORDS).to_parquet(),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "milliseconds": CLEAN.replace("00\n", "00000\n"),
    "decimal comma": dated("1548892800,0", "1549065600,0", "1550102400,0"),
    "iso": dated("2019-01-31", "2019-02-02T01:00:00+01:00", "2019-02-14 00:00:00Z"),
    "day first": dated("31.01.2019", "02.02.2019", "14/02/19 00:00"),
    "month first": dated("1/31/2019", "2/2/2019 12:00 AM", "2/14/2019"),
    "month names": dated("31 Jan 2019", "February 2, 2019", "14-Feb-19"),
    "compact": dated(20190131, 20190202, 20190214),
}


@pytest.mark.parametrize("form", SAME)
def test_every_usual_form_reads_like_the_clean_file(read, form):
    data = read(SAME[form])
    assert data.events.values.tolist() == EXPECTED and data.time_unit == "s"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("user,item,timestamp\n", "no rows"),
        (CLEAN.replace("item", "thing"), "no item column.*option item"),
        (CLEAN.replace("timestamp", "stars"), "no time column.*layout='ordered'"),
        ("user,user_id,item,time\na,b,c,1", "several columns that could be the user"),
        (CLEAN.replace("zoë,7", "\nzoë,"), "line 4: the item is empty"),
        (CLEAN + "c,d\n", "line 5: the time is empty"),
        (CLEAN + "c,d,4,5\n", "line 5: there are more than 3 fields"),
        (CLEAN + "c,d,4,5,6\n", "line 5"),
        (CLEAN.replace("007", '"007'), "quote is not closed"),
        (CLEAN.replace(",007", ',"007').replace(",NA", ',"NA'), "line 2: a quote is not closed"),
        (CLEAN.replace("007", "9.78031E+12"), "rounded by a spreadsheet"),
        ("user;item;time\na;17;1\na;18,308;2", "line 3: the item id has a thousands separator"),
        (CLEAN.replace("007", "#N/A"), "line 2: the item is a spreadsheet's error"),
        (dated(*["1.54889E+09"] * 3), "rounded by a spreadsheet"),
        (dated(1548892800, 1549065600, 1550102400000), "line 4: most times are in 's'"),
        (dated("01/02/2019", "03/02/2019", "05/02/2019"), "day or the month could come first.*date_order"),
        (dated("31/01/2019", "01/31/2019", "05/02/2019"), "line 3: dates are read with the day first"),
        (dated("2019-01-31", "2019-02-30", "2019-02-14"), "line 3: the time is not a whole, valid date"),
        (dated("2019-01-31", "today", "10:30"), "lines 3, 4: the time is not a whole"),
        (dated("1,234", "999", "2,345"), "decimals or thousands"),
        ('{"user": "a", "item": "b", "time": 1}\n{"user": ', "line 2: not a JSON object"),
        ('{"user": ["b", "c"], "item": "a", "time": 1}', "the user is a list"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "damaged or incomplete"),
        (bytes(range(256)), "not a text file"),
        (b"PK\x03\x04 a workbook", "Save the sheet as CSV"),
        ("user,item,time,label\na,b,1,4", "label is not 0 or 1"),
        ("1\t5\t4\t881250949\n1\t6\t3\t881250950\n", "position from 0"),
    ],
)
def test_bad_files_are_refused_with_their_cause(read, content, cause):
    with pytest.raises(rv.InputError, match=f"(?s){cause}"):
        read(content)


def test_options_settle_what_the_file_cannot(read):
    text = dated(*["01/02/1970"] * 3)
    assert [read(text, date_order=order).times[0] // 86400 for order in ("day_first", "month_first")] == [31, 1]
    assert read(dated(43496, 43498, 43510), time_unit="excel").events.values.tolist() == EXPECTED
    assert read(CLEAN.partition("\n")[2], user=0, item=1, time=2).events.values.tolist() == EXPECTED
    assert read(CLEAN, user=0, item=1, time=2).events.values.tolist() == EXPECTED
    renamed = CLEAN.replace("user,item,timestamp", "who,what,when")
    assert read(renamed, user="who", item="What", time="when").events.values.tolist() == EXPECTED


def test_ids_that_passed_through_floats_are_whole_again(read):
    assert read("user,item,time\n1.0,17.0,1\n").events.values.tolist() == [["1", "17", 1]]


def test_fractions_of_a_second_keep_their_order(read):
    data = read(dated("1548892800.25", "1548892800.5", "1548892800"))
    assert data.time_unit == "ms" and (data.times - 1548892800000).tolist() == [250, 500, 0]


def test_frames_keep_long_ids_and_any_datetime_resolution():
    for unit in ("s", "us", "ns"):
        when = pd.to_datetime(["2019-01-31 01:00+01:00"]).as_unit(unit)
        frame = pd.DataFrame({"user": [9007199254740993], "item": [7.0], "time": when})
        assert rv.read_log(frame).events.values.tolist() == [["9007199254740993", "7", 1548892800]]
    with pytest.raises(rv.InputError, match="row 0: the item is empty"):
        rv.read_log(frame.assign(item=np.nan))
    with pytest.raises(rv.InputError, match="too large to be exact"):
        rv.read_log(frame.assign(item=2.0**60))


@pytest.mark.parametrize("content", ["1 5 007 9\n2 9 5\n", "1 5\n1 007\n1 9\n2 9\n2 5\n"])
def test_sequence_files_are_recognised(read, content):
    expected = [["1", "5", 0], ["1", "007", 1], ["1", "9", 2], ["2", "9", 0], ["2", "5", 1]]
    assert read(content, name="Beauty.txt").events.values.tolist() == expected


def test_a_log_without_times_cannot_be_split_by_time(read):
    with pytest.raises(rv.InputError, match="needs times"):
        rv.NextItem(holdout="time", min_user_events=1, min_item_events=1).split(
            read("user,item\na,x\na,y", layout="ordered")
        )


def test_friends_and_categories(read, tmp_path):
    (tmp_path / "friends.net").write_text("source_id:token\ttarget_id:token\nb\tzoë\nb\tstranger\n", encoding="utf-8")
    (tmp_path / "kinds.json").write_text('{"007": ["film", "spy"], "7": "number"}')
    data = read(CLEAN, friends=tmp_path / "friends.net", categories=tmp_path / "kinds.json")
    assert data.friends.values.tolist() == [["b", "zoë"], ["b", "stranger"]]
    assert list(data.category_ids[data.categories]) == ["spy", "number", ""]
    assert "1 of 2 friend links" in data.origin.notes[0]
    with pytest.raises(rv.InputError, match="same ids"):
        read(CLEAN, friends=pd.DataFrame({"user": ["x"], "friend": ["y"]}))


def test_a_graph_of_other_users_draws_a_warning(world, data):
    assert not data.origin.warnings
    with pytest.warns(rv.DataWarning, match="no better than its shuffle"):
        rv.read_log(world.events, friends=(world.friends + 1) % world.n_users)


def test_an_archive_with_one_log_is_read_and_one_with_two_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "log.zip", "w") as archive:
        archive.writestr("../a/log.csv", CLEAN)
        archive.writestr("__MACOSX/a/._log.csv", "junk")
    assert rv.read_log(tmp_path / "log.zip").events.values.tolist() == EXPECTED
    with zipfile.ZipFile(tmp_path / "log.zip", "a") as archive:
        archive.writestr("other.csv", CLEAN + "c,d,1550102400")
    with pytest.raises(rv.InputError, match="several files"):
        rv.read_log(tmp_path / "log.zip")


def test_limits_on_line_length_and_expansion(read, tmp_path):
    with pytest.raises(rv.InputError, match="line longer than 32 MiB"):
        read(b"x" * (sources.MAX_LINE_BYTES + 1))
    flood = b"a,b,1\n" * (sources.EXPANSION_ALLOWED_BYTES // 4)
    with pytest.raises(rv.InputError, match="expands to more than 500 times"):
        read(gzip.compress(flood))
    with zipfile.ZipFile(tmp_path / "log.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("log.csv", flood)
    with pytest.raises(rv.InputError, match="expands to more than 500 times"):
        rv.read_log(tmp_path / "log.zip")


def test_long_runs_of_one_id_are_read_like_any_other_rows():
    users = [f"u{row // 9 % 70}" for row in range(1500)]
    frame = pd.DataFrame({"user": users, "item": range(1500), "timestamp": range(1500)})
    assert rv.read_log(frame).events["user"].tolist() == users
    frame.loc[1200, "user"] = None
    with pytest.raises(rv.InputError, match="row 1200: the user is empty"):
        rv.read_log(frame)
