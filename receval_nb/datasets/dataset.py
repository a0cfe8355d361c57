"""`Dataset`: what every reader returns."""

import warnings
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from receval_nb.common.arrays import Array, Ragged, distinct, freeze
from receval_nb.common.cautions import Caution, records_of
from receval_nb.common.errors import DataWarning, InputError, examples
from receval_nb.common.words import count, share
from receval_nb.datasets.graph import GRAPH_CHECK, NOISE, Edges, graph_overlap
from receval_nb.datasets.profile import profile
from receval_nb.io.ids import TEXT, Coded, places
from receval_nb.io.sources import Source
from receval_nb.io.times import PER_SECOND, Times
from receval_nb.io.written_times import WrittenTimes

TRAIN, VALIDATION, TEST = 0, 1, 2
PARTS = ("train", "validation", "test")
#: The part of the events just before a time split's test period, which are neither trained on nor predicted.
GAP = 3
#: The part of the training period's events whose user the filter removed. They are only in that user's histories.
FILTERED = 4
PART_NAMES = (*PARTS, "gap", "filtered")
#: A table of items is refused if it shares under this part of its items, or of the log's if those are fewer.
_LEAST_MATCH = 0.2


@dataclass(frozen=True)
class Step:
    """The size of the data after one step of its preparation."""

    step: str
    users: int
    items: int
    events: int

    @classmethod
    def of(cls, step: str, users: Array, items: Array) -> "Step":
        return cls(
            step, int(np.count_nonzero(np.bincount(users))), int(np.count_nonzero(np.bincount(items))), len(users)
        )


