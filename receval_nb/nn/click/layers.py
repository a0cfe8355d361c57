"""Parts that the click backbones share."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from receval_nb.nn.click.histories import Histories
from receval_nb.nn.encodings import Encoding, Padding, if_named
from receval_nb.nn.layers import Dropout, linear


def xavier(inputs: int, outputs: int, *, bias: bool = True) -> nn.Linear:
    return linear(inputs, outputs, bias=bias, std=math.sqrt(2 / (inputs + outputs)))


class BatchNorm(nn.BatchNorm1d):
    """Batch normalisation that uses its running statistics for a batch of one row, which has no variance."""

    def forward(self, x: Tensor) -> Tensor:
        learning = self.training and len(x) > 1
        return nn.functional.batch_norm(
            x, self.running_mean, self.running_var, self.weight, self.bias, learning, self.momentum or 0.0, self.eps
        )


class Dice(nn.Module):
    """r x + alpha (1 - r) x, where r is the sigmoid of the normalised x (Zhou et al., 2018)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = BatchNorm(width, affine=False, eps=1e-9, momentum=0.01)
        self.alpha = nn.Parameter(torch.zeros(width))

    def forward(self, x: Tensor) -> Tensor:
        return x * torch.addcmul(self.alpha, self.norm(x).sigmoid(), 1 - self.alpha)


def perceptron(inputs: int, hidden: Sequence[int], activation: str, dropout: float, norm: str) -> nn.Sequential:
    """(..., inputs) to (..., 1). `norm` puts batch norm after all "layers", on the "input", or in "none"."""
    layers: list[nn.Module] = [BatchNorm(inputs)] if norm == "input" else []
    for before, width in zip([inputs, *hidden], hidden, strict=False):
        layers += [xavier(before, width), *([BatchNorm(width)] if norm == "layers" else [])]
        layers += [Dice(width) if activation == "dice" else nn.ReLU(), Dropout(dropout)]
    return nn.Sequential(*layers, xavier(hidden[-1], 1))


def masked_softmax(logits: Tensor, visible: Tensor) -> Tensor:
    """Softmax over the `visible` entries. A row with none gets finite weights, which are never used."""
    return logits.masked_fill(~visible, torch.finfo(logits.dtype).min).softmax(-1)


class TargetAttention(nn.Module):
    """DIN's attention: a perceptron on [t; h; t - h; t h] gives each pair a logit, and a softmax its weight.

    RoPE turns h by its age, counted from 1. If `padded_length` is set, CoPE's and CAPE's gates also count the
    padding up to it, with the logit 0 that the published code leaves there.
    """

    def __init__(self, scorer: nn.Module, encoding: Encoding, padded_length: int | None) -> None:
        super().__init__()
        self.scorer, self.encoding, self.padded_length = scorer, encoding, padded_length

    def forward(self, targets: Tensor, keys: Tensor, histories: Histories, asking: Tensor | None = None) -> Tensor:
        """Weights (P, 1), from targets (R, D) and keys (T, D). `asking` (P, D) replaces the targets in the scorer."""
        logits = self.logits(targets, keys, histories, asking)
        visible = histories.visible
        further = if_named(self.encoding.adjust, gaps=histories.gaps, padding=lambda: self.padding(visible))
        logits = self.encoding.adjust(logits, targets[:, None, None], visible, **further)
        return histories.collect(masked_softmax(logits, visible))

    def logits(self, targets: Tensor, keys: Tensor, histories: Histories, asking: Tensor | None = None) -> Tensor:
        """Return the attention logits, before the encoding adjusts them: (R, 1, 1, L)."""
        t = targets.index_select(0, histories.row) if asking is None else asking
        times = if_named(self.encoding.rotate, times=histories.times)
        h = self.encoding.rotate(keys, histories.ages + 1, **times).index_select(0, histories.event)
        return histories.spread(self.scorer(torch.cat([t, h, t - h, t * h], dim=1)))

    def padding(self, visible: Tensor) -> Padding | None:
        return Padding(self.padded_length - visible.sum(-1, keepdim=True), 0.0) if self.padded_length else None
