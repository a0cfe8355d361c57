"""The same models under other protocols and with placebo inputs."""

import numpy as np
import pandas as pd
import pytest
from helpers import Fixed, evaluate, run_placebos, run_robustness

import receval_nb as rv
from receval_nb.models.counting import Markov
from receval_nb.protocols.placebo import placebo

pytestmark = pytest.mark.filterwarnings("ignore:The friend graph")
CATALOGUE, LONG = 300, 500


class Counted(Markov):
    def cache_key(self):
        return 1

    def fit(self, train, *, seed, validate):
        print("fitted")
        super().fit(train, seed=seed, validate=validate)


@pytest.fixture(scope="module")
def tied(world):
    events = world.events.assign(timestamp=world.events["timestamp"] // 200_000)
    return rv.read_log(events, simulated=True)


def test_each_protocol_gives_what_evaluating_under_it_gives_and_only_new_training_data_is_fitted(
    tied, tmp_path, capsys
):
    split = rv.NextItem(holdout="last").split(tied)
    study = run_robustness(tied, split, {"m": Counted(), "popularity": "popularity"}, cache=tmp_path)
    changes = [{"negatives": 100}, {"hide_seen": False}, {"holdout": "time"}, {"ties": "file"}, {"ties": "group"}]
    assert capsys.readouterr().out.count("fitted") == 5 and not study.skipped  # a time split refits
    for results, change in zip(study.results.values(), changes, strict=True):
        direct = evaluate(
            rv.NextItem(**{"holdout": "last", "hide_seen": True} | change).split(tied),
            {"m": "markov", "popularity": "popularity"},
        )
        assert results.summary().equals(direct.summary())
    evaluate(split, {"m": Counted()}, cache=tmp_path)
    run_robustness(tied, split, {"m": Counted()}, cache=tmp_path)
    assert "fitted" not in capsys.readouterr().out


def test_a_change_of_leader_is_reported():
    # Three users in five end on a repeat. Hidden, the other seen items leave it alone at the top for own_history.
    rows = [
        (u, item, t)
        for u in range(60)
        for t, item in enumerate([f"a{u}", f"b{u}", f"c{u}", f"a{u}" if u % 5 < 3 else "hit"])
    ]
    data = rv.read_log(pd.DataFrame(rows, columns=["user", "item", "timestamp"]))
    split, models = (
        rv.NextItem(holdout="last", min_user_events=1, min_item_events=1, cutoffs=[1], repeats="spare").split(data),
        {
            "old": Fixed({f"{item}{u}": 1 for u in range(60) for item in "abc"}),
            "own_history": "own_history",
            "hit": Fixed({"hit": 1}),
        },
    )
    study = run_robustness(data, split, models, protocols={"seen shown": {"hide_seen": False}})
    table = study.summary().set_index(["protocol", "model"])
    assert table.loc["as reported", "place"].to_dict() == {"own_history": 1, "hit": 2, "old": 3}
    assert table.loc[("seen shown", "hit"), "place"] == 1
    assert list(np.sign(study.claims("hit")["difference"])) == [-1, 1]
    (report := rv.Report(study.own)).focus("hit")
    shown = report.robustness().blocks[0]
    assert [[row[1].text, row[3].text[0]] for row in shown.rows] == [["Own history", "−"], ["hit", "+"]]


def test_clicks_are_tried_under_each_gauc_weighting_and_what_cannot_apply_is_named(world):
    data = rv.read_log(world.events[["user", "item"]], layout="ordered")
    study = run_robustness(data, rv.Click(holdout="last").split(data), ["popularity", "logistic"])
    assert [(each.primary, each.study.measures.gauc_weights) for each in study.results.values()] == [
        ("gauc", "rows"),  # each user has one click and one negative, so the other weightings give the same
    ]
    assert "needs times" in study.skipped["global time"] and "same split" in study.skipped["ties grouped"]


class Probe:
    """Learns one effect from training data: what follows an item, a long gap, or a friend's choice."""

    deterministic = True

    def __init__(self, effect):
        self.effect = effect

    def fit(self, train, *, seed, validate):
        own = train.users[2:] == train.users[:-2]
        cue = train.items[1:-1] if self.effect == "order" else np.diff(train.times)[:-1] >= LONG
        self.table = np.zeros((train.n_items, train.n_items))
        np.add.at(self.table, (cue[own].astype(int), train.items[2:][own]), 1)

    def score(self, queries):
        if self.effect == "order":
            return self.table[queries.history[:, -1]]
        if self.effect == "gaps":
            return self.table[(np.diff(queries.history_times)[:, -1] >= LONG).astype(int)]
        events, scores = queries.friend_events(per_friend=1), np.zeros((len(queries), queries.n_items))
        scores[events.query, events.item] = 1
        return scores


@pytest.fixture(scope="module")
def planted():
    """A third of the choices each follow the last item, the last gap, and a friend who stopped long ago."""
    rng, rows, users = np.random.default_rng(0), [], 900
    successor, favourite = rng.permutation(CATALOGUE), rng.integers(CATALOGUE, size=users)
    for user in range(users):
        item, time, gap = rng.integers(CATALOGUE), 10_000, 1
        rows += [(f"friend{user}", favourite[user], 1)]
        for step in range(10):
            rows.append((user, item, time := time + gap))
            cause = rng.integers(3) if step == 8 else rng.choice(3, p=[0.45, 0.45, 0.1])
            item = [
                successor[item],
                rng.integers(3) + 3 * (gap >= LONG),
                favourite[user] if step == 8 else rng.integers(CATALOGUE),
            ][cause]
            gap = rng.choice([1, LONG])
    links = pd.DataFrame({"user": range(users), "friend": [f"friend{user}" for user in range(users)]})
    events = pd.DataFrame(rows, columns=["user", "item", "timestamp"]).astype({"user": str})
    return rv.NextItem(holdout="last", min_user_events=1, min_item_events=1, hide_seen=False, cutoffs=[3]).split(
        rv.read_log(events, friends=links)
    )


def test_each_placebo_removes_its_own_effect_and_leaves_the_others(planted):
    table = run_placebos(planted, {effect: Probe(effect) for effect in ("order", "gaps", "friends")}).summary()
    own = np.eye(3, dtype=bool).ravel()
    assert (table["value"] > 0.28).all() and (table.loc[own, "verdict"] == "worse").all()
    assert (table.loc[own, "low"] > 0.08).all() and (table.loc[~own, "drop"] == 0).all()
    # Guessing is left: three of the six items that follow gaps earn 1/6, and one item in nine stays last.
    assert (table.loc[own, "placebo_value"] < [0.21, 0.22, 0.03]).all()


def test_shuffled_histories_keep_their_items_their_gaps_and_the_answers(split, click_split):
    for each in (split, click_split):
        real, order, gaps = (s.test.queries for s in (each, placebo(each, "order"), placebo(each, "gaps")))
        assert np.array_equal(np.sort(order.history), np.sort(real.history)) and (order.history != real.history).any()
        assert np.array_equal(order.history_times, real.history_times) and np.array_equal(gaps.history, real.history)
        assert (gaps.history_times != real.history_times).any()
        for row in range(len(real)):
            ours, theirs = gaps.sequence_times[row], real.sequence_times[row]
            assert sorted(np.diff(ours)) == sorted(np.diff(theirs)) and ours[-1] == theirs[-1]
    rows = placebo(click_split, "order").test.queries.history
    assert np.array_equal(rows[::2], rows[1::2])  # a click and its negative still share one history


def test_rewiring_keeps_every_degree_and_almost_no_link(world):
    one_way = pd.DataFrame(np.random.default_rng(0).integers(150, size=(200, 2)), columns=["user", "friend"])
    links = pd.concat([world.friends, one_way]).assign(timestamp=lambda frame: 1_262_304_000 + frame["user"])
    split = rv.NextItem(holdout="last").split(rv.read_log(world.events, friends=links))
    fake, matrices = placebo(split, "friends"), np.zeros((2, 150, 150), dtype=int)
    for matrix, each in zip(matrices, (split, fake), strict=True):
        np.add.at(matrix, tuple(each.train.friends.T), 1)
    for degree in (matrices.sum(1), matrices.sum(2), (matrices * matrices.transpose(0, 2, 1)).sum(1)):
        assert np.array_equal(*degree)
    assert matrices[1].max() == 1 and not matrices[1].trace() and matrices.prod(0).sum() < 0.1 * matrices[0].sum()
    assert np.array_equal(fake.train.friend_times, split.train.friend_times)
    assert fake.test.queries.friend_index is fake.validation.queries.friend_index is fake.train.friend_index


def test_the_section_on_placebos_speaks_of_the_focus_alone(split):
    answer = rv.Report(evaluate(split, ["friends", "markov"], focus="markov", placebos="all")).placebos().answer
    assert "Markov loses" in answer and "friends rewired, Markov scores the same" in answer and "Friends" not in answer


def test_pooled_periods_weigh_each_period_by_its_users_and_count_each_user_once(data):
    experiment = rv.Experiment(data, rv.NextItem(holdout="last"), ["popularity", "markov"], focus="markov", periods=3)
    periods = experiment.run().checks["periods"].results.values()
    pooled = experiment.periods.summary().iloc[-1]
    gains = [each.claim()["difference"].item() for each in periods]
    assert pooled["difference"] == pytest.approx(np.average(gains, weights=[len(each.user_ids) for each in periods]))
    assert (
        pooled["users"]
        == len({user for each in periods for user in each.user_ids})
        < sum(len(each.user_ids) for each in periods)
    )


def test_bad_requests_get_a_clear_error(data, split, tied):
    for cause, call in {
        "no friend graph": lambda: run_placebos(rv.NextItem(holdout="last").split(tied), ["markov"], kinds=["friends"]),
        "Did you mean 'order'": lambda: run_placebos(split, ["markov"], kinds="ordre"),
        "Did you mean 'markov'": lambda: run_placebos(split, ["markov"], only=["markof"]),
        "not made from this data": lambda: run_robustness(tied, split, ["markov"]),
        "Did you mean 'ties'": lambda: run_robustness(data, split, ["markov"], protocols={"a": {"tie": "file"}}),
    }.items():
        with pytest.raises(rv.InputError, match=cause):
            call()


@pytest.mark.parametrize(("rival", "status"), [("own_history", "not checked"), ("item_knn", "holds")])
def test_periods_run_the_named_models_and_answer_only_for_the_deciding_rival(data, rival, status):
    models = ["markov", "item_knn", "own_history"]
    options = {"focus": "markov", "trials": 0, "periods": 2, "period_models": ["markov", rival]}
    results = rv.Experiment(data, rv.NextItem(holdout="last"), models, **options).run()
    assert results.claim()["rival"].item() == "item_knn"
    assert [each.models for each in results.checks["periods"].results.values()] == [["markov", rival]] * 2
    assert rv.Report(results).checklist()["status"][4] == status


@pytest.mark.parametrize("options", [{"period_models": ["markov"]}, {"period_models": ["popularity"], "periods": 2}])
def test_the_models_of_periods_need_periods_and_the_focus(data, options):
    with pytest.raises(rv.InputError, match="period_models"):
        rv.Experiment(data, rv.NextItem(), ["markov", "popularity"], focus="markov", **options)
