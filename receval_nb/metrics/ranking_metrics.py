"""Ranking metrics, computed from each target's place in its query's ranking.

Each function returns one value per query. With ties, that value is the metric's mean over all orders of the tied
candidates, which differs from the metric of the mean rank. A query number that has no target gives NaN.

`UNRANKED` in `above` marks a target that the model did not list, which counts as a miss.
"""

import numpy as np
from numpy.typing import ArrayLike

from receval_nb.common.arrays import Array, changes
from receval_nb.common.errors import InputError, require_choice, require_int

UNRANKED = -1
RECIPES = ("paper", "spec")


def recall(above: ArrayLike, tied: ArrayLike, *, k: int, query: ArrayLike | None = None) -> Array:
    """The share of a query's targets in the top k. With one target this is the hit rate.

    Parameters
    ----------
    above, tied
        For each target, how many candidates scored higher, and how many others scored the same.
    k
        The cut-off.
    query
        Each target's query, numbered from 0. By default, each target is a query of its own.

    Returns
    -------
    array
        A value for each query.

    Examples
    --------
    >>> recall([0], [4], k=2).tolist()  # five tied candidates, two places
    [0.4]
    """
    higher, equal, owner, k = _checked(above, tied, query, k)
    hits = _expected_gain(higher, equal, np.ones(k))
    return _per_query(np.bincount(owner, hits), np.bincount(owner))


def precision(above: ArrayLike, tied: ArrayLike, *, k: int, query: ArrayLike | None = None) -> Array:
    """The share of the top k that are targets. A shorter list still counts k places, as in trec_eval.

    Parameters
    ----------
    above, tied
        For each target, how many candidates scored higher, and how many others scored the same.
    k
        The cut-off.
    query
        Each target's query, numbered from 0. By default, each target is a query of its own.

    Returns
    -------
    array
        A value for each query.

    Examples
    --------
    >>> precision([0, 3], [0, 0], k=5, query=[0, 0]).tolist()
    [0.4]
    """
    higher, equal, owner, places = _checked(above, tied, query, k)
    hits = _expected_gain(higher, equal, np.ones(places))
    return _per_query(np.bincount(owner, hits), k * (np.bincount(owner) > 0))


def hit(above: ArrayLike, tied: ArrayLike, *, k: int, query: ArrayLike | None = None) -> Array:
    """1 if any of a query's targets is in the top k, and otherwise 0.

    Parameters
    ----------
    above, tied
        For each target, how many candidates scored higher, and how many others scored the same.
    k
        The cut-off.
    query
        Each target's query, numbered from 0. By default, each target is a query of its own.

    Returns
    -------
    array
        A value for each query.

    Examples
    --------
    >>> hit([0, 0], [3, 3], k=1, query=[0, 0]).tolist()  # two targets among four tied candidates
    [0.5]
    """
    return _of_first_target(*_checked(above, tied, query, k), power=0)


def average_precision(above: ArrayLike, tied: ArrayLike, *, k: int, query: ArrayLike | None = None) -> Array:
    """The sum of the precision at each target in the top k, divided by all of the query's targets, as in trec_eval.

    Parameters
    ----------
    above, tied
        For each target, how many candidates scored higher, and how many others scored the same.
    k
        The cut-off.
    query
        Each target's query, numbered from 0. By default, each target is a query of its own.

    Returns
    -------
    array
        A value for each query.

    Examples
    --------
    >>> average_precision([0, 3, 9], [0, 0, 0], k=5, query=[0, 0, 0]).round(9).tolist()  # (1/1 + 2/4) / 3
    [0.5]
    """
    higher, equal, owner, k = _checked(above, tied, query, k)
    near = np.flatnonzero((higher != UNRANKED) & (higher < k))
    near = near[np.lexsort((higher[near], owner[near]))]
    higher, size = higher[near], equal[near] + 1
    starts = np.flatnonzero(changes(owner[near], higher))
    in_tie = np.diff(starts, append=len(near))
    sharing = np.repeat(in_tie, in_tie)
    before = np.repeat(starts, in_tie) - np.searchsorted(owner[near], owner[near])
    # At place j of its tie, a target expects (j - 1) times this many of the tie's other targets above it.
    density = (sharing - 1) / np.maximum(size - 1, 1)
    harmonic = np.concatenate([[0], np.cumsum(1 / np.arange(1, k + 1))])
    last = np.minimum(higher + size, k)
    inverse_ranks = harmonic[last] - harmonic[higher]
    gained = (before + 1) * inverse_ranks + density * (last - higher - (higher + 1) * inverse_ranks)
    targets = np.bincount(owner)
    return _per_query(np.bincount(owner[near], gained / size, len(targets)), targets)


def capped_recall(above: ArrayLike, tied: ArrayLike, *, k: int, query: ArrayLike | None = None) -> Array:
    """The targets in the top k, over the smaller of k and the number of targets. A list of k targets scores 1.

    >>> capped_recall([0, 1, 5], [0, 0, 0], k=2, query=[0, 0, 0]).round(9).tolist()
    [1.0]
    """
    return recall(above, tied, k=k, query=query) * _cap_factor(above, k, query)


def capped_average_precision(above: ArrayLike, tied: ArrayLike, *, k: int, query: ArrayLike | None = None) -> Array:
    """As `average_precision`, but divided by the smaller of k and the number of targets, as Kaggle and RecBole do.

    >>> capped_average_precision([0, 3, 9], [0, 0, 0], k=2, query=[0, 0, 0]).round(9).tolist()  # 1 / 2
    [0.5]
    """
    return average_precision(above, tied, k=k, query=query) * _cap_factor(above, k, query)


