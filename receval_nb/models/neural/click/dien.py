"""DIEN."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from receval_nb.common.arrays import Array
from receval_nb.common.references import reference
from receval_nb.nn.click.backbone import Attending, Summary
from receval_nb.nn.click.histories import Histories
from receval_nb.nn.click.layers import xavier
from receval_nb.protocols.interface import ModelInfo


@dataclass(kw_only=True)
class DIEN(Attending):
    """A GRU, then a second one whose updates are scaled by target attention (Zhou et al., 2019).

    As in the benchmark's runs, there is no auxiliary loss.
    """

    PUBLISHED = ModelInfo(
        "DIEN",
        reference("zhou2019"),
        "It is two recurrent networks, the second steered by attention to the target.",
        ["It has no auxiliary loss."],
    )
    PAPER: ClassVar[dict[str, Any]] = {"attention_dropout": 0.0}

    def summary(self, width: int) -> Summary:
        return _Evolution(self, width)


class _Evolution(Summary):
    def __init__(self, options: DIEN, width: int) -> None:
        super().__init__()
        self.width = width
        self.gru = nn.GRU(width, width)
        self.attention = options.target_attention(width)
        self.from_interest, self.from_state = xavier(width, 3 * width), xavier(width, 3 * width)

    def forward(self, targets: Tensor, events: Tensor, histories: Histories) -> Tensor:
        if not len(events):
            return torch.zeros_like(targets)
        layout, tensor = histories.events, histories.tensor
        order, sizes = _step_by_step(layout.window, layout.lengths, layout.positions)
        packed, _ = self.gru(PackedSequence(events.index_select(0, tensor(order)), torch.from_numpy(sizes)))
        interests = packed.data.index_select(0, tensor(np.argsort(order)))

        order, sizes = _step_by_step(histories.owners, histories.lengths, layout.positions[histories.paired])
        weights = self.attention(targets, interests, histories).index_select(0, tensor(order))
        inputs = self.from_interest(interests).index_select(0, tensor(histories.paired[order]))
        state = targets.new_zeros(sizes[0], self.width)
        finished = []
        for given, weight in zip(inputs.split(sizes.tolist()), weights.split(sizes.tolist()), strict=True):
            state, done = state.split([len(given), len(state) - len(given)])
            finished.append(done)
            (gates, new), (own_gates, own_new) = (
                each.split(2 * self.width, 1) for each in (given, self.from_state(state))
            )
            update, reset = (gates + own_gates).sigmoid().chunk(2, 1)
            state = state.lerp(new.addcmul(reset, own_new).tanh(), weight * update)
        rows = tensor(histories.owners[order[: sizes[0]]])
        return torch.zeros_like(targets).index_copy(0, rows, torch.cat([state, *reversed(finished)]))


def _step_by_step(owners: Array, lengths: Array, positions: Array) -> tuple[Array, Array]:
    """The order that lists all first events, then all second ones, longest history first; and each step's size."""
    return np.lexsort((owners, -lengths[owners], positions)), np.bincount(positions)
