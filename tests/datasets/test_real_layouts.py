"""Logs in the layouts that people really have. Each is read rightly, or its warning's or refusal's advice works."""

import json
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import evaluate, names, unfiltered, value

import receval_nb as rv

pytestmark = pytest.mark.filterwarnings("error::receval_nb.DataWarning")

# Each user walks round a ring of items, two steps a day. The rows come in no order.
WALK = pd.DataFrame(
    [
        (
            f"u{user}",
            f"i{(user + step) % 20}",
            pd.Timestamp("2021-03-01 08:00") + pd.Timedelta(days=9 * (step // 2) + user, hours=step),
        )
        for user in range(40)
        for step in range(8)
    ],
    columns=["user", "item", "when"],
).sample(frac=1, random_state=0, ignore_index=True)
IDS, WHEN = WALK[["user", "item"]], WALK["when"]
SECONDS = WHEN.dt.as_unit("s").astype("int64")
CLEAN = IDS.assign(timestamp=SECONDS)
DAYS = pd.Timestamp("2021-03-01") + pd.to_timedelta(SECONDS.groupby(WALK["user"]).rank() * 11, "D")


def is_right(data):
    split = unfiltered(holdout="last" if data.parts is None else "given", ties="file", cutoffs=[1]).split(data)
    return len(split.test) == 40 and value(evaluate(split, ["markov"], progress=False), "recall@1") == 1


@pytest.fixture
def saved(tmp_path):
    def saved(content, name="log.csv", **options):
        (path := tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
        text = content.to_csv(**{"index": False, **options}) if isinstance(content, pd.DataFrame) else content
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return path

    return saved


HARMLESS = {
    "a rating and a text": CLEAN.assign(rating=np.arange(320) % 5 + 1, review="Fine, I think"),
    "a date beside the time": CLEAN.assign(date=WHEN.dt.date),
    "milliseconds beside the date": IDS.assign(
        date=WHEN.dt.strftime("%Y%m%d"), hourmin=WHEN.dt.hour * 100, time_ms=SECONDS * 1000
    ),
    "facts about users and items": CLEAN.assign(
        member=IDS["user"] > "u2", release_date="19" + IDS["item"].str[1:].str.zfill(2) + "-01-01"
    ),
    "a duration": CLEAN.assign(play_time=np.arange(320)),
    "hours run together": IDS.assign(time=WHEN.dt.strftime("%Y%m%d%H")),
    "dashes in the clock": IDS.assign(time=WHEN.dt.strftime("%Y-%m-%d %H-%M-%S")),
    "two-digit years": IDS.assign(date=DAYS.dt.strftime("%d/%m/%y")),
}


@pytest.mark.parametrize("form", HARMLESS)
def test_a_clean_file_draws_no_warning(saved, form):
    data = rv.read_log(saved(HARMLESS[form]))
    assert is_right(data) and data.time_unit == "s" and not data.origin.warnings


@pytest.mark.parametrize(
    ("frame", "said", "advice"),
    [
        (
            IDS.assign(date=WHEN.dt.date, event_ts=SECONDS),
            "'event_ts' was not used, but it orders events more finely",
            {"time": "event_ts"},
        ),
        (IDS.assign(created_at="2019-05-05", date=WHEN), "'date' was not used, but it orders", {"time": "date"}),
        (
            IDS.assign(event_date=WHEN.dt.date, time=(23 - WHEN.dt.day // 2) * 10_000 + WHEN.dt.hour),
            "in another order.*date, time of day",
            {"time": ["event_date", "time"]},
        ),
        (IDS.assign(date=WHEN.dt.date, clock=WHEN.dt.time), "'clock' was not used", {"time": ["date", "clock"]}),
        (
            CLEAN.rename(columns={"item": "product_id"}).assign(item_id=np.arange(320) % 3),
            "'product_id'.*other items than 'item_id'",
            {"item": "product_id"},
        ),
        (CLEAN.rename(columns={"item": "sku"}).assign(item_id=np.arange(320)), "'sku'.*other items", {"item": "sku"}),
        (
            pd.concat([CLEAN.assign(bought=1), CLEAN.assign(bought=0, item="i3", timestamp=SECONDS + 1)]),
            "'bought'.*could be a label",
            {"label": "bought"},
        ),
        (
            pd.concat([CLEAN.assign(event="view"), CLEAN.assign(event="remove", item="i3", timestamp=SECONDS + 1)]),
            "'view', 'remove'.*where=",
            {"where": {"event": ["view"]}},
        ),
        (CLEAN.assign(history=np.arange(320)), "histories were built", {"ignore": ["history"]}),
    ],
)
def test_an_ignored_column_that_tells_another_story_is_named_in_the_opening(saved, frame, said, advice):
    with pytest.warns(rv.DataWarning, match=said):
        data = rv.read_log(saved(frame))
    assert "was not used" in repr(data) and "Not used:" in repr(data)
    opening = repr(rv.Report(evaluate(unfiltered(hide_seen=False).split(data), ["popularity"])).finding())
    assert data.origin.warnings[0].fact in opening and data.origin.warnings[0].advice in opening
    assert is_right(rv.read_log(saved(frame), **advice))


@pytest.mark.parametrize(
    ("frame", "said"),
    [
        (pd.concat([CLEAN, CLEAN[:30].assign(user="\\N")]), "may stand for unknown users"),
        (pd.concat([CLEAN, CLEAN.assign(user="0")]), "320 of 640 events.*'0'"),
        (pd.concat([CLEAN, CLEAN[:60].assign(item="NULL")]), "may stand for unknown items"),
        (
            CLEAN.assign(timestamp=SECONDS.where(SECONDS.index > 4, 0)),
            "5 events lie far outside the rest, such as 1970-01-01",
        ),
    ],
)
def test_values_that_are_not_plausible_are_flagged(saved, frame, said):
    with pytest.warns(rv.DataWarning, match=said):
        rv.read_log(saved(frame))


TEXT = CLEAN.to_csv(index=False)


@pytest.mark.parametrize(
    ("content", "said", "advice"),
    [
        (
            IDS.assign(date=DAYS.dt.strftime("%d%m%Y").astype(int)),
            "without separators.*time_format to '%d%m%Y'",
            {"time_format": "%d%m%Y"},
        ),
        (
            IDS.assign(date=DAYS.dt.strftime("%y/%m/%d")),
            "the year could come first.*time_format",
            {"time_format": "%y/%m/%d"},
        ),
        (
            IDS.assign(date=WHEN.dt.strftime("day %j of %Y, %Hh")),
            "or set time_format",
            {"time_format": "day %j of %Y, %Hh"},
        ),
        (TEXT.replace(",", "^"), "set the option sep", {"sep": "^"}),
        (
            TEXT.replace("user,item,timestamp", "a,b,c"),
            "Name it with the option user",
            {"user": "a", "item": "b", "time": "c"},
        ),
        (TEXT.partition("\n")[2], "position from 0", {"user": 0, "item": 1, "time": 2}),
        (CLEAN.sort_values("timestamp")[["user", "item"]], "layout='ordered'", {"layout": "ordered"}),
        (CLEAN.assign(uid="x"), "several columns that could be the user", {"user": "user"}),
    ],
)
def test_following_a_refusal_s_advice_gives_the_right_number(saved, content, said, advice):
    with pytest.raises(rv.InputError, match=f"(?s){said}"):
        rv.read_log(saved(content))
    assert is_right(rv.read_log(saved(content), **advice))


def test_what_has_lost_its_digits_is_refused_until_it_is_exported_again(saved):
    for broken, said in (
        (CLEAN.astype({"timestamp": "float32"}), "32-bit float"),
        (saved(TEXT.replace("i7,", "4.611686018427388e+18,")), "passed through a float"),
    ):
        with pytest.raises(rv.InputError, match=said):
            rv.read_log(broken)
    assert is_right(rv.read_log(CLEAN.astype({"timestamp": "float64"})))


def test_an_encoding_that_was_guessed_is_named_and_can_be_set(saved):
    path = saved(TEXT.replace("u1,", "Юля,").encode("cp1251"))
    assert "encoding" in rv.read_log(path).origin.notes[0] and "Юля" in rv.read_log(path, encoding="cp1251").user_ids


@pytest.mark.parametrize(
    ("written", "utc"),
    [
        ("2021-03-04 05:06:07 UTC+08:00", "2021-03-03 21:06:07"),
        ("Thu Mar 04 2021 05:06:07 GMT+0200", "2021-03-04 03:06:07"),
        ("Thu Mar 04 2021 05:06:07 GMT-0330 (Newfoundland Time)", "2021-03-04 08:36:07"),
        ("2021-03-04 05:06:07 UTC", "2021-03-04 05:06:07"),
        ("2021-03-04 15-06-07", "2021-03-04 15:06:07"),
        ("2021030405", "2021-03-04 05:00:00"),
    ],
)
def test_zones_and_odd_clocks(saved, written, utc):
    assert rv.read_log(saved(f"user,item,time\na,b,{written}\n")).times[0] == pd.Timestamp(utc).timestamp()


def test_one_row_for_each_user_does_not_make_a_table_a_file_of_sequences(saved):
    path = saved("".join(f"{user} {100 + user} {user % 5} {1600000000 + user}\n" for user in range(30)), "u.data")
    with pytest.raises(rv.InputError, match="position from 0; otherwise set layout='sequences'"):
        rv.read_log(path)
    assert len(rv.read_log(path, user=0, item=1, time=3).events) == 30
    assert len(rv.read_log(path, layout="sequences").events) == 90
    assert len(rv.read_log(saved("1 5 6 7\n2 6 7 8\n3 7 8 5\n")).events) == 9


def test_bare_quotes_in_tab_separated_titles_swallow_no_row(saved):
    titles = ['"Open' if row % 7 == 1 else 'Mix 12"' if row % 7 == 4 else "Plain" for row in range(320)]
    lines = ("\t".join(map(str, row)) for row in CLEAN.assign(title=titles).values)
    assert len(rv.read_log(saved("\n".join(lines)), user=0, item=1, time=2).events) == 320


def test_whole_ids_match_whether_or_not_they_passed_through_floats(saved):
    numbered = CLEAN.assign(item=IDS["item"].str[1:].astype(int))
    is_last = SECONDS.groupby(IDS["user"]).transform("max") == SECONDS
    parts = {
        "train": saved(numbered[~is_last], "a.csv"),
        "test": saved(numbered[is_last].astype({"item": float}), "b.csv"),
    }
    assert is_right(rv.read_log(parts))


def test_recbole_s_histories_supply_each_user_s_first_event(saved):
    def rows(*steps):
        lines = (f"{u}\t{' '.join(str(u + n) for n in range(step))}\t{u + step}\n" for u in range(3) for step in steps)
        return "user_id:token\titem_id_list:token_seq\titem_id:token\n" + "".join(lines)

    files = {
        "test": saved(rows(4), "t.inter"),
        "train": saved(rows(1, 2), "a.inter"),
        "validation": saved(rows(3), "v.inter"),
    }
    split = rv.NextItem().split(rv.read_log(files, layout="ordered"))
    assert names(split, split.test.queries.sequences[1]) == ["1", "2", "3", "4"] and len(split.train.items) == 9
    del files["validation"]
    with pytest.raises(rv.InputError, match="does not end with the item of the user's previous row.*ignore="):
        rv.read_log(files, layout="ordered")
    assert len(rv.read_log(files, layout="ordered", ignore=["item_id_list:token_seq"]).events) == 9


def test_lists_of_items_in_a_log_s_cells(saved):
    lists = CLEAN.sort_values("timestamp").groupby("user", as_index=False).agg(list)
    as_json = "".join(json.dumps(row) + "\n" for row in lists.to_dict("records"))
    for given in (lists, saved(lists), saved(lists.to_parquet(), "l.parquet"), saved(as_json, "l.jsonl")):
        assert is_right(rv.read_log(given))
    spaced = lists.assign(item=lists["item"].str.join(" ")).drop(columns="timestamp")
    assert is_right(rv.read_log(rv.columns(spaced, lists=True), layout="ordered"))
    titled = CLEAN.assign(item="Part " + IDS["item"].str[1:])
    assert is_right(rv.read_log(titled)) and len(rv.read_log(titled).item_ids) == 20


def test_parts_patterns_lists_members_and_other_libraries_tables(saved, tmp_path):
    pieces = [saved(CLEAN[n : n + 160], f"out [1]/part-0000{n // 160}.csv") for n in (0, 160)]
    saved("", "out [1]/_SUCCESS"), saved("", "out [1]/part-00002.csv")
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        archive.writestr("a/log.csv", TEXT)
        archive.writestr("a/other.csv", TEXT[:200])
    with pytest.raises(rv.InputError, match="Give the path of one, also inside an archive"):
        rv.read_log(tmp_path / "all.zip")
    WALK.rename(columns={"when": "time"}).to_excel(tmp_path / "log.xlsx", index=False, startrow=2)
    for given in (
        pieces[0].parent,
        pieces[0].parent / "part-*[01].csv",
        pieces,
        tmp_path / "all.zip/a/log.csv",
        pl.from_pandas(CLEAN),
        pa.table(CLEAN),
        tmp_path / "log.xlsx",
    ):
        assert rv.read_log(given).events.values.tolist() == CLEAN.values.tolist()
    assert len(rv.read_log(pieces).origin.sources) == 2
    with pytest.raises(rv.InputError, match="line 3 of part-00001.csv: the item is empty"):
        rv.read_log([pieces[0], saved("user,item,timestamp\na,b,1\na,,2\n", "part-00001.csv")])


def test_a_workbook_with_two_sheets_needs_its_sheet_named(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "two.xlsx") as book:
        CLEAN[:9].to_excel(book, sheet_name="old", index=False)
        CLEAN.to_excel(book, sheet_name="new", index=False)
    with pytest.raises(rv.InputError, match="'old', 'new'. Choose one"):
        rv.read_log(path)
    assert is_right(rv.read_log(rv.columns(path, sheet="new")))


def test_columns_are_named_or_numbered_in_every_table(saved):
    friends, kinds = saved("u1 u2 1\nu2 u3 1\n", "trust.txt"), saved("code;sort\ni1;film\n", "kinds.csv")
    with pytest.raises(rv.InputError, match=r"rv.columns\(file, user=...\), or give its position"):
        rv.read_log(CLEAN, friends=friends)
    data = rv.read_log(
        CLEAN,
        friends=rv.columns(friends, user=0, friend=1),
        categories={"path": kinds, "item": "code", "category": "sort"},
    )
    assert data.friends.values.tolist() == [["u1", "u2"], ["u2", "u3"]] and "film" in data.category_ids
    assert "kinds.csv: read 'code' as the item and 'sort' as the category." in repr(data)


@pytest.mark.parametrize("labels", [("t", "f"), ("1", "-1"), ("TRUE", "FALSE")])
def test_other_spellings_of_labels_and_r_s_row_names(saved, labels):
    text = f'"user" "item" "time" "label"\n"1" "a" "x" 5 {labels[0]}\n"2" "a" "y" 6 {labels[1]}\n'
    assert rv.read_log(saved(text)).events.values.tolist() == [["a", "x", 5, 1], ["a", "y", 6, 0]]


def test_ratings_are_kept_and_filters_show_in_the_table_and_the_methods(saved):
    noise = CLEAN.assign(item="i3", timestamp=SECONDS + 1)
    frame = pd.concat(
        [CLEAN.assign(stars=4.5, kind="buy"), noise.assign(stars=2, kind="buy"), noise.assign(stars=5, kind="ad")]
    )
    titles = pd.DataFrame({"item": [f"i{n}" for n in range(20)], "title": [f"Film {n}" for n in range(20)]})
    data = rv.read_log(saved(frame), min_rating=4, where={"Kind": "buy"}, items=titles)
    assert is_right(data) and data.columns.drop_duplicates().to_dict("records") == [{"kind": "buy", "stars": 4.5}]
    experiment = rv.Experiment(data, rv.NextItem(holdout="last"), ["markov"])
    report = experiment.report()
    assert report.data().blocks[0].frame["events"].tolist()[:3] == [960, 640, 320]
    assert "Only rows whose Kind is buy are kept. Only rows rated 4 or more are kept." in repr(report.methods())
    seen = experiment.inspect("u0")
    assert (seen.targets["title"].item(), seen.models["titles"].item()[0]) == ("Film 7", "Film 7")
    assert experiment.results.top_items(1)["title"].iloc[0] == "Film 7"
    with pytest.raises(rv.InputError, match="No row has 'by' as its kind. Choose among 'buy', 'ad'"):
        rv.read_log(frame, where={"kind": ["by"]})


def test_a_published_file_of_negatives_is_used_as_it_is_and_labelled_as_sampled(saved, tmp_path):
    lines = [f"u{user} " + " ".join(f"i{(user + step) % 20}" for step in (7, 10, 11, 12)) for user in range(40)]
    path = saved("\n".join(lines), "negatives.txt")
    split = rv.NextItem(candidates=path).split(rv.read_log(CLEAN))
    assert names(split, split.test.queries.candidates[0]) == ["i10", "i11", "i12", "i7"]
    report = rv.Report(results := evaluate(split, ["popularity"]))
    assert value(results, "recall@4") == 1 and "sampled Recall@10" in repr(report.finding())
    report.save(tmp_path / "report")
    assert str(tmp_path) not in (tmp_path / "report/results.json").read_text()
    for broken, said in (
        ("\n".join(lines[1:]), "no candidates for 1 user"),
        ("u0 z\n" + "\n".join(lines[1:]), "not in the catalogue"),
    ):
        with pytest.raises(rv.InputError, match=said):
            rv.NextItem(candidates=saved(broken, "negatives.txt")).split(rv.read_log(CLEAN))


def test_items_and_times_that_commas_join_are_lists(tmp_path):
    rows = (
        '0,7,"101,102,103","4.0,5.0,3.0","1600000000,1600000100,1600000200"\n'
        '1,8,"104,101","4.0,4.0","1600000001,1600000101"\n'
    )
    (file := tmp_path / "log.csv").write_text(
        "index,user_id,sequence_item_ids,sequence_ratings,sequence_timestamps\n" + rows
    )
    events = rv.read_log(file, min_rating=4).events
    assert list(events["item"]) == ["101", "102", "104", "101"] and events["timestamp"].iloc[1] == 1600000100


@pytest.mark.parametrize(
    ("lines", "seen"),
    [
        ("1 7 2020-01-31\n2 8 2020-02-01 9\n", "dates.*'2020-01-31'"),
        ("1 7 12:30:00 4\n2 8 13:00:00\n", "clock times"),
        ("1 [7 8 9]\n2 [8 9]\n", "pieces of JSON"),
    ],
)
def test_lines_whose_words_are_no_ids_are_refused(tmp_path, lines, seen):
    (file := tmp_path / "log.txt").write_text(lines)
    with pytest.raises(rv.InputError, match=seen):
        rv.read_log(file)
    with pytest.warns(rv.DataWarning, match=seen):
        assert len(rv.read_log(file, layout="sequences").user_ids) == 2


def test_test_rows_with_histories_of_their_own_name_the_option_that_makes_each_a_query():
    rows = pd.DataFrame(
        {"user": "u", "item": list("abcd"), "timestamp": range(4), "history": ["", "a", "a b", "a b c"]}
    )
    data = rv.read_log({"train": rows[:2], "test": rows[2:]}, ignore=["history"])
    assert "targets='all'" in " ".join(rv.NextItem().split(data).study.origin.warnings)
    assert len(rv.NextItem(targets="all").split(data).test) == 2


def test_rows_can_be_kept_by_their_rating():
    rows = pd.DataFrame({"user": "u", "item": list("abc"), "timestamp": range(3), "rating": [5.0, 3.0, 4.0]})
    assert list(rv.read_log(rows, where={"rating": [4, 5]}).events["item"]) == ["a", "c"]
