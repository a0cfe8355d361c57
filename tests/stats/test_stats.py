import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats as scipy_stats
from statsmodels.stats.multitest import multipletests

import receval_nb as rv
from receval_nb.stats import compare, holm, interval, judge

USERS = 200
# Standard deviations of (a seed's effect on all users, a model's taste for a user, the rest).
NOISE = {"seeds": (0.3, 0.1, 0.3), "users": (0.005, 1.0, 0.5), "both": (0.07, 0.7, 0.5)}


def simulated_model(rng, seeds, noise, gain=0.0):
    """One seed stands for a deterministic model, which has no seed effect."""
    by_seed, by_user, rest = NOISE[noise]
    effects = rng.normal(0, by_seed, (seeds, 1)) * (seeds > 1)
    return gain + effects + rng.normal(0, by_user, USERS) + rng.normal(0, rest, (seeds, USERS))


@pytest.mark.parametrize(("noise", "gain"), [("seeds", 0.9), ("users", 0.45)])
def test_a_real_gain_is_found(noise, gain):
    rng = np.random.default_rng(0)
    trials = [compare(simulated_model(rng, 5, noise, gain), simulated_model(rng, 5, noise)) for _ in range(200)]
    assert np.mean([judge([trial], margin=0.01)[0].verdict == "better" for trial in trials]) > 0.9


def test_with_one_seed_each_it_is_the_paired_t_test():
    a, b = np.random.default_rng(0).random((2, 40))
    ours, theirs = compare(a, b), scipy_stats.ttest_rel(a, b)
    assert [ours.p, ours.low, ours.high] == pytest.approx([theirs.pvalue, *theirs.confidence_interval()])


def test_a_case_worked_by_hand():
    # Users' means 2, 4, 3: variance 1, over 3. Seeds' means 1, 5: variance 8, over 2. The residuals are all 0.
    # The tables give t = 4.3027 for two degrees of freedom, and 12.7062 for one.
    result = interval([[0, 2, 1], [4, 6, 5]])
    assert (result.difference, result.few_seeds) == (3, True)
    assert result.high - 3 == pytest.approx((4.3027**2 / 3 + 12.7062**2 * 4) ** 0.5, rel=1e-5)
    assert result.standard_error == pytest.approx((13 / 3) ** 0.5)
    assert scipy_stats.t.ppf(0.975, result.df) * result.standard_error == pytest.approx(result.high - 3)
    at_p = [scipy_stats.t.ppf(1 - result.p / 2, df) for df in (2, 1)]
    assert at_p[0] ** 2 / 3 + at_p[1] ** 2 * 4 == pytest.approx(9)


def test_paired_seeds_are_the_t_test_over_their_differences():
    luck, gains = np.array([[0.0], [5], [-7], [3]]), np.array([[1.0], [2], [1.5], [1.2]])
    users = np.linspace(0, 1, 1000)
    paired = compare(users + luck + gains, users + luck, paired=True)
    assert paired.p == pytest.approx(scipy_stats.ttest_1samp(gains.ravel(), 0).pvalue)
    assert compare(users + luck + gains, users + luck).p > 0.5
    with pytest.raises(rv.InputError, match="Paired seeds must be the same"):
        compare(users + luck, users + luck[:3], paired=True)


@pytest.mark.parametrize("hits", [0, 1, 2, 5])
def test_with_rare_hits_equivalence_needs_the_exact_poisson_bound(hits):
    result = interval(np.arange(1000) < hits)
    exact = scipy_stats.chi2.ppf(0.95, 2 * hits + 2) / 2 / 1000
    assert result.p_equivalent(1.01 * exact) < 0.05 < result.p_equivalent(0.98 * exact)


@pytest.mark.parametrize("values", [np.zeros(30), np.ones(30), np.zeros((5, 30))])
def test_no_interval_has_zero_width(values):
    result = interval(values)
    assert result.high - result.low == pytest.approx(2 * 3 / 30, rel=0.002)


def test_identical_runs_differ_by_nothing():
    for values in (np.random.default_rng(0).random((3, 9)), np.zeros(9)):
        assert (compare(values, values).difference, compare(values, values).p) == (0, 1)


def test_verdicts():
    noise = np.tile([-0.01, 0.01], 200)  # a standard error of 0.0005
    family = [
        compare(gap + scale * noise, 0 * noise) for gap, scale in ((0.1, 1), (-0.1, 1), (0, 1), (0, 100), (0.005, 1))
    ]
    verdicts = judge(family, margin=0.01)
    assert [each.verdict for each in verdicts] == ["better", "worse", "equivalent", "inconclusive", "better"]
    assert [each.negligible for each in verdicts] == [False] * 4 + [True]
    assert judge(family[:1], margin=0.01, higher_is_better=False)[0].verdict == "worse"


