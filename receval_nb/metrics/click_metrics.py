"""Click metrics, and their forms by user, which feed the intervals and tests.

A `*_by_user` function takes users numbered from 0 and returns, for each, the metric plus that user's
centred influence on it. The values' mean is the metric, and their spread gives its standard error.
"""

import warnings

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from receval_nb.common.arrays import Array, changes
from receval_nb.common.errors import DataWarning, InputError, require_choice
from receval_nb.metrics.ranking_metrics import RECIPES

CLIP = 1e-7
GAUC_WEIGHTS = ("rows", "positives", "equal")


def auc(labels: ArrayLike, scores: ArrayLike, *, recipe: str = "paper") -> float:
    """The chance that a random positive row outscores a random negative one (Hanley and McNeil, 1982).

    A tie counts one half. With one class the result is NaN, with a warning. With `recipe="spec"`,
    a tie counts as a loss, and one class gives 0.

    Parameters
    ----------
    labels, scores
        Each row's 0 or 1, and its score.
    recipe
        "paper" or "spec".

    Returns
    -------
    float
        The AUC.

    Examples
    --------
    >>> auc([1, 0, 1, 0], [0.9, 0.8, 0.2, 0.1])  # three pairs of four
    0.75
    """
    clicked, values = _checked(labels, scores)
    require_choice("recipe", recipe, RECIPES)
    positives, negatives = np.sort(values[clicked]), np.sort(values[~clicked])
    below, up_to = (np.searchsorted(negatives, positives, side=side).sum() for side in ("left", "right"))
    wins = below if recipe == "spec" else (below + up_to) / 2
    pairs = len(positives) * len(negatives)
    undefined = 0.0 if recipe == "spec" else np.nan
    return _mean(np.array(wins / pairs if pairs else undefined), "AUC is undefined: all labels are the same.")


def gauc(
    labels: ArrayLike, scores: ArrayLike, users: ArrayLike, *, weights: str = "rows", recipe: str = "paper"
) -> float:
    """The weighted mean of each user's own AUC (Zhou et al., 2018).

    `weights` is "rows" (as FuxiCTR), "positives" (as RecBole) or "equal". Users with one class are
    left out; if that is all of them the result is NaN, with a warning. `recipe="spec"` counts ties as
    losses, and gives 0 to one-class users who have two rows or more.

    Parameters
    ----------
    labels, scores, users
        Each row's 0 or 1, its score and its user.
    weights, recipe
        As above.

    Returns
    -------
    float
        The gAUC.

    Examples
    --------
    >>> gauc([1, 0, 1, 0, 0], [0.9, 0.1, 0.5, 0.6, 0.4], ["a", "a", "b", "b", "b"])  # (2 + 3 / 2) / 5
    0.7
    """
    clicked, values = _checked(labels, scores)
    ids = np.asarray(users, dtype=None if hasattr(users, "dtype") else object)
    if ids.shape != values.shape or pd.isna(ids).any():
        raise InputError(f"users must hold one id, none missing, for each of the {len(values):,} rows.")
    result = ratio_by_user(*weighted_aucs(clicked, values, pd.factorize(ids)[0], weights, recipe))
    return _mean(result, "gAUC is undefined: no user has both a positive and a negative row.")


def logloss(labels: ArrayLike, probabilities: ArrayLike) -> float:
    """The mean of -ln(probability of the true label), with probabilities clipped to [1e-7, 1 - 1e-7].

    Parameters
    ----------
    labels, probabilities
        Each row's 0 or 1, and its probability of 1.

    Returns
    -------
    float
        The logloss. Lower is better.

    Examples
    --------
    >>> round(logloss([1, 1], [0.5, 0.5]), 6)  # ln 2
    0.693147
    """
    clicked, values = _checked(labels, probabilities)
    if not are_probabilities(values):
        raise InputError(
            f"Logloss needs probabilities, but the scores run from {values.min():g} to {values.max():g}. "
            "Apply a sigmoid to logits first."
        )
    return float(_losses(clicked, values).mean())


def are_probabilities(scores: Array) -> bool:
    return bool(scores.min() >= 0 and scores.max() <= 1)


def auc_by_user(labels: Array, scores: Array, users: Array, *, recipe: str = "paper") -> Array:
    """Pooled AUC by user: DeLong's placements, summed within users (Obuchowski, 1997)."""
    require_choice("recipe", recipe, RECIPES)
    n_users = int(users.max()) + 1
    positives = int(labels.sum())
    negatives = len(labels) - positives
    if not positives or not negatives:
        return np.full(n_users, 0.0 if recipe == "spec" else np.nan)
    order = np.argsort(scores)
    clicked = labels[order]
    level = np.cumsum(changes(scores[order])) - 1
    positives_at, negatives_at = np.bincount(level, clicked), np.bincount(level, ~clicked)
    tie = 0.0 if recipe == "spec" else 0.5
    wins = (np.cumsum(negatives_at) - (1 - tie) * negatives_at) / negatives
    losses = (positives - np.cumsum(positives_at) + tie * positives_at) / positives
    value = (wins * positives_at).sum() / positives
    influence = np.where(clicked, (wins[level] - value) / positives, (losses[level] - value) / negatives)
    return value + n_users * np.bincount(users[order], influence, n_users)


