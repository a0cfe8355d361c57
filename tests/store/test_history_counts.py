"""The history counts every version that met a test set."""

import numpy as np
import pandas as pd
import pytest

import receval_nb as rv

TUNING = 1
ROWS = [(user, (user + step) % 50, 100 * step + user) for user in range(100) for step in range(6)]
DATA = rv.read_log(pd.DataFrame(ROWS, columns=["user", "item", "timestamp"]))
SPLIT = rv.NextItem(holdout="last", cutoffs=[1]).split(DATA)


class Knows:
    """Under each seed, it knows the target of the users whose number is under that seed's `reach`."""

    def __init__(self, *reach):
        self.reach = reach

    def fit(self, train, *, seed, validate):
        self.known = train.user_ids.astype(int) < self.reach[seed % len(self.reach)]
        self.following = train.item_ids.get_indexer(((train.item_ids.astype(int) + 1) % 50).astype(str))

    def score(self, queries):
        return np.eye(queries.n_items)[self.following[queries.history[:, -1]]] * self.known[queries.users, None]


def run(model, cache, *, name="mine", focus=None, seeds=(0, 1), split=SPLIT):
    focus = name if focus is None else focus
    options = {"focus": focus, "seeds": seeds, "cache": cache, "progress": False}
    return rv.Experiment(None, split, {name: model, "flat": "random"}, **options).run()


def status(results):
    return rv.Report(results).checklist()["status"][TUNING]


@pytest.mark.parametrize("focus", [None, ""])
def test_ten_versions_under_ten_class_names_are_ten(tmp_path, focus):
    for number in range(10):
        name = f"Version{number}"
        results = run(type(name, (Knows,), {})(10 + number), tmp_path, name=name, focus=focus)
    assert results.of(name)[0].looks == 10


def test_two_versions_that_share_one_seed_s_outcome_are_two(tmp_path):
    run(Knows(10, 20), tmp_path)
    assert run(Knows(10, 30), tmp_path).of("mine")[0].looks == 2


def test_more_seeds_or_another_name_make_no_version(tmp_path):
    run(Knows(10, 20), tmp_path)
    run(Knows(10, 20), tmp_path, seeds=[2, 3])
    assert run(Knows(10, 20), tmp_path, name="renamed", seeds=[0, 1, 4]).of("renamed")[0].looks == 1


def test_a_column_of_a_grid_is_one_version_and_each_focus_counts(tmp_path):
    grid = [{"model": "sequential_rules", "grid": {"fading": [0.5, 0.9], "reach": [1, 2, 3]}}]
    data = rv.read_log(rv.simulate(users=60, items=40).events)

    def looks(column):
        options = {"cache": tmp_path, "progress": False}
        columns = rv.Experiment(data, rv.NextItem(), grid, **options).validate().grid_columns
        results = rv.Experiment(data, rv.NextItem(), grid, focus=columns[column], **options).run()
        return {results.of(model)[0].looks for model in results.grid.models_in(columns[column])}

    assert [looks(1), looks(1)] == [{1}, {1}]
    assert max(looks(2)) >= 2


def test_an_unreadable_record_leaves_the_question_open(tmp_path):
    for reach in (50, 60):
        assert status(run(Knows(reach, reach + 1), tmp_path)) != "concern"
    answer_before = rv.Report(run(Knows(60, 61), tmp_path)).checklist()["answer"][TUNING]
    for record in (tmp_path / "history/calls").iterdir():
        record.write_bytes(b"damaged")

    results = run(Knows(70, 71), tmp_path)

    assert "cannot be read" not in answer_before
    assert results.of("mine")[0].unreadable_records == 3
    assert status(results) == "not checked"
    with pytest.warns(rv.DataWarning, match="3 records"):
        rv.history(tmp_path)
    other_test_set = rv.NextItem(holdout="last", test_users=50).split(DATA)
    assert status(run(Knows(70, 71), tmp_path, split=other_test_set)) == "holds"


def test_a_damaged_outcome_heals_when_its_version_runs_again(tmp_path):
    results = run(Knows(10, 20), tmp_path)
    for file in [*(tmp_path / "history/outcomes").iterdir(), *(tmp_path / "history/splits").iterdir()]:
        file.write_bytes(b"damaged")
    with pytest.raises(rv.InputError, match="Run that version again"):
        rv.history(tmp_path).results({"mine": 0})

    with pytest.warns(rv.DataWarning, match="damaged"):
        run(Knows(10, 20), tmp_path)

    assert rv.history(tmp_path).results({"mine": 0}).summary().equals(results.only(["mine"]).summary())
