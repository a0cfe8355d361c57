import math
import tracemalloc

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from sklearn.metrics import log_loss, roc_auc_score

import receval_nb as rv
from receval_nb.metrics import auc, gauc, logloss
from receval_nb.metrics.click_metrics import auc_by_user, ratio_by_user, summed_losses, weighted_aucs

rows = st.lists(
    st.tuples(st.integers(0, 1), st.sampled_from([0.0, 0.1, 0.5, 0.7, 1.0]), st.integers(0, 3)), min_size=4, max_size=40
).map(lambda listed: tuple(map(np.array, zip(*listed, strict=True))))


@given(rows)
def test_auc_and_logloss_equal_scikit_learn(case):
    labels, scores, _ = case
    assume(len(set(labels)) == 2)
    assert auc(labels, scores) == pytest.approx(roc_auc_score(labels, scores))
    assert logloss(labels, scores) == pytest.approx(log_loss(labels, scores.clip(1e-7, 1 - 1e-7)))


@given(rows, st.sampled_from(["rows", "positives", "equal"]))
def test_gauc_equals_a_loop_over_users(case, weights):
    labels, scores, users = case
    own = [users == user for user in set(users) if len(set(labels[users == user])) == 2]
    assume(own)
    weight = [{"rows": mine.sum(), "positives": labels[mine].sum(), "equal": 1}[weights] for mine in own]
    expected = np.average([roc_auc_score(labels[mine], scores[mine]) for mine in own], weights=weight)
    assert gauc(labels, scores, users, weights=weights) == pytest.approx(expected)


@given(rows)
def test_the_spec_recipe_counts_strict_wins_and_keeps_one_class_users(case):
    labels, scores, users = case

    def strict(chosen):
        pairs = [(a, b) for a in scores[chosen & (labels == 1)] for b in scores[chosen & (labels == 0)]]
        return sum(a > b for a, b in pairs) / len(pairs) if pairs else 0

    own = [users == user for user in set(users) if (users == user).sum() > 1]
    assume(own)
    assert auc(labels, scores, recipe="spec") == pytest.approx(strict(users >= 0))
    expected = np.average([strict(mine) for mine in own], weights=[mine.sum() for mine in own])
    assert gauc(labels, scores, users, recipe="spec") == pytest.approx(expected)


def test_the_recipes_agree_without_ties_or_one_class_users():
    labels, scores, users = np.tile([0, 1, 1], 20), np.random.default_rng(0).random(60), np.arange(60) // 6
    assert auc(labels, scores, recipe="spec") == pytest.approx(auc(labels, scores))
    assert gauc(labels, scores, users, recipe="spec") == pytest.approx(gauc(labels, scores, users))


def test_one_class_has_a_logloss_but_no_auc():
    assert logloss([1, 1], [0.5, 0.5]) == pytest.approx(0.693147, abs=1e-6)
    with pytest.warns(rv.DataWarning, match="AUC is undefined"):
        assert math.isnan(auc([1, 1], [0.5, 0.5]))
    with pytest.warns(rv.DataWarning, match="gAUC is undefined"):
        assert math.isnan(gauc([1, 0], [0.5, 0.5], ["a", "b"]))


@pytest.mark.parametrize(
    ("options", "expected"),
    [({}, 4.5 / 7), ({"weights": "positives"}, 2 / 3), ({"weights": "equal"}, 0.75), ({"recipe": "spec"}, 0.45)],
)
def test_each_thing_called_gauc(options, expected):
    labels, scores = [1, 0, 1, 1, 0, 0, 0, 0, 0, 0], [0.9, 0.1, 0.8, 0.2, 0.6, 0.5, 0.4, 0.3, 0.3, 0.3]
    assert gauc(labels, scores, list("AABBBBBCCC"), **options) == pytest.approx(expected)


def test_a_tie_is_one_half_and_logloss_is_clipped():
    assert (auc([1, 0], [0.5, 0.5]), auc([1, 0], [0.5, 0.5], recipe="spec")) == (0.5, 0)
    assert logloss([1, 0], np.zeros(2, dtype=np.float32)) == pytest.approx(8.059048, abs=1e-6)


def test_auc_needs_no_matrix_of_pairs():
    labels, scores = np.repeat([1, 0], 100_000), np.repeat([0.75, 0.25, 0.75], [100_000, 50_000, 50_000])
    tracemalloc.start()
    result, peak = auc(labels, scores), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result == pytest.approx(0.75) and peak < 50e6


def gauc_by_user(labels, scores, users):
    return ratio_by_user(*weighted_aucs(labels, scores, users, "rows", "paper"))


def logloss_by_user(labels, scores, users):
    return ratio_by_user(*summed_losses(labels, scores, users))


@pytest.mark.parametrize("by_user", [auc_by_user, gauc_by_user, logloss_by_user])
def test_the_standard_error_over_users_matches_the_jackknife(by_user):
    rng = np.random.default_rng(0)
    users = np.repeat(np.arange(200), rng.integers(2, 20, 200))
    labels = rng.random(len(users)) < 0.4
    scores = 1 / (1 + np.exp(labels * rng.normal(-1, 1, 200)[users] - rng.normal(size=len(users))))
    metric = {
        auc_by_user: lambda y, s, u: roc_auc_score(y, s),
        gauc_by_user: gauc,
        logloss_by_user: lambda y, s, u: log_loss(y, s),
    }[by_user]
    without = [metric(labels[users != u], scores[users != u], users[users != u]) for u in range(200)]
    assert rv.stats.interval(by_user(labels, scores, users)).standard_error == pytest.approx(
        np.std(without) * 199**0.5, rel=0.03
    )


@pytest.mark.parametrize(
    ("labels", "scores", "cause"),
    [
        ([1, 0], [0.5], "shape"),
        ([1, 2], [0.1, 0.2], "0 or 1"),
        ([1, 0], [np.nan, 0.2], "Row 0"),
        ([1, 0], [3, 0.2], "sigmoid"),
    ],
)
def test_bad_rows_are_refused(labels, scores, cause):
    with pytest.raises(rv.InputError, match=cause):
        logloss(labels, scores)


@pytest.mark.parametrize("base", [0.3, -0.3, 1e300, -5e-324, 2**60])
def test_gauc_tells_neighbouring_scores_apart(base):
    above = base + 1 if isinstance(base, int) else np.nextafter(base, np.inf)
    assert rv.metrics.gauc([1, 0, 0, 1, 1, 0], [above, base, above, base, 7, -7], list("aabbcc")) == pytest.approx(
        2 / 3
    )
    assert rv.metrics.gauc([1, 0], [0.0, -0.0], list("aa")) == 0.5
