"""Ciao: product ratings and a directed trust graph, in two releases with different user ids."""

import io
import math
import re

import numpy as np
import pandas as pd
from scipy.io import loadmat, whosmat

from receval_nb.common.arrays import Array
from receval_nb.common.cautions import Caution
from receval_nb.common.errors import InputError
from receval_nb.datasets.dataset import Dataset, Friendships, Origin, build
from receval_nb.io.ids import TEXT
from receval_nb.io.sources import File, Folder, check_expansion
from receval_nb.io.text import decode
from receval_nb.io.times import Times

_RATINGS = r"rating_with_timestamp\.(mat|txt)"


def read(folder: Folder, *, graph: str | None = None) -> Dataset:
    """Read Ciao's ratings and trust graph.

    `graph` names the trust file. By default it is the file whose largest user id is closest to that of the ratings,
    because public copies often put the large release's ratings beside `trust.mat`, the small release's graph.
    """
    file = (
        folder.find(_RATINGS) or folder.find(r"rating\.(mat|txt)") or folder.need(_RATINGS, "rating_with_timestamp.mat")
    )
    ratings = _matrix(file)
    if ratings.shape[1] != 6:
        raise InputError(
            f"{file} has {ratings.shape[1]} columns, not the six that end with a time. Without times, events "
            f"cannot be ordered: use rating_with_timestamp.mat or .txt. {folder.remedy}"
        )
    if np.median(ratings[:, 5]) < 1e8:
        raise InputError(f"{file} has periods, not Unix times, in its last column, as Epinions does. {folder.remedy}")

    around = folder.around()
    if graph:
        files = [around.need(re.escape(graph), graph)]
    else:
        files = around.all(r"trustnetwork\.(mat|txt)") + around.all(r"trust\.(mat|txt)")
    origin = Origin("Ciao", sources=(file.source,))
    friendships = None
    if files:
        graphs = [(each, _matrix(each)) for each in files]
        trust, links = min(graphs, key=lambda pair: abs(pair[1].max() - ratings[:, 0].max()))
        if links.shape[1] != 2:
            raise InputError(f"{trust} has {links.shape[1]} columns, not two user ids. {folder.remedy}")
        others = sorted({each.name for each in files} - {trust.name})
        notes = [f"The trust graph is {trust.name}; {', '.join(others)} was not used."] if others else []
        origin = origin.adding(sources=[trust.source], notes=notes)
        friendships = Friendships(_ids(links[:, 0]), _ids(links[:, 1]))
    else:
        absent = "No trust graph (trustnetwork.mat or trust.txt) came with the ratings."
        origin = origin.adding(warnings=[Caution(absent, question="data")])
    times = Times(ratings[:, 5].astype(np.int64), "s")
    columns = pd.DataFrame({"rating": ratings[:, 3]})  # a review's helpfulness is voted on later, and is left out
    return build(
        origin, _ids(ratings[:, 0]), _ids(ratings[:, 1]), times, friendships=friendships, event_columns=columns
    )


def _matrix(file: File) -> Array:
    matlab = file.matches(r".*\.mat")
    raw = file.read(text=not matlab)
    try:
        if matlab:
            check_expansion(file, sum(8 * math.prod(shape) for _, shape, _ in whosmat(io.BytesIO(raw))), len(raw))
            (values,) = (value for name, value in loadmat(io.BytesIO(raw)).items() if not name.startswith("__"))
        else:
            values = np.loadtxt(io.StringIO(decode(file, raw, None).content.replace(",", " ")), ndmin=2)
        matrix = np.asarray(values, dtype=np.float64)
    except Exception as error:  # SciPy raises half a dozen kinds for a damaged file
        raise InputError(f"{file} does not hold one matrix of numbers ({error}). Download it again.") from None
    if matrix.ndim != 2 or not matrix.size or not np.isfinite(matrix).all() or (matrix[:, :2] % 1).any():
        raise InputError(f"{file} is empty, has gaps, or has ids that are not whole numbers. Download it again.")
    return matrix


def _ids(column: Array) -> pd.Series:
    return pd.Series(column.astype(np.int64)).astype(TEXT)
