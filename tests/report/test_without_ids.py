"""Unless `ids=True`, no file that the kit wrote into the folder holds an id."""

import base64
import re

import pandas as pd
import pytest
from helpers import Fixed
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


def test_errors_warnings_and_own_sections_bring_no_id(marked, tmp_path):
    class Warns(Fixed):
        def fit(self, train, *, seed, validate):
            super().fit(train, seed=seed, validate=validate)
            self.warnings = [f"User {train.user_ids[0]} has odd events."]

    exec(BROKEN, namespace := {"__name__": "__main__"})
    experiment = rv.Experiment(rv.read_log(marked), rv.NextItem(), [Warns({}), namespace["Broken"]()], seeds=[0])
    with pytest.warns(rv.DataWarning, match="Broken"):
        report = experiment.report()
    axes = Figure().subplots()
    axes.bar(marked["item"][:2], [1, 2])
    report.add("Mine", f"Look at {marked['user'][0]}.", marked.head(), axes)
    report.save(folder := tmp_path / "report", ids=True)
    assert len(holding_ids(folder)) > 4
    with pytest.warns(rv.DataWarning, match="left out of 'Mine'"):
        report.save(folder := tmp_path / "sent")
    assert holding_ids(folder) == [] and rv.verify(folder)
    page = (folder / "report.html").read_text()
    assert "KeyError was raised" in page and "User [id] has odd events." in page and "A figure is left out" in page


@pytest.mark.filterwarnings("ignore::receval_nb.DataWarning")
def test_by_default_no_file_of_a_report_or_a_main_table_holds_an_id_or_a_path(marked, tmp_path):
    class Careless(Fixed):
        def fit(self, train, *, seed, validate):
            super().fit(train, seed=seed, validate=validate)
            self.warnings = [f"User {train.user_ids[0]} is missing from /{MARK}/folder/users.csv."]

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
