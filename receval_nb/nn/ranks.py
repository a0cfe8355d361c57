"""Exact ranks on the model's own device, so that a GPU does not wait for the CPU."""

import math

import numpy as np
import torch
from torch import Tensor

from receval_nb.common.arrays import Array, Ragged, blocks
from receval_nb.nn.batches import as_tensor

_CELLS = 1 << 27


class DeviceRanks:
    """Each distinct item vector is scored once, so items that share one tie exactly."""

    def __init__(self, items: Tensor) -> None:
        self._distinct, self._places = items.unique(dim=0, return_inverse=True)

    def __call__(self, vectors: Tensor, targets: Ragged, hidden: Ragged, top: int) -> tuple[Array, Array, Array] | None:
        """For each target, the items above and tied with it; and each query's `top`. None if a score is not finite."""
        device = vectors.device
        pieces = []
        most_targets = int(targets.lengths.max())
        for rows in blocks(len(vectors), _CELLS // len(self._places) // most_targets):
            table = (vectors[rows] @ self._distinct.T).index_select(1, self._places)
            if not table.isfinite().all():
                return None
            own, barred = targets.select(rows), hidden.select(rows)
            table[as_tensor(barred.owners, device), as_tensor(barred.flat, device)] = -math.inf
            by_target = table if most_targets == 1 else table.index_select(0, as_tensor(own.owners, device))
            bars = by_target.gather(1, as_tensor(own.flat, device)[:, None])
            scores, items = table.topk(min(top, table.shape[1]))
            listed = torch.nn.functional.pad(items.masked_fill(scores.isinf(), -1), (0, top - items.shape[1]), value=-1)
            pieces.append(((by_target > bars).sum(1), (by_target == bars).sum(1) - 1, listed))
        above, tied, lists = (np.asarray(torch.cat(column).cpu()) for column in zip(*pieces, strict=True))
        return above, tied, lists
