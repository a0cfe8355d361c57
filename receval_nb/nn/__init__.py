"""`rv.nn`: your own network on the kit's trainer, and what the built-in ones are made of. It needs torch.

In shapes, T is the number of events in a batch, N the number of items and D the width.
"""

from receval_nb.nn.batches import Batch, Packing
from receval_nb.nn.click.backbone import Backbone, Summary
from receval_nb.nn.click.histories import Histories
from receval_nb.nn.encodings import Encoding
from receval_nb.nn.layers import Attention, Network, UserVectors, trained_users
from receval_nb.nn.plain_module import NextItemModel
from receval_nb.nn.ranker import Ranker

__all__ = [
    "Attention",
    "Backbone",
    "Batch",
    "Encoding",
    "Histories",
    "Network",
    "NextItemModel",
    "Packing",
    "Ranker",
    "Summary",
    "UserVectors",
    "trained_users",
]