@dataclass(frozen=True, repr=False)
class Origin:
    """Where data came from, and what its reader noticed. A report shows all of it."""

    name: str
    sources: tuple[Source, ...] = ()
    credit: str = ""
    simulated: bool = False
    steps: tuple[Step, ...] = ()
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    #: For each table, which column served as what.
    columns: tuple[str, ...] = ()
    #: The steps that kept some rows, at the user's request.
    selection: tuple[str, ...] = ()
    #: The name under which `rv.load` read it, if it did.
    publisher: str = ""
    #: Whether `rv.load` found a third party's `events.csv` in place of the publisher's own files.
    is_prepared: bool = False
    #: Of a simulated stand-in: the name of the real dataset.
    stands_in_for: str = ""

    def __repr__(self) -> str:
        return "\n".join([f"<Origin of {self.name}>", *self.warnings, *self.columns, *self.notes])

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Origin":
        """The inverse of `to_dict`."""
        parts: dict[str, Any] = {k: tuple(value) if isinstance(value, list) else value for k, value in stored.items()}
        parts["sources"] = tuple(Source(**source) for source in parts["sources"])
        parts["steps"] = tuple(Step(**step) for step in parts["steps"])
        parts["warnings"] = tuple(map(Caution.of, parts["warnings"]))
        return cls(**parts)

    def to_dict(self) -> dict[str, Any]:
        """Return the fields, to store as JSON."""
        return asdict(self) | {"warnings": records_of(self.warnings)}

    def adding(self, **entries: Any) -> "Origin":
        """A copy with more sources, steps, notes, warnings or columns."""
        longer: dict[str, Any] = {name: (*getattr(self, name), *more) for name, more in entries.items()}
        return replace(self, **longer)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Dataset:
    """Events, and what is known about their users and items.

    `users`, `items` and `times` hold one entry per row that was read; users and items are positions in
    `user_ids` and `item_ids`. Use `events` and `friends` to see the same rows under their own ids.
    """

    origin: Origin
    user_ids: pd.Index
    item_ids: pd.Index
    users: Array
    items: Array
    times: Array
    #: "s", "ms", "us" or "ns" of Unix time; "step", an order shared by all users; or "position", which
    #: orders each user's own events only.
    time_unit: str
    #: The form of the file's own times, in which a protocol reads a number such as `test_until` or `gap`.
    written_times: WrittenTimes = field(default_factory=WrittenTimes)
    labels: Array | None = None
    #: TRAIN, VALIDATION or TEST for each row, if the data came already split.
    parts: Array | None = None
    #: Each row's position in `session_ids`, if the log has sessions. No two users share a position.
    sessions: Array | None = None
    session_ids: pd.Index = field(default_factory=lambda: pd.Index([], dtype=TEXT))
    edges: Edges | None = None
    #: Each item's position in `category_ids`. Items without a category share the id "".
    categories: Array | None = None
    category_ids: pd.Index = field(default_factory=lambda: pd.Index([], dtype=TEXT))
    #: Each item's attributes, as positions in `attribute_ids`. An item may have several, or none.
    attributes: Ragged | None = None
    attribute_ids: pd.Index = field(default_factory=lambda: pd.Index([], dtype=TEXT))
    #: A vector for each item.
    item_features: Array | None = None
    #: Each row's clicked and skipped items, oldest first, where the publisher supplies them.
    history: Ragged | None = None
    skipped: Ragged | None = None
    #: Each item's title, or "".
    titles: pd.Index | None = None
    #: The log's other columns, such as ratings, with a row for each row of `events`.
    columns: pd.DataFrame | None = None
    #: The columns that reach the models, as floats or categories: a row for each event, and one for each of `user_ids`.
    event_columns: pd.DataFrame | None = None
    user_columns: pd.DataFrame | None = None

    def __post_init__(self) -> None:
        freeze(self)

    @property
    def name(self) -> str:
        return self.origin.name

    @property
    def simulated(self) -> bool:
        return self.origin.simulated

    @property
    def _sequence_ids(self) -> Array:
        """For each row, what its history comes from: its session, or else its user."""
        return self.users if self.sessions is None else self.sessions

    @property
    def events(self) -> pd.DataFrame:
        """Every row that was read: user, item, timestamp, and any session, label, part and `event_columns`."""
        columns = {"user": self.user_ids[self.users], "item": self.item_ids[self.items], "timestamp": self.times}
        if self.sessions is not None:
            columns["session"] = self.session_ids[self.sessions]
        if self.labels is not None:
            columns["label"] = self.labels.astype(np.int64)
        if self.parts is not None:
            columns["part"] = pd.Index(PART_NAMES)[self.parts]
        return pd.concat([pd.DataFrame(columns), self.event_columns], axis="columns")

    @property
    def friends(self) -> pd.DataFrame:
        """Every edge that was read: user, friend, and timestamp if friendships are dated."""
        return (self.edges or Edges.none()).frame(self.user_ids)

    def profile(self) -> dict[str, pd.DataFrame]:
        """Describe the log's shape, as `rv.plot.overview` draws it. Of labelled rows, only the clicks count.

        Returns
        -------
        dict of DataFrame
            "history_lengths" has the users with each number of events, and "long_tail" each item's events by its rank.
            "repeats" has the share of repeats among the events with 1, 2 to 3, 4 to 7 earlier ones, and so on.
            A log with times also has "activity", the events and new users in equal steps; "gaps", the times since a
            user's previous event; and "turnover", the share of a step's 50 most popular items that are new among them.
        """
        rows = self.labels if self.labels is not None and self.labels.any() else slice(None)
        return profile(self.users[rows], self.items[rows], self.times[rows], self.time_unit)

    def __repr__(self) -> str:
        size = Step.of("", self.users, self.items)
        sizes = [count(size.events, "event"), count(size.users, "user"), count(size.items, "item")]
        sizes += [count(len(self.edges.users), "friend link")] if self.edges else []
        first = f"<Dataset {self.name}{' (simulated)' if self.simulated else ''}: {', '.join(sizes)}>"
        return "\n".join([first, *self.origin.columns, *self.origin.warnings])


@dataclass(frozen=True)
class Friendships:
    """Directed links under their own ids: each user follows the friend beside it."""

    users: pd.Series
    friends: pd.Series
    times: Times | None = None


