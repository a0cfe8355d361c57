"""Developing on validation data, the history of runs, and training that shows itself."""

import hashlib
import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from helpers import evaluate

import receval_nb as rv
from receval_nb.cli import main

TUNING = 1
QUICK = {"preset": "small", "epochs": 2, "width": 8, "threads": 1}


@pytest.mark.parametrize("protocol", [rv.NextItem(), rv.Click(), rv.NextItem(holdout="last", min_item_events=1)])
def test_changing_every_test_event_changes_nothing_that_validate_returns(world, protocol):
    events = world.events[["user", "item", "timestamp"]]
    if protocol.holdout == "last":
        is_test = ~events.sort_values("timestamp").duplicated("user", keep="last").sort_index()
    else:
        parts = protocol.split(rv.read_log(events)).events
        is_test = events["timestamp"] >= parts.loc[parts["part"] == "test", "timestamp"].min()
    changed = events.assign(item=events["item"].where(~is_test, (events["item"] + 7) % world.n_items))
    models = ["popularity", "logistic" if isinstance(protocol, rv.Click) else "sequential_rules"]
    first, second = (rv.Experiment(rv.read_log(each), protocol, models, trials=3) for each in (events, changed))

    before, after = first.validate(), second.validate()

    assert before.per_user().equals(after.per_user()) and before.summary().equals(after.summary())
    assert repr(before) == repr(after) and "validation" in repr(before).lower()
    assert not first.run().summary().equals(second.run().summary())


def test_a_validation_report_says_so_and_makes_no_claim(data, tmp_path):
    experiment = rv.Experiment(data, rv.NextItem(), ["popularity", "markov"], focus="markov")
    experiment.validate()
    experiment.report().save(tmp_path)
    rv.across({"Shop": tmp_path}).save(tmp_path / "paper")
    stored = json.loads((tmp_path / "results.json").read_text())
    assert "validation" in stored["title"] and "no claim" in stored["finding"] and rv.verify(tmp_path)
    tables = [*tmp_path.glob("tables/*.tex"), tmp_path / "paper/tables/main.tex"]
    assert [table.name for table in tables if "validation" not in table.read_text().lower()] == []


@pytest.mark.parametrize(("protocol", "further"), [(rv.NextItem(holdout="last"), 0), (rv.NextItem(), 2)])
def test_validation_s_fits_serve_the_test(data, protocol, further, tmp_path):
    pytest.importorskip("torch")
    epochs = []
    options = {"seeds": [0, 1], "neural": QUICK, "cache": tmp_path, "on_epoch": lambda *told: epochs.append(told)}
    experiment = rv.Experiment(data, protocol, ["gru4rec"], **options)
    experiment.validate()
    assert len(epochs) == 4
    experiment.run()
    assert len(epochs) == 4 + 2 * further  # under a time split, each seed's refit


class Version:
    """It knows the target of each user whose number is under `reach`."""

    deterministic = True

    def __init__(self, reach):
        self.reach = reach

    def fit(self, train, *, seed, validate):
        self.known = train.user_ids.astype(int) < self.reach
        self.following = train.item_ids.get_indexer(((train.item_ids.astype(int) + 1) % 50).astype(str))

    def score(self, queries):
        return np.eye(queries.n_items)[self.following[queries.history[:, -1]]] * self.known[queries.users, None]


def ring():
    rows = [(user, (user + step) % 50, 100 * step + user) for user in range(100) for step in range(6)]
    data = rv.read_log(pd.DataFrame(rows, columns=["user", "item", "timestamp"]))
    return rv.NextItem(holdout="last", cutoffs=[1]).split(data)


def experiment(reach, cache, **options):
    models = {"mine": Version(reach), "flat": "random"}
    return rv.Experiment(None, ring(), models, focus="mine", cache=cache, progress=False, **options)


def tuning_status(tested):
    return tested.report().checklist()["status"][TUNING]


def test_ten_versions_validated_and_one_tested(tmp_path):
    for reach in range(10):
        experiment(reach, tmp_path).validate()
    (tested := experiment(6, tmp_path)).run()

    mine = rv.history(tmp_path).query("model == 'mine'")
    assert len(mine) == 10 and list(mine["tested"]) == [reach == 6 for reach in range(10)]
    # A user who is not known gets chance among the 46 unseen items.
    assert list(mine["validation"]) == pytest.approx([(reach + (100 - reach) / 46) / 100 for reach in range(10)])
    assert tuning_status(tested) == "holds"
    assert CliRunner().invoke(main, ["history", str(tmp_path)]).output.count("mine") == 10


def test_ten_versions_tested_and_the_best_reported_is_a_concern(tmp_path):
    for reach in [0, 1, 2, 3, 4, 6, 7, 8, 9, 5]:
        (tested := experiment(reach, tmp_path)).run()
    p = tested.results.claim("mine")["p"].item()
    assert 0.005 < p < 0.05 and tuning_status(tested) == "concern"

    (alone := experiment(5, None)).run()
    assert alone.results.claim("mine")["p"].item() == p and tuning_status(alone) == "not checked"
    (clear := experiment(60, tmp_path)).run()
    assert tuning_status(clear) == "holds"


def test_a_refactoring_is_no_new_look(tmp_path):
    for reach in (100, 101, 102):  # all know every user
        results = experiment(reach, tmp_path).run()
    assert results.of("mine")[0].looks == 1


def test_two_rows_are_compared_once_the_fits_are_deleted(tmp_path):
    direct = rv.Experiment(None, ring(), {"before": Version(10), "after": Version(30)}).validate()
    for reach in (10, 30):
        experiment(reach, tmp_path).validate()
    shutil.rmtree(tmp_path / "store", ignore_errors=True)

    history = rv.history(tmp_path)
    rows = dict(zip(["before", "after"], history.index[history["model"] == "mine"], strict=True))
    assert history.results(rows).compare("before").equals(direct.compare("before"))


WRITER = """
import sys
import receval_nb as rv

data = rv.read_log(rv.simulate(users=40, items=30).events)
for reach in range(1, 6):
    model = {"model": "sequential_rules", "reach": reach, "name": sys.argv[1]}
    experiment = rv.Experiment(data, rv.NextItem(holdout="last"), [model], trials=0, cache="cache")
    experiment.validate()
experiment.report().save(sys.argv[1])
"""


@pytest.mark.slow
def test_two_scripts_write_one_history_and_their_reports_name_the_script(tmp_path):
    (tmp_path / "study.py").write_text(WRITER)
    writers = [subprocess.Popen([sys.executable, tmp_path / "study.py", name], cwd=tmp_path) for name in "ab"]
    assert [writer.wait() for writer in writers] == [0, 0]
    assert rv.history(tmp_path / "cache")["model"].value_counts().to_dict() == {"a": 5, "b": 5}
    page = (tmp_path / "a/report.html").read_text()
    assert "study.py" in page and hashlib.sha256(WRITER.encode()).hexdigest()[:12] in page and str(tmp_path) not in page


@pytest.mark.parametrize("executor", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_on_epoch_gets_each_epoch_s_losses_and_validation_score(split, executor):
    pytest.importorskip("torch")
    told = []
    options = {"seeds": [0, 1], "neural": QUICK, "executor": executor, "on_epoch": lambda *each: told.append(each)}
    runs = evaluate(split, ["gru4rec"], **options).runs
    assert sorted(told, key=lambda each: each[:3]) == [
        ("gru4rec", run.seed, n + 1, {"ranking": pytest.approx(run.losses["ranking"][n])}, pytest.approx(run.curve[n]))
        for run in runs
        for n in range(2)
    ]
