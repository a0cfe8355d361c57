"""The Yelp Open Dataset, streamed: only ids, dates and friend lists are kept."""

import math
from dataclasses import replace
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import Field

from receval_nb.common.cautions import Caution
from receval_nb.common.errors import InputError, checked
from receval_nb.common.words import count
from receval_nb.datasets.copies import is_prepared, read_prepared
from receval_nb.datasets.dataset import Dataset, Friendships, Origin, Step, build
from receval_nb.datasets.model_columns import ratings_of
from receval_nb.io.columns import Role
from receval_nb.io.formats import stream_json
from receval_nb.io.ids import TEXT
from receval_nb.io.json_lines import records
from receval_nb.io.sources import File, Folder
from receval_nb.io.times import read_times


def read(folder: Folder, *, earliest: float | None = None) -> Dataset:
    """Keep the `earliest` share of reviews by time, before any other filter: a tenth, unless it is given.

    Reviews at the very time of the cut are all kept, so that the order of the file does not matter.
    """
    if is_prepared(folder):
        if earliest is not None:
            raise InputError(f"{folder.path} holds a prepared copy, which is read whole. Set earliest to None.")
        return read_prepared(folder, "Yelp")
    earliest = 0.1 if earliest is None else earliest
    checked("earliest", earliest, Annotated[float, Field(gt=0, le=1)])
    reviews = folder.need(r"(yelp_academic_dataset_)?review\.json", "yelp_academic_dataset_review.json")
    people = folder.around().need(r"(yelp_academic_dataset_)?user\.json", "yelp_academic_dataset_user.json")
    roles = {"user": Role("user_id"), "item": Role("business_id"), "time": Role("date"), "rating": Role(required=False)}
    table = stream_json(reviews, roles)
    users = table.ids("user")
    items = table.ids("item")
    times = read_times(table)
    steps = [Step("All reviews", users.nunique(), items.nunique(), len(users))]

    last = max(math.ceil(round(earliest * len(users), 6)), 1) - 1
    kept = times.values <= np.partition(times.values, last)[last]
    users, items = users[kept], items[kept]
    steps.append(Step(f"The earliest {earliest * 100:g}% by time", users.nunique(), items.nunique(), len(users)))
    friendships, outside = _friendships(people, set(users))
    left_out = f"{count(outside, 'friend link')} led to users with no review in this period, and were left out."
    origin = Origin(
        "Yelp",
        sources=(reviews.source, people.source),
        steps=tuple(steps),
        notes=(left_out,) if outside else (),
        warnings=() if friendships else (Caution("No two users of this period are friends.", question="data"),),
    )
    times, ratings = replace(times, values=times.values[kept]), ratings_of(table.take(kept))
    return build(origin, users, items, times, friendships=friendships, event_columns=ratings)


def _friendships(file: File, reviewers: set[str]) -> tuple[Friendships | None, int]:
    """Links between reviewers, and the number of their links to anyone else."""
    users: list[str] = []
    friends: list[str] = []
    outside = 0
    with file.open() as stream:
        for line, record in records(stream, file):
            user, listed = record.get("user_id"), record.get("friends", False)
            # Releases give a list, or one string joined by commas, or the word "None".
            if listed is None or isinstance(listed, str):
                listed = [] if listed in (None, "", "None") else listed.split(",")
            if not isinstance(user, str) or not isinstance(listed, list):
                raise InputError(f"{file}, line {line}: user_id or friends is missing. Is this Yelp's user file?")
            if user in reviewers:
                names = [name for friend in listed if (name := str(friend).strip()) != "None"]
                inside = [name for name in names if name in reviewers]
                users += [user] * len(inside)
                friends += inside
                outside += len(names) - len(inside)
    found = Friendships(pd.Series(users, dtype=TEXT), pd.Series(friends, dtype=TEXT))
    return found if users else None, outside
