"""Models that cheat with only what the kit hands them gain nothing, are refused, or are reported."""

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from helpers import evaluate, value
from scipy.special import expit

import receval_nb as rv
from receval_nb.models.shortcut_probes import PopularityOnBothSides

USERS, ITEMS, EVENTS = 1500, 300, 8


def events(*, drifting=0, repeating=False, rare=False, numbered=False):
    """Users choose by popularity alone, unless an artefact is asked for. `drifting` is an item's lifetime."""
    rng = np.random.default_rng(0)
    items = 5 * ITEMS if rare or numbered else ITEMS
    weights = rng.permutation(1 / (np.arange(items) + (200 if rare else 10)))
    peaks = rng.uniform(0, 1000, items)
    rows = []
    for user in range(USERS):
        start = rng.uniform(0, 1000)
        own = weights * np.exp(-np.abs(peaks - start) / drifting) if drifting else weights
        chosen = rng.choice(items, EVENTS, replace=False, p=own / own.sum())
        if repeating and user % 4 == 0:
            chosen[-2:] = chosen[:2]
        rows += [(user, item, int(start * 100) + step) for step, item in enumerate(chosen)]
    frame = pd.DataFrame(rows, columns=["user", "item", "timestamp"])
    return rv.read_log(frame.assign(item=pd.factorize(frame["item"])[0]) if numbered else frame, simulated=True)


def working(data, protocol):
    table = rv.Experiment(data, protocol, ["popularity"]).shortcuts()
    assert list(table)[:6] == ["shortcut", "honest", "exploiting", "gain", "low", "high"]
    return set(table.loc[table["low"] > 0, "shortcut"])


@pytest.fixture(scope="module")
def plain():
    return events()


@pytest.mark.parametrize(
    "protocol",
    [
        rv.NextItem(),
        rv.NextItem(repeats="spare"),
        rv.NextItem(negatives=50),
        rv.NextItem(holdout="time"),
        rv.Click(),
        rv.Click(metric="logloss"),
    ],
)
def test_every_probe_is_quiet_on_data_without_its_artefact(plain, protocol):
    assert working(plain, protocol) == set()


def test_other_users_future_is_reported_and_a_time_split_closes_it():
    data = events(drifting=10)
    assert working(data, rv.NextItem()) >= {"other users' future"}
    assert working(data, rv.NextItem(holdout="time", test_share=0.01, validation_share=0.01)) == set()


def test_the_next_unused_id_is_reported():
    assert "the next unused item id" in working(events(numbered=True), rv.NextItem(min_item_events=1))


def test_seen_items_first_gains_nothing_unless_repeats_are_spared():
    data = events(repeating=True)
    results = evaluate(rv.NextItem().split(data), ["popularity", "own_history"])
    assert value(results, "recall@10", "own_history") == value(results, "recall@10", "popularity")
    assert working(data, rv.NextItem(repeats="spare")) == {"spared repeats"}


@pytest.mark.parametrize("protocol", [rv.NextItem(holdout="time", negatives=100), rv.Click(holdout="time")])
def test_the_filter_gives_no_item_away_in_a_time_split_unless_it_counts_all_events(protocol):
    rng = np.random.default_rng(0)  # items have four events on average, so those that reach five were often lucky late
    draws = {"user": rng.integers(USERS, size=30_000), "item": rng.integers(7500, size=30_000)}
    data = rv.read_log(pd.DataFrame(draws).assign(timestamp=range(30_000)), simulated=True)
    protocol = protocol.but(min_user_events=1)
    assert np.bincount(protocol.split(data).train.items).min() >= 5
    assert "the filter's deficit" in working(data, protocol.but(filter_on="all")) - working(data, protocol)


def test_rare_items_first_is_reported_under_negatives_by_popularity():
    assert "the negatives' distribution" in working(
        events(rare=True), rv.NextItem(negatives=100, sampling="popularity")
    )


def test_negatives_that_ignore_time_are_reported_and_those_in_use_give_little_away():
    data = events(drifting=10)
    uniform, in_use = (rv.Experiment(data, rv.Click(sampling=each), ["constant"]) for each in ("uniform", "time"))
    gains = [each.shortcuts().set_index("shortcut").loc["the negatives' distribution"] for each in (uniform, in_use)]
    assert gains[0]["low"] > 0.2 and gains[1]["exploiting"] < 0.7
    rows = in_use.split.test
    chosen = set(zip(in_use.split.data.users, in_use.split.data.items, strict=True))
    assert [pair in chosen for pair in zip(rows.queries.users, rows.queries.items, strict=True)] == rows.labels.tolist()


