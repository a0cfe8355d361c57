"""Deciding which events are training, validation and test."""

import numpy as np

from receval_nb.common.arrays import Array
from receval_nb.common.errors import InputError
from receval_nb.datasets.dataset import TEST, TRAIN, VALIDATION
from receval_nb.protocols.timeline import Timeline


def assign_parts(line: Timeline, holdout: str, *, test_share: float, validation_share: float) -> Array:
    """Each event's part. Within a user, parts never go backwards."""
    data = line.data
    if line.cuts is not None:
        return np.searchsorted(line.cuts, data.times, side="right").astype(np.int8)
    if holdout == "given":
        assert data.parts is not None
        parts = data.parts.copy()
        if not (parts == TEST).any() or not (parts == TRAIN).any():
            raise InputError("The supplied split needs both training and test rows. Check its parts.")
        if (parts == VALIDATION).any():
            return parts
    else:
        parts = np.full(len(data.users), TRAIN, dtype=np.int8)
        parts[_last_moments(line, parts, test_share)] = TEST
    parts[_last_moments(line, parts, validation_share)] = VALIDATION
    return parts


def _last_moments(line: Timeline, parts: Array, share: float) -> Array:
    """The last `share` of each user's training moments: at least one, but never the user's first."""
    users = line.data.users
    place = line.moment - line.moment[line.user_start]
    training = parts == TRAIN
    moments = np.zeros(len(line.data.user_ids), dtype=np.int64)
    np.maximum.at(moments, users[training], place[training] + 1)
    held = np.maximum(np.floor(share * moments + 1e-9), 1)
    return training & (place >= np.maximum(moments - held, 1)[users])
