"""reczoo's click benchmarks: labelled rows that come with their histories, in a train and a test file."""

import hashlib
import io
from dataclasses import replace

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from receval_nb.common.arrays import Array, Ragged, distinct
from receval_nb.common.errors import InputError
from receval_nb.common.words import share
from receval_nb.datasets.dataset import TEST, TRAIN, Dataset, Origin
from receval_nb.io.big_csv import batches
from receval_nb.io.ids import TEXT
from receval_nb.io.sources import File, Folder, check_expansion

_VECTORS = "item_visual_emb_dim64.h5"
_REACTIONS = ("is_like", "is_follow")


def read_electronics(folder: Folder) -> Dataset:
    """Read Amazon Electronics. The files have no times, so a user's rows are ordered by the length of their history."""
    rows = _Rows(folder, ["label", "user_id", "item_id", "cate_id"], ["item_history", "cate_history"])
    history, categories = rows.lists["item_history"], rows.lists["cate_history"]
    if (history.lengths != categories.lengths).any():
        raise InputError(f"In {folder.path}, item_history and cate_history differ in length. {folder.remedy}")
    data = rows.dataset("Amazon Electronics (reczoo)", "label", history.lengths, "position", history, None)

    _, once = np.unique(history.stop * (history.lengths > 0), return_index=True)
    assert data.history is not None
    items = np.concatenate([data.items, data.history.select(once).flat])
    names, codes = np.unique(
        np.concatenate([rows.numbers["cate_id"], categories.select(once).flat]), return_inverse=True
    )
    by_item = np.zeros(len(data.item_ids), dtype=np.int32)
    by_item[items] = codes
    if (clash := items[by_item[items] != codes]).size:
        raise InputError(f"In {folder.path}, item {data.item_ids[clash[0]]} has two categories. {folder.remedy}")
    return replace(data, categories=by_item, category_ids=pd.Index(names).astype(TEXT))


def read_kuaivideo(folder: Folder, *, vectors: bool = True) -> Dataset:
    """Read KuaiVideo. `is_like` and `is_follow` become columns of the events. They are known only after the click."""
    file = folder.around().need(_VECTORS, f"{_VECTORS} (not needed with vectors=False)") if vectors else None
    rows = _Rows(folder, ["is_click", "user_id", "item_id", "timestamp", *_REACTIONS], ["pos_items", "neg_items"])
    clicked, skipped = rows.lists["pos_items"], rows.lists["neg_items"]
    data = rows.dataset("KuaiVideo (reczoo)", "is_click", rows.numbers["timestamp"], "step", clicked, skipped)
    data = replace(
        data, event_columns=pd.DataFrame({name: rows.numbers[name] for name in _REACTIONS}, dtype=np.float32)
    )
    return _add_vectors(data, file) if file else data


class _Lists:
    """Collects `^`-joined lists of ids, storing each distinct list once."""

    def __init__(self) -> None:
        self._seen: dict[bytes, int] = {}
        self._values: list[Array] = []
        self._lengths: list[Array] = []
        self._rows: list[Array] = []

    def add(self, column: pa.Array) -> None:
        encoded = column.dictionary_encode()
        known = len(self._seen)
        digests = (hashlib.blake2b(text, digest_size=16).digest() for text in encoded.dictionary.to_pylist())
        numbers = np.array([self._seen.setdefault(digest, len(self._seen)) for digest in digests], dtype=np.int32)
        new = encoded.dictionary.filter(numbers >= known).cast(pa.string())
        lists = pc.split_pattern(pc.if_else(pc.equal(new, ""), None, new), "^")
        self._values.append(lists.flatten().cast(pa.int32()).to_numpy())
        self._lengths.append(pc.list_value_length(lists).fill_null(0).to_numpy())
        self._rows.append(numbers[encoded.indices.to_numpy()])

    def finish(self) -> Ragged:
        stored = Ragged.from_lengths(np.concatenate(self._values), np.concatenate(self._lengths))
        return stored.select(np.concatenate(self._rows))


class _Rows:
    """The integer and list columns of train.csv and test.csv, one after the other."""

    def __init__(self, folder: Folder, numbers: list[str], lists: list[str]) -> None:
        self._files = [folder.around().need(name, name) for name in ("train.csv", "test.csv")]
        types = dict.fromkeys(numbers, pa.int64()) | dict.fromkeys(lists, pa.binary())
        collected: dict[str, list[Array]] = {name: [] for name in [*numbers, "part"]}
        collectors = {name: _Lists() for name in lists}
        for part, file in zip((TRAIN, TEST), self._files, strict=True):
            for batch in batches(file, types):
                collected["part"].append(np.full(len(batch), part, dtype=np.int8))
                for name in numbers:
                    collected[name].append(batch[name].to_numpy())
                for name, collector in collectors.items():
                    try:
                        collector.add(batch[name])
                    except pa.ArrowInvalid as error:
                        raise InputError(f"{file}: {name} is not ids joined by ^ ({error}). {folder.remedy}") from None
        self.numbers = {name: np.concatenate(pieces) for name, pieces in collected.items()}
        self.lists = {name: collector.finish() for name, collector in collectors.items()}

    def dataset(
        self, name: str, label: str, times: Array, time_unit: str, history: Ragged, skipped: Ragged | None
    ) -> Dataset:
        if not np.isin(self.numbers[label], (0, 1)).all():
            raise InputError(f"{label} must be 0 or 1 in {self._files[0]} and test.csv. Download them again.")
        pools = [self.numbers["item_id"], history.values, *([] if skipped is None else [skipped.values])]
        items = pd.Index(distinct(np.concatenate([distinct(pool) for pool in pools])))
        user_codes, users = pd.factorize(self.numbers["user_id"], sort=True)

        def coded(lists: Ragged) -> Ragged:
            return replace(lists, values=items.get_indexer(lists.values).astype(np.int32))

        return Dataset(
            origin=Origin(name, sources=tuple(file.source for file in self._files)),
            user_ids=pd.Index(users).astype(TEXT),
            item_ids=items.astype(TEXT),
            users=user_codes.astype(np.int32),
            items=items.get_indexer(self.numbers["item_id"]).astype(np.int32),
            times=times,
            time_unit=time_unit,
            labels=self.numbers[label] == 1,
            parts=self.numbers["part"],
            history=coded(history),
            skipped=None if skipped is None else coded(skipped),
        )


def _add_vectors(data: Dataset, file: File) -> Dataset:
    content = io.BytesIO(file.read(text=False))
    try:
        with h5py.File(content) as stored:
            check_expansion(file, stored["key"].nbytes + stored["value"].nbytes, content.getbuffer().nbytes)
            keys = np.asarray(stored["key"]).astype(np.int64)
            values = stored["value"].astype(np.float32)[:]
        rows = pd.Index(keys).get_indexer(data.item_ids.astype(np.int64))
        if values.ndim != 2 or len(values) != len(keys) or (rows < 0).all():
            raise ValueError("they do not fit the items")
    except (OSError, KeyError, ValueError, pd.errors.InvalidIndexError) as error:
        raise InputError(f"{file} needs the arrays key and value ({error}). Download it again.") from None
    del content
    features = values[rows]
    features[rows < 0] = 0
    missing = int((rows < 0).sum())
    notes = [f"{share(missing, len(rows), 'video')} have no visual vector, and get zeros."] if missing else []
    return replace(data, item_features=features, origin=data.origin.adding(sources=[file.source], notes=notes))
