"""Once an experiment has been asked to validate, only `run` scores a test query."""

import contextlib
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import receval_nb as rv
from receval_nb.scoring.scorer import Scorer

pytestmark = pytest.mark.filterwarnings("ignore::receval_nb.DataWarning")
DATA = rv.read_log(rv.simulate(users=60, items=40).events)


class Interrupts:
    """The user presses Ctrl-C during the fit whose number is in `countdown`."""

    deterministic = True
    countdown = 0

    def fit(self, train, *, seed, validate):
        Interrupts.countdown -= 1
        if Interrupts.countdown == 0:
            raise KeyboardInterrupt

    def score(self, queries):
        return queries.pick(np.arange(queries.n_items))


def validate(experiment, interrupted_fit):
    Interrupts.countdown = interrupted_fit
    with contextlib.suppress(KeyboardInterrupt):
        experiment.validate()
    Interrupts.countdown = 0


CALLS = {
    "validate": lambda experiment: validate(experiment, 0),
    "interrupted validate": lambda experiment: validate(experiment, 1),
    "inspect": lambda experiment: experiment.inspect(),
    "report": lambda experiment: experiment.report().checklist(),
    "across": lambda experiment: rv.across({"A": experiment}).table(),
    "model": lambda experiment: experiment.model("mine"),
    "another model": lambda experiment: experiment.model("markov"),
    "check_model": lambda experiment: rv.check_model("markov", experiment.split),
    "results": lambda experiment: experiment.results,
    "checks": lambda experiment: (experiment.tuning, experiment.robustness, experiment.placebos, experiment.periods),
}


def keys(queries):
    return set(zip(queries.users.tolist(), queries.times.tolist(), queries.lengths.tolist(), strict=True))


@contextlib.contextmanager
def asked_queries(split):
    """Collect the queries that any model is asked on this split's numbering."""
    asked, score = set(), Scorer.__call__

    def noting(scorer, batch, rows=None):
        if scorer.train.user_ids.equals(split.train.user_ids):
            asked.update(keys(batch))
        return score(scorer, batch, rows)

    with patch.object(Scorer, "__call__", noting):
        yield asked


def study(holdout):
    checks = {"robustness": "all", "placebos": ["mine"], "placebo_kinds": ["order"]}
    models = {"popularity": "popularity", "mine": Interrupts()}
    return rv.Experiment(DATA, rv.NextItem(holdout=holdout), models, focus="mine", progress=False, **checks)


@settings(max_examples=25)
@example("last", 1, ["inspect"])
@example("time", 1, ["report"])
@given(st.sampled_from(["last", "time"]), st.integers(0, 1), st.lists(st.sampled_from(list(CALLS)), max_size=4))
def test_no_calls_without_run_score_a_test_query(holdout, interrupted_fit, calls):
    experiment = study(holdout)
    with asked_queries(experiment.split) as asked:
        validate(experiment, interrupted_fit)
        for call in calls:
            with contextlib.suppress(rv.InputError):
                CALLS[call](experiment)
    assert not asked & keys(experiment.split.test.queries)
    assert experiment.scored_split.study.is_validation


@pytest.mark.parametrize("holdout", ["last", "time"])
def test_run_opens_the_test_after_an_interrupted_validate(holdout):
    experiment = study(holdout)
    validate(experiment, 1)
    with pytest.raises(rv.InputError, match=r"validate\(\) did not finish"):
        experiment.report()
    with asked_queries(experiment.split) as asked:
        experiment.run()
    assert keys(experiment.split.test.queries) <= asked
    assert not experiment.report().results.study.is_validation


def test_a_misspelt_stage_is_refused_before_there_is_an_experiment_to_inspect():
    given = rv.start("mine", {"stage": "valid", "out_dir": "unused"})
    with pytest.raises(rv.InputError, match="stage"):
        given.experiment_options  # noqa: B018
