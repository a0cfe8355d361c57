"""Weights for the kinds of event, which the cheap baselines use under `predict`."""

import numpy as np

from receval_nb.common.arrays import Array
from receval_nb.protocols.inputs import Queries, Train

#: A kind's rate is shrunk towards the rate of all events, as if it had this many more of them.
_PRIOR_EVENTS = 10


class KindWeights:
    """Weighs an event by how often an event of the predicted kind directly follows its kind in training.

    The weight is that rate over the rate of all events, to a `power`. So 0 weighs all kinds alike.
    """

    def __init__(self, train: Train, power: float) -> None:
        #: For each column that says the kind: its distinct training values, and their weights with one for all others.
        self._tables: dict[str, tuple[Array, Array]] = {}
        if train.is_predicted is None or not power:
            return
        is_followed = np.append(train.is_predicted[1:] & (train.sequence_of[1:] == train.sequence_of[:-1]), False)
        usual = (is_followed.sum() + 1) / (len(is_followed) + 1)
        for name in train.predicted_by:
            kinds, of_event = np.unique(train.event_columns[name], return_inverse=True)
            rates = (np.bincount(of_event, is_followed) + _PRIOR_EVENTS * usual) / (
                np.bincount(of_event) + _PRIOR_EVENTS
            )
            self._tables[name] = kinds, np.append((rates / usual) ** power, 1)

    def of_histories(self, queries: Queries, length: int | None = None) -> Array | float:
        """Return the weight of each entry of `queries.sequences.tail(length).flat`; or 1, if all weigh alike."""
        weights: Array | float = 1.0
        for name, (kinds, table) in self._tables.items():
            values = queries.history_columns[name].tail(length).flat
            places = np.searchsorted(kinds, values).clip(max=len(kinds) - 1)
            weights = weights * table[np.where(kinds[places] == values, places, len(kinds))]
        return weights