@pytest.mark.slow
@given(st.lists(st.sampled_from([0, 0.001, 0.02, 0.03, 0.4, 1]), min_size=1))
@settings(max_examples=15)
def test_holm_equals_statsmodels(p):
    assert holm([np.nan, *p])[1:] == pytest.approx(multipletests(p, method="holm")[1])


def test_holm_takes_away_a_verdict_that_one_test_would_give():
    noise = np.tile([-0.01, 0.01], 200)
    marginal, nothing = compare(0.0011 + noise, 0 * noise), compare(noise, 0 * noise)
    assert judge([marginal], margin=0)[0].verdict == "better"
    assert judge([marginal, nothing], margin=0)[0].verdict == "inconclusive"


@pytest.mark.parametrize(("a", "b"), [([1, 2], [1, 2, 3]), ([1, np.nan], [1, 2]), ([], []), (["x"], [1])])
def test_bad_arrays_are_refused(a, b):
    with pytest.raises(rv.InputError):
        compare(a, b)


@pytest.mark.slow
@pytest.mark.parametrize("noise", NOISE)
@pytest.mark.parametrize(("seeds", "family"), [((5, 5), 1), ((5, 1), 1), ((1, 1), 1), ((5, 5), 4)])
def test_the_smallest_detectable_difference_is_detected_in_about_four_trials_of_five(noise, seeds, family):
    rng = np.random.default_rng(0)

    def study(gain):
        return simulated_model(rng, seeds[0], noise, gain), simulated_model(rng, seeds[1], noise)

    smallest = np.mean([rv.stats.power(*study(0), family=family).detectable for _ in range(100)])
    found = np.mean([compare(*study(smallest)).p < 0.05 / family for _ in range(600)])
    print(f"detected in {found:.1%}")
    assert 0.74 <= found <= 0.86


def test_variance_is_put_down_to_seeds_or_users():
    # Five seeds with means 0..4 and users at -1, +1: V = 1 from users + 1/2 from seeds.
    assert rv.stats.power(np.arange(5)[:, None] + [-1, 1], [0, 0]).seed_share == pytest.approx(1 / 3)
    noise = np.random.default_rng(0).normal(size=(5, 20_000))
    assert rv.stats.power(noise, np.zeros(20_000)).seed_share > 0.9  # it varies by user, yet seeds average it away


def test_the_seeds_needed_agree_with_statsmodels_and_no_number_overcomes_the_users():
    from statsmodels.stats.power import TTestPower

    by_seed = np.array([-2, -1, 0, 1, 2.0])[:, None] + np.zeros(1000)
    needed = TTestPower().solve_power(effect_size=0.7 / 2.5**0.5, alpha=0.05, power=0.8)
    assert rv.stats.power(by_seed + 0.7, np.zeros(1000)).seeds_needed == pytest.approx(needed, abs=1)
    by_user = np.tile([-10, 10], 500)  # a standard error of 0.32
    assert rv.stats.power(by_seed + 0.7, by_user).seeds_needed == np.inf
    assert 5 < rv.stats.power(by_seed + 0.7, by_user, margin=2).seeds_needed < 100


@pytest.mark.parametrize("paired", [False, True])
def test_no_interval_is_narrower_than_the_t_test_s(paired):
    from scipy.stats import ttest_1samp

    rng = np.random.default_rng(0)
    at_the_floor = 0
    for _ in range(150):
        a, b = rng.normal(size=(2, 3, 60))
        found = rv.stats.compare(a, b, paired=paired)
        low, high = ttest_1samp(a.mean(axis=0) - b.mean(axis=0), 0).confidence_interval()
        assert found.low <= low + 1e-12 and found.high >= high - 1e-12
        at_the_floor += found.high < high + 1e-9
    assert at_the_floor


def test_one_more_seed_of_the_same_model_is_seldom_called_better():
    from receval_nb.stats.intervals import compare_one_more

    rng = np.random.default_rng(0)
    runs = (rng.normal(size=(4, 1)) * 0.2 + rng.normal(size=(4, 100)) for _ in range(400))
    tests = [compare_one_more(each[:1], each[1:]) for each in runs]
    assert 0.01 < np.mean([test.difference > 0 and test.p / 2 < 0.05 for test in tests]) < 0.08
