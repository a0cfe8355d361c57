"""Models that only recommend, rerankers, and a sample of the users."""

import numpy as np
import pandas as pd
import pytest
from helpers import Noise, evaluate, split_under, value

import receval_nb as rv


class Scores(Noise):
    """Popularity without ties."""

    deterministic = True

    def fit(self, train, *, seed, validate):
        super().fit(train, seed=0, validate=validate)
        self.counts = np.bincount(train.items, minlength=train.n_items)

    def score(self, queries):
        return queries.pick(self.all_scores(queries))

    def all_scores(self, queries):
        return self.counts + np.sin(np.outer(queries.history[:, -1] + 1, np.arange(queries.n_items) + 1.0)) / 3


class Lists(Scores):
    score = None

    def __init__(self, beam=10**6, complete=False):
        self.beam, self.complete = beam, complete

    def recommend(self, queries, k):
        return np.argsort(-self.all_scores(queries), axis=1)[:, : min(k, self.beam)]


@pytest.mark.parametrize("options", [{}, {"holdout": "last"}, {"hide_seen": False}, {"test_users": 40}], ids=str)
def test_a_model_that_recommends_ties_with_its_twin_that_scores(data, options):
    experiment = rv.Experiment(data, rv.NextItem(**options), [Scores(), Lists()])
    for results in (experiment.validate(strict=True), experiment.run(strict=True)):
        for metric in results.metrics:
            assert np.array_equal(results.values("Scores", metric), results.values("Lists", metric))
        assert value(results, "recall@20") > 0
    with pytest.raises(rv.InputError, match="20"):
        results.summary("recall@50")


def test_a_beam_that_is_too_narrow_for_a_cut_off_is_refused_unless_it_is_all(split):
    with pytest.raises(rv.InputError, match="only cut-offs up to"):
        evaluate(split, [Lists(beam=10)])
    results = evaluate(split, [Lists(beam=10, complete=True)])
    assert value(results, "recall@20") == value(results, "recall@10") > 0


@pytest.mark.parametrize(("row", "cause"), [([1, 1], "twice"), ([10**6], "outside"), ([0.5], "item numbers")])
def test_a_faulty_list_is_refused(split, row, cause):
    class Faulty(Lists):
        def recommend(self, queries, k):
            return [row] * len(queries)

    with pytest.raises(rv.InputError, match=cause):
        evaluate(split, [Faulty()])


@pytest.mark.parametrize("users", [30, 600])
@pytest.mark.parametrize("kind", [Scores, Lists])
def test_a_sample_of_users_is_asked_and_the_self_checks_add_a_tenth_or_twenty(kind, users):
    asked = []

    class Costly(kind):
        def all_scores(self, queries):
            asked.extend(queries.users)
            return super().all_scores(queries)

    data = rv.read_log(rv.simulate(users=700, items=100).events)
    split, whole = (rv.NextItem(holdout="last", test_users=each).split(data) for each in (users, None))
    results = evaluate(split, [Costly(), "popularity"])
    assert len(set(asked)) == len(results.user_ids) == users and len(asked) <= users + max(users // 10, 20)
    assert split.training_hash == whole.training_hash and len(split.validation) == users


class Oracle(Scores):
    def __init__(self, split):
        self.targets = dict(zip(split.test.queries.users, split.test.targets.flat, strict=True))

    def score(self, queries):
        return queries.candidates == np.array([self.targets[user] for user in queries.users])[:, None]


def test_the_retriever_s_recall_is_the_ceiling_and_its_order_a_rival(data, split):
    plain = evaluate(split, [Scores()])
    reranked = split_under(rv.NextItem(holdout="last", rerank=Scores()), data)

    results = evaluate(reranked, [Oracle(split), "random"])

    ceiling = value(plain, "recall@20")
    assert results.models[-1] == "Scores (retriever)" and 0 < ceiling < 0.6
    assert value(results, "ndcg@10", results.models[-1]) == pytest.approx(value(plain, "ndcg@10"))
    assert value(results, "ndcg@10", "Oracle") == pytest.approx(ceiling)
    assert value(results, "recall@10", "random") == pytest.approx(ceiling / 2)
    assert f"{ceiling:.4f}" in repr(rv.Report(results, reranked).finding())


def test_a_retriever_s_file_gives_what_the_model_does(data, split):
    lists = evaluate(split, [Scores()]).top_items(20)[["user", "item", "rank"]]
    by_file, by_model = (split_under(rv.NextItem(holdout="last", rerank=each), data) for each in (lists, Scores()))
    assert np.array_equal(by_file.test.queries.candidates, by_model.test.queries.candidates)
    with pytest.raises(rv.InputError, match="give it as a model"):
        rv.Experiment(None, by_file, ["popularity"]).validate()


def test_reranking_works_with_the_default_split_validation_tuning_and_a_report(data, tmp_path):
    pytest.importorskip("torch")
    protocol = rv.NextItem(rerank="markov", test_users=50)
    quick = {"preset": "small", "epochs": 1, "width": 4}
    experiment = rv.Experiment(
        data, protocol, ["ease", "sasrec", Lists(complete=True)], seeds=[0], trials=2, neural=quick
    )
    plain = rv.Experiment(data, rv.NextItem(test_users=50), ["markov"])
    for stage in ("validate", "run"):
        results, alone = getattr(experiment, stage)(strict=True), getattr(plain, stage)()
        assert value(results, "recall@20", "ease") == pytest.approx(value(alone, "recall@20"), abs=0.03)
    experiment.report().save(tmp_path)
    assert rv.verify(tmp_path)


def test_a_retriever_s_lists_as_negatives_are_flagged(data, split):
    lists = evaluate(split, ["popularity"]).top_items(20)
    hard = rv.NextItem(holdout="last", candidates=pd.DataFrame({"user": lists["user"], "item": lists["item"]}))
    easy = rv.NextItem(holdout="last", negatives=100)
    for protocol, is_flagged in ((hard, True), (easy, False)):
        results = evaluate(protocol.split(data), ["popularity", "markov"])
        assert any("a random order" in each for each in results.warnings) == is_flagged


def test_only_an_experiment_trains_a_retriever_and_it_keeps_it_in_the_store(data, tmp_path):
    protocol = rv.NextItem(holdout="last", rerank={"model": "gru4rec", "preset": "small", "epochs": 1})
    with pytest.raises(rv.InputError, match="experiment.split"):
        protocol.split(data)
    pytest.importorskip("torch")
    first, again = (rv.Experiment(data, protocol, ["random"], cache=tmp_path).split for _ in range(2))
    assert first.fingerprint == again.fingerprint and len(list(tmp_path.glob("store/fits/*"))) == 1
