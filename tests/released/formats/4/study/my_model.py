"""A model to start from. It only returns scores: the kit splits, hides seen items, ranks and tests.

A torch module works too, with `__init__(self, width)` and `forward(self, x, mask)`: see receval's docs/own-network.md.
"""

import numpy as np


class MyModel:
    """Items that often came straight after the user's last one, and then popular ones."""

    deterministic = True  # it ignores the seed, so it runs once

    def fit(self, train, *, seed, validate):
        counts = np.bincount(train.items, minlength=train.n_items)
        self.popularity = counts / (counts.max() + 1)
        self.following = {}
        for items in train.sequences:
            for before, after in zip(items[:-1], items[1:]):
                self.following.setdefault(before, []).append(after)

    def score(self, queries):
        scores = np.tile(self.popularity, (len(queries), 1))  # a row for each query, a column for each item
        for row, items in zip(scores, queries.sequences):
            if len(items):
                np.add.at(row, self.following.get(items[-1], []), 1)
        return scores
