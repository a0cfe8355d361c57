"""The item encoder of `content=True`: an item's vector sums those of its id, attributes and features."""

import numpy as np
from torch import Tensor, nn

from receval_nb.common.arrays import Array
from receval_nb.common.errors import InputError
from receval_nb.nn.batches import as_tensor
from receval_nb.nn.layers import NeighbourSum, Network, embedding, linear
from receval_nb.protocols.inputs import Train
from receval_nb.protocols.item_vectors import unit_features


class ItemEncoder(nn.Module):
    """Replaces a table of item embeddings, and adds each item's attributes and features to its id's vector.

    Extra rows of the table, such as a mask token's, get no content. An item without a training event is only ever a
    negative, so training on it would push down the attributes and features that it has. Such an item therefore has a
    vector of zeros in training, and only its content's vector when scoring.
    """

    def __init__(self, ids: nn.Embedding, train: Train) -> None:
        super().__init__()
        rows, width = ids.weight.shape
        self.ids = ids
        is_known = np.bincount(train.items, minlength=rows) > 0
        is_known[train.n_items :] = True
        self._hold("is_known", is_known[:, None])
        self.attributes = self.features = None
        if train.attributes is not None and train.n_attributes:
            owners = train.attributes.owners
            self.attributes = embedding(train.n_attributes, width)
            self.of_items = NeighbourSum(owners, train.attributes.flat, (rows, train.n_attributes))
            self._hold("shares", np.bincount(owners, minlength=rows).clip(min=1)[:, None] ** -0.5)
        if train.item_features is not None:
            self.features = linear(train.item_features.shape[1], width, bias=False)
            self._hold("values", np.pad(unit_features(train.item_features), [(0, rows - train.n_items), (0, 0)]))

    @property
    def weight(self) -> Tensor:
        """(rows, D) All vectors."""
        vectors = self._without_features()
        if self.features is not None:
            vectors = vectors + self.features(self.get_buffer("values"))
        return vectors * self.get_buffer("is_known") if self.training else vectors

    def forward(self, items: Tensor) -> Tensor:
        vectors = nn.functional.embedding(items, self._without_features())
        return vectors if self.features is None else vectors + self.features(self.get_buffer("values")[items])

    def _without_features(self) -> Tensor:
        vectors = self.ids.weight * self.get_buffer("is_known")
        if self.attributes is None:
            return vectors
        return vectors + self.of_items(self.attributes.weight) * self.get_buffer("shares")

    def _hold(self, name: str, values: Array) -> None:
        self.register_buffer(name, as_tensor(values), persistent=False)


def add_content(name: str, network: Network, train: Train) -> None:
    """Put an encoder in the place of each of the network's item tables."""
    if not train.has_content:
        raise InputError(
            f"{name} has content=True, and the items have no attributes or features. Give rv.read_log attributes or "
            "item_features, or leave content out."
        )
    for table in network.item_tables:
        ids = getattr(network, table, None)
        if not isinstance(ids, nn.Embedding) or len(ids.weight) < train.n_items:
            raise InputError(
                f"content=True needs the nn.Embedding of {name}'s items, and `{table}` is none. Call it `items`, or "
                "list its name in the network's item_tables."
            )
        setattr(network, table, ItemEncoder(ids, train))
