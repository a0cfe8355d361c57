"""A ranking may not follow the other queries of its batch."""

import numpy as np
import pytest
from helpers import evaluate

import receval_nb as rv
from receval_nb.models.counting import Markov


class Trending(Markov):
    """It boosts what the batch's histories chose after training ended."""

    def fit(self, train, *, seed, validate):
        super().fit(train, seed=seed, validate=validate)
        self.end = train.times.max()

    def score(self, queries):
        later = queries.history[queries.history_times > self.end]
        return super().score(queries) + np.bincount(later, minlength=queries.n_items)


class Scaled(Markov):
    def score(self, queries):
        scores = super().score(queries)
        return np.sqrt(scores / scores.sum())


class Padded(Markov):
    def score(self, queries):
        return np.roll(super().score(queries), queries.history.shape[1], axis=1)


class Noisy(Markov):
    def score(self, queries):
        return super().score(queries) + np.random.default_rng().normal(0, 50, (len(queries), queries.n_items))


@pytest.fixture(scope="module")
def by_time(data):
    return rv.NextItem(holdout="time").split(data)


def test_reading_other_histories_is_refused_by_an_experiment_and_by_the_check(by_time):
    with pytest.raises(rv.InputError, match="other queries in its batch hold other items"):
        evaluate(by_time, [Trending()])
    with pytest.raises(rv.InputError, match="another batch|other queries in its batch"):
        rv.check_model(Trending())


@pytest.mark.parametrize(("model", "words"), [(Scaled(), None), (Padded(), "alone than in a batch")])
def test_scaling_and_padding_get_at_most_a_warning(by_time, model, words):
    warnings = evaluate(by_time, [model]).runs[0].warnings
    assert [words in warning for warning in warnings] == [True] * bool(words)


def test_answers_that_do_not_repeat_are_refused(by_time):
    with pytest.raises(rv.InputError, match="draw no random numbers"):
        evaluate(by_time, [Noisy()])


def test_every_built_in_model_passes(world):
    from receval_nb.models.lookup import BUILT_IN, NEURAL

    pytest.importorskip("torch")
    genres = {item: [item % 8] for item in range(world.n_items)}
    split = rv.NextItem(holdout="time").split(rv.read_log(world.events, friends=world.friends, attributes=genres))
    models = [*BUILT_IN["ranking"], *NEURAL["ranking"]]
    results = evaluate(split, models, seeds=[0], neural={"preset": "small", "epochs": 1, "width": 8, "length": 8})
    assert [warning for run in results.runs for warning in run.warnings if warning.question == "leaks"] == []