def _cap_factor(above: ArrayLike, k: int, query: ArrayLike | None) -> Array:
    targets = np.ones(np.size(above)) if query is None else np.bincount(np.asarray(query, dtype=np.int64))
    return np.maximum(targets / k, 1)


def ndcg(
    above: ArrayLike,
    tied: ArrayLike,
    *,
    k: int,
    query: ArrayLike | None = None,
    recipe: str = "paper",
    gains: ArrayLike | None = None,
) -> Array:
    """The sum of gain / log2(1 + rank) over targets in the top k, divided by the best such sum.

    Each target's gain is 1, unless `gains` gives it (Järvelin and Kekäläinen, 2002). `recipe="spec"`
    ignores k, so a target at any rank earns something.

    Parameters
    ----------
    above, tied
        For each target, how many candidates scored higher, and how many others scored the same.
    k
        The cut-off.
    query
        Each target's query, numbered from 0. By default, each target is a query of its own.
    recipe, gains
        As above.

    Returns
    -------
    array
        A value for each query.

    Examples
    --------
    >>> ndcg([0, 2, 10], [0, 0, 0], k=10).round(6).tolist()  # ranks 1, 3 and 11
    [1.0, 0.5, 0.0]
    """
    require_choice("recipe", recipe, RECIPES)
    higher, equal, owner, k = _checked(above, tied, query, k)
    targets = np.bincount(owner)
    if recipe == "spec":
        k = max(int((higher + equal).max(initial=0)) + 1, int(targets.max(initial=1)))
    discount = 1 / np.log2(np.arange(2, k + 2))
    gained = _expected_gain(higher, equal, discount)
    if gains is None:
        return _per_query(np.bincount(owner, gained), np.append(0, np.cumsum(discount))[np.minimum(targets, k)])
    grades = np.asarray(gains, dtype=np.float64)
    if grades.shape != owner.shape or not (np.isfinite(grades) & (grades > 0)).all():
        raise InputError("gains must hold one number above 0 for each target.")
    best = np.lexsort((-grades, owner))
    places = np.arange(len(best)) - np.searchsorted(owner[best], owner[best])
    ideal = np.bincount(owner[best], grades[best] * np.append(discount, 0)[np.minimum(places, k)])
    return _per_query(np.bincount(owner, grades * gained), ideal)


def mrr(above: ArrayLike, tied: ArrayLike, *, k: int, query: ArrayLike | None = None) -> Array:
    """1 / rank of a query's first target, or 0 if that rank is past k (Voorhees, 1999).

    Parameters
    ----------
    above, tied
        For each target, how many candidates scored higher, and how many others scored the same.
    k
        The cut-off.
    query
        Each target's query, numbered from 0. By default, each target is a query of its own.

    Returns
    -------
    array
        A value for each query.

    Examples
    --------
    >>> mrr([0, 3], [4, 0], k=2).round(6).tolist()  # (1 + 1/2) / 5, and rank 4
    [0.3, 0.0]
    """
    return _of_first_target(*_checked(above, tied, query, k), power=1)


def _of_first_target(higher: Array, equal: Array, owner: Array, k: int, *, power: int) -> Array:
    """The expected 1 / rank ** power of each query's first target, within k."""
    values = np.where(np.bincount(owner) > 0, 0.0, np.nan)
    near = np.flatnonzero((higher != UNRANKED) & (higher < k))
    near = near[np.lexsort((higher[near], owner[near]))]
    # Targets with the same count above them share a tie. Only each query's first tie matters.
    starts = np.flatnonzero(changes(owner[near], higher[near]))
    first = changes(owner[near][starts])
    sharing, lead = np.diff(starts, append=len(near))[first], near[starts[first]]
    size = equal[lead] + 1
    none_yet = np.ones(len(lead))
    for place in range(min(k, int(size.max(initial=0)))):
        here = none_yet * np.minimum(sharing / np.maximum(size - place, 1), 1)
        rank = higher[lead] + place + 1
        values[owner[lead]] += np.where(rank <= k, here / rank**power, 0)
        none_yet -= here
    return values


def _expected_gain(above: Array, tied: Array, gains: Array) -> Array:
    total = np.concatenate([[0], np.cumsum(gains)])
    reached = total[(above + tied + 1).clip(0, len(gains))] - total[above.clip(0, len(gains))]
    return np.where(above == UNRANKED, 0.0, reached / (tied + 1))


def _per_query(gained: Array, possible: Array) -> Array:
    return np.divide(gained, possible, out=np.full(len(gained), np.nan), where=possible > 0)


def _checked(above: ArrayLike, tied: ArrayLike, query: ArrayLike | None, k: int) -> tuple[Array, Array, Array, int]:
    k = require_int("k", k, 1)
    arrays = [np.asarray(above), np.asarray(tied)]
    arrays.append(np.arange(arrays[0].size) if query is None else np.asarray(query))
    for name, array, least in zip(("above", "tied", "query"), arrays, (UNRANKED, 0, 0), strict=True):
        whole = array.dtype.kind in "iu" or not array.size
        if array.shape != (arrays[0].size,) or not whole or (array < least).any():
            raise InputError(f"{name} must hold one whole number of at least {least} for each target.")
    higher, equal, owner = (array.astype(np.int64) for array in arrays)
    # No rank lies past the last target's tie, so a larger k changes nothing.
    return higher, equal, owner, min(k, int((higher + equal).max(initial=0)) + len(higher) + 1)