def build(
    origin: Origin,
    users: pd.Series | Coded,
    items: pd.Series | Coded,
    times: Times,
    *,
    labels: Array | None = None,
    parts: Array | None = None,
    friendships: Friendships | None = None,
    event_columns: pd.DataFrame | None = None,
) -> Dataset:
    """Encode text ids. Codes follow the ids' sorted order, so they do not depend on the order of rows."""
    own = users if isinstance(users, Coded) else Coded.of(users)
    linked = [] if friendships is None else [friendships.users, friendships.friends]
    user_codes, user_ids = encode(pd.concat([own.ids.to_series(), *linked], ignore_index=True))
    item_codes, item_ids = encode(items)
    data = Dataset(
        origin=origin,
        user_ids=user_ids,
        item_ids=item_ids,
        users=user_codes[own.codes],
        items=item_codes,
        times=np.array(times.values, dtype=np.int64),
        time_unit=times.unit,
        written_times=times.written,
        labels=labels,
        parts=parts,
        event_columns=event_columns,
    )
    if friendships is None:
        return data
    made = friendships.times
    if made is not None and (made.unit in PER_SECOND) != (times.unit in PER_SECOND):
        raise InputError(
            "One of the log and the friend list has real times and the other only an order. "
            "Give both the same kind of time, or remove the friend list's time column."
        )
    followers, followed = np.split(user_codes[len(own.ids) :], 2)
    return _with_edges(data, Edges(followers, followed, None if made is None else made.on_clock_of(times)))


def encode(ids: pd.Series | Coded) -> tuple[Array, pd.Index]:
    codes, known = (ids if isinstance(ids, Coded) else Coded.of(ids.astype(TEXT))).ordered()
    return codes.astype(np.int32), pd.Index(known, dtype=TEXT)


def with_categories(data: Dataset, by_item: pd.Series, source: Source) -> Dataset:
    """Attach categories, given as text indexed by item id."""
    known = by_item.reindex(data.item_ids).fillna("").astype(TEXT)
    if (known == "").all():
        raise InputError(
            f"{source.name} gives a category to none of the items, such as {examples(data.item_ids[:3])}. "
            "Check that it belongs to this log."
        )
    codes, ids = encode(known)
    missing = int((known == "").sum())
    notes = [f"{share(missing, len(known), 'item')} have no category, and share one."] if missing else []
    origin = data.origin.adding(sources=[source], notes=notes)
    return replace(data, origin=origin, categories=codes, category_ids=ids)


def matched_items(data: Dataset, ids: pd.Index, name: str) -> Array:
    """Return each id's place among the log's items, or -1."""
    items = places(ids, data.item_ids)
    shared = len(distinct(items[items >= 0]))
    if shared < _LEAST_MATCH * min(ids.nunique(), len(data.item_ids)) or not shared:
        raise InputError(
            f"{name} has a row for only {share(shared, len(data.item_ids), 'item')}. It names "
            f"{examples(ids.unique())}, and the log {examples(data.item_ids)}. Check that both use the same ids."
        )
    return items


def _with_edges(data: Dataset, edges: Edges) -> Dataset:
    active = np.bincount(data.users, minlength=len(data.user_ids)) > 0
    usable = active[edges.users] & active[edges.friends]
    if not usable.any():
        raise InputError(
            f"No friend link joins two users of the log. The links name {examples(data.user_ids[edges.users[:3]])} "
            f"and the log {examples(data.user_ids[active][:3])}. Check that both use the same ids."
        )
    notes, alarms = [], []
    if not usable.all():
        notes.append(f"{share(int((~usable).sum()), len(usable), 'friend link')} name a user who has no events.")
    if overlap := graph_overlap(data.users, data.items, edges.users[usable], edges.friends[usable]):
        if overlap.like_noise:
            alarms.append(Caution(f"{NOISE}: {overlap}", question="data", kind=GRAPH_CHECK))
            warnings.warn(alarms[0], DataWarning, stacklevel=4)
        else:
            notes.append(f"In the friend graph, {overlap}")
    return replace(data, edges=edges, origin=data.origin.adding(notes=notes, warnings=alarms))
