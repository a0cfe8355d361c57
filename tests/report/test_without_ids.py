"""Unless `ids=True`, no file that the kit wrote into the folder holds an id."""

import base64
import re

import numpy as np
import pandas as pd
import pytest
from helpers import Fixed, evaluate
from matplotlib.figure import Figure

import receval_nb as rv
from receval_nb.report.anonymise import scrub

MARK = "SECRET"
BROKEN = """
class Broken:
    def fit(self, train, *, seed, validate):
        raise KeyError(f"no vector for:{train.item_ids[0]}")

    def score(self, queries):
        pass
"""


@pytest.fixture(scope="module")
def marked(world):
    return world.events.assign(**{role: f"{MARK}{role}" + world.events[role].astype(str) for role in ("user", "item")})


def holding_ids(folder):
    def text_of(path):
        if path.suffix == ".parquet":
            return pd.read_parquet(path).to_csv()
        text = path.read_bytes().decode(errors="replace")
        inside = re.findall(r"data:text/\w+;base64,([\w+/=]+)", text)
        return text + "".join(base64.b64decode(each).decode() for each in inside)

    return [path.relative_to(folder) for path in folder.rglob("*") if path.is_file() and MARK in text_of(path)]


@pytest.fixture(scope="module")
def results(marked):
    return evaluate(rv.NextItem().split(rv.read_log(marked)), ["popularity", "markov"])


def bars(labels):
    axes = Figure().subplots()
    axes.bar(labels, range(len(labels)))
    return axes


def labelled(results, label, name=None):
    return pd.Series(np.resize([label, "rest"], len(results.user_ids)), index=results.user_ids, name=name)


PLACES = {
    "title": (lambda report, user: report.add(f"Why {user} fails", "A sentence."), "section 'Why"),
    "text": (lambda report, user: report.add("Mine", f"Look at user:{user}'s list."), "section 'Mine'"),
    "caption": (lambda report, user: report.add("Mine", (bars(["a"]), f"Of {user}")), "section 'Mine'"),
    "figure": (lambda report, user: report.add("Mine", bars([user])), "section 'Mine'"),
    "cell": (lambda report, user: report.add("Mine", pd.DataFrame({"who": ["x"] * 300 + [user]})), "section 'Mine'"),
    "index": (lambda report, user: report.add("Mine", pd.Series({user: 1})), "section 'Mine'"),
    "label": (lambda report, user: report.slices({"kind": labelled(report.results, user)}), "grouping 'kind'"),
    "grouping": (lambda report, user: report.slices({user: labelled(report.results, "a")}), "grouping"),
    "own label": (lambda report, user: report.slices(labelled(report.results, user, "kind")), "section 'By kind'"),
    "departure": (lambda report, user: report.departures(f"We removed {user}."), "departures"),
}


@pytest.mark.parametrize("place", PLACES)
def test_a_user_s_id_in_what_was_added_refuses_the_save_and_says_where(results, marked, place, tmp_path):
    change, where = PLACES[place]
    untested = min(set(marked["user"]) - set(results.user_ids))
    change(report := rv.Report(results), untested)
    with pytest.raises(rv.InputError, match=f"{where}.*{untested}.*ids=True"):
        report.save(tmp_path / "sent")
    assert not (tmp_path / "sent").exists()


def test_an_id_is_kept_on_request_and_refuses_to_be_drawn_again_without_ids(results, tmp_path):
    report = rv.Report(results, title=f"All about {results.user_ids[0]}")
    report.add("Mine", pd.DataFrame({"who": results.user_ids[:2]}))
    report.save(tmp_path / "kept", ids=True)
    assert len(holding_ids(tmp_path / "kept")) > 4
    with pytest.raises(rv.InputError, match="the title.*section 'Mine'"):
        rv.report.reopen(tmp_path / "kept").save(tmp_path / "sent")


def test_a_model_s_warning_may_quote_no_user(marked, tmp_path):
    class Warns(Fixed):
        def fit(self, train, *, seed, validate):
            super().fit(train, seed=seed, validate=validate)
            self.warnings = [f"User {train.user_ids[0]} has odd events."]

    with pytest.raises(rv.InputError, match="warning of the model 'Warns'"):
        rv.Experiment(rv.read_log(marked), rv.NextItem(), [Warns({})]).report().save(tmp_path)


def test_prose_is_saved_as_written_where_items_and_users_are_words(world, tmp_path):
    words = {0: "design", 1: "web", 2: "tools"}
    events = world.events.astype({"user": object, "item": object})
    events = events.assign(item=events["item"].replace(words), user=events["user"].replace({0: "test", 1: "the"}))
    report = rv.Experiment(rv.read_log(events), rv.NextItem(), ["popularity"]).report()
    report.add("Our design", text := "The design of the test favours web tools, by 17 events.", bars(["web", "tools"]))
    report.save(tmp_path)
    assert text in (tmp_path / "report.html").read_text()
    assert (tmp_path / "figures/own_1_our_design_2.png").exists()

    for content in ("It fails for user 17.", pd.DataFrame({"user_id": [17.0, None]})):
        report.add("Our design", content)
        with pytest.raises(rv.InputError, match="'17'"):
            report.save(tmp_path)


@pytest.mark.filterwarnings("ignore::receval_nb.DataWarning")
def test_by_default_no_file_of_a_report_or_a_main_table_holds_an_id_or_a_path(marked, tmp_path):
    class Careless(Fixed):
        def fit(self, train, *, seed, validate):
            super().fit(train, seed=seed, validate=validate)
            self.warnings = [f"A user is missing from /{MARK}/folder/users.csv."]

    exec(BROKEN, namespace := {"__name__": "__main__"})
    (path := tmp_path / MARK / "log.csv").parent.mkdir()
    marked.to_csv(path, index=False)
    searched = {"model": "recent_popularity", "search": {"half_life": [0.1, f"/{MARK}/a/b"]}}
    models = ["markov", Careless({}), namespace["Broken"](), searched]
    checks = {"trials": 2, "periods": 2, "placebos": ["markov"]}
    experiment = rv.Experiment(rv.read_log(path), rv.NextItem(), models, focus="markov", **checks)
    report = experiment.report()
    report.add(experiment.inspect())
    report.slices({"parity": pd.Series({user: len(user) % 2 for user in marked["user"]})})
    report.save(tmp_path / "out/one")
    rv.across({"A": experiment}).save(tmp_path / "out/paper")

    assert holding_ids(tmp_path / "out") == [] and rv.verify(tmp_path / "out/one")
    assert "KeyError was raised" in (tmp_path / "out/one/report.html").read_text()
    again = rv.report.reopen(tmp_path / "out/one").periods().blocks[0].frame
    assert again[["users", "difference"]].equals(report.periods().blocks[0].frame[["users", "difference"]])


@pytest.mark.parametrize(
    ("text", "scrubbed"),
    [
        ("No such file: '/srv/Some Name/x.npy'", "No such file: 'path/to/x.npy'"),
        (r"C:\Users\Ann O'Neil Smith\data\x.npy is absent", "path/to/x.npy is absent"),
        ("/srv/a/x.npy has 3/4 of the rows", "path/to/x.npy has 3/4 of the rows"),
        ("Copy /srv/a/x.npy to /srv/b/y.npy", "Copy path/to/x.npy to path/to/y.npy"),
    ],
)
def test_a_path_with_spaces_keeps_only_its_file_s_name(text, scrubbed):
    assert scrub(text) == scrubbed
