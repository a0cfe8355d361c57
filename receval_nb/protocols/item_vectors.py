"""Items' content as vectors of unit length, for models and for the diversity of lists."""

from typing import Any

import numpy as np
from scipy import sparse

from receval_nb.common.arrays import Array, count_matrix
from receval_nb.protocols.inputs import Train


def content_vectors(train: Train) -> list[Array | sparse.csr_array]:
    """Return a matrix with a row for each item for each kind of content. Side by side, a row's length is 1, or 0.

    Attributes are weighed by TF-IDF. Features are centred first, as text embeddings all point much the same way.
    """
    parts: list[Array | sparse.csr_array] = []
    if train.attributes is not None and train.n_attributes:
        has = count_matrix(train.attributes.owners, train.attributes.flat, (train.n_items, train.n_attributes))
        weights = np.log((train.n_items + 1) / np.maximum(has.sum(axis=0), 1))
        parts.append(_unit_rows(sparse.csr_array(has @ sparse.diags_array(weights))))
    if train.item_features is not None:
        parts.append(unit_features(train.item_features))
    lengths = np.sqrt(np.maximum(sum(squared_lengths(part) for part in parts), 1e-12))
    return [scaled_rows(part, 1 / lengths) for part in parts] if len(parts) > 1 else parts


def unit_features(features: Array) -> Array:
    """Return the features centred and of unit length. A row of zeros stands for none, and stays."""
    is_known = features.any(axis=1)
    centred = features.astype(np.float32)
    centred -= centred.sum(axis=0) / max(int(is_known.sum()), 1)
    centred[~is_known] = 0
    return _unit_rows(centred)


def squared_lengths(rows: Any) -> Array:
    return np.asarray((rows * rows).sum(axis=1))


def scaled_rows(rows: Any, factors: Array) -> Any:
    return sparse.diags_array(factors.astype(rows.dtype)) @ rows


def _unit_rows(rows: Any) -> Any:
    return scaled_rows(rows, 1 / np.sqrt(np.maximum(squared_lengths(rows), 1e-12)))
