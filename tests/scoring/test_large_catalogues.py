"""The quick ways of ranking give the ranks that counting by hand gives."""

import numpy as np
import pandas as pd
import pytest
from helpers import evaluate, fit_one, log, names, unfiltered
from scipy import sparse

import receval_nb as rv
from receval_nb.models.counting import Markov
from receval_nb.scoring import loop, tiled_ranks


@pytest.fixture(autouse=True)
def all_catalogues_are_large(monkeypatch):
    monkeypatch.setattr(loop, "LARGE_CATALOGUE", 1)
    monkeypatch.setattr(loop, "BLOCK_ROWS", 10)
    monkeypatch.setattr(tiled_ranks, "_QUERIES", 24)


@pytest.fixture(scope="module", params=[{}, {"hide_seen": False}, {"ties": "group"}], ids=str)
def wide(request):
    """More items than two tiles hold; with repeated targets and, if grouped, several targets for a query."""
    rng = np.random.default_rng(0)
    columns = {"user": rng.integers(150, size=6000), "item": (1500 * rng.random(6000) ** 3).astype(int)}
    data = rv.read_log(pd.DataFrame(columns | {"timestamp": rng.integers(20, size=6000)}))
    split = rv.NextItem(holdout="last", min_user_events=1, min_item_events=1, **request.param).split(data)
    assert split.train.n_items > 2 * tiled_ranks._ITEMS
    return split


class Dots:
    """Small whole numbers: every product is exact, and ties abound."""

    deterministic = True

    def __init__(self, dtype=np.float32, scale=1):
        self.dtype, self.scale = dtype, scale

    def fit(self, train, *, seed, validate):
        rng = np.random.default_rng(0)
        self.users, self.items = (rng.integers(-3, 4, (n, 5)) * self.scale for n in (train.n_users, train.n_items))

    def query_vectors(self, queries):
        return self.users[queries.users].astype(self.dtype)

    def item_vectors(self):
        return self.items.astype(self.dtype)


class Signed:
    """Its own part also lowers items, and cancels some."""

    deterministic = True

    def fit(self, train, *, seed, validate):
        rng, shape = np.random.default_rng(0), (train.n_users, train.n_items)
        self.shared = rng.integers(6, size=train.n_items)
        self.own = rng.integers(-5, 3, shape) * (rng.random(shape) < rng.random((train.n_users, 1)) ** 3)

    def score(self, queries):
        return self.shared + self.own[queries.users]

    def score_parts(self, queries):
        return self.shared, sparse.coo_array(self.own[queries.users])


def check_by_hand(split, model):
    fitted, test = fit_one(split, model), split.test
    found = evaluate(split, [model]).runs[0].outcome
    if hasattr(fitted, "score"):
        table = fitted.score(test.queries)
    else:
        table = fitted.query_vectors(test.queries) @ fitted.item_vectors().T
    expected = []
    for query, row in enumerate(table):
        hidden = set() if test.seen is None else set(test.seen[query]) - set(test.targets[query])
        shown = np.delete(row, list(hidden))
        expected += [((shown > row[item]).sum(), (shown == row[item]).sum() - 1) for item in test.targets[query]]
        top = found.top_items[query]
        assert found.candidates[query] == len(shown) and len(set(top) - hidden) == 20
        assert row[top].tolist() == sorted(shown, reverse=True)[:20]
    assert list(zip(found.above, found.tied, strict=True)) == expected


@pytest.mark.parametrize(
    "model", [Dots(), Dots(np.float64), Signed(), "popularity", "markov", "own_history", "item_knn"]
)
def test_ranks_ties_and_lists_are_exact_without_dense_rows(wide, model, monkeypatch):
    monkeypatch.delattr(loop, "rank_block")
    check_by_hand(wide, model)


