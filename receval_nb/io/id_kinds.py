"""Whether a column of ids looks like one kind of thing, or holds what a misread file leaves there."""

import pandas as pd

from receval_nb.common.errors import examples
from receval_nb.common.words import listing

#: What an id is not. The first pattern that fits names a value.
_STRAYS = {
    "dates": r"(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[/.]\d\d?[/.]\d{4})([T ]\d\d?:.*)?",
    "clock times": r"\d\d?:\d\d(:\d\d(\.\d+)?)?",
    "pieces of JSON or of lists": r"""[\[{]\S*[^\]}\s]|[^\[{\s]\S*[\]}],?|"[^"]*"[:,]|[\[{]".*|[\[\]{}]""",
    "lists of numbers": r"\d+([,;|] ?\d+){2,}",
    "decimal numbers": r"\d\.\d{1,2}",
}
_SAMPLE = 20_000


def stray_ids(values: pd.Series) -> str:
    """Name the values that are no ids, if they are over 1% of all. Decimals count only beside ids of another kind.

    >>> stray_ids(pd.Series(["i7", "2020-01-31", "12:30"]))
    "dates, such as '2020-01-31' and clock times, such as '12:30'"
    >>> stray_ids(pd.Series(["i7", "12", "Up [2009]"]))
    ''
    """
    rest = values.iloc[:: -(-len(values) // _SAMPLE) or 1]
    total = len(rest)
    found = []
    for kind, pattern in _STRAYS.items():
        fits = rest.str.fullmatch(pattern)
        is_own_kind = kind == "decimal numbers" and rest.str.fullmatch(r"[\d.]+\.\d+").all()
        if fits.sum() > total / 100 and not is_own_kind:
            found.append(f"{kind}, such as {examples(rest[fits].head(1))}")
        rest = rest[~fits]
    return listing(found) if found else ""
