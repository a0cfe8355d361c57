"""Times and options reach a user's encoding and module."""

import numpy as np
import pytest
from helpers import evaluate, fit_one

import receval_nb as rv

torch = pytest.importorskip("torch")

QUICK = {"preset": "small", "epochs": 1, "width": 8, "threads": 1}


class Fading(rv.nn.Encoding):
    def __init__(self, *, slope=0.0, **sizes):
        super().__init__(**sizes)
        self.slope = slope

    def adjust(self, logits, queries, visible, gaps):
        self.gaps = gaps[visible.expand_as(gaps)]
        return logits - self.slope * gaps.float().log1p()


@pytest.mark.parametrize("name", ["sasrec", "din"])
def test_a_time_aware_encoding_s_option_is_tuned_and_is_an_axis_of_a_grid(name, split, click_split):
    split = split if name == "sasrec" else click_split
    model = {"model": name, "encoding": Fading, "device": "cpu"}  # under other draws, two scores may tie by chance
    tuning = evaluate(split, [model | {"search": {"slope": [0.0, 5.0]}}], trials=2, seeds=[0], neural=QUICK).tuning
    assert (
        sorted(each["slope"] for each in tuning.trials["options"]) == [0, 5] and tuning.trials["validation"].is_unique
    )

    cells = evaluate(split, [model | {"grid": {"slope": [0.0, 5.0]}}], seeds=[0], neural=QUICK)
    assert cells.summary(cells.primary)["value"].is_unique


@pytest.mark.parametrize("name", ["sasrec", "din"])
def test_an_encoding_s_gaps_run_from_each_key_to_the_query(name, split, click_split):
    split = split if name == "sasrec" else click_split
    model, query = fit_one(split, {"model": name, "encoding": Fading}, neural=QUICK), split.test.queries.take([0])
    (model.query_vectors if name == "sasrec" else model.score)(query)
    encoding = next(each for each in model.network.modules() if isinstance(each, Fading))
    expected = query.times[0] - query.sequence_times[0][-model.length :]
    assert encoding.gaps[-len(expected) :].tolist() == list(expected)


class Timed(torch.nn.Module):
    def forward(self, x, mask, times):
        self.times = times[mask]
        return x


class Peeking(torch.nn.Module):
    def forward(self, x, mask, times):
        return x * (times.roll(-1, 1) - times).abs().float().log1p()[..., None]


def test_a_plain_module_that_names_times_gets_them_and_may_not_read_later_ones(split):
    model, query = fit_one(split, Timed, neural=QUICK), split.test.queries.take([0])
    model.query_vectors(query)
    assert np.array_equal(model.network.module.times.cpu(), query.sequence_times[0])
    with pytest.raises(rv.InputError, match="later"):
        fit_one(split, Peeking, neural=QUICK)
