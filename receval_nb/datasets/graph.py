"""The friend graph, and a check that it belongs to the log."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from receval_nb.common.arrays import Array, Ragged, count_matrix, distinct, freeze

GRAPH_CHECK = "a graph no better than its shuffle"
NOISE = "The friend graph is no better than its shuffle, and may belong to other data"

_SAMPLED_LINKS = 20_000
_SHUFFLES = 10
_FEWEST_LINKS = 50
# The odds that linked users share an item, over those odds with users shuffled: 1.04 for Ciao's ratings with the wrong
# release's graph, and over 2.5 for graphs that belong to their logs.
_LEAST_ODDS_RATIO = 1.25


@dataclass(frozen=True, eq=False)
class Edges:
    """Directed links between user codes, with the time each was made if that is known."""

    users: Array
    friends: Array
    times: Array | None = None

    def __post_init__(self) -> None:
        freeze(self)

    @classmethod
    def none(cls) -> "Edges":
        return cls(np.zeros(0, dtype=np.int32), np.zeros(0, dtype=np.int32))

    def frame(self, user_ids: pd.Index) -> pd.DataFrame:
        dated = {} if self.times is None else {"timestamp": self.times}
        return pd.DataFrame({"user": user_ids[self.users], "friend": user_ids[self.friends], **dated})


@dataclass(frozen=True)
class Overlap:
    """The share of links whose two users have an item in common, as given and with users shuffled."""

    observed: float
    shuffled: float
    shuffled_sd: float
    #: Whether the most popular items were left out.
    rare: bool = False

    def __str__(self) -> str:
        return (
            f"{self.observed:.1%} of linked users have {'a less popular' if self.rare else 'an'} item in common, "
            f"against {self.shuffled:.1%} with the users shuffled."
        )

    @property
    def like_noise(self) -> bool:
        """Whether linked users have items in common hardly more often than shuffled users do.

        Always False if nearly any two users share an item, since the comparison then shows nothing.
        """
        odds = _LEAST_ODDS_RATIO * self.shuffled
        needed = max(odds / (odds + 1 - self.shuffled), self.shuffled + 3 * self.shuffled_sd)
        return self.shuffled < 0.9 and self.observed <= needed


def graph_overlap(users: Array, items: Array, followers: Array, followed: Array) -> Overlap | None:
    """Measure how often linked users have an item in common, in the real graph and with its users shuffled.

    The shares are estimated from a fixed sample of links. Return None if there are too few links.
    """
    n_users = int(max(users.max(), followers.max(), followed.max())) + 1
    other = followers != followed
    links = Ragged.from_pairs(followers[other], followed[other], n_users)
    if len(links.values) < _FEWEST_LINKS:
        return None
    chosen = count_matrix(users, items, (n_users, int(items.max()) + 1)).astype(bool)
    rng = np.random.default_rng(0)
    sample = rng.permutation(len(links.values))[:_SAMPLED_LINKS]
    first, second = links.owners[sample], links.values[sample]
    linked = distinct(np.concatenate([links.owners, links.values]))

    def overlap(renamed: Array) -> float:
        return float(np.mean(np.diff(chosen[renamed[first]].multiply(chosen[renamed[second]]).indptr) > 0))

    def measured(*, rare: bool) -> Overlap:
        renamed = np.arange(n_users)
        observed = overlap(renamed)
        shuffled = []
        for _ in range(_SHUFFLES):
            renamed[linked] = rng.permutation(linked)
            shuffled.append(overlap(renamed))
        return Overlap(observed, float(np.mean(shuffled)), float(np.std(shuffled, ddof=1)), rare)

    found = measured(rare=False)
    # Items that most users have, such as common tags, hide a real graph. Halve the events until few strangers overlap.
    while found.shuffled > 0.5:
        popularity = np.bincount(chosen.indices, minlength=chosen.shape[1])
        chosen = chosen[:, np.flatnonzero(popularity < np.median(popularity[chosen.indices]))]
        if not (fewer := measured(rare=True)).shuffled:
            break
        found = fewer
    return found
