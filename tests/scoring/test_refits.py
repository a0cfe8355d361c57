"""The first fits that a refit needs."""

from pathlib import Path

import pytest
from helpers import Fixed, evaluate

import receval_nb as rv
from receval_nb.models.counting import Markov


@pytest.fixture(scope="module")
def refitted(data):
    return rv.NextItem(holdout="time", refit=True).split(data)


class Noting(Fixed):
    """It notes each fit's seed and events in a file. Under seed 3 it validates by popularity, and else against it."""

    deterministic = False

    def fit(self, train, *, seed, validate):
        self.row = (1 if seed == 3 else -1) * train.counts().sum(axis=0)
        with Path(self.scores).open("a") as file:
            print(seed, len(train.items), validate(self), file=file)


def test_each_seed_trains_twice_and_is_told_its_own_validation_values(refitted, tmp_path):
    evaluate(refitted, [Noting(tmp_path / "fits")], seeds=[3, 4, 5])
    seeds, events, values = zip(*map(str.split, (tmp_path / "fits").read_text().splitlines()), strict=True)
    before, after = (str(len(split.train.items)) for split in (refitted.first_fit, refitted))
    assert (seeds, events) == (("3", "4", "5") * 2, (before,) * 3 + (after,) * 3)
    assert values[:3] == values[3:]
    assert float(values[0]) > float(values[1])


def test_a_built_in_model_that_never_validates_has_no_first_fit(refitted, capsys):
    evaluate(refitted, ["markov"])
    assert capsys.readouterr().err.count("markov") == 1


def test_all_seeds_fail_with_the_first_fit_and_the_other_models_run(refitted):
    class Failing(Markov):
        deterministic = False

        def fit(self, train, *, seed, validate):
            assert len(train.items) == len(refitted.train.items)

    with pytest.warns(rv.DataWarning):
        results = rv.Experiment(None, refitted, [Failing(), "markov"], seeds=[0, 1]).run()
    assert results.models == ["markov"] and [failure.seed for failure in results.failures] == [0, 1]


def test_a_stored_refit_is_not_served_under_another_first_seed(refitted, tmp_path):
    pytest.importorskip("torch")
    options = {"neural": {"preset": "small", "epochs": 2, "width": 8}, "cache": tmp_path}
    first, again, other = (evaluate(refitted, ["gru4rec"], seeds=seeds, **options) for seeds in ([0, 1], [0, 1], [1]))
    assert first.runs[0].curve != other.runs[0].curve != ()
    assert again.runs[1].cached and len(list(tmp_path.glob("store/fits/*"))) == 3 + 2