def weighted_aucs(labels: Array, scores: Array, users: Array, weights: str, recipe: str) -> tuple[Array, Array]:
    """Each group's AUC times its weight, and that weight."""
    require_choice("weights", weights, GAUC_WEIGHTS)
    require_choice("recipe", recipe, RECIPES)
    rows = np.bincount(users)
    positives = np.bincount(users[labels], minlength=len(rows))
    negatives = rows - positives
    wins, close = _approximate_wins(labels, scores, users, rows, positives)
    if close.any():
        again = np.flatnonzero(close[users])
        wins[close] = _exact_wins(labels[again], scores[again], users[again], 0 if recipe == "spec" else 0.5)
    counted = rows > 1 if recipe == "spec" else positives * negatives > 0
    weight = {"rows": rows, "positives": positives, "equal": np.ones(len(rows))}[weights] * counted
    return weight * wins / np.maximum(positives * negatives, 1), weight


def _approximate_wins(labels: Array, scores: Array, users: Array, rows: Array, positives: Array) -> tuple[Array, Array]:
    """Count each user's (positive, negative) pairs in which the positive scores higher, and flag inexact counts.

    The user, the score's leading bits and the label are packed into one integer, so that a single sort suffices. A user
    is flagged if a positive and a negative score of theirs have the same leading bits.
    """
    bits, room = np.add(scores, 0.0, dtype=np.float64).view(np.int64), len(rows).bit_length()  # -0.0 becomes 0.0
    bits ^= (bits >> 63) | np.int64(-(2**63))  # unsigned, they are now in the scores' order
    keys = (bits.view(np.uint64) >> (room + 1) << 1 | labels) | users.astype(np.uint64) << (64 - room)
    keys.sort()
    close = np.zeros(len(rows), dtype=bool)
    close[keys[1:][keys[1:] ^ keys[:-1] == 1] >> (64 - room)] = True
    places = np.append(0, np.cumsum(np.flatnonzero((keys & 1).astype(bool))))
    before = np.diff(places[np.append(0, np.cumsum(positives))])
    # Of the rows before a user's positives, the earlier users' and the other positives are no wins.
    return (before - positives * (np.cumsum(rows) - rows) - positives * (positives - 1) // 2).astype(np.float64), close


def _exact_wins(labels: Array, scores: Array, users: Array, tie: float) -> Array:
    """Count each user's correctly ordered pairs, with a tie worth `tie`. Users without rows get no entry."""
    order = np.lexsort((scores, users))
    starts = changes(users[order], scores[order])
    level, owner = np.cumsum(starts) - 1, np.cumsum(changes(users[order][starts])) - 1
    positives_at, negatives_at = np.bincount(level, labels[order]), np.bincount(level, ~labels[order])
    negatives = np.bincount(owner, negatives_at)
    below = np.cumsum(negatives_at) - negatives_at - (np.cumsum(negatives) - negatives)[owner]
    return np.bincount(owner, positives_at * (below + tie * negatives_at))


def summed_losses(labels: Array, scores: Array, users: Array) -> tuple[Array, Array]:
    """Each user's summed logloss, which is NaN if the scores are not probabilities; and their number of rows."""
    rows = np.bincount(users)
    if not are_probabilities(scores):
        return np.full(len(rows), np.nan), rows
    return np.bincount(users, _losses(labels, scores)), rows


def ratio_by_user(totals: Array, weights: Array) -> Array:
    """`sum(totals) / sum(weights)`, linearised. With equal weights these are the users' own means.

    >>> ratio_by_user(np.array([1.0, 0.0]), np.array([1, 1])).tolist()
    [1.0, 0.0]
    """
    if not weights.any():
        return np.full(len(weights), np.nan)
    if (weights == weights[0]).all():
        return totals / weights[0]
    value = totals.sum() / weights.sum()
    return value + (totals - value * weights) / weights.mean()


def _losses(labels: Array, probabilities: Array) -> Array:
    wide = probabilities.astype(np.float64)
    return -np.log(np.where(labels, wide, 1 - wide).clip(CLIP, 1 - CLIP))


def _mean(by_user: Array, why_undefined: str) -> float:
    if np.isnan(by_user).any():
        warnings.warn(why_undefined, DataWarning, stacklevel=3)
    return float(by_user.mean())


def _checked(labels: ArrayLike, scores: ArrayLike) -> tuple[Array, Array]:
    truth, values = np.asarray(labels), np.asarray(scores)
    if truth.ndim != 1 or truth.shape != values.shape or not len(truth):
        raise InputError(
            f"Labels have shape {truth.shape} and scores {values.shape}. Give one label and one score per row."
        )
    if truth.dtype.kind not in "biuf" or values.dtype.kind not in "biuf":
        raise InputError(f"Labels and scores must be numbers, not {truth.dtype} and {values.dtype}.")
    if (wrong := np.flatnonzero((truth != 0) & (truth != 1))).size:
        raise InputError(f"Row {wrong[0]} has the label {truth[wrong[0]]}. Labels must be 0 or 1.")
    if (wrong := np.flatnonzero(~np.isfinite(values))).size:
        raise InputError(f"Row {wrong[0]} has the score {values[wrong[0]]}. Scores must be finite.")
    return truth == 1, values
