"""Small simulated files in each publisher's format, for trying the kit without the real data."""

import io
import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
from scipy.io import savemat

from receval_nb.common.errors import InputError, require_choice
from receval_nb.datasets.simulation import DAY, GENRES, START, World, simulate
from receval_nb.io.files import PathLike
from receval_nb.io.sources import MARKER

Files = dict[str, str | bytes]


def write_standin(name: str, folder: PathLike, *, seed: int = 0) -> Path:
    """Write a dataset's simulated stand-in, in its publisher's format.

    Parameters
    ----------
    name
        The dataset, as for `rv.load`.
    folder
        A new or empty folder.
    seed
        The same seed gives the same files.

    Returns
    -------
    Path
        The folder.
    """
    require_choice("A dataset with a stand-in", name, list(_WRITERS))
    target = Path(folder)
    target.mkdir(parents=True, exist_ok=True)
    if any(target.iterdir()):
        raise InputError(f"{target} is not empty. Give a new folder, so that no real data is overwritten.")
    files: Files = {MARKER: f"Simulated by receval with seed {seed}. None of this is real {name} data.\n"}
    own = seed ^ 1 if name == "amazon_books" else seed  # with one seed, Books and Ciao would hold the same events
    world = simulate(seed=own, items=300) if name == "yelp" else simulate(seed=own)  # Yelp's filter needs dense items
    for file, content in (files | _WRITERS[name](world, np.random.default_rng([own, 1]))).items():
        (target / file).write_bytes(content.encode() if isinstance(content, str) else content)
    return target


