"""The fold that trains on all events, and asks for each user's next one, which is not in the log."""

from dataclasses import replace

import numpy as np

from receval_nb.common.arrays import Array, Ragged
from receval_nb.datasets.dataset import TRAIN, Dataset
from receval_nb.io.files import content_hash
from receval_nb.protocols.assembly import training_data
from receval_nb.protocols.fold import Fold, training_content
from receval_nb.protocols.held_out import HeldOut
from receval_nb.protocols.inputs import Queries
from receval_nb.protocols.split import Split


def fold_of_whole_log(split: Split, data: Dataset) -> Fold:
    """Filter and order the data as the split did, and hold nothing out. The split's validation gives the last epoch."""
    protocol = split.protocol
    line = protocol._arrange(data, labelled=False, uncut=True)
    events, parts = line.data, np.full(len(line.data.users), TRAIN, dtype=np.int8)
    train, columns = training_data(line, parts, task="ranking", context=protocol.context)
    train = replace(train, predicted_by=split.train.predicted_by)
    stop = np.cumsum(np.bincount(events.users))
    start = line.history_start[stop - 1]

    def histories(values: Array) -> Ragged:
        return Ragged(values, start, stop).tail(protocol.context)

    queries = Queries(
        n_items=train.n_items,
        users=events.users[start],
        times=events.times[stop - 1],
        sequences=histories(events.items),
        sequence_times=histories(events.times),
        friend_index=train.friend_index,
        history_columns={name: histories(values) for name, values in columns.items()},
    )
    seen = Ragged(events.items, start, stop)
    seen = seen if line.is_predicted is None else seen.of_marked(line.is_predicted)
    no_targets = Ragged.from_lengths(events.items[:0], np.zeros_like(start))
    asked = HeldOut(queries, no_targets, seen=seen if protocol.hide_seen else None)
    return Fold(
        protocol=protocol,
        data=events,
        train=train,
        validation=asked.select(start[:0]),
        scored=asked,
        study=replace(split.study, fingerprint=content_hash("whole log", *training_content(train))),
        parts=parts,
        first_fit=split.validation_fold if split.has_validation else None,
        line=line,
        scored_times=events.times[:0],
    )
