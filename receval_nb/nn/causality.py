"""The check that a network cannot read its training targets."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import nn

from receval_nb.common.arrays import Array, Ragged
from receval_nb.common.errors import InputError
from receval_nb.nn.batches import Batch
from receval_nb.protocols.inputs import Train

_WINDOWS = 8


def require_causal(
    name: str,
    network: nn.Module,
    train: Train,
    windows: Ragged,
    device: torch.device,
    columns: Sequence[str],
    *,
    may_look_ahead: bool = False,
) -> None:
    """Raise if the network's output for an event depends on another window, or on later events of its own window.

    The check changes some events and compares the outputs. `may_look_ahead` allows a dependence on later events.
    Parameters that start at zero get random values during the check, since zeros could hide a dependence that training
    would create.
    """
    batch = Batch.of_windows(
        train, windows.select(np.argsort(-windows.lengths, kind="stable")[:_WINDOWS]), device, columns
    )
    idle = [parameter for parameter in network.parameters() if not parameter.any()]
    generator = torch.Generator().manual_seed(0)

    def spreads(changed: Array) -> bool:
        other = replace(batch, items=np.where(changed, (batch.items + 1) % train.n_items, batch.items))
        other = replace(other, times=batch.times + changed * (1 + np.ptp(batch.times)))
        values = {name: np.where(changed, np.roll(own, len(own) // 2), own) for name, own in batch.columns.items()}
        other = replace(other, columns=values)
        first, second = (network(each)[batch.tensor(~changed)] for each in (batch, other))
        return bool(len(first) and (first - second).abs().max() > 1e-5 * first.abs().max())

    with torch.no_grad():
        for parameter in idle:
            parameter.copy_(0.1 * torch.randn(parameter.shape, generator=generator))
        network.eval()
        mixes_windows = spreads(batch.window % 2 == 0)
        sees_later = spreads(batch.positions >= batch.lengths[batch.window] // 2)
        for parameter in idle:
            parameter.zero_()
    if mixes_windows:
        raise InputError(
            f"{name} mixes different users' histories. Its input is (batch, length, width): set batch_first=True."
        )
    if sees_later and not may_look_ahead:
        raise InputError(
            f"{name} sees later positions, so in training it could read the item that it must predict. Give attention "
            "a causal mask, pad convolutions on the left, and use no bidirectional layer or mean over all positions. "
            "Or set windows='prefixes', which reads only the last position."
        )
