"""Random files in the publishers' formats, at a `share` of the real size. They hold no signal worth learning."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_ROWS_AT_ONCE = 100_000


def amazon_books(folder: Path, share: float, rng: np.random.Generator) -> None:
    """22.5 million ratings, of which ten million by 695,000 users on 687,000 books pass the filter."""
    rows, kept, users, items = (round(n * share) for n in (22_507_155, 10_053_086, 694_898, 686_624))
    rare_users, rare_items = round(7_331_426 * share), round(1_643_442 * share)
    rest = np.arange(rows - kept)
    user = np.concatenate([_skewed(users, 5, kept, rng), users + rest % rare_users])
    on_rare = rest < 2 * rare_items
    other = rng.permutation(np.where(on_rare, items + rest % rare_items, _skewed(items, 0, len(rest), rng)))
    item = np.concatenate([_skewed(items, 5, kept, rng), other])
    user, item = rng.permutation(users + rare_users)[user], rng.permutation(items + rare_items)[item]
    order, days = np.argsort(item), rng.integers(11_000, 16_275, rows)
    lines = (
        _joined("A", _padded(user[i], 13), ",", _padded(item[i], 10), ",5.0,", days[i] * 86_400) for i in _cut(order)
    )
    _write(folder / "ratings_Books.csv", lines)


def kuaivideo(folder: Path, share: float, rng: np.random.Generator) -> None:
    """13.7 million rows in time order, each with its user's first 100 clicked and skipped videos so far."""
    rows, users, videos = (round(n * share) for n in (13_661_383, 10_000, 3_239_534))
    user, item = np.sort(_skewed(users, 600, rows, rng)), rng.permutation(videos)[_skewed(videos, 1, rows, rng)]
    clicked, sizes, times = rng.random(rows) < 0.2, np.bincount(user), rng.integers(10**9, size=rows)
    first, times = (np.cumsum(sizes) - sizes)[user], times[np.lexsort((times, user))]
    histories = []
    for marks in (clicked, ~clicked):
        before, own = np.cumsum(marks) - marks, item[marks].astype(str)
        texts = [
            "^".join(ids[:n])
            for start in before[np.unique(first)]
            for ids in [own[start : start + 100].tolist()]
            for n in range(101)
        ]
        histories.append((pa.array(texts), user * 101 + np.minimum(before - before[first], 100)))
    order, tested = np.argsort(times, kind="stable"), np.arange(rows) - first >= 0.8 * sizes[user]

    def lines(i: np.ndarray) -> pa.Array:
        positive, negative = (texts.take(which[i]) for texts, which in histories)
        return _joined(times[i], ",", user[i], ",", item[i], ",", clicked[i] * 1, ",0,0,", positive, ",", negative)

    header = "timestamp,user_id,item_id,is_click,is_like,is_follow,pos_items,neg_items\n"
    for name, part in (("train.csv", ~tested), ("test.csv", tested)):
        _write(folder / name, map(lines, _cut(order[part[order]])), header)
    with h5py.File(folder / "item_visual_emb_dim64.h5", "w") as stored:
        stored["key"], stored["value"] = np.arange(videos), rng.random((videos, 64))


def yelp(folder: Path, share: float, rng: np.random.Generator) -> None:
    """The 2022 release: 7 million reviews in 5 GiB, and 2 million users with their friends in 3 GiB."""
    rows, users, places = (round(n * share) for n in (6_990_280, 1_987_897, 150_346))
    user, item = _skewed(users, 1, rows, rng), _skewed(places, 5, rows, rng)
    dates = pa.array(rng.integers(1_108_000_000, 1_642_000_000, rows), pa.timestamp("s"))
    text = '","stars":4.0,"useful":0,"funny":0,"cool":0,"text":"' + 'Simulated, \\"not\\" real.\\n' * 22 + '","date":"'
    reviews = (
        _joined(
            '{"review_id":"',
            _id(i),
            '","user_id":"',
            _id(user[i]),
            '","business_id":"',
            _id(item[i]),
            text,
            dates.take(i),
            '"}',
        )
        for i in _cut(np.arange(rows))
    )
    _write(folder / "yelp_academic_dataset_review.json", reviews)

    def people(i: np.ndarray) -> pa.Array:
        ends = np.append(0, np.cumsum(rng.geometric(1 / 53, len(i)))).astype(np.int32)
        friends = pc.binary_join(pa.ListArray.from_arrays(ends, _id(rng.integers(7 * users, size=ends[-1]))), ", ")
        counts = "".join(f',"compliment_{number}":0' for number in range(20))
        return _joined('{"user_id":"', _id(i), '","name":"Simulated","friends":"', friends, f'"{counts}}}')

    _write(folder / "yelp_academic_dataset_user.json", map(people, _cut(np.arange(users))))


def _skewed(n: int, least: int, size: int, rng: np.random.Generator) -> np.ndarray:
    """`size` numbers under `n` in random order: each `least` times, and the small ones far more often."""
    often = (n * rng.random(size - least * n) ** 2.2).astype(np.int64)
    return rng.permutation(np.concatenate([np.repeat(np.arange(n), least), often]))


def _cut(rows: np.ndarray) -> list[np.ndarray]:
    return np.split(rows, range(_ROWS_AT_ONCE, len(rows), _ROWS_AT_ONCE))


def _padded(numbers: np.ndarray, width: int) -> pa.Array:
    return pc.ascii_lpad(pc.cast(numbers, pa.string()), width, "0")


def _id(numbers: np.ndarray) -> pa.Array:
    return _joined("x", _padded(numbers, 21))


def _joined(*parts: Any) -> pa.Array:
    return pc.binary_join_element_wise(*(pc.cast(part, pa.string()) for part in parts), "")


def _write(path: Path, chunks: Iterable[pa.Array], header: str = "") -> None:
    with path.open("wb") as stream:
        stream.write(header.encode())
        for lines in chunks:
            stream.write(pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")[0].as_buffer())
            stream.write(b"\n")