@pytest.mark.parametrize("options", [{"holdout": "last"}, {"holdout": "last", "ties": "group"}, {"hide_seen": False}])
@pytest.mark.parametrize(("half_life", "stray"), [(0.05, 0), (1.0, 0), (0.05, 30)])
def test_recent_popularity_ranks_as_its_scores_do_without_dense_rows(options, half_life, stray, monkeypatch):
    rng = np.random.default_rng(0)
    # Some users stop early, and so meet few items with a count. User 0 hides more items than are kept as leaders.
    users = np.append(rng.integers(150, size=4000), np.zeros(400, dtype=int))
    times = 10_000 + rng.integers(np.where(users, users // 4 + 2, 40))
    times[:stray] = 0  # so long ago that their weight rounds to 0
    items = (1500 * rng.random(len(users)) ** 3).astype(int)
    data = rv.read_log(pd.DataFrame({"user": users, "item": items, "timestamp": times}))
    split = rv.NextItem(min_user_events=1, min_item_events=1, **options).split(data)
    monkeypatch.delattr(loop, "rank_block")
    check_by_hand(split, {"model": "recent_popularity", "half_life": half_life})


def test_a_target_is_ranked_by_its_score_in_the_tile_even_if_the_guess_differs(wide, monkeypatch):
    guess = tiled_ranks._Tiles._guess
    monkeypatch.setattr(tiled_ranks._Tiles, "_guess", lambda self: np.nextafter(guess(self), np.float32(np.inf)))
    check_by_hand(wide, Dots())


class Crowded(Dots):
    """Scores near 2 ** 23, where float32 holds whole numbers only. Each is exact, and has rivals one bit away."""

    def fit(self, train, *, seed, validate):
        rng = np.random.default_rng(0)
        self.users = np.column_stack([np.ones(train.n_users), rng.choice([-1, 1], train.n_users)])
        self.items = np.column_stack([np.full(train.n_items, 2**23 + 2**20), rng.integers(1000, size=train.n_items)])


@pytest.mark.parametrize(("error", "room", "is_counted_once"), [(1, 128, True), (9, 128, False), (1, 1, False)])
def test_a_guess_that_is_off_by_rounding_costs_no_second_count(wide, error, room, is_counted_once, monkeypatch):
    guess, count, calls = tiled_ranks._Tiles._guess, tiled_ranks._Tiles._count, []

    def wrong_guess(self):
        right = guess(self)
        return right + np.resize([-error, 0, error], len(right)).astype(right.dtype)

    monkeypatch.setattr(tiled_ranks, "_CLOSE", room)
    monkeypatch.setattr(tiled_ranks._Tiles, "_guess", wrong_guess)
    monkeypatch.setattr(tiled_ranks._Tiles, "_count", lambda self, *given: calls.append(self) or count(self, *given))
    check_by_hand(wide, Crowded())
    assert (len(calls) == len(set(calls))) == is_counted_once


@pytest.mark.parametrize("tiles", [True, False])
def test_items_with_one_vector_tie_in_every_tile(wide, tiles, monkeypatch):
    if not tiles:
        monkeypatch.setattr("receval_nb.scoring.loop.LARGE_CATALOGUE", 10**9)

    class Same(Dots):
        def fit(self, train, *, seed, validate):
            rng = np.random.default_rng(0)
            self.users, self.items = (
                rng.normal(size=(train.n_users, 64)),
                np.tile(rng.normal(size=64), (train.n_items, 1)),
            )

    found = evaluate(wide, [Same()]).runs[0].outcome
    assert not found.above.any() and (found.tied == found.candidates[found.query] - 1).all()


def test_whole_number_vectors_and_a_replaced_score_take_the_dense_way(wide):
    class Reversed(Markov):
        def score(self, queries):
            return -super().score(queries)

    check_by_hand(wide, Dots(np.int64))
    check_by_hand(wide, Reversed())


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("scale", [np.nan, 1e25])
def test_scores_that_are_not_finite_are_still_refused(wide, scale):
    with pytest.raises(rv.InputError, match="must be finite"):
        evaluate(wide, [Dots(scale=scale)])


def test_parts_that_disagree_with_the_score_are_refused(wide):
    class Wrong(Signed):
        def score_parts(self, queries):
            return -self.shared, super().score_parts(queries)[1]

    with pytest.raises(rv.InputError, match="not what score gives"):
        evaluate(wide, [Wrong()])


def test_a_catalogue_shorter_than_the_list_leaves_it_padded():
    split = unfiltered().split(log("u: a b c d; v: b a e c"))
    for model in (Dots(), "markov"):
        top = evaluate(split, [model]).runs[0].outcome.top_items
        assert [sorted(names(split, row[:2])) for row in top] == [["d", "e"], ["c", "d"]] and (top[:, 2:] == -1).all()