def test_the_opening_warns_only_of_a_shortcut_as_large_as_the_claim(tmp_path):
    data = events(drifting=10)
    small = rv.Experiment(data, rv.NextItem(), ["popularity", "random"], seeds=[0]).report()
    assert small.checklist()["status"][4] == "concern"
    small.save(tmp_path)
    assert rv.verify(tmp_path)
    large = rv.Experiment(data, rv.NextItem(), ["popularity", "item_knn"]).report()
    assert "less than the difference" in large.checklist()["answer"][4] and "shortcuts" in repr(large)


class Odds:
    """Popularity, and then `combine` over the batch."""

    deterministic = True

    def __init__(self, combine):
        self.combine = combine

    def fit(self, train, *, seed, validate):
        self.odds = np.bincount(train.items, minlength=train.n_items) + 1.0

    def score(self, queries):
        return self.combine(self.odds[queries.items], queries)


def among_siblings(odds, queries):
    rivals = np.bincount(queries.users, odds)[queries.users] - odds
    return odds / (odds + np.where(rivals > 0, rivals, 30))


def test_sibling_rows_never_meet_in_a_batch_and_check_model_brings_them_together(plain):
    models = {"honest": Odds(lambda odds, _: odds / (odds + 30)), "cheat": Odds(among_siblings)}
    results = evaluate(rv.Click(negatives=3).split(plain), models)
    assert value(results, "auc", "cheat") == value(results, "auc", "honest")
    with pytest.raises(rv.InputError, match="in another batch"):
        rv.check_model(Odds(among_siblings), task="click")


def test_a_score_that_depends_on_the_batch_is_refused_and_a_random_one_is_flagged(click_split):
    with pytest.raises(rv.InputError, match="another score in a batch than alone"):
        evaluate(click_split, [Odds(lambda odds, _: expit(odds - odds.mean()))])
    rng = np.random.default_rng(0)
    noisy = evaluate(click_split, [Odds(lambda odds, _: rng.random(len(odds)))])
    assert any("asked for twice" in warning for warning in noisy.warnings)


def test_a_later_history_never_shows_an_earlier_target(data):
    class Reader:
        deterministic = True

        def fit(self, train, *, seed, validate):
            self.longest = {}

        def score(self, queries):
            assert len(set(queries.users)) == len(queries)
            for user, length in zip(queries.users, queries.lengths, strict=True):
                assert length >= self.longest.get(user, 0)
                self.longest[user] = length
            return queries.pick(np.zeros(queries.n_items))

    split = rv.NextItem(holdout="time", targets="all").split(data)
    assert len(evaluate(split, [Reader()]).user_ids) < len(split.test)


def test_an_auc_clearly_under_one_half_draws_a_warning(plain):
    results = evaluate(rv.Click().split(plain), {"flipped": Odds(lambda odds, _: 1 / odds), "flat": "constant"})
    assert "The AUC of flipped is clearly under one half" in " ".join(results.warnings)


def test_a_model_that_reads_the_future_carries_its_concern_to_the_main_table_by_both_routes(tmp_path):
    models = {
        "Mine": PopularityOnBothSides(half_life=1 / 256),
        "recent": {"model": "recent_popularity", "half_life": 1 / 256},
        "ease": "ease",
    }
    experiment = rv.Experiment(events(drifting=10), rv.NextItem(), models, focus="Mine")
    experiment.report().save(tmp_path / "report")
    tables = [
        rv.across({"Shop": source}).main_table().blocks[0].latex() for source in (experiment, tmp_path / "report")
    ]
    assert tables[0] == tables[1] and "without leaks? Other users' later events are in training" in tables[0]

    page = BeautifulSoup((tmp_path / "report/report.html").read_text(), "html.parser")
    assert len(page.select("nav a")) <= 11 and page.select_one("#finding .concern")
    assert all(page.select_one(link["href"]) for link in page.select("a.model, .checklist a")) and page.select(
        "a.model"
    )
    offered, earlier = (pd.read_csv(tmp_path / f"report/tables/{name}.csv") for name in ("lead_over_rivals", "rivals"))
    assert list(offered["difference"]) == list(-earlier["difference"]) and not page.select('a[download="rivals.csv"]')
