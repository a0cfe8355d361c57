"""With `ids=False`, no file that the kit wrote into the folder holds an id."""

import base64
import re

import pandas as pd
import pytest
from helpers import Fixed, command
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


def test_errors_warnings_own_sections_and_an_earlier_report_bring_no_id(marked, tmp_path, capsys):
    class Warns(Fixed):
        def fit(self, train, *, seed, validate):
            super().fit(train, seed=seed, validate=validate)
            self.warnings = [f"User {train.user_ids[0]} has odd events."]

    exec(BROKEN, namespace := {"__name__": "__main__"})
    experiment = rv.Experiment(rv.read_log(marked), rv.NextItem(), [Warns({}), namespace["Broken"]()], seeds=[0])
    with pytest.warns(rv.DataWarning, match="Broken"):
        report = experiment.report(shortcuts=False)
    axes = Figure().subplots()
    axes.bar(marked["item"][:2], [1, 2])
    report.add("Mine", f"Look at {marked['user'][0]}.", marked.head(), axes)
    report.save(folder := tmp_path / "report")
    assert len(holding_ids(folder)) > 4
    report.save(folder, ids=False)
    assert holding_ids(folder) == [] and rv.verify(folder)
    page = (folder / "report.html").read_text()
    assert "KeyError was raised" in page and "User [id] has odd events." in page and "A figure is left out" in page
    kept = tmp_path / "previous/report/previous"
    assert rv.verify(kept) and str(kept) in capsys.readouterr().err


@pytest.mark.slow
def test_neither_the_executed_notebook_nor_a_failed_run_leaves_an_id(marked, tmp_path):
    marked.to_csv(tmp_path / "log.csv", index=False)
    (tmp_path / "mine.py").write_text(BROKEN)
    for models, ids in (("mine:Broken", "true"), ("popularity,mine:Broken", "false"), ("mine:Broken", "false")):
        options = ["-p", "events", "log.csv", "-p", "seeds", "0", "-p", "models", models, "-p", "ids", ids]
        done = command("receval", "run", "next_item", *options, "--out", "out", cwd=tmp_path)
        assert MARK in done.stderr and bool(holding_ids(tmp_path / "out")) == (ids == "true")
    assert (tmp_path / "out/previous/next_item.ipynb").is_file()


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
