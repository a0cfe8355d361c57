"""Simple baselines for click prediction, whose scores are probabilities."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import expit

from receval_nb.common.arrays import Array, Ragged, blocks, count_matrix, scramble
from receval_nb.protocols.inputs import Queries, Train
from receval_nb.protocols.interface import ModelInfo, Validate

_FOLDS = 5
_RECENT = 5
_MOST_ROWS = 2_000_000


@dataclass
class Constant:
    """The training click rate, for every row: AUC 0.5, and the logloss to beat."""

    model_info = ModelInfo("Constant", summary="It predicts the training click rate for every row.")
    deterministic = True

    def fit(self, train: Train, *, seed: int, validate: Validate) -> None:
        assert train.labels is not None
        self._rate = float(train.labels.mean())

    def score(self, queries: Queries) -> Array:
        return np.full(len(queries), self._rate)


class _Counts:
    """Item statistics from some of the training users, scaled up to stand for all of them."""

    def __init__(self, train: Train, included: Array) -> None:
        assert train.rows is not None and train.labels is not None
        self._scale = len(included) / max(int(included.sum()), 1)
        self._categories = train.categories
        self._sequences, self._items = train.sequence_of[included[train.users]], train.items[included[train.users]]
        passed_over = train.rows.items[~train.labels & included[train.rows.users]]
        self._clicks, self._skips = (
            np.bincount(items, minlength=train.n_items) for items in (self._items, passed_over)
        )

    def _within(self, reach: int) -> sparse.csr_array:
        """How often the column's item came at most `reach` clicks after the row's."""
        pairs = [
            (self._items[:-gap], self._items[gap:], self._sequences[:-gap] == self._sequences[gap:])
            for gap in range(1, reach + 1)
        ]
        before, after = (np.concatenate([pair[side][pair[2]] for pair in pairs]) for side in (0, 1))
        return count_matrix(before, after, (len(self._clicks),) * 2)

    @cached_property
    def _pairs(self) -> tuple[sparse.csr_array, sparse.csr_array]:
        near = self._within(_RECENT)
        return self._within(1), (near + near.T).tocsr()

    def popularity(self, queries: Queries) -> list[Array]:
        return [np.log1p(self._scale * self._clicks[queries.items])]

    def history(self, queries: Queries) -> list[Array]:
        item, history = queries.items, queries.sequences

        def total(rows: Ragged, values: Array) -> Array:
            return np.bincount(rows.owners, values, len(rows))

        def matches(rows: Ragged, code: Array | None = None) -> Array:
            mine = rows.flat
            wanted = item[rows.owners]
            return total(rows, mine == wanted if code is None else code[mine] == code[wanted])

        features = [*self.popularity(queries), np.log1p(self._scale * self._skips[item])]
        features += [np.log1p(history.lengths), np.log1p(matches(history))]
        for rows, pairs in zip((history.tail(1), history.tail(_RECENT)), self._pairs, strict=True):
            together = pairs[rows.flat, item[rows.owners]] if rows.lengths.any() else np.zeros(0)
            features.append(np.log1p(self._scale * total(rows, together)))
        if self._categories is not None:
            same = matches(history, self._categories)
            features += [same > 0, same / np.maximum(history.lengths, 1), matches(history.tail(1), self._categories)]
        return features + ([] if queries.skipped is None else [np.log1p(matches(queries.skipped))])


@dataclass
class ClickPopularity:
    """A logistic regression on the log of the item's training clicks.

    A training row's counts come from other users, in five folds. Counted with its own click, every
    positive row would look more popular than it will at test time. At most two million rows, evenly
    spread, are used to fit the few weights.
    """

    model_info = ModelInfo("Popularity", summary="It is a logistic regression on an item's training clicks.")
    deterministic = True

    def fit(self, train: Train, *, seed: int, validate: Validate) -> None:
        from sklearn.linear_model import LogisticRegression  # slow to import
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import StandardScaler

        assert train.rows is not None and train.labels is not None
        fold = np.arange(train.n_users) % _FOLDS
        used = np.sort(np.argsort(scramble(np.arange(len(train.labels))))[:_MOST_ROWS])
        features, labels = [], []
        for left_out in range(_FOLDS):
            counts = _Counts(train, fold != left_out)
            rows = used[fold[train.rows.users[used]] == left_out]
            features += [self._features(counts, train.rows.take(rows[block])) for block in blocks(len(rows), 50_000)]
            labels.append(train.labels[rows])
        self._counts = _Counts(train, np.ones(train.n_users, dtype=bool))
        self._regression = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
        self._regression.fit(np.vstack(features), np.concatenate(labels))

    def score(self, queries: Queries) -> Array:
        # Not `predict_proba`: its matrix product rounds by a row's place, which would break true ties.
        scaler, regression = self._regression
        logits = (scaler.transform(self._features(self._counts, queries)) * regression.coef_).sum(axis=1)
        return expit(logits + regression.intercept_)

    def _features(self, counts: _Counts, queries: Queries) -> Array:
        return np.column_stack(counts.popularity(queries))


@dataclass
class Logistic(ClickPopularity):
    """A logistic regression on history features, fitted as `ClickPopularity` is.

    The features: the item's clicks and non-clicks; the history's length; repeats of the item in it; how
    often the item followed the last one, or came near the last five; and matches in category.
    """

    model_info = ModelInfo(
        "Logistic", summary="It is a logistic regression on counts from the user's history.", is_strong_baseline=True
    )

    def _features(self, counts: _Counts, queries: Queries) -> Array:
        return np.column_stack(counts.history(queries))
