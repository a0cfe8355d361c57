"""The focus's claim, paired seeds and the customary t-test, on outcomes that are set by hand."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_1samp, ttest_rel

import receval_nb as rv
from receval_nb.results.run import Ranks

USERS = 1000


def results_of(models, cells=None, focus="", **variant_of):
    """Each model is a seeds-by-users array of hits."""
    truth = pd.DataFrame({"user": [f"u{n:04}" for n in range(USERS)], "item": "a"})
    base = rv.score(truth, {"m": truth.assign(score=1)}, complete=True)
    runs = [
        rv.Run(
            model=name,
            seed=seed,
            deterministic=np.ndim(hits) == 1,
            fingerprint=base.study.fingerprint,
            outcome=Ranks(
                np.arange(USERS), np.where(row, 0, 99), np.zeros(USERS, int), np.full(USERS, 100), np.zeros((USERS, 0))
            ),
            variant_of=variant_of.get(name, ""),
        )
        for name, hits in models.items()
        for seed, row in enumerate(np.atleast_2d(hits))
    ]
    return rv.Results(base.study, base.users, base.user_ids, runs, cells=cells, focus=focus)


def hits(start, stop):
    return (np.arange(USERS) >= start) & (np.arange(USERS) < stop)


def test_beating_every_rival_needs_no_correction_and_has_the_largest_p():
    # Each rival misses 60 of the focus's hits and has 37 to 39 of its own: p is near 0.03, and Holm's is not.
    field = {"mine": hits(0, 300)} | {f"r{own}": hits(60, 300 + own) for own in (37, 38, 39)}
    results = results_of(field, focus="mine")
    claim = results.claim("mine").iloc[0]
    assert (claim["verdict"], claim["rival"], claim["rivals"]) == ("better", "r39", 3)
    assert claim["p"] == pytest.approx(ttest_rel(field["mine"] * 1, field["r39"] * 1).pvalue)
    assert set(results.compare("mine", "recall@10")["verdict"]) == {"inconclusive"}
    report = rv.Report(results)
    report.focus("mine")
    assert "mine is better than all 3 rivals" in repr(report.finding())


def test_one_rival_that_is_not_beaten_ends_the_claim_even_if_it_is_not_the_best():
    field = {"mine": hits(0, 300), "close": hits(0, 290), "other": hits(400, 680)}
    claim = results_of(field).claim("mine").iloc[0]
    assert (claim["verdict"], claim["rival"], claim["is_best"]) == ("inconclusive", "other", False)


def test_losing_to_one_rival_of_many_needs_the_correction():
    field = {"mine": hits(60, 339), "ahead": hits(0, 300)} | {f"r{n}": hits(60 + n, 339 + n) for n in (1, 2, 3)}
    assert results_of(field, focus="mine").claim()["verdict"].item() == "inconclusive"
    assert results_of(field, focus="mine").claim(rivals=["ahead"])["verdict"].item() == "worse"


def test_seeds_are_paired_by_the_design_alone():
    luck, gain = np.array([100, 500, 300, 200, 400]), np.array([50, 55, 45, 52, 48])
    weak, strong = (np.array([hits(0, n) for n in sizes]) for sizes in (luck, luck + gain))

    def verdict(name, **design):
        return results_of({"a": strong, name: weak}, **design).compare("a", "recall@10")["verdict"].item()

    assert verdict("b") == "inconclusive"
    assert verdict("b", b="a") == "worse" != verdict("a (less)")
    assert verdict("b", cells={"a": ("r", "cape"), "b": ("r", "none")}) == "worse"
    grid = results_of({"a": strong, "b": weak}, cells={"a": ("r", "cape"), "b": ("r", "none")}).grid
    assert grid.gains()["verdict"].item() == grid.effects()["verdict"].item() == "better"
    assert grid.power()["detectable"].item() < 0.05
    assert results_of({"a": strong, "b": weak[:4]}, b="a").compare("a", "recall@10")["verdict"].item() != "worse"


def test_the_customary_t_test_says_what_it_leaves_out():
    seeded = np.array([hits(0, n) for n in (100, 500, 300)])
    results = results_of({"base": hits(0, 200), "mine": seeded})
    row = results.t_test("base", "recall@10").iloc[0]
    assert row["p"] == pytest.approx(ttest_1samp(seeded.mean(axis=0) - hits(0, 200), 0).pvalue) and row["p"] < 1e-9
    assert "seeds" in row["leaves_out"] and results.compare("base", "recall@10")["verdict"].item() == "inconclusive"


def test_too_few_seeds_are_named_before_anything_trains(data, capsys):
    class Stops:
        def fit(self, train, *, seed, validate):
            raise KeyboardInterrupt

        def score(self, queries): ...

    for seeds, models, said in (
        (range(2), 2, True),
        (range(5), 7, False),
        (range(5), 17, True),
        (range(10), 17, False),
    ):
        with pytest.raises(KeyboardInterrupt):
            rv.Experiment(
                data, rv.NextItem(holdout="last"), {f"m{n}": Stops() for n in range(models)}, seeds=seeds
            ).run()
        assert ("real differences may be missed" in capsys.readouterr().err) == said