def _ciao(world: World, rng: np.random.Generator) -> Files:
    events = world.events.sort_values(["user", "timestamp"], ascending=[True, False])
    stars = rng.integers(1, 6, (len(events), 2))
    ids = [events["user"] + 1, events["item"] + 1, events["item"] % GENRES + 1]
    matrices = {
        "rating_with_timestamp.mat": {"rating": np.column_stack([*ids, stars, events["timestamp"] // DAY * DAY]) * 1.0},
        "trustnetwork.mat": {"trustnetwork": world.friends.to_numpy() + 1.0},
    }
    files: Files = {}
    for name, variables in matrices.items():
        savemat(buffer := io.BytesIO(), variables)
        files[name] = b"MATLAB 5.0 MAT-file".ljust(116) + buffer.getvalue()[116:]  # the usual header has a date
    return files


def _delicious(world: World, rng: np.random.Generator) -> Files:
    """Simulate Delicious. Each bookmark gets its genre's tag and its own, in that order and at the same time."""
    rows = [
        (user, item, tag, time * 1000)
        for user, item, time, _ in world.events.sort_values(["user", "item"]).itertuples(index=False)
        for tag in (item % GENRES, GENRES + item)
    ]
    made = (START + world.friends.sum(axis=1) % 60 * DAY) * 1000
    contacts = world.friends.assign(made=made).set_axis(["userID", "contactID", "timestamp"], axis=1)
    tagged = pd.DataFrame(rows, columns=["userID", "bookmarkID", "tagID", "timestamp"])
    return {
        name: frame.to_csv(sep="\t", index=False, lineterminator="\r\n")
        for name, frame in (("user_taggedbookmarks-timestamps.dat", tagged), ("user_contacts-timestamps.dat", contacts))
    }


def _yelp(world: World, rng: np.random.Generator) -> Files:
    """Simulate Yelp. The events with planted effects are the earliest tenth, and the rest are random reviews."""
    early = world.events
    n_late = 9 * len(world.events)
    users = np.concatenate([early["user"], rng.integers(2 * world.n_users, size=n_late)])
    items = np.concatenate([early["item"], rng.integers(world.n_items, size=n_late)])
    times = np.concatenate([early["timestamp"], early["timestamp"].max() + rng.integers(1, 900 * DAY, n_late)])
    dates = pd.to_datetime(times, unit="s").strftime("%Y-%m-%d %H:%M:%S").tolist()
    reviews = (
        {"review_id": f"r{i:_>21}", "user_id": f"u{users[i]:->21}", "business_id": f"B{items[i]:_>21}"}
        | {"stars": 4.0, "text": "Simulated.", "date": dates[i]}
        for i in rng.permutation(len(users))
    )
    friends = world.friends.groupby("user")["friend"].agg(lambda ids: ", ".join(f"u{i:->21}" for i in ids))
    people = ({"user_id": f"u{i:->21}", "friends": friends.get(i, "None")} for i in range(2 * world.n_users))
    return {"yelp_academic_dataset_review.json": _lines(reviews), "yelp_academic_dataset_user.json": _lines(people)}


def _electronics(world: World, rng: np.random.Generator) -> Files:
    """Simulate Electronics. Each event after a user's first gives a positive and a negative row with one history."""
    rows: dict[str, list[tuple[Any, ...]]] = {"train.csv": [], "test.csv": []}
    for user, own in world.events.groupby("user")["item"].agg(list).items():
        others = np.setdiff1d(np.arange(world.n_items), own)
        for i in range(1, len(own)):
            histories = _joined(own[:i]), _joined(item % GENRES for item in own[:i])
            for label, item in ((1, own[i]), (0, rng.choice(others))):
                rows["test.csv" if i == len(own) - 1 else "train.csv"].append(
                    (label, user, item, item % GENRES, *histories)
                )
    return _csv_files(rows, "label user_id item_id cate_id item_history cate_history")


def _kuaivideo(world: World, rng: np.random.Generator) -> Files:
    """Simulate KuaiVideo. Each click comes with two skipped videos, and each user's last fifth is the test file."""
    rows: dict[str, list[tuple[Any, ...]]] = {"train.csv": [], "test.csv": []}
    for user, events in world.events.groupby("user"):
        own = events["item"].tolist()
        skipped = rng.integers(world.n_items, size=2 * len(events))
        for i, time in enumerate(events["timestamp"] - START):
            histories = _joined(own[:i]), _joined(skipped[: 2 * i])
            for label, item in ((1, own[i]), (0, skipped[2 * i]), (0, skipped[2 * i + 1])):
                rows["test.csv" if i >= 0.8 * len(own) else "train.csv"].append(
                    (time, user, item, label, 0, 0, *histories)
                )
    keys = np.arange(world.n_items)
    vectors = rng.normal(size=(GENRES, 64))[keys % GENRES] + rng.normal(size=(len(keys), 64))
    with h5py.File(buffer := io.BytesIO(), "w") as stored:
        stored["key"] = keys
        stored["value"] = vectors.astype(np.float32)
    header = "timestamp user_id item_id is_click is_like is_follow pos_items neg_items"
    tables = _csv_files({name: sorted(listed, key=lambda row: row[0]) for name, listed in rows.items()}, header)
    return tables | {"item_visual_emb_dim64.h5": buffer.getvalue()}


def _books(world: World, rng: np.random.Generator) -> Files:
    ratings = (
        f"A{user:013},{item:010},{rng.integers(1, 6)}.0,{time // DAY * DAY}\n"
        for user, item, time, _ in world.events.sort_values(["item", "user"]).itertuples(index=False)
    )
    books = ({"asin": f"{i:010}", "categories": [["Books", f"Genre {i % GENRES}"]]} for i in range(world.n_items))
    return {"ratings_Books.csv": "".join(ratings), "meta_Books.json": _lines(books, repr)}


def _joined(ids: Iterable[int]) -> str:
    return "^".join(map(str, ids))


def _lines(records: Iterable[dict[str, Any]], write: Callable[[Any], str] = json.dumps) -> str:
    return "".join(write(record) + "\n" for record in records)


def _csv_files(rows: dict[str, list[tuple[Any, ...]]], header: str) -> Files:
    frames = {name: pd.DataFrame(listed, columns=header.split()) for name, listed in rows.items()}
    return {name: frame.to_csv(index=False, lineterminator="\n") for name, frame in frames.items()}


_WRITERS = {
    "ciao": _ciao,
    "delicious": _delicious,
    "yelp": _yelp,
    "amazon_electronics": _electronics,
    "kuaivideo": _kuaivideo,
    "amazon_books": _books,
}
