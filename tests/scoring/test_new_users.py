"""No score comes from a user vector that was never trained."""

import numpy as np
import pytest
from helpers import evaluate, fit_one, split_under

import receval_nb as rv

QUICK = {"preset": "small", "epochs": 2, "width": 8, "threads": 1}


@pytest.fixture(scope="module")
def late_data(world):
    """A third of the users have no event before the last tenth of the log."""
    events = world.events
    is_late = events["timestamp"] >= events["timestamp"].quantile(0.9)
    is_new = events["user"] % 3 == 0
    return rv.read_log(events[is_late | ~is_new], friends=world.friends)


@pytest.fixture(scope="module")
def late_split(late_data):
    return rv.NextItem(test_share=0.2).split(late_data)


class KnownOnly:
    deterministic = needs_known_user = True

    def fit(self, train, *, seed, validate):
        self.rows = {user: np.roll(np.arange(train.n_items), user) for user in train.users}
        validate(self)

    def score(self, queries):
        return queries.pick(np.array([self.rows[user] for user in queries.users]))


class Unstated(KnownOnly):
    needs_known_user = False

    def score(self, queries):
        return queries.pick(np.array([np.roll(np.arange(queries.n_items), user) for user in queries.users]))


@pytest.mark.parametrize("model", [KnownOnly(), "bpr", "sbpr"])
def test_popularity_answers_the_new_users_of_a_model_that_needs_known_ones(late_split, model):
    pytest.importorskip("torch")
    results = evaluate(late_split, {"mine": model, "popularity": "popularity"}, seeds=[0], neural=QUICK)
    is_new = results.trait("cold_user")
    new, known = results.where(is_new), results.where(~is_new)
    assert is_new.sum() > 10
    assert np.array_equal(new.values("mine", "mrr"), new.values("popularity", "mrr"))
    assert not np.array_equal(known.values("mine", "mrr"), known.values("popularity", "mrr"))


def test_known_users_keep_their_ranks_and_the_page_compares_them(late_split, tmp_path):
    results = evaluate(late_split, {"mine": KnownOnly(), "markov": "markov"}, focus="mine")
    unstated = evaluate(late_split, {"mine": Unstated(), "markov": "markov"}, focus="mine")
    expected = unstated.where(~results.trait("cold_user")).claim().iloc[0]
    rv.Report(results).save(tmp_path)

    shown = rv.report.reopen(tmp_path)._request.claim_on_known_users.iloc[0]
    assert list(shown[["difference", "p"]]) == pytest.approx(list(expected[["difference", "p"]]))
    assert f"Among the {shown['users']} users" in (tmp_path / "report.html").read_text()
    assert "Among the" not in repr(rv.Report(unstated).finding())
    assert rv.verify(tmp_path)


def test_the_interval_among_known_users_has_the_level_of_its_corrected_p(late_split):
    results = evaluate(late_split, {"mine": KnownOnly(), "markov": "markov", "popularity": "popularity"})
    report = rv.Report(results)
    report.focus("mine")  # chosen after the run, so p is corrected for three pairs
    lead = report._request.lead_on_known_users
    assert lead["level"] == pytest.approx(1 - 0.05 / 3)
    assert repr(report.finding()).count("98.3% interval") == 2


def test_a_retriever_that_needs_known_users_lists_popular_items_for_the_others(late_data, late_split):
    protocol = rv.NextItem(test_share=0.2, metric="ndcg@10")
    mine, popular = (
        split_under(protocol.but(rerank=each), late_data).test.queries for each in (KnownOnly(), "popularity")
    )
    is_new = ~np.isin(mine.users, late_split.train.users)
    assert list((mine.candidates == popular.candidates).all(axis=1)) == list(is_new)


@pytest.mark.parametrize("model", ["fpmc", "diffnet", "sten", {"model": "din", "user_ids": True}])
def test_a_network_gives_a_new_user_its_mean_user_vector(late_data, late_split, model):
    torch = pytest.importorskip("torch")
    split = rv.Click(test_share=0.2).split(late_data) if isinstance(model, dict) else late_split
    fitted = fit_one(split, model, neural=QUICK)
    (table,) = (each for each in fitted.network.modules() if isinstance(each, rv.nn.UserVectors))
    queries = split.test.queries
    answer = fitted.score if isinstance(model, dict) else fitted.query_vectors
    before = np.array(answer(queries))

    new_user = len(table.weight) - split.train.n_users + np.setdiff1d(queries.users, split.train.users)[0]
    mean = table.weight[table.is_trained].mean(0)
    assert torch.allclose(table(torch.tensor([new_user], device=mean.device))[0], mean, atol=1e-6)
    table.weight.data[~table.is_trained] = 9.0
    assert np.array_equal(answer(queries), before)
