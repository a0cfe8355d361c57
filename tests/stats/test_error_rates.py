"""A few cells of the tables in docs/method.md, which benchmarks/error_rates.py fills."""

from functools import partial

import default_error_rates
import numpy as np
import pytest
import simulated_studies as studies

pytestmark = pytest.mark.slow

TRIALS = 2000


@pytest.mark.parametrize(
    ("task", "seeds", "ratio", "design", "family"),
    [
        (studies.ranking, 5, 3, "deterministic", 16),
        (studies.ranking, 2, 10, "unpaired", 1),
        (studies.ranking, 3, 1, "paired", 1),
        (studies.ranking, 10, 0, "unpaired", 1),
        (studies.pooled_auc, 5, 10, "paired", 1),
        (studies.pooled_auc, 3, 0, "deterministic", 1),
    ],
)
def test_equal_models_get_few_false_claims(task, seeds, ratio, design, family):
    assert max(studies.false_claims(task, seeds, ratio, design, TRIALS, family)) <= 0.065


@pytest.mark.parametrize(("users", "gap"), [(30, 0.01), (30, 0.1), (30, 0.2), (100, 0.01), (100, 0.05)])
def test_sparse_hits_are_seldom_falsely_equivalent(users, gap):
    study = partial(studies.nested_hits, np.random.default_rng(0), users, 0.05, 0.05 + gap)
    assert studies.verdict_rate(study, "equivalent", gap, TRIALS) <= 0.065


@pytest.mark.parametrize("from_seeds", [0, 0.9])
def test_equivalence_is_shown_when_true_and_seldom_otherwise(from_seeds):
    study = partial(studies.normal_study, np.random.default_rng(0), 5, from_seeds, 0.2)
    assert studies.verdict_rate(partial(study, 0), "equivalent", 4, TRIALS) >= 0.8
    assert studies.verdict_rate(partial(study, 4), "equivalent", 4, TRIALS) <= 0.065


def test_three_seeds_find_an_effect_of_four_standard_errors():
    study = partial(studies.normal_study, np.random.default_rng(0), 3, 0.1, 0.2, 4)
    assert studies.verdict_rate(study, "better", 0, TRIALS) >= 0.75


def test_pooled_periods_keep_their_error_rate_where_counting_users_again_does_not():
    by_user, as_new = studies.pooled_false_claims(TRIALS, seeds=1, recurring=1.0)
    assert by_user <= 0.065 and as_new > 0.08


@pytest.mark.filterwarnings("ignore:One user has")
def test_one_user_with_half_of_the_events_misleads_only_a_mean_over_queries():
    assert default_error_rates.false_claims_with_a_heavy_user(400) <= 0.065
    assert default_error_rates.false_claims_with_a_heavy_user(100, average="queries") > 0.12
