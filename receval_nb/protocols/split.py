"""`Split`: training data, held-out queries with their answers, and a fingerprint of them all."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from receval_nb.common.arrays import Array, Ragged, freeze
from receval_nb.common.files import content_hash
from receval_nb.datasets.dataset import TRAIN, Dataset, Origin
from receval_nb.datasets.graph import NOISE, Edges
from receval_nb.datasets.reading.sources import PathLike
from receval_nb.protocols.audit import Audit, audit
from receval_nb.protocols.friends import FriendIndex
from receval_nb.protocols.inputs import Queries, Train
from receval_nb.protocols.options import Protocol
from receval_nb.protocols.study import Study


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Queries and their answers. Only batches taken from `queries` ever reach a model.

    Ranking has `targets`, and `seen` if seen items are hidden; clicks have `labels`.
    """

    queries: Queries
    targets: Ragged | None = None
    seen: Ragged | None = None
    labels: Array | None = None
    #: Where seen items are hidden: whether each query has a target that was seen, and so was spared.
    spared: Array | None = None

    def __post_init__(self) -> None:
        freeze(self)

    def __len__(self) -> int:
        return len(self.queries)


@dataclass(frozen=True, eq=False, repr=False)
class Split:
    protocol: Protocol
    #: The data after filtering, in the split's order and numbering.
    data: Dataset
    train: Train
    validation: HeldOut
    test: HeldOut
    study: Study

    @property
    def fingerprint(self) -> str:
        return self.study.fingerprint

    @property
    def facts(self) -> dict[str, float]:
        """Counts that bear on how far the scores can be trusted, such as repeated targets."""
        return dict(self.study.facts)

    def audit(self) -> pd.DataFrame:
        """Checks for leaks and artefacts: check, status, share, found, advice. docs/checks.md explains them."""
        return Audit(self.study.audit)

    def export(self, folder: PathLike) -> Path:
        """Write the split for another framework. docs/predictions.md describes the files."""
        from receval_nb.protocols.export import export_split  # that module needs this one's types

        return export_split(self, Path(folder).expanduser())

    def __repr__(self) -> str:
        return (
            f"<Split of {self.study.title}: {len(self.train.items):,} training events, {len(self.validation):,} "
            f"validation and {len(self.test):,} test queries, fingerprint {self.fingerprint[:12]}>"
        )


def training_data(data: Dataset, parts: Array, *, task: str, context: int | None) -> Train:
    chosen = parts == TRAIN if data.labels is None else (parts == TRAIN) & data.labels
    users, items, times = data.users[chosen], data.items[chosen], data.times[chosen]
    return Train(
        task=task,
        user_ids=data.user_ids,
        item_ids=data.item_ids,
        users=users,
        items=items,
        times=times,
        time_unit=data.time_unit,
        context=context,
        categories=data.categories,
        item_features=data.item_features,
        friend_index=FriendIndex(data.edges or Edges.none(), users, items, times, data.time_unit),
    )


def assemble(
    protocol: Protocol,
    data: Dataset,
    train: Train,
    validation: HeldOut,
    test: HeldOut,
    *,
    origin: Origin,
    facts: dict[str, float],
) -> Split:
    edges = train.friend_index.edges
    content: list[Any] = [train.task, train.time_unit, train.context, list(train.user_ids), list(train.item_ids)]
    content += [train.users, train.items, train.times, train.categories, train.item_features, train.labels]
    content += [edges.users, edges.friends, edges.times]
    for queries in (train.rows, validation.queries, test.queries):
        if queries is not None:
            content += [queries.users, queries.times, queries.candidates]
            content += _arrays(queries.sequences, queries.sequence_times, queries.skipped)
    for part in (validation, test):
        content += [part.labels, *_arrays(part.targets, part.seen)]
    checks = audit(protocol, data, train, test.queries, facts)
    alarms = [f"{check.found} {check.advice}" for check in checks if check.status == "warning"]
    known = any(warning.startswith(NOISE) for warning in origin.warnings)  # the reader checks the graph too
    origin = origin.adding(warnings=[alarm for alarm in alarms if not (known and alarm.startswith(NOISE))])
    study = Study(
        audit=tuple(check._asdict() for check in checks),
        origin=origin,
        protocol={"name": type(protocol).__name__, **asdict(protocol)},
        design=protocol.describe().removesuffix(protocol.measures().describe()).strip(),
        measures=protocol.measures(),
        fingerprint=content_hash(*content),
        facts={
            "test_queries": len(test),
            "test_users": int(np.count_nonzero(np.bincount(test.queries.users))),
            **facts,
        },
    )
    return Split(protocol, replace(data, origin=origin), train, validation, test, study)


def _arrays(*rows: Ragged | None) -> list[Array | None]:
    return [array for each in rows for array in ([None] if each is None else [each.values, each.start, each.stop])]
